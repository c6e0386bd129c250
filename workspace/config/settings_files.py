"""Builds the `Policy` from all the settings files, or from one agent's, skill's or command's front matter."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import plural
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.sources.files.claude_folders import claude_home, managed_settings
from paneldeck.panels.sources.files.globs import anchored_matcher
from paneldeck.panels.sources.files.setup_files import Found
from paneldeck.workspace.config.files import as_list, member, object_in, text_if_there
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.permissions import Rule
from paneldeck.workspace.config.policy import TRUSTED_ITEMS, Policy, files_of
from paneldeck.workspace.config.policy_file import PolicyFile
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.config.settings_env import read_variables
from paneldeck.workspace.config.settings_hooks import read_hooks
from paneldeck.workspace.config.settings_rules import VERDICTS, read_permissions
from paneldeck.workspace.config.unread import name_unknown_groups, name_unread_keys, unread_setup


def load_policy(paths: Paths, settings: Settings) -> Policy:
    """Read the rules, hooks and variables of every settings file, as the files are now."""
    policy = Policy()
    trusted = set(Grants(paths.project).all().get(TRUSTED_ITEMS, ()))
    for verdict in VERDICTS:
        for text in getattr(settings.permissions, verdict):
            rule = Rule.of(verdict, text, "given for this run", paths.root, strict=True)
            policy.rules.append(replace(rule, root=paths.root))
    if settings.other_agents:
        policy.found += unread_setup(paths)
    else:
        unread = filter(os.path.lexists, managed_settings())
        policy.found += (Found("permissions", path, "skipped", f"{path}: other_agents is false.") for path in unread)
    silencing = []  # the files that switch hooks off
    for path, base in files_of(paths, settings).items():
        file = PolicyFile(policy, paths, path, base, trusted)
        data = _parse(file)
        if data is None:
            continue
        _read_sections(file, data)
        if member(data, "disableAllHooks") is True and (file.is_managed or file.check_trust("switch off all hooks")):
            silencing.append(file)
        _add_summary(file)
    if silencing:
        policy.hooks_are_off = True
        policy.stand_ins = []
        spared = [] if any(file.is_managed for file in silencing) else managed_settings()
        policy.hooks = [hook for hook in policy.hooks if hook.file in spared]
    policy.hooks = list({hook.identity: hook for hook in policy.hooks}.values())  # without duplicates
    return policy


def load_entry_policy(paths: Paths, entry: LibraryEntry) -> Policy:
    """Read the hooks in the front matter of an agent, a skill or a command. They need trust as any others do."""
    policy = Policy()
    if not entry.hooks:
        return policy
    trusted = set(Grants(paths.project).all().get(TRUSTED_ITEMS, ()))
    holders = (level for level in reversed(paths.levels) if entry.path.is_relative_to(level))
    file = PolicyFile(policy, paths, entry.path, next(holders, claude_home()), trusted)
    with contextlib.suppress(Problem):  # the text only gives line numbers
        file.text = text_if_there(entry.path) or ""
    for event, groups in file.table({"hooks": entry.hooks}, "hooks").items():
        read_hooks(file, event, groups)
    return policy


def _parse(file: PolicyFile) -> dict[str, Any] | None:
    """Read the file's text and parse it. Return None if it is missing, or is broken, which is recorded as an error."""
    try:
        text = text_if_there(file.path)
        if text is None:
            return None
        file.text = text
        return object_in(file.path, text)
    except Problem as problem:
        file.add_error(str(problem))
        return None


def _read_sections(file: PolicyFile, data: dict[str, Any]) -> None:
    for key, value in file.table(data, "permissions").items():
        read_permissions(file, key, value)
    if not file.is_imported:
        name_unknown_groups(file, file.table(data, "tools"))
        return
    for event, groups in file.table(data, "hooks").items():
        read_hooks(file, event, groups)
    read_variables(file, member(data, "env"))
    _read_excludes(file, member(data, "claudeMdExcludes"))
    name_unread_keys(file, data)


def _read_excludes(file: PolicyFile, globs: object) -> None:
    patterns = tuple(os.path.expanduser(str(glob)) for glob in as_list(globs) if glob)
    try:
        file.policy.excluded_rules += [anchored_matcher((pattern,)) for pattern in patterns]
    except Problem as problem:
        file.skip(f"{file.place('claudeMdExcludes')}: claudeMdExcludes leaves nothing out. {problem}")


def _add_summary(file: PolicyFile) -> None:
    """Record what the file has put in force, for `paneldeck doctor`."""
    rules = sum(rule.file == file.path for rule in file.policy.rules)
    hooks = sum(hook.file == file.path for hook in file.policy.hooks)
    waiting = sum(item.path == file.path for item in file.policy.waiting)
    counts = [f"{plural(rules, 'rule')} and {plural(hooks, 'hook')} applied"]
    if variables := sum(each.file == file.path for each in file.policy.variables):
        counts.append(f"{plural(variables, 'variable')} set")
    if waiting:
        counts.append(f"{waiting} waiting for /trust")
    broken = any(fault.path == file.path for fault in file.policy.faults)
    if (file.is_imported or rules or waiting) and not broken:
        why = "; ".join([*counts, *file.notes])
        file.policy.found.append(Found("permissions", file.path, "waiting" if waiting else "loaded", why))
