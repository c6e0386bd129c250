"""Choosing the model, agent, skills, tools and settings. Only the user can do that."""

from __future__ import annotations

from functools import partial

from paneldeck.panels.base.deck import LIBRARY
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import entries_of, entry_named
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import skills
from paneldeck.workspace.agent import own_commands
from paneldeck.workspace.commands import first_run
from paneldeck.workspace.commands.command import When, command
from paneldeck.workspace.commands.run_as_user import act, act_on_each, apply_and_report, show_panel
from paneldeck.workspace.commands.saving import offer_to_save
from paneldeck.workspace.config.load import load_config, with_setting
from paneldeck.workspace.config.saving import model_settings
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.engine.changes import Configured
from paneldeck.workspace.events import Shown
from paneldeck.workspace.model_selection import ModelSelection
from paneldeck.workspace.providers.choice import Choice

SETTABLE = (
    *("window", "budget", "threshold", "repack", "approve", "auto_continue", "theme", "mouse", "bell"),
    *("max_steps", "max_cost", "max_minutes", "max_repeats", "number_every_line", "keep_alives", "live_seconds"),
    "child_model",
)


@command("model", "[KIND:NAME [URL]]", unmasked=True)
async def model(controller: Controller, text: str) -> str:
    """Switch the model, or choose from a list"""
    session = controller.session
    spec, _, url = text.partition(" ")
    wanted = Choice(spec, url.strip() or None) if spec else await first_run.pick_model(session)
    if wanted is None:
        return await _report_model(session.deck)
    report = await switch_model(session.models, session.deck, wanted)
    choice = session.models.choice
    offer_to_save(controller, model_settings(choice.spec, choice.url))
    return report


@command("login", "[KIND[:NAME] [URL]]", unmasked=True)
async def login(controller: Controller, text: str) -> str:
    """Paste a provider's key, which is checked and stored, and use its model"""
    session = controller.session
    named, _, url = text.partition(" ")
    if chosen := await first_run.log_in(session, named, url.strip()):
        return await switch_model(session.models, session.deck, chosen)
    return "No key was entered."


async def switch_model(models: ModelSelection, deck: Deck, choice: Choice) -> str:
    """Use another model, and return what to tell the user."""
    await models.use(choice.spec, choice.url)
    await first_run.warm_up(models)
    models.configure()
    return await _report_model(deck)


async def _report_model(deck: Deck) -> str:
    setup = deck.conversation.state.setup
    window = f"{setup.limits.window:,}" if setup.limits.window else "unknown"
    return await apply_and_report(deck, f"Model: {setup.model or 'none'}; window {window}.")


@command("effort", "[LEVEL|default]")
async def effort(controller: Controller, text: str) -> str:
    """Set how hard the model reasons: none, minimal, low, medium, high, xhigh or max"""
    session = controller.session
    if text:
        level = None if text == "default" else with_setting(session.settings, "effort", text).effort
        session.models.configure(effort=level)
    setup = session.conversation.state.setup
    return await apply_and_report(session.deck, f"Effort: {setup.effort or 'the model chooses'}.")


@command("agent", "[NAME]")
async def agent(controller: Controller, text: str) -> str:
    """Switch the agent, or list them"""
    session = controller.session
    if text:
        session.conversation.switch_agent(entry_named(session.world, "agents", text).name)
        return await apply_and_report(session.deck, f"Agent: {session.conversation.agent}.")
    active = controller.agent
    lines = []
    for entry in entries_of(session.world, "agents").values():
        marker = "*" if entry.name == active else " "
        ignored = f" (ignores {', '.join(entry.ignored)})" if entry.ignored else ""
        lines.append(f"{marker} {entry.name}: {one_line(entry.description, 200)}{ignored}")
    return "\n".join(lines)


