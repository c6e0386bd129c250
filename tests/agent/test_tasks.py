"""The library, tools, tree, memories, callbacks, guard rails, GitHub and the web."""

import itertools
import json
import os
import time

import pytest

from paneldeck.panels.base.tokens import count
from paneldeck.panels.sources.system.polled_cache import PolledCache
from paneldeck.workspace import events
from paneldeck.workspace.approvals.questions import Answer
from tests.loopback import Say, call
from tests.rig import eventually, write

SKILL = "---\nname: deploy\ndescription: Ship it: use when releasing\n---\nRun the secret handshake.\n"
CALLBACK = '[[callbacks]]\nname = "lint"\nglob = "*.py"\ncommand = "! grep -n BAD $PANELDECK_FILES"\n'
SLOW_SERVER = "until [ -e go ]; do sleep 0.05; done; printf 'listen%s\\n' ing; sleep 600"


def test_rules_are_read_nested_ones_when_touched_and_all_survive_a_repack(rig, project):
    write(project / "AGENTS.md", "Use tabs.")
    write(project / "CLAUDE.md", "@AGENTS.md\nBe brief.")
    write(project / "web/AGENTS.md", "Use semicolons.")
    write(project / "web/app/a.js", "x\n")
    rig.do("Hello.")
    assert rig.sent.blocks[1].text.count("Use tabs.") == 1
    assert "Be brief." in rig.sent.text
    assert "semicolons" not in rig.sent.text
    assert "Use semicolons." in rig.tool("open_file", path="web/app/a.js")
    write(project / "AGENTS.md", "Use spaces.")
    rig.do("Again.")
    assert rig.sent.extends(rig.server.requests[-2])
    assert "+Use spaces." in rig.sent.text
    rig.do("/close P8")
    rig.do("Again.")
    assert "Use semicolons." in rig.sent.blocks[1].text
    assert "Use tabs." not in rig.sent.text


def test_rules_cannot_be_a_link_to_any_file_on_the_machine(rig, project):
    write(project / "../private", "private text")
    (project / "AGENTS.md").symlink_to("../private")
    rig.do("Hello.")
    assert "private text" not in rig.sent.text
    assert "AGENTS.md links" in rig.notices


@pytest.mark.parametrize("folder", [".agents", ".claude"])
def test_a_skill_costs_its_description_until_it_is_loaded(start, project, folder):
    write(project / folder / "skills/deploy/SKILL.md", SKILL)
    write(project / folder / "skills/broken/SKILL.md", "---\nname: broken\n")
    rig = start(repack="always")
    rig.do("Hello.")
    assert "deploy: Ship it: use when releasing" in rig.sent.text
    assert "handshake" not in rig.sent.text
    assert "broken/SKILL.md, line 1" in rig.notices
    rig.turn(call("load_skill", name="deploy"), *(call("run_command", command=f"echo {n}") for n in range(12)))
    assert rig.sent.text.count("handshake") == 1


def test_a_slash_command_takes_arguments(rig, project):
    write(project / ".claude/commands/review.md", "---\ndescription: Review\n---\nReview $1 for $2. All: $ARGUMENTS")
    rig.do('/review a.py "dead $1 code"')
    assert rig.sent.last == 'Review a.py for dead $1 code. All: a.py "dead $1 code"'
    assert "/review" in rig.do("/help")
    assert "Did you mean /review?" in rig.do("/reveiw")


def test_the_planner_really_cannot_write_and_is_kept_across_a_resume(start, project):
    write(project / ".paneldeck/agents/planner.md", "Write anything.")
    rig = start()
    rig.do("Hello.")
    rig.do("/agent planner")
    rig.close()
    rig = start(resume=True)
    assert "read-only" in rig.tool("write_file", path="a", content="x")
    assert "read-only" in rig.tool("run_command", command="touch a")
    assert "exit 0" in rig.tool("run_command", command="ls")
    assert "edit_file" in rig.sent.tools
    assert not (project / "a").exists()
    assert "cleaner" in rig.do("/agent")


def test_the_model_can_ask_for_a_group_unless_the_person_has_switched_it_off(rig):
    rig.do("Hello.")
    assert "open_url" not in rig.sent.tools
    assert "web: on demand" in rig.do("/show P4")
    rig.tool("enable_tools", group="web")
    assert "open_url" in rig.sent.tools
    rig.do("/tools off web")
    assert "switched off" in rig.tool("enable_tools", group="web")
    assert "open_url" not in rig.sent.tools
    assert "not available" in rig.tool("open_url", url=rig.server.root)


