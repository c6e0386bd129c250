"""The replay and its transcript reader. Nothing here is timed."""

import json

from benchmarks import delegation, growth, replay, traces
from tests.rig import write


def test_a_replay_keeps_all_that_it_owes_and_shows_nothing_stale():
    counts = replay.replay(replay.in_process, traces.synthetic(1, steps=70)).counts
    assert counts["changes"]
    assert counts["edits"]
    assert counts["user_shown"] == counts["user_owed"]
    assert counts["recent_shown"] >= counts["recent_owed"] * 0.99
    assert counts["turn_shown"] >= counts["turn_owed"] * 0.99
    assert counts["answers_shown"] == counts["answers_owed"] > 0
    assert counts["stale"] == counts["failed_edits"] == counts["refused"] == counts["unfinished"] == 0


def test_transcripts_of_either_agent_give_the_same_sizes_and_no_text(project):
    claude = [
        {"role": "user", "content": "private"},
        {"role": "assistant", "id": "m", "content": [{"type": "text", "text": "Look"}]},
        {
            "role": "assistant",
            "id": "m",
            "content": [{"type": "tool_use", "id": "1", "name": "Read", "input": {"file_path": "private"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "private\ntext"}]},
    ]
    call = {"type": "toolCall", "id": "1", "name": "read", "arguments": {"path": "private"}}
    pi = [
        {"role": "user", "content": [{"type": "text", "text": "private"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Look"}, call]},
        {"role": "toolResult", "toolCallId": "1", "content": [{"type": "text", "text": "private\ntext"}]},
    ]
    for name, messages in (("claude", claude), ("pi", pi)):
        write(project / name, "".join(json.dumps({"message": message}) + "\n" for message in messages) + '{"half')
    read = {"op": "read", "file": "f0", "start": None, "out_chars": 12, "out_lines": 2, "n": 0}
    expected = [{"op": "user", "chars": 7}, {"op": "step", "say_chars": 4, "calls": [read]}]
    assert traces.load(project / "claude") == traces.load(project / "pi") == expected


def test_an_edit_of_a_transcript_is_placed_in_the_read_that_showed_its_text(project):
    def step(id, name, given, result):
        use = {"type": "tool_use", "id": id, "name": name, "input": {"file_path": "a.py", **given}}
        answer = {"type": "tool_result", "tool_use_id": id, "content": result}
        return {"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}

    messages = [
        {"role": "user", "content": "Go."},
        *step("1", "Read", {}, "     1→one\n     2→two\n     3→three"),
        *step("2", "Read", {"offset": 4}, "     4→four"),
        *step("3", "Edit", {"old_string": "two\nthree", "new_string": "2"}, "Done."),
    ]
    write(project / "claude", "".join(json.dumps({"message": message}) + "\n" for message in messages))
    assert traces.calls_of(traces.load(project / "claude"))[2]["place"] == [0, 1, 2]


def test_delegating_keeps_the_parent_small_and_a_hand_saves_the_child_a_step():
    inline, handed, bare = map(delegation.measured, delegation.WAYS)
    assert handed[1] < inline[1] / 2
    assert handed[0] < bare[0]


def test_the_measure_of_growth_still_reaches_into_the_loop():
    assert growth.cost(growth.output, 10)[1] > 0
