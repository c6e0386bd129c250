"""A built-in command that is given to `-p`."""

from __future__ import annotations

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.commands.line import CommandLine
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.session import Session


class OneCommand(Controller):
    """Runs one command. A message that it sends stays in `inbox`, for `-p` to run as it does any task."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._command_line = CommandLine(self)

    def say(self, text: str) -> None:
        self.inbox.append(text)

    def built_in_called_by(self, line: str) -> str | None:
        """Return the name of the built-in command that the line would run, if it would run one."""
        command = self._command_line.built_in_called_by(line)
        return command.name if command else None

    async def run(self, line: str) -> None:
        """Run the command to its end. If it fails, emit the error."""
        try:
            await in_thread(self.session.deck.view)  # or a new session's built-in panels would still be empty
            await self._command_line.begin([line.strip()])
        except (Problem, OSError) as problem:
            self.report(problem)
        await self.wait_until_idle()
