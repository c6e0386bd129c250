"""When a repack happens, what it keeps, and how anything comes back."""

import sqlite3
import threading

import pytest

from paneldeck.panels.base.tokens import count
from paneldeck.workspace import events
from tests.loopback import Fail, Say, call
from tests.rig import numbered, write


def chatter(steps, start=0):
    return [Say(f"Prose {n}.", [("run_command", {"command": f"echo step {n}"})]) for n in range(start, start + steps)]


def bulky(name):
    return call("run_command", command=f"seq -f '{name} line %g of a long listing' 1 300")


def test_a_close_near_the_end_takes_effect_on_the_next_request(rig, project):
    write(project / "a.py", numbered("a", 200))
    rig.turn(call("open_file", path="a.py"), call("close_panel", ids=["P8"], note="only constants"))
    assert "a:1." not in rig.sent.text
    assert "your note: only constants" in rig.sent.shown


def test_a_close_that_would_cost_more_than_it_frees_waits_and_is_still_counted(rig, project):
    write(project / "a.py", numbered("a", 30))
    rig.turn(call("open_file", path="a.py"), bulky("x"), call("close_panel", ids=["P8"]))
    assert "a:1." in rig.sent.text
    assert rig.rows()["P8"].state == "closing"
    assert rig.rows()["P8"].tokens > 300
    assert "Closed P8" in rig.do("/clean")


def test_the_person_sees_the_price_of_a_close_before_paying_it(rig, project):
    write(project / "a.py", numbered("a", 200))
    rig.tool("open_file", path="a.py")
    forecast = rig.do("/preview P8")
    assert "P8" in rig.rows()
    before = rig.state.estimate
    rig.do("/close P8")
    done = rig.of(events.Repacked)[-1]
    assert forecast.startswith(f"Closing frees {before - rig.state.estimate:,} tokens and re-bills {done.rebilled:,}.")


def test_old_steps_fold_into_a_history_that_keeps_the_words_and_can_come_back(start):
    rig = start(repack="threshold")
    rig.turn(bulky("first"), *chatter(14), text="Keep these exact words.")
    rig.do("Next.")
    rig.do("/clean")
    history = rig.do("/show P9")
    assert "Keep these exact words." in history
    assert "Prose 3." in history
    assert "Prose 4." not in history
    assert "→ P8" in history
    assert "P8" not in rig.rows()
    rig.do("/close P9")
    assert "Keep these exact words." not in rig.do("/prompt")
    assert "Keep these exact words." in rig.tool("reopen_panel", ids=["P9"])
    assert "step 2" in rig.tool("reopen_panel", ids=["S4"])


def test_the_message_in_hand_stays_in_the_conversation_once(start):
    rig = start(repack="always")
    rig.turn(*chatter(13), text="The task.")
    assert rig.sent.text.count("The task.") == 1
    assert "[S1] run_command" in rig.sent.text
    rig.turn(*chatter(13, 20))
    assert rig.sent.text.count("The task.") == 1
    assert "[T1] User: The task." in rig.sent.text


def test_a_file_read_this_turn_outlasts_a_command_and_a_pin_outlasts_both(start, project):
    rig = start(repack="always")
    for name in "ab":
        write(project / name, numbered(name, 20))
    rig.turn(
        call("open_file", path="a"),
        call("open_file", path="b"),
        call("deck", action="pin", ids=["P9"]),
        bulky("x"),
        *chatter(12),
    )
    assert {"P8", "P9"} <= rig.rows().keys()
    assert "P10" not in rig.rows()
    rig.do("A new turn.")
    assert "P8" not in rig.rows()
    assert "P9" in rig.rows()


@pytest.mark.parametrize(("mode", "least", "most"), [("auto", 1, 4), ("threshold", 0, 0), ("always", 40, 41)])
def test_repack_modes(start, mode, least, most):
    rig = start(repack=mode)
    rig.turn(*(bulky(f"n{n}") for n in range(8)), *chatter(32))
    assert least <= len(rig.of(events.Repacked)) <= most


def test_a_model_that_signs_its_reasoning_is_not_cut_off_to_save_money(start):
    rig = start(format="messages")
    steps = [*(bulky(f"n{n}") for n in range(8)), *chatter(32)]
    rig.turn(*(Say(step.text, step.calls, "Hm.") for step in steps))
    assert not rig.of(events.Repacked)
    rig.do("Next.")
    assert [event.cause for event in rig.of(events.Repacked)] == ["it pays"]


