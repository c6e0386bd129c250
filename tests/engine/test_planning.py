"""The engine alone: no session, file, process or clock."""

from dataclasses import replace

import pytest

from paneldeck.panels.base.deck import SYSTEM, Card
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.prompt import PlainPrompt
from paneldeck.workspace import engine
from paneldeck.workspace.engine import appending, frames, planning
from paneldeck.workspace.engine.blank import blank_state
from paneldeck.workspace.engine.changes import Added, Answered, Configured, Draft, Marked
from paneldeck.workspace.engine.fitting import TooLarge
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.planning import NextHead, RepackPolicy, RepackRequest
from paneldeck.workspace.engine.request import request_of
from paneldeck.workspace.engine.state import RequestHead, Setup
from paneldeck.workspace.engine.wire import Call, Definition, Reply, Result, Unit

TASK = "Mend the parser, and never touch the table QUINCE."


class Loop:
    """Someone else's agent loop, with a clock of its own."""

    def __init__(self, window=32_000, **policy):
        self.policy = RepackPolicy(**policy)
        self.now = 1_000
        self.draft = Draft(blank_state({SYSTEM: PlainPrompt("You are terse.")}))
        self.draft.add(Configured(Setup(limits=Limits.of(window))))
        self.say(TASK)

    @property
    def state(self):
        return self.draft.state

    def say(self, text):
        self.draft.add(Added(Unit("person", self.state.turn + 1, parts=(frames.plain(text),))))

    def plan(self, **options):
        return engine.plan(self.state, self.policy, self.now, **options)

    def send(self, **options):
        """Return the request, and the repack that came before it, if any."""
        plan = self.plan(**options)
        for change in plan.changes:
            self.draft.add(change)
        request = request_of(self.state)
        self.draft.add(planning.sent(self.state, self.policy, self.now))
        self.now += 5
        return request, plan.repack

    def step(self, lines=60):
        """Add a call and its result, and return the id of the result's panel."""
        number = self.state.step + 1
        call = Call(f"call-{number}", "read", "{}")
        self.draft.add(Added(Unit.replying(Reply("", (call,)), self.state.turn, number)))
        text = "".join(f"value_{number}_{line} = compute({line})\n" for line in range(lines))
        card = Card(f"P{self.state.next_id}", Output(f"read {number}", text, len(text)))
        part = appending.opened(self.draft, card, answering=True)
        self.draft.add(Answered(number, self.state.turn, Result(call.id, (part,), f"read → {card.id}")))
        return card.id

    def work(self, steps):
        for _ in range(steps):
            self.send()
            self.step()


def texts(request):
    return [message.text for message in request.messages]


def test_between_repacks_a_request_only_grows_and_none_passes_the_ceiling():
    loop = Loop()
    last, _ = loop.send()
    repacks = 0
    for _ in range(150):
        loop.step()
        request, repack = loop.send()
        if repack:
            repacks += 1
        else:
            assert texts(request)[: len(last.messages)] == texts(last)
        assert loop.state.estimate <= loop.state.setup.limits.ceiling
        assert request.system == "You are terse."
        assert TASK in "".join(texts(request))
        last = request
    assert 0 < repacks < 20


def test_planning_twice_gives_the_same_plan():
    loop = Loop(mode="always")
    loop.work(15)
    assert loop.plan().repack
    assert loop.plan() == loop.plan()


def test_an_expired_cache_makes_a_repack_free():
    loop = Loop(window=200_000, cache_seconds=300)
    loop.work(15)
    assert loop.plan().repack is None
    loop.now += 600
    assert loop.plan().repack.cause == planning.EXPIRED


def test_a_keep_alive_keeps_the_cache_from_expiring():
    loop = Loop(cache_seconds=300)
    loop.send()
    assert planning.cache_expired(loop.state, loop.policy, loop.now + 600)
    assert not planning.cache_expired(loop.state, replace(loop.policy, cache_warmed=loop.now + 500), loop.now + 600)


def test_the_threshold_mode_repacks_for_nothing_else():
    loop = Loop(mode="threshold", cache_seconds=1)
    loop.send()
    causes = set()
    for _ in range(60):
        loop.step()
        _, repack = loop.send()
        causes.add(repack and repack.cause)
    assert causes == {None, planning.THRESHOLD}


def test_a_request_that_is_only_looked_at_is_not_repacked_to_save_money():
    loop = Loop(mode="always")
    loop.work(15)
    assert loop.plan(sending=False).changes == ()


def test_a_pinned_panel_outlasts_the_idle_ones():
    loop = Loop()
    loop.send()
    pinned, idle = loop.step(), loop.step()
    loop.draft.add(Marked(pinned, loop.state.cards[pinned].marked(pin="person").standing))
    loop.work(60)
    assert pinned in loop.state.cards
    assert idle not in loop.state.cards


def test_new_tools_force_a_repack_unless_they_can_wait():
    loop = Loop()
    loop.work(2)
    head = RequestHead(tools=(Definition("read", "Reads.", {}),))
    assert loop.plan(head=NextHead(head)).repack.cause == "change of tools"
    assert loop.plan(head=NextHead(head, tools_can_wait=True)).repack is None


def test_a_repack_that_would_free_little_is_declined_to_the_model_and_granted_to_the_user():
    loop = Loop()
    loop.work(2)
    assert loop.plan(asked=RepackRequest(planning.BY_MODEL)).repack is None
    assert loop.plan(asked=RepackRequest("asked by the user")).repack


def test_a_message_that_no_request_can_hold_is_refused():
    loop = Loop(window=4_000)
    loop.say("word " * 10_000)
    with pytest.raises(TooLarge):
        loop.plan()
