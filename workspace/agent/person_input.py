"""What the user adds to the context: a message with its `@paths`, a file, or the result of any tool."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from paneldeck.panels import paste_chips
from paneldeck.panels.base import paste, tokens
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import escape_frames, without_surrogates
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.world import World
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import agent_skills, attachments, hook_points
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.deck import reports
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.deck.reports import ToolMessage
from paneldeck.workspace.engine import frames
from paneldeck.workspace.engine.changes import Added
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.engine.wire import Unit
from paneldeck.workspace.events import Prompted, Shown
from paneldeck.workspace.front_end import EventBus, FrontEnd
from paneldeck.workspace.session import Session


async def act(session: Session, work: Callable[[Context], Outcome], pin: bool = False) -> list[ToolMessage]:
    """Run a tool as the user, and return what it said. The model is told of what it changed."""
    tool_run = ToolRun(session, "person")
    tool_run.deck.pinning = pin
    try:
        await tool_run.run(lambda: work(tool_run))
    finally:
        await in_thread(lambda: session.deck.prepare(tool_run.deck))
    if tool_run.failed:
        raise Problem(tool_run.error)
    return tool_run.deck.said


async def act_on_each(
    session: Session,
    works: Sequence[tuple[str, Callable[[Context], Outcome]]],
    pin: bool = False,
    guarded: bool = False,
    unasked: bool = True,
) -> tuple[list[ToolMessage], list[str]]:
    """Run several tools as the user, in one change of the deck. Return what they said, and their errors.

    Each of the `works` comes with the words that go before its error. The user is asked before the threshold is
    passed. With nobody there to ask, it goes ahead only if `unasked`.
    """
    if not session.conversation.state.system.text:
        await in_thread(session.deck.prepare)
    tool_run = ToolRun(session, "person")
    tool_run.guarded = guarded
    editor = tool_run.deck
    editor.pinning = pin
    errors = []
    for preface, work in works:
        await tool_run.run(partial(work, tool_run))
        if tool_run.failed:
            errors.append(preface + editor.said.pop().text)
            tool_run.failed = False
    editor.flush_parts()
    if not await _may_grow(session.events.front, session.conversation.state, editor, unasked):
        return [ToolMessage("Nothing was opened.")], errors
    await in_thread(partial(session.deck.prepare, editor))
    return editor.said, errors


async def _may_grow(front: FrontEnd, state: State, editor: DeckEditor, unasked: bool) -> bool:
    """Tell whether the editor's draft may be committed. Ask the user if it grows the request past the threshold."""
    before = state.estimate
    after = editor.draft.state.estimate
    threshold = state.setup.limits.threshold
    if after <= before or after < threshold:
        return True
    sizes = f"That takes the request from {before:,} to {after:,} tokens, past the threshold of {threshold:,}."
    if not front.attended:
        if unasked:
            return True
        raise Problem(f"{sizes} paneldeck cannot ask you here, so nothing was opened. Name fewer files.")
    title = f"{sizes} Other panels may close to make room. Open it anyway?"
    answer = await front.approve(Question(title, _sizes(editor), "text", ""))
    return answer.verdict != "no"


def _sizes(editor: DeckEditor) -> str:
    """List the panels that the editor has opened with their tokens, the largest first."""
    state = editor.draft.state
    tokens_by_id = state.rows
    opened = {said.panel for said in editor.said} & state.cards.keys()
    ids = sorted(opened, key=lambda id: -tokens_by_id.get(id, 0))
    return "\n".join(f"{tokens_by_id.get(id, 0):>7,}  {state.cards[id].panel.title}" for id in ids)


def claim_first(inbox: deque[str]) -> None:
    """Keep the first message in the inbox, if there is one, from being taken back."""
    if inbox and isinstance(inbox[0], attachments.Typed):
        inbox[0].is_claimed = True


