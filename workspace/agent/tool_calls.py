"""Runs a reply's tool calls, in order, and its sub-agents side by side.

Every call gets a result, whatever happens, and none is ever run twice.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from paneldeck.panels.base.diffs import Edit, excerpts
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line, without_surrogates
from paneldeck.panels.callbacks import Callback
from paneldeck.panels.seen_lines import SeenLines
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.world import World
from paneldeck.tools import callbacks
from paneldeck.tools.context import Brief
from paneldeck.workspace.agent import after_call, hooked_call
from paneldeck.workspace.agent.call_summary import described, failed_callbacks, outcome_of, resolve_call
from paneldeck.workspace.agent.hook_points import Hooked
from paneldeck.workspace.agent.subagents import Delegate
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import subagent_result
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Answered, EditedText
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Call, Result
from paneldeck.workspace.events import Called, Progress, Returned
from paneldeck.workspace.front_end import EventBus, SubscriberFailed
from paneldeck.workspace.session import Session
from paneldeck.workspace.toolset import Toolset, own_arguments


@dataclass
class StepResult:
    """What the reply's earlier calls mean for its later ones, and for the next request."""

    edited: list[Path] = field(default_factory=list)  # the files that the callbacks have yet to see
    unedited: list[str] = field(default_factory=list)  # the paths of the edits that failed
    delegated: dict[str, Hooked] = field(default_factory=dict)  # by id, the calls that asked for a sub-agent
    not_started: dict[str, str] = field(default_factory=dict)  # by the call's id, why no sub-agent began
    words: dict[str, list[str]] = field(default_factory=dict)  # by id: what the user said in refusing one of those
    begun: Call | None = None  # the latest call that began to run
    repack_wanted: bool = False


def _answer(deck: Deck, events: EventBus, tool_run: ToolRun, call: Call, outcome: str, edited: str = "") -> None:
    """Commit the call's result, and emit it."""
    editor = tool_run.deck
    mask = deck.world.secrets.mask
    state = editor.draft.state
    parts = tuple(editor.parts) or (frames.plain("Done."),)
    if tool_run.failed:
        outcome = f"failed: {outcome}"
    commands = tuple(map(mask, tool_run.commands))
    effects = tuple(map(mask, tool_run.effects))
    summary = tool_run.called.summary if tool_run.called else described(deck.toolset, call)
    line = f"{summary} → {outcome}"
    words = tuple(editor.words)
    result = Result(call.id, parts, line, tool_run.failed, outcome, commands, effects, editor.quoting, edited, words)
    has_edited = bool(tool_run.edits) and not tool_run.failed
    edits = tuple(each.edit for each in tool_run.edits if each.edit and has_edited)
    stored = () if editor.has_retracted else tuple(_texts_to_store(deck.world, edits))
    editor.draft.add(Answered(state.units[-1].step, state.turn, result, edits=stored))
    deck.commit(editor)
    diff = tool_run.diff() if has_edited and events.front.attended else ""
    text = "\n".join(part.text for part in parts)
    events.emit(Returned(call.id, call.name, line, text, result.failed, diff, outcome, edits, result.ended_badly))


def _texts_to_store(world: World, edits: Sequence[Callable[[], Edit]]) -> Iterator[EditedText]:
    """Yield what an editor needs to draw the edits again when it loads the session."""
    for edit in edits:
        for excerpt in excerpts(edit()):
            yield EditedText(without_surrogates(world.name(Path(excerpt.path))), excerpt.old, excerpt.new)


def _call_key(state: State, call: Call) -> str:
    """Return what a sub-agent's journal knows its call by."""
    return f"S{state.units[-1].step} {call.id}"


def _hand_back(conversation: Conversation, tool_run: ToolRun, id: str) -> None:
    """Make what a sub-agent said and did the result of the tool run."""
    work_done = subagent_result.hand_back(conversation, tool_run.world, tool_run.deck, id)
    tool_run.failed = work_done.failed
    tool_run.commands = work_done.commands
    tool_run.effects = work_done.effects


