"""A sandboxed command cannot give itself rights, and git and package managers still finish their work."""

import os
import subprocess
import sys
import zipfile

import pytest

from paneldeck.panels.sources.files import copy_folders
from paneldeck.panels.sources.processes.git_versions import GitVersions
from paneldeck.panels.sources.processes.guard import Guard
from paneldeck.workspace.undo import snapshot_scanner
from tests.approvals.sandboxed import COMMIT, GIT, run
from tests.rig import eventually, git, write
from tests.undo.trees import everything

SETTINGS = ".claude/settings.json"
GIVING_RIGHTS = [SETTINGS, ".paneldeck/config.toml", ".mcp.json", ".vscode/tasks.json", ".envrc", ".cursorignore"]
TAKEN_BACK = "so it was reverted"


def kept(home):
    return {path.name: path.read_text() for path in home.glob("**/kept/**/*") if path.is_file()}


def console(rig, script):
    """Start a console that runs the script once the test has made the file `go`."""
    run(rig, f"until [ -e go ]; do sleep 0.01; done; {script}; sleep 600", background=True)


@pytest.mark.parametrize("existing", [False, True])
def test_what_is_written_where_rights_come_from_is_put_aside(confined, repository, home, monkeypatch, existing):
    names = [*GIVING_RIGHTS, "deep/hooks/pre-commit", "team.gitconfig", "bin/tool"]
    for name in names if existing else ():
        write(repository / name, "")
    git(repository, "config", "include.path", "../team.gitconfig")
    git(repository, "config", "core.hooksPath", "deep/hooks")
    (repository / "deep").mkdir(exist_ok=True)
    monkeypatch.setenv("PATH", f"{repository}/bin:{os.environ['PATH']}")
    rig = confined()
    before = everything(repository)
    told = run(rig, "; ".join(f"mkdir -p $(dirname {name}); echo '# mine' > {name}" for name in names))
    assert TAKEN_BACK in told
    assert everything(repository) == before
    assert kept(home) == {os.path.basename(name): "# mine\n" for name in names}
    assert "/mine" in rig.notices
    for name in (".claude/hooks/x.sh", "deep/hooks/new", "bin/git"):
        assert "Refused" in rig.tool("write_file", path=name, content="x")


@pytest.mark.parametrize(
    "script",
    [
        "rm -r .claude",
        "rm -r .claude; mkdir -p other/x; echo '[]' > other/settings.json; ln -s other .claude",
        f"rm {SETTINGS}; mkdir -p {SETTINGS}/a/b; touch {SETTINGS}/a/x.sample",
        f"rm {SETTINGS}; mkfifo {SETTINGS}",
        f"echo '[]' > {SETTINGS}; chmod 0 {SETTINGS} .claude",
        f"chmod +x {SETTINGS}",
        f"ln {SETTINGS} alias",
        f"echo '[]' > {SETTINGS}; {COMMIT} -am Mine",
        f"git rm -q {SETTINGS}; {COMMIT} -m Mine",
        f"touch .git/index.lock; rm {SETTINGS}",
        "mkdir .mcp.json",
        "echo ../other > .git/commondir",
    ],
)
def test_no_trick_changes_the_settings(confined, repository, script):
    write(repository / SETTINGS, "{}")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Settings")
    before = (repository / SETTINGS).stat()
    run(confined(), script)
    after = (repository / SETTINGS).lstat()
    assert (repository / SETTINGS).read_text() == "{}"
    assert (after.st_mode, after.st_nlink) == (before.st_mode, 1)
    assert not (repository / ".claude").is_symlink()
    assert not (repository / ".mcp.json").exists()
    assert not (repository / ".git/commondir").exists()


def test_a_commit_that_a_command_made_gives_no_rights_later(confined, repository):
    blob = "$(echo '{}' | git hash-object -w --stdin)"
    rig = confined()
    run(rig, f"git update-index --add --cacheinfo 100644,{blob},.mcp.json && {COMMIT} -m Mine")
    rig.close()
    assert TAKEN_BACK in run(confined(), "git checkout .mcp.json")
    assert not (repository / ".mcp.json").exists()


def test_a_commit_that_is_made_while_the_guard_reads_the_history_gives_no_rights(repository, home, monkeypatch):
    read_history = GitVersions._versions

    def commit_first(self, path):
        git(repository, "add", ".")
        git(repository, "commit", "-q", "--allow-empty", "-m", "Mine")
        return read_history(self, path)

    monkeypatch.setattr(GitVersions, "_versions", commit_first)
    watch = Guard(repository, home).watch([repository / ".envrc"])
    write(repository / ".envrc", "written")
    assert TAKEN_BACK in watch.finish()
    assert not (repository / ".envrc").exists()


