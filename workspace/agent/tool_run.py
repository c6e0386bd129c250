"""The context of one tool's run, for the model or for the user."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from paneldeck.panels import edit_conflicts
from paneldeck.panels.base.deck import SPINE, Actor
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import Skill, entry_named
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.sources.documents.documents import digest_of
from paneldeck.panels.sources.processes.shell_folder import written_from_root
from paneldeck.panels.sources.secrets.masking import ESCAPED_PLACEHOLDER, MISSPELT_PLACEHOLDER
from paneldeck.panels.sources.system import working_folder
from paneldeck.panels.sources.system.cancellation import ends_before
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.sources.system.write_lock import Write
from paneldeck.panels.spine import Spine
from paneldeck.panels.web_search import Findings
from paneldeck.tools.context import Brief, Permission
from paneldeck.tools.search_query import Query
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import entry_hooks, web_search
from paneldeck.workspace.approvals.advice import Advisor, Refusal
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.approvals.shell_analysis import writes_nothing
from paneldeck.workspace.config.permissions import TOOLS
from paneldeck.workspace.engine.changes import Configured, Saved
from paneldeck.workspace.events import Called
from paneldeck.workspace.session import Session

T = TypeVar("T")
_WORTH_KEEPING_TOKENS = 8_000  # of cache, which a new list of tools would lose


def _refuse_placeholders(outgoing: str) -> None:
    """Raise `Problem` if text that is about to be sent or run holds a secret's placeholder.

    Sent as it is, one could land on top of the real value. Filled in, it would let the model move any secret.
    """
    if found := ESCAPED_PLACEHOLDER.search(outgoing) or MISSPELT_PLACEHOLDER.search(outgoing):
        raise Problem(
            f"Nothing was done: {found[0]} only stands for a secret, and would be taken literally. edit_file keeps a "
            "secret in its file, and a command can read one from there itself, as in `. ./.env`."
        )


class ToolRun:
    """The `Context` that a tool is given, and a record of what the tool did with it."""

    def __init__(self, session: Session, actor: Actor = "model") -> None:
        self.called: Called | None = None  # None if the user runs the tool
        self.meant: tuple[str, Mapping[str, Any]] = "", {}  # the tool's name and its real arguments, once known
        self._session = session
        self._loop = asyncio.get_running_loop()
        self.world = session.world
        self.deck = session.deck.editor(actor)
        self.stop = threading.Event()
        self.written: list[Path] = []
        self.edits: list[Permission] = []  # that it asked to make
        self.commands: list[str] = []  # that it was allowed to run
        self.effects: list[str] = []  # all else that it was allowed, which undo cannot take back
        self.failed = False
        self.was_refused = False  # by a rule, a limit or the user
        self.brief: Brief | None = None  # for the sub-agent that it starts
        self.readable: list[Path] = []  # folders outside the project that need no approval
        self.remarked = False  # a hook has added to the result, which must then stay whole
        self.allowed_by_hook = False  # a hook has allowed the call, or has had the user asked
        self.guarded = actor == "model"  # the user's own acts need no approval, but those in a file that they load do

    @property
    def folder(self) -> Path:
        return self.world.root / self.deck.core(SPINE, Spine).folder

    @property
    def error(self) -> str:
        """Why the run has failed, which is the last thing that it said."""
        return self.deck.said[-1].text

    async def run(self, work: Callable[[], Outcome]) -> None:
        """Attempt the work on a thread.

        When cancelled, stop the work and wait for it, so that what it did so far is still in the draft.
        """
        await in_thread(lambda: self.attempt(work), self.stop)

    def take(self, outcome: Outcome) -> None:
        """Add a tool's outcome to the result."""
        if isinstance(outcome, Panel):
            self.deck.show(outcome)
        elif outcome:
            self.deck.say(outcome)

    def attempt(self, work: Callable[[], Outcome]) -> None:
        """Do the work, and add its outcome to the result. If it raises, add the error and set `failed`."""
        try:
            self.take(work())
        except (Problem, OSError) as problem:
            self.failed = True
            self.deck.say(working_folder.explained(str(problem), self.world.root))
        except Exception as error:  # a bug in one tool must not end the session
            logging.getLogger("paneldeck").debug("A tool failed", exc_info=True)
            self.failed = True
            self.deck.say(f"The tool failed unexpectedly: {type(error).__name__}: {error}")

    def _wait(self, asking: Coroutine[Any, Any, T]) -> T:
        """Put a question to the user from the tool's thread, and block until it is answered or interrupted."""
        asked = time.monotonic()
        future = asyncio.run_coroutine_threadsafe(asking, self._loop)
        answered = ends_before(future, self.stop)
        self._session.approvals.add_wait(time.monotonic() - asked)
        if not answered or self.stop.is_set() or future.cancelled():
            future.cancel()
            raise Problem("Not run: the user interrupted.")
        return future.result()

    def permit(self, permission: Permission) -> None:
        try:
            self._permit(permission)
            if permission.kind == "agent":
                self._session.hooks_in_force.require_guards_of(entry_named(self.world, "agents", permission.subject))
        except Problem:
            self.was_refused = True
            raise

    def enable_hooks(self, entry: LibraryEntry) -> None:
        try:
            entry_hooks.enable(self._session.hooks_in_force, self._session.conversation.journal, entry)
        except Problem:
            self.was_refused = True
            raise

    def _permit(self, permission: Permission) -> None:
        self._session.toolset.check_limits(permission, self.meant[0], self.deck.actor)
        if permission.kind == "edit":
            self.edits.append(permission)
        elif permission.kind not in ("read", "skill"):
            _refuse_placeholders(permission.preview() if permission.kind in ("mcp", "tool") else permission.subject)
        if not self.guarded:
            if permission.kind == "read":  # it would reach the model
                self._session.gate.check(permission)
            return
        read_only = self.deck.actor == "model" and self._session.toolset.must_only_read(
            self.deck.draft.state, permission
        )
        question_due = partial(
            self._session.gate.question, permission, read_only, self._readable_folders, self.allowed_by_hook
        )
        if question := question_due():
            question = replace(question, granted=lambda: question_due() is None)
            self.approve(replace(question, edit=permission.edit, moot=permission.moot), permission)
        self._record_effect(permission)

    def _readable_folders(self) -> list[Path]:
        """Return the folders that can be read without approval although they may lie outside the project."""
        folders = list(self.readable)
        if temp := self.world.processes.sandbox.temp:
            folders.append(temp)
        for card in self.deck.draft.state.dynamic():
            if isinstance(card.panel, Skill):
                folders.append(self.world.resolve(card.panel.folder))
        return folders

    def _record_effect(self, permission: Permission) -> None:
        """Note a permitted command, or another action that undo cannot take back."""
        if permission.kind in ("command", "outside"):
            self.commands.append(permission.written)
        elif permission.kind == "keys":
            self.effects.append(f"the keys {one_line(permission.subject, 60)!r} {permission.preview()}")
        elif permission.kind == "mcp":
            self.effects.append(f"the MCP tool {permission.subject}")
        elif permission.kind == "tool":
            self.effects.append(f"what the tool {permission.subject} did beyond the project's files")

    def approve(self, question: Question, permission: Permission | None = None) -> None:
        """Ask the user for approval, and raise `Problem` if it is refused. `permission` is what the gate asks about."""
        events = self._session.events
        if self.called:
            tool, arguments = self.meant
            question = replace(question, tool=tool, arguments=arguments, call=self.called.id)
        answer = self._wait(events.front.approve(question))
        if answer.verdict == "no":
            if answer.reason:
                action = self.called.summary if self.called else question.title
                self.deck.keep_words(f"(refusing {action}) {answer.reason}")
            who = "the user" if self.deck.actor == "model" else "you"
            why = answer.reason or answer.cause or f"{who} said no"
            if not why.endswith((".", "!", "?")):
                why += "."
            if not events.front.attended:
                why = f"{why} {self._record_refusal(question, permission)}".strip()
            raise Problem(f"Refused: {why} Nothing was done.")
        if answer.verdict == "always":
            if answer.rule and question.with_rule:
                question = question.with_rule(answer.rule)
            question.remember()
            events.notice(f"Allowed: {question.always}. /allow lists what you can revoke.")

    def _record_refusal(self, question: Question, permission: Permission | None) -> str:
        """List an action that nobody could be asked about, for the end of the task. Return why a rule missed it."""
        session = self._session
        project = session.project
        mask = self.world.secrets.mask
        missed = ""
        explanation = f"The question was: {one_line(mask(question.title), 300)}"
        if permission:
            advisor = Advisor(
                permission,
                session.gate,
                project.rulebook(),
                self.world.root,
                project.settings.approve,
                project.policy.untrusted_rules,
                self._readable_folders,
                partial(self._undo_has_gap, permission),
                reads_to_edit=permission.kind == "read" and self.meant[0] in TOOLS["edit"],
            )
            missed = mask(advisor.why_rules_missed())
            explanation = f"{missed} {mask(advisor.remedies())}".strip()
        action = mask(self.called.summary) if self.called else one_line(mask(question.detail), 110)
        for each in {session, session.root}:
            each.approvals.refused.append(Refusal(action, explanation))
        return missed

    def _undo_has_gap(self, command: Permission) -> bool:
        """Tell whether the command could change something that undo has no copy of."""
        if not self._is_recorded(command.subject, command.folder):
            return False
        with self.world.write_lock.turn():
            return bool(self._session.recorder.prepare(self._turn))

    def _is_recorded(self, command: str | None, folder: str) -> bool:
        """Tell whether undo must record what the command changes, or with None what a tool does."""
        if self.deck.actor == "person" or not self.world.root.is_dir():
            return False
        return command is None or not writes_nothing(command, self.world.root, folder, self.world.reach())

    def confines(self) -> bool:
        return self.guarded and self.world.processes.sandbox.active

    @contextlib.contextmanager
    def recording(self, command: str | None, confined: bool = False, folder: str = ".") -> Iterator[None]:
        if not self._is_recorded(command, folder):
            yield
            return
        recorder = self._session.recorder
        with self.world.write_lock.turn():
            gap = recorder.prepare(self._turn)
            if gap and command and confined and self._ask_despite(gap, Permission("command", command, folder=folder)):
                recorder.prepare(self._turn)  # the user may have saved a file meanwhile
            with recorder.of_command(written_from_root(command or "", folder), self._agent, self.effects):
                yield

    def _ask_despite(self, gap: str, permission: Permission) -> bool:
        """Ask about a sandboxed command that undo might not take back. Return False if there was no need."""
        recorder = self._session.recorder
        if recorder.gaps_accepted or not self._session.gate.question(permission, False, list):
            return False
        command = permission.written

        def accept() -> None:
            recorder.gaps_accepted = True

        reason = f"/undo may not revert it: {gap}. To stop this question, list that in snapshot_exclude."
        always = "run sandboxed commands without asking for this session"
        try:
            self.approve(Question(f"Run this? {reason}", command, "bash", always, accept), permission)
        except Problem as refusal:
            self.commands = [each for each in self.commands if each != command]
            self._session.events.notice(f"A sandboxed command needed approval, because {reason}", once=True)
            raise Problem(f"{refusal} It needed approval because {reason}") from None
        return True

    @property
    def _turn(self) -> int:
        """The turn that undo knows this work by. A sub-agent's work belongs to its parent's turn."""
        parent = self._session.parent
        return parent.conversation.state.turn if parent else self.deck.draft.state.turn

    @property
    def _agent(self) -> str:
        return self._session.conversation.journal.id if self._session.parent else ""

    def check_write(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        write = Write(self._session.conversation.journal.id, path, before or b"", after or b"")
        earlier_writes = list(self.world.write_lock.writes) if self._session.parent else []
        edit_conflicts.refuse_overwriting(earlier_writes, write, self.world.name(path))

    def about_to_write(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        session = self._session
        row = Saved(self._turn, self.world.name(path), before, "", agent=self._agent)
        if after is None:
            session.recorder.before_edit(replace(row, mode=path.stat().st_mode))
        else:
            session.recorder.before_edit(replace(row, after=digest_of(after)))
            self.written.append(path)
        if session.parent:
            write = Write(session.conversation.journal.id, path, before or b"", after or b"")
            self.world.write_lock.writes.append(write)

    def diff(self) -> str:
        """Return the diffs of the edits that were allowed, each under its file's name if there are several."""
        if len(self.edits) == 1:
            return self.edits[0].preview()
        return "\n".join(f"{self.world.name(Path(edit.subject))}\n{edit.preview()}" for edit in self.edits)

    def delegate(self, brief: Brief) -> None:
        self.brief = brief

    def searcher(self) -> Callable[[Query], Findings]:
        return web_search.for_tool(self._session, self.deck.draft, self._loop, self.stop)

    def enable(self, group: str) -> str:
        """Switch a group of tools on, and return what the model is told."""
        draft = self.deck.draft
        toolset = self._session.toolset
        before = draft.state
        setup = toolset.switched(before, group, on=True, by_person=False)
        listed = {tool.name for tool in before.fixture.tools}
        new = [tool for tool in toolset.definitions(replace(before, setup=setup)) if tool.name not in listed]
        if not (new and (before.in_signed_round or before.estimate > _WORTH_KEEPING_TOKENS)):
            draft.add(Configured(setup))
            return f"The {group} tools are on."
        if setup == before.setup:
            draft.add(Configured(replace(setup, described=())))
            self.deck.ask_for_repack()
            return f"The {group} tools are now in your list."
        draft.add(Configured(replace(setup, described=tuple(tool.name for tool in new))))
        hint = "Call them by name now, though your list shows them only later. If you cannot, switch them on again."
        return "\n".join([f"The {group} tools are on. {hint}", *(tool.text for tool in new)])

    def check_group(self, group: str) -> None:
        groups = self._session.toolset.groups(self.deck.draft.state)
        if any(each.name == group and each.forbidden for each in groups):
            raise Problem(f"The group {group} is switched off by the user.")

    def ask(self, question: str, options: Sequence[str]) -> str:
        front = self._session.events.front
        answer = self._wait(front.ask(question, options))
        if not answer:
            return front.no_answer
        offered = "" if answer in options or not options else f" Options: {'; '.join(options)}"
        self.deck.keep_words(f"(asked: {one_line(question + offered, 1_000)}) {answer}")
        return answer
