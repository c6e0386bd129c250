"""Plays the model's part in a session, and audits what the agent shows it.

Every generated line ends in a unique tag, so a search of a request tells which lines it holds.
"""

from __future__ import annotations

import itertools
import random
import re
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path

from tests.loopback import Say, Seen

Call, Json = tuple[str, dict], dict

RECENT_STEPS = 10  # masking anything older cost no solve rate in arXiv 2508.21433
TURN_READ_STEPS = 30  # what the model has read for the task in hand is owed for longer
SHELL_CHARS_OWED = 8000
OUTSIDE_CHANGE_EVERY, ANSWERS_OWED = 20, 3
TAG = re.compile(r"zq[0-9a-f]{5}")
_VOCABULARY = (
    "value index self return if for in not result path name = == ( ) [ ] , . : + items config error None len 0 1"
)
WORDS = _VOCABULARY.split()


def tags(lines: Iterable[str]) -> list[str]:
    return [line[-7:] for line in lines]


@dataclass
class Audit:
    recent_owed: int = 0
    recent_shown: int = 0
    turn_owed: int = 0
    turn_shown: int = 0
    user_owed: int = 0
    user_shown: int = 0
    answers_owed: int = 0
    answers_shown: int = 0
    changes: int = 0
    stale: int = 0
    edits: int = 0
    reopens: int = 0
    failed_edits: int = 0


