"""Runs a call between its hooks. They see a list of edits, or a patch, as the single edits that they look for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.tools import files, patching
from paneldeck.tools.built_in import built_in_by_name
from paneldeck.tools.patch_format import Section
from paneldeck.tools.tool import Outcome, Tool
from paneldeck.workspace.agent.after_call import finish_call
from paneldeck.workspace.agent.hook_points import Hooked, before_call
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.session import Session

Step = tuple[str, dict[str, Any]]  # a tool's name, and its arguments


def run_with_hooks(session: Session, tool_run: ToolRun, tool: Tool, arguments: dict[str, Any], id: str) -> Hooked:
    """Run the PreToolUse hooks, the call and the PostToolUse hooks. Return the last call that the hooks saw."""
    built_in_name = tool.name if built_in_by_name().get(tool.name) is tool else None

    def pass_hooks(steps: list[Step]) -> list[Hooked]:
        tools = {name: built_in_by_name()[name] for name, _ in steps}
        for each in tools.values():
            session.toolset.check_rights(session.conversation.state, each)
        return [before_call(session, tool_run, tools[name], given, id, "MultiEdit", tool.name) for name, given in steps]

    work: Callable[[], Outcome]
    match built_in_name, arguments:
        case "edit_file", {"edits": list(edits)} if all(isinstance(edit, dict) for edit in edits):
            steps = [(tool.name, edit) for edit in files.single_edits(arguments)]
            calls = pass_hooks(steps)
            if _is_rewritten(steps, calls):
                arguments = {"path": arguments.get("path"), "edits": [call.arguments for call in calls]}
            work = partial(tool.run, tool_run, arguments)
        case "apply_patch", {"input": str(patch)} if arguments.keys() <= set(tool.takes):
            folder = str(arguments["folder"]) if "folder" in arguments else None
            sections = patching.sections_of(tool_run, patch, str(arguments.get("workdir", "")), folder)
            steps = [step for section in sections for step in _steps_of(section)]
            calls = pass_hooks(steps)
            if _is_rewritten(steps, calls):
                raise Problem("The user's hook rewrites that edit, which it cannot do in a patch. Use edit_file.")
            work = partial(patching.apply_sections, tool_run, sections)
        case _:
            calls = [before_call(session, tool_run, tool, arguments, id)]
            work = partial(tool.run, tool_run, calls[0].arguments)
    finish_call(session.hooks, session.project, tool_run, calls, work)
    return calls[-1]


def _steps_of(section: Section) -> Iterator[Step]:
    if section.action != "Add":
        yield "edit_file", {"path": section.path, "old_text": section.text("-"), "new_text": section.text("+")}
    if section.action == "Add" or section.move_to:
        yield "write_file", {"path": section.move_to or section.path, "content": section.text("+")}


def _is_rewritten(steps: list[Step], calls: list[Hooked]) -> bool:
    return [call.arguments for call in calls] != [given for _, given in steps]
