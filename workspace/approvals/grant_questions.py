"""Builds the rule that the answer "always" stores for a command, a site, a tool or a folder. The user may edit it.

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

# The kinds of grant for commands.
EXACT_COMMANDS = "exact commands"
COMMAND_PREFIXES = "commands"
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


def suggested_prefix(words: Words) -> Words | None:
    """Return the first words that "always" should allow, or None if it should allow only the exact command."""
    if is_reader(words[0]) and words[0] != "git":  # a reader asks only because of its arguments
        return None
    name = os.path.basename(words[0])
    if name.startswith("python") and words[1:2] == ("-m",) and len(words) > 2:
        return words[:3]
    if _OPEN_ENDED.fullmatch(name):
        return None
    runs_another = words[1:2] in (("run",), ("exec",))
    if runs_another:
        length = 3
    elif name in _WITH_SUBCOMMANDS:
        length = 2
    else:
        length = 1
    if len(words) < length or not all(re.fullmatch(r"\w[\w:.-]*", word) for word in words[1:length]):
        return None
    if runs_another and _OPEN_ENDED.fullmatch(words[2]):
        return None
    return words[:length]


def covered(words: Words, prefixes: Sequence[Words]) -> bool:
    """Tell whether the command starts with one of the prefixes."""
    return any(prefix and words[: len(prefix)] == prefix for prefix in prefixes)


def for_command(command: str, acting: Sequence[Words] | None, grants: Grants) -> Question:
    """Return the question about a command, with a suggested rule.

    `acting` holds its parts that nothing allows yet. It is None if the command is not wholly understood.
    """
    hint = "whole words, then * for whatever follows them" if acting else "only the exact command can be allowed"

    def offer_exact() -> Question:
        always = "run exactly this command in this project"
        return offer(always, command, lambda: grants.add(EXACT_COMMANDS, command))

    def offer_prefixes(prefixes: Sequence[Words]) -> Question:
        texts = list(dict.fromkeys(map(shlex.join, prefixes)))
        always = f"run {' and '.join(f'`{prefix} *`' for prefix in texts)} in this project"
        return offer(always, ", ".join(f"{prefix} *" for prefix in texts), lambda: grants.add(COMMAND_PREFIXES, *texts))

    def offer(always: str, rule: str, remember: Callable[[], None]) -> Question:
        title = "Run this command?"
        return Question(title, command, "bash", always, remember, rule=rule, rule_hint=hint, with_rule=offer_edited)

    def offer_edited(rule: str) -> Question:
        if rule.strip() == command.strip():
            return offer_exact()
        return offer_prefixes(_parse_prefixes(rule, acting))

    suggested = [suggested_prefix(words) for words in acting or ()]
    if not suggested or None in suggested:
        return offer_exact()
    return offer_prefixes([prefix for prefix in suggested if prefix])


def _parse_prefixes(rule: str, acting: Sequence[Words] | None) -> list[Words]:
    """Parse an edited rule such as `npm test *, make *`. Raise `Problem` unless it covers all of `acting`."""
    if not acting:
        raise Problem("The first words do not show what this command runs, so the rule must be the whole command.")
    if not rule.rstrip().endswith("*"):
        raise Problem("End the rule with * for any command that starts that way, or write the whole command.")
    try:
        prefixes = [tuple(shlex.split(each)) for each in re.split(r"[ :]?\*\s*(?:,|$)", rule.strip())[:-1]]
    except ValueError as error:
        raise Problem(f"The rule cannot be read: {error}.") from None
    if not all(prefixes):
        raise Problem("Put the command's first words before the *. To allow everything, /set approve all.")
    if missed := next((words for words in acting if not covered(words, prefixes)), None):
        raise Problem(
            f"That rule does not cover `{shlex.join(missed)}`. "
            f"Put whole words before the *, as in `{shlex.join(missed[:2])} *`."
        )
    return prefixes


def for_name(asked: Question, verb: str, kind: str, name: str, grants: Grants) -> Question | None:
    """Add an "always" rule to the question about a site or a tool. Return None if that name is allowed already.

    Patterns are stored apart from names, so that no stored name is read as a pattern.
    """
    patterns = f"{kind} patterns"
    if grants.has(kind, name) or any(fnmatch.fnmatchcase(name, each) for each in grants.all().get(patterns, ())):
        return None

    def offer(rule: str) -> Question:
        rule = rule.strip()
        if rule != name and not fnmatch.fnmatchcase(name, rule):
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
    """Return the question about reading outside the project. The answer "always" calls `allow` with a folder."""

    def offer(rule: str) -> Question:
        folder = disk.resolve(root, rule.strip())
        if not path.is_relative_to(folder):
            raise Problem(f"{path} is not in {folder}.")
        return Question(
            "Read outside the project?",
            str(path),
            "text",
            always=f"read in {folder} for this session",
            remember=lambda: allow(folder),
            rule=str(folder),
            rule_hint="a folder, with all below it",
            with_rule=offer,
        )

    return offer(str(path if path.is_dir() else path.parent))