class Actor:
    def __init__(self, turns: list[tuple[int, list[Json]]], root: Path, outputs: Path) -> None:
        self.root, self.outputs, self.audit = root, outputs, Audit()
        self.random, self.serial, self.step = random.Random(0), itertools.count(), 0
        self.files: dict[str, list[str]] = {}
        self.shown: dict[int, list[str]] = {}  # per call, the lines that it read or wrote
        self.heirs: dict[str, str] = {}  # per replaced line, the one that took its place
        self.widths: dict[str, int] = {}
        self.commands: dict[str, str] = {}
        self.focus: dict[str, set[str]] = {}  # per file, the lines last read or written
        self.recent: deque[dict[str, tuple[set[str], int]]] = deque(maxlen=RECENT_STEPS)
        self.turn_reads: deque[set[str]] = deque(maxlen=TURN_READ_STEPS)
        self.outside: dict[str, str] = {}  # per file, the line last changed from outside
        self.answers: deque[set[str]] = deque(maxlen=ANSWERS_OWED)
        self.next_at = 0.0  # when the recording made its next request, in seconds
        self.user_tags: set[str] = set()
        self.gone: set[str] = set()
        self.replaced: dict[str, str] = {}
        self.visible: set[str] = set()
        self._create_files([call for _, steps in turns for step in steps for call in step["calls"]])

    def prompt(self, chars: int) -> str:
        lines = self._lines(max(1, chars // 80), min(chars, 80))
        self.user_tags.update(tags(lines))
        return "\n".join(lines)

    def play(self, steps: list[Json]) -> Generator[Say, Seen, None]:
        """One user turn. Prime it with next(), then send it each request."""
        self.turn_reads.clear()
        self._inspect((yield Say()))
        say = 0
        for step, following in zip(steps, [*steps[1:], {}], strict=True):
            say, self.next_at = say + step["say_chars"], following.get("at", self.next_at)
            if step["calls"]:
                yield from self._play_step(self._filler(say), step["calls"])
                say = 0
        answer = self._lines(max(1, say // 80), min(say, 80))
        self.answers.append(set(tags(answer)))
        yield Say("\n".join(answer))

    def _play_step(self, say: str, recorded: list[Json]) -> Generator[Say, Seen, None]:
        self.step += 1
        self.recent.append({})
        self.turn_reads.append(set())
        touched = {call["file"] for call in recorded if "file" in call}
        if self.step % OUTSIDE_CHANGE_EVERY == 0:
            self._change_behind_its_back(touched)
        calls: list[Call] = []
        for call in recorded:
            if call["op"] == "write" and self.outside.get(call["file"]) not in {None, *self.visible}:
                calls.append(self._open(call["file"], 1, len(self.files[call["file"]])))
                self._inspect((yield Say(say, calls)))
                say, calls = "", []
            if call["op"] != "edit":
                calls.append(getattr(self, f"_{call['op']}")(call))
                continue
            name, (start, end) = call["file"], self._target(call)
            if not self.visible.issuperset(tags(self.files[name][start:end])):
                self.audit.reopens += name in self.focus
                calls.append(self._open(name, max(1, start - 40), min(end + 40, len(self.files[name]))))
                self._inspect((yield Say(say, calls)))
                say, calls = "", []
            calls.append(self._edit(call, start, end))
        self._inspect((yield Say(say, calls)))
        for name in touched:
            path = self.root / self._path(name)
            if not path.exists() or path.read_text() != self._text(name):
                self.audit.failed_edits += 1
                self._save(name)

    def _inspect(self, request: Seen) -> None:
        self.visible, shown = set(TAG.findall(request.text)), set(TAG.findall(request.shown))
        self.audit.user_owed += len(self.user_tags)
        self.audit.user_shown += len(self.user_tags & shown)
        answers = set().union(*self.answers)
        self.audit.answers_owed += len(answers)
        self.audit.answers_shown += len(answers & self.visible)
        read = set().union(*self.turn_reads) - self.gone
        self.audit.turn_owed += len(read)
        self.audit.turn_shown += len(read & self.visible)
        latest = {key: output for step in self.recent for key, output in step.items()}
        for lines, most in latest.values():
            owed = min(most, len(lines - self.gone))
            self.audit.recent_owed += owed
            self.audit.recent_shown += min(owed, len(lines & self.visible))
        for old, new in list(self.replaced.items()):
            if new in self.gone:
                del self.replaced[old]
            elif old in shown and new not in self.visible:
                self.audit.stale += 1
                del self.replaced[old]

    def _open(self, name: str, start: int, end: int) -> Call:
        return "open_file", {"path": self._path(name), "start_line": start, "end_line": end}

    def _read(self, call: Json) -> Call:
        name, lines = call["file"], self.files[call["file"]]
        wanted = max(1, min(call["out_lines"], len(lines)))
        start = min(max(0, (call["start"] or 1) - 1), len(lines) - wanted)
        seen = self._look_at(name, lines[start : start + wanted])
        self.shown[call["n"]] = tags(lines[start : start + wanted])
        self.recent[-1][f"{name}:{start}:{wanted}"] = set(seen), wanted
        self.turn_reads[-1].update(seen)
        return self._open(name, start + 1, start + wanted)

    def _write(self, call: Json) -> Call:
        name, count = call["file"], max(1, call["lines"])
        self.gone.update(tags(self.files.get(name, [])))
        self.outside.pop(name, None)
        self.files[name] = self._lines(count, call["chars"] // count)
        self._look_at(name, self.files[name])
        self.shown[call["n"]] = tags(self.files[name])
        return "write_file", {"path": self._path(name), "content": self._text(name)}

    def _shell(self, call: Json) -> Call:
        name, count = call["cmd"], max(1, min(call["out_lines"], call["out_chars"] // 12))
        lines = self._lines(count, call["out_chars"] // count)
        (self.outputs / name).write_text("\n".join(lines) + "\n")
        self.recent[-1][name] = set(tags(lines)), SHELL_CHARS_OWED // (len(lines[0]) + 1)
        filler = self._filler(call["cmd_chars"] - 41)
        self.commands.setdefault(name, f"exec cat {self.outputs / name} # {filler}")  # a plain cat gets no snapshots
        return "run_command", {"command": self.commands[name]}

    def _target(self, call: Json) -> tuple[int, int]:
        """Where the edit really fell, or if the trace does not say, a run of lines among those last read."""
        lines, focus = self.files[call["file"]], self.focus.get(call["file"])
        if (place := call.get("place")) and (shown := self.shown.get(place[0])):
            tag = shown[max(0, min(place[1], len(shown) - 1))]
            while tag in self.heirs:
                tag = self.heirs[tag]
            if tag in (now := tags(lines)):
                return now.index(tag), min(len(lines), now.index(tag) + place[2])
        spots = [n for n, tag in enumerate(tags(lines)) if not focus or tag in focus] or list(range(len(lines)))
        size = max(1, min(call["old_chars"] // self.widths[call["file"]], len(spots)))
        start = spots[self.random.randrange(len(spots) - size + 1)]
        return start, start + size

    def _edit(self, call: Json, start: int, end: int) -> Call:
        name = call["file"]
        old, new = (
            self.files[name][start:end],
            self._lines(max(1, call["new_chars"] // self.widths[name]), self.widths[name]),
        )
        self._replace(name, start, end, new)
        self.shown[call["n"]] = tags(new)
        self.visible.update(tags(new))
        self.audit.edits += 1
        return "edit_file", {"path": self._path(name), "old_text": "\n".join(old), "new_text": "\n".join(new)}

    def _change_behind_its_back(self, touched: set[str]) -> None:
        """Change one line that the model has read, as a person's editor or a formatter would."""
        for name in reversed(self.focus):
            spots = [n for n, tag in enumerate(tags(self.files[name])) if tag in self.focus[name]]
            if spots and name not in touched:
                start = self.random.choice(spots)
                self._replace(name, start, start + 1, self._lines(1, self.widths[name]))
                self.outside[name] = tags(self.files[name])[start]
                self.audit.changes += 1
                self._save(name)
                return

    def _replace(self, name: str, start: int, end: int, new: list[str]) -> None:
        old = tags(self.files[name][start:end])
        self.files[name][start:end] = new
        self.gone.update(old)
        self.replaced[old[0]] = tags(new)[0]
        self.heirs.update((tag, new[min(n, len(new) - 1)][-7:]) for n, tag in enumerate(old))
        self.focus.setdefault(name, set()).update(tags(new))

    def _look_at(self, name: str, lines: list[str]) -> set[str]:
        self.focus.pop(name, None)
        self.focus[name] = set(tags(lines))
        self.visible.update(self.focus[name])
        return self.focus[name]

    def _create_files(self, calls: list[Json]) -> None:
        for name in dict.fromkeys(call["file"] for call in calls if "file" in call):
            own = [call for call in calls if call.get("file") == name]
            reads = [call for call in own if call["op"] == "read"]
            chars, lines = sum(read["out_chars"] for read in reads), sum(read["out_lines"] for read in reads)
            self.widths[name] = min(max(chars // lines - 6, 20), 400) if lines else 45
            if own[0]["op"] != "write":
                length = max([(read["start"] or 1) + max(read["out_lines"], 1) - 1 for read in reads], default=100)
                self.files[name] = self._lines(length, self.widths[name])
                self._save(name)

    def _filler(self, chars: int) -> str:
        return " ".join(self.random.choices(WORDS, k=max(0, chars // 3)))[: max(0, chars)].strip()

    def _lines(self, count: int, width: int) -> list[str]:
        return [f"{self._filler(width - 9)} zq{next(self.serial):05x}".strip() for _ in range(count)]

    def _path(self, name: str) -> str:
        return f"src/{name}.txt"

    def _text(self, name: str) -> str:
        return "\n".join(self.files[name]) + "\n"

    def _save(self, name: str) -> None:
        path = self.root / self._path(name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(self._text(name))
