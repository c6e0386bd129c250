"""Reads the `permissions` of a settings file: its allow, ask and deny rules, and its added folders."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.config.files import as_list, plain_key
from paneldeck.workspace.config.permissions import NoSuchTool, Rule, misspelling_of
from paneldeck.workspace.config.policy import Waiting
from paneldeck.workspace.config.policy_file import PolicyFile
from paneldeck.workspace.config.unread import name_if_limit

VERDICTS = ("deny", "ask", "allow")
_FOLDERS_KEY = "additionaldirectories"


def read_permissions(file: PolicyFile, key: str, value: object) -> None:
    """Add what one key of `permissions` holds to the policy."""
    name = plain_key(key)
    if name in VERDICTS:
        for item in as_list(value):
            _read_rule(file, name, item, file.place("permissions", key, item))
    elif name == _FOLDERS_KEY:
        for item in as_list(value):
            folder = os.path.realpath(file.base / os.path.expanduser(str(item).replace("\0", "")))
            _read_rule(file, "allow", f"Read(/{folder})", file.place("permissions", key, item))
    elif name.startswith(("default", "disable")):
        file.notes.append(f"ignores {key}, since approve sets the mode")
        name_if_limit(file, key, value)
    else:
        why = f"{file.place('permissions', key)}: {key} is not allow, ask or deny."
        file.reject(why, restricts=_may_hold_denies(name, value))


def _read_rule(file: PolicyFile, verdict: str, item: object, place: str) -> None:
    try:
        rule = Rule.of(verdict, item, place, file.base)
    except Problem as problem:
        is_comment = isinstance(item, str) and re.match(r"\s*($|#|// )", item) is not None
        file.reject(str(problem), restricts=verdict != "allow" and not (is_comment or type(problem) is NoSuchTool))
        return
    if not rule.tool or (verdict == "allow" and rule.tool == "write" and rule.specifier and file.is_imported):
        file.notes.append(f"{rule.text} has no effect here")
        return
    to_trust = f"allow {str(item).strip()}"
    mark = Waiting(file.path, to_trust).mark
    rule = replace(rule, root=file.paths.root, imported=file.is_imported, file=file.path, trust_mark=mark)
    if verdict != "allow" or file.check_trust(to_trust):
        file.policy.rules.append(rule)
    else:
        file.policy.untrusted_rules.append(rule)


def _may_hold_denies(key: str, value: object) -> bool:
    """Tell whether an unknown key of `permissions` may hold denies. One that is plainly about allowing does not."""
    if not value or "comment" in key or not key[:1].isalpha():
        return False
    if key.startswith("allow") or misspelling_of(key, ["allow", _FOLDERS_KEY]):
        return False
    return isinstance(value, list | dict) or "(" in str(value) or bool(misspelling_of(key, ["deny", "ask"]))
