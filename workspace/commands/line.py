"""Takes what the user types: runs the command in it, or passes it to the agent."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from paneldeck.panels import paste_chips
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import without_surrogates
from paneldeck.workspace.agent import hook_points
from paneldeck.workspace.agent.attachments import Prompt, Typed
from paneldeck.workspace.agent.own_commands import LINE, OwnCommand
from paneldeck.workspace.commands import (
    context,
    copying,
    first_run,
    notes,
    panels,
    permissions,
    reviewing,
    sessions,
    setup,
    sources,
    undoing,
)
from paneldeck.workspace.commands.catalog import OTHER_NAMES, Catalog, how_to_choose, is_built_in
from paneldeck.workspace.commands.command import Command, When
from paneldeck.workspace.commands.unknown import UnknownCommand
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown

_TOPICS = {
    "Sources": sources,
    "Panels": panels,
    "Context": context,
    "Reviewing": reviewing,
    "Undoing": undoing,
    "Notes and processes": notes,
    "Setup": setup,
    "Permissions": permissions,
    "Sessions": sessions,
    "Clipboard": copying,
}


def built_in_commands() -> dict[str, list[Command]]:
    """Return the built-in commands by topic."""
    return {
        topic: [each for each in vars(module).values() if isinstance(each, Command)]
        for topic, module in _TOPICS.items()
    }


def shadowed(name: str) -> str:
    """Explain how to choose between the user's command and a built-in of that name. Return "" if there is none."""
    return how_to_choose(name) if is_built_in(name, built_in_commands()) else ""


@dataclass(frozen=True)
class _Invocation:
    """A line that has the form of a command."""

    line: str  # without the spaces around it
    word: str  # what follows the slash, as typed
    arguments: str
    after_space: bool  # a space before the slash says that the line may be a message

    @classmethod
    def parse(cls, line: str) -> _Invocation | None:
        """Return None for a message. A path, as in `/etc/hosts is wrong`, is no command."""
        typed = f"/run {line[1:]}" if line.startswith("!") else line
        match = LINE.fullmatch(without_surrogates(typed).strip())
        if match is None:
            return None
        return cls(match[0], match[1], match[2] or "", line.startswith(" "))


