"""`paneldeck sessions`: list, search, export or delete this folder's sessions."""

from __future__ import annotations

import json
from collections.abc import Sequence

from paneldeck.panels.base.text import visible
from paneldeck.workspace.cli.scripts.stored import reading, sessions_here
from paneldeck.workspace.cli.usage import DONE, Parser, print_error
from paneldeck.workspace.engine.request import arguments_of
from paneldeck.workspace.engine.wire import Unit

_HITS_SHOWN = 3  # for each session


def _as_data(unit: Unit, undone: bool) -> dict[str, object]:
    """Return a message, with its calls and their results, as data for JSON."""
    results = ["\n".join(part.text for part in result.parts) for result in unit.results]
    made_calls = unit.reply.calls if unit.reply else ()
    calls = [
        {
            "name": call.name,
            "arguments": arguments_of(call.arguments) or {},
            "result": results[number] if number < len(results) else None,
        }
        for number, call in enumerate(made_calls)
    ]
    text = unit.reply.text if unit.reply else "\n".join(part.text for part in unit.parts)
    return {
        "speaker": unit.speaker,
        "turn": unit.turn,
        "step": unit.step or None,
        "undone": undone,
        "text": text,
        "calls": calls,
    }


def _export(id: str, as_json: bool) -> None:
    from paneldeck.workspace.engine.transcript import transcript

    with reading(id) as journal:
        kept_turns = journal.turns()
        for unit in journal.units(annexes=True):
            undone = bool(unit.turn) and unit.turn not in kept_turns
            if as_json:
                print(json.dumps(_as_data(unit, undone)))
            else:
                prefix = "(undone) " if undone else ""
                print(prefix + visible(transcript([unit])) + "\n")


def _search(words: str, as_json: bool) -> None:
    found = []
    for listed, hits in sessions_here().search(words):
        if listed.fault:
            print_error(f"Session {listed.id} was not searched. {listed.fault}")
            continue
        found.append({**vars(listed), "hits": [vars(hit) for hit in hits[:_HITS_SHOWN]]})
        if not as_json:
            lines = [f"    {hit.reference} {hit.title}: {hit.snippet}" for hit in hits[:_HITS_SHOWN]]
            if len(hits) > _HITS_SHOWN:
                lines.append(f"    … and {len(hits) - _HITS_SHOWN:,} more")
            print(visible("\n".join([listed.line(), *lines])), flush=True)
    if as_json:
        print(json.dumps(found))
    elif not found:
        print_error("No session of this folder holds all of those words.")


def make_parser() -> Parser:
    parser = Parser(prog="paneldeck sessions", description=__doc__)
    parser.add_argument(
        "action", nargs="?", choices=("list", "search", "export", "delete"), default="list", help="what to do (list)"
    )
    parser.add_argument("words", nargs="*", help="the words to search for, or the session to export or delete")
    parser.add_argument(
        "--json", action="store_true", help="print a list as one JSON array, or an export as one message per line"
    )
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    words = " ".join(options.words)
    if options.action == "list" and words.strip():
        parser.error("list takes no id")
    if options.action != "list" and not words.strip():
        needed = "words to look for" if options.action == "search" else "the id of a session"
        parser.error(f"{options.action} needs {needed}")
    if options.action != "search" and len(options.words) > 1:
        parser.error(f"{options.action} takes one session")
    sessions = sessions_here()
    if options.action == "search":
        _search(words, options.json)
    elif options.action == "export":
        _export(words, options.json)
    elif options.action == "delete":
        print(f"Deleted session {sessions.delete(words)}.")
        if sessions.is_empty():
            print("It was the last in this folder, so the snapshots and the files that undo kept were deleted too.")
    elif options.json:
        print(json.dumps([vars(listed) for listed in sessions.listing()]))
    else:
        print(visible("\n".join(listed.line() for listed in sessions.listing())) or "This folder has no session yet.")
    return DONE
