"""The examples in the docs run, the references match the code, and every link leads somewhere."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs.scripts import reference
from paneldeck.panels.callbacks import Callback
from paneldeck.workspace import events
from paneldeck.workspace.config import load
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import ModelSettings, Settings
from paneldeck.workspace.mcp import entries
from tests.loopback import call
from tests.rig import write

ROOT = Path(__file__).parent.parent
PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {path.name: path.read_text() for path in PATHS}
BLOCKS = [block for text in PAGES.values() for block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)]


def blocks(language, holding=""):
    return [code for kind, code in BLOCKS if kind == language and holding in code]


def examples(language, holding="", but=()):
    found = [code for code in blocks(language, holding) if code not in but]
    assert found
    return pytest.mark.parametrize("code", found, ids=map(str, range(len(found))))


PACKAGE = (*blocks("toml", "entry-points"), *blocks("python", "import Panel"))
FOR_CONTRIBUTORS = re.findall(r"^```python\n(.*?)^```", PAGES["architecture.md"], re.M | re.S)
WITH_TOOLS = blocks("python", "tools=[")
WITH_ENGINE = blocks("python", "import Engine")


def test_every_shell_example_can_be_parsed():
    """These install or start something, so only the tutorial's are run, by its own test."""
    assert {kind for kind, _ in BLOCKS} <= {"python", "console", "toml", "json", "markdown", "mermaid", "text", "sh"}
    subprocess.run(["bash", "-n"], input="".join(blocks("sh")), text=True, check=True)


@pytest.fixture
def python(project, server, monkeypatch):
    monkeypatch.setenv("PANELDECK_MODEL", "compat:scripted")
    monkeypatch.setenv("PANELDECK_BASE_URL", server.url)
    return lambda code: subprocess.check_output([sys.executable, "-P", "-c", code], text=True)


@examples("python", but=[*PACKAGE, *WITH_TOOLS, *WITH_ENGINE, *FOR_CONTRIBUTORS])
def test_python(python, code):
    assert python(code) == "Done.\n" * code.count("print(")


def test_tools_and_approvals(python, server):
    server.will(call("stock", item="bolts"), *(call("order", item="bolts", count=count) for count in (600, 60)))
    assert python(*WITH_TOOLS) == "Done.\n"
    stock, large, small = (seen.last for seen in list(server.requests)[1:])
    assert (stock, "Ordered" in large, small) == ("40", False, "Ordered 60 bolts.")


@examples("python", "import Engine")
def test_the_engines_loops(python, server, setenv, code):
    setenv(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="none", ANTHROPIC_BASE_URL=server.root, ANTHROPIC_API_KEY="none")
    server.will(call("read_log", name="build"), call("close_panel", id="P8"), call("reopen_panel", id="P8"))
    assert python(code) == "Done.\n"
    assert [seen.text.count("step 150 passed") for seen in server.requests] == [0, 1, 0, 1]
    assert server.refusals == []


def test_the_package(cli, server, tmp_path, monkeypatch):
    for name, code in zip(("pyproject.toml", "tickets.py"), PACKAGE, strict=True):
        write(tmp_path / "tickets" / name, code)
    install = ["pip", "install", "-q", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", *install, tmp_path / "tickets"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    server.will(call("ticket", name="T-2"))
    assert cli(stdin="/ticket T-1\nGo.\n").returncode == 0
    assert all(f"{name} is still open." in server.requests[-1].text for name in ("T-1", "T-2"))


@examples("json", "agent_servers")
def test_editors(project, code):
    entry = json.loads(code)["agent_servers"]["paneldeck"]
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}})
    command = [Path(sys.executable).with_name(entry["command"]), *entry["args"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        print(hello, file=agent.stdin, flush=True)
        assert json.loads(agent.stdout.readline())["result"]["agentInfo"]["name"] == "paneldeck"


@examples("console")
def test_console(project, code):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.M):
        assert subprocess.check_output(["bash", "-c", command], text=True, env=env) == output


@examples("toml", but=PACKAGE)
def test_config(project, home, code):
    write(home / "config.toml", code)
    assert load.load_config(Paths.of(), {}).settings != Settings()


@examples("json", "mcpServers")
def test_servers(project, code):
    write(project / ".mcp.json", code)
    setup = entries.load_setup(Paths.of(), load.load_config(Paths.of(), {}))
    assert [found.state for found in setup.found] == ["waiting"]
    assert "ignores" not in setup.found[0].why


@examples("markdown")
def test_agents(start, project, code):
    write(project / ".paneldeck/agents/example.md", code)
    assert "read-only" in start(agent="example").tool("run_command", command="touch a")


def test_the_panel_kind_the_tool_and_the_test_for_contributors(tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("panels", "tools", "workspace"):
        shutil.copytree(ROOT / folder, checkout / "paneldeck" / folder)
    *modules, test = FOR_CONTRIBUTORS
    for code in modules:
        write(checkout / "paneldeck" / code.splitlines()[0].removeprefix("# "), code)
    write(checkout / "paneldeck/__init__.py", "")
    write(checkout / "test_example.py", test)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "test_example.py"]
    ran = subprocess.run(command, cwd=checkout, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True)
    assert b"1 passed" in ran.stdout


@examples("json", '"hooks"')
def test_hooks(start, project, code):
    write(project / ".claude/settings.json", code)
    rig = start(approve="all")
    rig.do("/trust")
    assert "Use uv add." in rig.tool("run_command", command="pip install --help")


def test_the_generated_references_are_current():
    outdated = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert outdated == [], "run python -m docs.scripts.reference"


@pytest.mark.parametrize(
    ("heading", "kind"), [("Settings", Settings), ("For one model", ModelSettings), ("For a callback", Callback)]
)
def test_every_setting_is_listed_with_its_default(heading, kind):
    section = PAGES["settings.md"].split(f"# {heading}\n")[1].split("\n#")[0]
    listed = dict(re.findall(r"^\| `(\w+)` \|[ `]*([^`|]*)", section, re.M))
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    plain = {
        name: json.dumps(value) for name, value in defaults.items() if isinstance(value, int | str) and value != ""
    }
    assert listed == dict.fromkeys(defaults, "") | plain


def test_every_variable_and_event_is_listed():
    variables = [f"PANELDECK_{name.upper()}" for name in load.FROM_ENVIRONMENT]
    assert [name for name in variables if f"`{name}`" not in PAGES["settings.md"]] == []
    types = {kind.type for kind in events.Event.__subclasses__()} - {"output", "progress"}
    assert [name for name in types if f"`{name}`" not in PAGES["scripting.md"]] == []


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PATHS:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / (name or page.name)
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [name for name in PAGES if name != "README.md" and f"{name})" not in PAGES["README.md"]] == []
