"""Reads Markdown files with front matter, which as users type it is often not valid YAML."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.documents.documents import Documents

T = TypeVar("T")
_KEY = re.compile(r"""["']?([A-Za-z_][\w -]*+)["']?\s*+:(.*)""")
_KEY_WITHOUT_COLON = re.compile(r"([\w-]++)(?:\s*=.*|\s+(?i:true|false)\s*)")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,2})(?!`).+?(?<!`)\1(?!`)")
_MAX_LINE_CHARS = 20_000  # how much of a line is searched for code spans
_PROSE_KEYS = ("description", "summary", "when-to-use")
# Keys that decide what is allowed or loaded. Two different values for one of them are an error.
_DECIDING_KEYS = (
    *("read-only", "paths", "globs", "always-apply", "disable-model-invocation", "user-invocable"),
    *("tools", "disallowed-tools", "permission-mode", "max-turns", "model"),
)
_KNOWN_KEYS = {
    *_PROSE_KEYS,
    *_DECIDING_KEYS,
    "name",
    "importance",
    "labels",
    "argument-hint",
    "allowed-tools",
    "mcp-servers",
    "hooks",
}
_KEYS_BY_LETTERS = {key.replace("-", ""): key for key in _KNOWN_KEYS}
_YES = ("true", "yes", "on", "1")
_NO = ("false", "no", "off", "0")
_YAML_SYNTAX = re.compile(r"""^["'\[|>#-]|\s#""")  # a value with none of it is plain text to YAML too
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*\})")


@dataclass(frozen=True)
class Page:
    """A Markdown file, split into its front matter and its body."""

    path: Path
    fields: Mapping[str, tuple[int, object]]  # each value with its line
    body: str
    typed: Mapping[str, str] = field(default_factory=dict)  # each value before it was parsed

    def text(self, key: str, default: str = "") -> str:
        """Return a field as one line of text. The items of a list are joined by commas."""
        _, value = self.fields.get(key, (0, ""))
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        return " ".join(text.split()) or default

    def words(self, key: str) -> tuple[str, ...]:
        """Return the items of a field that is a list, or words between commas. A comma in braces is part of a glob."""
        _, value = self.fields.get(key, (0, ""))
        if not isinstance(value, list):
            text = re.sub(r"(^|\s)#.*", "", str(value)).strip()
            listed = re.fullmatch(r"\[(.*)\]", text, re.DOTALL)  # such as `[*.ts]`, which is not valid YAML
            value = re.split(r"(?:^|\n)\s*-\s+", listed[1] if listed else text)
        words = (word.strip().strip("\"'") for item in value for word in _COMMA_OUTSIDE_BRACES.split(item))
        return tuple(" ".join(word.split()) for word in words if word)

    def flag(self, key: str, default: bool = False) -> bool:
        """Return a field as true or false. Raise `Problem` if it is neither."""
        word = self.text(key).partition("#")[0].strip().lower()
        if word and word not in (*_YES, *_NO):
            raise Problem(f"{self.where(key)}: {key} must be true or false.")
        return word in _YES if word else default

    def nested(self, key: str) -> object:
        """Return a field as texts within lists and dicts, or None if it is empty. Raise `Problem` unless it is YAML."""
        if not self.typed.get(key, "").strip():
            return None
        try:
            return _as_yaml(self.typed[key]) or None
        except Problem as problem:
            raise Problem(f"{self.where(key)}: {key} is not valid YAML: {problem}.") from None

    def where(self, key: str) -> str:
        """Return the file and line of a field, for an error message."""
        line, _ = self.fields.get(key, (1, ""))
        return f"{self.path}, line {line}"


def _as_yaml(raw: str) -> object:
    """Parse what follows a key, with every scalar as text. Raise `Problem` if it is not YAML, or repeats a key."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise Problem("it has the same key twice")
            return mapping

    try:
        return yaml.load("value: " + raw.expandtabs(2), Loader)["value"]
    except (yaml.YAMLError, RecursionError) as error:
        raise Problem(getattr(error, "problem", None) or "it cannot be read") from None


def _parse_value(raw: str) -> object:
    """Parse a value as YAML, or else return it as typed: `description: Use it: now` is common, and is not YAML."""
    typed = raw.strip()
    if not _YAML_SYNTAX.search(typed) or typed.startswith("!"):  # YAML would drop the glob `!dist/**` as a tag
        return typed
    try:
        value = _as_yaml(raw)
    except Problem:
        return typed
    is_list_of_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return value if isinstance(value, str) or is_list_of_texts else typed


def _key_of(typed: str, current: str) -> str:
    """Return the standard form of a typed key. `current` is the key of the field above it.

    Return "" if a line such as `Use when: asked` only continues the prose of that field.
    """
    if known := _KEYS_BY_LETTERS.get(re.sub(r"[ _-]", "", typed.lower())):
        return known
    reads_like_prose = " " in typed.strip() or not typed.islower() or typed in ("user", "assistant")
    if current in _PROSE_KEYS and reads_like_prose:
        return ""
    return typed.rstrip().lower().replace("_", "-")


def _lacks_its_colon(line: str) -> bool:
    """Tell whether a line such as `read-only = true` is meant as a deciding field, and not as more of the one above."""
    match = _KEY_WITHOUT_COLON.fullmatch(line)
    return match is not None and _key_of(match[1], "") in _DECIDING_KEYS


@dataclass
class _RawField:
    """A field of the front matter, before its value is parsed."""

    line_number: int
    lines: list[str]


def _add_field(fields: dict[str, _RawField], key: str, value: str, path: Path, number: int) -> None:
    """Record a `key: value` line. If the key has another value already, prose is joined and a deciding key raises."""
    earlier = fields.get(key)
    if earlier and (key == "hooks" or earlier.lines[0].strip() != value.strip()):
        if key in (*_DECIDING_KEYS, "hooks"):
            raise Problem(f"{path}, line {number}: {key} was already set on line {earlier.line_number}.")
        if key in _PROSE_KEYS:
            earlier.lines.append(value)
            return
    fields[key] = _RawField(number, [value])


def _split_fields(path: Path, lines: list[str], first_number: int) -> dict[str, _RawField]:
    """Group the lines of the front matter by key."""
    fields: dict[str, _RawField] = {}
    key = ""  # of the field that is being read
    margin = ""  # the indentation of the first key, which is taken off each later line
    for number, line in enumerate(lines, first_number):
        line = line.removeprefix(margin)
        match = _KEY.fullmatch(line if key else line.lstrip())
        new_key = _key_of(match[1], key) if match else ""
        if match and new_key:
            if not key:
                margin = line[: len(line) - len(line.lstrip())]
            key = new_key
            _add_field(fields, key, match[2], path, number)
        elif key and not line.startswith("#") and not _lacks_its_colon(line):
            fields[key].lines.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise Problem(f"{path}, line {number}: expected `name: value` in the front matter.")
    return fields


@functools.lru_cache(maxsize=4096)
def _parse(path: Path, text: str) -> Page:
    lines = text.replace("\xa0", " ").split("\n")
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines[start].strip() != "---":
        return Page(path, {}, text.strip())
    end = next((index for index in range(start + 1, len(lines)) if lines[index].rstrip() in ("---", "...")), None)
    if end is None:
        raise Problem(f"{path}, line {start + 1}: the front matter has no closing ---.")
    raw_fields = _split_fields(path, lines[start + 1 : end], first_number=start + 2)
    typed = {key: "\n ".join(raw.lines) for key, raw in raw_fields.items()}
    fields = {key: (raw.line_number, _parse_value(typed[key])) for key, raw in raw_fields.items()}
    body = "\n".join(text.split("\n")[end + 1 :]).strip()
    return Page(path, fields, body, typed)


def read_page(documents: Documents, path: Path) -> Page:
    return _parse(path, documents.read(path, str(path)).text)


def read_pages(
    documents: Documents, paths: Iterable[Path], make: Callable[[Page], T]
) -> tuple[list[T], tuple[str, ...]]:
    """Return the result of `make` for each good file, and an error message for each bad one."""
    made = []
    errors = []
    for path in paths:
        try:
            made.append(make(read_page(documents, path)))
        except Problem as problem:
            errors.append(str(problem))
    return made, tuple(errors)


def code_in(text: str) -> list[tuple[int, int, str | None]]:
    """Return the start, end and language of each fenced block and code span. A span's language is None."""
    found: list[tuple[int, int, str | None]] = []
    open_fence = ""  # the backticks or tildes of the block that is being read
    block_start = 0
    language = ""
    offset = 0
    for line in text.split("\n"):
        fence = _FENCE.fullmatch(line)
        line_end = offset + len(line)
        if open_fence:
            if fence and fence[1].startswith(open_fence) and not fence[2].strip():
                found.append((block_start, line_end, language))
                open_fence = ""
        elif fence:
            open_fence = fence[1]
            block_start = offset
            language = fence[2].strip().lower()
        else:
            for span in _CODE_SPAN.finditer(line[:_MAX_LINE_CHARS]):
                found.append((offset + span.start(), offset + span.end(), None))
        offset = line_end + 1
    if open_fence:
        found.append((block_start, len(text), language))
    return found


def with_front_matter(fields: Mapping[str, object], body: str) -> str:
    """Format a Markdown file. Fields with an empty or false value are left out."""
    head = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items() if value)
    return f"---\n{head}---\n{body.strip()}\n"
