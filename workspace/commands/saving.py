"""Offers to save a choice that was made with /model or /set, so that later sessions start with it."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping

from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.config.load import load_config
from paneldeck.workspace.config.saving import save_settings, saved_settings
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown
from paneldeck.workspace.providers.choice import may_hold_secret

_LABELS = {"y": "Yes, save it", "n": "No, only for now"}


def offer_to_save(controller: Controller, values: Mapping[str, object]) -> None:
    """Ask once the command has ended, so that the question holds up no work. A script is never asked."""
    if controller.front.attended:
        controller.spawn(_offer(controller, values))


async def _offer(controller: Controller, values: Mapping[str, object]) -> None:
    project = controller.session.project
    events = controller.session.events
    saved = saved_settings(project.paths)
    changes = {name: value for name, value in values.items() if saved.get(name) != value}
    if not changes:
        return
    lines = "\n".join(_line(name, value) for name, value in changes.items())
    if may_hold_secret(str(values.get("base_url"))) or project.secrets.mask(lines) != lines:
        events.notice("That is not saved, because it may hold a secret.")
        return
    answer = await controller.front.confirm(
        Question("Save it for all your projects?", lines, "text", "", labels=_LABELS)
    )
    if answer.verdict == "no":
        if answer.reason:  # the user has typed on, and there is no model to tell
            controller.front.restore_draft(answer.reason)
        return
    await asyncio.to_thread(save_settings, project.paths, values)
    said = f"Saved in {project.paths.config / 'config.toml'}."
    at_next_start = load_config(project.paths, {}).settings
    if overridden := [name for name, value in values.items() if getattr(at_next_start, name) != value]:
        said += f" Here, a variable or the project's config still sets {' and '.join(overridden)}."
    events.emit(Shown(said))


def _line(name: str, value: object) -> str:
    return f"{name} is removed" if value is None else f"{name} = {json.dumps(value, ensure_ascii=False)}"
