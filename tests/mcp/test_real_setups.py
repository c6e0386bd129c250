"""Servers with quirks, other agents' files, OAuth, and `paneldeck mcp`."""

import json
import sys
from pathlib import Path

import pytest

from tests.loopback import Fail
from tests.mcp import plain_server
from tests.mcp.plain_server import PNG, OverHttp
from tests.rig import write


def plain(*tools, **more):
    return {"command": sys.executable, "args": [plain_server.__file__, *tools], **more}


def settled(rig):
    rig.run(rig.session.project.servers.settle(30))
    return rig


@pytest.fixture
def serving(start, home):
    def open_rig(flags=None, **servers):
        write(home / "mcp.json", json.dumps({"mcpServers": servers}))
        return settled(start(**flags or {}))

    return open_rig


def offered(rig):
    return {
        tool["function"]["name"]: tool["function"]
        for tool in rig.sent.body["tools"]
        if "mcp__" in tool["function"]["name"]
    }


def test_odd_names_and_schemas_reach_the_provider_in_a_shape_that_it_takes(serving):
    names = ["x" * 70 + "_on", "x" * 70 + "_off", "a.b", "a_b", "A_B", "either"]
    (rig := serving(s=plain(*names))).turn()
    tools = offered(rig)
    assert sorted(rig.tool(name).split()[1] for name in tools) == sorted(names)
    assert max(map(len, tools)) == 64
    either = tools["mcp__s__either"]
    assert set(either["parameters"]) == {"type", "properties"}
    assert "Give id, or url." in either["description"]


def test_a_server_whose_tools_are_refused_goes_behind_the_mcp_tool(serving):
    rig = serving(bad=plain("odd"), good=plain("fine"))
    assert "now reached through the mcp tool" in rig.turn(Fail(400, "Invalid schema for function 'mcp__bad__odd'"))
    assert list(offered(rig)) == ["mcp__good__fine"]
    assert "ran odd" in rig.tool("mcp", server="bad", tool="odd", arguments={})
    assert "The tools of good are now" in rig.turn(Fail(500, "Failed to initialize samplers: failed to parse grammar"))
    assert not offered(rig)


def test_media_changes_instructions_and_the_environment(serving, project, monkeypatch):
    monkeypatch.setenv("REGION", "north"), (project / "service").mkdir()
    off = plain("never", disabled=True)
    rig = serving(s=plain("media", "grow", "hidden", cwd="service", disabled_tools=["hidden"]), off=off, bare=plain())
    told = rig.tool("mcp__s__media")
    assert PNG in str(rig.sent.body)
    assert all(words in told for words in ("notes://today", "audio/wav are left out"))
    assert rig.tool("mcp__s__grow") == "ran grow in service with north"
    rig.until(lambda: "3 tools" in rig.session.project.servers.states()["s"])
    assert "ran grown" in rig.tool("mcp__s__grown")
    assert "Search before you write." in rig.sent.shown
    assert list(offered(rig)) == ["mcp__s__media", "mcp__s__grow", "mcp__s__grown"]
    assert all(words in rig.do("/mcp") for words in ("off: disabled", "bare: connected, 0 tools"))


def test_prompts_are_commands_and_resources_are_panels(serving):
    rig = serving(s=plain())
    assert "Usage: /s:review FILE [FOCUS]" in rig.do("/s:review")
    rig.do("/mcp__s__review a.py for speed")
    assert rig.sent.last == "Review {'file': 'a.py', 'focus': 'for speed'}"
    assert "resource notes://today" in rig.do("/mcp s")
    assert "P8 mcp s notes://today" in rig.do("/mcp open s notes://today")
    assert "Buy otters." in rig.tool("mcp", server="s", resource="notes://today")


def test_rules_and_hooks_reach_a_servers_tools_by_either_way(serving, home):
    hooks = {"PreToolUse": [{"matcher": "mcp__s__hooked", "hooks": [{"command": "exit 2"}]}]}
    rules = {"allow": ["mcp__s"], "deny": ["mcp__s__drop*"]}
    write(home / ".claude/settings.json", json.dumps({"permissions": rules, "hooks": hooks}))
    (rig := serving({"approve": "ask"}, s=plain("fine", "drop_all", "hooked"))).do("/trust")
    for tool, told in (("fine", "ran fine"), ("drop_all", "Denied"), ("hooked", "Blocked")):
        assert told in rig.tool(f"mcp__s__{tool}")
        assert told in rig.tool("mcp", server="s", tool=tool, arguments={})
    assert "mcp__s__drop_all" not in offered(rig)


