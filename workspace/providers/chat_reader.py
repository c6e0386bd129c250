"""A Chat Completions reply, put together from fragments that servers key and repeat in many ways."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Call, Reply
from paneldeck.workspace.providers.faults import Reported
from paneldeck.workspace.providers.model import OnDelta, whole
from paneldeck.workspace.providers.reading import Reader, Stop
from paneldeck.workspace.providers.transport import Json

_REASONING = ("reasoning_content", "reasoning")
SENT_BACK = (*_REASONING, "reasoning_details", "thinking_blocks", "extra_content")  # strict servers refuse the rest
_CALLING = ("tool_calls", "tool_use", "function_call")
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "end", "end_turn", "eos", "eos_token", "stop_sequence", "complete", *_CALLING), "end"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive", "recitation"), "refusal"),
}


@dataclass
class _Call:
    index: object
    id: Any = ""
    name: Any = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)


class ChatReader(Reader):
    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._text, self._thoughts = list[str](), list[str]()
        self._lists: dict[str, list[Any]] = {}
        self._extras: Json = {}
        self._calls: list[_Call] = []
        self._latest: dict[object, _Call] = {}  # by index, and under None the last of all
        self._in_pieces = False

    def add(self, event: Json) -> bool:
        self.usage, self.model = _usage(event) or self.usage, event.get("model") or self.model
        for choice in (event.get("choices") or [])[:1]:
            if choice.get("error"):
                raise Reported(choice["error"])
            self._add(delta := choice.get("delta") or choice.get("message") or {})
            self._in_pieces |= "message" not in choice
            self.reason = choice.get("finish_reason") or self.reason
            return any(value for name, value in delta.items() if name != "role") or bool(choice.get("finish_reason"))
        if event.keys().isdisjoint(("choices", "usage")):
            self.overhear(event)
        return False

    def _add(self, delta: Json) -> None:
        content = delta.get("content") or delta.get("refusal") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            thinking = part.get("thinking") or []  # Mistral's
            for thought in [{"text": thinking}] if isinstance(thinking, str) else thinking:
                self._thoughts.append(self._piece("reasoning", thought.get("text") or ""))
            self._text.append(self._piece("text", part.get("text") or ""))
        if thought := next((delta[name] for name in _REASONING if delta.get(name)), None):
            self._thoughts.append(self._piece("reasoning", thought))
        for fragment in delta.get("tool_calls") or []:
            self._add_call(fragment)
        if delta.get("function_call"):
            self._add_call({"function": delta["function_call"]})
        for name in filter(delta.get, SENT_BACK):
            if name == "extra_content":
                self._extras[name] = delta[name]
            else:
                self._lists.setdefault(name, []).extend([delta[name]] if name in _REASONING else delta[name])

    def _add_call(self, fragment: Json) -> None:
        id, index, function = fragment.get("id"), fragment.get("index"), fragment.get("function") or {}
        call, arguments = self._latest.get(index), function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        opens = function.get("name") and arguments.startswith("{")
        again = call and opens and arguments_of("".join(call.arguments)) is not None
        if call is None or (id and call.id and id != call.id) or again:
            self._calls.append(call := _Call(index))
            self._latest[index] = self._latest[None] = call
        call.id, call.name = call.id or id or "", call.name or function.get("name") or ""
        call.arguments.append(arguments)
        call.extras |= {name: fragment[name] for name in SENT_BACK if fragment.get(name)}

    def reply(self) -> Reply:
        ended_well = self.done and self.begun and not self.last_words
        stop = self._stop_for(self.reason or ("stop" if ended_well else None), _STOPS)
        self.lacks_reason = self._in_pieces and not self.reason  # a reply that came as one object is whole
        self.calling = self.reason in _CALLING
        joined = {name: "".join(each) if name in _REASONING else _joined(each) for name, each in self._lists.items()}
        extras, call_extras = self._extras | joined, [call.extras for call in self._calls]
        blocks = (*extras.get("reasoning_details", ()), *extras.get("thinking_blocks", ()))
        return Reply(
            "".join(self._text),
            tuple(Call(str(call.id), call.name, "".join(call.arguments)) for call in self._calls),
            "".join(self._thoughts),
            stop,
            {"message": extras, "calls": call_extras} if extras or any(call_extras) else None,
            signed=any(block.get("signature") for block in blocks),
        )


def _joined(pieces: list[Json]) -> list[Json]:
    """One block of reasoning arrives as many pieces, with its signature on the last."""
    blocks: list[Json] = []
    for piece in pieces:
        last, words = blocks[-1] if blocks else {}, {"reasoning.text": "text", "thinking": "thinking"}
        same = all(piece.get(key) == last.get(key) for key in ("type", "index")) and not last.get("signature")
        if same and (key := words.get(piece.get("type", ""))):
            before, more = last.get(key) or "", piece.get(key) or ""
            whole_again = piece.get("signature") and more == before
            last |= {name: value for name, value in piece.items() if value} | {key: before + more * (not whole_again)}
        else:
            blocks.append(dict(piece))
    return blocks


def _money(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e9 else None


def _usage(event: Json) -> Usage | None:
    usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or {}
    if not (prompt := whole(usage.get("prompt_tokens"))):
        return None
    counts = {**(event.get("timings") or {}), **usage, **(usage.get("prompt_tokens_details") or {})}

    def most(*names: str) -> int | None:
        return max((n for name in names if (n := whole(counts.get(name))) is not None), default=None)

    cached = most("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cache_n")
    written = most("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens") or 0
    said, total = most("completion_tokens") or 0, most("total_tokens") or 0
    if (cached or 0) + written > prompt:  # a gateway that passes on Anthropic's way of counting
        prompt += (cached or 0) + written
    output = max(said, total - prompt)  # Gemini leaves its thinking out of the completion
    reasoning = whole((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) or output - said
    cost = _money(usage.get("cost"))
    if cost is not None and (usage.get("is_byok") or not cost):  # the upstream bills the person's own key
        cost += _money((usage.get("cost_details") or {}).get("upstream_inference_cost")) or 0
    return Usage(prompt, output, cached, written, reasoning, cost)
