"""Going back on the full screen."""

from tests import terminal as key
from tests.loopback import call
from tests.rig import PANELDECK, model_flags
from tests.terminal import Terminal


def test_resume_redo_and_the_picker_of_turns(rig, server, project):
    rig.turn("Hello there.", text="First.")
    rig.turn(call("write_file", path="made.py", content="x"), "It is made.", text="Second.")
    rig.do("/undo")
    rig.close()
    with Terminal([PANELDECK, *model_flags(server), "--resume"], 80, 24) as terminal:
        terminal.wait("Enter chooses")
        terminal.type("\r")
        assert "It is made." not in terminal.wait("Resumed session").text
        terminal.type("/redo\r")
        assert "It is made." in terminal.ready("Redid").text
        terminal.type("Begun" + key.ESCAPE * 2)
        terminal.wait("T2  Second. · made.py")
        terminal.type("\r")
        frame = terminal.wait("Undid")
        assert "↶ undone: Second." in frame.text
        assert "It is made." not in frame.text
        assert "❯ Begun" in frame.text
        assert frame.text.count("Second.") == 2  # the mark, and the draft
    assert not (project / "made.py").exists()
