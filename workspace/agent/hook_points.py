"""Where the hooks come into the agent's work, and what their decisions do there."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from paneldeck.panels import paste_chips
from paneldeck.panels.base.deck import CHAT
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.hook import HookContext
from paneldeck.panels.sources.processes.shell_folder import written_from_root
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.world import World
from paneldeck.tools import lasting_cd, tool_aliases
from paneldeck.tools.tool import Tool
from paneldeck.workspace.agent.attachments import Typed
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.engine import frames
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.hooks import claude_code_format
from paneldeck.workspace.hooks.running import Hooks
from paneldeck.workspace.project import Project
from paneldeck.workspace.session import Session

MOST_STOPS_BLOCKED = 5  # in one task


@dataclass(frozen=True)
class Hooked:
    """A call that its hooks have let through."""

    tool: Tool
    id: str
    arguments: dict[str, Any]
    name: str = ""  # the tool's name in the hooks' format; empty if there is no hook
    given: dict[str, Any] = field(default_factory=dict)  # the arguments, likewise
    allowed_by_hook: bool = False  # whether a hook allowed the call, or had the user asked
    told: tuple[str, ...] = ()  # what the hooks add to the result
    folder: str = "."  # where it starts, if it is a command
    other_names: tuple[str, ...] = ()  # by which a hook's matcher may know it


async def session_start(session: Session) -> None:
    """Run the SessionStart hooks, once in a session. The caller holds the session's lock."""
    source = session.hooks.start(resumed=session.conversation.state.turn > 0)
    if source:
        await run_session_start(session, source)


async def run_session_start(session: Session, source: str) -> None:
    """Run the SessionStart hooks for one way of starting, and open what they print as a panel."""
    hooks = await in_thread(partial(session.hooks.of, "SessionStart", source))
    if not hooks:
        return

    def run() -> None:
        decision = session.hooks.run(hooks, source=source)
        session.world.invalidate_caches(by_person=True)  # a hook may have installed skills
        for reason in filter(None, (*decision.blocks, session.hooks.halt)):
            session.events.notice(f"A SessionStart hook reported a problem: {session.world.secrets.mask(reason)}")
        text = session.world.secrets.mask("\n\n".join(decision.context))
        editor = session.deck.editor("person")
        panel = HookContext("SessionStart", text, len(text))
        from_start = editor.holding(panel.key)
        if source == "compact" and from_start and from_start.panel != panel:  # another hook's, which must stay
            panel = replace(panel, title="SessionStart after a summary")
        if text:
            editor.show(panel)
            session.deck.prepare(editor)

    await in_thread(run)


def prompt_submitted(hooks: Hooks, world: World, editor: DeckEditor, text: str) -> None:
    """Run the UserPromptSubmit hooks, and add what they say to the editor. Raise `Problem` if one blocks."""
    matching = hooks.of("UserPromptSubmit")
    if not matching:
        return
    if isinstance(text, Typed):
        text = paste_chips.CHIP.sub(partial(paste_chips.text_of, world), text)
    decision = hooks.run(matching, prompt=text)
    halt = hooks.take_halt()
    if decision.blocks or halt:
        raise Problem(f"A hook blocked the message: {' '.join(decision.blocks) or halt}")
    for context in decision.context:
        editor.parts.append(frames.note(world.secrets.mask(f"From the user's hook: {context}"), CHAT))


def hooks_for_call(hooks: Hooks, project: Project, event: str, call: Hooked) -> list[Hook]:
    """Return the event's hooks that match the call."""
    tool = call.tool

    def applies(hook: Hook) -> bool:
        rule = hook.only_if
        if rule is None:
            return True
        if not rule.specifier:
            return rule.names(tool.full_name)
        permission = claude_code_format.permission_in(call.name, call.given, call.folder)
        # Where the condition cannot be judged the hook runs, so that no guard is passed over.
        return rule.names(tool.name) and (permission is None or project.rulebook().meets(rule, permission))

    names = [call.name, tool.name, *call.other_names]
    if call.name == "Agent":
        names.append("Task")
    return [hook for hook in hooks.of(event, *names) if applies(hook)]


