"""What the wrapper makes of an agent's reads, edits and commands."""

import copy
import re
import sqlite3

import pytest

from paneldeck.workspace.cli import main
from tests.hosts.agent import Wrapped, editing, lines, reading
from tests.rig import PANELDECK, write
from tests.terminal import DOWN, Terminal

KEY = "sk-ant-api03-" + "Zq8xW2mK9vB4nC7j" * 5


@pytest.fixture
def agent(project, server):
    write(project / "a.py", lines("a.py", 120))
    agent = Wrapped(server)
    agent.say("Mend a.py.")
    yield agent
    agent.conversations.close()


@pytest.fixture
def deck(capsys):
    """Provide a function that runs `paneldeck deck`, and returns all that it printed."""

    def run(*arguments, code=0):
        assert main(["deck", *arguments]) == code
        return "".join(capsys.readouterr())

    return run


def test_a_read_numbers_every_fifth_line(agent):
    agent.read("a.py")
    text = agent.look().text
    assert "5\ta.py has this as its line number 5\na.py has this as its line number 6\n" in text


def test_only_the_new_lines_of_an_overlapping_read_are_sent(agent):
    agent.read("a.py", 1, 60)
    agent.read("a.py", 41, 60)
    text = agent.look().text
    assert text.count("line number 50\n") == 1
    assert text.count("line number 90\n") == 1


def test_a_repeated_read_gives_the_text_even_if_the_host_holds_it_back(agent, deck):
    agent.read("a.py")
    agent.look()
    deck("/close", "a.py")
    assert "line number 7\n" not in agent.look().text
    name, arguments, _ = reading("a.py")
    agent.step((name, arguments, "Wasted call — file unchanged since your last Read. Refer to that earlier result."))
    assert "line number 7\n" in agent.look().last


def test_a_change_on_disk_is_corrected_at_the_end(agent, project):
    agent.read("a.py")
    before = agent.look()
    agent.run("ls", "a.py")
    write(project / "a.py", lines("a.py", 120).replace("line number 7\n", "seventh\n"))
    after = agent.look()
    assert after.extends(before)
    assert "<deck-update" in after.last
    assert "as its seventh" in after.last


def test_a_deleted_file_is_called_outdated(agent, project):
    agent.read("a.py")
    agent.run("rm a.py", lambda: (project / "a.py").unlink() or "")
    assert "P8 (a.py) is outdated" in agent.look().last


def test_a_file_that_becomes_a_link_is_not_followed(agent, project, home):
    write(home / "diary", lines("diary", 120))
    agent.read("a.py")
    agent.run("ls", "a.py")
    (project / "a.py").unlink()
    (project / "a.py").symlink_to(home / "diary")
    assert "diary" not in agent.look().text


def test_the_models_own_edits_need_no_correction_and_outlast_a_repack(agent, deck):
    agent.read("a.py")
    agent.step(editing("a.py", "number 7\n", "seventh\n"), editing("a.py", "number 9\n", "ninth\n"))
    assert "<deck-update" not in agent.look().text
    agent.idle(12)
    deck("/clean")
    text = agent.look().text
    assert "line seventh" in text
    assert "number 7\n" not in text


def test_a_read_that_is_not_the_file_on_disk_is_kept_as_it_came(agent):
    name, arguments, _ = reading("a.py")
    agent.step((name, arguments, lines("another machine", 80)))
    assert lines("another machine", 80) in agent.look().text
    assert "could not be matched with a.py" in agent.seen.text


@pytest.mark.parametrize(("on_disk", "is_told"), [("x=1\n", False), ("x = 1\n", True)])
def test_a_new_file_that_a_formatter_changed_at_once_is_called_outdated(agent, project, on_disk, is_told):
    write(project / "b.py", on_disk)
    agent.step(("Write", {"file_path": str(project / "b.py"), "content": "x=1\n"}, "Created."))
    assert ("b.py has changed on disk" in agent.look().text) == is_told


def test_the_model_is_told_that_a_tag_in_a_file_is_shown_escaped(agent, project):
    write(project / "b.py", "<deck-panel>\n")
    agent.read("b.py")
    assert "a backslash was added" in agent.look().text


NOTICE = "Note: /x/b.py changed on disk since you last read it. Here are the changes:\n1\tnew line\n2\t\n...\n9\tend"


