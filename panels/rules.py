"""The rules files of this and other agents: which there are, when each applies, and what each imports."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.panels.library import stays_home
from paneldeck.panels.sources.documents.markdown import code_in, read_page
from paneldeck.panels.sources.files.globs import anchored_matcher, glob_matcher
from paneldeck.panels.sources.files.setup_files import Found, files_below, names_in
from paneldeck.panels.sources.secrets.secret_files import holds_secrets
from paneldeck.panels.world import World

MAX_CHARS, _MOST_HOPS, _MOST_IMPORTS = 64_000, 5, 100
_OURS = ("AGENTS.override.md", "AGENTS.md")
_OTHERS = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".cursorrules")
_FOLDERS = (".claude/rules", ".cursor/rules")
_FIRST_NAMES = {name.partition("/")[0].lower() for name in (*_OURS, *_OTHERS, *_FOLDERS)}
_PATH_KEYS = ("paths", "globs", "path", "glob", "applyto")
_IMPORT = re.compile(r"(?<![^\s(\[*_>\"'])@((?:\\ |[^\s`])+)")
_MEANT_AS_FILE = re.compile(r"(~|\.\.?)/.*|[^/]+(/.*)?\.(mdc?|txt|rst|json|ya?ml|toml)|/.+\.\w+", re.IGNORECASE)


@dataclass(frozen=True)
class RuleFile:
    path: Path
    when: Literal["always", "by path", "if relevant", "if named"] = "always"
    globs: tuple[str, ...] = ()
    base: Path = Path()  # that the globs start from
    description: str = ""
    has_front_matter: bool = False
    personal: bool = False

    def covers(self, path: Path) -> bool:
        """For Cursor `*.ts` holds at any depth, and for Claude Code only at the top."""
        if self.when != "by path" or not path.is_relative_to(self.base):
            return False
        matcher = glob_matcher(",".join(self.globs)) if ".cursor" in self.path.parts else anchored_matcher(self.globs)
        return matcher(str(path.relative_to(self.base)))


def _present(folder: Path, listing: list[str], names: Iterable[str]) -> list[str]:
    """Only those that the listing makes likely are looked for. An empty one may be of a folder that hides its names."""
    likely = {name.lower() for name in listing}
    sought = (name for name in names if not likely or name.partition("/")[0].lower() in likely)
    return [name for name in sought if os.path.lexists(f"{folder}/{name}")]


def _named_in(folder: Path, listing: list[str], world: World, found: list[Found], any_case: bool) -> list[Path]:
    """Further down, a file called agents.md is more likely to be a page of a manual."""
    listed = {name.lower(): name for name in listing if any_case or not name.islower()}
    names = (*_OURS, *(_OTHERS if world.other_agents else ()))
    present = _present(folder, listing, names)
    spellings = {name: name if name in present else listed.get(name.lower()) for name in names}
    if spellings[_OURS[0]] and (replaced := spellings.pop(_OURS[1])):
        found.append(Found("rules", folder / replaced, "loaded", f"{_OURS[0]} takes its place"))
    return [folder / name for name in spellings.values() if name]


def _scoped(top: Path, base: Path, world: World, found: list[Found], personal: bool = False) -> Iterator[RuleFile]:
    def skip(path: Path, why: str) -> None:
        found.append(Found("rules", path, "skipped", f"{world.name(path)}: {why}"))

    for path in files_below(top, skip) if world.other_agents else ():
        try:
            if path.suffix.lower() not in (".md", ".mdc"):
                raise Problem(f"{world.name(path)}: only .md and .mdc files are read as rules.")
            page = read_page(world.documents, stays_home(path, world))
            globs, description = next(filter(None, map(page.words, _PATH_KEYS)), ()), page.text("description")
            plain = top.parent.name != ".cursor" or (not page.fields and path.suffix.lower() == ".md")
            always = page.flag("always-apply", default=plain and not globs)
            when = "always" if always else "by path" if globs else "if relevant" if description else "if named"
            rule = RuleFile(path, when, globs, base, description, True, personal)  # type: ignore[arg-type]
            try:
                rule.covers(base / "probe")
            except Problem as problem:
                raise Problem(f"{page.where('paths' if 'paths' in page.fields else 'globs')}: {problem}") from None
            yield rule
        except Problem as problem:
            found.append(Found("rules", path, "skipped", str(problem)))


def in_folder(folder: Path, world: World) -> tuple[list[RuleFile], list[Found]]:
    """Its rules, and the files among them that have no effect."""
    found, listing = list[Found](), names_in(folder)
    if listing and _FIRST_NAMES.isdisjoint(map(str.lower, listing)):
        return [], []
    rules = [RuleFile(path) for path in _named_in(folder, listing, world, found, folder in world.levels)]
    tops = [folder / name for name in _present(folder, listing, _FOLDERS)]
    return rules + [rule for top in tops for rule in _scoped(top, folder, world, found)], found


def general(world: World) -> tuple[list[RuleFile], list[Found]]:
    """The person's own, and then the repository's from its top down to the working folder."""
    home, found = os.path.expanduser("~"), list[Found]()
    theirs = (f"{home}/.claude/CLAUDE.md", f"{os.environ.get('CODEX_HOME') or f'{home}/.codex'}/AGENTS.md")
    paths = [Path(path) for path in theirs if world.other_agents and os.path.lexists(path)]
    paths += _named_in(world.user_config, names_in(world.user_config), world, found, True)
    rules = [RuleFile(path, personal=True) for path in paths]
    if os.path.lexists(scoped := f"{home}/.claude/rules"):
        rules += _scoped(Path(scoped), world.folders.top, world, found, personal=True)
    for level in world.levels:
        own, unused = in_folder(level, world)
        rules, found = rules + own, found + unused
    return list({rule.path: rule for rule in reversed(rules)}.values())[::-1], found


def _read(path: Path, world: World, has_front_matter: bool = False) -> str:
    stays_home(path, world)
    text = (
        read_page(world.documents, path).body if has_front_matter else world.documents.read(path, world.name(path)).text
    )
    if len(text) > MAX_CHARS:
        raise Problem(f"{world.name(path)} has {len(text):,} characters, over the limit of {MAX_CHARS:,} for rules.")
    return text


@functools.lru_cache(maxsize=256)
def _imports(text: str) -> list[tuple[int, str]]:
    """Each `@word` outside code and comments, with its line."""
    if "@" not in text:
        return []
    letters = list(text)
    comments = (match.span() for match in re.finditer(r"<!--.*?(-->|\Z)", text, re.DOTALL))
    for start, end in (*(code[:2] for code in code_in(text)), *comments):
        letters[start:end] = re.sub(r"[^\n]", " ", text[start:end])
    lines = enumerate("".join(letters).split("\n"), 1)
    return [(number, match[1].replace("\\ ", " ")) for number, line in lines for match in _IMPORT.finditer(line)]


def _target(word: str, source: Path, world: World, personal: bool) -> Path | None:
    """None for a word such as @someone. An import is read unasked, so a project's must stay within the project."""
    bare = re.sub(r"#[\w-]*$|'s$", "", word.rstrip(".,;:!?)]*_\"'"))
    bases = [source.parent, *(() if personal else reversed(world.levels))]
    paths = (base / os.path.expanduser(name) for base in bases for name in (word, bare) if name and "\0" not in name)
    if (path := next(filter(os.path.isfile, paths), None)) is None:
        if _MEANT_AS_FILE.fullmatch(bare):
            raise Problem("there is no such file")
        return None
    real = Path(os.path.realpath(path))
    own = real.suffix.lower() == ".md" and real.is_relative_to(os.path.realpath(world.user_config))
    if not (personal or own or real.is_relative_to(world.folders.top)):
        raise Problem("it is outside the project")
    if holds_secrets(real.name) or ".git" in real.parts:
        raise Problem("it may hold secrets")
    return real