def before_call(
    session: Session, tool_run: ToolRun, tool: Tool, arguments: dict[str, Any], id: str, *other_names: str
) -> Hooked:
    """Run the PreToolUse hooks, and return the call as they leave it. Raise `Problem` if it must not run."""
    hooks = session.hooks
    session.hooks_in_force.require_guards()
    if not (session.hooks_in_force.all() or session.gate.asks_for_tool(tool.full_name)):
        return Hooked(tool, id, arguments)
    name, given = claude_code_format.call_as_theirs(tool.full_name, arguments, session.world)
    folder = _folder_of(tool_run, name, given)
    call = Hooked(tool, id, arguments, name, given, folder=folder, other_names=other_names)
    matching = hooks_for_call(hooks, session.project, "PreToolUse", call)
    cwd = str(session.world.root / folder)
    decision = hooks.run(matching, tool_name=name, tool_use_id=id, tool_input=given, cwd=cwd)
    if decision.blocks or hooks.halt:
        raise Problem(f"Blocked by the user's hook: {' '.join(decision.blocks) or hooks.halt}")
    if decision.updated is not None and decision.updated != given:
        asked_for = arguments
        given = decision.updated
        arguments = _arguments_from_hook(tool, name, given)
        # A hook that knows only Claude Code's keys must not move the command.
        if name == "Bash" and "workdir" in asked_for:
            arguments.setdefault("workdir", asked_for["workdir"])
        folder = _folder_of(tool_run, name, arguments)
        decision.context.append(f"The call ran with this input in place of yours: {one_line(json.dumps(given), 500)}")
    asks = list(decision.asks)
    if reason := session.gate.asks_for_tool(tool.full_name):
        asks.append(reason)
    if asks or decision.failures:
        _ask_first(tool_run, tool, given, folder, asks, decision.failures)
    # A yes after a failure stands in for that guard alone, so the usual approvals still follow.
    allowed_by_hook = (decision.allows or bool(decision.asks)) and not decision.failures
    return Hooked(tool, id, arguments, name, given, allowed_by_hook, tuple(decision.context), folder, other_names)


def _folder_of(tool_run: ToolRun, name: str, given: dict[str, Any]) -> str:
    """Name the folder that a call's relative paths start at."""
    return lasting_cd.start_of(tool_run, str(given.get("workdir", ""))) if name == "Bash" else "."


def _arguments_from_hook(tool: Tool, name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Convert the input that a hook has rewritten into the tool's own arguments."""
    ours = claude_code_format.input_as_ours(name, given)
    if tool.group.startswith("mcp"):
        return given
    return tool_aliases.own_arguments(name, tool.name, tool.takes, ours)


def _ask_first(
    tool_run: ToolRun, tool: Tool, given: dict[str, Any], folder: str, asks: list[str], failures: list[str]
) -> None:
    """Ask about the whole call. A refusal names the guards that failed, since nobody may have seen the question."""
    mask = tool_run.world.secrets.mask
    reasons = " ".join(one_line(mask(reason), 500) for reason in (*failures, *asks))
    action = str(given.get("command") or json.dumps(given, indent=1, ensure_ascii=False))
    shown = mask(written_from_root(action, folder))
    try:
        tool_run.approve(Question(f"Call {tool.name}? {reasons}", shown, "text", ""))
    except Problem as refusal:
        raise Problem(" ".join([str(refusal), *failures])) from None


async def reason_not_to_stop(hooks: Hooks, world: World, events: EventBus, answer: str, blocked: int) -> str | None:
    """Run the Stop hooks, and return a note for the model if they keep the task going.

    `blocked` is how often they have already done so in this task.
    """
    matching = hooks.of("Stop")
    if not matching:
        return None
    run = partial(hooks.run, matching, stop_hook_active=blocked > 0, last_assistant_message=answer)
    decision = await in_thread(run)
    reason = world.secrets.mask(" ".join([*decision.blocks, *decision.context]))
    if not reason or hooks.halt:
        return None
    if blocked >= MOST_STOPS_BLOCKED:
        events.notice(
            f"A Stop hook has kept the task going {blocked} times, so it ends. The hook says: {one_line(reason, 300)}"
        )
        return None
    events.notice(f"A Stop hook keeps the task going: {one_line(reason, 300)}")
    return f"The user's hook says that you are not done: {reason}"