def test_other_agents_files_are_read_and_a_projects_wait_for_trust(start, project, home):
    codex = f"model = 'x'\n[mcp_servers.codex]\ncommand = '{sys.executable}'\nargs = ['{plain_server.__file__}', 'a']\n"
    write(
        home / ".codex/config.toml", codex + "env = { REGION = 7 }\n[mcp_servers.off]\ncommand = 'x'\nenabled = false"
    )
    write(
        home / ".claude.json",
        json.dumps({"tips": 1, "projects": {str(project): {"mcpServers": {"claude": plain("a")}}}}),
    )
    write(project / ".cursor/mcp.json", json.dumps({"mcpservers": {"cursor": plain("a")}}))
    text = f'// ours\r\n{{"bare": {json.dumps(plain("a"))},\r\n"odd": {{"url": 1}},}}'
    (project / ".mcp.json").write_bytes(text.encode("utf-8-sig"))
    rig = settled(start())
    assert rig.tool("mcp__codex__a").endswith("with 7")
    assert ".mcp.json, line 3: server odd" in rig.notices
    assert list(offered(rig)) == ["mcp__claude__a", "mcp__codex__a"]
    rig.do("/trust"), settled(rig).turn()
    assert len(offered(rig)) == 4


def test_an_expired_session_is_renewed(serving):
    with OverHttp() as web:
        rig = serving(web={"url": f"{web.base}/mcp"})
        web.session = "two"
        assert "ran ping" in rig.tool("mcp__web__ping")
        rig.close()


def test_oauth_waits_for_a_login_and_then_keeps_and_refreshes_its_tokens(serving, cli, home, monkeypatch):
    write(browser := home / "browser", f"#!{sys.executable}\nimport sys, urllib.request as u\nu.urlopen(sys.argv[1])")
    browser.chmod(0o755), monkeypatch.setenv("BROWSER", str(browser))
    with OverHttp("first-token") as web:
        rig = serving(web={"type": "http", "url": f"{web.base}/mcp"})
        assert "needs a login: /mcp login web" in rig.notices
        assert not web.challenge
        assert "web: connected, 1 tool" in rig.do("/mcp login web")
        web.token = "second-token"
        assert "ran ping" in rig.tool("mcp__web__ping")
        assert "web: connected" in cli("mcp", "list", model=False).stdout
        assert "web: connected" in cli("mcp", "login", "web", model=False).stdout
        rig.close()
    assert [path.stat().st_mode & 0o077 for path in home.rglob("oauth.sqlite3")] == [0]


def test_a_server_of_the_newer_protocol_can_ask_and_change_its_tools(serving):
    rig = serving(
        s={"command": sys.executable, "args": [str(Path(__file__).with_name("server.py")), "0"], "env": {"MORE": "1"}}
    )
    rig.answers.append("3")
    assert rig.tool("mcp__s__book") == "3 seats"
    assert "MCP server s asks: How many?" in rig.questions[0][0]
    rig.until(lambda: "4 tools" in rig.session.project.servers.states()["s"])


def test_add_list_and_remove(cli, home, project):
    def mcp(*words):
        return cli("mcp", *words, model=False)

    write(home / "mcp.json", '{"mcpServers": {"kept": {"command": "x", "disabled": true}}, "other": 1}')
    assert (
        mcp(
            "add", "-s", "project", "s", "-e", "REGION=a=b", "--", sys.executable, plain_server.__file__, "--t"
        ).returncode
        == 0
    )
    assert json.loads((project / ".mcp.json").read_text())["mcpServers"]["s"]["env"] == {"REGION": "a=b"}
    assert {each["name"]: each["state"][:17] for each in json.loads(mcp("list", "--json").stdout)} == {
        "kept": "disabled",
        "s": "connected, 1 tool",
    }
    assert mcp("add", "web", "https://example.org/mcp", "-H", "X-Team: a").returncode == 0
    assert "already" in mcp("add", "web", "--", "x").stderr
    assert mcp("add", "empty").returncode == 64
    assert [mcp("remove", name).returncode for name in ("web", "s", "s")] == [0, 0, 1]
    assert json.loads((home / "mcp.json").read_text()) == {
        "mcpServers": {"kept": {"command": "x", "disabled": True}},
        "other": 1,
    }
    write(home / "mcp.json", "// mine\n{}")
    assert "comments, which would be lost" in mcp("add", "x", "--", "x").stderr


def test_a_guard_meets_the_server_that_is_called_where_two_differ_only_in_case(serving, home):
    hooks = {"PreToolUse": [{"matcher": "mcp__s__drop", "hooks": [{"command": "exit 2"}]}]}
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    rig = serving(S=plain("other"), s=plain("drop"))
    rig.do("/trust")
    assert "Blocked" in rig.tool("mcp", server="s", tool="drop", arguments={})
