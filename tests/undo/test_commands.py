"""Undo and redo of the files that commands changed."""

import contextlib
import os
import signal
import stat
import subprocess

import pytest

from paneldeck.workspace.undo import snapshot_scanner, snapshot_scope, snapshot_store
from tests.loopback import call
from tests.rig import PANELDECK, Rig, eventually, git, model_flags, write
from tests.undo.trees import everything, kept_folder, run, run_while


def make_awkward_tree(project):
    files = {
        "crlf.txt": b"a\r\nb\r\n",
        "binary": bytes(range(256)),
        "private": b"p",
        "dir/deep/é *": b"d",
        "gone": b"g",
        "to-dir": b"t",
        "to-file/a": b"a",
        ".gitattributes": b"* text=auto",
        "mode": b"m",
    }
    for name, data in files.items():
        write(project / name, "")
        (project / name).write_bytes(data)
    (project / "private").chmod(0o600)
    (project / "link").symlink_to("gone")
    (project / "empty").mkdir()
    (project / "mine").mkdir()
    for name in ("dir", "empty", "to-file"):
        (project / name).chmod(0o700)


@pytest.mark.parametrize("in_git", [False, True])
def test_every_kind_of_change_comes_back_byte_for_byte_and_again_after_a_resume(start, project, in_git):
    make_awkward_tree(project)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "A"]) if in_git else ():
        git(project, *arguments)
    rig = start()
    before = everything(project)
    run(
        rig,
        "echo c >> crlf.txt; echo x > binary; rm private; mv dir moved; rm gone; chmod 640 mode; ln -sf binary link",
        "rm -r to-dir to-file empty; mkdir -p to-dir/x new/deep",
        "touch to-dir/x/y to-file new/deep/z mine/new; ln -s moved dir",
    )
    after = everything(project)
    diff = rig.do("/diff")
    for words in ("+c\n", "+++ b/new/deep/z", "--- a/gone", "100644 → 100640", "binary has changed", "# link: a link"):
        assert words in diff
    assert "Would restore" in rig.do("/undo --preview")
    assert everything(project) == after
    assert "Removed: " in rig.do("/undo")
    assert everything(project) == before
    rig.close()
    rig = start(resume=True)
    assert "Would redo" in rig.do("/redo preview")
    assert everything(project) == before
    assert "Redid 1 turn" in rig.do("/redo")
    assert everything(project) == after
    assert "chmod 640" in rig.do("/prompt")
    assert "no undo" in rig.do("/redo")
    assert "Undid" in rig.do("/undo")
    assert everything(project) == before
    rig.turn()
    assert "no undo" in rig.do("/redo")


def test_what_undo_overwrites_or_removes_is_kept_past_the_next_message(rig, project):
    write(project / "old", "first\n")
    run(rig, "echo second > old; mkdir d; echo made > d/new")
    kept = kept_folder(rig.do("/undo"))
    run(rig, "echo third > old")
    assert (kept / "old").read_text() == "second\n"
    assert (kept / "d/new").read_text() == "made\n"
    assert stat.S_IMODE(kept.stat().st_mode) == 0o700
    assert "is kept in ~/state/projects/" in rig.do("/undo")


def test_ignored_files_large_files_and_nested_repositories_go_back_with_the_rest(rig, repository, monkeypatch):
    monkeypatch.setattr(snapshot_scanner, "SMALL_FILE_BYTES", 100)
    write(repository / ".gitignore", ".env\ndata/\n")
    names = ["main.py", ".env", "data/dev.sqlite", "nested/x.py", "large.csv"]
    for name in names:
        write(repository / name, "old\n" * (50 if name == "large.csv" else 1))
    git(repository / "nested", "init", "-q")
    before = everything(repository)
    run(rig, *(f"echo new >> {name}" for name in names), "echo again >> large.csv")
    rig.do("/undo")
    assert everything(repository) == before


def test_dependency_and_build_folders_are_left_out_only_where_they_are_not_source(rig, repository):
    write(repository / ".gitignore", "dist/\n")
    for name in ("dist/a", "node_modules/a", "build/a"):
        write(repository / name, "old")
    run(rig, "echo new | tee dist/a node_modules/a build/a")
    assert "Restored: build/a." in rig.do("/undo")
    assert (repository / "dist/a").read_text() == "new\n"


def test_what_the_person_did_between_commands_stays(rig, repository):
    write(repository / "staged", "staged")
    git(repository, "add", "staged")
    run(rig, "touch first")
    write(repository / "mine", "mine")
    rig.do("!echo mine > typed")
    index = (repository / ".git/index").read_bytes()
    run(rig, "echo x >> calc.py")
    write(repository / "later", "mine")
    rig.do("/rewind T1")
    assert sorted(everything(repository)) == ["calc.py", "later", "mine", "staged", "typed"]
    assert (repository / ".git/index").read_bytes() == index


