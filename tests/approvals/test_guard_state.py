"""What the sandbox's guard keeps on disk."""

import os

import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.processes.guard import Guard
from tests.rig import write


@pytest.mark.parametrize("text", ["", "{}"])
def test_a_damaged_baseline_is_named(project, home, text):
    write(home / "guard/baseline.json", text)
    with pytest.raises(Problem, match=r"baseline\.json, .* is damaged"):
        Guard(project, home).recover()


def test_a_file_whose_name_is_not_utf8_is_guarded(project, home):
    path = project / ".claude" / os.fsdecode(b"caf\xe9")
    write(path, "before")
    guard = Guard(project, home)
    watch = guard.watch([path.parent])
    write(path, "after")
    watch.finish()
    assert path.read_text() == "before"
    assert len(guard.waiting()) == 1