@pytest.mark.parametrize("first", ["Hello.", "/plan"])
def test_planning_and_building_keep_the_cached_prefix(start, server, project, first):
    rig = start(format="messages")
    rig.do(first)
    rig.turn(Say("Noted.", thinking="Signed."))
    rig.do("/plan")
    rig.answers.append("once")
    rig.turn(call("write_file", path="early", content="x"), "The plan.", call("write_file", path="late", content="x"))
    assert [(project / name).exists() for name in ("early", "late")] == [False, True]
    assert all(later.extends(earlier) for earlier, later in itertools.pairwise(server.requests))
    assert "You may change files again" in rig.sent.text


def test_tools_that_are_switched_on_late_keep_the_cache_unless_the_model_insists(rig, project, server):
    write(project / "a", "many words in a line\n" * 1_500)
    rig.turn(call("open_file", path="a", start_line=1), call("enable_tools", group="notes"), call("todo", add=["Go"]))
    rig.do("And then?")
    assert '"name": "memory"' in rig.sent.text
    assert all(later.extends(earlier) for earlier, later in itertools.pairwise(server.requests))
    rig.tool("enable_tools", group="notes")
    assert "todo" in rig.sent.tools


def test_the_fixed_prompt_is_small(rig, project):
    rig.do("Hi")
    messages = json.dumps(rig.sent.body["messages"]).replace(str(project), "/home/me/project")
    assert count(json.dumps(rig.sent.body["tools"])) + count(messages) <= 1_500


def test_the_tree_opens_closes_filters_and_flags_an_old_description(start, project):
    for n in range(40):
        write(project / f"big/m{n}.py", "x")
    write(project / "notes.txt", "x")
    rig = start()
    assert "m7.py" not in rig.do("/tree")
    assert "m7.py" in rig.tool("tree", action="open", path="big")
    assert "notes.txt" not in rig.do("/tree filter *.py")
    assert "m7.py" not in rig.do("/tree close big")
    rig.tool("tree", action="describe", path="notes.txt", text="Release notes")
    write(project / "notes.txt", "y")
    assert "Release notes (changed since)" in start().do("/tree")


def test_memories_are_shared_capped_and_load_on_demand(start):
    first = start()
    first.tool("memory", name="db", summary="Postgres 16", body="Port 5433.", importance="critical", labels=["infra"])
    for n in range(80):
        first.do(f"/memory note{n} {'A long remark about something. ' * 5}")
    second = start()
    second.do("Hello.")
    assert "db: Postgres 16 [critical, infra" in second.sent.text
    assert "5433" not in second.sent.text
    assert second.rows()["P6"].tokens < 1_600
    assert "5433" in second.tool("memory", name="db")
    second.do("/memory forget db")
    assert "Postgres" not in first.do("/show P6")


def test_todos_scratchpad_and_logs_are_kept_across_a_resume(start):
    rig = start()
    rig.turn(
        call("todo", add=["Parent"]),
        call("todo", add=["Child"], parent=1, start=[1]),
        call("note", where="scratchpad", text="idea"),
    )
    rig.do("/todo done 2")
    rig.do("/log shipped")
    rig.close()
    rig = start(resume=True)
    assert rig.do("/todo") == "[>] 1. Parent\n  [x] 2. Child"
    assert rig.do("/note") == "idea"
    assert rig.do("/log").endswith(" shipped")
    assert "no todo 9" in rig.do("/todo done 9")


def test_a_failed_callback_is_a_console_that_the_next_run_replaces(start, home):
    write(home / "config.toml", CALLBACK)
    rig = start()
    assert "Callback" not in rig.tool("write_file", path="a.txt", content="BAD")
    assert "1:BAD one" in rig.tool("write_file", path="a.py", content="BAD one\n")
    assert "Callback lint passed." in rig.tool("edit_file", path="a.py", old_text="BAD", new_text="good")
    assert "P10 closed: replaced by a newer run" in rig.notices
    assert "1:BAD one" not in rig.sent.text


def test_a_callback_that_does_not_block_reports_later(start, home, project):
    write(
        home / "config.toml",
        CALLBACK.replace("! grep", "until [ -e go ]; do sleep 0.02; done; ! grep") + "blocking = false\n",
    )
    rig = start()
    rig.tool("write_file", path="a.py", content="BAD\n")
    (project / "go").touch()
    rig.until(lambda: len(rig.of(events.Done)) == 2)
    assert "Callback lint failed" in rig.sent.last
    assert "1:BAD" in rig.sent.last


