"""Random sessions, in which every request is checked against its own text and against what really happened.

Each line of a file, a message or an output ends in a tag of its own, so a search of a request tells what it holds.
Nothing here looks at the session's state.
"""

import itertools
import json
import os
import random
import re
from dataclasses import dataclass, field

import pytest

from paneldeck.panels import paste_chips
from paneldeck.panels.base import paste, tokens
from paneldeck.workspace import events
from paneldeck.workspace.approvals.questions import Answer
from tests.loopback import Say, Server
from tests.rig import Rig, git, write

WINDOWS = [16_000, 24_000, 32_000, 64_000, 200_000]
TAG = re.compile(r"zq\d+x")
CALL = re.compile(r"(?m)^\w+ (\{.*\})$")
FRAME = re.compile(r'<deck-panel id=(P\d+) (\w+)="(.*?)"(.*?)>\n(.*?)\n</deck-panel>', re.S)
CUT_NOTICE = re.compile(r"cut down to fit|closed to fit|too large to show")
WORDS_NOTICE = re.compile(r"words in .* were cut to fit|cannot fit whole")


def tags(text):
    return set(TAG.findall(text if isinstance(text, str) else "\n".join(text)))


@dataclass
class Turn:
    """What must stay while it lasts."""

    message: str = ""  # its first line
    asked_for_diff: bool = False
    edited: set = field(default_factory=set)
    attached: set = field(default_factory=set)
    failure: set = field(default_factory=set)
    was_cut: bool = False  # both the user and the model have been told that current work was cut