def loaded(rule: RuleFile, world: World) -> list[Found]:
    """The file with its text, and then those that it imports. One that fails is named, and stops no other."""
    found, waiting, seen = list[Found](), [(rule.path, 0, "")], {os.path.realpath(rule.path)}
    for path, hops, source in waiting:
        try:
            text = _read(path, world, rule.has_front_matter and not hops)
        except Problem as problem:
            found.append(Found("rules", path, "skipped", f"{source}: {problem}" if source else str(problem)))
            continue
        lines, faults = text.split("\n"), []
        for number, word in _imports(text):
            where = f"{world.name(path)}, line {number + _lines_before(path, text, world)}"
            try:
                if (target := _target(word, path, world, rule.personal)) and str(target) not in seen:
                    if hops == _MOST_HOPS or len(waiting) > _MOST_IMPORTS:
                        raise Problem(f"imports stop at {_MOST_HOPS} hops, or {_MOST_IMPORTS} files")
                    seen.add(str(target))
                    waiting.append((target, hops + 1, where))
                lines[number - 1] = "" if target and lines[number - 1].strip() == f"@{word}" else lines[number - 1]
            except Problem as problem:
                faults.append(
                    Found("rules", path, "skipped", f"{where}: @{one_line(word, 60)} is not loaded, as {problem}.")
                )
        why = f"imported by {source}" if source else ""
        found += [Found("rules", path, "loaded", why, without_surrogates("\n".join(lines).strip())), *faults]
    return found


def _lines_before(path: Path, body: str, world: World) -> int:
    whole = world.documents.read(path, world.name(path)).text
    return whole.count("\n", 0, max(0, whole.rfind(body)))
