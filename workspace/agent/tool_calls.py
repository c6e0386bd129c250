"""Runs a reply's tool calls, in order, and its sub-agents side by side.

Every call gets a result, whatever happens, and none is ever run twice.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, some
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import callbacks
from paneldeck.tools.context import Brief
from paneldeck.workspace import toolset
from paneldeck.workspace.agent import hook_points
from paneldeck.workspace.agent.call_summary import as_meant, described, failed_callbacks, outcome_of
from paneldeck.workspace.agent.hook_points import Hooked
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.deck import subagent_result
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Answered
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Call, Result
from paneldeck.workspace.events import Called, Progress, Returned
from paneldeck.workspace.front_end import SubscriberFailed
from paneldeck.workspace.session import Session

Delegate = Callable[[Session, Mapping[str, Brief]], Awaitable[dict[str, str]]]


@dataclass
class StepResult:
    """What the reply's earlier calls mean for its later ones, and for the next request."""

    edited: list[Path] = field(default_factory=list)  # and not yet given to the callbacks
    unedited: list[str] = field(default_factory=list)  # the paths of the edits that failed
    delegated: dict[str, Hooked | str] = field(default_factory=dict)  # by id: the call, or why no sub-agent began
    words: dict[str, list[str]] = field(default_factory=dict)  # by id: what the person said in refusing one of those
    begun: Call | None = None  # the latest
    repack_wanted: bool = False


def _answer(session: Session, tool_run: ToolRun, call: Call, outcome: str, edited: str = "") -> None:
    editor, mask = tool_run.deck, session.world.secrets.mask
    state, parts = editor.draft.state, tuple(editor.parts) or (frames.plain("Done."),)
    outcome = f"failed: {outcome}" if tool_run.failed else outcome
    commands, effects = (tuple(map(mask, each)) for each in (tool_run.commands, tool_run.effects))
    line = f"{tool_run.called.summary if tool_run.called else described(session.toolset, call)} → {outcome}"
    words = tuple(editor.words)
    result = Result(call.id, parts, line, tool_run.failed, outcome, commands, effects, editor.quoting, edited, words)
    editor.draft.add(Answered(state.units[-1].step, state.turn, result))
    session.deck.commit(editor)
    diff = tool_run.preview() if tool_run.written and session.events.front.attended else ""
    text, edits = "\n".join(part.text for part in parts), tuple(tool_run.edits[: len(tool_run.written)])
    session.events.emit(
        Returned(call.id, call.name, line, text, result.failed, diff, outcome, edits, result.ended_badly)
    )


def _mark(state: State, call: Call) -> str:
    """Return what a sub-agent's journal knows its call by."""
    return f"S{state.units[-1].step} {call.id}"


def _hand_back(session: Session, tool_run: ToolRun, id: str) -> None:
    deeds = subagent_result.hand_back(session.conversation, session.world, tool_run.deck, id)
    tool_run.failed, tool_run.commands, tool_run.effects = deeds.failed, deeds.commands, deeds.effects


def _leave_undone(session: Session, call: Call, text: str, effects: Sequence[str] = ()) -> None:
    """Answers a call that will not be run. If a sub-agent has worked on it, that is told."""
    if session.toolset.effect_of(call) == "delegates" and (
        child := subagent_result.child_of(session.conversation, _mark(session.conversation.state, call))
    ):
        try:
            _hand_back(session, tool_run := ToolRun(session), child.id)
        except Problem as problem:
            text = f"Outcome unknown: {child.id} worked on this. Check its effects. {problem}"
        else:
            return _answer(session, tool_run, call, outcome_of(tool_run.deck))
    tool_run = ToolRun(session)
    tool_run.failed, tool_run.effects = True, list(effects)
    tool_run.deck.say(text)
    return _answer(session, tool_run, call, outcome_of(tool_run.deck))


def answer_cut_calls(session: Session) -> None:
    """Answers the calls whose results were never saved, because of a crash or a full disk."""
    unknown = "Outcome unknown: paneldeck stopped while this ran. It was not run again, so check its effects."
    for call in session.conversation.state.unanswered[:1]:
        lasting = session.toolset.effect_of(call) in (None, "runs", "reaches out")  # a server's may not be back
        text = f"{unknown} It may still be running." if lasting else unknown
        _leave_undone(session, call, text, [f"{described(session.toolset, call)} (outcome unknown)"] if lasting else [])
    for call in session.conversation.state.unanswered:
        _leave_undone(session, call, "Not run: paneldeck stopped first.")


async def run_calls(session: Session, delegate: Delegate) -> StepResult:
    """Runs the calls of the last reply."""
    step, seen = StepResult(), session.conversation.state
    try:
        while waiting := session.conversation.state.unanswered:
            if session.toolset.effect_of(waiting[0]) == "delegates":
                await _run_delegation(session, waiting, step, delegate)
                continue
            tool_run = ToolRun(session)
            tool_run.deck.seen = seen
            _announced(session, tool_run, waiting[0])
            await in_thread(partial(_run, session, tool_run, waiting, step), tool_run.stop)
    except (asyncio.CancelledError, SubscriberFailed) as cause:
        reason = "paneldeck stopped first" if isinstance(cause, SubscriberFailed) else "the person interrupted"
        if step.begun in session.conversation.state.unanswered:  # it ran, and its result could not be saved
            answer_cut_calls(session)
        for call in session.conversation.state.unanswered:
            _leave_undone(session, call, f"Not run: {reason}.")
        raise
    return step


