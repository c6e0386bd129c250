"""The JSON Schema that a task's answer must match, for `--output-schema`."""

from __future__ import annotations

import itertools
import json
import re
from pathlib import Path
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.workspace.config.files import MAX_BYTES

_FENCED = re.compile(r"^```\w*[ \t]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_ERRORS_SHOWN = 5


class Mismatch(Problem):
    """The answer is not JSON, or does not match the schema."""


class OutputSchema:
    def __init__(self, path: Path) -> None:
        """Read and check the schema. Raise `Problem` if it cannot be used."""
        import jsonschema
        import referencing.jsonschema

        self._schema = _read(path)
        try:
            dialect: type[jsonschema.protocols.Validator] = jsonschema.Draft202012Validator
            if isinstance(self._schema, dict) and isinstance(self._schema.get("$schema"), str):
                dialect = jsonschema.validators.validator_for(self._schema, dialect)
            dialect.check_schema(self._schema)
        except jsonschema.SchemaError as error:
            reason = one_line(error.message, 300)
            raise Problem(f"{path} is not a valid JSON Schema. At {error.json_path}: {reason}.") from None
        registry: referencing.Registry[Any] = referencing.Registry()  # the default one would download a $ref
        resource = referencing.Resource.from_contents(self._schema, referencing.jsonschema.DRAFT202012)
        _check_references(path, resource, registry.resolver_with_root(resource))
        self._validator = dialect(self._schema, registry=registry, format_checker=dialect.FORMAT_CHECKER)

    @property
    def instructions(self) -> str:
        """What the model is told of the form of its answer."""
        schema = json.dumps(self._schema, ensure_ascii=False)
        return f"A program reads your last message. It must be only JSON that matches this JSON Schema:\n{schema}"

    def json_in(self, answer: str) -> str:
        """Return the answer, or its only code block, as one line of JSON in ASCII, or raise `Mismatch`."""
        blocks = _FENCED.findall(answer)
        try:
            value = json.loads(blocks[0] if len(blocks) == 1 else answer)
            line = json.dumps(value, allow_nan=False)
        except (ValueError, RecursionError) as error:
            raise Mismatch(f"The answer is not JSON: {error}.") from None
        try:
            errors = list(itertools.islice(self._validator.iter_errors(value), _ERRORS_SHOWN))
        except RecursionError:
            raise Mismatch("The answer is nested too deeply to check, or the schema's $ref goes in a circle.") from None
        if errors:
            reasons = " ".join(f"At {error.json_path}: {one_line(error.message, 300)}." for error in errors)
            raise Mismatch(f"The answer does not match the schema. {reasons}")
        return line


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:  # it may be a pipe, as in `<(...)`
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Problem(f"The schema {path} is over the limit of {MAX_BYTES:,} bytes.")
        return json.loads(decode(data, str(path)).text)
    except OSError as error:
        raise Problem(f"Cannot read the schema {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise Problem(f"The schema {path} is not JSON: {error}.") from None


def _check_references(path: Path, resource: Any, resolver: Any) -> None:
    """Raise `Problem` for a reference that leads out of the schema or to nothing, before the task costs anything."""
    from referencing.exceptions import Unresolvable

    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in filter(None, map(keywords.get, ("$ref", "$dynamicRef"))):
        try:
            resolver.lookup(str(reference))
        except Unresolvable:
            remedy = "No other file or address is read, so put it under $defs"
            raise Problem(f"The schema {path} refers to {reference}, which is not in it. {remedy}.") from None
    for inner in resource.subresources():
        _check_references(path, inner, resolver.in_subresource(inner))
