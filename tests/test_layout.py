"""Imports run one way, and each library stays where it belongs."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = [path.relative_to(ROOT) for top in ("panels", "tools", "workspace") for path in (ROOT / top).rglob("*.py")]


def importers_of(*modules):
    def imported(path):
        for node in ast.walk(ast.parse((ROOT / path).read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)

    return [path for path in SOURCES if any(f"{name}.".startswith(f"{m}.") for name in imported(path) for m in modules)]


@pytest.mark.parametrize(
    ("modules", "homes"),
    [
        (["paneldeck.workspace"], ["workspace"]),
        (["paneldeck.tools"], ["workspace", "tools"]),
        (["prompt_toolkit", "pygments"], ["workspace/ui"]),
        (["git", "watchdog"], ["panels/sources"]),
        (["openai", "anthropic", "xllamacpp"], ["workspace/providers"]),
        (["sqlite3"], ["workspace/store"]),
    ],
)
def test_who_may_import_what(modules, homes):
    users = importers_of(*modules)
    assert users and [path for path in users if not any(map(path.is_relative_to, homes))] == []


def test_the_context_package_is_pure():
    users = importers_of(
        "os", "time", "datetime", "pathlib", "asyncio", "paneldeck.panels.sources", "paneldeck.workspace.store"
    )
    assert [path for path in users if path.is_relative_to("workspace/context")] == []
