"""Works out a session's window, budget and threshold from what the user, the server and the catalogue say."""

from __future__ import annotations

from dataclasses import replace

from paneldeck.workspace.config.load import Config
from paneldeck.workspace.config.settings import LIMITS, Settings
from paneldeck.workspace.engine.limits import Limits
from paneldeck.workspace.engine.state import Setup


def kept_limits(resumed: Setup, config: Config, model: str | None) -> dict[str, int]:
    """Return the limits that a resumed session was given, unless it is now given others.

    A window belongs to its model, so it is kept only while `model` is the same.
    """
    if not model:
        model = config.settings.model if "model" in config.chosen else resumed.model
    kept = {name: value for name, value in resumed.chosen.items() if name not in config.chosen}
    if model != resumed.model:
        kept.pop("window", None)
    return kept


def chosen_limits(config: Config) -> dict[str, int]:
    """Return the limits that the user has set for this run, and not in a file."""
    values = {name: getattr(config.settings, name) for name in LIMITS if name in config.chosen}
    return {name: value for name, value in values.items() if value}


def resolve_limits(setup: Setup, earlier: Setup, settings: Settings, model_window: int | None) -> Setup:
    """Return the setup with its limits. `model_window` is what the server or the catalogue has said, if anything.

    The user's window ranks above that, and a smaller one that a refusal has revealed ranks above both.
    """
    users_window = settings.window_for(setup.model)
    learnt = dict(setup.learnt)
    if users_window and users_window != setup.told and setup.model == earlier.model:
        learnt.pop(setup.model or "", None)  # the user has just set it, and knows better than the refusal did
    known = [users_window or model_window, learnt.get(setup.model or "")]
    window = min(filter(None, known), default=None)
    limits = Limits.of(window, settings.budget, settings.threshold)
    return replace(setup, told=users_window, learnt=learnt, limits=limits)