@command("skill", "[NAME]")
async def skill(controller: Controller, text: str) -> str | Shown:
    """Load a skill. With no name, list the skills and agents"""
    if not text:
        return show_panel(controller.session.deck, LIBRARY)
    entry = entry_named(controller.session.world, "skills", text)
    return await act_on_each(controller, [partial(skills.load, entry=entry)], guarded=True)


@command("plan", "[TASK|off]")
async def plan(controller: Controller, text: str) -> str:
    """Have the agent write a plan. It changes nothing until you approve the plan"""
    if text.lower() == "off":
        controller.stop_planning()
        return await apply_and_report(controller.session.deck, f"Planning is off. Agent: {controller.agent}.")
    controller.start_planning()
    said = await apply_and_report(
        controller.session.deck, "Planning: nothing is changed until you approve the plan. /plan off ends it."
    )
    if text:
        controller.say(text)
    return said


@command("init", "[INSTRUCTIONS]", when=When.AT_ONCE)
async def init(controller: Controller, text: str) -> None:
    """Have the agent draft an AGENTS.md from the repository"""
    controller.say(f"{own_commands.INIT} {text}".strip())


@command("tools", "[on|off GROUP]")
async def tools(controller: Controller, text: str) -> str:
    """List the tools with their tokens, or switch a group on or off"""
    session = controller.session
    words = text.split()
    if not words:
        state = await in_thread(session.deck.view)
        return session.toolset.report(state)
    if words[-1] in ("on", "off"):  # either order will do
        words.reverse()
    if len(words) != 2 or words[0] not in ("on", "off"):
        raise Problem("Usage: /tools [on|off GROUP]")
    verb, group = words
    await in_thread(session.deck.prepare)
    conversation = session.conversation
    setup = session.toolset.switched(conversation.state, group, on=verb == "on", by_person=True)
    conversation.apply(Configured(setup))
    return await apply_and_report(session.deck, f"The {group} tools are {verb}.")


@command("mcp", "[SERVER | open SERVER URI | login SERVER]")
async def mcp(controller: Controller, text: str) -> str:
    """List the MCP servers and retry those that failed. Or list what one provides, open a resource, or log in"""
    project = controller.session.project
    words = text.split(None, 2)
    if len(words) == 3 and words[0] == "open":
        return await act(controller, lambda context: project.servers.open_resource(context, words[1], words[2]))
    if len(words) == 2 and words[0] == "login":
        await project.servers.named(words[1]).log_in(controller.session.events.notice)
    elif text:
        lines = await project.servers.offered_by(text)
        return "\n".join([*lines, f"/mcp open {text} URI opens a resource as a panel."])
    else:
        project.connect(load_config(project.paths, project.flags))
        await project.servers.settle()
    return "\n".join(project.servers.statuses()) or "No MCP server is set up. `paneldeck mcp add` adds one."


@command("set", "[NAME VALUE [once]]", unmasked=True)
async def set_(controller: Controller, text: str) -> str:
    """Change a setting. You are asked whether to save it, unless you add `once`. With no name, list the settings"""
    session = controller.session
    name, _, value = text.replace("=", " ").partition(" ")
    if not name:
        return "\n".join(_describe_setting(session.settings, key) for key in SETTABLE)
    name = name.replace("-", "_")
    if name not in SETTABLE:
        raise Problem(f"/set takes one of: {', '.join(SETTABLE)}.")
    if not value:
        return _describe_setting(session.settings, name)
    is_once = value.endswith(" once")
    value = value.removesuffix(" once").strip()
    session.project.set(name, {"on": "true", "off": "false"}.get(value, value))
    session.apply_settings()
    if name == "window":
        session.models.configure(learnt={})
    else:
        session.models.configure()
    said = await apply_and_report(session.deck, _describe_setting(session.settings, name))
    if not is_once and (name, value) != ("approve", "all"):  # one key must not end approvals in every project
        offer_to_save(controller, {name: getattr(session.project.settings, name)})
    return said


def _describe_setting(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    if value is None:
        return f"{name} is not set"
    return f"{name} = {str(value).lower() if isinstance(value, bool) else value}"
