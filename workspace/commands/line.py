"""Takes what the person types: runs the command in it, or passes it to the agent."""

from __future__ import annotations

import asyncio
import contextlib
import difflib
import re
from collections.abc import Mapping, Sequence
from functools import partial

from paneldeck.panels import paste_chips
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import without_surrogates
from paneldeck.workspace.agent import hook_points
from paneldeck.workspace.agent.attachments import Typed
from paneldeck.workspace.agent.own_commands import LINE, OwnCommand, own_commands
from paneldeck.workspace.commands import context, first_run, notes, packaged, panels, sessions, setup, sources
from paneldeck.workspace.commands.command import Command
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown

_TOPICS = {
    "Sources": sources,
    "Panels": panels,
    "Context": context,
    "Notes and processes": notes,
    "Setup": setup,
    "Sessions": sessions,
}
_ALIASES = {"exit": "quit", "clear": "new", "": "help"}
# A person's own command or skill wins over these, which may be younger than theirs.
_YIELDING = {"login", "drop", "cost", "context", "plan", "rename", "deck", "live", "init", "redo", "ask", "fork"}


def built_in_commands() -> dict[str, list[Command]]:
    """By topic."""
    return {
        topic: [each for each in vars(module).values() if isinstance(each, Command)]
        for topic, module in _TOPICS.items()
    }


def shadowed(name: str) -> str:
    """What to say of the person's command, if a built-in has its name."""
    names = (each.name for commands in built_in_commands().values() for each in commands)
    if name not in (*names, *_ALIASES, "help"):
        return ""
    return (
        f"/builtin:{name} runs the built-in" if name in _YIELDING else f"the built-in wins, and /my:{name} runs yours"
    )


class CommandLine:
    def __init__(self, controller: Controller, barred: Mapping[str, str] | None = None) -> None:
        """`barred` gives the reason for each command that this front end cannot have."""
        self.controller, self._barred = controller, barred or {}
        self._topics = built_in_commands()
        self._topics["Sessions"].append(Command("help", "", "List the commands", self._help, waits=False))
        for name, function in controller.session.project.packages.commands.items():
            own = f"package:{name}" if shadowed(name) or name in own_commands(controller.session) else name
            self._topics.setdefault("From packages", []).append(packaged.command_from(own, function))
        self.commands = {each.name: each for commands in self._topics.values() for each in commands}

    def submit(self, line: str) -> None:
        """A line that starts with a path, such as `/etc/hosts is wrong`, is a message."""
        typed = f"/run {line[1:]}" if line.startswith("!") else line
        if match := LINE.fullmatch(without_surrogates(typed).strip()):
            self.controller.spawn(self._run(match))
        elif line.strip():
            self.controller.say(Typed(line))

    async def _run(self, line: re.Match[str]) -> None:
        controller, typed, text = self.controller, line[1].lower(), (line[2] or "").strip()
        text = paste_chips.CHIP.sub(partial(paste_chips.text_of, controller.session.world), text)
        found = self._find(typed)
        if isinstance(found, OwnCommand):
            async with controller.in_hand(found.name):
                controller.say(await found.message(text))
            return
        if (name := found.name) in self._barred:
            raise Problem(f"/{name} does not work here: {self._barred[name]}.")
        if (not text and found.needs_text) or (text and not found.arguments):
            raise Problem(f"Usage: /{name} {found.arguments}".strip())
        if len(text) > MAX_CHARS:
            raise Problem(f"The command has {len(text):,} characters, over the limit of {MAX_CHARS:,}.")
        controller.session.world.invalidate_caches(by_person=True)
        if found.waits and controller.working and controller.session.conversation.lock.locked():
            controller.session.events.notice(f"/{name} waits for the end of this step.")
        async with controller.in_hand(name) if found.waits else contextlib.nullcontext():
            answer = await found.run(controller, text if found.unmasked else await self._masked(text))
        if answer:
            controller.session.events.emit(answer if isinstance(answer, Shown) else Shown(answer))

    async def _masked(self, text: str) -> str:
        """Before a command can shorten or split a secret, after which it would not be known."""
        secrets = self.controller.session.world.secrets

        def mask() -> str:
            secrets.look_around()
            return secrets.mask(text)

        if text and (masked := await asyncio.to_thread(mask)) != text:
            self.controller.session.events.notice("A secret in your command was masked.")
            return masked
        return text

    def _find(self, typed: str) -> Command | OwnCommand:
        """Where both have a name, `my:` or `builtin:` before it chooses, and the person is told so."""
        session, name = self.controller.session, typed.removeprefix("my:").removeprefix("builtin:")
        every = own_commands(session)
        own = every.get(typed) or (None if typed.startswith("builtin:") else every.get(name))
        built_in = None if typed.startswith("my:") else self.commands.get(_ALIASES.get(name, name))
        if own and built_in:
            choice = shadowed(name) or f"the package's wins, and /my:{name} runs yours"
            session.events.notice(f"/{name} is both a built-in and {own.source}: {choice}.", once=True)
        if found := (own or built_in) if name in _YIELDING else (built_in or own):
            return found
        like = difflib.get_close_matches(name, [*self.commands, *every], 1)
        hint = f"Did you mean /{like[0]}?" if like else "/help lists them."
        raise Problem(f"There is no command /{typed}. {hint}")

    def offered(self) -> dict[str, list[tuple[str, str, str]]]:
        """By topic, each command: the name that leads to it, its arguments and what it does."""
        own = {each.name: each for each in own_commands(self.controller.session).values()}

        def spelt(name: str) -> str:
            return f"builtin:{name}" if name in own and name in _YIELDING else name

        topics = {
            topic: [(spelt(each.name), each.arguments, each.help) for each in commands if each.name not in self._barred]
            for topic, commands in self._topics.items()
        }
        yours = [(self.own_name(name), each.arguments, each.help) for name, each in sorted(own.items())]
        return topics | ({"Yours": yours} if yours else {})

    def own_name(self, name: str) -> str:
        """What leads to the person's command of that name."""
        return f"my:{name}" if (name in self.commands or name in _ALIASES) and name not in _YIELDING else name

    async def _help(self, controller: Controller, text: str) -> Shown:
        lines = ["Type a message for the agent. @PATH adds a file to it, and !COMMAND runs a command."]
        for topic, commands in (await asyncio.to_thread(self.offered)).items():
            lines += ["", topic]
            lines += [f"  {f'/{name} {arguments}'.strip():<23}  {help}" for name, arguments, help in commands]
        return Shown("\n".join(lines), "help")

    def keep_paste(self, text: str) -> None:
        """At once, so that it is there for the line that follows. If it cannot be kept, the text goes back."""
        try:
            paste_chips.keep(self.controller.session.world, text)
        except Problem as problem:
            self.controller.session.events.notice(f"{problem} Its text is in the prompt instead; delete the chip.")
            self.controller.front.give_back(text)

    async def begin(self, lines: Sequence[str]) -> None:
        """Greets the person, and then takes the lines that came with the command that started paneldeck."""
        await first_run.welcome(session := self.controller.session)
        async with session.conversation.lock:
            await hook_points.session_start(session)
        for line in lines:
            if match := LINE.fullmatch(line):
                await self._run(match)
            else:
                self.submit(line)