async def deliver(session: Session, inbox: deque[str], steers: bool = False) -> None:
    """Start a turn with the first message in the inbox, or steer the last one. If it cannot fit, nothing changes."""
    claim_first(inbox)
    text = inbox[0]
    if len(text) > MAX_CHARS:
        raise Problem(f"The message has {len(text):,} characters, over the limit of {MAX_CHARS:,}.")
    session.apply_settings()
    await session.models.ready()
    session.world.invalidate_caches(by_person=True)
    session.models.configure()
    await hook_points.session_start(session)
    await agent_skills.preload(session)
    tool_run = ToolRun(session, "person")

    def begin_turn() -> list[str]:
        hook_points.prompt_submitted(session.hooks, session.world, tool_run.deck, text)
        tool_run.deck.end_turn()
        session.deck.catch_up()
        session.deck.refresh(tool_run.deck)
        return attachments.targets_in(session.world, session.events, text)

    for target in await in_thread(begin_turn):
        await tool_run.run(partial(attachments.attaching, tool_run, target))
        if tool_run.failed:
            session.events.notice(tool_run.error)
            tool_run.failed = False
    await in_thread(partial(_add_message, session.deck, session.events, tool_run.deck, inbox, steers))


def _pieces(world: World, message: str) -> list[tuple[str, bool]]:
    """Split the message into its texts, each with whether it was pasted or piped. A chip is replaced by its paste."""
    if isinstance(message, attachments.Typed):
        pieces = []
        end = 0
        for chip in paste_chips.CHIP.finditer(message):
            pieces += [(message[end : chip.start()], False), (paste_chips.text_of(world, chip), True)]
            end = chip.end()
        return [*pieces, (message[end:], False)]
    if isinstance(message, attachments.Prompt) and message.piped:
        before, piped, after = message.rpartition(message.piped)
        return [(before, False), (piped, True), (after, False)]
    return [(message, False)]


def _in_a_panel(world: World, editor: DeckEditor, text: str) -> str:
    """Show a paste as a panel, and return what stands for it in the message."""
    panel = paste.Paste.of(text, world.size_limits.page_tokens)
    id = editor.show(panel) or ""
    if not panel.whole:
        editor.announcements.append(f"The paste in {id} is too long to show whole. The model can page the rest.")
    return panel.stand_in(id)


def _as_typed(world: World, message: str) -> str:
    """Return what the user typed, masked, if that is not the message's own text. Otherwise return ""."""
    if isinstance(message, attachments.Typed) and paste_chips.CHIP.search(message):
        return world.secrets.mask(without_surrogates(str(message)))  # the journal stores only plain strings
    return world.secrets.mask(message.typed) if isinstance(message, attachments.Prompt) else ""


def _add_message(deck: Deck, events: EventBus, editor: DeckEditor, inbox: deque[str], steers: bool) -> None:
    """Add the first message in the inbox to the conversation, with its secrets masked.

    The message leaves the inbox along with its commit, so that an interrupt cannot both keep it and hand it back.
    """
    world = deck.world
    message = inbox[0]
    text = ""
    pasted_spans = []
    any_masked = False
    for raw_piece, is_pasted in _pieces(world, message):
        piece = without_surrogates(raw_piece)
        masked = world.secrets.mask(piece)
        any_masked |= masked != piece
        if is_pasted and isinstance(message, attachments.Typed) and not tokens.fits(masked, paste.MESSAGE_TOKENS):
            masked = _in_a_panel(world, editor, masked)
        elif is_pasted:
            pasted_spans.append((len(escape_frames(text)), len(escape_frames(text + masked))))
        text += masked
    editor.flush_parts()
    turn = deck.conversation.state.turn + 1
    unit = Unit("person", turn, parts=(frames.plain(text),), pasted=tuple(pasted_spans))
    editor.draft.add(Added(unit, steers, _as_typed(world, message), len(editor.draft.changes)))
    deck.prepare(editor, sending=deck.policy.mode == "auto")
    inbox.popleft()
    events.emit(Prompted(text, turn))
    attached = [said for said in editor.said if said.panel]
    if attached and events.front.attended:
        lines = reports.with_sizes(deck.conversation.state, attached)
        events.emit(Shown("\n".join(f"Attached {line}" for line in lines)))
    if any_masked:
        events.notice("A secret in your message was masked.")
