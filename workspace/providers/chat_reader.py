"""A Chat Completions reply, put together from fragments that servers key and repeat in many ways."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Call, Reply
from paneldeck.workspace.providers.faults import Reported
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.reading import Reader, Stop
from paneldeck.workspace.providers.usage import chat_usage

_REASONING = ("reasoning_content", "reasoning")
SENT_BACK = (*_REASONING, "reasoning_details", "thinking_blocks", "extra_content")  # strict servers refuse the rest
_CALLING = ("tool_calls", "tool_use", "function_call")
_TEXT_FIELDS = {"reasoning.text": "text", "thinking": "thinking"}  # where each type of reasoning block has its text
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "end", "end_turn", "eos", "eos_token", "stop_sequence", "complete", *_CALLING), "end"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive", "recitation"), "refusal"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii", "content_filtered", "guardrail_intervened"), "refusal"),
}


@dataclass
class _Call:
    """A tool call whose fragments are still arriving."""

    index: object
    id: Any = ""
    name: Any = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)


class ChatReader(Reader):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._text: list[str] = []
        self._thoughts: list[str] = []
        self._extra_pieces: dict[str, list[Any]] = {}  # of the fields in SENT_BACK that arrive in pieces
        self._extras: Json = {}  # the fields in SENT_BACK that arrive whole
        self._calls: list[_Call] = []
        self._latest_calls: dict[object, _Call] = {}  # by index, and under None the last of all
        self._streamed = False
        self._refused = False  # which the finish reason does not show

    def add(self, event: Json) -> bool:
        self.usage = chat_usage(event) or self.usage
        self.model = event.get("model") or self.model
        if choices := event.get("choices"):
            return self._add_choice(choices[0])
        if event.keys().isdisjoint(("choices", "usage")):
            self.add_stray_data(event)
        return False

    def _add_choice(self, choice: Json) -> bool:
        if choice.get("error"):
            raise Reported(choice["error"])
        delta = choice.get("delta") or choice.get("message") or {}
        self._add_text(delta)
        for fragment in delta.get("tool_calls") or []:
            self._add_call(fragment)
        if delta.get("function_call"):
            self._add_call({"function": delta["function_call"]})
        self._add_extras(delta)
        if "message" not in choice:
            self._streamed = True
        self.reason = choice.get("finish_reason") or self.reason
        has_content = any(value for name, value in delta.items() if name != "role")
        return has_content or bool(choice.get("finish_reason"))

    def _add_text(self, delta: Json) -> None:
        """Collect and emit the answer and the reasoning in a delta."""
        self._refused |= bool(delta.get("refusal"))
        for part in _as_parts(delta.get("content") or delta.get("refusal") or []):
            for thought in _as_parts(part.get("thinking") or []):  # Mistral's form
                self._thoughts.append(self._emit("reasoning", thought.get("text") or ""))
            self._text.append(self._emit("text", part.get("text") or ""))
        if thought := next((delta[name] for name in _REASONING if delta.get(name)), None):
            self._thoughts.append(self._emit("reasoning", thought))

    def _add_extras(self, delta: Json) -> None:
        """Collect the fields that must be sent back with the reply."""
        for name in filter(delta.get, SENT_BACK):
            if name == "extra_content":
                self._extras[name] = delta[name]
            elif name in _REASONING:
                self._extra_pieces.setdefault(name, []).append(delta[name])
            else:
                self._extra_pieces.setdefault(name, []).extend(delta[name])

    def _add_call(self, fragment: Json) -> None:
        """Add a fragment to the latest call with its index, or start a new call if it cannot belong to that one."""
        call_id = fragment.get("id")
        index = fragment.get("index")
        function = fragment.get("function") or {}
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._latest_calls.get(index)
        looks_like_start = function.get("name") and arguments.startswith("{")
        follows_complete_call = call and looks_like_start and arguments_of("".join(call.arguments)) is not None
        has_other_id = call and call_id and call.id and call_id != call.id
        if call is None or has_other_id or follows_complete_call:
            call = _Call(index)
            self._calls.append(call)
            self._latest_calls[index] = call
            self._latest_calls[None] = call
        call.id = call.id or call_id or ""
        call.name = call.name or function.get("name") or ""
        call.arguments.append(arguments)
        call.extras |= {name: fragment[name] for name in SENT_BACK if fragment.get(name)}

    def reply(self) -> Reply:
        ended_well = self.done and self.begun and not self.stray_message
        stop = self._stop_for(self.reason or ("stop" if ended_well else None), _STOPS)
        self.lacks_reason = self._streamed and not self.reason  # a reply that came as one object is whole
        self.calling = self.reason in _CALLING
        extras = dict(self._extras)
        for name, pieces in self._extra_pieces.items():
            extras[name] = "".join(pieces) if name in _REASONING else _merge_blocks(pieces)
        call_extras = [call.extras for call in self._calls]
        blocks = (*extras.get("reasoning_details", ()), *extras.get("thinking_blocks", ()))
        return Reply(
            "".join(self._text),
            tuple(Call(str(call.id), call.name, "".join(call.arguments)) for call in self._calls),
            "".join(self._thoughts),
            "refusal" if self._refused else stop,
            {"message": extras, "calls": call_extras} if extras or any(call_extras) else None,
            signed=any(block.get("signature") for block in blocks),
        )


def _as_parts(content: Any) -> Any:
    return [{"text": content}] if isinstance(content, str) else content


def _merge_blocks(pieces: list[Json]) -> list[Json]:
    """Merge streamed pieces into blocks of reasoning. A block's signature arrives on its last piece."""
    blocks: list[Json] = []
    for piece in pieces:
        last = blocks[-1] if blocks else {}
        continues = all(piece.get(key) == last.get(key) for key in ("type", "index")) and not last.get("signature")
        text_field = _TEXT_FIELDS.get(piece.get("type", "")) if continues else None
        if not text_field:
            blocks.append(dict(piece))
            continue
        so_far = last.get(text_field) or ""
        addition = piece.get(text_field) or ""
        is_repeat = piece.get("signature") and addition == so_far  # the signed piece may hold the whole text again
        last |= {name: value for name, value in piece.items() if value}
        last[text_field] = so_far if is_repeat else so_far + addition
    return blocks
