"""Turns the result of a host's tool into parts and panels."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import replace

from paneldeck.panels.base.attachment import Attachment
from paneldeck.panels.base.console import Console
from paneldeck.panels.base.deck import SYSTEM, Card, normal_id
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.size_limits import SizeLimits
from paneldeck.panels.base.text import escape_frames, one_line
from paneldeck.panels.base.tokens import count, fits
from paneldeck.workspace.engine import appending, frames, outdating
from paneldeck.workspace.engine.appending import INLINE_TOKENS
from paneldeck.workspace.engine.changes import Draft
from paneldeck.workspace.engine.formats import Content, Json, parts_of, read_message
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Call, Part, Result
from paneldeck.workspace.hosts import tool_table
from paneldeck.workspace.hosts.host import Host
from paneldeck.workspace.hosts.live_files import FORGED_FRAME, LiveFiles
from paneldeck.workspace.hosts.masking import Masker
from paneldeck.workspace.hosts.messages import HostRequest
from paneldeck.workspace.hosts.tool_table import Ask, Edit, Instruct, Read, Run, ToolUse, Write

_TITLE_CHARS = 110
_GIST_CHARS = 200
CHARS_PER_TOKEN = 3  # at the least, so that a result of a page's characters is within a page's tokens
_ASKS_THE_DECK = re.compile(r"\bpaneldeck deck\b")


def verbatim(text: str, more_tokens: int = 0) -> Part:
    """Return the part that stands for a host's own text."""
    part = frames.plain(text)
    return replace(part, tokens=part.tokens + more_tokens, verbatim=True)


def place_of(index: int, call: str, number: int) -> str:
    """Name an attachment by its message, the call whose result holds it, if any, and its number among those there."""
    return json.dumps([index, call, number])


def attached(draft: Draft, content: Content, where: str, index: int, call: str = "", until_turn: int = 0) -> list[Part]:
    """Make a panel of each attachment, and return the parts that stand for them."""
    parts = []
    for number, block in enumerate(content.media):
        tokens = count(_text_in(block))
        panel = Attachment(f"{block['type'].removesuffix('_url')} {where}", place_of(index, call, number), tokens)
        card = Card(f"P{draft.state.next_id}", panel).marked(attached_until=until_turn)
        parts.append(replace(appending.opened(draft, card), text="", tokens=tokens, verbatim=True))
    return parts


def _text_in(block: Json) -> str:
    """Return the text of a document that is sent as text, and nothing for any other attachment."""
    match block.get("source"):
        case {"type": "text", "data": str(text)}:
            return text
        case {"type": "content", "content": content}:
            return "\n".join(str(part.get("text", "")) for part in parts_of(content))
    return ""


