"""The variables that the user's set-up gives to commands: the `env` of settings, and what hooks have exported.

A sandboxed command can write in the project. So a variable that could make a program load code from there is set only
within the sandbox: not for commands outside it, and not for the programs that build it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.base.text import join_first
from paneldeck.panels.sources.processes.sandbox import Sandbox
from paneldeck.panels.sources.processes.sandbox_policy import environment_in

# These name code to load, often by a path that is relative or does not exist yet.
_LOADS_CODE = re.compile(
    r"BASH_ENV|BASH_FUNC_.*|ZDOTDIR|(DY)?LD_\w+|NODE_OPTIONS|PYTHON(HOME|STARTUP|USERBASE)|RUBY(OPT|LIB)"
    r"|PERL5?(OPT|LIB)|\w*JAVA\w*_OPTIONS|GIT_(CONFIG\w*|SSH\w*|ASKPASS|DIR|EXTERNAL_DIFF)"
)
_MAX_NAMED = 10


@dataclass(frozen=True)
class Environment:
    """What one command is started with."""

    variables: dict[str, str]
    prefix: Sequence[str] = ()  # a command line that sets the rest, once it is in the sandbox


class Variables:
    """The variables of one session and its sub-agents."""

    def __init__(self, root: Path, sandbox: Sandbox) -> None:
        self._root = root
        self._sandbox = sandbox
        self.from_settings: Callable[[], Mapping[str, str]] = dict
        self.tell: Callable[[str], None] = lambda _: None  # may be called with the same text again
        self._exported: dict[str, str | None] = {}  # None for one that was unset
        self._made_inside: set[str] = set()  # by code that a sandboxed command may have written

    def export(self, changes: Mapping[str, str | None], made_inside: bool) -> None:
        """Apply the changes to every later command. With `made_inside`, only sandboxed commands get them."""
        if made_inside or self._made_inside:  # a later value may be built from an earlier one
            self._made_inside = self._made_inside | set(changes)
        self._exported = {**self._exported, **changes}

    @property
    def alter_the_shell(self) -> bool:
        """Tell whether even a bare shell in the sandbox may load a library that a command has written there."""
        wanted = {**self.from_settings(), **self._exported}
        return any(name.startswith(("LD_", "DYLD_")) for name in self._inside_only(wanted))

    def forget_exports(self) -> None:
        self._exported = {}
        self._made_inside = set()

    def environment(self, base: Mapping[str, str], own: Mapping[str, str], confined: bool) -> Environment:
        """Return `base` with the variables set, and then the command's `own`."""
        wanted = {**self.from_settings(), **self._exported}
        wanted = {name: value for name, value in wanted.items() if name not in own}
        inside_only = self._inside_only(wanted)
        merged = {**base, **{name: value for name, value in wanted.items() if name not in inside_only}, **own}
        variables = {name: value for name, value in merged.items() if value is not None}
        if confined:
            return Environment(variables, self._prefix(wanted, inside_only))
        if "PATH" in inside_only and "PATH" not in self._made_inside:
            variables["PATH"] = self._outer_path(wanted["PATH"] or "") or base.get("PATH", os.defpath)
        if inside_only:
            self.tell(
                f"Your setting of {join_first(inside_only, _MAX_NAMED)} could lead to code that sandboxed commands "
                "write, so hooks and commands outside the sandbox run without it."
            )
        return Environment(variables)

    def _prefix(self, wanted: Mapping[str, str | None], inside_only: Sequence[str]) -> list[str]:
        """Return the command line that sets what must wait for the sandbox. Tell the user what the sandbox drops."""
        given = {name: value for name, value in wanted.items() if value is not None}
        passed = environment_in(given, Path("/tmp"))
        dropped = [name for name, value in given.items() if passed.get(name) != value]
        if dropped:
            self.tell(
                f"Sandboxed commands run without your setting of {join_first(dropped, _MAX_NAMED)}: the sandbox passes "
                "on no secret or proxy, and has its own temporary folder."
            )
        unset = [f"-u{name}" for name in inside_only if name not in given]
        settings = [f"{name}={given[name]}" for name in inside_only if name in given and name not in dropped]
        return ["/usr/bin/env", *unset, *settings] if unset or settings else []

    def _inside_only(self, wanted: Mapping[str, str | None]) -> list[str]:
        if not (wanted and self._sandbox.active):
            return [name for name in wanted if name in self._made_inside]
        return [name for name, value in wanted.items() if name in self._made_inside or self._leads_inside(name, value)]

    def _leads_inside(self, name: str, value: str | None) -> bool:
        """Tell whether the variable could lead a program to something that a sandboxed command has written."""
        if value is None:
            return False
        if name == "PATH":
            return self._outer_path(value) != value
        if name.endswith("PATH"):  # any relative entry starts in the project
            return any(map(self._is_writable, value.split(":")))
        paths = (word for word in re.split(r"""[\s:=,;"']+""", value) if self._looks_like_path(word))
        return bool(_LOADS_CODE.fullmatch(name)) or any(map(self._is_writable, paths))

    def _looks_like_path(self, word: str) -> bool:
        first, slash, _ = word.partition("/")
        return bool(slash) and os.path.lexists(self._root / first)

    def _outer_path(self, path: str) -> str:
        """Remove from a PATH the folders that sandboxed commands can write.

        Those of the user's own PATH stay, since the sandbox guards them.
        """
        own = os.get_exec_path()
        return ":".join(each for each in path.split(":") if each in own or not self._is_writable(each))

    def _is_writable(self, name: str) -> bool:
        path = self._root / name
        places = (self._root, *self._sandbox.settings().writable)
        forms = (Path(os.path.normpath(path)), Path(os.path.realpath(path)))  # a link in the project can be replaced
        return any(form.is_relative_to(place) for form in forms for place in places)
