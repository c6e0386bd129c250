"""Which files and inner commands a deny rule finds in a command."""

import pytest

from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.config.permissions import Rule


def denial(root, rule, command):
    rulebook = Rulebook([Rule.of("deny", rule, "the test", root)], root)
    return rulebook.objection("deny", Permission("command", command))


@pytest.mark.parametrize(
    "command",
    [
        "/bin/rm a.lock",
        "sed --in-place s/a/b/ a.lock",
        "sed -Ei s/a/b/ a.lock",
        "sh -c 'rm a.lock' name",
        "bash -o pipefail -lc 'rm a.lock'",
        "bash -ceo pipefail 'rm a.lock'",
        "make >& a.lock",
    ],
)
def test_a_change_is_found_however_it_is_spelt(tmp_path, command):
    assert "would change a.lock" in denial(tmp_path, "Edit(*.lock)", command)


def test_joining_two_streams_changes_no_file(tmp_path):
    assert denial(tmp_path, "Edit(./**)", "make 2>&1") == ""