class Session:
    def __init__(self, seed, project, server):
        self.chance, self.project, self.server = random.Random(seed), project, server
        self.window = server.window = WINDOWS[seed % len(WINDOWS)]
        self.serial, self.faults, self.checked = itertools.count(), [], 0
        self.files = {f"{name}.py": self.lines(self.chance.choice([30, 120, 300, 600])) for name in "abcdefg"}
        self.files["spec.md"] = self.lines(self.chance.choice([20, 100]))
        for name in self.files:
            self.save(name)
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            git(project, *arguments)
        self.options = {
            "window": self.window,
            "format": self.chance.choice(["chat", "messages", "responses"]),
            "repack": self.chance.choice(["auto", "auto", "threshold", "always"]),
            "max_repeats": 100,
        }
        self.rig = self.open()
        self.words, self.words_cut, self.turn = set(), False, Turn()
        self.large_pastes = []  # the tags that each one showed, and how many more turns it is owed for
        self.gone = set()  # the lines that edits have replaced
        self.asked = {}  # by a read's arguments, the lines that it asked for
        self.files_shown = set()  # the ids of the last request's file panels
        self.summaries = {}  # by a test run's number
        self.multiple_edits = []  # for each such call, its file and where its edits stood after it

    def open(self, **more):
        return Rig(self.project, self.server, **self.options, **more)

    def lines(self, count):
        return [
            f"value = compute(some, other, {self.chance.randrange(99)})  # zq{next(self.serial)}x" for _ in range(count)
        ]

    def save(self, name):
        write(self.project / name, "\n".join(self.files[name]) + "\n")

    # What the model does

    def read(self):
        name = self.chance.choice(list(self.files))
        start = self.chance.choice([1, self.chance.randint(1, len(self.files[name]))])
        end = min(len(self.files[name]), start + self.chance.choice([15, 80, 250]))
        arguments = {"path": name, "start_line": start, "end_line": end}
        self.asked.setdefault(json.dumps(arguments), []).append(tags(self.files[name][start - 1 : end]))
        return "open_file", arguments

    def replace_line(self, name):
        lines = self.files[name]
        at, new = self.chance.randrange(len(lines)), self.lines(self.chance.choice([1, 3]))
        old, lines[at : at + 1] = lines[at], new
        self.gone |= tags(old)
        self.turn.edited |= tags(new)
        return {"old_text": old, "new_text": "\n".join(new)}

    def edit(self):
        name = self.chance.choice(list(self.files)[:4])
        return "edit_file", {"path": name, **self.replace_line(name)}

    def several_edits(self):
        name = self.chance.choice(list(self.files)[:4])
        before = tags(self.files[name])
        edits = [self.replace_line(name) for _ in range(3)]
        new = {n for n, line in enumerate(self.files[name], 1) if not tags(line) & before}
        self.multiple_edits.append((name, new, len(self.files[name])))
        return "edit_file", {"path": name, "edits": edits}

    def look(self):
        name = self.chance.choice(list(self.files))
        start = self.chance.randint(1, len(self.files[name]))
        return "run_command", {"command": f"sed -n {start},{start + 40}p {name}"}

    def run_tests(self):
        number, failing = len(self.summaries), self.chance.random() < 0.5
        self.summaries[number] = f"{number + 1} failed, 7 passed in 0.1s" if failing else f"{number + 1} passed in 0.1s"
        report = self.lines(self.chance.choice([2, 30]))
        write(self.project.parent / f"run{number}", "\n".join([*report, self.summaries[number], "Bye."]))
        self.turn.failure = tags(report) if failing else self.turn.failure
        return "run_command", {"command": f"cat ../run{number}; exit {int(failing)}"}

    def question(self):
        self.rig.answers.append(answer := " ".join(self.lines(3)))
        self.words |= tags(answer)
        return "ask_person", {"question": "Which?"}

    def refused(self):
        self.rig.answers.append(Answer("no", reason := " ".join(self.lines(3))))
        self.words |= tags(reason)
        return "run_command", {"command": f"make migrate{next(self.serial)}"}

    def diff(self):
        self.turn.asked_for_diff = True
        return "git", {"command": "diff"}

    def repack(self):
        return "deck", {"action": "repack"}

    def step(self, seen):
        self.check(seen)
        moves = [self.read, self.edit, self.several_edits, self.look, self.run_tests]
        moves += [self.question, self.refused, self.diff, self.repack]
        chosen = self.chance.choices(moves, [30, 14, 3, 8, 8, 1, 1, 1, 2], k=self.chance.choice([1, 1, 1, 2, 4]))
        return Say("Some prose. " * self.chance.choice([0, 5, 60]), [move() for move in chosen])

    def answer(self, seen):
        self.check(seen)
        return "An answer. " * self.chance.choice([2, 100])

    # What the user does

    def play_turn(self):
        typed = self.lines(2)
        self.turn = Turn(typed[0])
        self.words |= tags(typed)
        self.large_pastes = [(shown, left - 1) for shown, left in self.large_pastes if left > 1]
        kind = self.chance.choice(["", "", "attached", "paste", "large paste"])
        if kind == "attached":
            typed.append("@spec.md")
            self.turn.attached = tags(self.files["spec.md"])
        elif kind:
            lines = self.lines(25 if kind == "paste" else 290)
            self.rig.line.keep_paste(text := "\n".join(lines))
            assert tokens.fits(text, paste.MESSAGE_TOKENS) == (kind == "paste")
            typed.append(paste_chips.chip_for(text))
            self.words |= tags(lines if kind == "paste" else [lines[0], lines[-1]])
            self.large_pastes += [(tags(lines), 2)] if kind == "large paste" else []
        self.rig.turn(*[self.step] * self.chance.choice([1, 6, 14, 35]), self.answer, text="\n".join(typed))
        assert self.rig.of(events.Done)[-1].status == "done", self.rig.of(events.Done)[-1]

    def between_turns(self):
        if (what := self.chance.choice(["", "/clean", "resume"])) == "resume":
            self.rig.close()
            self.rig = self.open(resume=True)
        elif what:
            self.rig.do(what)

    # The invariants

    def check(self, seen):
        self.checked += 1
        told = self.rig.notices
        self.rig.events[:] = [event for event in self.rig.events if not isinstance(event, events.Notice)]
        self.turn.was_cut |= bool(CUT_NOTICE.search(told) and CUT_NOTICE.search(seen.shown))
        self.words_cut |= bool(WORDS_NOTICE.search(told) and WORDS_NOTICE.search(seen.shown))
        self.large_pastes = [] if self.turn.was_cut else self.large_pastes
        claims = self.pointers_hold, self.snapshots_say_so, self.diffs_end, self.lines_tell_all
        for invariant in (self.words_stay, self.work_stays, self.snapshots_go_first, *claims):
            self.faults += [f"request {self.checked}: {fault}" for fault in invariant(seen)]

    def words_stay(self, seen):
        if self.words - tags(seen.shown) and not self.words_cut:
            yield "some of the user's words are gone, and nobody was told"
        if self.words_cut and len(self.words) * 20 < self.window * 0.25:
            yield "the user's words were cut although they are few"

    def work_stays(self, seen):
        owed = {"edited lines": self.turn.edited, "attachment": self.turn.attached, "failure": self.turn.failure}
        owed["large paste"] = set().union(*(shown for shown, _ in self.large_pastes))
        held = tags(seen.text)
        missing = [name for name, lines in owed.items() if lines - self.gone - held]
        if not self.turn.was_cut:
            yield from (f"the {name} went, and nobody was told" for name in missing)
        elif missing and self.window >= 64_000:
            yield f"{missing} went although there was room"

    def snapshots_go_first(self, seen):
        files = {match[1] for match in FRAME.finditer(seen.shown) if match[2] == "file"}
        head = "\n".join(block.text for block in seen.blocks if block.role == "user")
        outdated = [m[1] for m in FRAME.finditer(head) if m[3].startswith("sed") and "outdated" in m[4]]
        if outdated and (gone := self.files_shown - files):
            yield f"{gone} went before {outdated}"
        self.files_shown = files

    def pointers_hold(self, seen):
        held, frames = tags(seen.text), {match[1]: match for match in FRAME.finditer(seen.shown)}
        for arguments, result in calls_and_results(seen):
            if re.match(r"\[P\d+: shown|\[.*already shown", result) and arguments in self.asked:
                if all(lines - self.gone - held for lines in self.asked[arguments]):
                    yield f"{result[:40]} is said of {arguments}, which is not shown"
        for id, extent in re.findall(r"\[(P\d+): the panel above has (lines [\d, -]+ of \d+)\]", seen.shown):
            first = next(match for match in FRAME.finditer(seen.shown) if match[1] == id)
            if extent not in first[4]:
                yield f"{id} is said to have {extent}"
        for id in re.findall(r"\[(P\d+): (?:shown|the panel) ", seen.shown):
            if id not in frames:
                yield f"{id} is pointed to, and is not there"

    def snapshots_say_so(self, seen):
        named = " ".join(re.findall(r"Now outdated: (.*?)</deck-note>", seen.shown))
        for match in FRAME.finditer(seen.shown):
            id, kind, _, attributes, body = match.groups()
            if kind == "console" and tags(body) & self.gone and "outdated" not in attributes:
                if not re.search(rf"\b{id}\b", named):
                    yield f"{id} shows a line that an edit has replaced, and does not say so"

    def diffs_end(self, seen):
        this_turn = seen.shown.rpartition(self.turn.message)[2]
        if not self.turn.asked_for_diff and re.search(r'<deck-update id=P\d+ git="diff">', this_turn):
            yield "a diff of an earlier turn is still updated"

    def lines_tell_all(self, seen):
        for number, outcome in re.findall(r"\[S\d+\] run_command cat \.\./run(\d+); exit \d → (.*)", seen.shown):
            if self.summaries[int(number)] not in outcome:
                yield f"a test run's line lacks its summary: {outcome}"
        for name, outcome in re.findall(r"\[S\d+\] edit_file (\S+) → Edited P\d+ in 3 places: (.*?in all)", seen.shown):
            spans = re.findall(r"(\d+)(?:-(\d+))?", re.search(r"new text at ([\d, -]+);", outcome)[1])
            told = {n for first, last in spans for n in range(int(first), int(last or first) + 1)}
            if (name, told, int(re.search(r"(\d+) lines in all", outcome)[1])) not in self.multiple_edits:
                yield f"a call's line does not tell its edits: {outcome}"


def calls_and_results(seen):
    """Each call's arguments with its result. Every format lists both in the order of the calls."""
    calls = [call for block in seen.blocks if block.role == "assistant" for call in CALL.findall(block.text)]
    results = [block.text for block in seen.blocks if block.role == "tool"]
    return zip(calls, results, strict=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SESSIONS", "6"))))
def test_what_matters_stays_and_every_claim_is_true(project, home, seed):
    write(home / "config.toml", 'tools = {questions = true, git = true}\npermissions.ask = ["Bash(make *)"]')
    with Server() as server:
        session = Session(seed, project, server)
        for _ in range(5):
            session.play_turn()
            session.between_turns()
        session.rig.close()
    assert session.faults[:5] == []
    assert server.refusals == []
    assert session.checked >= 10