@pytest.mark.parametrize(
    ("said", "notice", "stays"),
    [("Go.", NOTICE, False), ("Go.", f"{NOTICE}\n\nPlan mode is on.", True), ("/x/b.py has: old line", NOTICE, True)],
)
def test_a_notice_of_a_change_folds_unless_it_is_still_needed(agent, deck, said, notice, stays):
    agent.answer()
    agent.say(said)
    agent.idle(1)
    agent.say(notice, role="system")
    agent.idle(14)
    deck("/clean")
    assert ({"role": "system", "content": notice} in agent.look().body["messages"]) == stays


def test_a_skill_that_is_loaded_by_a_read_stays(project, server, deck):
    skill = project / "skills" / "tidy" / "SKILL.md"
    write(skill, lines("the skill", 60))
    agent = Wrapped(server, "chat")
    agent.messages[0]["content"] += f" Skills: {skill}"
    agent.say("Tidy up.")
    agent.step(("read", {"path": str(skill)}, skill.read_text()))
    for _ in range(4):
        agent.idle(10)
        agent.answer()
        agent.say("Go on.")
    deck("/clean")
    assert lines("the skill", 60) in agent.look().text
    agent.conversations.close()


def test_a_long_output_is_capped_and_the_stub_says_how_to_get_it(agent, deck):
    agent.run("make", lines("make", 700))
    text = agent.look().text
    command = f"paneldeck deck /show P8 --session {agent.packed.conversation}"
    assert "line number 350\n" not in text
    assert command in text
    printed = deck(*command.split()[2:])
    assert lines("make", 700) in printed
    agent.run(command, printed)
    assert "line number 350\n" in agent.look().text


@pytest.mark.parametrize("format", ["chat", "anthropic"])
def test_a_long_session_stays_in_the_window_with_its_signed_reasoning(project, server, format):
    server.window = 20_000
    agent = Wrapped(server, format, window=20_000)
    agent.thinking = "Let me think."
    for turn in range(4):
        agent.say(f"Message {turn}.")
        agent.say(f"Rule {turn}.", role="system")
        for number in range(5):
            write(project / f"{turn}{number}.py", lines("file", 100))
            agent.read(f"{turn}{number}.py")
        agent.edit(f"{turn}4.py", "number 7\n", "seventh\n")
        agent.answer()
        agent.restart()
    assert agent.seen.text.count("Message ") == 4
    assert agent.seen.text.count("Rule ") == 4
    assert "<deck-panel" in agent.seen.blocks[2].text  # a repack has put panels at the head
    agent.conversations.close()


def test_the_reported_saving_is_near_the_true_one(project, server):
    def bill(agent):
        server.requests.clear()
        server.forget()
        for turn in range(6):
            agent.say(f"Message {turn}.")
            for number in range(10):
                agent.run(f"make {turn} {number}", lines("make", 100))
            agent.answer()
        return sum(seen.cached * 0.3 + (seen.tokens - seen.cached) * 3.75 for seen in server.requests) / 1e6

    alone = Wrapped(server)
    alone.pack = lambda body: body
    alone.record = lambda usage: None
    wrapped = Wrapped(server)
    unwrapped_bill = bill(alone)
    saved = unwrapped_bill - bill(wrapped)
    reported = re.search(r"Saved, .*?\$([\d.]+),", wrapped.conversations.summary()[-1])
    assert saved > unwrapped_bill / 5
    assert float(reported[1]) == pytest.approx(saved, abs=unwrapped_bill / 20)
    wrapped.conversations.close()


def test_a_later_run_extends_the_same_prefix(agent, deck):
    agent.read("a.py")
    agent.run("make", lines("make", 100))
    agent.look()
    deck("/close", "P9")
    agent.answer()
    before = agent.seen
    agent.restart()
    agent.say("Go on.")
    assert agent.look().extends(before)


def test_a_rewind_a_subagent_and_a_summary_leave_the_prefix_alone(agent):
    agent.read("a.py")
    main_line = copy.deepcopy(agent.messages)
    before = agent.look()
    agent.run("make", lines("make", 100))
    agent.say("Summarise all of this.")
    assert agent.look().extends(before)
    agent.messages = [{"role": "user", "content": "You are a sub-agent."}]
    agent.read("a.py")
    assert "line number 7\n" in agent.look().text
    agent.messages = main_line
    agent.run("ls", "a.py")
    after = agent.look()
    assert after.extends(before)
    assert "make has" not in after.text


