"""The secrets that can be told by their looks in any text: known tokens, private keys, and random assigned values."""

from __future__ import annotations

import re
from collections.abc import Iterator

Span = tuple[int, int]
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:\\[rn]|[\w+/=\s:,>+-])*?)(?=-----END|\Z|[^\w+/=\s:,>+\\-])")
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{16,}|(?<=\\n)[A-Za-z0-9+/=]{16,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# These read the text in lower case. A name may be quoted or annotated, and its value aligned.
_ASSIGNMENT = rb"""(\w{0,20})["'\]]{0,2}[ \t]{0,60}(?::[ \t]?[\w.&\[\] |]{1,30}?[ \t]{0,60}=|:=|=>|[=:])[ \t]{0,60}"""
_VALUE = rb"""[bru]?(["'`]?)([\w+/-]{12,200}={0,2})(?![\w+/=(-]|\.\.\.)"""
_ASSIGNED = [re.compile(clue + _ASSIGNMENT + _VALUE) for clue in (b"secret", b"token", b"passw", b"key")]
_NAME_SO_FAR = re.compile(r"[\w-]*\Z")
_MENTION = re.compile(r"""(["'][\w:]+::|\.svg\?)\Z""")  # a quoted type, or the address of a badge
_SECRET_KINDS = "api access secret private auth app encryption signing license licence master account client admin"
_SECRET_KINDS += " subscription service crypto hmac jwt session deploy"
_PUBLIC_KINDS = "next page continuation sync change idempotency client request cursor public pub publishable site"
_PUBLIC_KINDS += " pagination lock task resume start csrf"
_DESCRIPTIONS = {
    *[
        "id",
        "ids",
        "name",
        "names",
        "type",
        "types",
        "mode",
        "prefix",
        "suffix",
        "path",
        "file",
        "dir",
        "url",
        "uri",
        "host",
        "port",
        "header",
        "headers",
        "field",
    ],
    *[
        "algorithm",
        "alg",
        "length",
        "size",
        "ttl",
        "timeout",
        "expiry",
        "expiration",
        "lifetime",
        "realm",
        "scope",
        "scopes",
        "issuer",
        "audience",
    ],
    *[
        "provider",
        "backend",
        "driver",
        "method",
        "endpoint",
        "user",
        "username",
        "email",
        "domain",
        "enabled",
        "region",
        "arn",
        "version",
    ],
    *[
        "format",
        "fingerprint",
        "checksum",
        "sha",
        "digest",
        "label",
        "class",
        "strategy",
        "cookie",
        "table",
        "column",
        "source",
        "store",
    ],
}
_SAMPLE = re.compile(r"example|sample|dummy|placeholder|change.?(me|this)|your[_ -]|x{5}|\*{3}|<.*>", re.IGNORECASE)
# The examples in the OAuth standards and on jwt.io, which libraries' documents repeat.
_PUBLISHED = (
    *("2YotnFZFEjr1zCsicMWpAA", "tGzv3JOkF0XG5Qx2TlKWIA", "7Fjfp0ZBr1KtDRbnfVdmIw", "h480djs93hd8"),  # RFC 6749
    *("kkk9d7dh3k39sjv7", "nnch734d00sl2jdk", "hh5s93j4hdidpola", "hdhd0244k9j7ao03", "pfkkdhi9sl3r4s00"),  # RFC 5849
    *("kd94hf93k423kf44", "ad180jjd733klru7", "SflKxwRJSMeKKF2QT4fwpMeJf36POk6yJV_adQssw5c"),
)
_UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_COUNTING = re.compile(r"1234567|abcdefg|a1b2c3|1a2b3c", re.IGNORECASE)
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
    """`dbPassword2` and `DB_PASSWORD_2` are both db, password."""
    return [piece.lower() for piece in _PIECE.findall(name) if not piece.isdigit()]


def only_describes(words: list[str]) -> bool:
    """As `TOKEN_TYPE` and `KEY_PREFIX` do."""
    return bool(words) and words[-1] in _DESCRIPTIONS


def is_sample(value: str) -> bool:
    return bool(_SAMPLE.search(value)) or value.endswith(_PUBLISHED)


def looks_random(value: str) -> bool:
    """Whether it has a long run of letters and digits that is not made of words."""

    def random(run: str) -> bool:
        pieces = _PIECE.findall(run)
        wordy = sum(len(piece) for piece in pieces if len(piece) > 2 and re.search("[aeiouy]", piece, re.IGNORECASE))
        return len(pieces) >= 5 and (wordy < len(run) * 0.7 or sum(map(str.isdigit, pieces)) > 3)

    return any(map(random, re.findall(r"[A-Za-z0-9+=]{12,}", value)))


def key_lines(text: str) -> Iterator[Span]:
    for block in _PRIVATE_KEY.finditer(text) if "PRIVATE KEY" in text else ():
        yield from (line.span() for line in _KEY_LINE.finditer(text, *block.span(1)))


def names_a_secret(name: str, value: str) -> bool:
    """Most keys and tokens in code are not secret, so the word before one decides."""
    words = words_of(name)
    at = max((n for n, word in enumerate(words) if re.search("secrets?$|token$|passw(or)?d$|key$", word)), default=-1)
    if at < 0 or only_describes(words[at + 1 :]) or {"public", "pub"} & set(words):
        return False
    noun, kind = words[at], words[at - 1] if at else ""
    if noun.endswith("key"):
        shouted = name.isupper() and noun == "key" and kind not in ("", *_PUBLIC_KINDS.split())
        return (shouted and not _UUID.fullmatch(value)) or (noun.removesuffix("key") or kind) in _SECRET_KINDS.split()
    if noun != "token":
        return True
    field_of_an_api = kind and re.fullmatch(r"([A-Z][a-z]+)+", name)
    return kind not in _PUBLIC_KINDS.split() and (not field_of_an_api or kind in f"{_SECRET_KINDS} refresh".split())


def _assigned(text: str) -> Iterator[Span]:
    """As in `api_token = "9f8e7d6c5b4a"`. Without quotes it may be an identifier, unless it has many digits."""
    lowered = text.encode("ascii", "replace").lower()  # one byte for each character
    for match in (match for pattern in _ASSIGNED for match in pattern.finditer(lowered)):
        value, before = text[slice(*match.span(3))], text[max(0, match.start() - 40) : match.start()]
        digits = len(re.findall(r"\d+", value))
        if digits >= (1 if match[2] and len(value) >= 20 else 3) and looks_random(value):
            lead = _NAME_SO_FAR.findall(before)[0]
            mentioned = _MENTION.search(before.removesuffix(lead))
            made_up = is_sample(value) or _COUNTING.search(value)
            if names_a_secret(lead + text[match.start() : match.end(1)], value) and not (mentioned or made_up):
                yield match.span(3)


def shapes_in(text: str) -> Iterator[Span]:
    yield from _assigned(text)
    yield from key_lines(text)
    for clue, pattern in _TOKENS:
        if clue in text:
            yield from (match.span() for match in pattern.finditer(text) if not is_sample(match[0]))
