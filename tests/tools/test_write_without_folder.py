"""write_file refuses when the working folder has gone, and does not create it again."""

import pytest

from paneldeck.panels.sources.system.working_folder import absence
from paneldeck.workspace.approvals.questions import Answer


def move_away(project):
    return project.rename(project.with_name("moved"))


@pytest.mark.parametrize("path", ["new.py", "calc.py", "deep/er/new.py"])
def test_it_refuses_and_creates_nothing(rig, project, path):
    move_away(project)
    result = rig.tool("write_file", path=path, content="a = 1\n")
    assert not project.exists()
    assert result == absence(project)


def test_the_user_is_not_asked_first(start, project):
    rig = start(approve="ask")
    move_away(project)
    rig.tool("write_file", path="new.py", content="a = 1\n")
    assert rig.questions == []


def test_it_refuses_if_the_folder_goes_while_the_user_is_asked(start, project, monkeypatch):
    rig = start(approve="ask")

    async def move_and_approve(question):
        move_away(project)
        return Answer("once")

    monkeypatch.setattr(rig, "approve", move_and_approve)
    result = rig.tool("write_file", path="new.py", content="a = 1\n")
    assert not project.exists()
    assert result.count(absence(project)) == 1


def test_it_writes_again_once_the_folder_is_back(rig, project):
    moved = move_away(project)
    rig.tool("write_file", path="new.py", content="a = 1\n")
    moved.rename(project)
    rig.tool("write_file", path="deep/new.py", content="a = 1\n")
    assert (project / "deep/new.py").read_text() == "a = 1\n"
