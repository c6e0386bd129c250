"""Changes a request that the provider has refused, so that the next attempt may pass."""

from __future__ import annotations

import re

from paneldeck.workspace.conversation import Conversation
from paneldeck.workspace.deck import refused_turn
from paneldeck.workspace.engine.changes import Counted
from paneldeck.workspace.engine.fitting import tokens_with_images
from paneldeck.workspace.engine.planning import RepackRequest
from paneldeck.workspace.engine.state import State
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.model_selection import ModelSelection
from paneldeck.workspace.providers.faults import (
    ABOUT_TOOLS,
    Overflow,
    ProviderError,
    Rejected,
    StaleReasoning,
    TooManyBytes,
    matches,
)
from paneldeck.workspace.providers.model import Model
from paneldeck.workspace.toolset import Toolset

_CREDIBLE_SHARE = 0.7  # of a refusal's limit; a count in the refusal that is below it is ignored
_SHRINK_FACTOR = 0.9  # a guessed window is this share of the request that was refused
_UNKNOWN_BUDGET = 10**12


def learn_window(
    conversation: Conversation, models: ModelSelection, events: EventBus, model: Model, refusal: Overflow
) -> bool:
    """Learn the window from a refusal, and tell whether it is worth trying again.

    The window is what the refusal says. If it does not say, or that did not help, guess less than was sent. Return
    False if the guess cannot be right: far below what the server has stated, or too small for the fixed prompt.
    """
    if refusal.used and (not refusal.limit or refusal.used > refusal.limit * _CREDIBLE_SHARE):
        conversation.apply(Counted(refusal.used))
    state = conversation.state
    limits = state.setup.limits
    if refusal.limit and refusal.limit < (limits.budget or _UNKNOWN_BUDGET):
        window = refusal.limit
    elif limits.ceiling and tokens_with_images(state) > limits.ceiling:
        return True  # the count was what was wrong
    else:
        window = int(tokens_with_images(state) * _SHRINK_FACTOR)
        fixed_tokens = (state.tool_tokens + state.system.tokens) * state.scale
        least_plausible = max(fixed_tokens * 4 / 3, (model.window or 0) / 4)
        if window < least_plausible:
            return False
    events.notice(f"The server refused the request as too large. Continuing with a window of {window:,} tokens.")
    models.configure(learnt={**state.setup.learnt, state.setup.model or "": window})
    return True


def repack_for(refusal: TooManyBytes | StaleReasoning) -> RepackRequest:
    """Return the repack that may cure the refusal."""
    if isinstance(refusal, TooManyBytes):
        return RepackRequest("refused as too many bytes")
    return RepackRequest("reasoning no longer valid", tidy=False, strips_all=True)


def with_advice(refusal: ProviderError, conversation: Conversation, is_subagent: bool) -> ProviderError:
    """Return a refusal that no change to the request has cured, with what the user can do about it."""
    if isinstance(refusal, TooManyBytes):
        budget = conversation.state.estimate * 3 // 4
        return ProviderError(f"{refusal} Close something, or shrink requests with /set budget {budget}.")
    if is_subagent:  # the user's commands do not reach it
        return refusal
    advice = refused_turn.way_out(conversation.journal, conversation.state)
    return ProviderError(f"{refusal} {advice} /model tries another model.")


def blamed_servers(toolset: Toolset, state: State, refusal: Rejected) -> list[str]:
    """Return the groups of MCP tools that the provider objects to: those that it points to, or else all of them."""
    detail = refusal.detail
    if not matches(ABOUT_TOOLS, detail):
        return []
    servers = [group for group in toolset.groups(state) if group.on and group.name.startswith("mcp:")]
    tools = state.fixture.tools
    indexes = map(int, re.findall(r"(?:tools|declarations)[.\[](\d{1,4})", detail))
    indexed = {tools[index].name for index in indexes if index < len(tools)}
    blamed = [group for group in servers if any(tool.name in indexed or tool.name in detail for tool in group.tools)]
    return [group.name for group in blamed or servers]


def withdraw_tools(conversation: Conversation, models: ModelSelection, groups: list[str]) -> str:
    """Put those groups of MCP tools behind the `mcp` tool, and return what to tell the user."""
    models.configure(groups=conversation.state.setup.groups | dict.fromkeys(groups, False))
    names = ", ".join(group.removeprefix("mcp:") for group in groups)
    return f"The tools of {names} are now reached through the mcp tool."