async def _run_delegation(session: Session, waiting: Sequence[Call], step: StepResult, delegate: Delegate) -> None:
    """Answers the first call. Its sub-agent starts with all the others that no edit or command has to precede."""
    if waiting[0].id not in step.delegated:
        harmless = ("reads", "arranges", "delegates")
        ahead = itertools.takewhile(lambda call: session.toolset.effect_of(call) in harmless, waiting)
        calls = {
            _mark(session.conversation.state, each): each
            for each in ahead
            if session.toolset.effect_of(each) == "delegates"
        }
        briefs = {mark: brief for mark, each in calls.items() if (brief := await _brief(session, each, step))}
        for mark, fault in (await delegate(session, briefs)).items():
            step.delegated[calls[mark].id] = fault
    call, tool_run = waiting[0], ToolRun(session)
    tool_run.deck.words += step.words.get(call.id, [])

    def take() -> None:
        hooked, child = (
            step.delegated[call.id],
            subagent_result.child_of(session.conversation, _mark(session.conversation.state, call)),
        )
        if isinstance(hooked, str) or child is None:
            raise Problem(hooked if isinstance(hooked, str) else "The sub-agent's journal has gone.")
        hook_points.finish_call(session, tool_run, hooked, partial(_hand_back, session, tool_run, child.id))

    await tool_run.run(take)
    _answer(session, tool_run, call, outcome_of(tool_run.deck))


async def _brief(session: Session, call: Call, step: StepResult) -> Brief | None:
    """Its draft is dropped: the parent's state moves on while the children work, as their requests are billed."""
    tool_run = _announced(session, ToolRun(session), call)
    await tool_run.run(lambda: step.delegated.update({call.id: _work(session, tool_run, call)}))
    if tool_run.failed:
        step.delegated[call.id] = tool_run.deck.said[-1].text
        step.words[call.id] = tool_run.deck.words
    return None if tool_run.failed else tool_run.brief


def _announced(session: Session, tool_run: ToolRun, call: Call) -> ToolRun:
    tool_run.called = Called(call.id, call.name, arguments_of(call.arguments) or {}, described(session.toolset, call))
    session.events.emit(tool_run.called)
    session.events.check()
    return tool_run


def _work(session: Session, tool_run: ToolRun, call: Call) -> Hooked:
    if session.hooks.halt:
        raise Problem(f"Not run. {session.hooks.halt}")
    if call.fault:
        raise Problem(call.fault)
    tool = session.toolset.find(session.conversation.state, call)
    runs = toolset.runs_of(call, tool)
    if tool.group == "mcp" and (meant := session.project.servers.meant(runs[0])):  # so that its hooks see it
        tool_run.check_group(meant.group)
        session.toolset.check_rights(session.conversation.state, meant)
        tool, runs = meant, [runs[0]["arguments"]]
    for done, arguments in enumerate(runs):
        tool_run.meant = tool.full_name, arguments
        try:
            hooked = hook_points.run_with_hooks(session, tool_run, tool, arguments, call.id)
        except Problem as problem:
            if len(runs) == 1:
                raise
            raise Problem(f"Only {done} of the {len(runs)} edits were made. The next failed: {problem}") from None
    return hooked


def _run(session: Session, tool_run: ToolRun, waiting: Sequence[Call], step: StepResult) -> None:
    """Runs the first call and answers it, also when it is interrupted."""
    call, deck, effect = waiting[0], tool_run.deck, session.toolset.effect_of(waiting[0])

    def work() -> None:
        _work(session, tool_run, call)

    step.begun = call
    tool_run.attempt(work)
    if tool_run.stop.is_set():
        _answer(session, tool_run, call, outcome_of(deck))
        return
    failed, outcome, parts = tool_run.failed, outcome_of(deck, tool_run.failed), len(deck.parts)
    if failed and effect == "edits":
        step.unedited.append(one_line(str(as_meant(session.toolset, call)[1].get("path", "a file"))))
    elif effect == "runs" and step.unedited and (tool_run.commands or tool_run.effects):
        deck.say(f"This ran without the edit to {some(list(dict.fromkeys(step.unedited)), 5)}, which failed above.")
    step.edited += tool_run.written
    edited = deck.edits[0].path if len({edit.path for edit in deck.edits}) == 1 and not failed else ""
    # Callbacks wait for the last of a run of edits, since the ones before it may leave the code half changed.
    if step.edited and not (waiting[1:] and session.toolset.effect_of(waiting[1]) == "edits"):
        tool_run.attempt(partial(_run_callbacks, session, tool_run, tuple(step.edited)))
        step.edited.clear()
    tool_run.failed = failed  # a callback's fault is not the call's
    broken = failed_callbacks(deck, parts)
    _answer(session, tool_run, call, outcome + broken, "" if broken or tool_run.remarked else edited)
    step.repack_wanted |= deck.repack_wanted


def _run_callbacks(session: Session, tool_run: ToolRun, edited: Sequence[Path]) -> None:
    for each, files in callbacks.due(tool_run, session.settings.callbacks, edited):
        if tool_run.stop.is_set():
            return
        if each.blocking:
            session.events.emit(Progress(f"callback {each.name}"))
        callbacks.run(tool_run, each, files)
