"""`apply_patch` changes files whole or not at all, under the rules of every other edit."""

import difflib
import json
import random
import stat
from unittest import mock

import pytest

from paneldeck.tools import patch_format
from paneldeck.workspace.events import Returned
from tests.loopback import Say, call
from tests.rig import MODELS, write

SOURCE = "class A:\n    def f(self):\n        return 1\n\nclass B:\n    def f(self):\n        return 1\n"
UPDATE = "*** Update File: a.py\n@@ class B:\n-        return 1\n+        return 2"
UPDATED = SOURCE[:-2] + "2\n"
EVERY_KIND = (
    "*** Add File: new/c.txt\n+one\n+",
    "*** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-old\n+new",
    "*** Delete File: tool.sh",
    UPDATE,
)


def patch(*sections):
    return "\n".join(["*** Begin Patch", *sections, "*** End Patch"])


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {
        str(path.relative_to(folder)): (path.read_text(), bool(path.stat().st_mode & stat.S_IXUSR)) for path in paths
    }


@pytest.fixture
def before(project):
    write(project / "a.py", SOURCE)
    for name in ("run.sh", "tool.sh"):
        write(project / name, "old\n")
        (project / name).chmod(0o755)
    return files_in(project)


def test_it_adds_updates_moves_and_deletes_and_undo_takes_that_back(rig, project, before):
    rig.tool("open_file", path="tool.sh")
    said = rig.tool("apply_patch", input=patch(*EVERY_KIND))
    after = {"a.py": (UPDATED, False), "new/c.txt": ("one\n\n", False), "bin/run.sh": ("new\n", True)}
    assert files_in(project) == after
    assert "Moved run.sh to bin/run.sh." in said
    assert "P8 closed: file deleted" in said
    assert rig.state.holding("file:a.py").panel.lines == ("        return 2",)
    rig.do("/undo")
    assert files_in(project) == before
    rig.do("/redo")
    assert files_in(project) == after


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("*** Update File: a.py\n-        return 7\n+x", "Hunk 1 does not fit"),
        ("*** Update File: a.py\n@@ class C:\n+x", "'class C:', which is not there"),
        ("*** Update File: a.py\n-class A:\n+x\n*** End of File", "not at its end"),
        ("*** Update File: a.py\n-def f(self):\n+x", "line 2 or line 6"),
        ("*** Update File: a.py\nclass A:\n+x", "Line 16 of the patch"),
        ("*** Update File: a.py\n@@ class B:\n@@ class A:\n+x", "'class A:', which is not there"),
        ("*** Update File: a.py\n@@ -2,0 +3,1 @@\n+x", "only line numbers"),
        ("*** Update File: absent.py\n+x", "does not exist"),
        ("*** Update File: tool.sh\n+x", "deleted earlier"),
        ("*** Update File: a.py\n*** Move to: new/c.txt", "new/c.txt exists"),
        ("*** Add File: a.py\n+x", "you have not opened it"),
        ("*** Add File: a.py/below\n+x", "Cannot write a.py/below"),
        ("*** Add File: d\nno sign", "starts with +"),
        ("*** End Patch\n*** Begin Patch", "Line 15 of the patch"),
    ],
)
def test_if_any_part_fails_nothing_is_changed(rig, project, before, last, cause):
    assert cause in rig.tool("apply_patch", input=patch(*EVERY_KIND, last))
    assert files_in(project) == before
    assert not (project / "new").exists()


def test_a_file_that_takes_anothers_place_keeps_its_own_mode(rig, project, before):
    rig.tool("apply_patch", input=patch("*** Delete File: a.py", "*** Update File: run.sh\n*** Move to: a.py"))
    assert files_in(project)["a.py"] == ("old\n", True)
    rig.do("/undo")
    assert files_in(project) == before


def test_a_patch_that_was_cut_off_is_refused(rig, project, before):
    assert "cut off" in rig.tool("apply_patch", input=f"*** Begin Patch\n{UPDATE}")
    assert files_in(project) == before


def test_deleting_a_link_leaves_its_target(rig, project, before):
    (project / "link").symlink_to("a.py")
    assert "is a link" in rig.tool("apply_patch", input=patch("*** Delete File: link"))
    assert (project / "a.py").read_text() == SOURCE


