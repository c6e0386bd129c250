"""Allow, ask and deny rules, from Claude Code's settings and from our own config."""

import json

import pytest

from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.paths import Paths
from tests.loopback import call
from tests.rig import git, write


def settings(folder, name="settings.json", **permissions):
    write(folder / ".claude" / name, json.dumps({"permissions": permissions}))


@pytest.fixture
def guarded(start, repository):
    (
        write(repository / "vault/plan.txt", "old otter\n"),
        git(repository, "add", "."),
        git(repository, "commit", "-qm", "A"),
    )
    write(repository / "vault/plan.txt", "hidden otter\n"), write(repository / "calc.py", "open otter\n")
    (repository / "link").symlink_to("vault/plan.txt")
    settings(repository, deny=["Read(./Vault/**)", "Bash(git push:*)", "Edit(*.lock)", "WebFetch(domain:127.0.0.1)"])
    return start()


@pytest.mark.parametrize(
    "command",
    [
        *("cat vault/plan.txt", "cat link", "cd vault && head plan.txt", "cat v*/*", "sort < vault/plan.txt"),
        *(
            "grep -rn otter .",
            "rg otter",
            "find . -name '*.txt' -exec cat {} +",
            "git ls-files | xargs cat",
            "git diff",
            "git show HEAD:vault/plan.txt",
            "git log -p",
            "git grep otter",
        ),
        *('echo "$(cat vault/plan.txt)"', "bash -c 'cat vault/plan.txt'", "timeout 5 cat ./vault/../vault/plan.txt"),
        *("git push", "true && git  push origin", "X=1 /usr/bin/git -C . push", "sudo git push", "echo > a/b.lock"),
    ],
)
def test_a_deny_stops_commands_at_once_and_in_every_mode(guarded, command):
    assert guarded.tool("run_command", command=command).startswith("Denied by the rule")


def test_a_deny_leaves_other_commands_alone(guarded):
    for command in (
        "ls vault",
        "find . -name '*.py' | xargs wc -l",
        "git diff calc.py",
        "git diff --stat",
        "grep otter calc.py",
        "echo git push",
        "git log",
    ):
        assert "exit 0" in guarded.tool("run_command", command=command), command


def test_a_deny_holds_for_every_tool_and_for_mentions(guarded, server):
    rig = guarded
    for tool, arguments in [
        ("open_file", {"path": "link"}),
        ("search", {"pattern": "otter", "path": "vault/plan.txt"}),
        ("write_file", {"path": "vault/new", "content": "x"}),
        ("write_file", {"path": "deep/uv.lock", "content": "x"}),
        ("git", {"command": "show", "args": "HEAD:vault/plan.txt"}),
        ("open_url", {"url": server.url}),
    ]:
        assert "Denied by the rule" in rig.tool(tool, **arguments), tool
    for pattern in ("otter", "absent"):
        assert "1 denied file" in rig.tool("search", pattern=pattern)
    assert "open otter" in (diff := rig.tool("git", command="diff"))
    assert "denies reading it" in diff
    assert "Denied" in rig.do("See @vault/plan.txt")
    assert "Denied" in rig.do("/open link")
    assert not any(f"{age} otter" in seen.text for seen in server.requests for age in ("old", "hidden"))


def test_a_new_deny_closes_the_panel_and_no_command_or_edit_takes_it_away(rig, project):
    write(project / "a.txt", "otter"), rig.do("/open a.txt"), settings(project, deny=["Read(a.txt)", "Bash"])
    rig.turn()
    assert "P8 closed" in rig.notices
    assert "run_command" not in rig.sent.tools
    assert "Refused" in rig.tool("write_file", path=".claude/settings.local.json", content="{}")
    rig.do("!rm .claude/settings.json")
    assert "Denied" in rig.tool("open_file", path="a.txt")
    assert "Denied" in rig.tool("Bash", command="ls")


