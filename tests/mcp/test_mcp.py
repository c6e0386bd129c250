"""The MCP client, against a real server built on the SDK."""

import json
import subprocess
import sys
from pathlib import Path

from paneldeck.workspace import events
from paneldeck.workspace.mcp import servers
from tests.rig import free_port, listening, write

SCRIPT = str(Path(__file__).with_name("server.py"))


def configured(start, project, servers, **flags):
    write(project / ".mcp.json", json.dumps({"mcpServers": servers}))
    rig = start(**flags)
    assert set(rig.session.project.servers.states().values()) == {"waiting for /trust"}
    rig.do("/trust")
    return rig


def connected(rig, name):
    rig.until(lambda: f"MCP server {name}: connecting" not in rig.session.project.servers.statuses())


def test_a_stdio_server_gives_tools_with_a_cost_approvals_and_panels(start, project, monkeypatch):
    monkeypatch.setenv("SCRIPT", SCRIPT)
    rig = configured(
        start, project, {"words": {"command": sys.executable, "args": ["${SCRIPT}", "${EXTRA:-0}"]}}, approve="ask"
    )
    connected(rig, "words")
    assert "mcp:words: on" in rig.do("/tools")
    assert "Refused" in rig.tool("mcp__words__repeat", word="hi", times=1)
    rig.answers.extend(["always", "once"])
    assert "id=P8 mcp=" in rig.tool("mcp__words__repeat", word="otter", times=400)
    assert "failed" in rig.tool("mcp__words__repeat", word="otter", times="many")
    assert "outcome is unknown" in rig.tool("mcp__words__crash")
    assert "words was lost" in rig.notices
    connected(rig, "words")
    assert rig.tool("mcp__words__repeat", word="back", times=1).strip() == "back"


def test_a_server_that_cannot_start_says_why_and_connects_once_it_is_mended(start, project):
    servers = {
        "long": {"command": "false", "args": ["x" * 900]},
        "words": {"command": sys.executable, "args": ["typo"]},
    }
    rig = configured(start, project, servers)
    assert ".mcp.json: words = " in rig.notices
    connected(rig, "words")
    assert "can't open file" in rig.notices
    write(project / "typo", Path(SCRIPT).read_text().replace("int(sys.argv[1])", "0"))
    rig.do("/mcp")
    connected(rig, "words")
    assert "words: connected, 2 tools" in rig.do("/tools")
    servers["words"]["args"] = [SCRIPT, "1"]
    write(project / ".mcp.json", json.dumps({"mcpServers": servers}))
    told = rig.do("/mcp")
    assert "until you trust them" in told
    assert "words: connected, 2 tools" in told
    rig.do("/trust")
    connected(rig, "words")
    assert "words: connected, 3 tools" in rig.do("/tools")


def test_a_resume_keeps_the_prefix_while_its_servers_connect(start, project, server, monkeypatch):
    monkeypatch.setattr(servers, "_GRACE_SECONDS", 60)
    rig = configured(start, project, {"words": {"command": sys.executable, "args": [SCRIPT, "0"]}})
    rig.do("Hello.")
    rig.close()
    rig = start(resume=True)
    rig.do("/todo Changes the deck at once")
    rig.do("Again.")
    assert "mcp__words__repeat" in rig.sent.tools
    assert not rig.of(events.Repacked)


def test_slow_dead_and_huge_servers_neither_block_nor_flood(start, project):
    servers = {
        "slow": {"command": "sleep", "args": ["600"]},
        "dead": {"command": "false"},
        "missing": {"command": "no-such-program"},
        "huge": {"command": sys.executable, "args": [SCRIPT, "200"]},
    }
    rig = configured(start, project, servers)
    for name in ("huge", "dead", "missing"):
        connected(rig, name)
    assert "extra_17:" in rig.tool("mcp", server="huge", tool="chore 17,")
    assert rig.tool("mcp", server="huge", tool="extra_17", arguments={"word": "a", "times": 2}).strip() == "a a"
    assert rig.rows()["P4"].tokens < 2_600
    assert "too large" in rig.tool("enable_tools", group="mcp:huge")
    assert "dead failed" in rig.notices
    assert "missing failed" in rig.notices
    assert "slow: connecting" in rig.do("/tools")
    assert "MCP server slow is still connecting" in rig.notices


def test_an_http_server(start, project):
    port = free_port()
    with subprocess.Popen([sys.executable, SCRIPT, "0", str(port)], stderr=subprocess.DEVNULL) as child:
        try:
            listening(port)
            rig = configured(start, project, {"far": {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}})
            connected(rig, "far")
            assert rig.tool("mcp__far__repeat", word="far", times=1).strip() == "far"
            rig.close()
        finally:
            child.kill()
