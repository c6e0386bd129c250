"""The repository around the project can be read, and an added folder is worked in as the project is."""

import json

import pytest

from paneldeck.workspace.cli import main
from paneldeck.workspace.config.folders import reach_of
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.events import Done
from paneldeck.workspace.undo.snapshot_index import Work
from paneldeck.workspace.undo.snapshots import Snapshots
from tests.approvals.sandboxed import COMMIT, run
from tests.rig import Rig, git, write
from tests.undo.trees import everything

PASSWORD = "otter-heron-4291-plum"


def committed(folder):
    for arguments in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        git(folder, *arguments)
    return folder


@pytest.fixture
def top(tmp_path):
    folder = tmp_path.resolve() / "shop"
    write(folder / "packages/web/page.py", "PAGE = 1\n")
    write(folder / "packages/api/routes.py", "QUINCE = 1\n")
    return committed(folder)


@pytest.fixture
def project(top, monkeypatch):
    monkeypatch.chdir(top / "packages/web")
    return top / "packages/web"


@pytest.fixture
def api(top):
    return top / "packages/api"


@pytest.fixture
def other(tmp_path):
    folder = tmp_path.resolve() / "other"
    write(folder / "objects/thing.py", "THING = 1\n")
    write(folder / "gone.txt", "needed\n")
    return committed(folder)


def test_the_rest_of_the_repository_is_read_unasked_and_not_changed(start, api, top):
    write(top.parent / "outside.txt", "far away\n")
    (api / "link.txt").symlink_to(top.parent / "outside.txt")
    rig = start(approve="edits", allow_commands=["touch"])
    rig.tool("open_file", path="../api/routes.py")
    assert "QUINCE" in rig.sent.text
    assert "QUINCE" in rig.tool("search", pattern="QUINCE", path="../..")
    assert "QUINCE" in run(rig, "cat ../api/*.py")
    assert "QUINCE" in run(rig, "cd ../api && grep QUINCE routes.py")
    assert not rig.questions
    assert "Refused" in rig.tool("open_file", path="../api/link.txt")
    assert "Refused" in rig.tool("write_file", path="../api/new.py", content="x")
    for command in ("cat ../api/*.txt", "echo ../../../*", "cd ../api && touch new.py", "cat ../api/.env"):
        assert "Refused" in run(rig, command)


def test_a_search_with_no_match_says_where_it_looked(start, project, other):
    rig = start(add_dirs=[str(other)])
    told = rig.tool("search", pattern="QUINCE")
    assert f"Looked only in {project}. To look further, set path to ../.. (the whole repository) or {other}." in told
    assert "Looked only in page.py." in rig.tool("search", pattern="QUINCE", path="page.py")


def test_secrets_and_rules_hold_beside_the_project(start, api, top, other):
    for folder in (api, other):
        write(folder / ".env", f"DB_PASSWORD={PASSWORD}{folder.name}\n")
        write(folder / "notes.md", f"Log in with {PASSWORD}{folder.name}.\n")
        write(folder / ".cursorignore", "hidden.md\n")
        rules = {"deny": ["Read(./private/**)"], "allow": ["Bash"]}
        write(folder / ".claude/settings.json", json.dumps({"permissions": rules}))
        write(folder / "hidden.md", "MEDLAR\n")
        write(folder / "private/plan.md", "MEDLAR\n")
    write(top / ".paneldeck/config.toml", '[permissions]\ndeny = ["Read(./payroll.md)"]\n')
    write(top / "payroll.md", "MEDLAR\n")
    write(top / "broken/.claude/settings.json", '{"permissions": {"deny": [')
    write(top / "broken/plan.md", "MEDLAR\n")
    rig = start(approve="ask", add_dirs=[str(other)])
    for folder in (api, other):
        rig.tool("open_file", path=f"{folder}/notes.md")
        assert "Denied" in rig.tool("open_file", path=f"{folder}/hidden.md")
        assert "Denied" in run(rig, f"cat {folder}/private/plan.md")
    assert "0 matching lines" in rig.tool("search", pattern="MEDLAR", path="../..")
    assert "Denied" in run(rig, "grep -r MEDLAR ../..")
    assert "Refused" in run(rig, "touch made")
    assert rig.sent.text.count("Log in with [secret:") == 2
    assert PASSWORD not in rig.sent.text


def test_no_flag_is_advised_against_an_added_folders_ask_rule(start, other):
    write(other / ".paneldeck/config.toml", '[permissions]\nask = ["Edit(./gone.txt)"]\n')
    rig = start(approve="ask", add_dirs=[str(other)])
    rig.attended = False
    rig.tool("edit_file", path=f"{other}/gone.txt", old_text="needed", new_text="new")
    assert rig.of(Done)[-1].refusal.endswith("No flag allows that: approve it in an interactive session.")


