"""Sessions follow a folder that is renamed or moved."""

import shutil
from contextlib import closing

import pytest

from paneldeck.panels.base.errors import Problem
from tests.loopback import call
from tests.rig import Rig, write
from tests.store.test_format import installed


@pytest.fixture
def id(rig, project):
    write(project / "a", "old\n")
    edit = call("edit_file", path="a", old_text="old", new_text="new")
    rig.turn(edit, call("memory", name="fruit", summary="Quinces are hard"), text="Remember QUINCE.")
    rig.do("/allow a")
    rig.close()
    return rig.session.conversation.journal.id


def test_after_a_rename_all_but_the_grants_come_along_and_undo_works_there(id, project, server):
    moved = project.rename(project.with_name("renamed"))
    with closing(Rig(moved, server, resume=True)) as rig:
        assert rig.do("Go on.") == "Done."
        assert f"This folder was {project}" in rig.notices
        assert all(words in rig.sent.text for words in ("QUINCE", "Quinces are hard", f"Working folder: {moved}"))
        assert "Restored: a." in rig.do("/rewind T1")
        assert not rig.session.project.grants.all()
    assert (moved / "a").read_text() == "old\n"
    assert not project.exists()
    with closing(Rig(moved.rename(project), server, resume=id)) as rig:
        assert f"This folder was {moved}" in rig.notices


def test_the_list_of_sessions_follows_too(id, project, cli):
    project.rename(project.with_name("renamed"))
    assert id in cli("sessions", model=False).stdout


def test_a_copy_takes_a_session_only_by_its_id_and_once_the_original_has_gone(id, project, server):
    copy = shutil.copytree(project, project.with_name("copy"))
    with pytest.raises(Problem, match=f"belongs to {project}"):
        Rig(copy, server, resume=id)
    shutil.rmtree(project)
    with closing(Rig(copy, server, resume=id)) as rig:
        assert "is now here" in rig.notices
        assert "Restored: a." in rig.do("/undo")


def test_a_new_folder_in_a_deleted_ones_place_on_the_disk_takes_nothing(id, project, server):
    shutil.rmtree(project)
    write(project.with_name("other") / "a", "new\n")
    with pytest.raises(Problem, match="no session yet"):
        Rig(project.with_name("other"), server, resume=True)


def test_a_session_of_format_1_is_found_and_its_files_are_sought_in_the_new_folder(project, server):
    id = installed("v1-every-kind").stem
    moved = project.rename(project.with_name("renamed"))
    write(moved / "calc.py", "def add(a, b):\n    return a + b\n")
    with closing(Rig(moved, server, resume=id)) as rig:
        assert "--- a/calc.py\n" in rig.do("/diff")
