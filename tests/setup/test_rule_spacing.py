"""Stray spaces round the `:` and `*` of a rule do not switch a restriction off."""

from pathlib import Path

import pytest

from paneldeck.tools.context import Permission
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.config.permissions import Rule
from tests.rig import write
from tests.setup.test_permissions import settings

ENDINGS = [": *", " :*", " : *", ":  * ", ":\t*"]


def matches(verdict, text, kind, subject):
    rule = Rule.of(verdict, text, "a test", Path("/"))
    return Rulebook([rule], Path("/")).meets(rule, Permission(kind, subject))


def test_a_deny_with_a_stray_space_stops_the_command(start, project):
    write(project / "kept", "x")
    settings(project, deny=["Bash(rm: *)"])
    assert "Denied by the rule Bash(rm: *)" in start().tool("run_command", command="rm kept")
    assert (project / "kept").exists()


@pytest.mark.parametrize("verdict", ["deny", "ask"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_restriction_is_taken_as_meant(verdict, ending):
    assert matches(verdict, f"Bash(rm{ending})", "command", "rm -r a")
    assert matches(verdict, f"Bash(rm{ending})", "command", "rm")
    assert not matches(verdict, f"Bash(rm{ending})", "command", "rmdir a")
    assert matches(verdict, f"Bash({ending})", "command", "ls")
    assert matches(verdict, f"Skill(deploy{ending})", "skill", "deploy")
    assert not matches(verdict, f"Skill(deploy{ending})", "skill", "review")


@pytest.mark.parametrize("verdict", ["deny", "allow"])
def test_a_colon_that_belongs_to_the_command_still_matches(verdict):
    assert matches(verdict, "Bash(echo note: *)", "command", "echo note: a")


def test_an_allow_is_not_widened():
    assert not matches("allow", "Bash(git push origin :*)", "command", "git push origin main")
    assert not matches("allow", "Bash(scp host: *)", "command", "scp host a")


@pytest.mark.parametrize("specifier", ["domain: a.invalid", "domain :a.invalid", "domain : a.invalid", "domain : *"])
def test_spaces_round_the_colon_of_a_site_are_ignored(specifier):
    assert matches("deny", f"WebFetch({specifier})", "web", "https://a.invalid/page")
