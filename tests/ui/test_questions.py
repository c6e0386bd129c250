"""Questions with options on the full screen: the hint, and how typing filters the options."""

import pytest

from paneldeck.workspace.ui.dialog import matching
from tests import terminal as key
from tests.loopback import call

LEAVE = "Leave them, and undo the rest"
UNDO = "Undo them too, and keep a copy"
MODELS = ["openai:gpt-4o", "ollama:llama3", "compat:my_model"]


@pytest.mark.parametrize(
    ("options", "typed", "expected"),
    [
        ([LEAVE, UNDO], "y", []),
        ([LEAVE, UNDO], " Y ", []),
        ([LEAVE, UNDO], "n", []),
        ([LEAVE, UNDO], "py", []),
        ([LEAVE, UNDO], "l", [LEAVE]),
        ([LEAVE, UNDO], "CO", [UNDO]),
        (MODELS, "gp", ["openai:gpt-4o"]),
        (MODELS, "mo", ["compat:my_model"]),
        (["copy  yours", "move  yours"], "y", ["copy  yours", "move  yours"]),
    ],
)
def test_one_or_two_letters_match_only_at_the_start_of_a_word(options, typed, expected):
    assert matching(options, typed) == expected


@pytest.mark.parametrize(
    ("options", "typed", "expected"),
    [
        ([LEAVE, UNDO], "", [LEAVE, UNDO]),
        ([LEAVE, UNDO], "opy", [UNDO]),
        (MODELS, "3", ["ollama:llama3"]),
        (MODELS, "gpt o", ["openai:gpt-4o"]),
        (["全部删除", "全部保留"], "删除", ["全部删除"]),
    ],
)
def test_other_filters_match_anywhere(options, typed, expected):
    assert matching(options, typed) == expected


@pytest.fixture
def asked(show, server):
    server.will(call("ask_person", question="Undo them too?", options=[LEAVE, UNDO]), "Finished.")
    screen = show()
    screen.type("Go.\r")
    screen.wait("Enter chooses")
    return screen


def test_escape_cancels_as_the_hint_says(asked, server):
    asked.wait("Esc cancels")
    asked.type(key.ESCAPE)
    asked.ready("Finished.")
    assert "No answer" in server.requests[-1].last


def test_y_and_enter_choose_no_option(asked, server):
    asked.type("y\r")
    asked.ready("Finished.")
    assert "keep a copy" not in server.requests[-1].last
