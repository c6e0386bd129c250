"""`paneldeck status`: a session's meter, with none of its text."""

from __future__ import annotations

import json
from collections.abc import Sequence

from paneldeck.panels.base.text import visible
from paneldeck.workspace.cli.scripts.stored import reading
from paneldeck.workspace.cli.usage import DONE, Parser
from paneldeck.workspace.engine import meter, statistics


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck status", description=__doc__)
    parser.add_argument("id", nargs="?", help="a session's id; by default this folder's newest")
    parser.add_argument("--resume", metavar="ID", help="the same as ID")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    with reading(options.id or options.resume) as journal:
        state = journal.state()
    if options.json:
        print(json.dumps({"session": journal.id, **meter.status(state)}))
        return DONE
    rows = [f"  {row.id:<11}{row.kind:<11}{row.tokens:>8,}" for row in meter.elements(state) if row.tokens]
    head = [f"Session: {journal.id}", f"Model: {visible(state.setup.model or 'none')}"]
    print("\n".join([*head, *statistics.readings(state), *statistics.records(state, 5), "Elements:", *rows]))
    return DONE
