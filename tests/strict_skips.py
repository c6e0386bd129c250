"""With STRICT_SKIPS set, as `.ci/run` sets it, a test that skips fails, unless CI is not meant to run it."""

import os
import re

import pytest

_STRICT = bool(os.environ.get("STRICT_SKIPS"))
_OPTIONAL = re.compile(
    r"(ollama|harbor) is not installed|no openssl"
    r"|could not be downloaded"  # the `gguf` fixture fails by itself if CI is set
)


def _judged(report):
    if _STRICT and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not _OPTIONAL.search(reason):
            report.outcome = "failed"
            report.longrepr = f"{reason}. CI must run this test: install what it needs, or see tests/strict_skips.py."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _judged((yield))