def test_a_later_change_stops_undo_and_redo_until_it_is_skipped(rig, project):
    run(rig, "echo 1 > a; echo 1 > b; echo 1 > c")
    write(project / "a", "mine")
    assert "Nothing was undone: a has changed since" in rig.do("/undo")
    assert (project / "b").exists()
    assert "Left as they are: a." in rig.do("/undo skip")
    write(project / "b", "mine")
    assert "Nothing was redone: b" in rig.do("/redo")
    assert "Restored: c." in rig.do("/redo skip")
    assert [(project / name).read_text() for name in "abc"] == ["mine", "mine", "1\n"]


def test_a_change_with_no_copy_stops_undo_and_skip_keeps_what_it_removes(rig, project, monkeypatch):
    monkeypatch.setattr(snapshot_scanner, "MAX_FILE_BYTES", 1_000)
    write(project / "big", "x" * 2_000)
    run(rig, "split -b 900 big part_ && rm big; touch small")
    after = everything(project)
    told = rig.do("/undo")
    assert "Nothing was undone: big has no copy" in told
    assert "skip" in told
    assert everything(project) == after
    assert "Left as they are: big, part_aa, part_ab, part_ac." in rig.do("/undo skip")
    assert not (project / "small").exists()


@pytest.mark.parametrize("source", ["../outside", "node_modules/patched"])
def test_a_file_that_was_moved_in_from_where_no_snapshot_looks_stops_undo(rig, project, source):
    write(project / source, "only copy")
    run(rig, f"mv {source} here")
    assert "snapshots do not look there" in rig.do("/undo")
    assert (project / "here").read_text() == "only copy"


def test_the_removal_of_a_named_file_from_a_build_folder_stops_undo(rig, repository):
    write(repository / ".gitignore", "build/\n")
    write(repository / "build/release.keystore", "only copy")
    run(rig, "rm build/release.keystore")
    assert "Nothing was undone: build/release.keystore has no copy" in rig.do("/undo")


def test_a_virtual_environment_that_is_not_ignored_hides_only_its_packages(rig, project):
    for name in ("tools/pyvenv.cfg", "tools/script.py", "tools/lib/site-packages/a.py"):
        write(project / name, "old")
    run(rig, "rm -r tools")
    assert "Restored: tools/pyvenv.cfg, tools/script.py." in rig.do("/undo")


def save_during_a_command(rig, project):
    write(project / "mine", "old")

    def save():
        write(project / "mine", "an hour of work")
        write(project / "draft", "new")

    run_while(rig, "echo built > out", save)


def test_a_save_during_a_command_stops_undo_when_nobody_answers(rig, project):
    save_during_a_command(rig, project)
    after = everything(project)
    told = rig.do("/undo")
    assert "draft, mine" in rig.questions[0][0]
    assert "Add `all`" in told
    assert everything(project) == after
    kept = kept_folder(rig.do("/undo all"))
    assert sorted(everything(project)) == ["mine"]
    assert (kept / "mine").read_text() == "an hour of work"


@pytest.mark.parametrize(
    ("answer", "held"),
    [("Leave them, and undo the rest", "an hour of work"), ("Undo them too, and keep a copy", "old")],
)
def test_the_person_decides_about_a_save_during_a_command(rig, project, answer, held):
    save_during_a_command(rig, project)
    rig.answers.append(answer)
    assert "Undid" in rig.do("/undo")
    assert (project / "mine").read_text() == held
    assert not (project / "out").exists()


@pytest.mark.parametrize(
    "command",
    [
        "sed -i.bak s/old/new/ src/*.py; rm src/*.bak",
        "cd src && echo new > a.py",
        "cp src/a.py src/'b c.py'",
        "cp -r src copy",
        "echo new | tee src/{a,b}.py",
        "python3 -c \"open('src/a.py', 'w')\"",
        "rm -r src",
    ],
)
def test_undo_does_not_ask_about_what_the_command_line_names(rig, project, command):
    write(project / "src/a.py", "old\n")
    before = everything(project)
    run(rig, command)
    assert everything(project) != before
    rig.do("/undo")
    assert rig.questions == []
    assert everything(project) == before


def test_a_formatter_that_rewrites_the_models_edit_needs_no_question(rig, project):
    write(project / "format", "echo tidy >> new.py")
    rig.turn(call("write_file", path="new.py", content="x\n"), call("run_command", command="sh format"))
    assert "Removed: new.py." in rig.do("/undo")


def test_what_a_console_changes_later_is_covered_and_asked_about(rig, project):
    write(project / "a", "old")
    write(project / "b", "old")
    script = "until [ -e ../go ]; do sleep 0.01; done; echo new > a; rm b; touch ../done; sleep 600"
    rig.turn(call("run_command", command=script, background=True))
    write(project.parent / "go", "")
    eventually((project.parent / "done").exists)
    assert "may be your own work: a, b." in rig.do("/undo")
    assert "Restored: a, b." in rig.do("/undo all")


