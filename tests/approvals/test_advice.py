"""With nobody to ask, a refusal says why a rule missed, and advises only what works."""

import json
import re
import shlex

import pytest

from paneldeck.workspace.events import Done
from paneldeck.workspace.undo import snapshot_scanner
from tests.rig import write


@pytest.fixture
def unattended(start):
    def open_rig(*allow, approve="ask", **rules):
        rig = start(approve=approve, permissions={"allow": list(allow), **rules})
        rig.attended = False
        return rig

    return open_rig


def refusal(rig, tool, **arguments):
    rig.tool(tool, **arguments)
    return rig.of(Done)[-1].refusal


def test_it_says_why_a_rule_missed_a_command(unattended, project):
    write(project / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash(mkdir *)"]}}))
    rig = unattended("Bash(touch *)", "Bash(make test)", ask=["Bash(touch asked)"])
    assert not refusal(rig, "run_command", command="CI=true NO_COLOR=1 touch a")
    for command, why in {
        "CI=1 PATH=. touch a": "the variable `PATH=`",
        "CI=$(id) touch a": "the variable `CI=`",
        "touch a > log": "the redirection `> log`",
        "touch $HOME/a": "expansion of `$HOME`",
        "touch a && rm a": "`rm a`, and each part",
        "make test -j2": "Bash(make test) has no *",
        "touch asked": "asks even if an allow rule matches. No flag allows",
        "mkdir b": "waits for trust. It would go ahead with --trust",
    }.items():
        assert why in refusal(rig, "run_command", command=command)
        assert why.partition(". ")[0] in rig.sent.last


@pytest.mark.parametrize(
    ("tool", "arguments", "modes"),
    [
        ("write_file", {"path": "a", "content": "x"}, ["edits", "auto", "all"]),
        ("write_file", {"path": "../outside", "content": "x"}, ["all"]),
        ("run_command", {"command": "touch a && mkdir b"}, None),  # auto depends on the machine
    ],
)
def test_the_advice_works(unattended, tool, arguments, modes):
    told = refusal(unattended(), tool, **arguments)
    assert modes in (None, re.findall(r"--approve (\w+)", told))
    rules = shlex.split(re.search(r"with (--allow .*?) or --approve", told)[1])[1::2]
    assert not refusal(unattended(*rules), tool, **arguments)


def test_no_rule_is_advised_for_a_guarded_file(unattended):
    told = refusal(unattended("Edit"), "write_file", path=".mcp.json", content="{}")
    assert told.endswith("another program. It would go ahead with --approve all.")


def test_auto_is_not_advised_where_undo_would_make_it_ask(unattended, project, monkeypatch):
    monkeypatch.setattr(snapshot_scanner, "MAX_FILE_BYTES", 1_000)
    write(project / "data.bin", "x" * 2_000)
    assert refusal(unattended(), "run_command", command="touch a").endswith("*)' or --approve all.")
