"""Reads the `hooks` of a settings file, or of the front matter of an agent, a skill or a command."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.tools.built_in import built_in
from paneldeck.workspace.config.files import as_list, member, plain_key
from paneldeck.workspace.config.hook_matchers import looks_like_rule, split_rule
from paneldeck.workspace.config.hook_scripts import output_fields_in
from paneldeck.workspace.config.permissions import Rule, misspelling_of
from paneldeck.workspace.config.policy import EVENTS, GUARD_EVENT, Hook, guarded_mark
from paneldeck.workspace.config.policy_file import PolicyFile

_CHANGED = "it has changed since you trusted its file. /trust or --trust accepts it"
_SESSION_SOURCES = ("startup", "resume", "clear", "compact")
_CLAUDE_CODE_TOOLS = "Bash Read Edit Write Grep Glob WebFetch WebSearch Skill TodoWrite AskUserQuestion Agent Task"


def read_hooks(file: PolicyFile, key: str, groups: object) -> None:
    """Add the hooks of the event `key` to the policy."""
    event = next((each for each in EVENTS if plain_key(each) == plain_key(key)), None)
    if event is None:
        why = f"{file.place('hooks', key)}: {key} hooks are not run, because paneldeck has no such event."
        meant = misspelling_of(plain_key(key), map(plain_key, EVENTS))
        file.reject(why, restricts=meant == plain_key(GUARD_EVENT) and bool(groups))
        return
    for matcher, entry in _hook_entries(groups):
        landmark = entry  # the value by which its line is found
        if isinstance(entry, dict):
            landmark = member(entry, "command") or member(entry, "type")
        _read_hook_entry(file, event, matcher, entry, file.place("hooks", key, landmark))


def _hook_entries(groups: object) -> Iterator[tuple[object, object]]:
    """Yield each entry of an event with its group's matcher. A group with no `hooks` is taken as an entry itself."""
    for group in as_list(groups):
        if isinstance(group, dict):
            for entry in as_list(member(group, "hooks", [group])):
                yield member(group, "matcher"), entry
        else:
            yield "", group


def _read_hook_entry(file: PolicyFile, event: str, matcher: object, entry: object, place: str) -> None:
    try:
        hook = _parse_hook(file, event, matcher, entry, place)
    except (Problem, msgspec.ValidationError, re.error) as problem:
        fault = str(problem).rstrip(".").replace("`$.", "`")
        hook = _failing_hook(file, event, matcher, entry, place, fault)
        hook = replace(hook, replaces=output_fields_in(hook, file.paths.root))
        effect = "the calls that it guards ask" if hook.guards else "the results that it redacts are withheld"
        outcome = f" Once it is trusted, {effect}." if hook.protects else ""
        file.skip(f"{place}: this {event} hook is not run: {fault}.{outcome}")
        if not hook.protects:
            return
    if _never_matches(hook):
        names = ", ".join(_SESSION_SOURCES) if event == "SessionStart" else "paneldeck's tools"
        file.skip(f"{place}: this {event} hook never runs, because {hook.matcher} matches none of {names}.")
        return
    if hook.replaces and not hook.waits:
        file.skip(f"{place}: this {event} hook is async, so it cannot replace a result.")
    if file.is_managed or file.check_trust(_describe_for_trust(hook), hook.protects):
        file.policy.hooks.append(replace(hook, file=file.path))
    elif hook.protects and guarded_mark(file.path) in file.trusted:
        file.policy.stand_ins.append(replace(hook, file=file.path, fault=_CHANGED))


def _parse_hook(file: PolicyFile, event: str, matcher: object, entry: object, place: str) -> Hook:
    if not isinstance(entry, dict):
        raise Problem("it must be an object with a command")
    kind = str(member(entry, "type", "command")).lower()
    if kind != "command":
        raise Problem(f"its type is {one_line(kind, 30)}, and only commands are run")
    fields = {name: member(entry, name) for name in ("command", "args", "timeout")}
    fields |= {"event": event, "matcher": matcher or "", "place": place, "waits": not _is_async(entry)}
    hook = msgspec.convert(fields | {"project": file.base}, Hook, strict=False, dec_hook=lambda _, value: value)
    if not hook.command.strip():
        raise Problem("its command is empty")
    condition = member(entry, "if")
    if _has_rule_as_matcher(hook):
        tool_names, condition = split_rule(hook.matcher, condition)
        hook = replace(hook, matcher=tool_names)
    hook.matches("")  # raises `re.error` if the matcher is an invalid regex
    only_if = replace(Rule.of("ask", condition, "if", file.base), root=file.paths.root) if condition else None
    folder = file.base if file.base in file.paths.levels else None
    project = folder or file.paths.levels[0]
    hook = replace(hook, matcher=hook.matcher.strip(), only_if=only_if, project=project, folder=folder)
    return replace(hook, replaces=output_fields_in(hook, file.paths.root))


def _failing_hook(file: PolicyFile, event: str, matcher: object, entry: object, place: str, fault: str) -> Hook:
    """Make a hook that always fails, for an entry that cannot be run. With no usable matcher it meets all calls."""
    fields = entry if isinstance(entry, dict) else {}
    command = member(fields, "command")
    hook = Hook(
        event,
        matcher.strip() if isinstance(matcher, str) else "",
        command if isinstance(command, str) and command else json.dumps(entry),
        place,
        file.base,
        waits=not _is_async(fields),
        fault=fault,
    )
    if _has_rule_as_matcher(hook):
        return replace(hook, matcher="")
    try:
        hook.matches("")
    except re.error:
        return replace(hook, matcher="")
    return hook


def _describe_for_trust(hook: Hook) -> str:
    """Return the text that the user is asked to trust. Trust is stored by this text, so any change to it ends that."""
    scope = hook.event
    if hook.matcher:
        scope += f" {hook.matcher}"
    if hook.only_if:
        scope += f" if {hook.only_if.text}"
    arguments = f" {json.dumps(hook.args)}" if hook.args else ""
    return f"run on {scope}: {hook.command}{arguments}"


def _has_rule_as_matcher(hook: Hook) -> bool:
    return hook.event.endswith("ToolUse") and looks_like_rule(hook.matcher)


def _is_async(entry: dict[str, Any]) -> bool:
    return str(member(entry, "async")).lower() == "true"  # front matter has it as text


def _never_matches(hook: Hook) -> bool:
    """Tell whether the matcher takes no way of starting, or no built-in tool and cannot be meant for an MCP tool."""
    if hook.event == "SessionStart":
        return not hook.matches(*_SESSION_SOURCES)
    if not hook.event.endswith("ToolUse") or "__" in hook.matcher or "mcp" in hook.matcher:
        return False
    return not hook.matches(*_CLAUDE_CODE_TOOLS.split(), *(tool.name for tool in built_in()))
