"""Every example in the docs runs, and the docs name every command, setting and event."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.commands.line import built_in_commands
from paneldeck.workspace.config import load
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import ModelSettings, Settings
from paneldeck.workspace.mcp import entries
from tests.rig import write

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
BLOCKS = [block for text in PAGES.values() for block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)]


def examples(language):
    found = [code for kind, code in BLOCKS if kind == language]
    return pytest.mark.parametrize("code", found, ids=map(str, range(len(found))))


def test_the_only_examples_not_run_here_are_the_two_that_install():
    others = [code for kind, code in BLOCKS if kind not in ("python", "console", "toml", "json", "markdown")]
    assert len(others) == 2 and all("pip install" in code for code in others)


@examples("python")
def test_python(project, code):
    assert subprocess.run([sys.executable, "-P", "-c", code], check=False).returncode == 0


@examples("console")
def test_console(project, code):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.M):
        assert subprocess.check_output(["bash", "-c", command], text=True, env=env) == output


@examples("toml")
def test_config(project, home, code):
    write(home / "config.toml", code)
    assert load.load_config(Paths.of(), {}).settings != Settings()


@examples("json")
def test_servers(project, code):
    write(project / ".mcp.json", code)
    setup = entries.load_setup(Paths.of(), load.load_config(Paths.of(), {}))
    assert [found.state for found in setup.found] == ["waiting"] and "ignores" not in setup.found[0].why


@examples("markdown")
def test_agents(start, project, code):
    write(project / ".paneldeck/agents/example.md", code)
    assert "read-only" in start(agent="example").tool("run_command", command="touch a")


def test_nothing_is_left_out_and_every_link_leads_somewhere():
    commands = [each.name for topic in built_in_commands().values() for each in topic]
    assert [name for name in commands if f"`/{name}`" not in PAGES["using.md"]] == []
    settings = [field.name for kind in (Settings, ModelSettings) for field in dataclasses.fields(kind)]
    assert [name for name in settings if f"`{name}`" not in PAGES["configuration.md"]] == []
    types = {kind.type for kind in events.Event.__subclasses__()} - {"output", "progress"}
    assert [name for name in types if f"`{name}`" not in PAGES["scripting.md"]] == []
    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        assert [link for link in re.findall(r"\]\(([\w./]+)[#)]", text) if not (folder / link).exists()] == []
