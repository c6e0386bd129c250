"""Nothing outside the project is read unasked, by any route or spelling."""

import os
import shutil
import unicodedata

import pytest

from paneldeck.panels.sources.files import disk
from paneldeck.workspace.approvals.shell_analysis import analyze
from tests.rig import write

PNG = b"\x89PNG"


@pytest.fixture
def outside(project):
    write(folder := project.parent / "outside/a.txt", "OUTSIDE_TEXT\n")
    return folder


@pytest.mark.parametrize("swapped", ["sub/a.txt", "sub"])
@pytest.mark.parametrize(
    "call",
    [("page_panel", {"id": "P8"}), ("page_panel", {"id": "P8", "find": "text"}), ("reopen_panel", {"ids": ["P8"]})],
)
def test_a_link_put_in_place_of_an_open_file_is_not_followed(start, project, outside, swapped, call):
    write(project / "sub/a.txt", "inside\n")
    rig = start(approve="ask")
    rig.tool("open_file", path="sub/a.txt")
    shutil.rmtree(project / "sub")
    (project / swapped).parent.mkdir(exist_ok=True)
    (project / swapped).symlink_to(outside if swapped.endswith("txt") else outside.parent)
    assert "Refused" in rig.tool(call[0], **call[1])
    assert "P8 closed" in rig.notices
    assert not any("OUTSIDE_TEXT" in seen.text for seen in rig.server.requests)


def test_leave_to_read_one_outside_file_goes_no_further(start, outside):
    write(first := outside.with_name("first"), "permitted\n")
    rig = start(approve="ask")
    rig.answers.append("yes")
    assert "permitted" in rig.tool("open_file", path=str(first))
    first.unlink()
    first.symlink_to(outside)
    rig.do("Again.")
    assert "OUTSIDE_TEXT" not in rig.sent.text
    assert "P8 closed" in rig.notices


@pytest.mark.parametrize(
    ("command", "unasked"),
    [
        ("diff -u a b", True),
        ("diff -N d .", False),
        ("diff a d", False),
        ("git blame -w -L1,2 a", True),
        ("git log -Sword", True),
        ("git blame -S../x a", False),
        ("git blame -nS../x a", False),
        ("git status -sb", True),
        ("git status -v", False),
        ("jq .include.env a", True),
        ("""jq -n 'import "c" as $x {search:".."}; $x'""", False),
        ("""jq -n 'include "c"; .'""", False),
        ("""jq -n '"c" | modulemeta'""", False),
        ("jq -n '$ENV'", False),
        ("cat .ENV", False),
        ("cat ID_RSA", False),
        ("cat \u017fecrets.json", False),
        ("git show HEAD:secrets.json", False),
    ],
)
def test_a_reader_that_could_reach_further_asks(project, command, unasked):
    (project / "d").mkdir()
    assert analyze(command, project).reads_only == unasked


@pytest.mark.parametrize("path", [".GIT/config", ".g\u200cit/hooks/x", ".MCP.j\u017fon", ".paneldec\u212a/config.toml"])
def test_a_guarded_name_asks_however_it_is_spelt(start, path):
    assert "Refused" in start(approve="edits").tool("write_file", path=path, content="x")


def test_paneldecks_own_config_asks_in_any_case(rig, home):
    assert "Refused" in rig.tool("write_file", path=str(home.with_name("HOME") / "Config.toml"), content="")


def test_a_name_is_spelt_as_its_folder_lists_it(project):
    listed = unicodedata.normalize("NFD", "Résumé.md")
    (project / listed).touch()
    assert [disk.as_listed(project, name) for name in ("résumé.MD", "other")] == [listed, "other"]


def test_two_files_that_differ_in_case_stay_two(project):
    for name in ("a.txt", "A.TXT"):
        write(project / name, name)
    assert {disk.resolve(project, name).name for name in ("a.txt", "A.TXT")} == set(os.listdir(project))


def test_where_attributes_cannot_be_copied_a_file_is_written_in_place(project, monkeypatch):
    write(path := project / "a", "old")
    monkeypatch.delattr(os, "listxattr", raising=False)
    inode = path.stat().st_ino
    disk.write(path, b"newer", "a")
    assert (path.read_text(), path.stat().st_ino) == ("newer", inode)
