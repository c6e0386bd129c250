"""A session as sizes only: seeded and synthetic, or read from a Claude Code or pi transcript.

A trace is a list of events. `user` has `chars`. `step` has `say_chars`, its time `at` in seconds, and `calls`,
each a read, write, edit or shell. An edit's `place` says where it fell: the number of the call that showed that text,
counted from 0 through the whole trace, the line within what that call showed, and how many lines it replaced.
"""

import contextlib
import itertools
import json
import random
import re
from datetime import datetime
from pathlib import Path

_LINE_NUMBER = re.compile(r"(?m)^ *\d+[\t→]")


def calls_of(trace):
    return [call for event in trace for call in event.get("calls", ())]


def turns_of(trace):
    """As (the size of the person's message, the model's steps)."""
    turns = []
    for number, call in enumerate(calls_of(trace)):
        call["n"] = number
    for event in trace:
        if event["op"] == "user":
            unanswered = turns.pop()[0] if turns and not turns[-1][1] else 0
            turns.append((unanswered + event["chars"], []))
        elif event["op"] == "step" and turns:
            turns[-1][1].append(event)
    return [turn for turn in turns if turn[1]]


def synthetic(seed, steps=220, steps_a_turn=14):
    """Work that drifts through a project: it reads a few files, edits among them, and runs commands."""
    chance, trace, lengths, in_hand = random.Random(seed), [], {}, []

    def size(median, spread, most):
        return max(1, min(most, int(median * chance.lognormvariate(0, spread))))

    def read():
        name = (
            chance.choice(in_hand) if in_hand and chance.random() < 0.45 else f"f{chance.randrange(len(lengths) + 8)}"
        )
        length = lengths.setdefault(name, size(140, 1, 1_500))
        in_hand[:] = [*in_hand[-4:], name]
        lines = length if chance.random() < 0.5 else min(length, size(40, 0.7, 300))
        return {
            "op": "read",
            "file": name,
            "start": chance.randint(1, length - lines + 1),
            "out_lines": lines,
            "out_chars": lines * 44,
        }

    def a_call(number):
        kind = chance.choices(["read", "shell", "edit", "write"], [28, 46, 22, 4])[0]
        if kind == "edit" and in_hand:
            return {
                "op": "edit",
                "file": chance.choice(in_hand),
                "old_chars": size(250, 1, 4_000),
                "new_chars": size(450, 1, 6_000),
            }
        if kind == "write":
            return {"op": "write", "file": f"new{number}", "lines": (lines := size(80, 0.8, 600)), "chars": lines * 38}
        if kind == "shell":
            chars = size(400, 1.6, 30_000)
            return {
                "op": "shell",
                "cmd": f"c{number}",
                "cmd_chars": size(90, 0.7, 900),
                "out_chars": chars,
                "out_lines": chars // 60 + 1,
            }
        return read()

    for step in range(steps):
        if step == 0 or (steps_a_turn and chance.random() < 1 / steps_a_turn):
            trace += [{"op": "step", "say_chars": size(600, 0.8, 5_000), "calls": []}] if step else []
            trace.append({"op": "user", "chars": size(150, 1.2, 6_000) + 10})
        calls = [a_call(f"{step}_{n}") for n in range(chance.choices([1, 2, 3], [85, 10, 5])[0])]
        trace.append({"op": "step", "say_chars": size(90, 0.8, 1_500) * (chance.random() < 0.5), "calls": calls})
    _place_edits(calls_of(trace), random.Random(seed))
    clock, now = random.Random(seed), 0.0
    for before, event in itertools.pairwise(trace):  # about one pause in 40 outlasts five minutes
        now += 600 if clock.random() < (0.2 if before["op"] == "user" else 0.005) else 7
        event["at"] = now
    return trace


