"""Finds the tools that paneldeck comes with."""

from __future__ import annotations

import functools
import importlib
import pkgutil

import paneldeck.tools
from paneldeck.tools.tool import Tool


@functools.cache
def built_in() -> tuple[Tool, ...]:
    names = (module.name for module in pkgutil.iter_modules(paneldeck.tools.__path__))
    found = (each for name in names for each in vars(importlib.import_module(f"paneldeck.tools.{name}")).values())
    tools = {each.tool.name: each.tool for each in found if isinstance(getattr(each, "tool", None), Tool)}
    return tuple(sorted(tools.values(), key=lambda tool: (tool.group != "core", tool.group, tool.name)))


@functools.cache
def built_in_by_name() -> dict[str, Tool]:
    return {tool.name: tool for tool in built_in()}
