"""Git is asked off the event loop, and the folders are listed as git lists them."""

import asyncio
import os
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.panels.sources.files.folders import Folders
from paneldeck.panels.sources.files.git import Repository
from paneldeck.workspace import events
from tests.loopback import Say, call
from tests.rig import alive, eventually, git, numbered, write


@pytest.fixture
def stall(tmp_path, monkeypatch):
    """While the file that it gives exists, git hangs, and notes its process id beside it."""
    gate = tmp_path / "stall"
    wait = f"while [ -e {gate} ]; do echo $$ > {gate}.new; mv {gate}.new {gate}.pid; sleep .05; done"
    write(slow := tmp_path / "bin/git", f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}:{os.environ['PATH']}")
    yield gate
    gate.unlink(missing_ok=True)


def test_a_slow_git_holds_up_only_the_request_that_needs_it(repository, stall, start):
    rig = start()
    rig.do("/git diff")
    stall.touch()
    write(repository / "calc.py", "changed = True\n")
    rig.submit("Look.")
    rig.until(lambda: any("Waiting for P8: git diff" in event.text for event in rig.of(events.Progress)))
    rig.interrupt()
    assert rig.returned == ["Look."]
    assert not rig.server.requests
    assert rig.do("/note still alive") == "still alive"
    stall.unlink()
    rig.do("Look.")
    assert "+changed = True" in rig.sent.text


@pytest.mark.parametrize("slow", [call("git", command="log"), call("deck", action="stats")])
def test_an_interrupt_ends_a_slow_git(repository, stall, start, slow):
    rig = start()
    rig.do("/git status")
    rig.do("/close P8")
    rig.server.will(lambda _: stall.touch() or slow)
    rig.submit("Look.")
    rig.until(stall.with_suffix(".pid").exists)
    rig.controller.interrupt()
    rig.run(asyncio.wait_for(rig.controller.wait_until_idle(), 20))
    assert not alive(stall.with_suffix(".pid").read_text())


def test_a_slow_git_ends_with_the_session(repository, stall, start):
    rig = start()
    rig.do("/git diff")
    stall.touch()
    rig.do("/note anything")
    rig.until(stall.with_suffix(".pid").exists)
    rig.close()
    assert eventually(lambda: not alive(stall.with_suffix(".pid").read_text()))


def test_the_tree_does_without_a_git_that_does_not_answer(repository, stall):
    write(repository / ".gitignore", "*.log\n")
    write(repository / "a.log", "")
    stall.touch()
    assert Folders(repository).listing(repository) == [".gitignore", "calc.py"]


def test_warnings_cannot_block_git(repository, rig):
    for number in range(900):
        write(repository / f"a_long_name_for_file_{number}.txt", "a\n")
    git(repository, "add", ".")
    git(repository, "config", "core.autocrlf", "true")
    for number in range(900):
        write(repository / f"a_long_name_for_file_{number}.txt", "bb\n")
    assert "900 files changed" in rig.tool("git", command="diff", args="--shortstat")


def walked(folders, root, prefix=""):
    for name in folders.listing(root / prefix):
        yield from walked(folders, root, prefix + name) if name.endswith("/") else [prefix + name]


def test_tracked_files_global_ignores_and_inner_repositories_count_as_in_git(repository, home):
    write(home / ".config/git/ignore", ".idea/\n")
    write(repository / ".gitignore", "lib/\n")
    for name in ("lib/core.py", "lib/built.py", ".idea/a.xml", "inner/a.py", "inner/b.o", "node_modules/a.js"):
        write(repository / name, "")
    git(repository, "add", "-f", "lib/core.py")
    git(repository / "inner", "init", "-q")
    write(repository / "inner/.git/info/exclude", "*.o\n")
    expected, folders = [".gitignore", "calc.py", "inner/a.py", "lib/core.py"], Folders(repository)
    assert folders.files(repository).names() == expected
    assert list(walked(folders, repository)) == expected
    assert folders.files(repository / ".idea").names() == folders.listing(repository / ".idea") == ["a.xml"]


PATHS = st.builds(
    lambda folders, name: "/".join([*folders, name]),
    st.lists(st.sampled_from(["a", "b"]), max_size=3),
    st.sampled_from(["x.rs", "y.o"]),
)
RULES = st.sampled_from(["*", "!*/", "!*.rs", "*.o", "a/", "/b", "!b/", "a/**", "**/b/*.rs", "!a/y.o", "b/*"])


@settings(max_examples=40)
@given(st.sets(PATHS, max_size=6), st.lists(RULES, max_size=3), st.sets(PATHS, max_size=2))
def test_the_tree_and_the_walk_list_what_git_lists(tmp_path_factory, files, rules, tracked):
    root = tmp_path_factory.mktemp("repository").resolve()
    git(root, "init", "-q")
    write(root / ".gitignore", "\n".join(rules))
    for name in files | tracked:
        write(root / name, "")
    git(root, "add", "-f", ".gitignore", *tracked)
    expected = sorted(git(root, "ls-files", "-co", "--exclude-standard").split())
    assert Folders(root).files(root).names() == expected
    assert sorted(walked(Folders(root), root)) == expected


def test_a_refreshed_diff_is_corrected_with_whole_hunks(rig, repository):
    write(repository / "a.txt", numbered("a", 200))
    git(repository, "add", ".")
    write(repository / "calc.py", "pass\n")
    write(repository / "a.txt", numbered("a", 200).replace("0.\n", "0!\n"))
    commands = ["git checkout -q calc.py; sed -i.old 's/a:50!/a:50?/' a.txt", "git checkout -q a.txt"]
    rig.turn(call("git", command="diff"), *(call("run_command", command=command) for command in commands))
    update = rig.server.requests[-2].text.rpartition("<deck-update id=P8")[2].partition("</deck-update>")[0]
    assert "No longer in the diff: a/calc.py" in update
    assert "Disregard its earlier @@ -47,7 +47,7 @@" in update
    assert "\n+value_50 " in update
    assert "a:60" not in update
    assert not re.search(r"(?m)^[+-]{2}v", update)
    assert "It now reads:\n(no output)" in rig.sent.text


def test_git_says_when_the_log_is_cut_and_sends_no_colours(rig, repository):
    for number in range(19):
        git(repository, "commit", "--allow-empty", "-qm", f"Step {number}")
    git(repository, "config", "color.ui", "always")
    assert "only the latest" not in rig.tool("git", command="log")
    rig.tool("run_command", command="git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m x")
    assert "only the latest 20 commits" in rig.tool("git", command="log", args="-i --no-renames --left-right")
    assert "only the latest" not in rig.tool("git", command="log", args="-n 20")
    assert "\x1b" not in rig.tool("git", command="status")


def test_the_stub_of_a_reftable_is_no_branch(repository):
    write(repository / ".git/HEAD", "ref: refs/heads/.invalid\n")
    assert Repository(repository).branch() is None


def test_a_stub_in_place_of_git_is_named(cli, server, repository, tmp_path, monkeypatch):
    write(stub := tmp_path / "bin/git", "#!/bin/sh\necho 'No developer tools were found' >&2; exit 1\n")
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stub.parent}:{os.environ['PATH']}")
    server.will(Say(calls=[("git", {"command": "status"}), ("search", {"pattern": "def add"})]))
    assert cli("-p", "Go.").returncode == 0
    assert "git does not run" in server.requests[-1].text
    assert "calc.py" in server.requests[-1].last