def _place_edits(calls, chance):
    """Most edits fall in the file's latest read, and the others in an earlier one."""
    reads = {}
    for number, call in enumerate(calls):
        if call["op"] == "read":
            reads.setdefault(call["file"], []).append(number)
        elif call["op"] == "edit":
            shown = reads[call["file"]][-1] if chance.random() < 0.7 else chance.choice(reads[call["file"]])
            lines = min(calls[shown]["out_lines"], call["old_chars"] // 38 + 1)
            call["place"] = [shown, chance.randint(0, calls[shown]["out_lines"] - lines), lines]


def load(path):
    """Load a trace, or convert a transcript to one, which drops all its text and names.

    A trace's places may also stand in a `needs.json` beside it, under its name, `edits` and each call's number.
    """
    records = []
    for line in Path(path).read_text("utf-8-sig", "replace").split("\n"):
        try:
            records += [record] if isinstance(record := json.loads(line), dict) else []
        except ValueError:
            continue  # a transcript that is still being written ends in half a line
    trace = records if any(record.get("op") == "step" for record in records) else _from_transcript(records)
    if not turns_of(trace):
        raise ValueError(f"{path} holds no Claude Code or pi conversation.")
    if (beside := Path(path).with_name("needs.json")).exists():
        calls = calls_of(trace)
        for number, place in (
            json.loads(beside.read_text("utf-8-sig")).get(Path(path).stem, {}).get("edits", {}).items()
        ):
            calls[int(number)]["place"] = place[:3]
    return trace


def _text(content):
    return (
        content if isinstance(content, str) else "\n".join(block["text"] for block in content or [] if "text" in block)
    )


class _Calls:
    """The tool calls of a transcript, each completed with the size of its result when that arrives."""

    def __init__(self):
        self._calls = []
        self._names = {}
        self._waiting = {}  # the number of each call that has no result yet, by its id
        self._shown = {}  # by file and then by call's number, the text that the call read or wrote

    def add(self, block):
        number = len(self._calls)
        arguments = block.get("input") or block.get("arguments") or {}
        call = _call(block["name"].lower(), arguments, self._names)
        if call["op"] == "edit":
            old, new = (_sides(arguments, side) for side in ("old", "new"))
            if old:
                call |= _place_of(old[0], self._shown.get(call["file"], {}))
            self._shown.setdefault(call["file"], {})[number] = "\n".join(new)
        elif call["op"] == "write":
            self._shown[call["file"]] = {number: str(arguments.get("content", ""))}
        self._waiting[block.get("id")] = number
        self._calls.append(call)
        return call

    def add_result(self, id, content):
        number = self._waiting.pop(id, None)
        if number is None:
            return
        call = self._calls[number]
        text = _text(content)
        call |= {"out_chars": len(text), "out_lines": text.count("\n") + 1}
        if call["op"] == "read":
            self._shown.setdefault(call["file"], {})[number] = _LINE_NUMBER.sub("", text)


def _from_transcript(records):
    trace = []
    calls = _Calls()
    last_id = None
    for record in records:
        message = record.get("message")
        if (
            not isinstance(message, dict)
            or record.get("isSidechain")
            or record.get("isMeta")
            or record.get("isCompactSummary")
        ):
            continue
        content = message.get("content") or []
        blocks = [] if isinstance(content, str) else content
        if message.get("role") == "assistant":
            if not message.get("id") or message["id"] != last_id:  # Claude Code writes a line for each block
                step = {"op": "step", "say_chars": 0, "calls": []}
                trace.append(step)
                with contextlib.suppress(KeyError, TypeError, ValueError):
                    step["at"] = datetime.fromisoformat(record["timestamp"]).timestamp()
            last_id = message.get("id")
            step["say_chars"] += len(_text(content))
            step["calls"] += [calls.add(block) for block in blocks if block.get("type") in ("tool_use", "toolCall")]
        elif message.get("role") == "toolResult":
            calls.add_result(message.get("toolCallId"), content)
        elif results := [block for block in blocks if block.get("type") == "tool_result"]:
            for result in results:
                calls.add_result(result.get("tool_use_id"), result.get("content"))
        elif message.get("role") == "user" and _text(content):
            trace.append({"op": "user", "chars": len(_text(content))})
    return trace


def _sides(arguments, side):
    """Return the old or the new text of each of a call's edits."""
    edits = arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]
    return [edit.get(f"{side}_string") or edit.get(f"{side}Text") or "" for edit in edits]


def _place_of(old, shown):
    """In the latest call that showed the text."""
    for number in sorted(shown, reverse=True):
        if old and (at := shown[number].find(old)) >= 0:
            return {"place": [number, shown[number].count("\n", 0, at), old.rstrip("\n").count("\n") + 1]}
    return {}


def _call(tool, arguments, names):
    def alias(letter, name):
        return names.setdefault((letter, name), f"{letter}{len(names)}")

    path, empty = arguments.get("file_path") or arguments.get("path"), {"out_chars": 0, "out_lines": 0}
    if path and tool == "read":
        start = arguments.get("offset")
        return {"op": "read", "file": alias("f", path), "start": start if isinstance(start, int) else None, **empty}
    if path and tool == "write":
        content = str(arguments.get("content", ""))
        return {"op": "write", "file": alias("f", path), "lines": content.count("\n") + 1, "chars": len(content)}
    if path and tool in ("edit", "multiedit"):
        old, new = (sum(map(len, _sides(arguments, side))) for side in ("old", "new"))
        return {"op": "edit", "file": alias("f", path), "old_chars": old, "new_chars": new}
    command = str(arguments.get("command") or json.dumps(arguments))  # any other tool counts as a command
    return {"op": "shell", "cmd": alias("c", command), "cmd_chars": len(command), **empty}
