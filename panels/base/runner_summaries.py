"""Finds the lines in which a test runner sums up its run, wherever in the output they stand."""

from __future__ import annotations

import re

_SUMMARIES = (
    r"\b\d+ (?:tests? )?(?:passed|failed|passing|failing)\b",  # pytest, Jest, Vitest, Mocha, cargo, CTest
    r"\b(?:\d+ errors?|no tests ran) in \d+\.\d+s\b",  # pytest, when it could not start
    r"^Ran \d+ tests? in \d|^(?:FAILED|OK) \((?:\d+ tests?|[a-z ]+=\d+)",  # unittest, PHPUnit
    r"^(?:ok  |FAIL)\t\S+",  # go test
    r"\b\d+ (?:examples?|tests?|assertions?|specs?), \d+ failures?\b",  # RSpec, ExUnit, Minitest, Jasmine
    r"\bTests(?: run)?: \d+, (?:Failures|Assertions): \d",  # Maven, PHPUnit
    r"\bFailed: +\d+, Passed: +\d",  # dotnet test
    r"^[#ℹ] (?:pass|fail) \d+$",  # node --test, TAP
)
_SUMMARY = re.compile("|".join(_SUMMARIES))
_LIKELY = re.compile(r"(?:pass|fail|Fail|FAIL|error|test|Test|ok  \t|OK \()")  # a cheap first look at each line
_FAILURE = re.compile(r"\bFAIL|\b[1-9]\d* (?:tests? )?(?:fail|error)|\b(?:Failures:|Errors:|Failed:|fail) +[1-9]")
_QUOTE = re.compile(r"[\"'`]")  # a line of source or prose that only mentions a summary
_MAX_LINE_CHARS = 200  # a longer line is not a summary
_MAX_SHOWN = 3


def summaries(output: str) -> list[str]:
    """Return each distinct summary line, without the rule that some runners draw round it."""
    lines = (line for line in output.split("\n") if len(line) <= _MAX_LINE_CHARS and _LIKELY.search(line))
    found = (line for line in lines if _SUMMARY.search(line) and not _QUOTE.search(line))
    return list(dict.fromkeys(" ".join(line.strip("=- ").split()) for line in found))


def reports_failure(summary: str) -> bool:
    return _FAILURE.search(summary) is not None


def in_brief(lines: list[str]) -> list[str]:
    """Choose the few summaries that stand for a run with many: the last failures, and then the last of the rest."""
    chosen = sorted(lines, key=reports_failure)[-_MAX_SHOWN:]
    shown = [line for line in lines if line in chosen]
    left_out = len(lines) - len(shown)
    return [*shown, f"{left_out} more such lines"] if left_out else shown