def _answer_without_running(session: Session, call: Call, text: str, effects: Sequence[str] = ()) -> None:
    """Answer a call that will not be run. If a sub-agent has worked on it, answer with that work instead."""
    conversation = session.conversation
    child = None
    if session.toolset.effect_of(call) == "delegates":
        child = subagent_result.child_of(conversation, _call_key(conversation.state, call))
    if child:
        tool_run = ToolRun(session)
        try:
            _hand_back(conversation, tool_run, child.id)
        except Problem as problem:
            text = f"Outcome unknown: {child.id} worked on this. Check its effects. {problem}"
        else:
            _answer(session.deck, session.events, tool_run, call, outcome_of(tool_run.deck))
            return
    tool_run = ToolRun(session)
    tool_run.failed = True
    tool_run.effects = list(effects)
    tool_run.deck.say(text)
    _answer(session.deck, session.events, tool_run, call, outcome_of(tool_run.deck))


def answer_cut_calls(session: Session) -> None:
    """Answer the calls whose results were never saved, because of a crash or a full disk."""
    conversation = session.conversation
    if not conversation.state.unanswered:
        return
    first = conversation.state.unanswered[0]  # calls run in order, so only this one was running
    text = "Outcome unknown: paneldeck stopped while this ran. It was not run again, so check its effects."
    effects = []
    # An unknown tool may be that of an MCP server which has not connected again.
    if session.toolset.effect_of(first) in (None, "runs", "reaches out"):
        text += " It may still be running."
        effects.append(f"{described(session.toolset, first)} (outcome unknown)")
    _answer_without_running(session, first, text, effects)
    for call in conversation.state.unanswered:
        _answer_without_running(session, call, "Not run: paneldeck stopped first.")


async def run_calls(session: Session, delegate: Delegate) -> StepResult:
    """Run the calls of the last reply. If that is interrupted, answer the remaining calls as not run."""
    conversation = session.conversation
    step = StepResult()
    seen = conversation.state
    seen_lines: dict[str, SeenLines] = {}
    try:
        while waiting := conversation.state.unanswered:
            if session.toolset.effect_of(waiting[0]) == "delegates":
                await _run_delegation(session, waiting, step, delegate)
                continue
            tool_run = ToolRun(session)
            tool_run.deck.seen = seen
            tool_run.deck.seen_lines = seen_lines
            _announce(session.events, session.toolset, tool_run, waiting[0])
            await in_thread(partial(_run_and_answer, session, tool_run, waiting, step), tool_run.stop)
    except (asyncio.CancelledError, SubscriberFailed) as cause:
        reason = "paneldeck stopped first" if isinstance(cause, SubscriberFailed) else "the user interrupted"
        if step.begun in conversation.state.unanswered:  # it ran, and its result could not be saved
            answer_cut_calls(session)
        for call in conversation.state.unanswered:
            _answer_without_running(session, call, f"Not run: {reason}.")
        raise
    return step


async def _run_delegation(session: Session, waiting: Sequence[Call], step: StepResult, delegate: Delegate) -> None:
    """Answer the first waiting call, which delegates. Run its sub-agent first, unless that has been done."""
    conversation = session.conversation
    call = waiting[0]
    if call.id not in step.delegated and call.id not in step.not_started:
        await _run_subagents(session, waiting, step, delegate)
    tool_run = ToolRun(session)
    tool_run.deck.words += step.words.get(call.id, [])

    def take_result() -> None:
        if call.id in step.not_started:
            raise Problem(step.not_started[call.id])
        child = subagent_result.child_of(conversation, _call_key(conversation.state, call))
        if child is None:
            raise Problem("The sub-agent's journal has gone.")
        work = partial(_hand_back, conversation, tool_run, child.id)
        after_call.finish_call(session.hooks, session.project, tool_run, [step.delegated[call.id]], work)

    await tool_run.run(take_result)
    _answer(session.deck, session.events, tool_run, call, outcome_of(tool_run.deck))


async def _run_subagents(session: Session, waiting: Sequence[Call], step: StepResult, delegate: Delegate) -> None:
    """Run, side by side, the sub-agents of all the waiting calls that no edit or command has to precede."""
    effect_of = session.toolset.effect_of
    harmless = ("reads", "arranges", "delegates")
    ahead = itertools.takewhile(lambda call: effect_of(call) in harmless, waiting)
    calls = {_call_key(session.conversation.state, call): call for call in ahead if effect_of(call) == "delegates"}
    briefs = {}
    for key, call in calls.items():
        if brief := await _brief(session, call, step):
            briefs[key] = brief
    errors = await delegate(briefs)
    for key, error in errors.items():
        step.not_started[calls[key].id] = error


