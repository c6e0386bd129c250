"""Any session fits any workable window, with no model call."""

import random

import pytest

from paneldeck.workspace import events
from tests.loopback import Say, Server, call
from tests.rig import Rig, numbered, write

TASK = "Read all sixty files, and remember these very words."


@pytest.mark.parametrize(("told", "real"), [(32_000, 32_000), (8_000, 8_000), (128_000, 32_000)])
def test_sixty_reads_finish(start, server, project, told, real):
    server.window = real
    for n in range(60):
        write(project / f"f{n}.py", "".join(f"x{line} = load({n}, {line})\n" for line in range(200)))
    rig = start(window=told)
    rig.turn(*(call("open_file", path=f"f{n}.py") for n in range(60)), text=TASK)
    assert rig.of(events.Done)[-1].status == "done"
    assert len(server.requests) == 61
    assert all(TASK in seen.text for seen in server.requests)
    for n, seen in enumerate(list(server.requests)[1:]):
        assert f"load({n}, 0)" in seen.text
        assert f"load({n}, 199)" in seen.text
    assert len(server.refusals) == (told != real)


def test_a_refusal_that_names_no_limit_is_still_learnt_from(start, server, project):
    server.window = 12_000
    for n in range(8):
        write(project / f"f{n}", numbered(f"f{n}", 150))
    rig = start(format="responses")
    rig.turn(*(call("open_file", path=f"f{n}") for n in range(8)))
    assert rig.of(events.Done)[-1].status == "done"
    assert len(server.refusals) <= 2


@pytest.mark.parametrize("window", [60_000, 8_000])
def test_a_large_session_resumes_in_a_small_window(start, server, project, window):
    rig = start(window=1_000_000, repack="threshold")
    for n in range(15):
        write(project / f"f{n}", numbered(f"f{n}", 400))
        rig.turn(call("open_file", path=f"f{n}"), "Some prose. " * 100, text=f"Question {n}. " + "Detail. " * 50)
    rig.do("/pin P8 P9")
    assert rig.state.estimate > 90_000
    rig.close()
    server.window = window
    rig = start(resume=True, window=window)
    assert rig.do("Still there?").endswith("Done.")
    assert not server.refusals
    assert "Question 0." in rig.sent.text
    assert {"P8", "P9"} <= rig.rows().keys()
    assert ("cut down" in rig.notices) == (window == 8_000)
    assert "Question 7." in rig.do("/recall question 7.")


def test_a_message_that_cannot_fit_is_refused_once_and_kept(start):
    rig = start(window=8_000)
    rig.do("Hello.")
    told = rig.do(long := "word " * 9_000)
    assert told.count("too large") == 1
    assert "your message" in told
    assert rig.returned == [long]
    assert len(rig.server.requests) == 1
    assert rig.do("A short one.") == "Done."


def test_a_call_larger_than_the_window_does_not_end_the_session(start, server, project):
    server.window = 8_000
    rig = start(window=8_000)
    rig.turn(call("write_file", path="big.py", content=numbered("big", 900)), text=TASK)
    assert rig.of(events.Done)[-1].status == "done"
    assert TASK in rig.sent.text
    assert not server.refusals


def test_many_parallel_reads_are_paged_down_with_a_notice(start, server, project):
    server.window = 16_000
    for n in range(10):
        write(project / f"f{n}", numbered(f"f{n}", 300))
    rig = start(window=16_000)
    rig.turn(Say(calls=[("open_file", {"path": f"f{n}"}) for n in range(10)]))
    assert all(f"f{n}:1." in rig.sent.text for n in range(10))
    assert "cut down" in rig.sent.text


def test_a_long_chat_without_tools_fits(start, server):
    server.window = 8_000
    rig = start(window=8_000)
    for n in range(40):
        rig.turn("An answer. " * 100, text=f"Question {n}. " + "More detail. " * 40)
    assert len(server.requests) == 40
    assert not server.refusals
    assert "Question 0." in rig.sent.text
    assert "Question 38." in rig.sent.text


def test_endless_closing_and_reopening_is_stopped_with_a_reason(rig, project):
    write(project / "a", numbered("a", 50))
    told = rig.turn(
        call("open_file", path="a"), *[call("close_panel", ids=["P8"]), call("reopen_panel", ids=["P8"])] * 20
    )
    assert "closing and reopening the same panels" in told
    assert len(rig.server.requests) < 15


