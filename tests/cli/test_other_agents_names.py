"""A flag or a command from another agent leads to ours."""

from paneldeck.workspace.cli import main


def test_an_error_names_our_flag(capsys):
    assert main(["-p", "Go.", "--output-format=json"]) == 64
    assert "try --json" in capsys.readouterr().err


def test_btw_asks_a_side_question(rig):
    rig.turn("Done.")
    rig.do("/btw why plums?")
    assert "why plums?" in rig.sent.text
    rig.turn("Done.")
    assert "why plums?" not in rig.sent.text


def test_the_wrappers_deck_has_help(project, capsys):
    assert main(["deck", "/help"]) == 0
    assert "/recall WORDS" in capsys.readouterr().out
