"""The commands of installed packages. Each is a function of its text that returns words for the user, or a panel."""

from __future__ import annotations

from collections.abc import Callable

from paneldeck.panels.base.output import Output
from paneldeck.panels.base.text import one_line
from paneldeck.tools.context import Context
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.commands.command import Command, When
from paneldeck.workspace.commands.run_as_user import act
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.extensions.functions import outcome_of


def command_from(name: str, function: Callable[[str], object]) -> Command:
    """Wrap a package's function as a command. The first line of its docstring is the help."""

    async def run(controller: Controller, text: str) -> str:
        def work(context: Context) -> Outcome:
            outcome = outcome_of(context, f"/{name}", lambda: function(text))
            return outcome.text if type(outcome) is Output else outcome

        return await act(controller, work)

    summary, _, _ = (function.__doc__ or "").strip().partition("\n")
    return Command(name, "[TEXT]", one_line(summary, 120), run, When.BETWEEN_STEPS)
