"""Decides which files hold secrets, and which of their values count: first by the value, and then by its name."""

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
    r"\.env(rc|[._-].*)?|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|npmrc|yarnrc(\.yml)?|pypirc|pgpass)"
    r"|\.git-credentials|\.dev\.vars|credentials(\.(json|ya?ml|toml|ini))?|secrets?(\.(json|ya?ml|toml|ini))?"
)
_SECRET_FILE = re.compile(rf".*{_ENDINGS}|{_NAMES}")
_PART_OF_SECRET_FILE = re.compile(f"{_ENDINGS}|{_NAMES}")
_SAMPLE_FILE = re.compile(r".*[._-](example|sample|template|dist|defaults)(\.\w+)?")
_BEFORE_NAME = r"""^[ \t#-]*+(?:(?:export|set|SET|setx|declare -x)[ \t]+|\$env:)?["']?"""
_VALUE = r"""[ \t]*(?:"((?:\\.|[^"\\])*+)"|'([^']*)'|(.*))"""
# The groups of these two are the name, and then the value in double quotes, in single quotes or bare.
_SETTING = re.compile(_BEFORE_NAME + r"""([\w./:@-]{1,200}?)["']?[ \t]*[=:]""" + _VALUE, re.MULTILINE)
_SETTING_WITH_COLON_IN_NAME = re.compile(
    _BEFORE_NAME + r"""([\w./@-]{1,200}+:[\w./:@-]{1,200})["']?[ \t]*(?:=|:[ \t])""" + _VALUE, re.MULTILINE
)
# The address before the name in npm's `//registry.npmjs.org/:_authToken=...`, also on a line that is commented out.
_REGISTRY_PREFIX = re.compile(r"""^[ \t#;]*+["']?(?:https?:)?//[^\s="']{1,500}/:(?=[\w-]+["']?[ \t]*=)""", re.MULTILINE)
# A name and the space after it in `.yarnrc`, whose lines read `name value`.
_YARN_NAME = re.compile(r"^([ \t#]*+[^\s=]++)(?<!:)[ \t]++(?=[^\s=]\S*+[ \t]*$)", re.MULTILINE)
_JSON_PAIR = re.compile(r'"([\w.:-]{1,200})"\s*:\s*"([^"\\\n]+)"')
_CONNECTION_PARAMETER = re.compile(
    r"""[;?& ](password|pwd|\w{0,20}(?:key|secret|token))=([^;&\s"']{4,200})""", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}):([^\s/\"']{4,200})@")
_SECRET_NOUN = re.compile(
    r"(secrets?|tokens?|passw(or)?d|pwd|keys?|credentials?|salt|passphrase)$|^(pass|auth|dsn|webhook|private)$"
)
_COMMON_VALUE = re.compile(
    r"true|false|yes|no|on|off|null|none|enabled|disabled|localhost|development|production|staging|test|debug"
    r"|password|secret|changeme|postgres|admin|root|\d{1,5}|\d+[smhd]|\d+(\.\d+)+|\$\{?\w+\}?|(\.{0,2}|~)/[\w./-]{0,80}\.\w+",
    re.IGNORECASE,
)
_PLAIN_WORDS = re.compile(
    r"[A-Za-z][a-z]{0,13}|[a-z]{1,10}([_. -][a-z]{1,10}|[A-Z][a-z]{1,9})|[A-Z]{1,14}(_[A-Z]{1,10})?"
)
_PATCHED_FILE = re.compile(r"^(?:--- |\+\+\+ )\"?([^\t\n\"]+)", re.MULTILINE)
_PATCH_END = re.compile(r"^(?![-+ @\\\r\n])|^--- .*\n\+\+\+ ", re.MULTILINE)
_MIN_SECRET_CHARS = 4
_LONG_VALUE_CHARS = 12  # from this length, a word such as "key" anywhere in its name makes a value a password


class Secret(NamedTuple):
    value: str
    after: str = ""  # if the value is also an ordinary word, the name that it must follow to be a secret


@functools.lru_cache(maxsize=4_096)
def holds_secrets(name: str) -> bool:
    """Tell whether a file of this name holds secrets. A backup of one does, and an example file does not."""
    name = re.sub(r"^#|[#~]$|\.(bak|old|orig|save|backup)$", "", folded(name))  # an editor's copy
    return bool(_SECRET_FILE.fullmatch(name)) and not _SAMPLE_FILE.fullmatch(name)


def those_with_secrets(names: list[str]) -> list[str]:
    """Return the names for which `holds_secrets` is true."""
    if not _PART_OF_SECRET_FILE.search(folded("/".join(names))):  # saves 200 ms in 100,000 names
        return []
    return list(filter(holds_secrets, names))


def is_ordinary(value: str) -> bool:
    """Tell whether the value is a word, an example or a common setting."""
    return bool(_PLAIN_WORDS.fullmatch(value) or _COMMON_VALUE.fullmatch(value)) or is_sample(value)


def _password_secret(value: str, after: str) -> Secret:
    """Return a password as a secret. One that is also a word or an example is masked only where it follows `after`."""
    if _PLAIN_WORDS.fullmatch(value) or is_sample(value):
        return Secret(value, after)
    return Secret(value)


def _setting_secret(name: str, value: str) -> Secret | None:
    """Return a setting's value as a secret, or None if neither the value nor the name suggests one."""
    if looks_random(value):
        return Secret(value)
    words = words_of(name)
    if not any(map(_SECRET_NOUN.search, words)) or only_describes(words) or re.match(r"\w+://", value):
        return None
    if _SECRET_NOUN.search(words[-1]) or len(value) >= _LONG_VALUE_CHARS:
        return _password_secret(value, name)
    return Secret(value, name)


def _embedded_secrets(text: str) -> Iterator[Secret | None]:
    """Yield the candidates inside URLs, connection strings and JSON."""
    for user, value in _URL_PASSWORD.findall(text):
        yield _password_secret(value, user)
        yield _password_secret(unquote(value), user)
    for name, value in _CONNECTION_PARAMETER.findall(text):
        yield _setting_secret(name, value)
    for name, value in _JSON_PAIR.findall(text):
        if not _URL_PASSWORD.search(value):
            yield _setting_secret(name, value)


def _key_secrets(file_name: str, text: str) -> Iterator[Secret]:
    """Yield each line of a private key, or the whole of a `.key` file that holds one word."""
    if "-----BEGIN" in text:
        for start, end in key_lines(text):
            yield Secret(text[start:end])
    elif file_name.endswith(".key") and len(text.split(maxsplit=1)) == 1:
        yield Secret(text.strip())


def _login_secrets(file_name: str, text: str) -> Iterator[Secret]:
    """Yield the passwords in `.netrc` and `.pgpass`, which have formats of their own."""
    if file_name == ".netrc":
        for value in re.findall(r"password\s+(\S+)", text):
            yield _password_secret(value, "password")
    if file_name == ".pgpass":
        for line in text.split():
            login, _, value = line.rpartition(":")
            yield _password_secret(value, login)


def _settings(file_name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the value on each `name=value` or `name: value` line.

    A line such as `a:b=c` is yielded both ways, since it may set `a`, as in an INI file, or `a:b`, as in .NET.
    """
    if file_name.startswith(".yarnrc"):
        text = _YARN_NAME.sub(r"\1=", text)
    text = _REGISTRY_PREFIX.sub("", text)
    for pattern in (_SETTING, _SETTING_WITH_COLON_IN_NAME):
        for name, double_quoted, single_quoted, bare in pattern.findall(text):
            yield name, double_quoted or single_quoted or re.split(r"\s#", bare, maxsplit=1)[0].strip()


def _assigned_secrets(file_name: str, text: str) -> Iterator[Secret | None]:
    """Yield the candidates among the values of a file's settings."""
    for name, value in _settings(file_name, text):
        if "-----BEGIN" in value or _URL_PASSWORD.search(value) or _JSON_PAIR.search(value):
            continue  # only a part of it is secret, which `_key_secrets` or `_embedded_secrets` finds
        for line in value.split("\n"):
            yield _setting_secret(name, line.strip())


def _candidates(file_name: str, text: str) -> Iterator[Secret | None]:
    yield from _embedded_secrets(text)
    yield from _key_secrets(file_name, text)
    if not file_name.endswith(".pem"):
        yield from _login_secrets(file_name, text)
        yield from _assigned_secrets(file_name, text)


def secrets_in(name: str, text: str) -> set[Secret]:
    """Return the secrets in the text of a file for whose `name` `holds_secrets` is true."""
    text = re.sub(r"\r\n?", "\n", text)
    found = [secret for secret in _candidates(folded(name), text) if secret]
    not_ascii = [secret for secret in found if not secret.value.isascii()]
    for value, after in not_ascii:  # `cat` may garble the other characters, so each ASCII run is a secret too
        found += [_password_secret(run, after) for run in re.findall(r"[!-~]{6,}", value)]
    return {
        secret
        for secret in found
        if len(secret.value) >= _MIN_SECRET_CHARS and not _COMMON_VALUE.fullmatch(secret.value)
    }


def secrets_in_patches(text: str) -> Iterator[tuple[str, set[Secret]]]:
    """Yield the path and the secrets, old and new, of each secret file that a diff in the text shows."""
    if "\n+++ " not in text:
        return
    patch_end = 0
    for header in _PATCHED_FILE.finditer(text):
        path = header[1].rstrip()
        name = os.path.basename(path)
        if header.start() < patch_end or not holds_secrets(name):
            continue
        end_match = _PATCH_END.search(text, header.end())
        patch_end = end_match.start() if end_match else len(text)
        without_diff_marks = re.sub(r"(?m)^(@@+ [^@\n]*@@+ ?|[-+ ])", "", text[header.end() : patch_end])
        yield path.removeprefix("a/").removeprefix("b/"), secrets_in(name, without_diff_marks)
