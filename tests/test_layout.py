"""Imports run one way, and each library stays where it belongs."""

import ast
import functools
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = [path.relative_to(ROOT) for top in ("panels", "tools", "workspace") for path in (ROOT / top).rglob("*.py")]
_KNOWN = set(SOURCES)
LAYERS = [  # each may import only those after it
    "workspace/__init__.py",
    "workspace/api.py",
    "workspace/cli",
    "workspace/ui",
    "workspace/acp",
    "workspace/proxy",
    "workspace/transcripts",
    "workspace/commands",
    "workspace/controller.py",
    "workspace/agent",
    "workspace/session.py",
    "workspace/undo",
    "workspace/deck",
    "workspace/toolset.py",
    "workspace/model_selection.py",
    "workspace/conversation.py",
    "workspace/project.py",
    "workspace/front_end.py",
    "workspace/extensions",
    "workspace/hooks",
    "workspace/mcp",
    "workspace/approvals",
    "workspace/hosts",
    "workspace/providers",
    "workspace/store",
    "workspace/config",
    "workspace/events.py",
    "workspace/engine",
    "tools",
    "panels/*.py",
    "panels/sources/*.py",
    "panels/sources/processes",
    "panels/sources/search",
    "panels/sources/documents",
    "panels/sources/secrets",
    "panels/sources/files",
    "panels/sources/system",
    "panels/base",
]


@functools.cache
def syntax_of(path):
    return ast.parse((ROOT / path).read_text())


@functools.cache
def imported(path):
    """Late imports count too, and so do those for types, except that `panels/base` may name `World` and `Process`."""
    names = []
    statements = syntax_of(path).body
    if path.is_relative_to("panels/base"):
        statements = [each for each in statements if not ast.unparse(each).startswith("if TYPE_CHECKING")]
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


@functools.cache
def own_imports(path):
    def source_of(name):
        stem = Path(*name.split(".")[1:])
        files = (stem.with_suffix(".py"), stem / "__init__.py", stem.parent.with_suffix(".py"))
        return next((file for file in files if file in _KNOWN), stem.parent / "__init__.py")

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


def test_the_engine_uses_no_file_and_no_clock():
    users = importers_of("os", "time", "datetime", "pathlib", "asyncio", "threading")
    assert [path for path in users if path.is_relative_to("workspace/engine")] == []


def test_importing_the_engine_loads_only_the_base_of_the_panels():
    modules = [f"paneldeck.workspace.engine.{path.stem}" for path in (ROOT / "workspace/engine").glob("[a-z]*.py")]
    program = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {".".join(name.split(".")[1:3]) for name in loaded if name.startswith("paneldeck.")}
    assert ours == {"workspace", "workspace.engine", "panels", "panels.base"}


def test_the_screen_can_be_drawn_before_the_session_is_imported():
    program = "import sys, paneldeck.workspace.ui.application; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "paneldeck.workspace.engine" not in loaded


@functools.cache
def layer(path):
    (number,) = [n for n, name in enumerate(LAYERS) if path.is_relative_to(name) or Path(name) == path.with_stem("*")]
    return number


def test_imports_run_down_the_layers():
    assert [(path, other) for path in SOURCES for other in own_imports(path) if layer(other) < layer(path)] == []


def test_sources_know_nothing_of_panels():
    sources = [path for path in SOURCES if path.is_relative_to("panels/sources")]
    used = {other.name for path in sources for other in own_imports(path) if other not in sources}
    assert used == {"errors.py", "text.py"}


def nodes_of(kind):
    return [(path, node) for path in SOURCES for node in ast.walk(syntax_of(path)) if isinstance(node, kind)]


def test_few_functions_take_a_whole_session():
    annotations = [ast.unparse(node.annotation) for _, node in nodes_of(ast.arg) if node.annotation]
    assert sum(each in ("Session", "Session | None") for each in annotations) <= 70


def test_nothing_assigns_to_a_session_from_outside():
    targets = [(path, ast.unparse(node)) for path, node in nodes_of(ast.Attribute) if isinstance(node.ctx, ast.Store)]
    assert [each for each in targets if re.search(r"(^|\.)_?session\.", each[1])] == []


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
    assert "preexec_fn" not in (ROOT / "panels/sources/system/launcher.py").read_text()
