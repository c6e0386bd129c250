"""The start of a session from the command line's options, in the front end that they ask for."""

from __future__ import annotations

import argparse
import gc
import logging
import os
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from paneldeck.panels.base import tokens
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import visible
from paneldeck.workspace.cli.usage import DONE, WrongUsage, print_error
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import Settings

if TYPE_CHECKING:
    from paneldeck.workspace.config.load import Config
    from paneldeck.workspace.front_end import FrontEnd
    from paneldeck.workspace.project import Project
    from paneldeck.workspace.session import Session


def flags_in(options: argparse.Namespace) -> dict[str, object]:
    """Return the options that are settings, by name."""
    flags = {field.name: getattr(options, field.name) for field in fields(Settings) if field.name in options}
    if rules := getattr(options, "allow", None):
        flags["permissions"] = {"allow": rules}
    return flags


def checked_config(paths: Paths, options: argparse.Namespace) -> Config:
    """Set up garbage collection and logging, and load the config. Raise `WrongUsage` for a bad setting."""
    gc.set_threshold(300_000)  # imports make many objects and no garbage
    if os.environ.get("PANELDECK_DEBUG"):
        logging.basicConfig()
        logging.getLogger("paneldeck").setLevel(logging.DEBUG)
    else:
        logging.getLogger().addHandler(logging.NullHandler())  # or a library's warning would land on the screen
    from paneldeck.workspace.config import folders, load
    from paneldeck.workspace.config.permissions import Rule

    if refused := folders.reach_of(paths, getattr(options, "add_dirs", None) or ()).refused:
        raise WrongUsage(f"--add-dir: {refused[0]}")
    try:
        for text in getattr(options, "allow", None) or ():
            Rule.from_flag(text, paths.root)
    except Problem as problem:
        raise WrongUsage(str(problem)) from None
    try:
        return load.load_config(paths, flags_in(options), "--")
    except load.BadSetting as problem:
        raise WrongUsage(str(problem)) from None


def open_project(options: argparse.Namespace, paths: Paths) -> Project:
    from paneldeck.workspace.project import Project

    project = Project(paths, flags_in(options))
    if options.trust:
        project.trust_at_start()
    return project


def _paths_for(options: argparse.Namespace, here: Paths) -> Paths:
    """Return the paths to work in. A session that is resumed from a subfolder goes on in its own folder."""
    if not (options.newest or options.resume):
        return here
    from paneldeck.workspace.store.nearby import paths_to_resume

    return paths_to_resume(here, options.resume if isinstance(options.resume, str) else None)


def _list_sessions(paths: Paths, has_task: bool) -> int:
    """Print the sessions for a bare --resume that has nobody to choose one. No task runs."""
    from paneldeck.workspace.store.sessions import Sessions

    lines = "\n".join(listed.line() for listed in Sessions(paths.project).listing())
    print(visible(lines) or "This folder has no session yet.", file=sys.stderr if has_task else sys.stdout)
    advice = "Choosing a session needs a terminal, so none was opened. Use --resume ID or --continue."
    if has_task:
        raise WrongUsage(advice)
    print_error(advice)
    return DONE


def launch(options: argparse.Namespace) -> int:
    """Run a session with -p, in the plain REPL or on the full screen, and return the exit code."""
    here = Paths.of()
    paths = _paths_for(options, here)
    loaded = checked_config(paths, options)
    if options.deck is not None:
        from paneldeck.workspace.deck import deck_file

        deck_file.path_of(paths.root, options.deck)  # raises if there is no such deck, before anything starts

    chooses_session = options.resume is True
    if chooses_session and (options.prompt is not None or not sys.stdin.isatty()):
        return _list_sessions(paths, has_task=options.prompt is not None)
    resume = False if chooses_session else options.resume or options.newest

    def open_session(front: FrontEnd) -> Session:
        from paneldeck.workspace.session import open_session

        project = open_project(options, paths)
        if paths != here:
            project.tell_at_start(f"This session works in {paths.root}, where it began. Paths start there.")
        return open_session(project, front, resume)

    if options.prompt is not None:
        tokens.load_in_background()
        from paneldeck.workspace.agent.output_schema import OutputSchema
        from paneldeck.workspace.cli import headless

        schema = None
        if options.output_schema is not None:
            schema = OutputSchema(Path(options.output_schema))
            appended = options.append_system_prompt or loaded.settings.append_system_prompt
            options.append_system_prompt = f"{appended}\n\n{schema.instructions}"
        return headless.main(open_session, options.prompt, options.json, options.deck, schema)
    opening = ["/resume"] if chooses_session else []
    if options.deck:
        opening.append(f"/deck load {options.deck}")
    if task := " ".join(options.task):
        opening.append(task)
    if options.plain or not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        from paneldeck.workspace.ui import plain

        plain.main(open_session, opening)
    else:
        from paneldeck.workspace.ui import application

        application.main(open_session, loaded.settings, paths.project, opening)
    return DONE