def test_an_expired_cache_makes_a_repack_free(rig, monkeypatch):
    rig.turn(bulky("x"), *chatter(11))
    assert not rig.of(events.Repacked)
    monkeypatch.setattr(type(rig.session.models.model), "cache_seconds", 0)
    rig.do("Later.")
    assert rig.of(events.Repacked)[0].cause == "cache expired"
    assert "last miss: the cache had expired" in rig.do("/stats")


def test_at_the_threshold_it_goes_well_below(start):
    rig = start(window=200_000, threshold=20_000, repack="threshold")
    rig.turn(*(bulky(f"n{n}") for n in range(12)))
    assert {event.cause for event in rig.of(events.Repacked)} == {"threshold"}
    assert all(event.after < 14_000 for event in rig.of(events.Repacked))
    assert max(seen.tokens for seen in rig.server.requests) < 20_500


def test_the_person_can_close_one_turn_and_get_it_back(rig):
    rig.turn("About otters.", text="First question.")
    rig.turn("About kites.", text="Second question.")
    rig.do("/close T1")
    assert "otters" not in rig.do("/prompt")
    assert "kites" in rig.do("/prompt")
    rig.do("/reopen")
    assert "otters" in rig.do("/prompt")


def test_recall_returns_output_as_it_was_and_a_file_as_it_is(rig, project):
    write(project / "a.py", "heron = 1\n")
    rig.turn(
        call("open_file", path="a.py"),
        call("run_command", command="echo ran >> log; seq 1 9000; echo ibis; seq 1 9000"),
    )
    rig.do("/close P8 P9")
    write(project / "a.py", "heron = 2\n")
    assert "P9 console" in rig.tool("recall", words="IBIS")
    assert "P8 file" in rig.do("/recall heron")
    result = rig.tool("reopen_panel", ids=["P8", "P9"])
    assert "heron = 2" in result
    assert "9000" in result
    assert (project / "log").read_text() == "ran\n"


@pytest.mark.parametrize("words", ['"', "a AND NOT", "x* (y", "日本", "col:umn", "'; DROP TABLE said"])
def test_recall_takes_any_words_as_text(rig, words):
    rig.do(f"Remember {words} please")
    assert "T1 the user" in rig.do(f"/recall {words}")


def test_closing_a_history_can_save_a_log_and_a_memory(rig):
    rig.turn(*chatter(12))
    rig.do("/clean")
    rig.tool("close_panel", ids=["P8"], log="echo works", memory="The shell is bash")
    assert "echo works" in rig.do("/show logs")
    assert "The shell is bash" in rig.do("/show P6")


def test_asked_to_clean_up_the_model_has_the_figures_and_the_meter_drops(start, project):
    write(project / "a.py", numbered("a", 300))
    rig = start(format="messages")
    rig.turn(Say("", [("open_file", {"path": "a.py"})], "Hm."), Say("Read.", thinking="Hm."))
    before = rig.state.estimate
    rig.turn(
        call("deck", action="stats"), Say(calls=[("close_panel", {"ids": ["P8"]}), ("deck", {"action": "repack"})])
    )
    assert "file a.py" in rig.server.requests[-2].last
    assert "freed" in rig.sent.last
    assert rig.state.estimate < before - 3_500


def test_a_note_on_usage_comes_only_when_the_picture_has_changed(start):
    rig = start(window=64_000, repack="threshold")
    rig.turn(*chatter(5), *(bulky(f"n{n}") for n in range(6)))
    assert 1 <= rig.sent.text.count("Largest idle panels") <= 2


def talk(rig):
    rig.turn("Many words. " * 200, text="Build the kite.")
    rig.turn("More words. " * 200)


def test_compact_replaces_histories_reversibly(rig):
    talk(rig)
    assert "freed" in rig.turn("Kite built.", text="/compact the kite")
    assert "tools" not in rig.sent.body
    assert "Focus on: the kite" in rig.sent.last
    assert "Kite built." in rig.do("/prompt")
    assert "Many words" not in rig.do("/prompt")
    assert "Last reported input: unknown" in rig.do("/stats")
    rig.do("/compact undo")
    assert "Many words" in rig.do("/prompt")
    assert "Kite built." not in rig.do("/prompt")