def test_a_history_that_is_first_seen_late_goes_out_as_it_came(agent, home, deck):
    agent.read("a.py")
    agent.run("make", lines("make", 700))
    agent.answer()
    deck("/delete", agent.packed.conversation)
    agent.say("Go on.")
    assert agent.look().body["messages"][:6] == agent.body()["messages"][:6]


def test_a_secret_reaches_the_provider_as_the_host_sent_it_and_is_never_stored(agent, project, home, deck):
    write(project / "keys.py", f'KEY = "{KEY}"\n' + lines("keys", 60))
    agent.read("keys.py")
    agent.run(f"echo {KEY}", f"{KEY}\n" + lines("echo", 60))
    agent.answer(f"It is {KEY}.")
    agent.say(f"Use {KEY}.")
    before = agent.look()
    agent.restart()
    assert agent.look().body == before.body
    assert before.text.count(KEY) == str(agent.body()).count(KEY) + 1  # the command is in a panel's title too
    assert "[secret:" not in before.text
    (journal,) = home.glob("state/projects/*/wrapped/*.db")
    assert journal.stat().st_mode & 0o077 == 0
    for id in ("P8", "P9", "T1", "T2", "S2"):
        assert KEY[20:60] not in deck("/show", id)
    with sqlite3.connect(journal) as connection:
        assert KEY[20:60] not in str(list(connection.execute("SELECT * FROM events, about")))


def test_a_reason_for_a_refusal_is_kept_as_the_persons_words(agent, deck):
    agent.run("rm -r build", "x")
    refusal = "The user doesn't want to proceed with this tool use. To tell you how, the user said:\nKeep the build."
    agent.messages[-1]["content"][0] |= {"content": refusal, "is_error": True}
    agent.idle(40)
    deck("/clean")
    seen = agent.look()
    assert not any("rm -r" in block.text for block in seen.blocks if block.role == "assistant")
    assert "Keep the build." in seen.text


def test_deck_lists_closes_reopens_and_pins(agent, deck):
    agent.read("a.py")
    agent.run("make", lines("make", 100))
    agent.look()
    assert "file a.py" in deck()
    assert "Closed P8, P9." in deck("/close", "all")
    assert "its text is gone from here" in agent.look().text
    assert "P9" in deck("/recall", "make", "number", "17")
    deck("/reopen", "P9")
    deck("/pin", "P9")
    assert lines("make", 100) in agent.look().text
    assert "[pinned]" in deck("/panels")
    assert "Bill: 5 requests" in deck("/stats")


def test_deck_shows_a_closed_file_as_it_is_now(agent, deck, project, monkeypatch):
    agent.read("a.py")
    agent.look()
    deck("/close", "P8")
    agent.look()
    write(project / "a.py", lines("a.py", 120).replace("line number 7\n", "seventh\n"))
    (project / "below").mkdir()
    monkeypatch.chdir(project / "below")
    assert "as its seventh" in deck("/show", "P8")
    (project / "a.py").unlink()
    assert "as it was last seen" in deck("/show", "P8")


def test_the_wrapped_model_cannot_undo_the_persons_pin_or_delete(agent, deck, monkeypatch):
    agent.read("a.py")
    agent.look()
    deck("/pin", "P8")
    monkeypatch.setenv("PANELDECK_WRAPPED", "1")
    assert "pinned by the user" in deck("/close", "P8", code=1)
    assert "Only the user" in deck("/delete", agent.packed.conversation, code=1)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["/show", "P99"], 1, "There is no panel P99"),
        (["/close", "T1"], 1, "T1 is not a panel"),
        (["/close", "b.py"], 1, "No open panel matches b.py"),
        (["/show"], 64, "/show ID"),
        (["/shew", "P8"], 64, "no command '/shew'"),
        (["/panels", "--session", "nope"], 1, "no conversation nope"),
    ],
)
def test_deck_names_the_cause(agent, deck, arguments, code, cause):
    agent.look()
    assert cause in deck(*arguments, code=code)


def test_the_screen_follows_the_conversation_and_closes_a_panel(agent):
    with Terminal([PANELDECK, "deck"]) as terminal:
        terminal.wait("No agent has been wrapped")
        agent.read("a.py")
        agent.look()
        terminal.wait("file a.py")
        terminal.type(DOWN + "x")
        terminal.wait("Closed P8")
    assert "line number 7\n" not in agent.look().text


def test_deck_says_how_to_begin(project, deck):
    assert "paneldeck wrap COMMAND" in deck("/panels", code=1)
