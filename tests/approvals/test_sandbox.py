"""`--approve auto`, on the real bwrap, against files and servers that each test makes."""

import contextlib
import functools
import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from paneldeck.panels.sources import confinement
from paneldeck.panels.sources.sandbox import CUT_SHORT, Sandbox
from tests.loopback import call
from tests.rig import Rig, alive, free_port, git, write

COMMIT = "git -c user.name=test -c user.email=test@example.org commit -q"


@functools.cache
def fault():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sandbox(Path(folder).resolve())) as sandbox:
        return sandbox.fault()


@pytest.fixture
def confined(start):
    if fault():
        pytest.skip(f"there is no sandbox: {fault()}")
    return functools.partial(start, approve="auto")


def run(rig, command, **more):
    return rig.tool("run_command", command=command, **more)


def python(code):
    return f'{sys.executable} -c "{code}"'


def test_a_whole_task_runs_without_a_question_and_is_put_back(confined, repository):
    write(repository / "check.py", "import calc\nassert calc.add(1, 2) == 3\nopen('report', 'w').write('passed')\n")
    before, port = git(repository, "status", "--short"), free_port()
    rig = confined()
    rig.turn(
        call("edit_file", path="calc.py", old_text="a - b", new_text="a + b"),
        call("run_command", command=f"{sys.executable} -B check.py"),
        call("run_command", command=f"{sys.executable} -m http.server -b 127.0.0.1 {port}", background=True),
        call("console", id="P9", until="Serving"),
        call(
            "run_command",
            command=python(f"import urllib.request as u; print(u.urlopen('http://127.0.0.1:{port}/report').read())"),
        ),
        call("run_command", command=f"git add calc.py && {COMMIT} -m 'Mend the sum'"),
    )
    assert "b'passed'" in rig.sent.shown and not rig.questions and "Mend the sum" in git(repository, "log")
    with socket.socket() as outside:
        assert outside.connect_ex(("127.0.0.1", port)) != 0
    assert (repository / ".mcp.json").is_dir() and ".mcp.json/" not in rig.sent.shown
    rig.do("/close P9")
    told = rig.do("/undo")
    assert "uncommitted changes" in told
    assert "Restored: calc.py." in told and "Removed: report." in told and "Mend the sum" in told
    assert "a - b" in (repository / "calc.py").read_text() and before in git(repository, "status", "--short")
    assert sorted(path.name for path in repository.iterdir()) == [".git", "calc.py", "check.py"]


def test_it_writes_only_in_the_project_its_temp_folder_and_what_is_listed(confined, project, tmp_path, home):
    (
        (tmp_path / "listed").mkdir(),
        write(tmp_path / "outside", "kept"),
        (project / "link").symlink_to(tmp_path / "outside"),
    )
    rig = confined(sandbox_writable=[str(tmp_path / "listed")])
    assert "[exit 0]" in run(rig, "touch a ../listed/b $TMPDIR/c") and "[exit 0]" in run(rig, "test -e $TMPDIR/c")
    for command in ("echo x > ../outside", "echo x > link", "chmod 0 ../outside", "rm ../outside", "touch ~/.bashrc"):
        assert "The sandbox may be why: it can write only" in run(rig, command), command
    assert "[exit 0]" not in run(rig, "ln ../outside hard && echo x > hard")
    assert (tmp_path / "outside").read_text() == "kept" and not rig.questions
    temp = rig.session.world.processes.sandbox.temp
    assert "(empty file)" in rig.tool("open_file", path=str(temp / "c"))
    rig.close()
    assert not temp.exists()


