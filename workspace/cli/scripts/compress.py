"""`paneldeck compress`: keep a log's decisions, failures, lessons and open tasks. The input is never changed."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence

from paneldeck.panels.base.text import split_lines, visible
from paneldeck.panels.base.tokens import count
from paneldeck.workspace.cli.scripts.inputs import text_and_size, tokens_argument
from paneldeck.workspace.cli.scripts.scoring import kept_lines
from paneldeck.workspace.cli.usage import DONE, Parser


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck compress", description=__doc__)
    parser.add_argument("file", metavar="FILE", help="the file to shorten; - is stdin")
    parser.add_argument("--invert", action="store_true", help="print what would be removed instead")
    parser.add_argument("--max-tokens", type=tokens_argument, metavar="N", help="keep at most this many tokens")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    original, _ = text_and_size(options.file)
    lines = split_lines(original)

    def text_of(numbers: Iterable[int]) -> str:
        return "".join(f"{lines[number]}\n" for number in sorted(numbers))

    kept = kept_lines(lines, options.max_tokens, lambda numbers: count(text_of(numbers)))
    dropped = set(range(len(lines))) - kept
    text = text_of(dropped if options.invert else kept)
    if options.json:
        sizes = {"tokens_before": count(text_of(kept | dropped)), "tokens_after": count(text_of(kept))}
        numbers = {"kept_lines": sorted(n + 1 for n in kept), "dropped_lines": sorted(n + 1 for n in dropped)}
        print(json.dumps({"text": text, **sizes, **numbers}))
    else:
        print(visible(text) if sys.stdout.isatty() else text, end="")
    return DONE
