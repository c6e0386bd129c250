"""The files that /rewind lists for each turn."""

from tests.loopback import call
from tests.store.test_format import installed


def test_an_undone_turns_files_are_not_listed_for_the_turn_before_it(rig):
    rig.turn(call("write_file", path="kept.txt", content="a\n"), text="First.")
    rig.turn(call("write_file", path="undone.txt", content="b\n"), text="Second.")
    rig.do("/undo")
    rig.attended = False
    assert rig.do("/rewind") == "T1  First. · kept.txt"


def test_the_files_of_a_format_1_session_are_named_from_the_root(start):
    rig = start(resume=installed("v1-every-kind").stem)
    rig.attended = False
    assert "· calc.py" in rig.do("/rewind")
