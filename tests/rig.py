"""Drives a real session in this process, as a front end would."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

from paneldeck.workspace import events
from paneldeck.workspace.approvals.questions import Answer
from paneldeck.workspace.commands.line import CommandLine
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.engine import meter
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.project import Project
from paneldeck.workspace.session import open_session
from tests.loopback import Say

PANELDECK = str(Path(sys.executable).with_name("paneldeck"))
MODELS = {"chat": "compat:scripted", "messages": "anthropic:claude-sonnet-5-6", "responses": "openai:gpt-6.2-sol"}


def model_flags(server):
    return ["--model", MODELS["chat"], "--base-url", server.url]


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def numbered(name, lines):
    """Source-like text in which each line can be told from every other."""
    return "".join(f"value_{n} = compute({name!r}, {n}) + offset  # {name}:{n}.\n" for n in range(1, lines + 1))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    def connects():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    eventually(connects)


def alive(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True, text=True, check=False
    ).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def stored_text():
    """Everything in every journal, decompressed."""
    from paneldeck.workspace.store.journal import Journal

    found = []
    for path in Path(os.environ["PANELDECK_HOME"]).rglob("*.db"):
        journal = Journal(path, writing=False)
        found += [repr(change) for _, change in journal.changes("type NOT IN ('Saved', 'Withdrawn')")] + [
            repr(journal.about())
        ]
        journal.close()
    return "\n".join(found)


class Rig(FrontEnd):
    attended = True

    def __init__(self, root, server, resume=False, format="chat", beside=None, tools=(), kinds=(), **flags):
        """`beside` is another rig, whose project and event loop this one shares."""
        self.root, self.server = root, server
        self.events, self.questions, self.answers, self.returned = [], [], deque(), []
        flags = {"model": MODELS[format], "base_url": server.url, "approve": "all", **flags}
        self._owns_loop, self._runner = not beside, beside._runner if beside else asyncio.Runner()

        async def open_controller():
            project = beside.session.project if beside else Project(Paths.of(root), flags)
            controller = Controller(open_session(project, self, resume, tools=tools, kinds=kinds))
            controller.start()
            return controller

        self.controller = self._runner.run(open_controller())
        self.line = CommandLine(self.controller)

    def take(self, event):
        self.events.append(event)

    def restore_draft(self, text):
        self.returned.append(text)

    async def approve(self, question):
        self.questions.append(question)
        answer = self.answers.popleft() if self.answers else "no"
        return answer if isinstance(answer, Answer) else Answer(answer)

    async def ask(self, question, options=()):
        self.questions.append((question, options))
        return self.answers.popleft() if self.answers else None

    async def ask_secret(self, question):
        return await self.ask(question)

    @property
    def session(self):
        return self.controller.session

    @property
    def state(self):
        return self.session.conversation.state

    def run(self, work):
        return self._runner.run(work)

    def submit(self, line):
        async def submit():
            self.line.submit(line)

        self.run(submit())

    def until(self, condition):
        async def wait():
            async with asyncio.timeout(30):
                while not condition():
                    await asyncio.sleep(0.005)

        self.run(wait())

    def interrupt(self):
        self.controller.interrupt()
        self.run(self.controller.wait_until_idle())

    def do(self, line):
        """Types a line, waits, and gives all that the user is told."""
        start = len(self.events)
        self.submit(line)
        self.run(self.controller.wait_until_idle())
        fields = {"output": "text", "notice": "text", "error": "message", "reply": "text", "done": "reason"}
        told = (
            event for event in self.events[start:] if event.type in fields and getattr(event, "status", "") != "failed"
        )
        return "\n".join(filter(None, (getattr(event, fields[event.type]) for event in told)))

    def turn(self, *replies, text="Go on."):
        self.server.will(*replies)
        return self.do(text)

    def tool(self, tool, /, **arguments):
        """Has the model make one call, and gives the result."""
        before = len(self.of(events.Returned))
        told = self.turn(Say(calls=[(tool, arguments)]))
        assert len(self.of(events.Returned)) > before, told
        return self.of(events.Returned)[before].text

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def notices(self):
        return "\n".join(event.text for event in self.of(events.Notice))

    @property
    def sent(self):
        return self.server.requests[-1]

    def rows(self):
        return {row.id: row for row in meter.elements(self.run(self.controller.current()))}

    def close(self):
        if self._runner:
            self.run(self.controller.close())
            if self._owns_loop:
                self._runner.close()
            self._runner = None
