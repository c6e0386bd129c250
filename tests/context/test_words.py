"""The user's words stay, however they came."""

import pytest

from paneldeck.panels import paste_chips
from paneldeck.workspace import events
from paneldeck.workspace.approvals.questions import Answer
from tests.context.test_repack import chatter
from tests.loopback import Say, call
from tests.rig import numbered, stored_text, write

RULE = "That target points at production. Use the staging one, and whatever you do, never touch the table ORDERS."


def pasted(rig, text):
    rig.line.keep_paste(text)
    return paste_chips.chip_for(text)


def long_work(steps=30):
    """Enough prose to push whatever came before it out of the histories."""
    return [Say("Some prose. " * 150, step.calls) for step in chatter(steps)]


def test_a_paste_is_part_of_its_message_and_outlasts_the_histories(start):
    rig, task = start(repack="always"), numbered("task", 21)
    rig.turn(*long_work(), text=f"Do this: {pasted(rig, task)}Thanks.")
    rig.turn(*long_work())
    assert rig.server.requests[0].last == f"Do this: {task}Thanks."
    assert all(task in seen.text for seen in rig.server.requests)


def test_a_large_paste_stays_for_two_turns_and_leaves_its_first_and_last_lines(start):
    rig = start(repack="always")
    rig.turn(*chatter(12), text=f"Why? {pasted(rig, numbered('log', 400))}")
    rig.turn(*chatter(12, 20))
    assert all("log:200." in seen.text for seen in rig.server.requests)
    rig.turn()
    assert "log:200." not in rig.sent.text
    assert "Why? value_1 " in rig.sent.text
    assert "the whole paste is panel P8 …]" in rig.sent.text
    assert "log:400." in rig.sent.text
    assert "log:200." in rig.tool("reopen_panel", ids=["P8"])


def test_pastes_that_cannot_fit_together_become_panels(start):
    rig = start(window=16_000)
    told = rig.do(" and ".join(pasted(rig, numbered(name, 190)) for name in "abcd") + "Compare them.")
    assert "cannot fit whole" in told
    assert told.endswith("Done.")
    assert "Compare them." in rig.sent.text
    assert all(f"{name}:190." in rig.sent.text for name in "abcd")


@pytest.mark.parametrize("arguments", [["-p", "Why did it fail?"], ["-p", "-"], ["-p", "/why"]])
def test_piped_text_that_cannot_fit_is_a_panel_that_can_be_searched(cli, server, project, arguments):
    write(project / ".claude/commands/why.md", "Why did it fail? $ARGUMENTS")
    server.window = 16_000
    server.will(call("page_panel", id="P8", find="value_1500 "))
    ran = cli(
        *arguments, "--window", "16000", stdin="Why did it fail?\n" * (arguments[1] == "-") + numbered("log", 3_000)
    )
    assert ran.returncode == 0
    assert "cannot fit whole" in ran.stderr
    assert "Why did it fail?" in server.requests[0].text
    assert "log:3000." in server.requests[0].text
    assert "log:1500." in server.requests[1].last


def test_piped_text_that_only_the_provider_finds_too_large_is_a_panel_too(cli, server):
    server.window = 32_000
    ran = cli("-p", "Sum up.", "--window", "32000", stdin="Internationalization notwithstanding.\n" * 3_400)
    assert ran.returncode == 0
    assert len(server.refusals) == 1
    assert "the whole paste is panel P8" in server.requests[-1].text


def test_piped_text_that_fits_stays_in_the_message(cli, server):
    cli("-p", "Why?", "--window", "64000", stdin=numbered("log", 1_000))
    assert server.requests[0].last == f"Why?\n\n{numbered('log', 1_000).rstrip()}"


def test_a_refusals_reason_and_an_answer_stay_whole_with_what_they_answered(start):
    rig = start(approve="ask", repack="always", allow_commands=["echo"])
    rig.answers.extend([Answer("no", RULE), "The second, but in whole cents."])
    asking = call("ask_person", question="Which database?", options=["SQLite", "Postgres"])
    rig.turn(call("run_command", command="make migrate"), asking, *long_work())
    assert "[S1] run_command make migrate → refused\n" in rig.server.requests[13].text
    assert f"[S1] User: (refusing run_command make migrate) {RULE}" in rig.sent.text
    assert "(asked: Which database? Options: SQLite; Postgres) The second, but in whole cents." in rig.sent.text


def test_a_refusal_that_is_not_the_persons_is_not_kept_as_their_words(cli, server):
    server.will(call("run_command", command="make migrate"))
    cli("-p", "Go.")
    assert "nobody is here" in server.requests[-1].last
    assert "(refusing" not in stored_text()


def test_what_the_person_tells_a_sub_agent_reaches_the_parent_and_stays(start):
    rig = start(approve="ask", repack="always", allow_commands=["echo"])
    rig.answers.append(Answer("no", RULE))
    child = [call("run_command", command="make migrate"), "I could not."]
    rig.turn(call("delegate", task="Migrate.", agent="default"), *child, *long_work())
    assert RULE in rig.sent.text


def test_the_reason_for_refusing_a_sub_agent_stays(start):
    rig = start(repack="always", permissions={"ask": ["Task"]})
    rig.answers.append(Answer("no", RULE))
    rig.turn(call("delegate", task="Migrate.", agent="default"), *long_work())
    assert f") {RULE}" in rig.sent.text


def test_the_model_cannot_close_the_persons_words(rig):
    rig.turn(*chatter(12), text=RULE)
    rig.turn(*chatter(12, 20))
    rig.do("/clean")
    rig.tool("close_panel", ids=["P8"])
    rig.do("/clean")
    assert "holds the user's words" in rig.tool("close_panel", ids=["P9"])
    assert RULE in rig.sent.text
    assert "Prose 0." not in rig.sent.text


def test_when_words_must_go_a_long_paste_is_cut_before_a_short_rule_and_both_are_told(start):
    rig = start(window=16_000)
    rig.do(RULE)
    for name in "abcde":
        rig.do(pasted(rig, numbered(name, 190)))
    assert "The user's words in T2" in rig.notices
    assert "The user's words in T2" in rig.sent.text
    assert RULE in rig.sent.text
    assert "reopen_panel T2 has all of it" in rig.sent.text
    assert "a:95." in rig.tool("page_panel", id="T2", find="value_95 ")


def test_an_attachment_stays_for_its_whole_task_even_past_a_message_that_interrupts_it(start, project):
    write(project / "SPEC.md", numbered("spec", 40))
    rig = start(repack="always", max_steps=35)
    rig.turn(*chatter(35), text="Implement @SPEC.md")
    assert rig.of(events.Done)[-1].status == "limit"
    rig.turn(*chatter(3, 40), text="Go on, but use tabs.")
    assert all("spec:40." in seen.text for seen in rig.server.requests)
    rig.turn(text="Now something else.")
    assert "spec:40." not in rig.sent.text


def test_clean_names_the_turn_that_stands_in_its_way_and_cuts_none_of_it(rig):
    rig.do("Why did it fail?\n" + numbered("log", 1_000))
    rig.do("Thanks.")
    heading, first, *_, advice = rig.do("/clean 10k").split("\n")
    assert heading.startswith("Nothing was changed")
    assert "T1 Why did it fail?" in first
    assert advice.startswith("To get there: /close T1.")
    rig.do("/close T1")
    assert "Repacked" in rig.do("/clean 10k")