def test_an_interrupted_command_is_covered(rig, repository, server):
    before = everything(repository)
    server.will(call("run_command", command="rm -rf .git *; touch began; sleep 600"))
    rig.submit("Go.")
    rig.until((repository / "began").exists)
    rig.interrupt()
    rig.do("/undo")
    assert everything(repository) == before
    assert "Start" in git(repository, "log")


def test_a_command_that_a_kill_cut_off_is_covered(start, project, server):
    write(project / "a", "old")
    write(project / "b", "old")
    before = everything(project)
    server.will(call("run_command", command="echo new > a; rm b; echo $$ > ../pid; exec sleep 600"))
    command = [PANELDECK, "-p", "Go.", "--approve", "all", *model_flags(server)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as killed:
        pid = eventually(lambda: (project.parent / "pid").exists() and (project.parent / "pid").read_text())
        killed.kill()
    with contextlib.suppress(ProcessLookupError):
        os.kill(int(pid), signal.SIGKILL)
    assert "Restored: a, b." in start(resume=True).do("/undo")
    assert everything(project) == before


def test_deleting_the_last_session_deletes_the_snapshots(start, project, home, cli):
    write(project / "a", "private words")
    ids = []
    for _ in range(2):
        rig = start()
        run(rig, "echo 1 >> a")
        rig.do("/undo")
        ids.append(rig.session.conversation.journal.id)
        rig.close()
    cli("sessions", "delete", ids[0], model=False)
    assert list(home.rglob("*.pack"))
    assert "snapshots" in cli("sessions", "delete", ids[1], model=False).stdout
    assert not any(b"private words" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_command_that_only_reads_takes_no_snapshot(rig, project, home):
    write(project / "a", "0")
    run(rig, "cat a", "ls .. | wc -l")
    assert not list(home.rglob("snapshots"))


def test_snapshots_are_private_and_capped(rig, project, home, monkeypatch):
    write(project / "a", "0")
    run(rig, "echo 1 > a")
    (folder,) = home.rglob("snapshots")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    monkeypatch.setattr(snapshot_store, "MAX_BYTES", 20_000)
    for _ in range(3):
        run(rig, "head -c 30000 /dev/urandom > noise")
    run(rig, "echo 3 > a")
    assert len(list(folder.iterdir())) == 2
    assert "Restored: a." in rig.do("/undo")
    assert "a has no snapshot any more" in rig.do("/rewind T1")


def test_two_sessions_keep_their_own_copies(start, project):
    write(project / "a", "0")
    first, second = start(), start()
    run(first, "echo 1 > a")
    run(second, "echo 2 > a")
    second.do("/undo")
    first.do("/undo")
    assert (project / "a").read_text() == "0"


def test_a_later_session_copies_only_what_has_changed(start, project, home):
    write(project / "a", "x" * 50_000)
    for number in range(2):
        rig = start()
        run(rig, f"echo {number} > b")
        rig.close()
    assert sum(path.stat().st_size for path in home.rglob("*.pack")) < 51_000


def test_a_home_folder_gets_no_snapshots_and_undo_stops(home, server):
    with contextlib.closing(Rig(home, server)) as rig:
        assert "because the project is your home folder" in run(rig, "touch a")
        assert "Nothing was undone: what a command changed has no copy" in rig.do("/undo")
        assert "Undid" in rig.do("/undo skip")
        assert not list(home.rglob("snapshots"))


def test_the_loss_of_a_crowded_ignored_folder_stops_undo(rig, repository, monkeypatch):
    monkeypatch.setattr(snapshot_scope, "MAX_IGNORED_FILES", 2)
    write(repository / ".gitignore", "data/\n")
    for name in "abc":
        write(repository / "data" / name, name)
    run(rig, "git clean -qfdX")
    assert "Nothing was undone: data has no copy" in rig.do("/undo")


def test_snapshot_exclude_leaves_files_out(start, project, home):
    write(project / "data/a", "left out")
    run(start(snapshot_exclude=["data/"]), "touch b")
    assert not any(b"left out" in path.read_bytes() for path in home.rglob("*.pack"))


def test_a_change_of_ignore_rules_hides_nothing_from_undo(rig, repository):
    write(repository / "build/a", "a")
    before = everything(repository)
    run(rig, "echo build/ > .gitignore", "echo b > build/a")
    rig.do("/undo")
    assert everything(repository) == before


def test_the_diff_tells_a_deleted_binary_file_from_a_new_one(rig, project):
    (project / "old.bin").write_bytes(bytes(range(256)))
    run(rig, "mv old.bin new.bin")
    assert "# old.bin was deleted." in rig.do("/diff")
    assert "# new.bin is new." in rig.do("/diff")
