"""Masking does not depend on where a secret file is."""

import os

import pytest

from paneldeck.panels.sources.secrets import masking
from paneldeck.panels.sources.secrets.secret_clues import printed_settings
from paneldeck.panels.sources.secrets.secret_search import SecretSearch
from tests.loopback import call
from tests.rig import eventually, git, stored_text, write

VALUE = "Walnut-Harbour-Kite"  # no shape gives it away
ENV = f"DB_PASSWORD={VALUE}\n"
VALUE_ALONE = "cut -d= -f2"
MAKE = "mkdir -p new/er; cd new/er; printf 'DB_PASSWORD=%s-Harbour-Kite\\n' Walnut > $(echo vne. | rev)"


def assert_masked(rig, shown):
    assert "[secret:" in shown
    assert VALUE not in shown + stored_text() + "".join(seen.text for seen in rig.server.requests)


@pytest.fixture
def outside(tmp_path):
    write(tmp_path / "else where/deep/.env", ENV)
    return tmp_path / "else where"


@pytest.mark.parametrize("folder", ["p399/a/b", "ignored", "nested/a", ".venv/lib", "node_modules/a"])
def test_a_secret_file_is_found_anywhere_in_the_project(start, repository, folder):
    for number in range(400):
        (repository / f"p{number}").mkdir()
    write(repository / ".gitignore", "ignored/\n")
    git(repository, "init", "-q", "nested")
    write(repository / folder / ".env", ENV)
    rig = start()
    rig.do(f"Is it {VALUE}?")
    assert_masked(rig, rig.tool("run_command", command=f"grep -rh DB_PASS . | {VALUE_ALONE}"))


@pytest.mark.parametrize(("link", "target"), [("shared", "."), ("settings", "deep/.env"), (".env", "plain")])
def test_a_secret_file_is_found_behind_a_link(rig, project, outside, link, target):
    write(outside / "plain", ENV)
    (project / link).symlink_to(outside / target)
    write(project / "log", f"connecting with {VALUE}")
    assert_masked(rig, rig.tool("open_file", path="log"))


@pytest.mark.parametrize("path", ["'../else where'", r"../else\ where", "..", '"$PLACE"', "~/../else*"])
def test_a_folder_that_a_command_names_outside_the_project_is_searched(rig, outside, setenv, path):
    setenv(PLACE=str(outside))
    assert_masked(rig, rig.tool("run_command", command=f"grep -rh DB_PASS {path} | {VALUE_ALONE}"))


@pytest.mark.parametrize("command", [f"cd ../e*/deep && {VALUE_ALONE} .env", f"{VALUE_ALONE} ../*/*/.e*"])
def test_a_secret_file_outside_the_project_is_found_by_a_wildcard_or_by_its_folder(rig, outside, command):
    assert_masked(rig, rig.tool("run_command", command=command))


def test_a_command_that_only_lists_a_folder_starts_no_search_below_it(project, outside):
    known = masking.Secrets(project, b"salt")
    assert known.mask_output("ls ..", VALUE) == VALUE
    assert known.mask_output("grep -r x ..", VALUE) != VALUE


def test_a_search_outside_the_project_masks_a_secret_in_another_file(rig, outside):
    write(outside / "a.log", f"connecting with {VALUE}")
    assert_masked(rig, rig.tool("search", pattern="connecting", path=str(outside)))


@pytest.mark.parametrize(
    "script", ["cat ../e*/deep/.env", "cd ../e*; grep -rn DB_ .", "cd ../e*/deep; grep -H DB_ .env"]
)
def test_a_script_that_prints_a_secret_file_from_elsewhere(rig, project, outside, script):
    write(project / "show.sh", script)
    assert_masked(rig, rig.tool("run_command", command="sh show.sh"))


@pytest.mark.parametrize("then", [f"{VALUE_ALONE} .e*", "cat .e*; rm .e*"])
def test_a_secret_file_that_the_command_itself_makes(rig, then):
    assert_masked(rig, rig.tool("run_command", command=f"{MAKE}; {then}"))


def test_a_secret_file_that_a_console_makes_while_it_is_awaited(rig):
    rig.tool("run_command", command=f"read; {MAKE}; echo is $({VALUE_ALONE} .e*); read", background=True)
    (id,) = [card.id for card in rig.state.dynamic()]
    assert_masked(rig, rig.tool("console", id=id, keys="\n", until="is .+"))


def test_a_live_panel(rig, project):
    write(project / "show.sh", f"{MAKE}; {VALUE_ALONE} .e*")
    rig.do("/live sh show.sh")
    rig.do("Go on.")
    assert_masked(rig, rig.sent.text)


def test_a_secret_file_that_is_saved_while_the_model_thinks_and_removed_by_the_command(rig, project):
    def reply(seen):
        write(project / "a/.env", ENV)
        return call("run_command", command=f"{VALUE_ALONE} a/.e*; rm -r a")

    rig.turn(reply)
    assert_masked(rig, rig.sent.last)


@pytest.mark.parametrize(
    "line",
    [
        "API_KEY=your-api-key-here",
        "API_TOKEN=$OTHER_TOKEN",
        "API_TOKEN=read_token()",
        "    SECRET_KEY=settings.secret_key,",
        "SORT_KEY=created_at",
        "SSH_KEY=/etc/keys/deploy",
        "COMMIT=9f8e7d6c5b4a39281706",
        "DATABASE_URL=postgres://app:password@db/app",
    ],
)
def test_ordinary_output_is_not_taken_for_a_secret(line):
    assert list(printed_settings(line)) == []


def test_a_printed_address_gives_up_its_password(project):
    masked = masking.Secrets(project, b"salt").mask_output("env", f"DATABASE_URL=postgres://app:{VALUE}@db/app")
    assert VALUE not in masked
    assert masked.endswith("@db/app")


def test_only_a_folder_that_has_changed_is_listed_again(project, monkeypatch):
    write(project / "a/b/.env", ENV)
    (project / "a/loop").symlink_to(project / "a")
    (project / "up").symlink_to(project.parent)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    search = SecretSearch(project)
    assert search.advance(60) == [project / "a/b/.env"]
    assert len(listed) == 3

    def lists_nothing():
        listed.clear()
        search.advance(60)
        return not listed

    eventually(lists_nothing)
    (project / "a/b").rename(project / "a/c")
    assert search.advance(60) == [project / "a/c/.env"]
    assert listed == [str(project / "a"), str(project / "a/c")]


def test_a_search_that_is_cut_short_says_so_and_ends_before_output_is_shown(rig, project, monkeypatch):
    monkeypatch.setattr(masking, "_SEARCH_SECONDS", 0)
    write(project / "a/.env", ENV)
    assert "too large to search" in rig.do("Hello.")
    assert_masked(rig, rig.tool("run_command", command=f"{VALUE_ALONE} a/.e*"))