class Walk:
    """Random actions on a session, checking each request as it arrives."""

    def __init__(self, seed, project, server):
        self.random, self.project, self.server = random.Random(seed), project, server
        self.options = {
            "window": self.random.choice([9_000, 16_000, 64_000]),
            "format": ["chat", "messages", "responses"][seed % 3],
        }
        self.rig, self.serial, self.faults, self.previous = Rig(project, server, **self.options), 0, [], None
        for name in "abcde":
            write(project / name, numbered(name, self.random.randrange(5, 200)))

    def catch_up(self):
        for event in self.rig.events:
            if isinstance(event, events.Repacked) or "closed" in getattr(event, "text", ""):
                self.previous = None
            self.faults += [event] if "nexpected" in repr(event) else []
        self.rig.events.clear()

    def checked(self, reply):
        def check(seen):
            self.catch_up()
            state = self.rig.state
            facts = {
                "fits": state.estimate <= state.setup.limits.ceiling and seen.tokens <= self.options["window"],
                "adds up": sum(state.rows.values()) == state.estimate,
                "extends": self.previous is None or seen.extends(self.previous),
                "current": all(self.is_current(card, seen) for card in state.dynamic() if card.panel.kind == "file"),
            }
            self.faults += [name for name, holds in facts.items() if not holds]
            self.previous = seen
            return reply

        return check

    def is_current(self, card, seen):
        if card.standing.outdated:
            return True
        now = (self.project / card.panel.title).read_text().split("\n")
        return all(
            now[n - 1] == line and line.rpartition("# ")[2] in seen.text for n, line in card.panel.numbered.items()
        )

    def a_call(self):
        pick, name = self.random.choice, self.random.choice("abcde")
        self.serial += 1
        path, id, start = self.project / name, f"P{self.random.randrange(8, 16)}", self.random.randrange(1, 60)
        line = pick(path.read_text().splitlines() or ["x"]) if path.exists() else "x"
        return pick(
            [
                ("open_file", {"path": name}),
                ("open_file", {"path": name, "start_line": start, "end_line": start + 30}),
                ("edit_file", {"path": name, "old_text": line, "new_text": f"edited = 1  # e{self.serial}."}),
                ("run_command", {"command": f"seq {self.serial} {pick([20, 900])}"}),
                ("close_panel", {"ids": [id]}),
                ("reopen_panel", {"ids": [id]}),
            ]
        )

    def turn(self):
        steps = [
            Say("Step.", [self.a_call() for _ in range(self.random.randint(1, 3))], "Hm.")
            for _ in range(self.random.randint(0, 5))
        ]
        self.rig.turn(*map(self.checked, [*steps, "Done."]))
        self.server.script.clear()

    def outside_change(self):
        path = self.project / self.random.choice("abcde")
        self.serial += 1
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        at = self.random.randrange(len(lines) + 1)
        lines[at : at + self.random.choice([0, 1, 150])] = [
            numbered(f"o{self.serial}", self.random.choice([1, 3, 150]))
        ]
        write(path, "".join(lines)) if self.random.random() < 0.9 else path.unlink(missing_ok=True)

    def command(self):
        id = f"P{self.random.randrange(8, 16)}"
        self.rig.do(
            self.random.choice(
                [f"/close {id}", f"/reopen {id}", f"/pin {id}", f"/open {self.random.choice('abcde')}:1-20"]
            )
        )

    def interrupt(self):
        self.server.will(self.checked(Say(calls=[("run_command", {"command": "sleep 60"}), self.a_call()])))
        self.catch_up()
        self.rig.submit("Wait.")
        self.rig.until(lambda: self.rig.of(events.Called))
        self.rig.interrupt()

    def resume(self):
        if self.rig.state.turn:
            self.rig.close()
            self.catch_up()
            self.rig = Rig(self.project, self.server, resume=True, **self.options)


@pytest.mark.parametrize("seed", range(9))
def test_every_request_is_paired_fits_adds_up_and_extends_the_last(project, seed):
    with Server() as server:
        walk = Walk(seed, project, server)
        actions = [walk.turn] * 4 + [walk.outside_change] * 3 + [walk.command] * 2 + [walk.interrupt, walk.resume]
        for _ in range(45):
            walk.random.choice(actions)()
        walk.resume()
        walk.rig.close()
    assert not walk.faults
    assert not server.refusals
    assert len(server.requests) > 20
