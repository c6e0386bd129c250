"""A command under `-p` finds a new session as the screen would."""


def test_the_tree_is_filled_in(repository, cli):
    assert "calc.py" in cli("-p", "/tree").stdout
