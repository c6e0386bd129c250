"""Granting and revoking what the agent may read, change and run."""

from __future__ import annotations

import asyncio

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import typed_words
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.commands import grants
from paneldeck.workspace.commands.command import When, command
from paneldeck.workspace.commands.run_as_user import apply_and_report
from paneldeck.workspace.config.folders import folder_to_add
from paneldeck.workspace.config.load import load_config
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.project import WAITING_SHOWN


@command("trust")
async def trust(controller: Controller, text: str) -> str:
    """Trust and apply the config, MCP servers, rules and hooks as they are now"""
    project = controller.session.project
    waiting = project.waiting(load_config(project.paths, project.flags))
    if len(waiting) > WAITING_SHOWN and controller.front.attended:  # start-up did not show them all
        asked = Question("Trust and apply all of these?", project.secrets.mask("\n".join(waiting)), "text", "")
        answer = await controller.front.confirm(asked)
        if answer.verdict == "no":
            return "Nothing was trusted."
    withheld, lifted = project.trust()
    project.connect()
    lists = {
        "Trusted, until these change:": withheld,
        "No longer applied, because the files no longer have them:": lifted,
    }
    said = "\n".join("\n  ".join([heading, *items]) for heading, items in lists.items() if items)
    said = controller.session.world.secrets.mask(said or "Nothing is waiting for trust.")
    try:
        controller.session.apply_settings()
    except Problem as problem:
        report = await apply_and_report(controller.session.deck, said)
        raise Problem(f"{report}\nNot all of it could be applied. {problem}") from None
    return await apply_and_report(controller.session.deck, said)


@command("allow", "[FILE]", unmasked=True)
async def allow(controller: Controller, text: str) -> str:
    """Let the model see a file's secrets. With no file, list all that you have allowed"""
    session = controller.session
    if not text:
        return grants.listing(session)
    path = session.world.resolve(text)
    if not path.is_file():
        raise Problem(f"{text} is not a file.")
    session.project.grants.add("secrets", str(path))
    session.world.secrets.allow(path)
    return await apply_and_report(session.deck, f"The secrets in {text} will reach the model unmasked.")


@command("add-dir", "DIR", unmasked=True)
async def add_dir(controller: Controller, text: str) -> str:
    """Work in another folder too, until you quit"""
    project = controller.session.project
    folder = folder_to_add(project.paths, text)
    if project.reach.changes(folder):
        return f"{folder} is already a working folder."
    project.set("add_dirs", [*project.settings.add_dirs, str(folder)])
    return await apply_and_report(controller.session.deck, f"{folder} can now be read and changed like the project.")


@command("mine", "[FILE...]", when=When.AT_ONCE)
async def mine(controller: Controller, text: str) -> str:
    """Restore changes of yours that the sandbox reverted by mistake. With no file, list them"""
    world = controller.session.world
    guard = world.processes.guard
    if not text:
        waiting = ", ".join(guard.waiting())
        if not waiting:
            return "The sandbox has not reverted any change."
        return f"The sandbox has reverted changes to {waiting}. If one was yours, /mine FILE restores it."
    names = await asyncio.to_thread(guard.put_back, typed_words(text))
    world.invalidate_caches(by_person=True)
    return f"Restored your changes to {', '.join(names)}."


@command("revoke", "[NUMBER|WORDS]", unmasked=True)
async def revoke(controller: Controller, text: str) -> str:
    """Revoke one grant that /allow lists. With no argument, revoke all grants, allowed files and trust"""
    session = controller.session
    said = grants.revoke_all(session) if text in ("", "all") else grants.revoke_one(session, text)
    return await apply_and_report(session.deck, said)
