"""With random trees, commands and saves from outside, no undo puts any content beyond reach."""

import contextlib
import itertools
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.loopback import Say
from tests.rig import Rig, git, write
from tests.undo.trees import everything, run, run_while

NAMES = ["a", "b", "d/c", "d/e/f", "secret.local", "nested/g"]
SCRIPTS = [
    "echo {text} > {name}",
    "echo {text} >> {name}",
    "rm -f {name}",
    "rm -rf {name} $(dirname {name} | grep -v '^[.]$')",
    "mv {name} {other}",
    "cat {name} >> {other}; rm {name}",
    "chmod 700 {name}",
    "ln -sf {text} {name}",
    "git clean -qffdx",
]
UNDOS = ["/undo", "/undo all", "/undo skip", "/undo all skip", "/redo", "/redo skip", "/rewind T1 all skip"]
NAME = st.sampled_from(NAMES)
STEP = st.tuples(
    st.sampled_from(["command", "script", "edit", "save", "save during a command", "undo", "undo"]),
    st.sampled_from(SCRIPTS),
    st.sampled_from(UNDOS),
    NAME,
    NAME,
)


def contents(folder):
    return {content for content, _ in everything(folder).values() if content}


class Play:
    def __init__(self, rig):
        self.rig = rig
        self.root = rig.root
        self.texts = (f"text-{number}" for number in itertools.count())

    def save(self, name):
        (self.root / name).unlink(missing_ok=True)
        write(self.root / name, next(self.texts))

    def act(self, kind, script, name, other):
        script = script.format(name=name, other=other, text=next(self.texts))
        script = f"mkdir -p $(dirname {name}) $(dirname {other}); {script}"
        if kind == "command":
            run(self.rig, script)
        elif kind == "script":  # its line names no file
            write(self.root.parent / "script", script)
            run(self.rig, "sh ../script")
        elif kind == "edit":
            content = next(self.texts)
            self.rig.turn(
                Say(calls=[("open_file", {"path": name}), ("write_file", {"path": name, "content": content})])
            )
        elif kind == "save":
            self.save(name)
        else:
            run_while(self.rig, script, lambda: self.save(other))

    def undo(self, line):
        before = everything(self.root)
        held = contents(self.root)
        told = self.rig.do(line)
        assert "nexpected" not in told
        assert held <= contents(self.root) | contents(self.rig.session.world.project_state / "kept")
        if told.startswith("Undid"):
            undone = everything(self.root)
            assert self.rig.do("/redo").startswith("Redid")
            assert everything(self.root) == before
            assert self.rig.do(line).startswith("Undid")
            assert everything(self.root) == undone
        elif not told.startswith("Redid"):
            assert everything(self.root) == before
        return told


@contextlib.contextmanager
def playing(server, tmp_path, names):
    root = Path(tempfile.mkdtemp(dir=tmp_path)).resolve() / "project"
    write(root / ".gitignore", "*.local\n")
    (root / "nested").mkdir()
    for name in names:
        write(root / name, f"first {name}")
    git(root / "nested", "init", "-q", "--template=")
    git(root, "init", "-q", "--template=")
    git(root, "add", ".gitignore")
    with contextlib.closing(Rig(root, server)) as rig:
        yield Play(rig)


def test_whatever_an_undo_takes_from_the_project_is_kept_and_redo_is_exact(server, tmp_path):
    @settings(max_examples=12)
    @given(st.sets(NAME), st.lists(STEP, min_size=4, max_size=9))
    def check(names, steps):
        with playing(server, tmp_path, names) as play:
            for kind, script, line, name, other in steps:
                if kind == "undo":
                    play.undo(line)
                else:
                    play.act(kind, script, name, other)
            play.undo("/rewind T1 all skip")

    check()


def test_whatever_a_turn_takes_comes_back(server, tmp_path):
    @settings(max_examples=12)
    @given(st.sets(NAME), st.lists(STEP.filter(lambda step: step[0] not in ("save", "undo")), min_size=1, max_size=4))
    def check(names, steps):
        with playing(server, tmp_path, names) as play:
            earlier = []
            for kind, script, _, name, other in steps:
                earlier.append(everything(play.root))
                play.act(kind, script, name, other)
            for (kind, _, _, _, _), tree in zip(reversed(steps), reversed(earlier), strict=True):
                if not play.undo("/undo").startswith("Undid"):
                    assert kind != "edit"
                    play.undo("/undo all")
                assert contents(play.root) == {content for content, _ in tree.values() if content}

    check()
