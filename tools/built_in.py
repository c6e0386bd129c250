"""Finds the tools that paneldeck comes with."""

from __future__ import annotations

import functools
import importlib
import pkgutil

import paneldeck.tools
from paneldeck.tools.tool import Tool


@functools.cache
def built_in() -> tuple[Tool, ...]:
    """Import this package's modules and return their tools: the core group first, then by group and name."""
    tools = {}
    for module_info in pkgutil.iter_modules(paneldeck.tools.__path__):
        module = importlib.import_module(f"paneldeck.tools.{module_info.name}")
        for value in vars(module).values():
            if isinstance(getattr(value, "tool", None), Tool):
                tools[value.tool.name] = value.tool
    return tuple(sorted(tools.values(), key=lambda tool: (tool.group != "core", tool.group, tool.name)))


@functools.cache
def built_in_by_name() -> dict[str, Tool]:
    return {tool.name: tool for tool in built_in()}