class Results:
    """Makes the results of one request. `reopened` returns the card with an id, as reopening it would show it."""

    def __init__(
        self,
        draft: Draft,
        request: HostRequest,
        host: Host,
        masker: Masker,
        files: LiveFiles | None,
        reopened: Callable[[str], Card | None],
    ) -> None:
        self._draft = draft
        self._request = request
        self._host = host
        self._masker = masker
        self._files = files
        self._reopened = reopened
        self._size_limits = SizeLimits.within(draft.state.setup.limits.budget)

    def expect(self, call: Call) -> None:
        use = self._use_of(call)
        if self._files and isinstance(use, Edit | Write):
            self._files.expect(use)

    def of(self, call: Call, content: Content, index: int) -> tuple[Result, bool]:
        """Return the result in the message with that index, and whether its step must never be folded."""
        use = self._use_of(call)
        is_seen = index < self._request.last_reply
        lasting = bool(content.unknown) or (isinstance(use, Instruct) and not content.failed)
        title = self._title(call, use)
        result = Result(call.id, (), "", content.failed, source=index, quoting=_is_quoting(call, use))
        if lasting:
            unknown_tokens = count(json.dumps([value for _, value in content.unknown]))
            result = _with_text(result, verbatim(self._masker.mask(content.text), unknown_tokens))
        else:
            result = self._shown(result, call, use, content, is_seen)
        if is_seen:
            result = _as_it_came(result, self._masker.mask(content.text))
        media = attached(self._draft, content, f"from {title}", index, call.id)
        words = self._words(use, content)
        result = replace(result, parts=(*result.parts, *media), line=f"{title} → {result.outcome}", words=words)
        return result, lasting

    def _use_of(self, call: Call) -> ToolUse | None:
        if not self._host.files:
            return None
        use = tool_table.use_of(call.name, arguments_of(call.arguments) or {})
        return Instruct() if tool_table.loads_a_skill(use, self._draft.state.cards[SYSTEM].panel.content) else use

    def _title(self, call: Call, use: ToolUse | None) -> str:
        if isinstance(use, Read | Edit | Write) and self._host.files:
            return one_line(f"{call.name} {self._host.files.name(use.path)}", 2 * _TITLE_CHARS)
        return one_line(f"{call.name} {use.command if isinstance(use, Run) else call.arguments}", _TITLE_CHARS)

    def _words(self, use: ToolUse | None, content: Content) -> tuple[str, ...]:
        """Return what the user said in a result: their answer to a question, or why they refused."""
        if isinstance(use, Ask) and not content.failed:
            return (self._masker.mask(content.text),)
        refusal = tool_table.REFUSAL.match(content.text) if content.failed and self._host.files else None
        return (self._masker.mask(refusal[1]),) if refusal else ()

    def _shown(self, result: Result, call: Call, use: ToolUse | None, content: Content, is_seen: bool) -> Result:
        if not (self._files and isinstance(use, Read)) or content.failed:
            return self._not_a_file(result, call, use, content.text, is_seen)
        text = content.text
        if not is_seen and tool_table.NOT_REPEATED.fullmatch(text):
            text = self._files.text_of(use) or self._earlier_read(use, result) or text
        if parts := self._files.read(use, text, is_seen):
            return self._with_panel(result, parts)
        result = self._not_a_file(result, call, use, text, is_seen, may_go_as_it_came=text == content.text)
        return replace(result, parts=(*result.parts, *self._files.unmatched(use)))

    def _not_a_file(
        self, result: Result, call: Call, use: ToolUse | None, text: str, is_seen: bool, may_go_as_it_came: bool = True
    ) -> Result:
        if isinstance(use, Run):
            return self._console(result, use.command, self._masker.mask(text, use.command), is_seen)
        masked = self._masker.mask(text)
        if self._files and isinstance(use, Edit | Write) and not (result.failed or is_seen):
            return _edited(_with_text(result, _inline(masked)), *self._files.edited(use))
        if card := self._reopened_by(call, masked):
            return self._with_panel(result, [appending.opened(self._draft, card)])
        if may_go_as_it_came and fits(masked, INLINE_TOKENS):
            return _with_text(result, _inline(masked))
        is_whole = is_seen or use or not self._host.reopening  # this model could not ask for the rest
        chars = len(masked) if is_whole else self._size_limits.page_tokens * CHARS_PER_TOKEN
        return self._snapshot(result, Output(self._title(call, use), masked, chars))

    def _console(self, result: Result, command: str, text: str, is_seen: bool) -> Result:
        code = tool_table.EXIT_CODE.search(text)
        status = "failed" if result.failed else "ended"
        if code:
            status = f"exit {code[1] or code[2]}"
        chars = len(text) if is_seen or result.quoting else self._size_limits.command_chars
        console = Console(one_line(command, _TITLE_CHARS), text, chars, status, command=command)
        outdating.mark_replaced(self._draft, console)
        result = replace(result, failed=False, commands=(command,))
        inline = console.inline()
        if inline is None or not fits(inline, INLINE_TOKENS):
            return self._snapshot(result, console)
        return replace(result, parts=(_inline(inline),), outcome=one_line(console.gist, _GIST_CHARS))

    def _snapshot(self, result: Result, panel: Output) -> Result:
        id = f"P{self._draft.state.next_id}"
        card = Card(id, replace(panel, remedy=self._host.paging.format(id=id)))
        return self._with_panel(result, [appending.opened(self._draft, card, answering=True)])

    def _with_panel(self, result: Result, parts: list[Part]) -> Result:
        card = next(self._draft.state.cards[part.panel] for part in parts if part.panel)
        gist = card.panel.gist or f"({card.panel.detail or card.panel.kind})"
        return replace(result, parts=tuple(parts), outcome=f"{card.id} {one_line(gist, _GIST_CHARS)}")

    def _reopened_by(self, call: Call, text: str) -> Card | None:
        """Return the card whose text this is, if the call was to `reopen_panel`. It then opens under its own id."""
        given = (arguments_of(call.arguments) or {}) if call.name == "reopen_panel" else {}
        id = given.get("id") or given.get("ids")
        if isinstance(id, list) and len(id) == 1:
            id = id[0]
        card = self._reopened(normal_id(id)) if isinstance(id, str) else None
        return card if card and card.panel.content == text else None

    def _earlier_read(self, read: Read, result: Result) -> str | None:
        """Return the text of the latest read like this one that the host answered in full."""
        texts = []
        ids: set[str] = set()
        for message in self._request.conversation[: result.source]:
            _, content = read_message(message)
            ids.update(call.id for call in content.calls if self._use_of(call) == read)
            texts += [each.text for id, each in content.results.items() if id in ids and not each.failed]
        return next((text for text in reversed(texts) if not tool_table.NOT_REPEATED.fullmatch(text)), None)


def _is_quoting(call: Call, use: ToolUse | None) -> bool:
    """Tell whether the call only asked the deck for what it holds."""
    return bool(_ASKS_THE_DECK.search(use.command)) if isinstance(use, Run) else call.name in ("recall", "reopen_panel")


def _inline(text: str) -> Part:
    """Return the part for a small result. It goes as it came, unless it could pass for one of our frames."""
    return frames.plain(text) if FORGED_FRAME.search(text) else verbatim(text)


def _with_text(result: Result, part: Part) -> Result:
    outcome = one_line(part.text.partition("\n")[0], 90)
    if result.failed:
        outcome = f"failed: {outcome}"
    return replace(result, parts=(part,), outcome=outcome or "done")


def _edited(result: Result, card: Card | None, parts: list[Part]) -> Result:
    result = replace(result, parts=(*result.parts, *parts))
    return replace(result, edited=card.panel.title, outcome=f"edited {card.id}") if card else result


def _as_it_came(result: Result, text: str) -> Result:
    """Return the result with the host's own text in place of any frame. A repack can still close its panel."""
    part = result.parts[0]
    if part.panel:
        part = replace(part, text=escape_frames(text), tokens=count(text))
    return replace(result, parts=(replace(part, verbatim=True),))
