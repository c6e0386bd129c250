"""The engine's contract, on conversations that are made at random. The strict server checks every request."""

import contextlib
import copy
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.workspace import Problem
from tests.hosts.agent import Program, lines
from tests.loopback import Server

FORMATS = st.sampled_from(["chat", "anthropic"])
MOVES = st.lists(
    st.one_of(
        st.tuples(st.just("step"), st.lists(st.sampled_from([0, 2, 40, 150]), min_size=1, max_size=3)),
        st.tuples(st.just("step"), st.just([150])),
        st.tuples(st.sampled_from(["turn", "notice", "retry", "think"]), st.just(0)),
        st.tuples(st.sampled_from(["close", "reopen", "pin", "model closes", "model reopens"]), st.integers(8, 12)),
    ),
    min_size=6,
    max_size=22,
)


def play(program, moves):
    """Make the moves. After each, yield the request that follows, with the one before it."""
    program.say("Begin the work.")
    before = program.look()
    for number, (move, size) in enumerate(moves):
        if move == "step":
            program.step(
                *(("get", {"n": number}, lines(f"result {number}.{n}", count)) for n, count in enumerate(size))
            )
        elif move == "turn":
            program.answer(f"Answer {number}.")
            program.say(f"The user's message {number}.")
        elif move == "notice":
            program.say(f"Notice {number}.", role="system")
        elif move == "think":
            program.thinking = "Let me think."
        elif move.startswith("model"):
            program.call("close_panel" if "closes" in move else "reopen_panel", id=f"P{size}")
        elif move != "retry" and not (move == "pin" and any(row.state == "pinned" for row in program.engine.panels())):
            with contextlib.suppress(Problem):  # there may be no such panel
                getattr(program.engine, move)(f"P{size}")
        yield before, program.look()
        before = program.seen


def signatures(messages):
    contents = (message["content"] for message in messages if isinstance(message["content"], list))
    return {part["signature"] for content in contents for part in content if part["type"] == "thinking"}


@settings(max_examples=25)
@given(FORMATS, MOVES)
def test_between_repacks_a_request_only_grows_and_keeps_its_reasoning(format, moves):
    with Server(window=16_000) as server:
        program = Program(server, format, window=16_000)
        for before, after in play(program, moves):
            if not program.packed.repacked:
                assert after.extends(before)
                assert signatures(before.body["messages"]) <= signatures(after.body["messages"])
            assert sum(row.tokens for row in program.engine.panels()) == program.engine.status()["estimated_tokens"]
        for message in program.messages:
            if message["role"] in ("user", "system") and isinstance(message["content"], str):
                assert message["content"] in program.seen.text


@settings(max_examples=12)
@given(FORMATS, MOVES)
def test_the_same_list_twice_gives_the_same_output_and_is_never_changed(format, moves):
    with Server() as server:
        program = Program(server, format, window=16_000)
        for _, seen in play(program, moves):
            body = program.body()
            untouched = copy.deepcopy(body)
            for message in program.pack(body)["messages"]:
                message.clear()  # the output shares nothing with the input or with the engine
            assert body == untouched
            assert program.pack(body) == seen.body


@settings(max_examples=12)
@given(FORMATS, MOVES, st.integers(0, 30))
def test_after_a_rewind_it_goes_on_from_the_common_prefix(format, moves, back):
    with Server() as server:
        program = Program(server, format, window=16_000)
        moves = [move for move in moves if move[0] in ("step", "turn", "think")] or [("turn", 0)]
        points = [(copy.deepcopy(program.messages), seen) for _, seen in play(program, moves)]
        program.messages, earlier = points[back % len(points)]
        program.step(("get", {}, "Another way."))
        assert server.requests[-1].body == earlier.body
        assert "Another way." in program.look().last


@settings(max_examples=12)
@given(MOVES)
def test_unknown_blocks_and_fields_pass_through(moves):
    with Server() as server:
        program = Program(server, "chat", window=16_000)
        strange = {"role": "user", "content": [{"type": "hologram", "depth": 3}, {"type": "text", "text": "See."}]}
        program.messages.append({**strange, "name": "ada", "x-trace": [1, 2.5, None]})
        for _, seen in play(program, moves):
            assert program.messages[1] in seen.body["messages"]


def test_it_writes_no_file_and_starts_no_thread(tmp_path):
    code = """if True:
        import os, sys, threading
        from paneldeck.workspace import Engine
        def watch(event, given):
            is_writing = event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR)
            if is_writing or event in ("os.mkdir", "_thread.start_new_thread", "_thread.start_joinable_thread"):
                print(event, given)
        sys.addaudithook(watch)
        engine = Engine(8_000, model="claude-sonnet-4-5")
        messages = [{"role": "user", "content": "Go."}]
        for n in range(8):
            call = {"id": f"c{n}", "function": {"name": "get", "arguments": "{}"}}
            result = {"role": "tool", "tool_call_id": f"c{n}", "content": f"word{n} " * 600}
            messages += [{"role": "assistant", "tool_calls": [call]}, result]
            engine.record({"prompt_tokens": engine.pack(messages).tokens})
        print(engine.recall("word0")[0].id, threading.active_count())
    """
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    before = set(tmp_path.rglob("*"))
    ran = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert ran.stdout + ran.stderr == "P8 1\n"
    assert set(tmp_path.rglob("*")) == before
