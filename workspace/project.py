"""What the sessions in one folder share: its paths, settings, grants, secrets, files and MCP servers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import ENTRY_KINDS, entries_of
from paneldeck.panels.sources.documents.documents import Documents
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.reach import Reach
from paneldeck.panels.sources.files.setup_files import Found
from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.world import World
from paneldeck.workspace.approvals.guards import Guards
from paneldeck.workspace.approvals.rulebook import Rulebook
from paneldeck.workspace.config import policy
from paneldeck.workspace.config.grants import Grants
from paneldeck.workspace.config.keys import StoredKeys
from paneldeck.workspace.config.load import Config, load_config, with_setting
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.policy import Waiting
from paneldeck.workspace.config.settings import KINDS, Settings
from paneldeck.workspace.config.settings_files import load_entry_policy, load_policy
from paneldeck.workspace.extensions import packages
from paneldeck.workspace.front_end import EventBus
from paneldeck.workspace.mcp import entries
from paneldeck.workspace.mcp.server import Host
from paneldeck.workspace.mcp.servers import Servers
from paneldeck.workspace.providers.access import Access, keys_in
from paneldeck.workspace.store import relocation
from paneldeck.workspace.store.sessions import Sessions

WAITING_SHOWN = 8  # how many of the things that wait for trust are listed at start-up
_WAITING_LINE_CHARS = 400


class Project:
    """One folder that is being worked in. Its sessions share an event loop, and its servers end with the last one."""

    def __init__(self, paths: Paths, flags: Mapping[str, object], guards: Guards | None = None) -> None:
        """Open the folder, with `flags` as settings that rank above the files and the environment.

        Without `guards` to go on with, a settings file that cannot be read raises `Problem`.
        """
        config = load_config(paths, flags)
        if guards is None:
            guards = Guards(paths, config.settings)
            guards.require_readable("paneldeck does not start")
        self.guards = guards
        self._startup_notices = [relocation.follow(paths)]
        paths.create()
        relocation.record(paths)
        self.paths = paths
        self.flags = flags
        self.mcp = entries.Setup()
        self.entry_policy = policy.Policy()  # of the hooks in agents and skills, as of the last look
        self.packages = packages.load()
        self.given_servers: dict[str, entries.Entry] = {}  # by an editor
        self.grants = Grants(paths.project)
        self.sessions = Sessions(paths.project)
        self.secrets = Secrets(paths.root, paths.salt())
        self.access = Access(StoredKeys(paths.config), self.secrets.withhold)
        self._documents = Documents(self.secrets)
        self._members: list[EventBus] = []  # one for each open session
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
        """Apply a config to all that is shared. `Session.apply_settings` does each session's part."""
        self.config = config
        for key in (*keys_in(config.settings), *self.access.stored.in_file()):
            self.secrets.withhold(key)
        unmasked = (*config.settings.allow_secrets, *self.grants.all().get("secrets", ()))
        self.secrets.allow_only({disk.resolve(self.paths.root, name) for name in unmasked})
        self.guards.adopt(config.settings)
        self.secrets.beside = self.reach.beside
        self.secrets.learn_variables(self.policy.every_variable)

    @property
    def policy(self) -> policy.Policy:
        return self.guards.policy

    @property
    def reach(self) -> Reach:
        return self.guards.reach

    def rule_files(self) -> list[str]:
        return self.guards.files

    def rulebook(self) -> Rulebook:
        """Return the rules in force, and tell the user what has become of their files."""
        before = self.policy
        rulebook = self.guards.refresh()
        if self.policy is not before:
            self.secrets.learn_variables(self.policy.every_variable)
        if self._members:
            for text in self.guards.take_news():
                self._notice(self.secrets.mask(text))
        return rulebook

    @property
    def skipped(self) -> list[str]:
        """The reason for each file of rules, servers or packages that was skipped."""
        every = (*self.policy.found, *self.entry_policy.found, *self.mcp.found, *self.packages.found)
        return [found.why for found in every if found.state == "skipped"]

    def set(self, name: str, value: object) -> None:
        """Change one setting, as a flag would have."""
        settings = with_setting(self.settings, name, value)
        self.flags = {**self.flags, name: getattr(settings, name)}
        self._adopt(replace(self.config, settings=settings, chosen=self.config.chosen | {name}))

    def waiting(self, config: Config) -> list[str]:
        """Return a line for each thing that trust would enable."""
        lines = [f"{_display_path(item.path, self.paths.root)}: {item.what}" for item in self._waiting_items(config)]
        return [*config.withheld, *map(self.secrets.mask, lines)]

    def _waiting_items(self, config: Config) -> list[Waiting]:
        written = load_policy(self.paths, config.settings)
        self.secrets.learn_variables(written.every_variable)
        self.read_entry_hooks(config.settings)
        return [*written.waiting, *self.entry_policy.waiting, *entries.load_setup(self.paths, config).waiting]

    def read_entry_hooks(self, settings: Settings) -> None:
        """Find which hooks in the library's files wait for trust or cannot be run. From now on, their guards hold."""
        world = self.new_world()
        world.other_agents = settings.other_agents
        found = policy.Policy()
        for entry in (entry for kind in ENTRY_KINDS for entry in entries_of(world, kind).values()):
            own = load_entry_policy(self.paths, entry)
            self.guards.with_held(entry.noun, entry.name, own.hooks)
            found.waiting += own.waiting
            found.found += [*own.found, *(Found("permissions", entry.path, "skipped", each.why) for each in own.faults)]
        self.entry_policy = found

    def trust(self) -> tuple[list[str], list[str]]:
        """Trust the files as they are now. Return what that has enabled, and the guards that it has lifted."""
        latest = load_config(self.paths, self.flags)
        self.rulebook()
        self.guards.require_readable("Nothing was trusted")
        shown = self.waiting(latest)
        self.grants.add("trust", latest.fingerprint)
        latest = load_config(self.paths, self.flags)
        items = self._waiting_items(latest)
        guarded = [policy.guarded_mark(item.path) for item in items if item.protects]
        self.grants.add(policy.TRUSTED_ITEMS, *(item.mark for item in items), *guarded)
        self._adopt(latest)
        return shown, self.guards.lift()

    def revoke(self, *kinds: str) -> None:
        """End the trust in this project, and forget the grants of those kinds, or all if none is given."""
        self.grants.clear(*kinds)
        self.guards.end_trust()
        self._adopt(self.config)

    def revoke_one(self, kind: str, value: str) -> None:
        self.grants.remove(kind, value)
        self._adopt(self.config)

    def tell_at_start(self, text: str) -> None:
        self._startup_notices.append(text)

    def connect(self, config: Config | None = None) -> None:
        """Start the servers that may be started, and tell the user what waits for trust."""
        config = config or self.config
        while self._startup_notices:
            if text := self._startup_notices.pop(0):
                self._notice(text)
        for text in self.reach.refused:
            self._notice(f"add_dirs: {text}")
        for spec in config.settings.models:
            if spec.partition(":")[0] not in KINDS:
                self._notice(f'The settings for {one_line(spec)} apply to no model: write [models."KIND:NAME"].')
        self.mcp = entries.load_setup(self.paths, config)
        self.mcp.entries |= self.given_servers
        self.read_entry_hooks(config.settings)
        if config.withheld or self.policy.waiting or self.entry_policy.waiting or self.mcp.waiting:
            self._report_waiting(config)
        self.servers.start(self.mcp)

    def _report_waiting(self, config: Config) -> None:
        waiting = self.waiting(config)
        if not waiting:
            return
        lines = [one_line(self.secrets.mask(line), _WAITING_LINE_CHARS) for line in waiting[:WAITING_SHOWN]]
        if len(waiting) > WAITING_SHOWN:
            lines.append(f"… and {len(waiting) - WAITING_SHOWN:,} more, which `paneldeck doctor` lists")
        self._notice("\n  ".join(["These wait until you trust them here, with /trust or --trust:", *lines]))

    def trust_at_start(self) -> None:
        shown, _ = self.trust()
        if shown:
            self._startup_notices.append(self.secrets.mask("\n  ".join(["Trusted, until these change:", *shown])))

    def create_journal(self) -> Path:
        """Create the empty journal of a new session, and return its path."""
        return self.sessions.create()

    def newest_journal(self) -> Path:
        """Return the path of the journal that was written last. Raise `Problem` if there is none."""
        return self.sessions.path_of(None)

    def find_journal(self, session_id: str) -> Path:
        """Return the path of a session's journal. If it is not here, first try to fetch it from a moved project."""
        if not self.sessions.matching(session_id):
            self._startup_notices.append(relocation.fetch(self.paths, session_id))
        return self.sessions.path_of(session_id)

    def new_world(self) -> World:
        world = World(self.paths.root, self.paths.project, self.paths.config, self._documents)
        world.other_agents = self.settings.other_agents
        world.processes.variables.from_settings = lambda: self.policy.environment
        world.excludes_rules = lambda path: self.policy.excludes(path)
        world.reach = lambda: self.reach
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


def _display_path(path: Path, root: Path) -> str:
    return str(path.relative_to(root)) if path.is_relative_to(root) else str(path)
