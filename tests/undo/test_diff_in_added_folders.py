"""/diff of a folder that was added beside the project."""

from tests.rig import write


def test_a_file_in_an_added_folder_is_found_by_a_relative_glob(start, project):
    write(project.parent / "library/shelf.py", "x = 1\n")
    rig = start(add_dirs=[str(project.parent / "library")])
    rig.tool("edit_file", path="../library/shelf.py", old_text="1", new_text="2")
    assert "+x = 2" in rig.do("/diff ../library/*.py")
    assert "--- a/../library/shelf.py" in rig.do("/diff")
