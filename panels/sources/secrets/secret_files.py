"""Which files hold secrets, and which of their values count. A value is judged by what it is, and then by its name."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from paneldeck.panels.base.text import folded
from paneldeck.panels.sources.secrets.secret_shapes import is_sample, key_lines, looks_random, only_describes, words_of

_ENDINGS = r"\.(env|pem|key|p8|tfvars)"
_NAMES = (
    r"\.env(rc|[._-].*)?|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc|pgpass)"
    r"|\.git-credentials|\.dev\.vars|credentials(\.(json|ya?ml|toml|ini))?|secrets?(\.(json|ya?ml|toml|ini))?"
)
_FILE, _PART_OF_A_FILE = re.compile(rf".*{_ENDINGS}|{_NAMES}"), re.compile(f"{_ENDINGS}|{_NAMES}")
_SAMPLE_FILE = re.compile(r".*[._-](example|sample|template|dist|defaults)(\.\w+)?")
_SETTING = re.compile(
    r"""^[ \t#-]*+(?:(?:export|set|SET|setx|declare -x)[ \t]+|\$env:)?["']?([\w./:@-]{1,200}?)["']?[ \t]*[=:][ \t]*"""
    r"""(?:"((?:\\.|[^"\\])*+)"|'([^']*)'|(.*))""",
    re.MULTILINE,
)
_INNER = re.compile(r'"([\w.-]{1,200})"\s*:\s*"([^"\\\n]+)"')
_IN_CONNECTION = re.compile(r"""[;?& ](password|pwd|\w{0,20}(?:key|secret|token))=([^;&\s"']{4,200})""", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}):([^\s/\"']{4,200})@")
_NOUN = re.compile(
    r"(secrets?|tokens?|passw(or)?d|pwd|keys?|credentials?|salt|passphrase)$|^(pass|auth|dsn|webhook|private)$"
)
_ORDINARY = re.compile(
    r"true|false|yes|no|on|off|null|none|enabled|disabled|localhost|development|production|staging|test|debug"
    r"|password|secret|changeme|postgres|admin|root|\d{1,5}|\d+[smhd]|\d+(\.\d+)+|\$\{?\w+\}?|(\.{0,2}|~)/[\w./-]{0,80}\.\w+",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[A-Za-z][a-z]{0,13}|[a-z]{1,10}([_. -][a-z]{1,10}|[A-Z][a-z]{1,9})|[A-Z]{1,14}(_[A-Z]{1,10})?")
_PATCHED_FILE = re.compile(r"^(?:--- |\+\+\+ )\"?([^\t\n\"]+)", re.MULTILINE)
_PATCH_END = re.compile(r"^(?![-+ @\\\r\n])|^--- .*\n\+\+\+ ", re.MULTILINE)


class Secret(NamedTuple):
    value: str
    after: str = ""  # if the value is also an ordinary word, the name that it must follow to be a secret


@functools.lru_cache(maxsize=4_096)
def holds_secrets(name: str) -> bool:
    name = re.sub(r"^#|[#~]$|\.(bak|old|orig|save|backup)$", "", folded(name))  # an editor's copy
    return bool(_FILE.fullmatch(name)) and not _SAMPLE_FILE.fullmatch(name)


def those_with_secrets(names: list[str]) -> list[str]:
    """Return the names that `holds_secrets`. One look at them all comes first, which saves 200 ms in 100,000."""
    return list(filter(holds_secrets, names)) if _PART_OF_A_FILE.search(folded("/".join(names))) else []


def is_ordinary(value: str) -> bool:
    """Return whether the value is a word, an example or a common setting."""
    return bool(_WORDS.fullmatch(value) or _ORDINARY.fullmatch(value)) or is_sample(value)


def _password(value: str, after: str) -> Secret:
    return Secret(value, after if _WORDS.fullmatch(value) or is_sample(value) else "")


def _setting(name: str, value: str) -> Secret | None:
    if looks_random(value):
        return Secret(value)
    words = words_of(name)
    if not any(map(_NOUN.search, words)) or only_describes(words) or re.match(r"\w+://", value):
        return None
    return _password(value, name) if _NOUN.search(words[-1]) or len(value) >= 12 else Secret(value, name)


def _candidates(name: str, text: str) -> Iterator[Secret | None]:
    for user, value in _URL_PASSWORD.findall(text):
        yield from (_password(spelling, user) for spelling in (value, unquote(value)))
    yield from (_setting(key, value) for key, value in _IN_CONNECTION.findall(text))
    yield from (_setting(key, value) for key, value in _INNER.findall(text) if not _URL_PASSWORD.search(value))
    if "-----BEGIN" in text:
        yield from (Secret(text[start:end]) for start, end in key_lines(text))
    elif name.endswith(".key") and len(text.split(maxsplit=1)) == 1:
        yield Secret(text.strip())
    if name.endswith(".pem"):
        return
    if name == ".netrc":
        yield from (_password(value, "password") for value in re.findall(r"password\s+(\S+)", text))
    if name == ".pgpass":
        yield from (_password(value, rest) for rest, _, value in (line.rpartition(":") for line in text.split()))
    for key, double, single, bare in _SETTING.findall(text):
        value = double or single or re.split(r"\s#", bare, maxsplit=1)[0].strip()
        if "-----BEGIN" not in value and not _URL_PASSWORD.search(value) and not _INNER.search(value):
            yield from (_setting(key, line.strip()) for line in value.split("\n"))


def secrets_in(name: str, text: str) -> set[Secret]:
    """`name` is of a file that `holds_secrets`."""
    found = list(filter(None, _candidates(folded(name), re.sub(r"\r\n?", "\n", text))))
    for value, after in [secret for secret in found if not secret.value.isascii()]:  # `cat` may garble the rest
        found += [_password(run, after) for run in re.findall(r"[!-~]{6,}", value)]
    return {secret for secret in found if len(secret.value) >= 4 and not _ORDINARY.fullmatch(secret.value)}


def secrets_in_patches(text: str) -> Iterator[tuple[str, set[Secret]]]:
    """For each secret file that a diff in the text shows, its name and the values on either side."""
    done = 0
    for header in _PATCHED_FILE.finditer(text) if "\n+++ " in text else ():
        if header.start() >= done and holds_secrets(name := os.path.basename(header[1].rstrip())):
            end = _PATCH_END.search(text, header.end())
            done = end.start() if end else len(text)
            lines = re.sub(r"(?m)^(@@+ [^@\n]*@@+ ?|[-+ ])", "", text[header.end() : done])
            yield header[1].rstrip().removeprefix("a/").removeprefix("b/"), secrets_in(name, lines)
