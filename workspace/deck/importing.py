"""Takes a conversation from someone else's loop into the deck: all of it, or nothing and the reason."""

from __future__ import annotations

import base64
import time
from collections.abc import Iterable
from dataclasses import replace

from paneldeck.panels.base.deck import SYSTEM
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Picture
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.image import ImageSnapshot, picture_of
from paneldeck.panels.system import System
from paneldeck.workspace.deck.editor import DeckEditor
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine import frames, planning
from paneldeck.workspace.engine.changes import Added, Answered
from paneldeck.workspace.engine.formats import Content, Json, as_plain_data, read_message
from paneldeck.workspace.engine.planning import RepackPolicy
from paneldeck.workspace.engine.wire import Call, Reply, Result, Unit
from paneldeck.workspace.providers.model import make_storable


def _refuse_the_unknown(content: Content) -> None:
    """Raise `Problem` for what a workspace could not send on, since it writes each request afresh."""
    for each in (content, *content.results.values()):
        not_images = [f"a part of type {part['type']!r}" for part in each.media if "image" not in part["type"]]
        if unknown := [*(name for name, _ in each.unknown), *not_images]:
            raise Problem(f"{unknown[0]} is not supported")


def _picture(image: Json) -> Picture:
    try:
        data = image["source"].get("data") if "source" in image else image["image_url"]["url"].partition(";base64,")[2]
        if not data:
            raise Problem("an image must come as base64 data, not as a link")
        return picture_of(base64.b64decode(data), "its image")
    except KeyError as error:
        raise Problem(f"a part lacks {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise Problem(str(error)) from None


class Importer:
    """Adds messages in a provider's format to the deck, for a program that runs its own loop."""

    def __init__(self, deck: Deck) -> None:
        self._deck = deck
        self._early: dict[str, Content] = {}  # results that wait for that of an earlier call
        self.requested = False  # a request has been handed out, so the next reply is to that
        self.used = False

    def add(self, messages: Iterable[object]) -> None:
        editor = self._deck.editor()
        early_before = dict(self._early)
        requested_before = self.requested
        self._deck.world.secrets.learn_project()
        prompts: list[str] = []
        for number, message in enumerate(messages):
            try:
                role, content = read_message(as_plain_data(message))
                _refuse_the_unknown(content)
                if role == "system":
                    prompts += content.texts
                else:
                    self._take(editor, role, content)
            except Problem as problem:
                self._early = early_before
                self.requested = requested_before
                raise Problem(f"Nothing was added: in messages[{number}], {str(problem).rstrip('.')}.") from None
        if prompts:
            self._extend_system_prompt(editor, prompts)
        self._deck.commit(editor)
        self.used = True

    def _mask(self, text: str) -> str:
        return self._deck.world.secrets.mask(without_surrogates(text))

    def _extend_system_prompt(self, editor: DeckEditor, prompts: list[str]) -> None:
        system = editor.core(SYSTEM, System)
        new = [text for text in map(self._mask, prompts) if f"\n\n{text}\n\n" not in f"\n\n{system.given}\n\n"]
        editor.change(SYSTEM, replace(system, given="\n\n".join(filter(None, [system.given, *new]))), tell=False)

    def _take(self, editor: DeckEditor, role: str, content: Content) -> None:
        for id, result in content.results.items():
            self._take_result(editor, id, result)
        if content.results and not (content.texts or content.media):
            return
        waiting = editor.draft.state.unanswered
        if waiting:
            raise Problem(f"the call {waiting[0].id} before it has no result")
        text = self._mask("\n".join(content.texts))
        if role == "user":
            self._take_message(editor, text, content.media)
        else:
            self._take_reply(editor, text, content.calls)

    def _take_message(self, editor: DeckEditor, text: str, images: list[Json]) -> None:
        editor.attaching = True
        for image in images:
            editor.show(ImageSnapshot("image", _picture(image)))
        editor.attaching = False
        editor.flush_parts()
        message = Unit("person", editor.draft.state.turn + 1, parts=(frames.plain(text or "(no text)"),))
        editor.draft.add(Added(message))

    def _take_reply(self, editor: DeckEditor, text: str, calls: list[Call]) -> None:
        state = editor.draft.state
        reply = make_storable(Reply(text, tuple(replace(call, arguments=self._mask(call.arguments)) for call in calls)))
        if self.requested:
            editor.draft.add(planning.sent(state, RepackPolicy(), time.time()))
            self.requested = False
        editor.draft.add(Added(Unit.replying(reply, state.turn, state.step + 1 if reply.calls else 0)))

    def _take_result(self, editor: DeckEditor, id: str, content: Content) -> None:
        """Store the results in the order of their calls, whichever order they come in."""
        waiting = editor.draft.state.unanswered
        if id in self._early or id not in (call.id for call in waiting):
            raise Problem(f"no call is waiting for the result {one_line(id, 40)!r}")
        self._early[id] = content
        for call in waiting:
            if call.id not in self._early:
                break
            self._answer(editor, call, self._early.pop(call.id))

    def _answer(self, editor: DeckEditor, call: Call, content: Content) -> None:
        """Add a call's result. A large one becomes a panel, which a repack can close."""
        title = one_line(f"{call.name} {call.arguments}", 110)
        text = self._mask("\n".join(content.texts))
        if content.failed:
            editor.say("[The call failed.]")  # Chat Completions has no flag for it
        panel_id = editor.show(Output(title, text, self._deck.world.size_limits.page_tokens * 3))
        for image in content.media:
            editor.show(ImageSnapshot(title, _picture(image)))
        outcome = panel_id or one_line(text, 90)
        result = Result(call.id, tuple(editor.parts), f"{title} → {outcome}", content.failed, outcome)
        editor.parts = []
        editor.draft.add(Answered(editor.draft.state.step, editor.draft.state.turn, result))
