"""Claude Code's other folders, and what an agent's or a skill's file brings with it."""

import json

import pytest

from paneldeck.panels.base.errors import Problem
from tests.loopback import call
from tests.rig import write
from tests.setup.test_hooks import hook

GUARD = """hooks:
  PreToolUse:  # no commands
    - matcher: Bash
      hooks:
        - type: command
          command: "echo Only look. >&2; exit 2"
          timeout: 30
"""


def page(fields="", body="Work."):
    return f"---\ndescription: Helps\n{fields}---\n{body}\n"


def test_claude_config_dir_takes_the_place_of_the_home_folders(start, home, setenv):
    profile = home / "profile"
    setenv(CLAUDE_CONFIG_DIR=str(profile))
    write(home / ".claude/CLAUDE.md", "The other rule.")
    write(profile / "CLAUDE.md", "First rule.")
    write(profile / "rules/more.md", "Second rule.")
    write(profile / "agents/file.md", page("name: surveyor\n"))
    write(profile / "skills/maps/SKILL.md", page(body="Run ${CLAUDE_SKILL_DIR}/draw."))
    rig = start()
    assert f"Run {profile}/skills/maps/draw." in rig.tool("load_skill", name="maps")
    assert all(words in rig.sent.text for words in ("First rule.", "Second rule.", "surveyor: Helps"))
    assert "The other rule." not in rig.sent.text
    assert "CLAUDE_SKILL_DIR" not in rig.sent.text


def test_an_organisations_denies_and_guards_hold_without_trust(start, project, tmp_path):
    managed = {"permissions": {"deny": ["Bash(touch *)"]}, "allowManagedHooksOnly": True}
    write(tmp_path / "managed/managed-settings.json", json.dumps(managed))
    guard = {"hooks": {"PreToolUse": [hook("exit 2", "Grep")]}}
    write(tmp_path / "managed/managed-settings.d/10-search.json", json.dumps(guard))
    write(project / ".claude/settings.json", json.dumps({"disableAllHooks": True}))
    rig = start()
    assert "Denied by" in rig.tool("run_command", command="touch a")
    assert "allowManagedHooksOnly restricts nothing here" in rig.notices
    assert "Blocked" in rig.tool("search", pattern="a")
    rig.do("/trust")
    assert "Blocked" in rig.tool("search", pattern="a")


def test_excluded_rules_are_not_sent_and_an_organisations_always_are(start, project, tmp_path):
    excludes = ["**/CLAUDE.md", f"{project}/.claude/rules/old/**"]
    write(project / ".claude/settings.json", json.dumps({"claudeMdExcludes": excludes}))
    for name in ("CLAUDE.md", "sub/CLAUDE.md", ".claude/rules/old/a.md"):
        write(project / name, "Left out.")
    write(project / ".claude/rules/new.md", "Our rule.")
    write(project / "sub/a", "a")
    write(tmp_path / "managed/CLAUDE.md", "The firm's rule.")
    rig = start()
    rig.tool("open_file", path="sub/a")
    assert "Our rule." in rig.sent.text
    assert "The firm's rule." in rig.sent.text
    assert "Left out." not in rig.sent.text


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        (".codex/hooks.json", "{}", "only hooks in"),
        (".codex/config.toml", 'sandbox_mode = "read-only"', "sandbox_mode restricts nothing"),
        (".codex/config.toml", 'sandbox_mode = "danger-full-access"\nmodel = "a"', ""),
        (".claude/settings.json", '{"enabledPlugins": {"a@b": true}}', "enabledPlugins loads nothing"),
        (".claude/settings.json", '{"agent": "a"}', "agent has no effect"),
        (".claude/settings.json", '{"enabledPlugins": {"a@b": false}, "statusLine": {"type": "command"}}', ""),
        ("managed/managed-mcp.json", "{}", "its servers are not started"),
    ],
)
def test_start_up_names_what_would_guard_or_instruct_and_is_not_done(start, project, tmp_path, name, text, named):
    write((project if name.startswith(".") else tmp_path) / name, text)
    rig = start()
    rig.turn()
    assert named in rig.notices
    assert ("Skipped" in rig.notices) == bool(named)


def test_a_command_is_refused_until_its_guard_is_in_force(start, project):
    write(project / ".claude/commands/look.md", page(GUARD))
    rig = start()
    assert "The command look cannot be used until" in rig.do("/look")
    assert not rig.server.requests
    rig.do("/trust")
    assert "Only look." not in rig.tool("run_command", command="true")
    rig.do("/look")
    assert "Only look." in rig.tool("run_command", command="touch a")
    assert not (project / "a").exists()


def test_broken_managed_settings_stop_the_start(start, tmp_path):
    write(tmp_path / "managed/managed-settings.json", '{"permissions": ')
    with pytest.raises(Problem, match=r"managed-settings\.json, line 1"):
        start()


def test_a_sub_agent_needs_its_guard_which_binds_only_it(start, project):
    write(project / ".claude/agents/looker.md", page(GUARD))
    rig = start()
    assert "looker.md: run on PreToolUse Bash" in rig.notices
    assert "until the hooks in .claude/agents/looker.md are trusted" in rig.tool("delegate", task="A.", agent="looker")
    rig.do("/trust")
    rig.turn(call("delegate", task="Look.", agent="looker"), call("run_command", command="touch a"))
    assert any("Only look." in request.last for request in rig.server.requests)
    assert not (project / "a").exists()
    assert "exit 0" in rig.tool("run_command", command="touch a")


def test_the_sessions_agent_keeps_a_guard_that_leaves_its_file(start, project):
    write(project / ".claude/agents/looker.md", page(GUARD))
    rig = start(agent="looker")
    assert "cannot be used until" in rig.tool("run_command", command="touch a")
    rig.do("/trust")
    write(project / ".claude/agents/looker.md", page())
    assert "Only look." in rig.tool("run_command", command="touch a")
    assert "No longer applied" in rig.do("/trust")
    assert "exit 0" in rig.tool("run_command", command="touch a")


@pytest.mark.parametrize(
    "hooks",
    [
        GUARD.replace("PreToolUse", "PreTooUse"),
        GUARD.replace('exit 2"', "exit 2"),
        GUARD + "  PreToolUse: []\n",
        GUARD + "hooks:\n",
        "hooks: ./guard.sh\n",
    ],
)
def test_an_agent_whose_guard_cannot_be_read_is_named_and_not_run(start, project, hooks):
    write(project / ".claude/agents/looker.md", page(hooks))
    rig = start()
    rig.do("/trust")
    assert "finished" not in rig.tool("delegate", task="Look.", agent="looker")
    assert "looker.md, line" in rig.notices


def test_an_agent_starts_with_its_skills_and_their_hooks(start, project):
    write(project / ".claude/skills/style/SKILL.md", page(GUARD, "Use short names."))
    write(project / ".claude/agents/namer.md", page("skills:\n  - style # ours\n  - absent\n"))
    rig = start()
    rig.do("/trust")
    rig.turn(call("delegate", task="Name it.", agent="namer"))
    assert ["Use short names." in request.text for request in rig.server.requests] == [False, True, False]
    assert "namer runs without the skill absent" in rig.notices
    rig.do("/agent namer")
    assert "Only look." in rig.tool("run_command", command="touch a")
    assert rig.sent.text.count("Use short names.") == 1