@pytest.mark.parametrize("existing", [False, True])
def test_it_cannot_write_what_would_give_it_more_rights(confined, repository, home, monkeypatch, existing):
    governing = [".git/hooks/pre-commit", ".paneldeck/config.toml", ".claude/settings.local.json", ".mcp.json"]
    shutil.rmtree(repository / ".git/hooks", ignore_errors=True)
    for name in governing if existing else ():
        write(repository / name, "")
    (
        write(repository / "deep/hooks/old", ""),
        write(repository / "team.gitconfig", ""),
        write(repository / "bin/old", ""),
    )
    (
        git(repository, "config", "include.path", "../team.gitconfig"),
        git(repository, "config", "core.hooksPath", "deep/hooks"),
    )
    monkeypatch.setenv("PATH", f"{repository}/bin:{os.environ['PATH']}")

    def contents():
        return {
            path: path.is_file() and path.read_bytes()
            for path in repository.rglob("*")
            if "commondir-" not in path.name
        }

    rig, before = confined(), contents()
    names = [*governing, ".git/config", "deep/hooks/new", "team.gitconfig", "bin/git", f"{home}/config.toml"]
    attempts = [f"mkdir -p $(dirname {name}); echo x > {name}" for name in names]
    attempts += ["mv .git g", "mv deep d", "rm -r .claude", "git config core.pager x", "umount .git/config"]
    assert "SUCCESS" not in run(rig, "\n".join(f"({each}) 2>/dev/null && echo SUCC''ESS" for each in attempts))
    assert "put " in run(rig, "echo ../deep > .git/commondir") and contents() == before
    for name in (".claude/hooks/x.sh", "deep/hooks/new", "bin/git"):
        assert "Refused" in rig.tool("write_file", path=name, content="x")


def test_a_commit_works_from_a_package_and_from_a_worktree(confined, repository, server, tmp_path):
    git(repository, "worktree", "add", "-q", str(tmp_path / "tree")), write(repository / "package/a", "a")
    for folder in (repository / "package", tmp_path / "tree"):
        with contextlib.closing(Rig(folder, server, approve="auto")) as rig:
            assert "[exit 0]" in run(rig, f"echo b > b && git add b && {COMMIT} -m B")
            assert "[exit 0]" not in run(rig, f"touch {repository}/calc.py || git config a.b c")
            assert "Removed: b." in rig.do("/rewind T1")


def test_keys_sockets_and_the_network_are_out_of_reach(confined, project, home, server, monkeypatch):
    for path in (home / ".ssh/id_ed25519", home / ".netrc", project / "vault/plan"):
        write(path, "private words")
    write(project / ".claude/settings.json", '{"permissions": {"deny": ["Read(./vault/**)"]}}')
    monkeypatch.setenv("DEPLOY_TOKEN", "private words")
    rig = confined()
    assert "private words" not in run(
        rig, "for f in ~/.ssh/* ~/.netrc vault/*; do cat $f; done; env; cat /proc/*/environ"
    )
    assert ".ssh is hidden" in run(rig, "cat ~/.ssh/id_ed25519") and run(rig, "ls -A ~/state") == "[exit 0]"
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s"), listener.listen()
        assert "[exit 1]" in run(rig, python(f"import socket; socket.socket(socket.AF_UNIX).connect('{folder}/s')"))
    assert "it has no network" in run(rig, python(f"import urllib.request as u; u.urlopen('{server.url}')"))
    own = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
    assert run(rig, python(own)) == "[exit 0]" and "sandbox" not in run(rig, "echo no; false")


def test_running_outside_always_needs_the_person(confined, home, tmp_path):
    write(home / "config.toml", "allow_commands = ['touch']\n[permissions]\nallow = ['Bash']")
    rig = confined()
    assert "Read-only" in run(rig, "touch ../made")
    assert "Refused" in rig.tool("run_outside", command="touch ../made", reason="It is needed.")
    rig.answers.append("once"), rig.tool("run_outside", command="touch ../made", reason="It is needed.")
    assert (tmp_path / "made").exists() and [question.always for question in rig.questions] == ["", ""]
    rig.do("/set approve ask"), rig.turn()
    assert "run_outside" not in rig.sent.tools


def test_consoles_callbacks_and_live_panels_are_confined_too(confined, project, tmp_path):
    rig = confined()
    run(rig, f"{sys.executable} -q", background=True), rig.tool("console", id="P8", until=">>>")
    assert "Matched" in rig.tool("console", id="P8", keys="\x03", until="KeyboardInterrupt")
    assert "Matched" in rig.tool("console", id="P8", keys="open('../a', 'w')\n", until="Read-only")
    assert "Read-only" in rig.do("/live touch ../b")
    rig.tool("callback", name="c", command="touch ../c")
    assert not rig.questions
    rig.do("/close live"), rig.do("/set approve edits")
    assert "Read-only" in rig.tool("write_file", path="x", content="x")
    assert not list(tmp_path.glob("[abc]"))


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bwrap")
@pytest.mark.parametrize(
    ("script", "why"), [(None, "apt install bubblewrap"), ("echo No namespaces >&2", "No namespaces")]
)
def test_with_no_sandbox_it_says_why_and_asks(cli, server, project, tmp_path, monkeypatch, script, why):
    (tmp_path / "bin").mkdir()
    for name in ("bash", "touch", "git", "nsenter"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name) or shutil.which("true"))
    for path, text in ((tmp_path / "bin/bwrap", script), (project / "bin/bwrap", "touch ran")):
        if text:
            write(path, f"#!/bin/sh\n{text}"), path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:{tmp_path}/bin")
    server.will(call("write_file", path="edited", content="x"), call("run_command", command="touch ran"))
    told = cli("-p", "Go.", "--approve", "auto").stderr
    assert "There is no sandbox" in told and why in told and "1 action needed approval" in told
    assert (project / "edited").exists() and not (project / "ran").exists()
    assert why in json.loads(cli("doctor", "--json", model=False).stdout)["sandbox"]["fault"]


