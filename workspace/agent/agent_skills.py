"""Loads the skills that an agent's file lists."""

from __future__ import annotations

from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.library import Skill, agent_named, entry_named
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import skills
from paneldeck.tools.context import Permission
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.session import Session


async def preload(session: Session) -> None:
    """Load each that is not open, as the model would. The caller holds the session's lock."""
    agent = await in_thread(partial(agent_named, session.world, session.conversation.current_agent))
    for name in agent.skills:
        tool_run = ToolRun(session)
        await tool_run.run(partial(_load, tool_run, name))
        if tool_run.failed:
            text = f"The agent {agent.name} runs without the skill {name}. {tool_run.error}"
            session.root.events.notice(text, once=True)
        elif tool_run.deck.parts:
            await in_thread(partial(session.deck.prepare, tool_run.deck))


def _load(tool_run: ToolRun, name: str) -> None:
    entry = entry_named(tool_run.world, "skills", name)
    if tool_run.deck.holding(Skill.of(tool_run.world, entry).key):
        return
    if not entry.for_model:
        raise Problem(f"Only you can start it, with /{entry.command}.")
    tool_run.permit(Permission("skill", entry.name))
    skills.load(tool_run, entry)