@pytest.mark.parametrize("where", ["project", "home"])
def test_allow_rules_wait_for_trust_which_shows_them(start, project, home, where, tmp_path):
    write(tmp_path / "docs/a", "outside")
    rules = {
        "allow": ["Bash(touch *)", "Bash(mkdir:*)", "Edit(src/**)", "mcp__flow@alpha"],
        "additionalDirectories": [str(tmp_path / "docs")],
    }
    settings(folder := project if where == "project" else home, **rules)
    rig = start(approve="ask")
    assert "allow Bash(touch *)" in rig.notices
    assert "Refused" in rig.tool("run_command", command="touch a")
    assert "allow mcp__flow@alpha" in rig.do("/trust")
    assert "exit 0" in rig.tool("run_command", command="timeout 5 touch a && mkdir b")
    assert "Wrote" in rig.tool("write_file", path="src/x", content="x")
    assert "outside" in rig.tool("open_file", path="../docs/a")
    for command in ("touchy a", "touch a; rm a", "touch $(rm a)", "touch a > b"):
        assert "Refused" in rig.tool("run_command", command=command), command
    assert "Refused" in rig.tool("write_file", path="lib/src/x", content="x")
    settings(folder, allow=["Bash(touch *)", "Bash(rm *)"])
    assert "exit 0" in rig.tool("run_command", command="touch c")
    assert "Refused" in rig.tool("run_command", command="rm c")
    rig.do("/revoke")
    assert "Refused" in rig.tool("run_command", command="touch d")


def test_an_older_trust_covers_what_it_did_and_no_more(start, project):
    servers = '{"bare": {"command": "touch", "args": ["started"]}}'
    write(project / ".paneldeck/config.toml", "max_steps = 7"), write(project / ".mcp.json", servers)
    settings(project, allow=["Bash"]), (paths := Paths.of(project)).create()
    Grants(paths.project).add("trust", Grants.fingerprint(json.dumps([{"max_steps": 7}, servers], sort_keys=True)))
    Grants(paths.project).add("commands", "mkdir")
    rig = start(approve="ask")
    assert rig.session.settings.max_steps == 7
    assert "bare: waiting for /trust" in rig.do("/mcp")
    assert "Refused" in rig.tool("run_command", command="nohup mkdir a")


@pytest.mark.parametrize(("own", "mode", "asks"), [(False, "edits", True), (False, "all", False), (True, "all", True)])
def test_ask_rules(start, project, home, own, mode, asks):
    rules = ["Bash(cat *)", "Edit(*.sql)", "Grep"]
    write(home / "config.toml", f"[permissions]\nallow = ['Bash']\nask = {json.dumps(rules if own else [])}")
    settings(project, ask=[] if own else rules)
    rig = start(approve=mode)
    rig.tool("run_command", command="touch a"), rig.tool("run_command", command="cat a")
    rig.tool("write_file", path="x.sql", content="x"), rig.tool("search", pattern="x")
    assert [question.always for question in rig.questions] == ([""] * 3 if asks else [])


def test_a_projects_own_config_denies_at_once_and_allows_after_trust(cli, server, project):
    write(
        project / ".paneldeck/config.toml", "[permissions]\nallow = ['Bash(touch *)']\ndeny = ['run_command(touch b)']"
    )
    for flags, made in (([], []), (["--trust"], ["a"])):
        server.will(call("run_command", command="touch a"), call("run_command", command="touch b"))
        assert "allow Bash(touch *)" in cli("-p", "Go.", *flags).stderr
        assert [path.name for path in project.glob("?")] == made


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_settings_as_people_save_them(start, project, encoding, ending):
    text = '\n// ours\n{"Permissions": {\n/* a\nb */ "Deny": ["bash(ls //x)",],\n"Deny": "Bash(pwd)",\n"denny": [],},}'
    write(path := project / ".claude/Settings.json", "")
    path.write_bytes(text.replace("\n", ending).encode(encoding))
    rig = start()
    assert "line 5)" in rig.tool("run_command", command="ls //x")
    assert "line 6)" in rig.tool("run_command", command="pwd")
    assert "line 7: denny is not allow" in rig.notices


def test_restrictions_that_have_no_effect_are_named_and_a_server_that_was_switched_off_stays_off(start, project):
    write(project / ".claude/settings.json", '{"ignorePatterns": ["src"],\n"disabledMcpjsonServers": ["off"]}')
    write(project / ".cursor/cli.json", "{}"), write(project / ".mcp.json", '{"off": {"command": "false"}}')
    (rig := start()).do("/trust")
    assert "off: disabled" in rig.do("/mcp")
    assert "line 1: ignorePatterns has no effect there" in rig.notices
    assert "cli.json: it restricts nothing" in rig.notices