async def _brief(session: Session, call: Call, step: StepResult) -> Brief | None:
    """Run a call that delegates, and return its brief for the sub-agent, or None if the call fails.

    Its draft is dropped: the parent's state moves on while the sub-agents work, as their requests are billed.
    """
    tool_run = ToolRun(session)
    _announce(session.events, session.toolset, tool_run, call)

    def work() -> None:
        step.delegated[call.id] = _run_tool(session, tool_run, call)

    await tool_run.run(work)
    if tool_run.failed:
        step.not_started[call.id] = tool_run.error
        step.words[call.id] = tool_run.deck.words
        return None
    return tool_run.brief


def _announce(events: EventBus, toolset: Toolset, tool_run: ToolRun, call: Call) -> None:
    tool_run.called = Called(call.id, call.name, arguments_of(call.arguments) or {}, described(toolset, call))
    events.emit(tool_run.called)
    events.check()


def _run_tool(session: Session, tool_run: ToolRun, call: Call) -> Hooked:
    """Find the call's tool, and run it between its hooks."""
    if session.hooks.halt:
        raise Problem(f"Not run. {session.hooks.halt}")
    if call.fault:
        raise Problem(call.fault)
    tool = session.toolset.find(session.conversation.state, call)
    arguments = own_arguments(call, tool)
    server_tool = session.project.servers.meant(arguments) if tool.group == "mcp" else None
    if server_tool:  # run it under its own name, so that its hooks see it
        tool_run.check_group(server_tool.group)
        session.toolset.check_rights(session.conversation.state, server_tool)
        tool = server_tool
        arguments = arguments["arguments"]
    tool_run.meant = tool.full_name, arguments
    return hooked_call.run_with_hooks(session, tool_run, tool, arguments, call.id)


def _run_and_answer(session: Session, tool_run: ToolRun, waiting: Sequence[Call], step: StepResult) -> None:
    """Run the first waiting call and answer it, also when it is interrupted."""
    call = waiting[0]
    editor = tool_run.deck
    toolset = session.toolset
    effect = toolset.effect_of(call)

    def work() -> None:
        _run_tool(session, tool_run, call)

    step.begun = call
    tool_run.attempt(work)
    if tool_run.stop.is_set():
        _answer(session.deck, session.events, tool_run, call, outcome_of(editor))
        return
    failed = tool_run.failed
    outcome = outcome_of(editor, failed)
    own_parts = len(editor.parts)
    if failed and effect == "edits":
        _, arguments = resolve_call(toolset, call)
        step.unedited.append(one_line(str(arguments.get("path", "a file"))))
    elif effect == "runs" and step.unedited and (tool_run.commands or tool_run.effects):
        editor.say(
            f"This ran without the edit to {join_first(list(dict.fromkeys(step.unedited)), 5)}, which failed above."
        )
    if editor.edits:
        step.edited += tool_run.written
    edited_one_file = not failed and len(editor.edits) == 1
    # Callbacks wait for the last of a run of edits, since the ones before it may leave the code half changed.
    edit_follows = len(waiting) > 1 and toolset.effect_of(waiting[1]) == "edits"
    if step.edited and not edit_follows:
        tool_run.attempt(
            partial(_run_callbacks, session.events, session.settings.callbacks, tool_run, tuple(step.edited))
        )
        step.edited.clear()
    tool_run.failed = failed  # a callback's error is not the call's
    callback_failures = failed_callbacks(editor, own_parts)
    is_plain_edit = edited_one_file and not (callback_failures or tool_run.remarked)
    _answer(
        session.deck,
        session.events,
        tool_run,
        call,
        outcome + callback_failures,
        editor.edits[0].path if is_plain_edit else "",
    )
    step.repack_wanted |= editor.repack_wanted


def _run_callbacks(events: EventBus, configured: Sequence[Callback], tool_run: ToolRun, edited: Sequence[Path]) -> None:
    for each, files in callbacks.due(tool_run, configured, edited):
        if tool_run.stop.is_set():
            return
        if each.blocking:
            events.emit(Progress(f"callback {each.name}"))
        callbacks.run(tool_run, each, files)
