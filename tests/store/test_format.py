"""What a release stored opens whole. `tests/stores/` holds journals that the release of each format wrote."""

import hashlib
import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.store import codec, schema
from paneldeck.workspace.store.journal import Journal
from tests.rig import numbered, write
from tests.store.stored_names import stored_names

STORES = Path(__file__).parents[1] / "stores"
PINNED = (STORES / "v1.names").read_text().splitlines()
LAST_REQUEST = 20, "d617b76d1af42b50a155841978f4758df60e6d3d727b51436e07b3e543e96a1e"  # its blocks, and their hash


def installed(name):
    folder = Paths.of().project / "sessions"
    folder.mkdir(parents=True)
    return Path(shutil.copy(STORES / f"{name}.db", folder))


@pytest.fixture
def journal(project):
    with closing(Journal(installed("v1-every-kind"), writing=False)) as opened:
        yield opened


def test_every_stored_name_of_format_1_still_stands():
    assert set(PINNED) - set(stored_names()) == set()


def test_a_field_added_since_format_1_has_a_default():
    owners = {line.partition(":")[0].rpartition(".")[0] for line in PINNED}
    added = [line.partition(":")[0].rpartition(".") for line in stored_names() if line not in PINNED]
    assert [(owner, name) for owner, _, name in added if owner in owners and "?" not in name] == []


def test_the_second_journal_holds_every_change_type_and_panel_kind_of_format_1(journal):
    roots = {line.partition(".")[0] for line in PINNED}
    changes = [change for _, change in journal.changes("1")]
    cards = [change.card for change in changes if hasattr(change, "card")] + list(journal.state().cards.values())
    assert len(roots) == 15 + 22
    assert {type(change).__name__ for change in changes} | {f"<{card.panel.kind}>" for card in cards} == roots


def lost(stored, loaded, path=""):
    if isinstance(stored, dict):
        for key, value in stored.items():
            yield from lost(value, loaded[key], f"{path}.{key}") if key in loaded else [f"{path}.{key}"]
    elif isinstance(stored, list) and len(stored) == len(loaded):
        for pair in zip(stored, loaded, strict=True):
            yield from lost(*pair, f"{path}[]")
    elif stored != loaded:
        yield path


@pytest.mark.parametrize("name", ["v1", "v1-every-kind"])
def test_no_stored_value_is_dropped_in_loading(project, name):
    with closing(sqlite3.connect(path := installed(name))) as connection:
        rows = connection.execute("SELECT type, data FROM events ORDER BY seq").fetchall()
    with closing(Journal(path, writing=False)) as journal:
        for (kind, data), (_, change) in zip(rows, journal.changes("1"), strict=True):
            stored, loaded = (msgspec.msgpack.decode(zlib.decompress(each)) for each in (data, codec.pack(change)))
            assert list(lost(stored, loaded, kind)) == []


def test_the_state_of_a_stored_session_is_as_it_was_left(journal):
    state = journal.state()
    setup, ledger = state.setup, state.ledger
    assert (state.turn, state.step, state.estimate) == (5, 28, 4_333)
    assert (setup.model, setup.effort, setup.limits.window) == ("compat:scripted", "low", 90_000)
    assert (setup.learnt, setup.forbidden) == ({"compat:scripted": 90_000}, ("github", "web"))
    assert setup.groups == {"github": False, "web": False, "timers": True}
    assert (ledger.requests, ledger.compactions, ledger.cost) == (35, 10, pytest.approx(0.1054716))
    assert state.cards["P8"].standing.pin == "person"
    assert "set_timer" in [tool.name for tool in state.fixture.tools]
    assert list(journal.turns()) == [1, 2, 4, 5]
    assert [(Path(saved.path).name, saved.before) for saved in journal.originals()] == [
        ("calc.py", b"def add(a, b):\n    return a - b\n"),
        ("extra.py", None),
    ]


@pytest.mark.parametrize(
    ("id", "kind", "words"),
    [
        ("system", "system", "No globals in pkg."),
        ("P1", "todo", "Tell the team"),
        ("P2", "library", "release: Cut a release"),
        ("P5", "tree", "pkg/  # The package"),
        ("P6", "memories", "style: Tabs are out [high]"),
        ("P7", "spine", "Timer: Tea is ready"),
        ("callbacks", "callbacks", "lint: runs `true` after edits to *.js"),
        ("scratchpad", "scratchpad", "Subtraction was the bug."),
        ("logs", "logs", "Fixed calc."),
        ("P8", "file", "return a + b"),
        ("P10", "console", "399\n400"),
        ("P11", "search", "60 matching lines"),
        ("P12", "git", "+def add(a, b):"),
        ("P13", "github", "Adding subtracts"),
        ("P14", "web", "Addition commutes."),
        ("P15", "mcp", "heron heron"),
        ("P16", "skill", "Tag, then build."),
        ("P17", "image", "image/png, 75 bytes"),
        ("P18", "output", "1\n2\n3"),
        ("P21", "history", "User: Fix the addition."),
    ],
)
def test_each_stored_panel_has_its_text(journal, id, kind, words):
    panel = (journal.state().cards.get(id) or journal.card(id)).panel
    assert panel.kind == kind
    assert words in panel.whole_text()


def test_a_session_of_the_release_resumes_and_extends_the_same_prefix(start, project, home):
    write(project / "long.py", numbered("long", 60))
    write(project / ".paneldeck/skills/release/SKILL.md", "---\ndescription: Cut a release\n---\nTag, then build.\n")
    write(home / "config.toml", "tools.delegation = false")  # any new tool costs a repack
    rig = start(resume=installed("v1-every-kind").stem, window=100_000, repack="threshold")
    assert rig.do("Go on.").startswith("P8 closed: file deleted\nDone.\ncompat:scripted has no known price")
    blocks = [(block.role, block.text) for block in rig.sent.blocks[: LAST_REQUEST[0]]]
    assert hashlib.sha256(json.dumps(blocks).encode()).hexdigest() == LAST_REQUEST[1]
    assert "The last answer." in rig.sent.text


def test_undo_names_the_commands_of_a_stored_turn(start):
    rig = start(resume=installed("v1-every-kind").stem)
    assert rig.do("/undo").endswith("any of those, that remains:\n  touch kept")


def test_the_first_journal_opens_whole(start, project):
    write(project / "a.py", "otter = 2\n")
    rig = start(resume=installed("v1").stem)
    rig.do("Go on.")
    assert [words for words in ("The first message.", "otter = 2", "A todo") if words not in rig.sent.text] == []
    assert "console" in rig.do("/recall 777")
    assert rig.state.ledger.compactions


def test_migrating_drops_no_value(project):
    def rows(path):
        with closing(sqlite3.connect(path)) as connection:
            return [codec.unpack(data) for (data,) in connection.execute("SELECT data FROM events ORDER BY seq")]

    before = rows(path := installed("v1-every-kind"))
    with closing(Journal(path, writing=True)) as journal:
        assert journal.query("PRAGMA user_version") == [(schema.VERSION,)]
    assert list(lost(before, rows(path))) == []


def test_a_migration_that_fails_leaves_the_journal_as_it_was(project):
    with closing(sqlite3.connect(path := installed("v1-every-kind"))) as connection:
        with connection:
            connection.execute("UPDATE events SET data = x'00' WHERE type = 'Answered' AND subject = 'S20'")
        before = list(connection.iterdump())
        with pytest.raises(Problem, match="damaged"):
            Journal(path, writing=True)
        assert list(connection.iterdump()) == before
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
