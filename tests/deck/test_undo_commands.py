"""Undo and redo of what commands changed."""

import contextlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.panels.sources import layouts, shadow, snapshots
from tests.loopback import Say, call
from tests.rig import Rig, eventually, git, write


def everything(folder):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None

    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(p.relative_to(folder)): (content(p), p.lstat().st_mode) for p in paths}


def run(rig, *commands):
    return rig.turn(*(call("run_command", command=command) for command in commands))


@pytest.mark.parametrize(("in_git", "most_entries"), [(False, 800), (True, 800), (True, 0)])
def test_every_kind_of_change_comes_back_byte_for_byte_and_again_after_a_resume(
    start, project, monkeypatch, in_git, most_entries
):
    monkeypatch.setattr(layouts, "MOST_ENTRIES", most_entries)
    files = {
        "crlf.txt": b"a\r\nb\r\n",
        "binary": bytes(range(256)),
        "private": b"p",
        "dir/deep/é *": b"d",
        "gone": b"g",
    }
    for name, data in {
        **files,
        "to-dir": b"t",
        "to-file/a": b"a",
        ".gitattributes": b"* text=auto",
        "mode": b"m",
    }.items():
        write(project / name, ""), (project / name).write_bytes(data)
    (
        (project / "private").chmod(0o600),
        (project / "link").symlink_to("gone"),
        (project / "empty").mkdir(),
        (project / "mine").mkdir(),
        [(project / name).chmod(0o700) for name in ("dir", "empty", "to-file")],
    )
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "A"]) if in_git else ():
        git(project, *arguments)
    rig, before = start(), everything(project)
    run(
        rig,
        "echo c >> crlf.txt; echo x > binary; rm private; mv dir moved; rm gone; chmod 640 mode; ln -sf binary link",
        "rm -r to-dir to-file empty; mkdir -p to-dir/x new/deep",
        "touch to-dir/x/y to-file new/deep/z mine/new; ln -s moved dir",
    )
    after, diff = everything(project), rig.do("/diff")
    assert all(
        words in diff for words in ("+c\n", "+++ b/new/deep/z", "--- a/gone", "100644 → 100640", "binary has changed")
    )
    assert "# link: a link is shown" in diff
    assert "Would restore" in rig.do("/undo --preview") and everything(project) == after
    assert "Removed: " in rig.do("/undo") and everything(project) == before
    rig.close()
    rig = start(resume=True)
    assert "Would bring back" in rig.do("/redo preview") and everything(project) == before
    assert (
        "Brought back 1 turn" in rig.do("/redo") and everything(project) == after and "chmod 640" in rig.do("/prompt")
    )
    assert "no undo" in rig.do("/redo") and "Took back" in rig.do("/undo") and everything(project) == before
    rig.turn()
    assert "no undo" in rig.do("/redo")


def test_the_persons_work_index_stash_and_nested_repositories_are_left_alone(rig, repository):
    write(repository / "calc.py", "stashed"), git(repository, "stash", "-q")
    write(repository / "staged", "staged"), git(repository, "add", "staged"), write(repository / "nested/a", "a")
    git(repository / "nested", "init", "-q")
    run(rig, "touch first")
    write(repository / "mine", "mine"), rig.do("!echo mine > typed")
    index = (repository / ".git/index").read_bytes()
    run(rig, "echo x >> calc.py; echo b > nested/a")
    write(repository / "later", "mine")
    assert "echo b > nested/a" in rig.do("/rewind T1").partition("Not covered")[2]
    assert sorted(everything(repository)) == ["calc.py", "later", "mine", "nested", "nested/a", "staged", "typed"]
    assert (repository / "nested/a").read_text() == "b\n" and (repository / ".git/index").read_bytes() == index
    assert git(repository, "stash", "list")


def test_a_later_change_stops_undo_and_redo_until_it_is_skipped(rig, project):
    run(rig, "echo 1 > a; echo 1 > b; echo 1 > c")
    write(project / "a", "mine")
    assert "Nothing was undone: a has changed since" in rig.do("/undo") and (project / "b").exists()
    assert "Left as they are: a." in rig.do("/undo skip")
    write(project / "b", "mine")
    assert "Nothing was redone: b" in rig.do("/redo") and "Restored: c." in rig.do("/redo skip")
    assert [(project / name).read_text() for name in "abc"] == ["mine", "mine", "1\n"]