class CommandLine:
    """The way in for each line that the user types."""

    def __init__(self, controller: Controller, barred: Mapping[str, str] | None = None) -> None:
        """Gather the commands. `barred` maps each command that this front end cannot have to the reason."""
        self.controller = controller
        self._barred = barred or {}
        self.catalog = Catalog(controller, built_in_commands(), self._barred)

    def submit(self, line: str) -> None:
        """Run the line as a command, or send it as a message."""
        if invocation := _Invocation.parse(line):
            self.controller.spawn(self._run_or_send(invocation))
        elif line.strip():
            self.controller.say(Typed(line))

    def built_in_called_by(self, line: str) -> Command | None:
        """Return the built-in or packaged command that the line would run, if it would run one."""
        invocation = _Invocation.parse(line)
        if invocation is None:
            return None
        try:
            command = self._find(invocation)
        except UnknownCommand:
            return None
        return command if isinstance(command, Command) else None

    def _find(self, invocation: _Invocation) -> Command | OwnCommand:
        is_sentence = invocation.after_space and invocation.arguments
        return self.catalog.find(invocation.word.lower(), by_other_names=not is_sentence)

    async def _run_or_send(self, invocation: _Invocation) -> None:
        """Run a command. If there is none of that name, send the line, unless it is one word or looks like a slip."""
        try:
            command = self._find(invocation)
        except UnknownCommand as unknown:
            if not invocation.after_space and (unknown.is_slip or not invocation.arguments):
                raise
            self.controller.session.events.notice(f"/{invocation.word} is not a command, so that is sent as a message.")
            self.controller.say(Typed(invocation.line))
            return
        world = self.controller.session.world
        text = paste_chips.CHIP.sub(partial(paste_chips.text_of, world), invocation.arguments)
        if isinstance(command, OwnCommand):
            await self._send_own(command, text, invocation.line)
        else:
            self._check_usage(command, invocation.word, text)
            await self._run(command, text)

    async def _send_own(self, command: OwnCommand, text: str, line: str) -> None:
        """Expand one of the user's own commands, and send it as a message."""
        async with self.controller.hold_session(command.name):
            message = await command.message(text)
            prompt = message if isinstance(message, Prompt) else Prompt(message)
            prompt.typed = line
            self.controller.say(prompt)

    async def _run(self, command: Command, text: str) -> None:
        controller = self.controller
        controller.session.world.invalidate_caches(by_person=True)
        async with self._when_allowed(command):
            if not command.unmasked:
                text = await self._masked(text)
            answer = await command.run(controller, text)
        if answer:  # the command may have replaced the session
            controller.session.events.emit(answer if isinstance(answer, Shown) else Shown(answer))

    @contextlib.asynccontextmanager
    async def _when_allowed(self, command: Command) -> AsyncIterator[None]:
        """Wait until the command may run, and hold the session if it needs that. Raise `Problem` if it is refused."""
        controller = self.controller
        if command.when is When.AT_ONCE:
            yield
            return
        await controller.wait_for_interrupted_turn()
        self._check_turn(command)
        if controller.in_a_step:
            controller.session.events.notice(f"/{command.name} waits for the end of this step.")
        async with controller.hold_session(command.name):
            self._check_turn(command)  # one may have begun meanwhile
            yield

    def _check_turn(self, command: Command) -> None:
        if command.when is When.BETWEEN_TURNS and self.controller.working:
            raise Problem("The agent is working. Stop it first.")

    def _check_usage(self, command: Command, word: str, text: str) -> None:
        """Raise `Problem` if the command, which the user called `word`, cannot run here or with this text."""
        name = command.name
        if text and word.lower() in OTHER_NAMES:
            if name == "allow":  # it would unmask a file
                raise Problem(f"/{word} only lists the grants. /revoke NUMBER revokes one.")
            if not command.arguments:
                raise Problem(f"/{word} takes no arguments. To send that as a message, put a space before it.")
        if name in self._barred:
            raise Problem(f"/{name} does not work here: {self._barred[name]}.")
        if (not text and command.needs_text) or (text and not command.arguments):
            raise Problem(f"Usage: /{name} {command.arguments}".strip())
        if len(text) > MAX_CHARS:
            raise Problem(f"The command has {len(text):,} characters, over the limit of {MAX_CHARS:,}.")

    async def _masked(self, text: str) -> str:
        """Mask the secrets in a command's text, before the command can shorten or split one and so disguise it."""
        secrets = self.controller.session.world.secrets

        def mask() -> str:
            secrets.learn_project()
            return secrets.mask(text)

        if not text:
            return text
        masked = await asyncio.to_thread(mask)
        if masked != text:
            self.controller.session.events.notice("A secret in your command was masked.")
        return masked

    def keep_paste(self, text: str) -> None:
        """Store a paste at once, so that it is there for the next line. If that fails, hand its text back."""
        try:
            paste_chips.keep(self.controller.session.world, text)
        except Problem as problem:
            self.controller.session.events.notice(
                f"{problem} Its text is in the prompt instead; delete its label in brackets."
            )
            self.controller.front.restore_draft(text)

    def keep_image(self, data: bytes) -> None:
        """Store an image from the clipboard at once, so that it is there for the next line."""
        try:
            paste_chips.keep_image(self.controller.session.world, data)
        except Problem as problem:
            self.controller.session.events.notice(f"{problem} Delete its label in brackets.")

    async def begin(self, lines: Sequence[str]) -> None:
        """Greet the user, and then take the lines that came with the command that started paneldeck."""
        session = self.controller.session
        await first_run.welcome(session)
        async with session.conversation.lock:
            await hook_points.session_start(session)
        for line in lines:
            if invocation := _Invocation.parse(line):
                await self._run_or_send(invocation)
            else:
                self.submit(line)
