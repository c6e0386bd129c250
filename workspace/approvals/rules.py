"""What "always" stores for a command, a site, a tool or a folder: first as we suggest it, then as the person edits it.

An edited rule must cover the action that was asked about, since one that does not is likely to be a slip.
"""

from __future__ import annotations

import fnmatch
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.approvals.read_only_commands import is_reader
from paneldeck.workspace.approvals.shell_analysis import Words
from paneldeck.workspace.config.grants import Grants

# What these do depends wholly on their arguments, so "always" covers one exact command.
_OPEN_ENDED = re.compile(
    r"(ba|z|da|fi|k)?sh|sudo|doas|su|env|eval|exec|command|builtin|source|\.|xargs|time|timeout|nice|nohup|watch|ssh|scp"
    r"|rsync|find|sed|g?awk|perl|ruby|node|deno|python[\d.]*|php|rm|mv|cp|ln|dd|tee|chmod|chown|kill|pkill|curl|wget|npx|uvx"
)
_WITH_SUBCOMMANDS = {
    "git",
    "npm",
    "pnpm",
    "yarn",
    "bun",
    "cargo",
    "go",
    "uv",
    "poetry",
    "pip",
    "docker",
    "gh",
    "make",
    "kubectl",
}


def _prefix(words: Words) -> Words | None:
    name = os.path.basename(words[0])
    if name.startswith("python") and words[1:2] == ("-m",) and len(words) > 2:
        return words[:3]
    if _OPEN_ENDED.fullmatch(name):
        return None
    length = 3 if words[1:2] in (("run",), ("exec",)) else 2 if name in _WITH_SUBCOMMANDS else 1
    plain = len(words) >= length and all(re.fullmatch(r"\w[\w:.-]*", word) for word in words[1:length])
    return words[:length] if plain and not (length == 3 and _OPEN_ENDED.fullmatch(words[2])) else None


def covered(words: Words, prefixes: Sequence[Words]) -> bool:
    return any(prefix and words[: len(prefix)] == prefix for prefix in prefixes)


def for_command(command: str, acting: Sequence[Words] | None, grants: Grants) -> Question:
    """`acting` are its parts that nothing allows yet, or None if it is not wholly understood."""
    hint = "whole words, then * for whatever follows them" if acting else "only the exact command can be allowed"

    def exactly() -> Question:
        always = "run exactly this command in this project"
        return offer(always, command, lambda: grants.add("exact commands", command))

    def starting(prefixes: Sequence[Words]) -> Question:
        spelt = list(dict.fromkeys(map(shlex.join, prefixes)))
        always = f"run {' and '.join(f'`{prefix} *`' for prefix in spelt)} in this project"
        return offer(always, ", ".join(f"{prefix} *" for prefix in spelt), lambda: grants.add("commands", *spelt))

    def offer(always: str, rule: str, remember: Callable[[], None]) -> Question:
        return Question("Run this command?", command, "bash", always, remember, {}, rule, hint, edited)

    def edited(rule: str) -> Question:
        if rule.strip() == command.strip():
            return exactly()
        if not acting:
            raise Problem("What this command runs cannot be told from its first words, so the rule must be all of it.")
        if not rule.rstrip().endswith("*"):
            raise Problem("End the rule with * for any command that starts that way, or give the whole command.")
        try:
            prefixes = [tuple(shlex.split(each)) for each in re.split(r"[ :]?\*\s*(?:,|$)", rule.strip())[:-1]]
        except ValueError as error:
            raise Problem(f"The rule cannot be read: {error}.") from None
        if not all(prefixes):
            raise Problem("Put the command's first words before the *. To allow everything, /set approve all.")
        if missed := next((words for words in acting if not covered(words, prefixes)), None):
            raise Problem(
                f"That rule does not cover `{shlex.join(missed)}`. "
                f"Give whole words before the *, as in `{shlex.join(missed[:2])} *`."
            )
        return starting(prefixes)

    usual = [None if is_reader(words[0]) and words[0] != "git" else _prefix(words) for words in acting or ()]
    return starting([prefix for prefix in usual if prefix]) if usual and None not in usual else exactly()


def for_name(asked: Question, verb: str, kind: str, name: str, grants: Grants) -> Question | None:
    """A site or a tool. None if it is allowed already. Patterns are kept apart, so that no stored name becomes one."""
    patterns = f"{kind} patterns"
    if grants.has(kind, name) or any(fnmatch.fnmatchcase(name, each) for each in grants.all().get(patterns, ())):
        return None

    def offer(rule: str) -> Question:
        if (rule := rule.strip()) != name and not fnmatch.fnmatchcase(name, rule):
            raise Problem(f"That rule does not cover {name}.")
        return replace(
            asked,
            always=f"{verb} {rule} in this project",
            remember=lambda: grants.add(kind if rule == name else patterns, rule),
            rule=rule,
            rule_hint="* stands for any text",
            with_rule=offer,
        )

    return offer(name)


def for_folder(path: Path, root: Path, allow: Callable[[Path], None]) -> Question:
    def offer(rule: str) -> Question:
        if not path.is_relative_to(folder := disk.resolve(root, rule.strip())):
            raise Problem(f"{path} is not in {folder}.")
        always, hint = f"read in {folder} for this session", "a folder, with all below it"
        title = "Read outside the project?"
        return Question(title, str(path), "text", always, lambda: allow(folder), {}, str(folder), hint, offer)

    return offer(str(path if path.is_dir() else path.parent))
