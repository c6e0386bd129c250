"""What an editor lets the user choose for a session: its mode, its model and its effort."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable
from typing import get_args

from acp import schema

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, without_surrogates
from paneldeck.panels.library import PLANNER
from paneldeck.workspace.commands import setup
from paneldeck.workspace.config.settings import NO_MODEL, Effort
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.providers.choice import Choice
from paneldeck.workspace.providers.model_list import line_for, offers

_MODES = {  # each mode's name and description
    "ask": ("Ask", "Edits and commands ask first"),
    "edits": ("Accept edits", "Project files are edited without asking"),
    "auto": ("Auto", "Edits and sandboxed commands run without asking"),
    "all": ("Allow all", "Everything runs without asking"),
    "plan": ("Plan", "The agent reads, and changes nothing"),
}
_DEFAULT_EFFORT = "default"
_EFFORTS = {
    _DEFAULT_EFFORT: ("Default", "The model chooses"),
    **{level: (level.capitalize(), "") for level in get_args(Effort)},
}
_LISTING_SECONDS = 3  # how long a response waits for the list of models. A later list comes as an update
_VALUES_NAMED = 10  # in an error


class BadChoice(Problem):
    """The editor named an option or a value that it was not offered."""


def _select(
    id: str, name: str, category: str, current: str, values: dict[str, tuple[str, str]]
) -> schema.SessionConfigOptionSelect:
    listed = [
        schema.SessionConfigSelectOption(value=value, name=label, description=description or None)
        for value, (label, description) in values.items()
    ]
    return schema.SessionConfigOptionSelect(
        type="select", id=id, name=name, category=category, current_value=current, options=listed
    )


def _check(what: str, given: str, offered: Iterable[str], advice: str = "") -> None:
    names = list(offered)
    if given not in names:
        raise BadChoice(f"There is no {what} {given[:80]!r}. Choose from {join_first(names, _VALUES_NAMED)}.{advice}")


class Options:
    """One session's options. A choice holds for the session, and is not offered for saving."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._session = controller.session
        self._listed: dict[str, str] = {}  # the models that /model offers, each with its window and price
        self._used: dict[str, str | None] = {}  # the models that the session has had, each with its base URL
        self._listing: asyncio.Task[None] | None = None

    @property
    def mode(self) -> str:
        return "plan" if self._controller.agent == PLANNER else self._session.settings.approve

    @property
    def _model(self) -> str:
        return without_surrogates(self._session.models.choice.spec or NO_MODEL)

    @property
    def _effort(self) -> str:
        return self._session.conversation.state.setup.effort or _DEFAULT_EFFORT

    @property
    def current(self) -> tuple[object, ...]:
        """A value that changes whenever `config_options` does, and is cheap to compare."""
        return self.mode, self._model, self._effort, self._listed

    def _models(self) -> dict[str, tuple[str, str]]:
        specs = dict.fromkeys((*self._listed, *self._used, self._model))
        return {spec: ("No model" if spec == NO_MODEL else spec, self._listed.get(spec, "")) for spec in specs}

    def modes(self) -> schema.SessionModeState:
        """Return the modes in the form that editors without config options look for."""
        modes = [schema.SessionMode(id=id, name=name, description=text) for id, (name, text) in _MODES.items()]
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)

    def config_options(self) -> list[schema.SessionConfigOptionSelect]:
        return [
            _select("mode", "Mode", "mode", self.mode, _MODES),
            _select("model", "Model", "model", self._model, self._models()),
            _select("effort", "Effort", "thought_level", self._effort, _EFFORTS),
        ]

    def follow_model(self) -> None:
        """Note the model in use, and list the models again if it is new to the session or at a new address."""
        url = self._session.models.choice.url
        if (self._model, url) in self._used.items():
            return
        self._used[self._model] = url
        self.start_listing()

    def start_listing(self) -> None:
        """List the models in the background, since that may ask the server in use."""
        self.close()
        self._listing = asyncio.create_task(self._list_models())

    async def _list_models(self) -> None:
        session = self._session
        try:
            found = await offers(session.models.choice, session.settings, session.project.access)
        except (Problem, OSError) as problem:
            session.events.notice(f"The models cannot be listed. {problem}", once=True)
            return
        self._listed = {without_surrogates(spec): line_for("", entry).strip() for spec, entry in found.items()}
        session.events.changed()

    async def wait_for_models(self) -> None:
        if self._listing:
            await asyncio.wait([self._listing], timeout=_LISTING_SECONDS)

    def set_mode(self, mode: str) -> None:
        _check("mode", mode, _MODES)
        if mode == "plan":
            self._controller.start_planning()
        else:
            self._controller.stop_planning()
            self._controller.set_approval(mode)

    async def choose(self, option: str, value: str) -> None:
        """Set an option. The model and the effort wait for the end of the step, as their commands do."""
        _check("option", option, ("mode", "model", "effort"))
        if option == "mode":
            self.set_mode(value)
            return
        if option == "model":
            _check("model", value, self._models(), " /model KIND:NAME switches to any other.")
        else:
            _check("effort", value, _EFFORTS)
        errors: list[Problem] = []

        async def work() -> None:
            async with self._controller.hold_session(option):
                try:
                    await (self._set_model(value) if option == "model" else self._set_effort(value))
                except Problem as problem:
                    errors.append(problem)

        await asyncio.wait([self._controller.spawn(work())])  # as a job, so that closing the session ends it
        if errors:
            raise errors[0]

    async def _set_effort(self, level: str) -> None:
        if level != self._effort:
            self._session.events.notice(str(await setup.effort.run(self._controller, level)))

    async def _set_model(self, spec: str) -> None:
        """Switch the model. If the new one cannot be used, go back to the one before."""
        if spec == self._model:
            return
        models = self._session.models
        before = models.choice
        try:
            report = await setup.switch_model(models, self._session.deck, Choice(spec, self._used.get(spec)))
        except Problem:
            if models.choice != before:
                with contextlib.suppress(Problem):  # the first error is the one to report
                    await models.use(before.spec, before.url)
            raise
        self._session.events.notice(report)

    def close(self) -> None:
        if self._listing:
            self._listing.cancel()
