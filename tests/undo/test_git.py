"""Undo brings back what a command took from git, whichever way it did so."""

import contextlib
import subprocess

import pytest

from tests.loopback import call
from tests.rig import Rig, git, write
from tests.undo.trees import everything, run, run_while

GIT = "git -c user.name=test -c user.email=test@example.org"


@pytest.fixture
def history(repository):
    """Make a repository with an unmerged branch, a tag, two stash entries and a staged file."""
    git(repository, "switch", "-qc", "idea")
    write(repository / "calc.py", "idea\n")
    git(repository, "commit", "-qam", "Idea")
    git(repository, "switch", "-q", "main")
    write(repository / "second", "second\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Second")
    git(repository, "tag", "-am", "One", "v1")
    for text in ("first stash", "second stash"):
        write(repository / "calc.py", text)
        git(repository, "stash", "push", "-qm", text)
    write(repository / "staged", "staged\n")
    git(repository, "add", "staged")
    return repository


def described(folder):
    git(folder, "fsck", "--no-dangling")
    questions = (["for-each-ref"], ["stash", "list", "--format=%H %gs"], ["log", "--all", "-p"], ["branch"])
    answers = [git(folder, *question) for question in (*questions, ["ls-files", "--stage"], ["status"])]
    return answers, everything(folder)


@pytest.mark.parametrize(
    "script",
    [
        "git branch -D idea",
        "rm .git/refs/heads/idea",
        "git tag -d v1",
        "git stash clear",
        "git stash drop",
        "git stash drop 'stash@{1}'",
        "git stash pop",
        "echo bad > calc.py; touch bad; git add -A",
        "git mv calc.py sums.py",
        "git reset -q --hard",
        "rm -rf .git/objects/*",
        "rm -rf .git/refs",
        "rm -rf .git",
        "rm -rf .git && git init -q",
        "for each in .git/objects/??/*; do chmod u+w $each; echo > $each; done",
        "git branch -D idea; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git reset -q --hard HEAD~",
        "git branch -f idea main",
        "git switch -q idea && git branch -D main",
        f"{GIT} commit -q --amend --only -m Other",
    ],
)
def test_what_a_script_takes_from_git_comes_back(rig, history, script):
    write(history / "script", script)
    before = described(history)
    run(rig, "sh script")
    assert "Undid" in rig.do("/undo all")
    assert described(history) == before


@pytest.fixture
def diverged(history):
    """Make the branches `main` and `idea` conflict in calc.py."""
    write(history / "calc.py", "main\n")
    git(history, "commit", "-qam", "Main")
    return history


@pytest.mark.parametrize("verb", ["merge", "rebase", "cherry-pick"])
def test_an_operation_that_stopped_at_a_conflict_is_undone_and_redone_whole(rig, diverged, verb):
    before = described(diverged)
    run(rig, f"{GIT} {verb} idea")
    after = described(diverged)
    assert "both modified" in git(diverged, "status")
    rig.do("/undo")
    assert described(diverged) == before
    rig.do("/redo")
    assert described(diverged) == after


@pytest.mark.parametrize("ending", ["--abort", "--continue"])
@pytest.mark.parametrize("verb", ["merge", "rebase"])
def test_the_persons_operation_comes_back_if_a_command_ended_it(rig, diverged, verb, ending):
    with pytest.raises(subprocess.CalledProcessError):
        git(diverged, verb, "idea")
    before = described(diverged)
    run(rig, f"echo both > calc.py; git add calc.py; GIT_EDITOR=true {GIT} {verb} {ending}")
    assert "working tree clean" in git(diverged, "status")
    rig.do("/undo")
    assert described(diverged) == before


def test_what_the_person_deletes_while_only_a_console_runs_is_asked_about(rig, history):
    rig.turn(call("run_command", command="sleep 600", background=True))
    (history / "second").unlink()
    git(history, "branch", "-D", "idea")
    assert "may be your own work: second, the branch idea." in rig.do("/undo")


def test_skip_leaves_a_switch_by_a_script_whole(rig, history):
    write(history.parent / "script", "git switch -q idea")
    run(rig, "sh ../script")
    after = described(history)
    assert "Undid" in rig.do("/undo skip")
    assert described(history) == after


