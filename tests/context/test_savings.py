"""The reported saving is what a twin session, which does the same work and never tidies, would have cost more."""

from contextlib import closing

import pytest

from tests.context.test_ranking import edit, read
from tests.context.test_repack import bulky, chatter
from tests.loopback import Say, Server, call
from tests.rig import Rig, numbered, write

MORE = ["More."] * 6
# Each is a list of lines that the user types, and of turns. The twin leaves out /close, /clean and what only tidies.
SESSIONS = {
    "closed and reopened at once": ["/open a", "First.", "/close a", "/reopen", *MORE],
    "closed and read again in parts": [[read("a")], "/close a", [read("a", 1, 20), read("a", 21)], *MORE],
    "a result closed and reopened": [[bulky("x")], "/close P8", "Next.", "/reopen", *MORE],
    "cut down and read again": [[read("a"), read("b")], "/clean 8k", [read("a"), read("b")], *MORE],
    "closed for good": [[read("a"), read("b")], "/close a b", chatter(30)],
    "closed by the model": [[read("a"), call("close_panel", ids=["P8"]), call("reopen_panel", ids=["P8"])], *MORE],
    "idle and back": [[read("a"), *map(bulky, "uvwx")], chatter(25), [edit("a", 5), read("a", 1, 9)], *MORE],
    "new tools": [[read("a"), bulky("x")], chatter(11), "/tools on web", chatter(9, 20)],
    "past the threshold": ["/set threshold 35k", [step for n in range(16) for step in (bulky(n), *chatter(4, n * 4))]],
}


def only_tidies(step):
    if isinstance(step, Say):
        return step.calls[0][0] in ("close_panel", "reopen_panel")
    return isinstance(step, str) and step.startswith(("/close", "/clean", "/reopen"))


def ledger_of(project, session, tidying):
    for name in "ab":
        write(project / name, numbered(name, 400))
    options = {"format": "messages", "repack": "auto" if tidying else "threshold", "max_repeats": 99}
    with Server() as server, closing(Rig(project, server, **options)) as rig:
        for each in session:
            if isinstance(each, list):
                rig.turn(*(step for step in each if tidying or not only_tidies(step)))
            elif tidying or not only_tidies(each):
                rig.do(each)
        return rig.state.ledger


@pytest.mark.parametrize("name", SESSIONS)
def test_the_saving_is_within_a_twentieth_of_the_bill_of_what_the_twin_shows(project, name):
    ours, twin = (ledger_of(project, SESSIONS[name], tidying) for tidying in (True, False))
    assert ours.cost != twin.cost
    assert ours.savings.dollars == pytest.approx(twin.cost - ours.cost, abs=ours.cost / 20)
    assert twin.savings.dollars == pytest.approx(0, abs=twin.cost / 20)
