"""What the sessions in one folder share: its paths, settings, grants, secrets, files and MCP servers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base.text import one_line
from paneldeck.panels.sources.documents.documents import Documents
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.world import World
from paneldeck.workspace.approvals.guards import Guards
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.config import policy
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.keys import StoredKeys
from paneldeck.workspace.config.load import Config, load_config, with_setting
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import KINDS, Settings
from paneldeck.workspace.config.settings_files import load_policy
from paneldeck.workspace.extensions import packages
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.mcp import entries
from paneldeck.workspace.mcp.server import Host
from paneldeck.workspace.mcp.servers import Servers
from paneldeck.workspace.providers.access import Access, keys_in
from paneldeck.workspace.store import relocation
from paneldeck.workspace.store.sessions import Sessions

WAITING_SHOWN = 8


class Project:
    """Its sessions run on one event loop. Its servers end with the last of them."""

    def __init__(self, paths: Paths, flags: Mapping[str, object], guards: Guards | None = None) -> None:
        """Open the folder, with `flags` as settings that rank above the files and the environment.

        Without `guards` to go on with, a settings file that cannot be read raises `Problem`.
        """
        config = load_config(paths, flags)
        if guards is None:
            guards = Guards(paths, config.settings)
            guards.require_readable("paneldeck does not start")
        self.guards = guards
        self._news = [relocation.follow(paths)]
        paths.create()
        relocation.record(paths)
        self.paths, self.flags = paths, flags
        self.mcp, self.packages = entries.Setup(), packages.load()
        self.given_servers: dict[str, entries.Entry] = {}  # by an editor
        self.grants, self.sessions = Grants(paths.project), Sessions(paths.project)
        self.secrets = Secrets(paths.root, paths.salt())
        self.access = Access(StoredKeys(paths.config), self.secrets.withhold)
        self._documents, self._members = Documents(self.secrets), list[EventBus]()
        self.servers = Servers(Host(paths.root, paths.state, self.secrets, self._notice, self._changed, self._ask))
        self._adopt(config)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def has_own_cost_limit(self) -> bool:
        """Whether the user has set max_cost, by a flag, a variable, a config file or /set."""
        return "max_cost" in self.config.chosen

    def _adopt(self, config: Config) -> None:
        """Puts a config in force for all that is shared. `Session.apply_settings` does each session's part."""
        self.config = config
        for key in (*keys_in(config.settings), *self.access.stored.in_file()):
            self.secrets.withhold(key)
        for name in (*config.settings.allow_secrets, *self.grants.all().get("secrets", ())):
            self.secrets.allow(disk.resolve(self.paths.root, name))
        self.guards.adopt(config.settings)

    @property
    def policy(self) -> policy.Policy:
        return self.guards.policy

    def rule_files(self) -> list[str]:
        return self.guards.files

    def rulebook(self) -> Rulebook:
        """Return the rules in force, and tell the person what has become of their files."""
        rulebook = self.guards.refresh()
        for text in self.guards.take_news() if self._members else ():
            self._notice(self.secrets.mask(text))
        return rulebook

    @property
    def skipped(self) -> list[str]:
        every = (*self.policy.found, *self.mcp.found, *self.packages.found)
        return [found.why for found in every if found.state == "skipped"]

    def set(self, name: str, value: object) -> None:
        """Changes one setting, as a flag would have."""
        settings = with_setting(self.settings, name, value)
        self.flags = {**self.flags, name: getattr(settings, name)}
        self._adopt(replace(self.config, settings=settings, chosen=self.config.chosen | {name}))

    def waiting(self, config: Config) -> list[str]:
        """All that trust would put in force, a line each."""
        items = [
            *load_policy(self.paths, config.settings).waiting,
            *entries.load_setup(self.paths, config).waiting,
        ]
        return [*config.withheld, *(f"{_short(item.path, self.paths.root)}: {item.what}" for item in items)]

    def trust(self) -> tuple[list[str], list[str]]:
        """Trust the files as they are now. Return what that has put in force, and the guards that it has lifted."""
        latest = load_config(self.paths, self.flags)
        self.rulebook()
        self.guards.require_readable("Nothing was trusted or lifted")
        shown = self.waiting(latest)
        self.grants.add("trust", latest.fingerprint)
        latest = load_config(self.paths, self.flags)
        items = [
            *load_policy(self.paths, latest.settings).waiting,
            *entries.load_setup(self.paths, latest).waiting,
        ]
        self.grants.add(policy.TRUSTED_ITEMS, *(item.mark for item in items))
        self._adopt(latest)
        return shown, self.guards.lift()

    def revoke(self) -> None:
        self.grants.clear()
        self.guards.end_trust()
        self._adopt(self.config)

    def connect(self, config: Config | None = None) -> None:
        """Starts the servers that may be started, and says what waits for trust."""
        config = config or self.config
        while self._news:
            if text := self._news.pop(0):
                self._notice(text)
        for spec in (spec for spec in config.settings.models if spec.partition(":")[0] not in KINDS):
            self._notice(f'The settings for {one_line(spec)} apply to no model: write [models."KIND:NAME"].')
        self.mcp = entries.load_setup(self.paths, config)
        self.mcp.entries |= self.given_servers
        if waiting := self.waiting(config) if config.withheld or self.policy.waiting or self.mcp.waiting else []:
            shown = [one_line(self.secrets.mask(line), 400) for line in waiting[:WAITING_SHOWN]]
            more = (
                [f"… and {len(waiting) - len(shown):,} more, which `paneldeck doctor` lists"]
                if waiting[len(shown) :]
                else []
            )
            self._notice("\n  ".join(["These wait until you trust them here, with /trust or --trust:", *shown, *more]))
        self.servers.start(self.mcp)

    def trust_at_start(self) -> None:
        shown, _ = self.trust()
        if shown:
            self._news.append(self.secrets.mask("\n  ".join(["Trusted, until these change:", *shown])))

    def journal_path(self, resume: str | bool) -> Path:
        """Of the session with that id, of the newest if True, and of a new one if False."""
        if isinstance(resume, bool) or not resume:
            return self.sessions.path_of(None) if resume else self.sessions.create()
        if not self.sessions.matching(resume):
            self._news.append(relocation.fetch(self.paths, resume))
        return self.sessions.path_of(resume)

    def new_world(self) -> World:
        world = World(self.paths.root, self.paths.project, self.paths.config, self._documents)
        world.other_agents = self.settings.other_agents
        world.server_notes = self.servers.notes
        world.project_denial = lambda path: self.guards.rulebook.denying_read(path)
        return world

    def join(self, member: EventBus) -> None:
        self._members.append(member)

    async def leave(self, member: EventBus) -> None:
        self._members = [other for other in self._members if other is not member]
        if not self._members:
            relocation.record(self.paths)
            await self.servers.close()

    def _notice(self, text: str) -> None:
        for member in self._members:
            member.notice(text)

    def _changed(self) -> None:
        for member in self._members:
            member.changed()

    async def _ask(self, question: str, options: Sequence[str]) -> str | None:
        return await self._members[-1].front.ask(question, options) if self._members else None


def _short(path: Path, root: Path) -> str:
    return str(path.relative_to(root)) if path.is_relative_to(root) else str(path)