@pytest.mark.parametrize("place", ["deps/lib", ".venv/src/lib"])
def test_a_repository_in_a_dependency_folder_comes_back(rig, repository, place):
    write(repository / ".gitignore", "deps/\n.venv/\n")
    write(repository / place / "a", "unpushed")
    write(repository / place / "../other/a", "left out")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Inner"]):
        git(repository / place, *arguments)
    before = described(repository / place)
    run(rig, "git clean -qffdX")
    rig.do("/undo")
    assert described(repository / place) == before
    assert not (repository / place / "../other").exists()


@pytest.mark.parametrize("command", ["git branch -D idea", "git stash clear", "rm -rf .git", "rm -r .git/objects"])
def test_what_was_only_deleted_comes_back_with_no_question(rig, history, command):
    before = described(history)
    run(rig, command)
    rig.do("/undo")
    assert rig.questions == []
    assert described(history) == before


def test_undoing_a_switch_leaves_the_status_as_it_was(rig, history):
    before = git(history, "status", "--short", "--branch")
    run(rig, "git switch -q idea")
    rig.do("/undo")
    assert git(history, "status", "--short", "--branch") == before


def test_packed_objects_come_back(rig, history):
    git(history, "gc", "-q")
    before = described(history)
    run(rig, "rm -rf .git/objects/pack .git/packed-refs")
    rig.do("/undo")
    assert described(history) == before


def test_a_new_commit_stays_and_is_named(rig, repository):
    run(rig, f"echo new > calc.py; {GIT} commit -qam 'Fix it'")
    told = rig.do("/undo")
    assert "Fix it" in told.partition("These stay:")[2]
    assert "Fix it" in git(repository, "log", "-1")
    assert git(repository, "status", "--short") == " M calc.py\n"


def test_a_branch_that_the_person_moves_during_a_command_is_asked_about(rig, history):
    run_while(rig, "touch made", lambda: git(history, "branch", "-f", "idea", "main"))
    assert "may be your own work: the branch idea." in rig.do("/undo")


def test_a_nested_repository_comes_back_with_its_history(rig, repository):
    nested = repository / "nested"
    write(nested / "a", "a")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Inner"]):
        git(nested, *arguments)
    before = described(nested)
    run(rig, "git clean -qffd")
    assert not nested.exists()
    rig.do("/undo")
    assert described(nested) == before
    rig.do("/redo")
    assert not nested.exists()


def test_a_clone_goes_as_a_whole_and_redo_brings_it_back(rig, repository):
    run(rig, "git clone -q . copy")
    before = described(repository / "copy")
    rig.do("/undo")
    assert not (repository / "copy").exists()
    rig.do("/redo")
    assert described(repository / "copy") == before


@pytest.mark.parametrize("place", ["subfolder", "worktree"])
def test_a_git_folder_outside_the_project_is_covered(history, server, place):
    root = history / "part" if place == "subfolder" else history.parent / "tree"
    if place == "subfolder":
        root.mkdir()
    else:
        git(history, "worktree", "add", "-q", "--detach", str(root))
    before = described(history)
    with contextlib.closing(Rig(root, server)) as rig:
        run(rig, "git branch -D idea; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now")
        rig.do("/undo")
    assert described(history) == before


def test_a_branch_that_another_worktree_is_on_is_never_moved_back(history, server):
    tree = history.parent / "tree"
    git(history, "worktree", "add", "-q", str(tree), "idea")
    with contextlib.closing(Rig(tree, server)) as rig:
        run_while(rig, "touch made", lambda: git(history, "commit", "-q", "--amend", "-m", "Amended"))
        assert "the branch main, which another worktree is on" in rig.do("/undo all")
    assert git(history, "log", "-1", "--format=%s") == "Amended\n"
    assert not (tree / "made").exists()


def test_redo_says_that_it_removed_a_branch(rig, history):
    run(rig, "git branch -D idea")
    assert "Restored: the branch idea" in rig.do("/undo")
    assert "Removed: the branch idea" in rig.do("/redo")
