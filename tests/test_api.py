"""The Python API."""

import logging
import subprocess
import sys
from dataclasses import replace

import pytest

from paneldeck.workspace import Call, Problem, Reply, Workspace, events
from paneldeck.workspace.engine import meter
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.state import Setup, State
from paneldeck.workspace.engine.wire import Part
from tests.loopback import Say
from tests.rig import numbered, write


class Scripted:
    usage = {"prompt_tokens": 2_100, "completion_tokens": 250}  # noqa: RUF012

    def __init__(self, *replies):
        self.replies = list(replies)

    async def complete(self, request, on_delta):
        return self.replies.pop(0)

    def get_last_usage(self):
        return self.usage

    def get_context_window_tokens(self):
        return 128_000


def test_2350_of_128000_logs_as_1_84_percent(project, caplog):
    provider = Scripted(Reply(calls=(Call("1", "search", "{}"),)), Reply("Hello."))
    with Workspace(provider=provider) as workspace, caplog.at_level(logging.INFO, "paneldeck"):
        assert workspace.get_context_window_stats() is None
        assert workspace.run("Hi.").answer == "Hello."
        stats = workspace.get_context_window_stats()
    assert (
        caplog.messages[-1]
        == "Context window usage (iteration_2): 2,350/128,000 tokens (1.84%) | prompt=2,100 completion=250"
    )
    assert stats.pop("timestamp").startswith("20")
    assert list(stats.values()) == ["iteration_2", 2_100, 250, 2_350, 128_000, 1.84]


def test_40000_of_100000_leaves_60000_whatever_was_reported():
    state = State(system=Part("", 39_996, "system"), setup=Setup(limits=Limits.of(100_000)))
    status = meter.status(replace(state, ledger=replace(state.ledger, last_input=38_000)))
    assert (status["estimated_tokens"], status["remaining_tokens"], status["last_input_tokens"]) == (
        40_000,
        60_000,
        38_000,
    )


def test_the_window_comes_from_the_argument_the_config_then_the_provider_and_can_change(project):
    def window(**options):
        with Workspace(provider=Scripted(), **options) as workspace:
            return workspace.context_window_tokens

    assert window() == 128_000
    assert {
        window(config={name: 50_000}) for name in ("context_window_tokens", "max_context_tokens", "context_window")
    } == {50_000}
    assert window(config={"context_window": 50_000}, context_window_tokens=40_000) == 40_000
    with Workspace(provider=Scripted(Reply("Hi."))) as workspace:
        workspace.context_window_tokens = 23_500
        workspace.run("Hi.")
        assert workspace.get_context_window_stats()["percentage_used"] == 10


def test_a_deck_for_ones_own_loop(project):
    write(project / "a.py", numbered("a", 40))
    with Workspace() as workspace:
        id = workspace.open("a.py", 1, 10, pin=True)
        write(project / "a.py", numbered("b", 40))
        text = str(workspace.request().as_chat()["messages"])
        assert id == "P8"
        assert "b:10." in text
        assert "a:10." not in text
        assert sum(row.tokens for row in workspace.panels()) == workspace.status()["estimated_tokens"]
        workspace.close(id)
        assert "b:10." not in workspace.request().as_text()
        assert workspace.reopen(id) == id
        with pytest.raises(Problem, match="does not exist"):
            workspace.open("gone")
        with pytest.raises(Problem, match="cannot be closed"):
            workspace.close("P1")


def test_events_and_missing_usage(project, server):
    server.will("One.", Say("Two.", usage=False))
    with Workspace(model="compat:scripted", config={"base_url": server.url}) as workspace:
        seen = []
        stop = workspace.subscribe(seen.append)
        workspace.run("Hi.")
        assert {"prompt", "delta", "reply", "usage", "done"} <= {event["type"] for event in seen}
        assert workspace.get_context_window_stats()["percentage_used"] is None
        stop()
        workspace.run("Again.")
        assert workspace.get_context_window_stats() is None
        assert seen[-1]["answer"] == "One."


def test_a_summary_records_a_snapshot_too(rig):
    rig.turn("Many words. " * 200)
    rig.turn("Short.", text="/compact")
    assert rig.of(events.Measured)[-1].stage == "compact"


def test_it_imports_without_the_screen():
    code = "import sys; from paneldeck.workspace import Workspace; print('prompt_toolkit' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("model", "advice"), [(None, 'pass model="KIND:NAME"'), ("anthropic:claude-sonnet-5-6", "set ANTHROPIC_API_KEY.")]
)
def test_a_program_without_a_key_gets_advice_that_it_can_follow(project, model, advice):
    with pytest.raises(Problem) as raised, Workspace(model=model) as workspace:
        workspace.run("Hello.")
    assert advice in str(raised.value)
    assert "/login" not in str(raised.value)
    assert "--model" not in str(raised.value)