@pytest.mark.parametrize(
    ("text", "rows", "wanted"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc", " a\n-b\n+B\n+2", b"\xef\xbb\xbfa\r\nB\r\n2\r\nc"),
        (b"a  \nb\n", " a\n-b\n+B", b"a  \nB\n"),
        ("“a”\nb\n".encode(), ' "a"\n+new', "“a”\nnew\nb\n".encode()),
        (b"    if a:\n        b\n", " if a:\n-    b\n+    c", b"    if a:\n        c\n"),
        (b"x\ny\nx\n", "-x\n+z\n*** End of File", b"x\ny\nz\n"),
        (b"x\ny\nx\n", "-x\n+1\n@@\n-x\n+2", b"1\ny\n2\n"),
        (b"a\nb\nc\n", "-c\n+3\n@@\n-a\n+1", b"1\nb\n3\n"),
        (b"a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n", b"a\n\nc\n"),
        (b"a\nb\n", "@@ a\n+new", b"a\nnew\nb\n"),
        (b"a\nb", "@@\n+new", b"a\nb\nnew"),
        (b"a\nb", "-b\n@@\n+c", b"a\nc"),
        (b"a\n", " a\n+2\tapples", b"a\n2\tapples\n"),
        (b"x\ny\nx\n", "@@ -3,1 +3,1 @@\n-x\n+z", b"x\ny\nz\n"),
        (b"class AB:\nx\nclass A:\nx\n", "@@ class A\n-x\n+y", b"class AB:\nx\nclass A:\ny\n"),
        (b" f\nx\nf\nx\n", "@@ f\n-x\n+y", b" f\nx\nf\ny\n"),
        (b"x\nf\nx\n", "@@ f\n+new\n@@\n-x\n+y", b"x\nf\nnew\ny\n"),
        (b"a\nb\n", " 1\ta\n-b\n+c", b"a\nc\n"),
    ],
)
def test_a_hunk_changes_only_its_own_lines(rig, project, text, rows, wanted):
    (project / "a").write_bytes(text)
    rig.tool("apply_patch", input=patch("*** Update File: a", rows))
    assert (project / "a").read_bytes() == wanted


def test_any_diff_applies(rig, project):
    chance = random.Random(3)
    sections = []
    wanted = {}
    for name in map(str, range(40)):
        old = [f"line {n}" if n % 3 else chance.choice(["", "}", "-", "*** x"]) for n in range(30)]
        new = [row for line in old for row in chance.choices([[line], [], [line, "+ new"]], [12, 1, 1])[0]]
        write(project / name, "\r\n".join([*old, ""]))
        wanted[name] = "\r\n".join([*new, "end", ""]).encode()
        sections += [f"*** Update File: {name}", *list(difflib.unified_diff(old, [*new, "end"], lineterm=""))[2:]]
    rig.tool("apply_patch", input=patch(*sections))
    assert {name: (project / name).read_bytes() for name in wanted} == wanted


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_command", {"command": f"cd sub && apply_patch <<'EOF'\n{patch(UPDATE)}\nEOF\n"}),
        ("Bash", {"command": f"cat <<PATCH | apply_patch\n{patch(UPDATE)}\nPATCH", "cwd": "sub", "timeout": 5}),
        ("shell", {"command": ["apply_patch", patch(UPDATE)], "workdir": "sub"}),
        ("shell", {"command": ["bash", "-lc", f'apply_patch << "E"\n{patch(UPDATE)}\nE'], "workdir": "sub"}),
        ("apply_patch", {"patch": patch(UPDATE.replace("a.py", "sub/a.py")).replace("\n", "\r\n")}),
    ],
)
def test_it_is_taken_as_a_command_too_and_approved_as_an_edit(start, project, tool, arguments):
    write(project / "sub" / "a.py", SOURCE)
    start(approve="edits").tool(tool, **arguments)
    assert (project / "sub" / "a.py").read_text() == UPDATED


