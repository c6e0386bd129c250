"""Where the hooks come into the agent's work, and what their decisions do there."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from paneldeck.panels import paste_chips
from paneldeck.panels.base.deck import CHAT
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.hook import HookContext
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import callbacks, tool_aliases
from paneldeck.tools.tool import Outcome, Tool
from paneldeck.workspace.agent.attachments import Typed
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine import frames
from paneldeck.workspace.hooks import claude_code_format
from paneldeck.workspace.session import Session

MOST_STOPS_BLOCKED = 5  # in one task


@dataclass(frozen=True)
class Hooked:
    """A call that its hooks have let through."""

    tool: Tool
    id: str
    arguments: dict[str, Any]
    name: str = ""  # this and `given` are in the hooks' dialect, and are empty if there is no hook
    given: dict[str, Any] = field(default_factory=dict)
    vouched: bool = False
    told: tuple[str, ...] = ()


async def session_start(session: Session) -> None:
    """Once in a session. The caller holds its lock."""
    source = session.hooks.start(resumed=session.conversation.state.turn > 0)
    if not source or not (hooks := session.hooks.of("SessionStart", source)):
        return

    def run() -> None:
        decision = session.hooks.run(hooks, source=source)
        for reason in decision.blocks:
            session.events.notice(f"A SessionStart hook complains: {session.world.secrets.mask(reason)}")
        if text := "\n\n".join(decision.context):
            (editor := session.deck.editor("person")).show(HookContext("SessionStart", text, len(text)))
            session.deck.prepare(editor)

    await in_thread(run)


def prompt_submitted(session: Session, editor: DeckEditor, text: str) -> None:
    if not (hooks := session.hooks.of("UserPromptSubmit")):
        return
    whole = paste_chips.CHIP.sub(partial(paste_chips.text_of, session.world), text) if isinstance(text, Typed) else text
    decision = session.hooks.run(hooks, prompt=whole)
    halt = session.hooks.take_halt()
    if decision.blocks or halt:
        raise Problem(f"A hook held the message back: {' '.join(decision.blocks) or halt}")
    for context in decision.context:
        editor.parts.append(frames.note(session.world.secrets.mask(f"From the person's hook: {context}"), CHAT))


def _for_call(session: Session, event: str, tool: Tool, name: str, given: dict[str, Any]) -> list[Hook]:
    def wanted(hook: Hook) -> bool:
        if (rule := hook.only_if) is None or not rule.specifier:
            return rule is None or rule.names(tool.full_name)
        permission = claude_code_format.permission_in(name, given)
        # Where the condition cannot be judged the hook runs, so that no guard is passed over.
        return rule.names(tool.name) and (permission is None or session.project.rulebook().meets(rule, permission))

    return list(filter(wanted, session.hooks.of(event, name, tool.name, *(["Task"] if name == "Agent" else []))))


def before_call(session: Session, tool_run: ToolRun, tool: Tool, arguments: dict[str, Any], id: str) -> Hooked:
    """Raises `Problem` if the call must not run."""
    if not (session.project.policy.hooks or session.gate.asks_for_tool(tool.full_name)):
        return Hooked(tool, id, arguments)
    name, given = claude_code_format.call_as_theirs(tool.full_name, arguments, session.world)
    hooks = _for_call(session, "PreToolUse", tool, name, given)
    before = session.hooks.run(hooks, tool_name=name, tool_use_id=id, tool_input=given)
    if before.blocks or session.hooks.halt:
        raise Problem(f"Blocked by the person's hook: {' '.join(before.blocks) or session.hooks.halt}")
    if before.updated is not None and before.updated != given:
        given, ours = before.updated, claude_code_format.input_as_ours(name, before.updated)
        foreign = tool.group.startswith("mcp")
        arguments = (
            given if foreign else tool_aliases.own_arguments(name, tool.name, tool.parameters["properties"], ours)[0]
        )
        before.context.append(f"The call ran with this input in place of yours: {one_line(json.dumps(given), 500)}")
    asks = [*before.asks, *filter(None, [session.gate.asks_for_tool(tool.full_name)])]
    if asks or before.failures:
        _ask_first(session, tool_run, tool, given, asks, before.failures)
    # A yes after a failure stands in for that guard alone, so the usual approvals still follow.
    vouched = (before.allows or bool(before.asks)) and not before.failures
    return Hooked(tool, id, arguments, name, given, vouched, tuple(before.context))


def _ask_first(
    session: Session, tool_run: ToolRun, tool: Tool, given: dict[str, Any], asks: list[str], failures: list[str]
) -> None:
    """Ask about the whole call. A refusal names the guards that failed, since nobody may have seen the question."""
    mask = session.world.secrets.mask
    reasons = " ".join(one_line(mask(reason), 500) for reason in (*failures, *asks))
    shown = mask(str(given.get("command") or json.dumps(given, indent=1, ensure_ascii=False)))
    try:
        tool_run.approve(Question(f"Call {tool.name}? {reasons}", shown, "text", ""))
    except Problem as refusal:
        raise Problem(" ".join([str(refusal), *failures])) from None


def finish_call(session: Session, tool_run: ToolRun, call: Hooked, work: Callable[[], Outcome]) -> None:
    """Does the work, and then runs the hooks that follow it. For a delegation those wait for its answer."""
    deck, told = tool_run.deck, list(call.told)
    tool_run.vouched, parts, written = call.vouched, len(deck.parts), len(tool_run.written)
    tool_run.take(outcome := work())
    tool_run.vouched = False
    if tool_run.brief:
        return
    if call.name and (hooks := _for_call(session, "PostToolUse", call.tool, call.name, call.given)):
        text = session.world.secrets.mask(outcome.whole_text()) if isinstance(outcome, Panel) else _text_of(deck, parts)
        response = claude_code_format.response_as_theirs(call.name, call.given, text)
        with callbacks.adopting(tool_run, tool_run.written[written:]):
            after = session.hooks.run(
                hooks, tool_name=call.name, tool_use_id=call.id, tool_input=call.given, tool_response=response
            )
        told += [*after.blocks, *after.context]
        tool_run.remarked |= bool(after.blocks or after.context)
    for text in told:
        deck.say(f"From the person's hook: {text}")


def run_with_hooks(session: Session, tool_run: ToolRun, tool: Tool, arguments: dict[str, Any], id: str) -> Hooked:
    call = before_call(session, tool_run, tool, arguments, id)
    finish_call(session, tool_run, call, partial(tool.run, tool_run, call.arguments))
    return call


def _text_of(deck: DeckEditor, since: int) -> str:
    """The result without our frames."""
    cards = ((part, deck.draft.state.cards.get(part.panel)) for part in deck.parts[since:])
    return "\n".join(card.panel.whole_text() if card else part.text for part, card in cards)


async def reason_not_to_stop(session: Session, answer: str, blocked: int) -> str | None:
    """`blocked` is how often the hooks have already kept this task going."""
    if not (hooks := session.hooks.of("Stop")):
        return None
    run = partial(session.hooks.run, hooks, stop_hook_active=blocked > 0, last_assistant_message=answer)
    if not (reason := session.world.secrets.mask(" ".join((await in_thread(run)).blocks))) or session.hooks.halt:
        return None
    if blocked >= MOST_STOPS_BLOCKED:
        session.events.notice(
            f"A Stop hook has kept the task going {blocked} times, so it ends. The hook says: {one_line(reason, 300)}"
        )
        return None
    session.events.notice(f"A Stop hook keeps the task going: {one_line(reason, 300)}")
    return f"The person's hook says that you are not done: {reason}"
