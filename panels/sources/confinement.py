"""What a confined command may write, what it may only read, and what it does not see."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from paneldeck.panels.sources import launcher
from paneldeck.panels.values import frozen

_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .oci .netrc .git-credentials .npmrc .pypirc .pgpass .my.cnf .vault-token "
    ".password-store .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml .gem/credentials "
    ".config/gcloud .config/gh .config/glab-cli .config/hub .config/op .config/rclone .config/doctl .config/sops "
    ".config/git/credentials .config/github-copilot .local/share/keyrings .cache/huggingface/token .claude.json "
    ".claude/.credentials.json .codex/auth.json .gemini .bash_history .zsh_history .mozilla .config/google-chrome "
    ".config/chromium Library/Keychains Library/Cookies"
)
# These are held even where they do not exist, by an empty folder that stands there while a command runs.
_RESERVED = (".git", ".paneldeck", ".claude", ".mcp.json")
_GOVERNING = (".agents", ".codex", ".cursor", ".vscode", ".husky", ".githooks", ".envrc", ".pre-commit-config.yaml")
_IN_GIT = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSW(OR)?D|CREDENTIALS?|API_?KEY|(ACCESS|PRIVATE)_KEY)(_|$)", re.I)
_LEADS_OUT = re.compile(r"(https?|all|ftp)_proxy|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|(WAYLAND_)?DISPLAY|TMUX", re.I)


@frozen
class Wishes:
    """What the person's set-up adds."""

    writable: tuple[Path, ...] = ()
    protected: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()


@frozen
class Confinement:
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]  # within those, and yet read-only
    reserved: tuple[Path, ...]  # protected, whether or not they exist
    hidden: tuple[Path, ...]

    def guards(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (*self.protected, *self.reserved, *self.hidden)))


@frozen
class GitPlaces:
    folders: tuple[Path, ...] = ()  # a commit writes there
    governing: tuple[Path, ...] = ()  # its hooks, and each file that its config comes from


def git_places(root: Path) -> GitPlaces:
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
    """Those that programs outside the sandbox listen on. A read-only mount would not stop a connection."""
    found = []
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        for name in {fields[7] for line in table if len(fields := line.rstrip("\n").split(None, 7)) == 8}:
            with contextlib.suppress(OSError):
                found += [Path(name)] if name[0] == "/" and stat.S_ISSOCK(os.stat(name).st_mode) else []
    return found


def confinement_of(root: Path, temp: Path | None, git: GitPlaces, wishes: Wishes) -> Confinement:
    writable = _real([root, *filter(None, [temp]), *git.folders, *filter(os.path.exists, wishes.writable)])
    inner = (each for folder in git.folders for kind in ("modules", "worktrees") for each in folder.glob(f"{kind}/*"))
    submodules = (config.parent for each in inner for config in (each / "config", *each.glob("*/config")))
    in_git = [folder / name for folder in (*git.folders, *submodules) for name in _IN_GIT]
    programs = [Path(sys.prefix), *(root / each for each in os.get_exec_path() if each not in ("", "."))]
    wanted = [*(root / name for name in _GOVERNING), *in_git, *git.governing, *programs, *wishes.protected]
    reserved = [*(root / name for name in _RESERVED), *(folder / "hooks" for folder in git.folders[-1:])]

    def inside(paths: Iterable[Path]) -> tuple[Path, ...]:
        return tuple(p for p in _real(paths) if p not in writable and any(map(p.is_relative_to, writable)))

    home = Path(os.path.expanduser("~"))
    secret = (*(home / name for name in _CREDENTIALS.split()), *wishes.hidden, *_sockets())
    hidden = tuple(path for path in _real(filter(os.path.exists, secret)) if not root.is_relative_to(path))
    return Confinement(writable, inside(filter(os.path.exists, wanted)), inside(reserved), hidden)


def environment_in(environment: Mapping[str, str], temp: Path) -> dict[str, str]:
    kept = {k: v for k, v in environment.items() if not (_SECRET_NAME.search(k) or _LEADS_OUT.fullmatch(k))}
    return kept | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp)) | {"PANELDECK_SANDBOX": "1"}


def bwrap_options(confinement: Confinement) -> list[str]:
    """Later mounts lie over earlier ones. The network is the one that it is started in."""
    options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
    for programs in filter(os.path.exists, ("/run/current-system", "/run/wrappers")):  # of NixOS
        options += ["--ro-bind", programs, programs]
    kept = [*confinement.protected, *filter(os.path.exists, confinement.reserved)]
    # A mount cannot be renamed, so each folder on the way to a protected path is made one.
    way = (up for path in kept for up in path.parents if any(map(up.is_relative_to, confinement.writable)))
    mounts = dict.fromkeys((*confinement.writable, *way), "--bind") | dict.fromkeys(kept, "--ro-bind")
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        if mounts[path] == "--ro-bind" or path in confinement.writable or not any(map(path.is_relative_to, kept)):
            options += [mounts[path], str(path), str(path)]
    for path in (each for each in confinement.hidden if not any(up in confinement.hidden for up in each.parents)):
        if not path.is_relative_to("/run") or any(map(path.is_relative_to, confinement.writable)):
            folder = ["--tmpfs", str(path), "--remount-ro", str(path)]
            options += folder if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
    apart = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
    return [*options, "--remount-ro", "/run", *apart]


def seatbelt_options(confinement: Confinement) -> list[str]:
    """For macOS, where the last rule that matches wins. Paths go in as parameters, so that none is read as a rule."""
    paths: list[Path] = []

    def under(places: Iterable[Path], how: str = "subpath") -> str:
        start = len(paths)
        paths.extend(places)
        return " ".join(f'({how} (param "P{number}"))' for number in range(start, len(paths))) or '(literal "/-")'

    kept = (*confinement.protected, *confinement.reserved)
    services = "com.apple.system.opendirectoryd.libinfo com.apple.system.logger com.apple.system.notification_center"
    rules = [
        "(version 1) (deny default) (allow process-exec process-fork sysctl-read file-read* pseudo-tty)",
        "(allow signal process-info* (target same-sandbox)) (allow ipc-posix-sem ipc-posix-shm)",
        "(allow mach-lookup " + " ".join(f'(global-name "{name}")' for name in services.split()) + ")",
        '(allow file-write* file-ioctl (regex #"^/dev/(null|zero|ptmx|tty|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))',
        f"(allow file-write* {under(confinement.writable)})",
        f"(deny file-write* {under(kept)})",
        f"(deny file-write-unlink {under({up for path in kept for up in path.parents}, 'literal')})",
        '(allow network-bind network-inbound (local ip "localhost:*"))',
        '(allow network-outbound (remote ip "localhost:*"))',
        f"(allow network* {under(confinement.writable)})",
        f"(deny file-read* file-write* {under(confinement.hidden)})",
    ]
    return [*(f"-DP{number}={path}" for number, path in enumerate(paths)), "-p", "\n".join(rules)]
