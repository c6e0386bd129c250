"""Commands always return, and background processes are consoles."""

import contextlib
import os
import resource
import sys
import time

import pytest

from paneldeck.panels.sources.processes import process_tree
from paneldeck.panels.sources.system import launcher
from paneldeck.tools import shell
from paneldeck.workspace import Problem, events
from paneldeck.workspace.engine.changes import Answered
from paneldeck.workspace.store.replay import past_events
from tests.loopback import Say, call
from tests.rig import alive, eventually, write

SERVER = "echo $$ > pid; while read line; do echo got $line; done"


def pid_in(project):
    return eventually(lambda: (project / "pid").exists() and (project / "pid").read_text())


@pytest.mark.parametrize(
    "command",
    [
        "sleep 600 & echo started",
        "cat",
        "read secret < /dev/tty",
        "git log",
        "git -c user.name=a -c user.email=a@example.org commit --allow-empty",
        f"{sys.executable} -c 'import getpass; getpass.getpass()'",
    ],
)
def test_nothing_waits_for_the_keyboard_or_a_held_pipe(rig, repository, command):
    result = rig.tool("run_command", command=command, timeout=60)
    assert "exit " in result
    assert "timed out" not in result


def test_a_time_out_ends_the_whole_group_and_keeps_the_output(rig, project):
    result = rig.tool("run_command", command="echo early; (trap '' TERM; sleep 600) & echo $! > pid; wait", timeout=3)
    assert "early" in result
    assert "timed out" in result
    eventually(lambda: not alive((project / "pid").read_text()))


def test_an_interrupt_stops_the_turn_and_not_the_session(rig, project):
    calls = [
        ("run_command", {"command": "echo early; echo $$ > pid; sleep 600"}),
        ("write_file", {"path": "b", "content": ""}),
    ]
    rig.server.will(Say(calls=calls))
    rig.submit("Go.")
    rig.until(lambda: (project / "pid").exists() and (project / "pid").read_text())
    rig.interrupt()
    assert not alive((project / "pid").read_text())
    assert not (project / "b").exists()
    assert rig.do("Again.") == "Done."
    assert "early\n[interrupted]" in rig.sent.text
    assert "Not run" in rig.sent.text


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("head -c 24000000 /dev/zero | tr '\\0' x", "left out"),
        ("yes", "timed out"),
        ("head -c 3000000 /dev/zero", "binary output"),
        ("head -c 300000 /dev/urandom", "binary output"),
        ("for n in $(seq 3000); do printf '\\r\\033[32m%s%%' $n; done", "3000%\n[exit 0]"),
    ],
)
def test_any_output_stays_bounded(rig, command, words):
    result = rig.tool("run_command", command=command, timeout=1 if command == "yes" else 60)
    assert words in result
    assert len(result) < 12_300
    assert "\x1b" not in result
    assert sum(path.stat().st_size for path in rig.session.conversation.journal.path.parent.iterdir()) < 2_000_000


def test_a_background_process_takes_keys_and_ends_when_its_panel_is_closed(rig, project):
    assert "running" in rig.tool("run_command", command=SERVER, background=True)
    assert "Matched: got hello" in rig.tool("console", id="P8", keys="hello\n", until="got h.*")
    rig.do("/send P8 again")
    rig.until(lambda: "got again" in rig.session.conversation.shown.cards["P8"].panel.content)
    rig.tool("close_panel", ids=["P8"])
    assert not alive((project / "pid").read_text())


def test_waiting_for_an_exit(rig):
    rig.tool("run_command", command="read line; exit 4", background=True)
    assert "ended: exit 4" in rig.tool("console", id="P8", keys="\n", until="")


def test_policy_collapses_a_running_console_and_never_ends_it(rig, project):
    rig.tool("run_command", command=f"seq 900; {SERVER}", background=True)
    pid = pid_in(project)
    rig.turn(*(call("run_command", command=f"echo {n}") for n in range(11)))
    rig.do("/clean")
    assert rig.rows()["P8"].tokens < 250
    assert alive(pid)


def test_no_process_outlives_the_session_and_a_lost_one_takes_its_watcher(start, project):
    rig = start()
    rig.turn(call("run_command", command=SERVER, background=True), call("console", id="P8", until="never", watch=True))
    pid = pid_in(project)
    rig.close()
    assert "Ended with the session" in rig.notices
    assert not alive(pid)
    rig = start(resume=True)
    rig.do("Hello.")
    assert "P8 closed: process lost" in rig.notices
    assert "Watcher on P8 closed" in rig.notices
    assert not rig.state.cards["P7"].panel.alarms
    assert [event.text[:9] for event in past_events(rig.session.conversation.journal) if event.type == "notice"] == [
        "Watcher o",
        "P8 closed",
    ]


def test_a_watcher_wakes_an_idle_agent(rig, project):
    rig.do("!until [ -e go ]; do sleep 0.05; done; printf 'listen%s\\n' ing; sleep 600 &")
    rig.turn(call("console", id="P8", until="listening", watch=True))
    (project / "go").touch()
    rig.until(lambda: len(rig.of(events.Done)) == 2)
    assert "Watcher on P8 matched: listening" in rig.sent.last


def test_a_timer_survives_a_resume_and_wakes_the_agent(start, monkeypatch):
    rig = start()
    rig.tool("set_timer", seconds=600, message="check the build")
    rig.close()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 600)
    rig = start(resume=True)
    rig.until(lambda: rig.of(events.Done))
    assert "Timer: check the build" in rig.sent.last


