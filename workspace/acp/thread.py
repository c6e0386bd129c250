"""One session as an editor sees it: prompts, options and questions."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

import acp
from acp import schema

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.workspace.acp import blocks, sign_in
from paneldeck.workspace.acp.options import Options
from paneldeck.workspace.acp.questions import REQUEST_ERRORS, Questions
from paneldeck.workspace.acp.updates import Updates
from paneldeck.workspace.agent import person_input
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.commands.line import CommandLine
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import reports
from paneldeck.workspace.events import Done, Event, Failed, Notice
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.project import Project
from paneldeck.workspace.session import open_session
from paneldeck.workspace.store.replay import past_events

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]
_NO_KEYS = "a key must not pass through the editor. Use its sign-in, or run `paneldeck acp --login` in a terminal"
_BARRED_COMMANDS = {  # each with the reason why it cannot be used in an editor
    **dict.fromkeys(("new", "resume", "quit"), "the editor opens and closes its own threads"),
    **dict.fromkeys(
        ("fork", "handoff"), "it moves to another session. Use it in a terminal, after paneldeck --continue"
    ),
    "login": _NO_KEYS,
    "copy": "the editor has its own way to copy",
}
_ANSWER_COMES_LATER = "The user has seen the question, and can answer only in their next message. End your turn for it."


class Thread(FrontEnd):
    """The front end of one session in an editor."""

    attended = True

    def __init__(self, client: acp.Client, project: Project, resume: str | bool, has_forms: bool) -> None:
        self._has_forms = has_forms
        self._started = False  # until then, events and changes of state are ignored
        session = open_session(project, self, resume)
        self._session = session
        self.id = resume if isinstance(resume, str) else session.conversation.journal.id
        # The label keeps the journal even while it is empty, since the editor may come back for it.
        session.conversation.journal.label(editor="yes")
        self.updates = Updates(client, self.id, session)
        self._questions = Questions(client, self.id, self.updates)
        self._controller = Controller(session)
        self._command_line = CommandLine(self._controller, _BARRED_COMMANDS)
        self._done: Done | None = None
        self._prompting = asyncio.Lock()
        self._cancelled = False
        self._options = Options(self._controller)
        self._reported_mode = self._options.mode  # the mode that the editor knows of
        self._reported_options: tuple[object, ...] | None = None  # None until a response has carried them
        self._awaits_model = session.models.model is None  # which a sign-in may choose

    async def start(self, replay: bool = False) -> None:
        """Start the session. With `replay`, first send the editor its history."""
        if replay:
            await asyncio.to_thread(self._session.world.secrets.learn_project)
            for event in past_events(self._session.conversation.journal, whole=True):
                self.updates.replay(event)
        self._started = True
        self._controller.start()
        self._offer_commands()
        self._options.follow_model()
        await self._options.wait_for_models()

    def take(self, event: Event) -> None:
        if not self._started:
            return
        if isinstance(event, Done):
            self._done = event
        if isinstance(event, Failed):
            event = Failed(sign_in.reworded(event.message))
        self.updates.take(event)

    def changed(self) -> None:
        if not self._started:
            return
        self.updates.show_state()
        options = self._options
        options.follow_model()
        if self._session.models.model:
            self._awaits_model = False
        if options.mode != self._reported_mode:
            self._reported_mode = options.mode
            self.updates.put(schema.CurrentModeUpdate(current_mode_id=options.mode))
        if self._reported_options not in (None, options.current):
            self.updates.put(schema.ConfigOptionUpdate(config_options=self.choices()["config_options"]))

    def restore_draft(self, text: str) -> None:
        self.take(Notice(f"This message is not in the conversation: {one_line(text, 100)}"))

    def _offer_commands(self) -> None:
        self.updates.offer(self._command_line.catalog.entries())

    def choices(self) -> dict[str, Any]:
        """Return the modes and the config options, for a message that tells the editor of them."""
        self._reported_options = self._options.current
        return {"modes": self._options.modes(), "config_options": self._options.config_options()}

    async def choose(self, option: str, value: str) -> None:
        """Set a config option."""
        await self._options.choose(option, value)
        self.changed()

    async def prompt(self, given: Sequence[Any]) -> StopReason:
        """Run a prompt to its end, send all its updates, and return why it stopped."""
        async with self._prompting:
            self._done = None
            self._cancelled = False
            text, attached = blocks.message_of(given)
            self._controller.spawn(self._submit(text, attached))
            try:
                await self._controller.wait_until_idle()
            except asyncio.CancelledError:
                self.cancel()
                raise
            await self._controller.current()
            self._offer_commands()
            await self.updates.sent()
            return self._stop_reason()

    async def _submit(self, text: str, attached: blocks.Attachments) -> None:
        """Open the attachments and report on each, then submit the text as a message or a command."""
        if not self._controller.working:
            await self._apply_sign_in()
        if attached:
            async with self._controller.hold_session("open"):
                results, errors = await person_input.act_on_each(self._session, attached)
            for line in reports.with_sizes(self._session.conversation.state, results):
                self.take(Notice(f"Attached {line}" if any(result.panel for result in results) else line))
            for error in errors:
                self.take(Failed(error))
        self._command_line.submit(text)

    async def _apply_sign_in(self) -> None:
        """Use the model or the key that a sign-in has stored since the last prompt. It runs in another process."""
        session = self._session
        apply = sign_in.use_new_model if self._awaits_model else sign_in.use_new_key
        before = session.models.model
        async with session.conversation.lock:
            try:
                await apply(session.models, session.project)
            except Problem as problem:
                session.events.notice(sign_in.reworded(str(problem)), once=True)
        if session.models.model is not before:
            self._options.start_listing()  # the server may have refused to list its models without the key

    def _stop_reason(self) -> StopReason:
        """Return the protocol's reason for the end of the prompt. Raise `Problem` if it failed, except by a refusal."""
        if self._cancelled:
            return "cancelled"
        done = self._done
        if not done or done.status in ("done", "interrupted"):
            return "end_turn"
        units = self._session.conversation.state.units
        stop = units[-1].reply.stop if units and units[-1].reply else ""
        if stop == "refusal":
            return "refusal"
        if done.status == "failed":
            raise Problem(done.reason)
        return "max_tokens" if stop == "length" else "max_turn_requests"

    def cancel(self) -> None:
        self._cancelled = True
        self._controller.interrupt()

    async def approve(self, question: Question) -> Answer:
        return await self._questions.approve(question)

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        """Ask in a form if the editor has forms. If it has none, or the form fails, offer only the options."""
        question = without_surrogates(question)
        if self._has_forms:
            self.no_answer = FrontEnd.no_answer
            try:
                return await self._questions.ask_in_form(question, options)
            except REQUEST_ERRORS as error:
                self.take(Notice(f"The editor's form failed: {one_line(str(error), 200)}"))
        self.no_answer = _ANSWER_COMES_LATER
        return await self._questions.ask_with_buttons(question, options)

    async def ask_secret(self, question: str) -> str | None:
        raise Problem(f"The key was not asked for: {_NO_KEYS}.")

    async def close(self) -> None:
        self._cancelled = True
        try:
            await self._controller.close()
        finally:
            self._options.close()
            self.updates.close()
