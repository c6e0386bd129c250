"""The state that release f17fbd4 left in `tests/stores/v2/` opens whole.

In its session, T1 asks a sub-agent, T2 opens an image, and T3 runs a command that changes files.
A fork starts before T3.
"""

import base64
import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import msgspec
import pytest

from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.store import children, codec
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.sessions import Sessions
from tests.rig import write
from tests.store.test_format import STORES, lost

SESSION, FORK = "01fd0dd2", "dd5b1061"
PLOT = "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAIAAAASFvFNAAAAEElEQVR4nGP8zwAFTDAGAwATKQED8NgHhAAAAABJRU5ErkJggg=="


@pytest.fixture(autouse=True)
def sessions(project):
    """Put the state and the project's files as they were left, and return the folder of the journals."""
    state = Paths.of().project
    shutil.copytree(STORES / "v2", state)
    (shadow,) = state.glob("snapshots/*.git")
    (shadow / "refs").mkdir()  # git does not keep an empty folder
    write(project / "calc.py", "def add(a, b):\n    return a + b\n")
    write(project / "notes/new.txt", "mended\n")
    (project / "plot.png").write_bytes(base64.b64decode(PLOT))
    for name, mode in {"calc.py": 0o644, "notes/new.txt": 0o644, "notes": 0o755}.items():
        (project / name).chmod(mode)
    return state / "sessions"


@pytest.mark.parametrize("name", [SESSION, FORK, f"{SESSION}.agents/A1", f"{FORK}.agents/A1"])
def test_no_stored_value_is_dropped_in_loading(sessions, name):
    path = sessions / f"{name}.db"
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
        rows = connection.execute("SELECT type, data FROM events ORDER BY seq").fetchall()
    with closing(Journal(path, writing=False)) as journal:
        for (kind, data), (_, change) in zip(rows, journal.changes("1"), strict=True):
            repacked = codec.pack(change, {})  # an image is then named by its digest, as in a journal
            stored, loaded = (msgspec.msgpack.decode(zlib.decompress(each)) for each in (data, repacked))
            assert list(lost(stored, loaded, kind)) == []


@pytest.mark.parametrize("id", [SESSION, FORK])
def test_the_sub_agent_has_its_task_its_end_and_what_it_read(sessions, id):
    (child,) = children.latest(sessions / f"{id}.db", 0)
    assert child.task == "Find the bug in calc.py."
    assert child.status == "done"
    with children.reading(sessions / f"{id}.db", child.id) as journal:
        (card,) = journal.state().dynamic()
    assert "return a - b" in card.panel.whole_text()


def test_the_fork_is_listed_with_its_origin(sessions):
    listed = {each.id: each for each in Sessions(sessions.parent).listing()}
    assert set(listed) == {SESSION, FORK}
    assert listed[FORK].forked_from == SESSION
    assert listed[FORK].forked_before == 3


@pytest.mark.parametrize(
    ("id", "own", "other"),
    [(SESSION, "It is mended.", "the fork's answer"), (FORK, "the fork's answer", "It is mended.")],
)
def test_each_resumes_with_the_shared_turns_and_its_own(start, id, own, other):
    rig = start(resume=id, format="messages")
    assert rig.do("Go on.").endswith("Done.")
    assert "It subtracts, at calc.py:2." in rig.sent.text
    assert "The plot is red." in rig.sent.text
    assert own in rig.sent.text
    assert other not in rig.sent.text


@pytest.mark.parametrize("id", [SESSION, FORK])
def test_the_image_is_in_the_journal(sessions, id):
    with closing(Journal(sessions / f"{id}.db", writing=False)) as journal:
        (image,) = [card.panel.image for card in journal.state().dynamic() if card.panel.kind == "image"]
    assert image.data == PLOT


def test_the_image_is_sent_again(start):
    rig = start(resume=SESSION, format="messages")
    rig.do("Go on.")
    assert PLOT in json.dumps(rig.sent.body)


def test_undo_takes_back_the_command_from_the_stored_snapshot(start, project):
    start(resume=SESSION, format="messages").do("/undo")
    assert (project / "calc.py").read_text() == "def add(a, b):\n    return a - b\n"
    assert (project / "old.sh").read_text() == "echo old\n"
    assert (project / "old.sh").stat().st_mode & 0o777 == 0o755
    assert not (project / "notes").exists()