def test_as_a_command_it_starts_in_the_current_folder(rig, project, before):
    write(project / "sub" / "a.py", SOURCE)
    rig.tool("run_command", command="cd sub")
    rig.tool("run_command", command=f"apply_patch <<'EOF'\n{patch(UPDATE)}\nEOF")
    assert [(project / name).read_text() for name in ("a.py", "sub/a.py")] == [SOURCE, UPDATED]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("apply_patch <<'E-F'\n{}\nE-F\ntouch ran", "no other command after it"),
        ("touch ran && apply_patch <<E\n{}\nE", "no other command before it"),
        ("cd no\\ where && apply_patch <<E\n{}\nE", "no folder no where"),
        ("cd a\\ && apply_patch x", "no folder a"),
    ],
)
def test_nothing_else_in_a_patchs_command_is_dropped_in_silence(rig, project, before, command, cause):
    said = rig.tool("run_command", command=command.format(patch("*** Add File: b\n+x")))
    assert cause in said
    assert files_in(project) == before


def test_every_file_is_approved_before_any_is_written(start, project, before):
    rig = start(approve="ask")
    rig.answers.extend(["once"] * 4 + ["no"])
    assert "Refused" in rig.tool("apply_patch", input=patch(*EVERY_KIND))
    assert files_in(project) == before
    assert [question.detail.partition("\n")[0] for question in rig.questions[1:4]] == [
        "Move to bin/run.sh",
        "Move from run.sh",
        "Delete the file",
    ]


@pytest.mark.parametrize("rule", ["Write", "Edit", "Edit(bin/**)", "Edit(tool.sh)", "Read(run.sh)"])
def test_a_rule_against_any_part_denies_it(start, project, before, home, rule):
    write(home / ".claude" / "settings.json", json.dumps({"permissions": {"deny": [rule]}}))
    assert "Denied by" in start().tool("apply_patch", input=patch(*EVERY_KIND))
    assert files_in(project) == before


@pytest.mark.parametrize("tools", ["Read, Edit", "Read, Edit, Write(docs/**)"])
def test_an_agent_that_may_only_edit_cannot_add_a_file(start, project, before, tools):
    write(project / ".claude" / "agents" / "mender.md", f"---\ntools: {tools}\n---\nMend.")
    rig = start(agent="mender")
    rig.tool("apply_patch", input=patch("*** Add File: b.py\n+x"))
    rig.tool("apply_patch", input=patch(UPDATE))
    assert not (project / "b.py").exists()
    assert (project / "a.py").read_text() == UPDATED


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("apply_patch", {"input": patch(*EVERY_KIND)}),
        (
            "edit_file",
            {
                "edits": [
                    {"path": "run.sh", "old_text": "old", "new_text": "x"},
                    {"path": "a.py", "start_line": 8, "new_text": "x"},
                ]
            },
        ),
    ],
)
def test_a_hook_that_guards_edits_sees_every_file(start, project, before, tool, arguments):
    guard = {"type": "command", "command": 'grep -q \'"file_path": *"[^"]*/a.py"\' && exit 2 || true'}
    write(
        project / ".claude" / "settings.json",
        json.dumps({"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [guard]}]}}),
    )
    rig = start()
    rig.do("/trust")
    before = files_in(project)
    assert "Blocked by the user's hook" in rig.tool(tool, **arguments)
    assert files_in(project) == before


def test_gpt_on_responses_gets_it_as_plain_text_in_place_of_the_other_tools(start, project, before):
    rig = start(format="responses")
    rig.turn(Say(calls=[("apply_patch", {"input": patch(UPDATE)})], thinking="Mend B."), call("open_file", path="a.py"))
    tools = {tool["name"]: tool for tool in rig.sent.body["tools"]}
    assert tools["apply_patch"]["format"]["syntax"] == "lark"
    assert not {"edit_file", "write_file"} & tools.keys()
    assert (project / "a.py").read_text() == UPDATED
    assert rig.of(Returned)[0].summary.startswith("apply_patch a.py → Edited P8")
    (sent_back,) = (item for item in rig.sent.body["input"] if item["type"] == "custom_tool_call")
    assert sent_back["input"] == patch(UPDATE)
    rig.do(f"/model {MODELS['messages']} {rig.server.url}")
    assert {"edit_file", "write_file", "apply_patch"} & {tool.name for tool in rig.state.fixture.tools} == {
        "edit_file",
        "write_file",
    }


def test_a_patch_is_parsed_once(rig, monkeypatch):
    parse = mock.Mock(wraps=patch_format.parse)
    monkeypatch.setattr(patch_format, "parse", parse)
    rig.tool("apply_patch", input="*** Begin Patch\n*** Add File: a.txt\n+new\n*** End Patch")
    assert (rig.root / "a.txt").read_text() == "new\n"
    assert parse.call_count == 1
