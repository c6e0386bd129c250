"""A working folder that has gone is named."""

import json
import shutil

import pytest

from tests.rig import write


@pytest.fixture
def gone(rig, project):
    shutil.rmtree(project)
    return f"The working folder {project} no longer exists."


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_command", {"command": "ls"}),
        ("run_command", {"command": "touch a", "background": True}),
        ("open_file", {"path": "calc.py"}),
        ("edit_file", {"path": "calc.py", "old_text": "a", "new_text": "b"}),
        ("search", {"pattern": "add"}),
        ("git", {"command": "status"}),
    ],
)
def test_a_tool_names_it_once(repository, rig, gone, tool, arguments):
    assert rig.tool(tool, **arguments).count(gone) == 1


@pytest.mark.parametrize("line", ["!ls", "/live ls", "/open calc.py"])
def test_the_persons_command_names_it(rig, gone, line):
    assert gone in rig.do(line)


def test_a_hook_that_cannot_start_names_it(start, project, home):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "true"}]}]}
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
    rig = start()
    rig.do("/trust")
    shutil.rmtree(project)
    assert f"The working folder {project} no longer exists." in rig.do("Hello.")


def test_a_write_names_it(rig, gone):
    assert gone in rig.tool("write_file", path="a.py", content="a = 1\n")


def test_commands_run_again_once_it_is_back(rig, project, gone):
    rig.tool("run_command", command="ls")
    write(project / "back.txt", "")
    assert rig.tool("run_command", command="ls") == "back.txt\n[exit 0]"
