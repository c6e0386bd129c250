"""What the person adds to the context: a message with its `@paths`, a file, or the result of any tool."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from paneldeck.panels import paste, tokens
from paneldeck.panels.errors import Problem
from paneldeck.panels.paste import MAX_CHARS
from paneldeck.panels.text import without_surrogates
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import attachments, haste, hook_points
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.context import frames
from paneldeck.workspace.context.changes import Added
from paneldeck.workspace.context.wire import Unit
from paneldeck.workspace.deck import prepare, reports
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.reports import Said
from paneldeck.workspace.events import Prompted, Shown
from paneldeck.workspace.session import Session


async def act(session: Session, work: Callable[[Context], Outcome], pin: bool = False) -> list[Said]:
    """Runs a tool as the person, and gives what it said. The model is told of what it changed."""
    tool_run = ToolRun(session, "person")
    tool_run.deck.pinning = pin
    try:
        await tool_run.run(lambda: work(tool_run))
    finally:
        await session.off_loop(lambda: prepare.prepare(session, tool_run.deck))
    if tool_run.failed:
        raise Problem(tool_run.deck.said[-1].text)
    return tool_run.deck.said


async def act_on_each(
    session: Session,
    works: Sequence[tuple[str, Callable[[Context], Outcome]]],
    pin: bool = False,
    guarded: bool = False,
    unasked: bool = True,
) -> tuple[list[Said], list[str]]:
    """As `act`, in one change of the deck. Gives what was said, and each failure after the words that came with it.

    Before the threshold is passed the person is asked. With nobody there, it goes ahead only if `unasked`.
    """
    if not session.state.system.text:
        await session.off_loop(partial(prepare.prepare, session))
    tool_run, faults = ToolRun(session, "person"), []
    editor = tool_run.deck
    editor.pinning, tool_run.guarded = pin, guarded
    for preface, work in works:
        await tool_run.run(partial(work, tool_run))
        if tool_run.failed:
            faults.append(preface + editor.said.pop().text)
            tool_run.failed = False
    editor.annex()
    before, after, threshold = session.state.estimate, editor.draft.state.estimate, session.state.setup.limits.threshold
    if after > before and after >= threshold and (session.front.attended or not unasked):
        sizes = f"That takes the request from {before:,} to {after:,} tokens, past the threshold of {threshold:,}."
        if not session.front.attended:
            raise Problem(f"{sizes} Nobody is here to ask, so nothing was opened. Name fewer files.")
        asked = Question(f"{sizes} Other panels may close to make room. Open it anyway?", _sizes(editor), "text", "")
        if (await session.front.approve(asked)).verdict == "no":
            return [Said("Nothing was opened.")], faults
    await session.off_loop(partial(prepare.prepare, session, editor))
    return editor.said, faults


def _sizes(editor: DeckEditor) -> str:
    state, rows = editor.draft.state, editor.draft.state.rows
    ids = sorted({said.panel for said in editor.said} & state.cards.keys(), key=lambda id: -rows.get(id, 0))
    return "\n".join(f"{rows.get(id, 0):>7,}  {state.cards[id].panel.title}" for id in ids)


async def deliver(session: Session, inbox: deque[str]) -> None:
    """Starts a turn with the first message in the inbox. If it cannot fit, nothing changes."""
    if len(text := inbox[0]) > MAX_CHARS:
        raise Problem(f"The message has {len(text):,} characters, over the limit of {MAX_CHARS:,}.")
    session.apply_settings()
    await session.ready()
    if session.state.guessed and not tokens.guessing.is_set():
        await haste.end(session)
    session.world.invalidate_caches(by_person=True)
    session.configure()
    if tokens.guessing.is_set() and not await session.off_loop(partial(_can_hurry, session, text)):
        await haste.end(session)
    await hook_points.session_start(session)
    tool_run = ToolRun(session, "person")

    def look() -> list[str]:
        hook_points.prompt_submitted(session, tool_run.deck, text)
        prepare.catch_up(session)
        prepare.refresh(session, tool_run.deck)
        return attachments.targets_in(session, text)

    for target in await session.off_loop(look):
        await tool_run.run(partial(attachments.attaching, tool_run, target))
        if tool_run.failed:
            session.notice(tool_run.deck.said[-1].text)
            tool_run.failed = False
    await session.off_loop(partial(_add, session, tool_run.deck, inbox))


def _can_hurry(session: Session, text: str) -> bool:
    if session.project.policy.hooks:  # they may add any amount
        return False
    prepare.refresh(session, editor := DeckEditor(session))
    return not (attachments.MENTION.search(text) or paste.CHIP.search(text)) and haste.plainly_fits(
        session, editor.draft.state, text
    )


def _add(session: Session, editor: DeckEditor, inbox: deque[str]) -> None:
    """The message leaves the inbox along with its commit, so that an interrupt cannot both keep and return it."""

    def dealt(chip: re.Match[str]) -> str:
        id = editor.show(panel := paste.Paste.open(session.world, chip))
        if not panel.whole:
            editor.announcements.append(f"The paste in {id} is too long to show whole. The model can page the rest.")
        return f"[pasted: {id}]"

    text = without_surrogates(inbox[0])
    text = paste.CHIP.sub(dealt, text) if isinstance(inbox[0], attachments.Typed) else text
    masked = session.world.secrets.mask(text)
    editor.annex()
    editor.draft.add(Added(Unit("person", turn := session.state.turn + 1, parts=(frames.plain(masked),))))
    prepare.prepare(session, editor, sending=session.settings.repack == "auto")
    inbox.popleft()
    session.emit(Prompted(masked, turn))
    if session.front.attended and (attached := [said for said in editor.said if said.panel]):
        session.emit(Shown("\n".join(f"Attached {line}" for line in reports.with_sizes(session.state, attached))))
    if masked != text:
        session.notice("A secret in your message was masked.")
