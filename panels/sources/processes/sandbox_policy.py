"""What a confined command may write, what it may only read, and what it does not see."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.sources.files.claude_folders import claude_home, claude_json
from paneldeck.panels.sources.files.ignores import CLUTTER, GENERATED, ls_files
from paneldeck.panels.sources.system import launcher

_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .oci .netrc .git-credentials .npmrc .pypirc .pgpass .my.cnf .vault-token "
    ".password-store .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml .gem/credentials "
    ".config/gcloud .config/gh .config/glab-cli .config/hub .config/op .config/rclone .config/doctl .config/sops "
    ".config/git/credentials .config/github-copilot .local/share/keyrings .cache/huggingface/token .claude.json "
    ".claude/.credentials.json .codex/auth.json .gemini .bash_history .zsh_history .mozilla .config/google-chrome "
    ".config/chromium Library/Keychains Library/Cookies"
)
# What the working tree holds that gives rights to paneldeck, to another agent, or to a program that runs unasked.
_GOVERNING = (
    *(".paneldeck", ".claude", ".mcp.json", ".agents", ".codex", ".cursor", ".cursorignore", ".vscode"),
    *(".husky", ".githooks", ".envrc", ".pre-commit-config.yaml"),
)
# Programs that run outside the sandbox without anybody's approval, or that people type passwords into.
_TRUSTED_PROGRAMS = ("git", "gh", "rg", "bash", "sh", "env", "sudo", "su", "ssh", "paneldeck")
_MACH_SERVICES = (  # that a command may look up on macOS
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.PowerManagement.control",
)
_TMP = Path("/tmp")
_IN_GIT = ("config", "config.worktree", "hooks", "commondir", "gitdir")
FETCHED = "FETCH_HEAD"  # it is read-only, so the guard can trust that the user has fetched the commits in it
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSW(OR)?D|CREDENTIALS?|API_?KEY|(ACCESS|PRIVATE)_KEY)(_|$)", re.I)
_LEADS_OUT = re.compile(r"(https?|all|ftp)_proxy|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|(WAYLAND_)?DISPLAY|TMUX", re.I)


@dataclass(frozen=True)
class SandboxSettings:
    """What the user's settings add to the sandbox's own rules."""

    writable: tuple[Path, ...] = ()
    governing: tuple[Path, ...] = ()  # its settings files
    protected: tuple[Path, ...] = ()  # by its deny rules
    hidden: tuple[Path, ...] = ()
    unasked_programs: tuple[str, ...] = ()
    added: tuple[Path, ...] = ()  # those of the writable folders that are guarded as the project is


@dataclass(frozen=True)
class SandboxPolicy:
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]  # within those, and yet read-only
    watched: tuple[Path, ...]  # by the guard, whether or not they exist
    hidden: tuple[Path, ...]

    def guards(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (*self.protected, *self.watched, *self.hidden)))


@dataclass(frozen=True)
class GitPlaces:
    folders: tuple[Path, ...] = ()  # a commit writes there
    governing: tuple[Path, ...] = ()  # its hooks, and each file that its config comes from


def git_places(root: Path) -> GitPlaces:
    """Ask git where the repository keeps its data, its hooks and its config."""

    def ask(*arguments: str) -> str:
        ran = launcher.run(["git", *arguments], root, 10)
        return os.fsdecode(ran.output) if ran.code == 0 else ""

    with contextlib.suppress(OSError):
        if places := ask("rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks").splitlines():
            origins = ask("config", "-z", "--show-origin", "--name-only", "--list").split("\0")
            top = root / ask("rev-parse", "--show-cdup").strip()
            files = (top / each.removeprefix("file:") for each in origins if each.startswith("file:"))
            named = ask("config", "-z", "--show-origin", "--get-regexp", r"^include(if\..*)?\.path$").split("\0")
            included = (  # an empty one is the origin of nothing
                (top / origin.removeprefix("file:")).parent / os.path.expanduser(entry.partition("\n")[2])
                for origin, entry in zip(named[::2], named[1::2], strict=False)
            )
            folders = _real(root / each for each in places[:2])
            return GitPlaces(folders, _real([root / places[2], *files, *included]))
    return GitPlaces()


def _real(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _sockets() -> list[Path]:
    """Return the sockets that programs outside listen on. A read-only mount would not stop a connection."""
    found = []
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        rows = (line.rstrip("\n").split(None, 7) for line in table)
        for name in {fields[7] for fields in rows if len(fields) == 8}:
            with contextlib.suppress(OSError):
                if name.startswith("/") and stat.S_ISSOCK(os.stat(name).st_mode):
                    found.append(Path(name))
    return found


def credential_places() -> list[Path]:
    """Return the usual places of the user's keys, whether or not they exist."""
    home = Path(os.path.expanduser("~"))
    return [*(home / name for name in _CREDENTIALS.split()), claude_json(), claude_home() / ".credentials.json"]


