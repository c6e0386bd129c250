"""What a .cursorignore keeps from the model."""

import random
import subprocess

import pytest

from paneldeck.panels import library
from paneldeck.workspace.config.cursor_ignore import CursorIgnores
from paneldeck.workspace.config.paths import Paths
from tests.rig import git, write

ROUTES = [
    ("open_file", {"path": "data/vault/plan.txt"}),
    ("open_file", {"path": "link"}),
    ("search", {"pattern": "otter"}),
    ("git", {"command": "diff"}),
    ("git", {"command": "show", "args": "HEAD:data/vault/plan.txt"}),
    ("edit_file", {"path": "data/vault/plan.txt", "old_text": "hidden otters", "new_text": ""}),
    ("delegate", {"task": "Read it.", "panels": ["data/vault/plan.txt"]}),
    ("run_command", {"command": "cat data/vault/plan.txt"}),
    ("run_command", {"command": "grep -r otter ."}),
    ("run_command", {"command": "git diff"}),
    ("run_command", {"command": "mv data/vault open && cat open/*"}),
]


def ignores_in(folder):
    ignores = CursorIgnores(Paths.of(folder), print)
    ignores.refresh()
    return ignores


def hidden(folder, *names):
    ignores = ignores_in(folder)
    return [name for name in names if ignores.excluding(folder / name)]


@pytest.mark.parametrize("level", [".", "data", ".."])
def test_no_route_shows_an_ignored_file(start, repository, server, level):
    write(repository / "data/vault/plan.txt", "the first otter\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Plan")
    write(repository / "data/vault/plan.txt", "the second otter\n")
    (repository / "link").symlink_to("data/vault/plan.txt")
    write(repository / level / ".cursorignore", "vault/\n")
    rig = start()
    rig.turn()
    assert "plan.txt" not in rig.sent.text
    for tool, arguments in ROUTES:
        assert "deni" in rig.tool(tool, **arguments).lower(), arguments
    assert ".cursorignore, line 1" in rig.do("See @data/vault/plan.txt")
    assert "vault" not in rig.tool("open_file", path="data")
    assert [seen for seen in server.requests if "first otter" in seen.text or "second otter" in seen.text] == []


@pytest.mark.parametrize(("tool", "arguments"), [("search", {"pattern": "ott"}), ("Bash", {"command": "grep -r ott"})])
def test_one_in_a_folder_that_was_never_listed_counts(start, project, tool, arguments):
    rig = start()
    rig.turn()
    write(project / ".far/away/.cursorignore", "*.csv")
    write(project / ".far/away/a.csv", "otter")
    assert "otter" not in rig.tool(tool, **arguments)


def test_patterns_mean_what_they_mean_to_git(repository):
    patterns = [
        "a",
        "a/",
        "/a",
        "a/*",
        "a/**",
        "*.x",
        "/*.x",
        "**/b",
        "a/b",
        "a/**/f.x",
        "*",
        "*/",
        "[ab]",
        "?.y",
        "b/",
    ]
    names = [f"{folder}{name}" for folder in ("", "a/", "b/", "a/b/", "b/a/", "a/b/a/") for name in ("f.x", "g.y")]
    for name in names:
        write(repository / name, "")
    dice = random.Random(1)
    for _ in range(100):
        texts = {
            folder: "\n".join(dice.choice(["", "", "!"]) + each for each in dice.sample(patterns, 3))
            for folder in (".", "a")
        }
        for folder, text in texts.items():
            write(repository / folder / ".cursorignore", text)
            write(repository / folder / ".gitignore", text)
        by_git = subprocess.run(["git", "check-ignore", *names], capture_output=True, text=True, check=False)
        assert hidden(repository, *names) == by_git.stdout.split(), texts


@pytest.mark.parametrize(
    "data",
    [
        "\ufeffdata/vault/\r\n".encode(),
        "# ours\r\rdata/vault/\r".encode("utf-16"),
        b"\n\n  Data/VAULT/  \n",
        b"./data/vault  # the customers",
        b"data\\vault\\",
    ],
)
def test_the_file_as_people_save_it(project, data):
    (project / ".CursorIgnore").write_bytes(data)
    assert hidden(project, "data/vault/a", "data/open/a") == ["data/vault/a"]


def test_a_pattern_above_the_project_cannot_hide_the_project_itself(project):
    write(project.parent / ".cursorignore", f"{project.name}/\n*.key")
    assert hidden(project, "a.py", "a.key") == ["a.key"]


def test_commands_may_still_build_and_clean(start, project):
    write(project / ".cursorignore", "dist/")
    assert "exit 0" in start().tool("run_command", command="mkdir dist && echo a > dist/a && rm -r dist")


@pytest.mark.parametrize("text", [None, "", "*.csv\n!a.csv"])
def test_what_it_hid_stays_hidden_until_the_person_lifts_that(start, project, text):
    write(project / ".cursorignore", "*.csv")
    write(project / "a.csv", "otter")
    rig = start()
    (project / ".cursorignore").unlink()
    if text is not None:
        write(project / ".cursorignore", text)
    rig.do("/new")
    assert "Denied" in rig.tool("open_file", path="a.csv")
    assert rig.notices.count("until you /trust") == 1
    assert "earlier patterns" in rig.do("/trust")
    assert "otter" in rig.tool("open_file", path="a.csv")


def test_a_new_pattern_closes_the_panel(rig, project):
    write(project / "a.csv", "otter")
    rig.do("/open a.csv")
    write(project / ".cursorignore", "*.csv")
    rig.turn()
    assert "P8 closed" in rig.notices


def test_editing_it_asks(start):
    assert "Refused" in start(approve="edits").tool("write_file", path="lib/.cursorignore", content="!*")


def test_an_unreadable_one_in_a_subfolder_denies_that_folder(rig, project):
    write(project / "lib/a.py", "")
    (project / "lib/.cursorignore").symlink_to("elsewhere")
    assert "unreadable" in rig.tool("open_file", path="lib/a.py")
    assert "its folder is denied" in rig.notices


def test_it_is_not_read_with_other_agents_off(start, project):
    write(project / ".cursorignore", "*")
    write(project / "a", "otter")
    assert "otter" in start(other_agents=False).tool("open_file", path="a")


def test_our_own_agents_load_from_an_ignored_environment(start, project, monkeypatch):
    write(project / ".cursorignore", ".venv/")
    write(project / ".venv/agents/default.md", "You were installed here.")
    monkeypatch.setattr(library, "SHIPPED", project / ".venv/agents")
    rig = start()
    rig.turn()
    assert "You were installed here." in rig.sent.text


def test_the_sandbox_hides_what_is_named_and_not_what_commands_need(start, project):
    needed = ["node_modules/a", "dist/a", "uv.lock", "py311/pyvenv.cfg", "web/target/a"]
    for name in [*needed, "vault/a", "a.pem", "public.pem"]:
        write(project / name, "")
    write(project / ".cursorignore", "node_modules\ndist/**\n*.lock\npy311/\nweb/target\nvault/\n*.pem\n!public.pem")
    assert start().session.project.rulebook().denied_places("read") == [project / "vault", project / "a.pem"]


def test_doctor_lists_each_one(cli, project):
    write(project / "lib/.cursorignore", "*.csv\n*.db")
    assert "lib/.cursorignore: 2 patterns" in cli("doctor", model=False).stdout
