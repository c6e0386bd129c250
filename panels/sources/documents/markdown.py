"""Markdown files with front matter, as people really type it. One bad file is named and skipped."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.documents.documents import Documents

T = TypeVar("T")
_KEY = re.compile(r"""["']?([A-Za-z_][\w -]*+)["']?\s*+:(.*)""")
_FENCE, _SPAN = re.compile(r"\s*(`{3,}|~{3,})([^`]*)"), re.compile(r"(?<!`)(`{1,2})(?!`).+?(?<!`)\1(?!`)")
_PROSE = ("description", "summary", "when-to-use")
_DECIDING = (
    *("read-only", "paths", "globs", "always-apply", "disable-model-invocation", "user-invocable"),
    *("tools", "disallowed-tools", "permission-mode", "max-turns", "model"),
)
_KNOWN = {*_PROSE, *_DECIDING, "name", "importance", "labels", "argument-hint", "allowed-tools", "mcp-servers"}
_SPELLINGS = {key.replace("-", ""): key for key in _KNOWN}
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_BETWEEN_WORDS = re.compile(r",(?![^{]*\})")


@dataclass(frozen=True)
class Page:
    path: Path
    fields: Mapping[str, tuple[int, object]]  # each value with its line
    body: str

    def text(self, key: str, default: str = "") -> str:
        value = self.fields.get(key, (0, ""))[1]
        return " ".join((", ".join(map(str, value)) if isinstance(value, list) else str(value)).split()) or default

    def words(self, key: str) -> tuple[str, ...]:
        """A list, or words between commas. A comma within braces is part of a glob."""
        value = self.fields.get(key, (0, ""))[1]
        if not isinstance(value, list):
            text = re.sub(r"(^|\s)#.*", "", str(value)).strip()
            listed = re.fullmatch(r"\[(.*)\]", text, re.DOTALL)  # as `[*.ts]` is, which is no YAML
            value = re.split(r"(?:^|\n)\s*-\s+", listed[1] if listed else text)
        words = (word.strip().strip("\"'") for item in value for word in _BETWEEN_WORDS.split(item))
        return tuple(" ".join(word.split()) for word in words if word)

    def flag(self, key: str, default: bool = False) -> bool:
        word = self.text(key).partition("#")[0].strip().lower()
        if word and word not in (*_YES, *_NO):
            raise Problem(f"{self.where(key)}: {key} must be true or false.")
        return word in _YES if word else default

    def where(self, key: str) -> str:
        return f"{self.path}, line {self.fields.get(key, (1, ''))[0]}"


def _value(raw: str) -> object:
    """YAML where it is YAML, else the text as typed: `description: Use it: now` is common, and is not."""
    typed = raw.strip()
    if not typed or typed[0] not in "\"'[|>-":
        return typed
    import yaml

    try:
        value = yaml.load("value: " + raw.expandtabs(2), yaml.BaseLoader)["value"]
    except (yaml.YAMLError, RecursionError):
        return typed
    return value if isinstance(value, str) or all(isinstance(item, str) for item in value) else typed


def _key_of(typed: str, current: str) -> str:
    """Empty where a line such as `Use when: asked` only goes on with the prose above it."""
    if known := _SPELLINGS.get(re.sub(r"[ _-]", "", typed.lower())):
        return known
    prose = current in _PROSE and (" " in typed.strip() or not typed.islower() or typed in ("user", "assistant"))
    return "" if prose else typed.rstrip().lower().replace("_", "-")


@functools.lru_cache(maxsize=4096)
def _parse(path: Path, text: str) -> Page:
    lines = text.replace("\xa0", " ").split("\n")
    start = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if lines[start].strip() != "---":
        return Page(path, {}, text.strip())
    end = next((n for n in range(start + 1, len(lines)) if lines[n].rstrip() in ("---", "...")), None)
    if end is None:
        raise Problem(f"{path}, line {start + 1}: the front matter has no closing ---.")
    raw: dict[str, tuple[int, list[str]]] = {}
    key = margin = ""
    for number, line in enumerate(lines[start + 1 : end], start + 2):
        line = line.removeprefix(margin)
        if (match := _KEY.fullmatch(line if key else line.lstrip())) and (name := _key_of(match[1], key)):
            margin = margin if key else line[: len(line) - len(line.lstrip())]
            key = name
            if key in raw and key in (*_PROSE, *_DECIDING) and raw[key][1][0].strip() != match[2].strip():
                if key in _DECIDING:
                    raise Problem(f"{path}, line {number}: {key} was given already, on line {raw[key][0]}.")
                raw[key][1].append(match[2])
            else:
                raw[key] = number, [match[2]]
        elif key and not line.startswith("#"):
            raw[key][1].append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise Problem(f"{path}, line {number}: expected `name: value` in the front matter.")
    body = "\n".join(text.split("\n")[end + 1 :]).strip()
    return Page(path, {key: (number, _value("\n ".join(value))) for key, (number, value) in raw.items()}, body)


def read_page(documents: Documents, path: Path) -> Page:
    return _parse(path, documents.read(path, str(path)).text)


def read_pages(
    documents: Documents, paths: Iterable[Path], make: Callable[[Page], T]
) -> tuple[list[T], tuple[str, ...]]:
    """What `make` gives for each good file, and what is wrong with each other one."""
    made, faults = [], []
    for path in paths:
        try:
            made.append(make(read_page(documents, path)))
        except Problem as problem:
            faults.append(str(problem))
    return made, tuple(faults)


def code_in(text: str) -> list[tuple[int, int, str | None]]:
    """Where each fenced block and code span starts and ends, with a block's language."""
    found, opened, offset = list[tuple[int, int, str | None]](), None, 0
    for line in text.split("\n"):
        fence, end = _FENCE.fullmatch(line), offset + len(line)
        if opened is None and fence:
            opened = offset, fence[1], fence[2].strip().lower()
        elif opened is None:
            found += [(offset + span.start(), offset + span.end(), None) for span in _SPAN.finditer(line[:20_000])]
        elif fence and fence[1].startswith(opened[1]) and not fence[2].strip():
            found.append((opened[0], end, opened[2]))
            opened = None
        offset = end + 1
    return [*found, (opened[0], len(text), opened[2])] if opened else found


def with_front_matter(fields: Mapping[str, object], body: str) -> str:
    head = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items() if value)
    return f"---\n{head}---\n{body.strip()}\n"
