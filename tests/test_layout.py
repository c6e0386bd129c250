"""Imports run one way, and each library stays where it belongs."""

import ast
import functools
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = [path.relative_to(ROOT) for top in ("panels", "tools", "workspace") for path in (ROOT / top).rglob("*.py")]
LAYERS = [  # each may import only those after it
    "workspace/__init__.py",
    "workspace/api.py",
    "workspace/cli",
    "workspace/ui",
    "workspace/acp",
    "workspace/commands",
    "workspace/controller.py",
    "workspace/first_run.py",
    "workspace/startup.py",
    "workspace/agent",
    "workspace/undo",
    "workspace/deck",
    "workspace/toolset.py",
    "workspace/session.py",
    "workspace/project.py",
    "workspace/front_end.py",
    "workspace/recording",
    "workspace/extensions",
    "workspace/hooks",
    "workspace/mcp",
    "workspace/approvals",
    "workspace/providers",
    "workspace/store",
    "workspace/config",
    "workspace/engine",
    "workspace/events.py",
    "tools",
    "panels",
]


@functools.cache
def imported(path):
    """Late imports, and those that are only for types, count too."""
    names = []
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def own_imports(path):
    def source_of(name):
        stem = Path(*name.split(".")[1:])
        files = (stem.with_suffix(".py"), stem / "__init__.py", stem.parent.with_suffix(".py"))
        return next((file for file in files if file in SOURCES), stem.parent / "__init__.py")

    return {source_of(name) for name in imported(path) if name.count(".") > 1 and name.startswith("paneldeck.")}


def importers_of(*modules):
    return [path for path in SOURCES if any(f"{name}.".startswith(f"{m}.") for name in imported(path) for m in modules)]


@pytest.mark.parametrize(
    ("modules", "homes"),
    [
        (["prompt_toolkit", "pygments"], ["workspace/ui"]),
        (["watchdog"], ["panels/sources"]),
        (["openai", "anthropic", "xllamacpp"], ["workspace/providers"]),
        (["acp"], ["workspace/acp"]),
        (["sqlite3"], ["workspace/store"]),
    ],
)
def test_who_may_import_what(modules, homes):
    users = importers_of(*modules)
    assert users
    assert [path for path in users if not any(map(path.is_relative_to, homes))] == []


def test_the_context_package_is_pure():
    users = importers_of(
        "os", "time", "datetime", "pathlib", "asyncio", "paneldeck.panels.sources", "paneldeck.workspace.store"
    )
    assert [path for path in users if path.is_relative_to("workspace/engine")] == []


def test_imports_run_down_the_layers():
    def layer(path):
        (number,) = [n for n, name in enumerate(LAYERS) if path.is_relative_to(name)]
        return number

    assert [(path, other) for path in SOURCES for other in own_imports(path) if layer(other) < layer(path)] == []


def test_sources_know_nothing_of_panels():
    sources = [path for path in SOURCES if path.is_relative_to("panels/sources")]
    used = {other.name for path in sources for other in own_imports(path) if other not in sources}
    assert used == {"errors.py", "text.py"}


def test_there_is_no_circle_anywhere():
    assert len(list(graphlib.TopologicalSorter({path: own_imports(path) for path in SOURCES}).static_order())) == len(
        SOURCES
    )


def test_workspace_has_at_most_ten_loose_modules():
    assert len(list((ROOT / "workspace").glob("*.py"))) <= 10


def test_only_the_launcher_starts_processes_and_never_with_preexec_fn():
    starting = re.compile(
        r"subprocess\.\w|Popen|create_subprocess|os\.(system|spawn|fork|popen)|\.execute\(\[|preexec_fn"
    )
    assert [path.name for path in SOURCES if starting.search((ROOT / path).read_text())] == ["launcher.py"]
    assert "preexec_fn" not in (ROOT / "panels/sources/launcher.py").read_text()
