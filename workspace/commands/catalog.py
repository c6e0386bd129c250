"""Which command a name leads to, when built-in commands, packages' and the user's own may share it."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Mapping, Sequence

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.agent.own_commands import OwnCommand, own_commands
from paneldeck.workspace.commands import help_text, packaged
from paneldeck.workspace.commands.command import Command, When
from paneldeck.workspace.commands.help_text import Entry
from paneldeck.workspace.commands.unknown import UnknownCommand
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown

_ALIASES = {"exit": "quit", "clear": "new", "": "help"}
# Other agents' names for our commands. One counts only if no command has it, so it never hides one of the user's.
OTHER_NAMES = {
    "usage": "cost",
    "status": "stats",
    "session": "stats",
    "permissions": "allow",
    "approvals": "allow",
    "config": "set",
    "settings": "set",
    "models": "model",
    "agents": "agent",
    "skills": "skill",
    "todos": "todo",
    "name": "rename",
    "sessions": "resume",
    "btw": "ask",
    "branch": "fork",
}
# A user's own command or skill wins over these, which may be younger than theirs.
_OVERRIDABLE = {"login", "drop", "cost", "context", "plan", "rename", "deck", "live", "init", "redo", "ask", "fork"}
_OVERRIDABLE |= {"review", "export", "copy"}

Topics = Mapping[str, Sequence[Command]]


def is_built_in(name: str, topics: Topics) -> bool:
    """Tell whether the name is that of /help, of one of the topics' commands, or of an alias."""
    names = (each.name for commands in topics.values() for each in commands)
    return name in (*names, *_ALIASES, "help")


def how_to_choose(name: str) -> str:
    """Explain how to choose between the user's own command and the built-in of that name."""
    if name in _OVERRIDABLE:
        return f"/builtin:{name} runs the built-in"
    return f"the built-in wins, and /my:{name} runs yours"


class Catalog:
    """The commands that one front end has. The user's own are looked up afresh each time, since they are files."""

    def __init__(self, controller: Controller, built_in: Topics, barred: Collection[str]) -> None:
        """Add /help and the packages' commands to the built-in ones. Those that are `barred` are left out of lists."""
        self._controller = controller
        self._built_in = built_in
        self._barred = barred
        self._topics = {topic: list(commands) for topic, commands in built_in.items()}
        self._topics["Sessions"].append(
            Command("help", "[NAME]", "List the commands, or explain one", self._help, When.AT_ONCE)
        )
        for name, function in controller.session.project.packages.commands.items():
            is_taken = is_built_in(name, built_in) or name in self._own()
            command = packaged.command_from(f"package:{name}" if is_taken else name, function)
            self._topics.setdefault("From packages", []).append(command)
        self.commands = {each.name: each for commands in self._topics.values() for each in commands}

    def _own(self) -> dict[str, OwnCommand]:
        return own_commands(self._controller.session)

    def find(self, typed: str, by_other_names: bool = True) -> Command | OwnCommand:
        """Return the command that the user has named, or raise `UnknownCommand`.

        If a built-in and one of their own share the name, the prefix `my:` or `builtin:` chooses, and they are told so.
        """
        name = typed.removeprefix("my:").removeprefix("builtin:")
        own_by_name = self._own()
        own = own_by_name.get(typed)
        if own is None and not typed.startswith("builtin:"):
            own = own_by_name.get(name)
        built_in = None if typed.startswith("my:") else self.commands.get(_ALIASES.get(name, name))
        if own and built_in:
            self._report_clash(name, own)
            return own if name in _OVERRIDABLE else built_in
        if found := own or built_in:
            return found
        if by_other_names and name in OTHER_NAMES and not typed.startswith("my:"):
            return self.commands[OTHER_NAMES[name]]
        raise UnknownCommand(typed, [*self.commands, *own_by_name, *_ALIASES])

    def _report_clash(self, name: str, own: OwnCommand) -> None:
        if is_built_in(name, self._built_in):
            choice = how_to_choose(name)
        else:
            choice = f"the package's wins, and /my:{name} runs yours"
        self._controller.session.events.notice(f"/{name} is both a built-in and {own.source}: {choice}.", once=True)

    def entries(self) -> list[Entry]:
        """Return every command that can be used here, under the name that leads to it."""
        topics, own = self._listed()
        return [*(entry for entries in topics.values() for entry in entries), *own]

    def _listed(self) -> tuple[dict[str, list[Entry]], list[Entry]]:
        """Return the built-in and the packages' commands by topic, and the user's own."""
        own = {each.name: each for each in self._own().values()}

        def entry(command: Command) -> Entry:
            is_overridden = command.name in own and command.name in _OVERRIDABLE
            return Entry(f"builtin:{command.name}" if is_overridden else command.name, command.arguments, command.help)

        topics = {
            topic: [entry(each) for each in commands if each.name not in self._barred]
            for topic, commands in self._topics.items()
        }
        return topics, [Entry(self._own_name(name), each.arguments, each.help) for name, each in sorted(own.items())]

    def _own_name(self, name: str) -> str:
        """Return what the user must type to reach their own command of that name."""
        is_taken = name in self.commands or name in _ALIASES
        return f"my:{name}" if is_taken and name not in _OVERRIDABLE else name

    async def _help(self, controller: Controller, text: str) -> Shown:
        if text:
            return Shown(self._explanation(text.split()[0].lower().removeprefix("/")), "help")
        topics, own = await asyncio.to_thread(self._listed)
        return Shown(help_text.overview(topics, own), "help")

    def _explanation(self, typed: str) -> str:
        try:
            found = self.find(typed)
        except UnknownCommand as unknown:  # or the whole line would be sent as a message
            raise Problem(unknown.reason) from None
        if isinstance(found, OwnCommand):
            entry = Entry(self._own_name(found.name), found.arguments, f"{found.help} (from {found.source})")
            return help_text.explanation(entry, examples=False)
        aliases = (alias for alias, name in (_ALIASES | OTHER_NAMES).items() if alias and name == found.name)
        return help_text.explanation(Entry(found.name, found.arguments, found.help), aliases)