@pytest.mark.parametrize(
    ("reply", "word"),
    [(Fail(400), "failed"), (" ", "empty"), (Say("Half", stop="length"), "cut off"), ("long " * 3_000, "larger")],
    ids=["failed", "empty", "cut", "larger"],
)
def test_a_bad_summary_changes_nothing(rig, reply, word):
    talk(rig)
    before = rig.do("/prompt")
    told = rig.turn(reply, text="/compact")
    assert word in told
    assert "nothing has changed" in told
    assert rig.do("/prompt") == before
    assert rig.state.ledger.compactions == 0


def test_handoff_starts_afresh_from_a_summary_the_todos_and_the_pins(rig, project):
    write(project / "a.py", "pinned_text\n")
    rig.do("/open a.py")
    rig.do("/todo Fly it")
    talk(rig)
    old = rig.session.conversation.journal.id
    rig.turn("Kite built.", text="/handoff")
    rig.do("/todo Land it")
    assert rig.session.conversation.journal.title == f"(handed off from {old})"
    rig.do("Go.")
    assert rig.session.conversation.journal.id != old
    assert "Many words" not in rig.sent.text
    assert all(text in rig.sent.text for text in ("Kite built.", "Fly it", "pinned_text"))


def test_55_compactions_leave_50_records_across_a_resume(start):
    rig = start()
    rig.do("Hello.")
    for _ in range(55):
        rig.do("/clean")
    rig.close()
    ledger = start(resume=True).state.ledger
    assert (ledger.compactions, len(ledger.records), ledger.last_input) == (55, 50, None)


def test_a_record_that_cannot_be_saved_is_reported(rig):
    rig.do("Hello.")
    with sqlite3.connect(rig.session.conversation.journal.path) as other:
        other.execute(
            "CREATE TRIGGER t BEFORE INSERT ON events WHEN new.type = 'Compacted' BEGIN SELECT raise(ABORT, 'no'); END"
        )
    told = rig.do("/clean")
    assert "record was not saved" in told
    assert "Repacked" in told


def test_statistics_show_what_each_element_has_cost(start, project):
    write(project / "a.py", numbered("a", 200))
    rig = start(format="messages")
    rig.turn(call("open_file", path="a.py"), *chatter(3))
    rows = rig.rows()
    assert rows["P8"].cost > rows["P4"].cost > 0
    assert sum(row.cost for row in rows.values()) == pytest.approx(
        rig.state.ledger.cost - rig.state.ledger.output * 1e-5
    )
    assert "of input read from it; last miss: first request" in rig.do("/stats")


def test_handoff_keeps_the_persons_choices_names_what_ends_and_takes_a_message_typed_meanwhile(rig, project):
    write(project / ".agents/skills/deploy/SKILL.md", "Ship it.\nRun the handshake.")
    for line in ("Hello.", "/skill deploy", "/tools off git", "/timer 600 stretch", "/log shipped", "!sleep 600 &"):
        rig.do(line)
    rig.server.will(Say("Kite built.", hold=(hold := threading.Event())))
    rig.submit("/handoff")
    rig.until(lambda: len(rig.server.requests) == 2)
    rig.submit("And next?")
    hold.set()
    rig.run(rig.controller.wait_until_idle())
    since = rig.events[rig.events.index(rig.of(events.Started)[-1]) :]
    assert events.Notice("Ended with the session: sleep 600") in since
    assert rig.sent.last == "And next?"
    assert "git" not in rig.sent.tools
    assert all(text in rig.sent.text for text in ("Kite built.", "handshake", "timer: stretch", "shipped"))


def test_an_interrupt_stops_a_summary_although_a_message_waits_behind_it(rig):
    talk(rig)
    rig.server.will(Say("Kite built.", hold=rig.server.closing))
    rig.submit("/compact")
    rig.until(lambda: not rig.server.script)
    rig.submit("And next?")
    rig.interrupt()
    assert "/compact was stopped" in rig.notices
    assert rig.returned == ["And next?"]
    assert rig.state.ledger.compactions == 0


def test_a_summary_that_frees_nothing_is_not_called_too_large(rig):
    rig.turn(call("write_file", path="a", content="x\n" * 300))
    assert "would free nothing" in rig.turn("S.", text="/compact")


def test_a_summary_that_is_no_smaller_with_its_heading_changes_nothing(rig):
    rig.turn(bulky("x"), *chatter(10))
    rig.turn(" ", text="/compact")
    record = rig.sent.last.partition("\n")[2].rpartition("\n</deck-panel>")[0]
    told = rig.turn(" word" * (count(record) - 3), text="/compact")
    assert "nothing has changed" in told
    assert rig.state.ledger.compactions == 0