def test_what_is_not_covered_is_named_and_never_removed(rig, repository, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 1_000)
    (
        write(repository / ".gitignore", "*.local\nkept\n"),
        write(repository / "big", "x" * 2_000),
        write(repository / "kept", "k"),
    )
    git(repository, "add", "-f", "kept")
    for name in "abc":
        write(repository / f"{name}.local", name), os.utime(repository / f"{name}.local", (1, 1))
    run(rig, "mv c.local moved", "echo x >> b.local; rm .gitignore; echo small > big; seq 999 > huge; rm kept")
    told = rig.do("/undo")
    assert all(
        words in told
        for words in ("Restored: .gitignore, kept.", "moved (it may", "b.local (it was ignored)", "big (", "huge (")
    )
    assert all((repository / name).exists() for name in ("a.local", "b.local", "moved", "big", "huge"))


def test_an_interrupted_command_is_covered_and_so_is_one_that_destroys_git(rig, repository, server):
    before = everything(repository)
    server.will(call("run_command", command="rm -rf .git *; touch began; sleep 600")), rig.submit("Go.")
    rig.until((repository / "began").exists)
    rig.interrupt(), rig.do("/undo")
    assert everything(repository) == before


def test_readers_take_none_and_snapshots_are_private_capped_and_free_of_stale_locks(start, project, home, monkeypatch):
    write(project / "a", "0")
    run(rig := start(), "cat a", "ls .. | wc -l")
    assert not list(home.rglob("snapshots")) and "ls .." not in rig.do("/undo preview")
    run(rig, "echo 1 > a")
    (folder,) = home.rglob("snapshots/*.git")
    assert stat.S_IMODE(folder.stat().st_mode) == stat.S_IMODE(folder.parent.stat().st_mode) == 0o700
    write(folder / "index.lock", ""), monkeypatch.setattr(shadow, "MAX_BYTES", 20_000)
    run(other := start(), "echo 2 > a")
    assert "Restored: a." in other.do("/undo")
    for _ in range(3):
        run(rig, "head -c 30000 /dev/urandom > noise")
    run(rig, "echo 3 > a")
    assert len(list(home.rglob("snapshots/*.git"))) == 2 and "Restored: a." in rig.do("/undo")
    assert "a has no snapshot any more" in rig.do("/rewind T2")


def test_a_home_folder_gets_no_snapshots_and_is_told_so(home, server):
    with contextlib.closing(Rig(home, server)) as rig:
        assert "will not cover what commands change, as the project is your home folder" in run(rig, "touch a")
        assert "there was no snapshot" in rig.do("/undo") and not list(home.rglob("snapshots"))


NAME = st.sampled_from(["a", "b", "d/c"])
ACT = st.tuples(st.sampled_from(["edit", "append", "remove", "move", "chmod", "person", "person removes"]), NAME, NAME)
STEP = st.lists(ACT, min_size=1, max_size=3) | st.sampled_from(
    ["/undo", "/undo skip", "/redo", "/redo skip", "/rewind T1 skip"]
)