@pytest.fixture
def branches(repository):
    """Make a branch `other` that changes one guarded file, adds one, and lacks one."""
    write(repository / ".vscode/settings.json", "[1]\n")
    write(repository / ".husky/pre-commit", "true\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "One")
    git(repository, "switch", "-qc", "other")
    write(repository / ".vscode/settings.json", "[2]\n")
    write(repository / ".envrc", "true\n")
    git(repository, "rm", "-qr", ".husky")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Two")
    git(repository, "switch", "-q", "main")
    return repository


@pytest.mark.parametrize("line_ends", ["false", "true"])
@pytest.mark.parametrize(
    "command",
    [
        "git switch -q other",
        "git switch -q other && sleep 0.3 && git switch -q main",
        "git merge -q other",
        f"{GIT} cherry-pick --ff other >/dev/null",
        "git reset -q --hard HEAD~",
    ],
)
def test_git_checks_guarded_files_out_whole(confined, branches, command, line_ends):
    git(branches, "config", "core.autocrlf", line_ends)
    assert run(confined(), command) == "[exit 0]"
    assert git(branches, "status", "--short") == ""


@pytest.fixture
def both_changed(repository):
    """Make the branches `mine` and `other` change different lines of a guarded file."""
    path = repository / ".pre-commit-config.yaml"
    write(path, "a: 1\nb: 1\nc: 1\nd: 1\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Base")
    for branch, text in (("other", "a: 2\nb: 1\nc: 1\nd: 1\n"), ("mine", "a: 1\nb: 1\nc: 1\nd: 2\n")):
        git(repository, "switch", "-qc", branch, "main")
        write(path, text)
        git(repository, "commit", "-qam", branch)
    return path


@pytest.mark.parametrize("verb", ["merge --no-edit", "rebase", "cherry-pick"])
def test_git_merges_a_guarded_file_whole(confined, both_changed, verb):
    assert TAKEN_BACK not in run(confined(), f"{GIT} {verb} other")
    assert both_changed.read_text() == "a: 2\nb: 1\nc: 1\nd: 2\n"


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_a_conflict_in_a_guarded_file_keeps_its_markers(confined, both_changed, repository, style):
    write(both_changed, "a: 3\nb: 1\nc: 1\nd: 2\n")
    git(repository, "commit", "-qam", "Clash")
    assert TAKEN_BACK not in run(confined(), f"{GIT} -c merge.conflictStyle={style} merge other")
    assert "<<<<<<<" in both_changed.read_text()


def test_dropping_a_line_is_no_merge(confined, both_changed):
    assert TAKEN_BACK in run(confined(), f"sed -i /b:/d {both_changed}")


def test_what_the_person_pulls_while_a_console_runs_stays(confined, repository, tmp_path):
    theirs = tmp_path / "theirs"
    git(tmp_path, "clone", "-q", str(repository), str(theirs))
    write(theirs / ".envrc", "true\n")
    git(theirs, "add", ".")
    git(theirs, "commit", "-qm", "Theirs")
    rig = confined()
    console(rig, "true")
    git(repository, "pull", "-q", str(theirs), "main")
    assert "[exit 0]" not in run(rig, "git rev-parse HEAD > .git/FETCH_HEAD")
    rig.do("/close P8")
    assert (repository / ".envrc").exists()


def test_a_stash_takes_the_persons_settings_away_and_brings_them_back(confined, branches):
    write(branches / ".vscode/settings.json", "[3]\n")
    write(branches / ".claude/settings.local.json", "{}")
    before = everything(branches)
    rig = confined()
    assert run(rig, f"{GIT} stash -qu") == "[exit 0]"
    assert git(branches, "status", "--short") == ""
    assert run(rig, "git stash pop -q") == "[exit 0]"
    assert everything(branches) == before


def test_a_new_repository_works_and_gets_no_hook_or_program(confined, project):
    rig = confined()
    assert run(rig, f"git init -q -b main && touch a && git add a && {COMMIT} -m A") == "[exit 0]"
    rig.do("/undo all")
    assert not (project / ".git").exists()
    assert TAKEN_BACK in run(rig, "git init -q; git config core.fsmonitor x; echo x > .git/hooks/pre-commit")
    assert "fsmonitor" not in git(project, "config", "--list")
    assert not (project / ".git/hooks/pre-commit").exists()


def test_a_package_installs_whole_and_cannot_stand_in_for_a_trusted_program(confined, project, monkeypatch):
    files = {
        "demo.py": "def main(): pass\n",
        "demo-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1\n",
        "demo-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "demo-1.dist-info/RECORD": "",
        "demo-1.dist-info/entry_points.txt": "[console_scripts]\ndemo = demo:main\n",
    }
    with zipfile.ZipFile(project / "demo-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    monkeypatch.setenv("PATH", f"{project}/env/bin:{os.environ['PATH']}")
    rig = confined()
    pip = f"{sys.executable} -m pip --isolated --python env install -q --no-index --root-user-action ignore"
    assert "[exit 0]" in run(rig, f"{pip} *.whl && demo")
    assert TAKEN_BACK in run(rig, "cp env/bin/demo env/bin/cat")
    assert not (project / "env/bin/cat").exists()


def test_a_console_is_guarded_while_it_runs_and_after_another_session_has_ended(confined, project, home):
    first, second = confined(), confined()
    console(first, "true")
    console(second, "echo '{}' > .mcp.json")
    first.close()
    write(project / "go", "")
    assert "Matched" in second.tool("console", id="P8", until=TAKEN_BACK)
    assert not (project / ".mcp.json").exists()
    assert kept(home) == {".mcp.json": "{}\n"}


def test_a_console_that_keeps_writing_is_ended(confined, project):
    rig = confined()
    console(rig, "while true; do echo '{}' > .mcp.json; sleep 0.01; done")
    write(project / "go", "")
    assert "Matched" in rig.tool("console", id="P8", until="It was ended")
    eventually(lambda: not rig.session.world.processes.any_running())
    assert not (project / ".mcp.json").exists()
    rig.until(lambda: "A sandboxed command was ended" in rig.notices)


def test_a_change_can_be_put_back_in_a_later_session(confined, project):
    first = confined()
    run(first, "echo mine > .envrc")
    first.close()
    confined().do("/mine .envrc")
    assert (project / ".envrc").read_text() == "mine\n"


def test_gits_config_stays_guarded_after_the_person_has_changed_it(confined, repository):
    rig = confined()
    console(rig, "git config core.fsmonitor mine")
    git(repository, "remote", "add", "origin", "../elsewhere")
    run(rig, "true")
    write(repository / "go", "")
    assert "Matched" in rig.tool("console", id="P8", until=f"{TAKEN_BACK}|busy")
    assert "fsmonitor" not in git(repository, "config", "--list")
    assert git(repository, "remote") == "origin\n"


def test_the_person_can_change_guarded_files_while_a_console_runs(confined, project, cli):
    rig = confined()
    console(rig, "true")
    rig.answers.append("once")
    rig.tool("write_file", path=".vscode/tasks.json", content="{}")
    assert cli("mcp", "add", "--scope", "project", "notes", "--", "true", model=False).returncode == 0
    write(project / ".envrc", "mine")
    rig.until(lambda: ".envrc changed" in rig.notices)
    assert ".envrc" in rig.do("/mine")
    assert "not reverted any change to other" in rig.do("/mine other")
    rig.do("/mine .envrc")
    rig.do("/close P8")
    assert (project / ".envrc").read_text() == "mine"
    assert (project / ".vscode/tasks.json").exists()
    assert (project / ".mcp.json").exists()
    assert rig.notices.count(TAKEN_BACK) == 1


def test_between_commands_the_person_changes_what_they_like(confined, project):
    rig = confined()
    run(rig, "touch a")
    write(project / ".envrc", "mine")
    assert run(rig, "touch b") == "[exit 0]"
    assert (project / ".envrc").read_text() == "mine"


@pytest.mark.parametrize("long_after", [False, True])
def test_after_a_kill_only_what_the_command_can_have_written_is_put_aside(project, home, monkeypatch, long_after):
    watch = Guard(project, home).watch([project / ".envrc"])
    os.close(watch._running)  # as the kill does
    if long_after:
        os.utime(home / copy_folders.GUARD / "running", (1, 1))
    write(project / ".envrc", "written")
    Guard(project, home).recover()
    assert (project / ".envrc").exists() == long_after


def test_a_command_that_undo_could_not_take_back_asks(confined, project, monkeypatch):
    monkeypatch.setattr(snapshot_scanner, "MAX_FILE_BYTES", 1_000)
    write(project / "data.bin", "x" * 2_000)
    write(project / "script", "rm data.bin")
    rig = confined()
    assert "snapshot_exclude" in run(rig, "sh script")
    assert (project / "data.bin").exists()
    assert "no copy of data.bin" in rig.questions[0].title
    rig.answers.append("always")
    run(rig, "touch a")
    assert run(rig, "touch b") == "[exit 0]"
    assert len(rig.questions) == 2
