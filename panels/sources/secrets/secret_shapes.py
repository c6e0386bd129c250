"""Finds the secrets that can be recognised in any text: known tokens, private keys, and random assigned values."""

from __future__ import annotations

import re
from collections.abc import Iterator

Span = tuple[int, int]
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:\\[rn]|[\w+/=\s:,>+-])*?)(?=-----END|\Z|[^\w+/=\s:,>+\\-])")
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{16,}|(?<=\\n)[A-Za-z0-9+/=]{16,}")
_WORD_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# These read the text in lower case. A name may be quoted or annotated, and its value aligned.
_ASSIGNMENT = rb"""(\w{0,20})["'\]]{0,2}[ \t]{0,60}(?::[ \t]?[\w.&\[\] |]{1,30}?[ \t]{0,60}=|:=|=>|[=:])[ \t]{0,60}"""
_VALUE = rb"""[bru]?(["'`]?)([\w+/-]{12,200}={0,2})(?![\w+/=(-]|\.\.\.)"""
_ASSIGNED = [re.compile(clue + _ASSIGNMENT + _VALUE) for clue in (b"secret", b"token", b"passw", b"key")]
_NAME_START = re.compile(r"[\w-]*\Z")
_MENTION = re.compile(r"""(["'][\w:]+::|\.svg\?)\Z""")  # a quoted type, or the address of a badge
# Words that, before "key" or "token", show that it is secret or that it is not.
_SECRET_KINDS = "api access secret private auth app encryption signing license licence master account client admin"
_SECRET_KINDS += " subscription service crypto hmac jwt session deploy"
_PUBLIC_KINDS = "next page continuation sync change idempotency client request cursor public pub publishable site"
_PUBLIC_KINDS += " pagination lock task resume start csrf"
# A name that ends in one of these describes a secret, and does not hold one.
_DESCRIBING_WORDS = {
    *("id", "ids", "name", "names", "type", "types", "mode", "prefix", "suffix", "path", "file", "dir", "url"),
    *("uri", "host", "port", "header", "headers", "field", "algorithm", "alg", "length", "size", "ttl", "timeout"),
    *("expiry", "expiration", "lifetime", "realm", "scope", "scopes", "issuer", "audience", "provider", "backend"),
    *("driver", "method", "endpoint", "user", "username", "email", "domain", "enabled", "region", "arn", "version"),
    *("format", "fingerprint", "checksum", "sha", "digest", "label", "class", "strategy", "cookie", "table"),
    *("column", "source", "store"),
}
_SAMPLE = re.compile(r"example|sample|dummy|placeholder|change.?(me|this)|your[_ -]|x{5}|\*{3}|<.*>", re.IGNORECASE)
# The examples in the OAuth standards and on jwt.io, which libraries' documents repeat.
_PUBLISHED_EXAMPLES = (
    *("2YotnFZFEjr1zCsicMWpAA", "tGzv3JOkF0XG5Qx2TlKWIA", "7Fjfp0ZBr1KtDRbnfVdmIw", "h480djs93hd8"),  # RFC 6749
    *("kkk9d7dh3k39sjv7", "nnch734d00sl2jdk", "hh5s93j4hdidpola", "hdhd0244k9j7ao03", "pfkkdhi9sl3r4s00"),  # RFC 5849
    *("kd94hf93k423kf44", "ad180jjd733klru7", "SflKxwRJSMeKKF2QT4fwpMeJf36POk6yJV_adQssw5c"),
)
_UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_SECRET_NOUN = re.compile("secrets?$|token$|passw(or)?d$|key$")
_COUNTING = re.compile(r"1234567|abcdefg|a1b2c3|1a2b3c", re.IGNORECASE)
_LOOK_BEHIND_CHARS = 40  # how much text before "key", "token" and the like is read for the start of the name
# Each with a fixed stretch of text to look for first, which is far quicker than the pattern.
_TOKENS = [
    (clue, re.compile(rf"(?<![A-Za-z0-9]){pattern}"))
    for clue, pattern in {
        "sk-": r"sk-(?!ecdsa-|ssh-)(?=[\w-]*[\dA-Z])[\w-]{20,}",
        "k_live_": r"[sr]k_live_\w{16,}",
        "k_test_": r"[sr]k_test_\w{16,}",
        **{f"gh{kind}_": rf"gh{kind}_\w{{30,}}" for kind in "pousr"},
        "github_pat_": r"github_pat_\w{30,}",
        "glpat-": r"glpat-[\w-]{20,}",
        "AKIA": r"AKIA[0-9A-Z]{16}\b",
        "ASIA": r"ASIA[0-9A-Z]{16}\b",
        "AIza": r"AIza[\w-]{35}",
        "xox": r"xox[abprs]-[\w-]{10,}",
        "hf_": r"hf_[A-Za-z0-9]{30,}",
        "npm_": r"npm_[A-Za-z0-9]{36}",
        "pypi-": r"pypi-Ag[\w-]{40,}",
        "eyJ": r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{10,}",
    }.items()
]


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words, without digits: `dbPassword2` and `DB_PASSWORD_2` are both db, password."""
    return [piece.lower() for piece in _WORD_PIECE.findall(name) if not piece.isdigit()]


def only_describes(words: list[str]) -> bool:
    """Tell whether a name only describes a secret, as `TOKEN_TYPE` and `KEY_PREFIX` do."""
    return bool(words) and words[-1] in _DESCRIBING_WORDS


def is_sample(value: str) -> bool:
    """Tell whether the value is a stand-in or a published example."""
    return bool(_SAMPLE.search(value)) or value.endswith(_PUBLISHED_EXAMPLES)


def looks_random(value: str) -> bool:
    """Tell whether the value has a long run of letters and digits that is not made of words."""
    return any(map(_is_random_run, re.findall(r"[A-Za-z0-9+=]{12,}", value)))


def _is_random_run(run: str) -> bool:
    pieces = _WORD_PIECE.findall(run)
    if len(pieces) < 5:
        return False
    words = [piece for piece in pieces if len(piece) > 2 and re.search("[aeiouy]", piece, re.IGNORECASE)]
    mostly_words = sum(map(len, words)) >= len(run) * 0.7
    many_numbers = sum(map(str.isdigit, pieces)) > 3
    return many_numbers or not mostly_words


def key_lines(text: str) -> Iterator[Span]:
    """Yield the span of each line of base64 in a private key."""
    if "PRIVATE KEY" not in text:
        return
    for block in _PRIVATE_KEY.finditer(text):
        for line in _KEY_LINE.finditer(text, *block.span(1)):
            yield line.span()


def names_a_secret(name: str, value: str) -> bool:
    """Tell whether a value that is assigned to this name is a secret.

    Most keys and tokens in code are not secret, so the word before "key" or "token" decides.
    """
    words = words_of(name)
    noun_index = max((index for index, word in enumerate(words) if _SECRET_NOUN.search(word)), default=-1)
    if noun_index < 0 or only_describes(words[noun_index + 1 :]) or {"public", "pub"} & set(words):
        return False
    noun = words[noun_index]
    kind = words[noun_index - 1] if noun_index else ""
    if noun.endswith("key"):
        return _is_secret_key(name, noun, kind, value)
    if noun == "token":
        return _is_secret_token(name, kind)
    return True


def _is_secret_key(name: str, noun: str, kind: str, value: str) -> bool:
    """Tell whether a key is secret. `noun` is "key" or a word such as "apikey", and `kind` is the word before it."""
    like_env_variable = name.isupper() and noun == "key" and kind not in ("", *_PUBLIC_KINDS.split())
    if like_env_variable and not _UUID.fullmatch(value):
        return True
    return (noun.removesuffix("key") or kind) in _SECRET_KINDS.split()


def _is_secret_token(name: str, kind: str) -> bool:
    """Tell whether a token is secret. `kind` is the word before "token"."""
    if kind in _PUBLIC_KINDS.split():
        return False
    if kind and re.fullmatch(r"([A-Z][a-z]+)+", name):  # a field of an API, such as `UploadToken`
        return kind == "refresh" or kind in _SECRET_KINDS.split()
    return True


def _assigned_secrets(text: str) -> Iterator[Span]:
    """Yield the span of each secret value in an assignment such as `api_token = "9f8e7d6c5b4a"`."""
    lowered = text.encode("ascii", "replace").lower()  # one byte for each character
    for pattern in _ASSIGNED:
        for match in pattern.finditer(lowered):
            if _assigns_a_secret(text, match):
                yield match.span(3)


def _assigns_a_secret(text: str, match: re.Match[bytes]) -> bool:
    """Judge a match of `_ASSIGNED`, whose groups are the end of the name, the opening quote and the value."""
    value = text[match.start(3) : match.end(3)]
    # Unless it is quoted and long, the value may be an identifier, so it needs several numbers in it.
    min_numbers = 1 if match[2] and len(value) >= 20 else 3
    if len(re.findall(r"\d+", value)) < min_numbers or not looks_random(value):
        return False
    before = text[max(0, match.start() - _LOOK_BEHIND_CHARS) : match.start()]
    name_start = _NAME_START.findall(before)[0]
    name = name_start + text[match.start() : match.end(1)]
    only_mentioned = _MENTION.search(before.removesuffix(name_start))
    made_up = is_sample(value) or _COUNTING.search(value)
    return names_a_secret(name, value) and not (only_mentioned or made_up)


def shapes_in(text: str) -> Iterator[Span]:
    """Yield the span of everything in the text that looks like a secret."""
    yield from _assigned_secrets(text)
    yield from key_lines(text)
    for clue, pattern in _TOKENS:
        if clue in text:
            yield from (match.span() for match in pattern.finditer(text) if not is_sample(match[0]))