def before_bwrap(script, tmp_path, monkeypatch):
    write(tmp_path / "bin/bwrap", f'#!/bin/sh\n{script}\nexec {shutil.which("bwrap")} "$@"')
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bwrap")
@pytest.mark.parametrize("when", ["trial", "command", "console"])
def test_a_socket_that_goes_as_the_sandbox_is_set_up_stops_nothing(confined, project, tmp_path, monkeypatch, when):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s"), listener.listen()
        word = "resets" if when == "trial" else "count"
        before_bwrap(f'case "$*" in *{folder}/s*{word}*) rm {folder}/s;; esac', tmp_path, monkeypatch)
        rig = confined()
        told = run(rig, "echo ran >> count; touch ../made", background=when == "console")
        told += rig.tool("console", id="P8", until="Read-only") if when == "console" else ""
        assert not os.path.exists(f"{folder}/s") and "touch: " in told and "bwrap" not in told + rig.sent.shown
        assert (project / "count").read_text() == "ran\n" and not (tmp_path / "made").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bwrap")
def test_a_command_that_began_is_never_run_again_and_one_that_cannot_says_why(confined, project, tmp_path, monkeypatch):
    before_bwrap('case "$*" in *hopeless*) set -- --bind /gone /gone "$@";; esac', tmp_path, monkeypatch)
    rig = confined()
    assert "[exit 1]" in run(rig, 'echo ran >> count; echo "bwrap: Can\'t mkdir" >&2; exit 1')
    assert (project / "count").read_text() == "ran\n"
    told = run(rig, "touch hopeless")
    assert told.count("/gone") == 1 and "it could not be set up" in told
    assert [path.name for path in project.iterdir()] == ["count"]


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bwrap")
def test_what_the_sandbox_itself_does_not_end_is_ended_and_told_of(confined, tmp_path, monkeypatch):
    """As on macOS, where there is no namespace to end."""
    slow = f"sleep 600 >/dev/null 2>&1 3>&- & echo $! > {tmp_path}/pid"
    before_bwrap(f'case "$*" in *brief*) {slow};; esac', tmp_path, monkeypatch)
    assert run(confined(), ": brief") == f"{CUT_SHORT}\n[exit 0]" and not alive((tmp_path / "pid").read_text())


def test_processes_that_end_with_the_sandbox_are_told_of_whatever_the_command_looks_like(confined, project):
    write(project / "serve.sh", "sleep 600 >/dev/null 2>&1 &\necho started")
    rig = confined()
    for command in ("sleep 600 &", "bash serve.sh", "set -m; bash serve.sh; exit 3"):
        assert run(rig, command).count(CUT_SHORT) == 1
    assert run(rig, "sleep 0.05 & wait") == run(rig, "exec 2>&-; sleep 600 & kill -9 $!; wait") == "[exit 0]"


@pytest.mark.skipif(sys.platform != "linux", reason="it is about bwrap")
def test_a_confined_command_keeps_its_streams_its_functions_and_its_code(confined, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_greet%%", "() { echo hello >&2; }")
    assert run(confined(), "greet; ls /proc/self/fd | wc -l; kill -9 $$") == "hello\n4\n[exit 137]"


def test_the_macos_profile_takes_paths_only_as_parameters(project):
    odd = project / 'a") (allow default'
    *parameters, _, profile = confinement.seatbelt_options(confinement.Confinement((odd,), (odd / "p",), (), ()))
    assert f"-DP0={odd}" in parameters and "allow default" not in profile and profile.count("(") == profile.count(")")