def policy_of(
    root: Path, temp: Path | None, trees: Mapping[Path, GitPlaces], settings: SandboxSettings
) -> SandboxPolicy:
    """Watch what gives rights in the working trees, where git must be free to write. Elsewhere, make it read-only.

    `trees` are the project and the added folders. The git folder of an added one is writable only if it lies inside.
    """
    git = trees[root]
    writable = _real([root, *filter(None, [temp]), *git.folders, *filter(os.path.exists, settings.writable)])

    every_git_folder = dict.fromkeys(folder for places in trees.values() for folder in places.folders)
    git_folders = [folder for folder in every_git_folder if any(map(folder.is_relative_to, writable))]

    def inside(paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if path not in writable and any(map(path.is_relative_to, writable))]

    def in_working_tree(path: Path) -> bool:
        return any(map(path.is_relative_to, trees)) and not any(map(path.is_relative_to, git_folders))

    levels = [*trees, *filter(in_working_tree, root.parents)]
    governing = inside(_paths_that_give_rights(root, levels, trees.values(), settings))
    read_only = [
        *(path for path in governing if not in_working_tree(path)),
        *(folder / name for folder in (*git_folders, *_inner_git_folders(git_folders)) for name in _IN_GIT),
        *(folder / FETCHED for folder in git.folders[:1]),
        *filter(os.path.isfile, (tree / ".git" for tree in trees)),
        Path(sys.prefix),
        *settings.protected,
    ]
    # A mount holds no name that is missing, and falls away when git, run by the user, replaces its config.
    own_git = [*git_folders, *(tree / ".git" for tree in trees if not os.path.isfile(tree / ".git"))]
    watched = [*filter(in_working_tree, governing), *(folder / name for folder in own_git for name in _IN_GIT)]
    secret = (*credential_places(), *settings.hidden, *_sockets())
    hidden = tuple(path for path in _real(filter(os.path.exists, secret)) if not root.is_relative_to(path))
    protected = tuple(inside(_real(filter(os.path.exists, read_only))))
    mounted_folders = {path for path in protected if path.is_dir()}
    watched = [path for path in dict.fromkeys(watched) if mounted_folders.isdisjoint((path, *path.parents))]
    return SandboxPolicy(writable, protected, tuple(watched), hidden)


def _paths_that_give_rights(
    root: Path, levels: Iterable[Path], repositories: Iterable[GitPlaces], settings: SandboxSettings
) -> list[Path]:
    """Return the settings, hooks and programs that a command must not change. For a link, its target counts too."""
    named = [level / name for level in levels for name in _GOVERNING]
    named += [path for places in repositories for path in places.governing]
    named += [*settings.governing, *_programs(root, settings)]
    as_links = [Path(os.path.realpath(path.parent), path.name) for path in named]
    return [*_real(named), *as_links]