@pytest.mark.parametrize("repository", ["", ".config"])
def test_a_repository_that_holds_home_or_keys_stays_closed(tmp_path, monkeypatch, repository):
    home = tmp_path.resolve() / "user"
    monkeypatch.setenv("HOME", str(home))
    write(home / repository / "tool/init.lua", "x = 1\n")
    committed(home / repository)
    reach = reach_of(Paths.of(home / repository / "tool"), [".."])
    assert reach.beside == ()
    assert "Cannot add ..: it contains" in reach.refused[0]


@pytest.mark.usefixtures("project")
def test_a_folder_that_cannot_be_added_is_a_usage_error(capsys):
    for name, why in (("nowhere", "does not exist"), ("page.py", "not a folder"), ("~", "contains"), ("", "needs")):
        assert main(["--add-dir", name, "-p", "Hello."]) == 64
        assert why in capsys.readouterr().err


def test_an_added_folder_is_edited_unasked_but_for_what_gives_rights(start, other):
    rig = start(approve="edits")
    assert "can now be read and changed" in rig.do(f"/add-dir {other}")
    rig.tool("write_file", path=f"{other}/new.py", content="x = 1\n")
    assert (other / "new.py").exists()
    assert str(other) in rig.sent.text
    for name in (".git/hooks/pre-commit", ".claude/settings.local.json", ".paneldeck/config.toml", ".mcp.json"):
        assert "Refused" in rig.tool("write_file", path=f"{other}/{name}", content="{}")


def test_undo_and_redo_cover_added_folders(start, other, top, api):
    git(other, "branch", "idea")
    rig = start(add_dirs=[str(other), "../.."])
    before = everything(top / "packages")
    run(
        rig,
        f"echo 2 >> page.py; echo 2 >> ../api/routes.py; mkdir ../api/made; touch ../api/made/a; cd {other}; "
        "echo 2 >> objects/thing.py; rm gone.txt; git branch -D idea",
    )
    assert "Undid 1 turn" in rig.do("/undo")
    assert everything(top / "packages") == before
    assert not git(other, "status", "--porcelain")
    assert "idea" in git(other, "branch")
    rig.do("/redo")
    assert (other / "objects/thing.py").read_text() == "THING = 1\n2\n"
    assert (api / "made/a").exists()


def test_after_a_kill_the_same_folders_are_looked_at(project, other, home):
    state = home / "state/projects/web"
    state.mkdir(parents=True)
    killed = Snapshots.begin(project, state, "s", (), [other], lambda files: None)
    killed.expect(Work(1, "rm gone.txt"))
    (other / "gone.txt").unlink()
    resumed = Snapshots.after_kill(project, state, "s", ())
    with resumed.look() as found:
        assert list(found.files) == ["../../../other/gone.txt"]
    resumed.close()
    killed.close()


def test_the_sandbox_writes_in_an_added_folder_and_guards_it(confined, other, api):
    write(other / ".cursorignore", "hidden.md\n")
    write(other / ".gitignore", "hidden.md\n")
    write(other / "hidden.md", "MEDLAR\n")
    config = (other / ".git/config").read_text()
    rig = confined(add_dirs=[str(other)])
    told = run(
        rig,
        f"touch {api}/no; cd {other}; f=hidden.md; cat $f; touch yes; git add yes; {COMMIT} -m Second; "
        "touch .git/hooks/pre-commit; echo '#' >> .git/config; mkdir .claude; echo {} > .claude/settings.json",
    )
    assert "MEDLAR" not in rig.sent.text
    assert "reverted" in told
    assert "Second" in git(other, "log")
    assert (other / ".git/config").read_text() == config
    for path in (api / "no", other / ".git/hooks/pre-commit", other / ".claude/settings.json"):
        assert not path.exists()


def test_a_session_from_above_goes_on_in_its_own_folder(cli, server, top):
    write(top / "page.py", "AT_THE_TOP = 1\n")
    earlier = Rig(top, server)
    earlier.tool("open_file", path="page.py")
    earlier.close()
    ran = cli("-c", "-p", "Go on.")
    assert f"This session works in {top}" in ran.stderr
    assert "AT_THE_TOP" in server.requests[-1].text
    assert "PAGE = 1" not in server.requests[-1].text


def test_the_sandbox_guards_an_added_folder_that_holds_the_project(confined, top, api):
    rig = confined(add_dirs=["../.."])
    run(rig, f"echo 2 >> ../api/routes.py; {COMMIT} -am Second; cd ../..; touch .git/hooks/x .envrc packages/.mcp.json")
    assert "Second" in git(top, "log")
    assert not any((top / name).exists() for name in (".git/hooks/x", ".envrc", "packages/.mcp.json"))
    rig.do("/undo")
    assert (api / "routes.py").read_text() == "QUINCE = 1\n"


def test_the_rules_in_the_config_of_a_folder_above_apply(start, top, project):
    write(top / ".paneldeck/config.toml", '[permissions]\ndeny = ["Bash(touch *)", "Read(page.py)"]\n')
    rig = start(approve="all")
    run(rig, "touch made")
    assert not (project / "made").exists()
    assert "PAGE" not in rig.tool("open_file", path="page.py")