def test_a_callback_that_the_model_defines_needs_approval(start, project):
    rig = start(approve="edits")
    assert "Refused" in rig.tool("callback", name="c", glob="*", command="touch ran")
    rig.answers.append("once")
    rig.turn(call("callback", name="c", glob="*", command="touch ran"), call("write_file", path="a", content=""))
    assert (project / "ran").exists()
    assert "touch ran" in rig.do("/callback")


def test_a_formatters_work_is_undone_with_the_edit(start, home, project):
    write(home / "config.toml", '[[callbacks]]\nname = "fmt"\nglob = "*"\ncommand = "echo tidy >> a"\n')
    write(project / "a", "old\n")
    rig = start()
    rig.tool("edit_file", path="a", old_text="old", new_text="new")
    rig.do("/undo")
    assert (project / "a").read_text() == "old\n"


def test_a_whole_unattended_session(cli, server, home, project):
    write(home / "config.toml", CALLBACK)
    server.will(
        call("todo", add=["Write it", "Serve it"]),
        call("write_file", path="app.py", content="BAD\n"),
        call("edit_file", path="app.py", old_text="BAD", new_text="good"),
        call("run_command", command=SLOW_SERVER, background=True),
        call("console", id="P10", until="listening", watch=True),
        lambda seen: (project / "go").touch() or "I will wait.",
        lambda seen: call("todo", done=[1]) if "matched: listening" in seen.last else "Not woken.",
        "Half done.",
        lambda seen: call("todo", done=[2]) if "not done" in seen.last else "Not nudged.",
        "All done.",
    )
    ran = cli("-p", "Ship it.", "--approve", "all", "--auto-continue")
    assert (ran.returncode, ran.stdout) == (0, "All done.\n")
    assert "Ended with the session" in ran.stderr
    assert "Callback lint failed" in server.requests[2].last
    assert "passed" in server.requests[3].last


@pytest.mark.parametrize(
    ("limit", "words", "most"),
    [
        ({"max_steps": 3}, "3 steps", 3),
        ({"max_cost": 0.001}, "cost limit", 1),
        ({"max_minutes": 1e-6}, "minutes", 1),
        ({}, "identical results", 9),
    ],
)
def test_guard_rails(start, server, limit, words, most):
    server.otherwise = call("run_command", command="echo same")
    rig = start(format="messages", **limit)
    assert words in rig.do("Go.")
    assert len(server.requests) == most
    assert rig.of(events.Done)[-1].status == "limit"


def test_time_spent_waiting_for_the_person_is_not_the_tasks(start, monkeypatch):
    rig = start(approve="ask", max_minutes=10)

    async def after_an_hour(question):
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 3_600)
        return Answer("once")

    rig.approve = after_an_hour
    assert rig.turn(call("write_file", path="a", content=""), "Written.") == "Written."


def test_polling_that_sees_progress_is_no_repeat(rig):
    rig.turn(*[call("run_command", command="echo x >> log; wc -l log")] * 12)
    assert rig.of(events.Done)[-1].status == "done"


def test_the_model_can_ask_the_person(rig):
    rig.answers.append("Blue")
    assert rig.tool("ask_person", question="Which?", options=["Red", "Blue"]) == "Blue"
    assert rig.questions == [("Which?", ["Red", "Blue"])]


def test_github_panels_come_through_gh_and_refresh(start, tmp_path, monkeypatch):
    write(gh := tmp_path / "bin/gh", f'#!/bin/sh\necho "$@"\ncat {tmp_path}/state\n')
    gh.chmod(0o755)
    write(tmp_path / "state", "pending")
    monkeypatch.setenv("PATH", f"{gh.parent}:{os.environ['PATH']}")
    rig = start()
    rig.session.world.github_answers = PolledCache(0.5)
    assert "issue view 7" in rig.tool("github", subject="issue", number="#7")
    assert "pr checks" in rig.do("/github checks")
    assert "number" in rig.tool("github", subject="pr", number="--web")
    write(tmp_path / "state", "passed")
    rig.until(lambda: "passed" in rig.session.conversation.shown.cards["P9"].panel.content)
    rig.do("Again.")
    assert "+passed" in rig.sent.text


