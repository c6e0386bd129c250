"""What the tools say and ask takes the added folders into account."""

from unittest import mock

from paneldeck.tools.context import Permission
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.undo import snapshot_scanner
from tests.rig import write


def test_the_sandbox_is_said_to_write_in_added_folders(start, tmp_path):
    (tmp_path / "other").mkdir()
    rig = start(add_dirs=[str(tmp_path / "other")])
    with mock.patch.object(type(rig.session.world.processes.sandbox), "active", True):
        tools = {tool.name: tool for tool in rig.session.toolset.definitions(rig.state)}
    assert "other working folders" in tools["run_outside"].description


def test_a_command_that_only_reads_an_added_folder_leaves_no_gap_in_undo(start, project, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_scanner, "MAX_FILE_BYTES", 10)
    write(project / "data.bin", "x" * 20)
    other = tmp_path.resolve() / "other"
    write(other / "a.txt", "a")
    rig = start(add_dirs=[str(other)])

    async def has_gap(command):
        return ToolRun(rig.session)._undo_has_gap(Permission("command", command, folder=str(other)))

    assert not rig.run(has_gap("cat a.txt"))
    assert rig.run(has_gap("touch a.txt"))