def test_a_message_typed_during_a_turn_arrives_at_the_next_step(rig, project):
    rig.server.will(call("run_command", command="until [ -e go ]; do sleep 0.02; done"))
    rig.submit("First.")
    rig.until(lambda: rig.of(events.Called))
    rig.submit("Also this.")
    (project / "go").touch()
    rig.until(lambda: rig.of(events.Done))
    assert len(rig.server.requests) == 2
    assert rig.sent.last == "Also this."


def test_the_person_sees_a_background_process_answer_and_end(rig):
    rig.do("!read line; exit 3 &")
    assert rig.do("/watch P8") == "The agent is watching P8 for its exit, and will be woken."
    assert "watching P8 for its exit (until " in rig.do("/spine")
    assert "hello" in rig.do("/send P8 hello")
    rig.until(lambda: "P8 has ended: exit 3" in rig.notices)


@pytest.mark.parametrize("background", [False, True])
def test_commands_work_with_over_1024_descriptors_open(rig, background):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2_048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1_100):
            stack.enter_context(open(os.devnull))
        told = rig.tool("run_command", command="echo $((6 * 7))", background=background)
        assert "42" in told or "Matched: 42" in rig.tool("console", id="P8", until="42")


def test_a_background_process_has_a_terminal_of_its_own(rig):
    rig.tool("run_command", command="read word < /dev/tty; echo got $word; sleep 60", background=True)
    assert "Matched: got it" in rig.tool("console", id="P8", keys="it\n", until="got it")
    assert "ended by signal 2" in rig.tool("console", id="P8", keys="\x03", until="")


OWN_GROUP = "import os, time; os.setpgid(0, 0); open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
APART = {
    "group": f'{sys.executable} -c "{OWN_GROUP}"',
    "job": "set -m; (trap '' TERM HUP; sleep 600) & echo $! > pid; wait",
}
APART["session"] = APART["group"].replace("setpgid(0, 0)", "setsid()")


@pytest.mark.parametrize("how", APART)
def test_a_child_that_sets_itself_apart_ends_at_the_time_limit(rig, project, how):
    assert "timed out" in rig.tool("run_command", command=f"{APART[how]}; echo after", timeout=2)
    assert not alive(pid_in(project))


@pytest.mark.parametrize(("form", "background"), [("{} | cat", True), ("({}) > /dev/null 2>&1 &", False)])
@pytest.mark.parametrize("how", ["group", "job"])
def test_a_child_in_a_group_of_its_own_ends_with_the_session(rig, project, how, form, background):
    rig.tool("run_command", command=form.format(APART[how]), background=background)
    pid = pid_in(project)
    rig.close()
    assert not alive(pid)
    assert "Ended with the session" in rig.notices


@pytest.mark.parametrize("first", ["true", "for n in {1..60}; do /bin/sh -c :; done", "sleep 0.3"])
def test_a_process_left_in_another_group_is_told_of_however_many_came_before(rig, first):
    assert "left processes running" in rig.tool("run_command", command=f"{first}; set -m; sleep 600 >/dev/null 2>&1 &")
    assert "left processes" not in rig.tool("run_command", command=first)


def test_a_process_that_is_about_to_end_is_not_said_to_be_left(rig, monkeypatch):
    monkeypatch.setattr(process_tree, "_PARTING_SECONDS", 600)
    assert rig.tool("run_command", command="echo sent > >(cat; exec sleep 0.3 >&- 2>&-)") == "sent\n[exit 0]"


def test_a_background_command_that_ends_at_once_says_what_became_of_its_children(rig, monkeypatch):
    monkeypatch.setattr(shell, "_SETTLE_SECONDS", 600)
    monkeypatch.setattr(process_tree, "_PARTING_SECONDS", 1)
    write(rig.root / "serve.sh", "sleep 600 & kill -9 $!")
    assert "so has anything that it started" in rig.tool("run_command", command="sh serve.sh", background=True)
    assert "left processes running" in rig.tool("run_command", command="trap '' HUP; sleep 600 &", background=True)
    assert rig.tool("run_command", command="echo no; false", background=True) == "no\n[exit 1]"


def test_a_young_process_is_one_member_however_many_threads_it_has(monkeypatch):
    monkeypatch.setattr(process_tree, "_YOUNG_SECONDS", 600)
    threads = "import threading as t\nfor _ in range(5): t.Thread(target=t.Event().wait).start()\nprint()"
    with launcher.launch([sys.executable, "-uc", threads], stdout=launcher.PIPE) as child:
        child.stdout.readline()
        members = (family := process_tree.ProcessTree(child))._running(set())
        family.end()
    assert [member.pid for member in members] == [child.pid]


def test_an_interrupted_command_whose_result_cannot_be_saved_is_not_said_not_to_have_run(rig, project, monkeypatch):
    rig.server.will(call("run_command", command="echo $$ > pid; sleep 600"))
    rig.submit("Go.")
    rig.until((project / "pid").exists)
    append = rig.session.conversation.journal.append
    faults = [Problem("The disk is full.")]

    def appended(changes):
        if faults and any(isinstance(change, Answered) for change in changes):
            raise faults.pop()
        append(changes)

    monkeypatch.setattr(rig.session.conversation.journal, "append", appended)
    rig.interrupt()
    assert not faults
    assert "Outcome unknown" in rig.of(events.Returned)[-1].text