def _inner_git_folders(git_folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the git folders of submodules and linked worktrees, which lie within these."""
    for folder in git_folders:
        for inner in (*folder.glob("modules/*"), *folder.glob("worktrees/*")):
            yield inner
            yield from (config.parent for config in inner.glob("*/config"))


def _programs(root: Path, settings: SandboxSettings) -> Iterator[Path]:
    """Yield the folders on PATH. Of one that package managers or builds write to, yield only the trusted names."""
    for folder in _real(root / each for each in os.get_exec_path()):
        tree = next(filter(folder.is_relative_to, (root, *settings.added)), None)
        parts = folder.relative_to(tree).parts if tree else None
        is_environment = any(os.path.lexists(folder.parent / marker) for marker in ("pyvenv.cfg", "conda-meta"))
        if parts is not None and (is_environment or not parts or not (GENERATED | CLUTTER).isdisjoint(parts)):
            yield from (folder / name for name in (*_TRUSTED_PROGRAMS, *settings.unasked_programs))
        else:
            yield folder


def mounts_in_gits_way(root: Path, policy: SandboxPolicy) -> list[str]:
    """Name the files that git would want to read or replace, and that a deny rule hides or makes read-only."""
    mounts = [path for path in (*policy.protected, *policy.hidden) if path.is_relative_to(root)]
    patterns = [f":(literal){path}" for path in mounts if ".git" not in path.relative_to(root).parts]
    return (ls_files(root, ["--cached", "--others", "--", *patterns], 30) or []) if patterns else []


def environment_in(environment: Mapping[str, str], temp: Path) -> dict[str, str]:
    """Return the environment for the sandbox: without secrets and ways out of it, and with its own `temp`."""
    kept = {k: v for k, v in environment.items() if not (_SECRET_NAME.search(k) or _LEADS_OUT.fullmatch(k))}
    return kept | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp)) | {"PANELDECK_SANDBOX": "1"}


def _needed_from_tmp(policy: SandboxPolicy, temp: Path) -> set[Path]:
    """Return the entries of the real /tmp that hold the project, the home folder or programs."""
    needed = _real([*policy.writable, Path(os.path.expanduser("~")), *map(Path, (sys.prefix, *os.get_exec_path()))])
    tops = {_TMP / path.parts[2] for path in needed if _TMP in path.parents and path != temp}
    return set(filter(os.path.exists, tops))


def bwrap_options(policy: SandboxPolicy, temp: Path, overlaid: Sequence[Path]) -> list[str]:
    """Return bwrap's options, in which later mounts lie over earlier ones. `temp` becomes the command's /tmp."""
    options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
    options += ["--bind", str(temp), str(_TMP)]
    from_tmp = _needed_from_tmp(policy, temp)
    for path in (*filter(os.path.exists, ("/run/current-system", "/run/wrappers")), *from_tmp):  # those two of NixOS
        options += ["--ro-bind", str(path), str(path)]
    for path in overlaid:
        options += ["--overlay-src", str(path), "--tmp-overlay", str(path)]
    writable = [path for path in policy.writable if path != temp]
    kept = policy.protected
    # A mount cannot be renamed, so each folder on the way to a protected path is made one.
    way = (up for path in kept for up in path.parents if any(map(up.is_relative_to, writable)))
    mounts = dict.fromkeys((*writable, *way), "--bind") | dict.fromkeys(kept, "--ro-bind")
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        if mounts[path] == "--ro-bind" or path in writable or not any(map(path.is_relative_to, kept)):
            options += [mounts[path], str(path), str(path)]
    for path in (each for each in policy.hidden if not any(up in policy.hidden for up in each.parents)):
        is_covered = path.is_relative_to("/run") or path.is_relative_to(_TMP)
        if not is_covered or any(map(path.is_relative_to, (*writable, *from_tmp))):
            folder = ["--tmpfs", str(path), "--remount-ro", str(path)]
            options += folder if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    apart = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
    return [*options, "--remount-ro", "/run", *apart]


def seatbelt_options(policy: SandboxPolicy) -> list[str]:
    """Return the options for macOS's sandbox-exec, where the last rule that matches wins.

    Paths go in as parameters, so that none is read as a rule.
    """
    paths: list[Path] = []

    def under(places: Iterable[Path], how: str = "subpath") -> str:
        start = len(paths)
        paths.extend(places)
        return " ".join(f'({how} (param "P{number}"))' for number in range(start, len(paths))) or '(literal "/-")'

    kept = policy.protected
    rules = [
        "(version 1) (deny default) (allow process-exec process-fork sysctl-read file-read* pseudo-tty)",
        "(allow signal process-info* (target same-sandbox)) (allow ipc-posix-sem ipc-posix-shm)",
        "(allow mach-lookup " + " ".join(f'(global-name "{name}")' for name in _MACH_SERVICES) + ")",
        '(allow user-preference-read) (allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
        # Java asks about the processor through the first, and V8 sizes its threads through the second.
        '(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))',
        '(allow file-write* file-ioctl (regex #"^/dev/(null|zero|ptmx|tty|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))',
        f"(allow file-write* {under(policy.writable)})",
        f"(deny file-write* {under(kept)})",
        f"(deny file-write-unlink {under({up for path in kept for up in path.parents}, 'literal')})",
        # "localhost" misses ::ffff:127.0.0.1, which a dual-stack socket binds, and the only other host is "*".
        '(allow network-bind network-inbound (local ip "*:*"))',
        '(allow network-outbound (remote ip "localhost:*"))',
        "(allow system-socket (socket-domain AF_UNIX))",  # a new socket has no path yet for the next rule to match
        f"(allow network* {under(policy.writable)})",
        f"(deny file-read* file-write* {under(policy.hidden)})",
    ]
    return [*(f"-DP{number}={path}" for number, path in enumerate(paths)), "-p", "\n".join(rules)]
