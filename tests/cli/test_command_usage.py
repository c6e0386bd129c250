"""How commands are listed, and what they make of incomplete arguments."""

from paneldeck.workspace.commands import first_run
from paneldeck.workspace.commands.line import built_in_commands


def test_commands_are_listed_under_the_topic_that_a_user_would_look_in():
    topics = {topic: {each.name for each in commands} for topic, commands in built_in_commands().items()}
    assert topics["Undoing"] == {"undo", "redo", "rewind"}
    assert "skill" in topics["Setup"]


def test_a_setting_without_a_value_is_shown_and_not_changed(start):
    rig = start(max_steps=7)
    assert rig.do("/set max_steps") == "max_steps = 7"
    assert rig.questions == []


def test_words_that_a_command_cannot_use_are_not_dropped_in_silence(rig):
    assert rig.do("/spine claer") == "Usage: /spine [clear]"
    assert rig.do("/timer 1,000 Look.") == "Expected a number, not '1,000'."
    assert rig.do("/todo under 1") == "Usage: /todo under N TEXT"


def test_a_script_with_no_model_is_not_sent_to_the_picker(start):
    rig = start(model="none", base_url=None)
    rig.run(first_run.welcome(rig.session))
    assert "/model" in rig.notices
    rig = start(model=None, base_url=None)
    rig.attended = False
    rig.run(first_run.welcome(rig.session))
    assert "--model" in rig.notices
    assert "/model" not in rig.notices