def test_a_web_page_needs_approval_and_has_a_size_limit(start, server):
    html = {"Content-Type": "text/html; charset=iso-8859-1"}
    server.pages["/page"] = (200, html, b"<script>hidden()</script><h1>Caf\xe9</h1><p>Text</p>")
    server.pages["/huge"] = (200, html, b"x" * 3_000_000)
    server.pages["/away"] = (302, {"Location": "http://127.0.0.1:1/"}, b"")
    rig = start(approve="ask")
    assert "Refused" in rig.tool("open_url", url=f"{server.root}/page")
    assert "/page" not in server.asked
    rig.answers.append("always")
    page = rig.tool("open_url", url=f"{server.root}/page")
    assert "# Café" in page
    assert "hidden" not in page
    assert "over the limit" in rig.tool("open_url", url=f"{server.root}/huge")
    assert "Refused" in rig.tool("open_url", url=f"{server.root}/away")
    assert "not an http" in rig.do("/web file:///etc/hostname")


def test_parallel_edits_run_their_callback_once(start, home, project):
    write(home / "config.toml", '[[callbacks]]\nname = "c"\nglob = "*.py"\ncommand = "echo $PANELDECK_FILES >> log"\n')
    start().turn(Say(calls=[("write_file", {"path": name, "content": ""}) for name in ("a.py", "b.py")]))
    assert (project / "log").read_text() == "a.py b.py\n"


def test_an_interrupt_does_not_wait_for_a_silent_site(rig, server):
    server.pages["/silent"] = lambda _: server.closing.wait(60)
    server.will(call("open_url", url=f"{server.root}/silent"))
    rig.submit("Go.")
    rig.until(lambda: "/silent" in server.asked)
    rig.interrupt()
    assert "Interrupted before the answer came" in rig.of(events.Returned)[0].text


def test_a_page_without_text_says_so(rig, server):
    server.pages["/app"] = (200, {"Content-Type": "text/html"}, b"<div id=root></div><script>draw()</script>")
    assert "may need JavaScript" in rig.do(f"/web {server.root}/app")
    assert "P8" not in rig.rows()


def test_a_skill_run_as_a_command_says_where_its_files_are(rig, project):
    write(project / ".claude/skills/deploy/SKILL.md", SKILL)
    rig.do("/deploy")
    assert "handshake" in rig.sent.last
    assert ".claude/skills/deploy" in rig.sent.last


@pytest.mark.parametrize("blocking", ["true", "false"])
def test_a_pass_on_one_file_does_not_hide_a_failure_in_another(start, home, project, blocking):
    gate = "until [ -e go ]; do sleep 0.02; done; " * (blocking == "false")
    write(home / "config.toml", CALLBACK.replace("! grep -n", f"{gate}! grep -H") + f"blocking = {blocking}\n")
    rig = start()
    rig.turn(call("write_file", path="a.py", content="BAD\n"), call("write_file", path="b.py", content="good\n"))
    (project / "go").touch()
    rig.until(lambda: "a.py:BAD" in rig.sent.text)
    assert "Callback lint failed" in rig.notices
    assert "passed" not in rig.sent.text
    assert "Watcher" not in rig.notices


def test_a_history_tells_an_edit_from_its_callback_and_the_person_from_a_notification(start, home, project):
    later = '[[callbacks]]\nname = "slow"\nglob = "*"\nblocking = false\n'
    write(home / "config.toml", CALLBACK + later + 'command = "until [ -e go ]; do sleep 0.02; done; false"\n')
    rig = start()
    rig.do("!echo mine")
    rig.tool("write_file", path="a.py", content="BAD\n")
    (project / "go").touch()
    rig.until(lambda: len(rig.of(events.Done)) == 2)
    rig.do("/compact")
    assert "write_file a.py → Wrote P9: 1 line. Callback lint: exit 1 (P10)." in rig.sent.last
    assert "The user opened P8" in rig.sent.last
    assert "(Callback slow failed. Opened: P11" in rig.sent.last


def test_a_callback_with_a_bad_glob_does_not_end_the_turn(start, home, project):
    write(home / "config.toml", '[[callbacks]]\nname = "c"\nglob = "[z-a]"\ncommand = "true"\n')
    rig = start()
    rig.tool("write_file", path="a", content="x")
    assert (project / "a").exists()
    assert rig.of(events.Done)[-1].status == "done"


def test_a_request_is_in_the_journal_once_and_before_its_reply(rig, server):
    def recorded():
        return len(rig.session.conversation.journal.query("SELECT seq FROM events WHERE type = 'Sent'"))

    def busy(_):
        eventually(recorded)
        return 503, {"retry-after": "0"}, {"error": {"message": "Busy."}}

    rig.turn(busy, "Here.")
    assert (len(server.requests), recorded()) == (2, 1)