def test_no_byte_of_the_persons_work_is_lost(server, tmp_path):
    """What the person wrote last stays, unless the agent's standing turns have changed that file since."""

    @settings(max_examples=12)
    @given(st.lists(STEP, min_size=3, max_size=7))
    def check(steps):
        root = Path(tempfile.mkdtemp(dir=tmp_path)).resolve()
        mine, touched, count = {"a": "mine 0\n", "d/c": "mine 00\n"}, {}, iter(range(1, 99))
        for name, text in mine.items():
            write(root / name, text)

        def act(verb, name, other):
            def reply(_):
                if verb.startswith("person"):
                    mine[name] = f"mine {next(count)}\n" if verb == "person" else None
                    write(root / name, mine[name]) if mine[name] else (root / name).unlink(missing_ok=True)
                    touched.pop(name, None)
                    return call("search", pattern=f"x{next(count)}")
                for each in (name, other) if verb == "move" else (name,):
                    touched.setdefault(each, set()).add(rig.state.turn)
                if verb == "edit":
                    return Say(
                        calls=[
                            ("open_file", {"path": name}),
                            ("write_file", {"path": name, "content": f"{next(count)}"}),
                        ]
                    )
                scripts = {"append": f"echo x >> {name}", "remove": f"rm -f {name}", "move": f"mv {name} {other}"}
                return call("run_command", command=f"mkdir -p d; {scripts.get(verb, f'chmod 700 {name}')}")

            return reply

        with contextlib.closing(Rig(root, server)) as rig:
            skipped = set()
            for step in [*steps, *["/undo skip"] * 7]:
                before = everything(root)
                told = rig.do(step) if isinstance(step, str) else rig.turn(*(act(*each) for each in step))
                assert "nexpected" not in told
                if "Nothing was" in told:
                    assert everything(root) == before
                elif told.startswith("Took back"):  # an undo can always be taken back exactly
                    undone = everything(root)
                    assert rig.do("/redo").startswith("Brought") and everything(root) == before
                    assert rig.do(step).startswith("Took") and everything(root) == undone
                skipped |= set(told.partition("Left as they are: ")[2].partition(".\n")[0].rstrip(".").split(", "))
                for name, text in mine.items():
                    if text and not touched.get(name, set()) & rig.session.journal.turns().keys():
                        held = (root / name).exists() and (root / name).read_text() == text
                        kept = [row for row in rig.session.journal.originals() if row.path == name]
                        copies = rig.session.world.snapshots.shadow.read(row.blob for row in kept if row.blob).values()
                        assert held or (
                            name in skipped
                            and touched.get(name)
                            and text.encode() in (*copies, *(r.before for r in kept))
                        )
        shutil.rmtree(root)

    check()


def test_the_diff_tells_a_deleted_binary_file_from_a_new_one(start, project):
    (project / "old.bin").write_bytes(bytes(range(256)))
    run(rig := start(), "mv old.bin new.bin")
    assert "# old.bin was deleted." in rig.do("/diff") and "# new.bin is new." in rig.do("/diff")


@pytest.mark.parametrize("most_entries", [0, 800])
def test_a_change_of_content_or_of_ignore_rules_alone_is_seen_at_any_size(rig, repository, monkeypatch, most_entries):
    monkeypatch.setattr(layouts, "MOST_ENTRIES", most_entries)
    write(repository / "deep/er/a", "a"), write(repository / "hidden", "h")
    write(repository / ".git/info/exclude", "hidden\n")
    run(rig, "rm -r deep", "mkdir -p deep/er")
    write(repository / ".git/info/exclude", "")
    before = everything(repository)
    run(rig, "echo x >> hidden", "echo x >> calc.py", "echo b > deep/er/b", "echo c > deep/er/b")
    rig.do("/undo")
    assert everything(repository) == before


def test_a_small_project_starts_no_git_for_a_command_that_adds_no_name(rig, repository, monkeypatch):
    run(rig, "echo x >> calc.py")
    monkeypatch.setattr(shadow, "git", None)
    run(rig, "echo y >> calc.py")
    assert [row.path for row in rig.session.journal.originals()] == ["calc.py", "calc.py"]


def test_an_edit_is_copied_while_the_model_thinks_and_what_the_person_saves_then_stays_theirs(rig, project, home):
    run(rig, "echo 1 > made")
    copies = len(list(home.rglob("objects/*/*")))

    def thinking(_):
        eventually(lambda: len(list(home.rglob("objects/*/*"))) > copies)
        write(project / "theirs", "kept")
        return call("run_command", command="echo more >> new")

    rig.turn(call("write_file", path="new", content="fresh\n"), thinking)
    assert (project / "new").read_text() == "fresh\nmore\n"
    assert "Removed: new." in rig.do("/undo") and (project / "theirs").read_text() == "kept"
