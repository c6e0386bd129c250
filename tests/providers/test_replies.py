"""Replies that fail, never end, hold nonsense, or leave reasoning and calls in their text."""

import contextlib
import copy
import gzip
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.workspace import events
from paneldeck.workspace.engine.changes import Added
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Reply, Unit
from paneldeck.workspace.providers import faults, streams
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.messages import Messages
from paneldeck.workspace.providers.reading import MALFORMED
from paneldeck.workspace.providers.responses import Responses
from paneldeck.workspace.providers.think_tags import ThinkTagSplitter, without_thinking
from paneldeck.workspace.providers.transport import Endpoint
from paneldeck.workspace.store import codec
from tests.loopback import Break, Say, call
from tests.loopback.formats import FORMATS
from tests.loopback.script import Seen, chunk, fragment
from tests.rig import write

USAGE = {"usage": {"prompt_tokens": 1_500, "completion_tokens": 3}}
STREAM = {"Content-Type": "text/event-stream"}


def sse(*data):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in data).encode()


@pytest.mark.parametrize("finish", [None, "network_error", "function_call_filter: MALFORMED_FUNCTION_CALL"])
def test_a_failed_reply_is_no_answer_and_is_still_billed(start, server, finish):
    server.otherwise, rig = [chunk(finish, content="Half", tool_calls=[fragment("a")]) | USAGE], start(retries=0)
    assert "Half" not in rig.do("Hello.")
    assert rig.of(events.Done)[-1].status == "failed"
    assert not rig.of(events.Called)
    assert rig.state.ledger.input == 1_500


def test_a_cut_reply_from_claude_is_billed(start, server):
    rig = start(format="messages")
    rig.turn(Break(Say("Half"), "cut"))
    assert rig.state.ledger.input == sum(seen.tokens for seen in server.requests)


@pytest.mark.parametrize(
    "error", [b'data: {"object": "error", "message": "died"}', b'error: {"message": "died"}', b'{"error": "died"}']
)
def test_an_error_is_heard_however_a_stream_spells_it(start, error):
    stream = sse(chunk(content="Half")) + error + b"\n\n" + sse("[DONE]")
    assert "died" in start(retries=0).turn((200, STREAM, stream))


@pytest.mark.parametrize("ending", [["[DONE]"], [{"choices": [], **USAGE}, "[DONE]"], []])
@pytest.mark.parametrize("words", ["it died", '"it died"', {"detail": "it died"}, {"code": 500, "message": "it died"}])
def test_a_reply_that_ends_in_words_outside_the_format_has_failed(start, words, ending):
    rig = start(retries=0)
    assert "it died" in rig.turn((200, STREAM, sse(chunk(content="Half"), words, *ending)))
    assert rig.of(events.Done)[-1].status == "failed"


@pytest.mark.parametrize(
    "rest",
    [
        ["busy", chunk(content="") | USAGE, chunk("stop", content=".")],
        [chunk("stop", content="."), "bye"],
        [chunk("stop", content="."), "keep-alive", {"type": "ping"}, {}, USAGE],
    ],
)
def test_other_words_in_a_stream_do_no_harm(rig, rest):
    assert rig.turn((200, STREAM, sse(chunk(content="Whole"), *rest, "[DONE]"))) == "Whole."


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", sse("keep-alive", chunk("stop", content="Whole."))[:-2]),
        ("text/plain", json.dumps({"choices": [{"message": {"content": "Whole."}}]}, indent=1).encode()),
        (
            "text/event-stream",
            b'\xef\xbb\xbfdata:{"choices":\r\ndata: [{"delta": {"content": "Whole."}, "finish_reason": "stop"}]}'
            b"\r\ndata: [DONE]",
        ),
    ],
)
def test_loose_framing(rig, kind, body):
    assert rig.turn((200, {"Content-Type": kind}, body)) == "Whole."


def test_a_lost_call_or_an_empty_reply_is_no_success(start, server):
    rig = start(retries=0)
    assert "held none" in rig.turn([chunk("tool_calls", content="I will edit now.")])
    assert rig.turn(Say(thinking="Hm"), "Here.") == "Here."
    assert "empty replies" in rig.turn(Say(), Say())


def test_tags_inside_a_call_are_its_text(rig, project):
    content = "1\n<thinking>\n2\n</thinking>\n3</think>"
    rig.turn(AS_TAGS.replace("\nx\n", f"\n{content}\n"))
    assert (project / "made").read_text() == content


def test_messages_without_event_lines_or_streaming_and_the_grounds_of_a_refusal(start):
    rig, text = start(format="messages"), {"type": "text", "text": "Whole."}
    block = {"type": "content_block_start", "index": 0, "content_block": text}
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    assert rig.turn((200, STREAM, sse(block, ending))) == "Whole."
    usage = {"input_tokens": 3_000, "output_tokens": 90, "output_tokens_details": {"thinking_tokens": 80}}
    whole = {"type": "message", "content": [text], "stop_reason": "end_turn", "usage": usage}
    assert rig.turn((200, {}, whole)) == "Whole."
    assert rig.state.ledger.output == 90
    ending["delta"] = {"stop_reason": "refusal", "stop_details": {"category": "cyber", "explanation": "Because."}}
    assert "cyber: Because." in rig.turn([ending])


def test_responses_that_are_not_streamed(start):
    said = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Whole."}]}
    assert start(format="responses").turn((200, {}, {"status": "completed", "output": [said]})) == "Whole."


@pytest.mark.parametrize("beat", [b": ping\n\n", sse(chunk(content="")), b"event: ping\ndata: {}\n\n"])
def test_keep_alives_are_silence(start, beat):
    assert "was silent" in start(timeout=0.5, retries=0).turn(each for each in itertools.repeat(beat))


def test_max_minutes_stops_a_reply_that_never_ends(start):
    rig = start(max_minutes=0.03)
    rig.do("Warm.")
    assert "max_minutes" in rig.turn(sse(chunk(content="again ")) for _ in itertools.count())
    assert rig.of(events.Done)[-1].status == "limit"
    assert "time limit" in rig.state.units[-1].reply.text


@pytest.mark.parametrize("status", [200, 400])
def test_a_compressed_reply_is_read_and_its_limit_is_on_what_it_unpacks_to(start, monkeypatch, status):
    monkeypatch.setattr(streams, "MAX_REPLY_BYTES", 10_000)
    rig, headers, stream = start(retries=0), STREAM | {"Content-Encoding": "gzip"}, sse(chunk("stop", content="Hi"))
    assert rig.turn((200, headers, gzip.compress(stream))) == "Hi"
    assert "past the limit of 10,000" in rig.turn((status, headers, gzip.compress(b"\n" * 10_000 + stream)))


def test_a_model_that_thinks_is_given_longer():
    def patience(format, name, effort=None):
        return format("kind:name", Endpoint(name, "http://127.0.0.1"))._silence_limit(Request("", (), effort=effort))

    assert patience(Chat, "llama") == patience(Responses, "gpt-4o") == 300
    assert patience(Chat, "llama", "high") == patience(Messages, "any") == patience(Responses, "gpt-6") == 1_200
    assert patience(Messages, "claude-opus-5-5", "max") == 3_600  # its reasoning is not streamed


@pytest.mark.parametrize(
    ("usage", "counts", "cost"),
    [
        ({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}, (35, 74), None),
        ({"prompt_tokens": 9, "cost": 0, "cost_details": {"upstream_inference_cost": 0.5}}, (9, 0), 0.5),
        ({"prompt_tokens": 9, "cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, (9, 0), 0.5),
        ({"prompt_tokens": 9, "cache_creation_input_tokens": 900}, (909, 0), None),
    ],
)
@pytest.mark.parametrize("groq", [False, True])
def test_the_bill_is_not_understated(rig, usage, counts, cost, groq):
    rig.turn([chunk("stop", content="Hi") | ({"x_groq": {"usage": usage}} if groq else {"usage": usage})])
    assert (rig.state.ledger.input, rig.state.ledger.output, rig.state.ledger.cost) == (*counts, cost)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>Hm</think>\n\nSeven.", "Seven."),
        ("\n<thinking>\n```\nHm\n</thinking>Seven.", "Seven."),
        ("Hm\n</think>\n\nSeven.", "Seven."),
        ("Six.\n<think>Hm</think>\nSeven.", "Six.\nSeven."),
        ("Hm</think>Seven.", "Seven."),
        ("It ends with </think>\nFix that.", None),
        ("Strip `<think>` and `</think>`.", None),
        ("So:\n```\n<think>Hm</think>\n```", None),
    ],
)
def test_reasoning_in_the_text_is_not_the_answer(rig, text, answer):
    assert rig.turn(Say(text, pieces=9)) == (answer or text)
    assert rig.of(events.Replied)[0].reasoning.endswith("Hm") == bool(answer)


def test_reasoning_that_never_closes_is_a_cut_reply(start):
    assert "middle of its reasoning" in start(retries=0).turn("<think>Hm")


def test_mistrals_thinking_parts(rig):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Seven."}]
    assert rig.turn([chunk("stop", content=parts)]) == "Seven."
    assert rig.of(events.Replied)[0].reasoning == "Hm"


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "th", "a", " ", "\n", "```"]), max_size=9), st.data())
def test_however_a_stream_is_cut_its_pieces_are_sorted_alike(words, data):
    def sort(pieces):
        got = {"text": "", "reasoning": ""}
        sorter = ThinkTagSplitter(lambda channel, piece: got.update({channel: got[channel] + piece}))
        for piece in pieces:
            sorter("text", piece)
        sorter.flush()
        return got

    text = "".join(words)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    assert sort([text]) == sort(text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)]))
    reply = without_thinking(Reply(text, stop="length"))
    assert (reply.text + reply.reasoning).count("a") == text.count("a")


ARGUMENTS = '{"path": "made", "content": "x"}'
AS_JSON = f'{{"name": "write_file", "arguments": {ARGUMENTS}}}'
AS_TAGS = (
    "<function=write_file>\n<parameter=path>\nmade\n</parameter>\n<parameter=content>\nx\n</parameter>\n</function>"
)


@pytest.mark.parametrize(
    "text",
    [
        f"I will fix the syntax of the example file.\n<tool_call>\n{AS_JSON}\n</tool_call>",
        f"<think>Hm</think>\n<tool_call>\n{AS_TAGS}\n</tool_call>",
        f"Now.\n{AS_TAGS}\n</tool_call>",
        f"[TOOL_CALLS][{AS_JSON}]",
        f"[TOOL_CALLS]write_file[ARGS]{ARGUMENTS}",
        f"<function=write_file>{ARGUMENTS}</function>",
        "<|python_tag|>" + AS_JSON.replace("arguments", "parameters"),
        AS_JSON,
        '<invoke name="write_file"><parameter name="path">made</parameter>'
        '<parameter name="content">x</parameter></invoke>',
        "<tool_call>write_file\n<arg_key>path</arg_key><arg_value>made</arg_value>\n"
        "<arg_key>content</arg_key><arg_value>x</arg_value>\n</tool_call>",
    ],
)
def test_a_plain_call_in_the_text_goes_through_the_usual_approval(start, project, text):
    rig = start(approve="ask")
    rig.answers.append("once")
    assert "as text" in rig.turn(text)
    assert len(rig.questions) == 1
    assert (project / "made").read_text() == "x"
    assert not rig.server.refusals
    assert rig.sent.blocks[-1].role == "tool"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"It is written so:\n```\n<tool_call>{AS_JSON}</tool_call>\n```\nThat is all.", "done"),
        (f"For example:\n<tool_call>{AS_JSON}</tool_call>", "done"),
        (f"## Examples\nIt writes a file.\n\n<tool_call>{AS_JSON}</tool_call>", "done"),
        (f"<|tool_call>call:write_file{ARGUMENTS}<tool_call|>", "failed"),
        ('<|tool_call_start|>[write_file(path="made")]<|tool_call_end|>', "failed"),
        ("<write_file><path>made</path></write_file>", "failed"),
        (f"Action: write_file\nAction Input: {ARGUMENTS}", "failed"),
        (f'So.\n{{"arguments": {ARGUMENTS}, "name": "write_file"}}', "failed"),
        (f"```json\n{AS_JSON}\n```", "failed"),
        (f"<tool_call>{AS_JSON[:-3]}", "failed"),
        (f"<tool_call>{AS_JSON}</tool_call>\nI have made it.", "failed"),
        ('[write_file(path="made", content="x")]', "failed"),
    ],
)
def test_a_doubtful_call_is_not_run_and_both_are_told(rig, project, text, status):
    rig.server.otherwise = text
    assert "was not run" in rig.do("Go.")
    assert "was not run" in rig.sent.last
    assert not (project / "made").exists()
    assert rig.of(events.Done)[-1].status == status


@pytest.mark.parametrize("text", ["Qwen writes `<tool_call>` tags.", '{"name": "ann", "arguments": {}}'])
def test_an_answer_that_is_no_call_stands(rig, text):
    assert rig.turn(text) == text
    assert len(rig.server.requests) == 1


def test_a_name_that_is_no_string_leaves_a_session_that_resumes(start):
    rig = start()
    rig.turn([chunk("tool_calls", tool_calls=[{"id": 7, "function": {"name": 5, "arguments": "{}"}}])])
    assert "no tool" in rig.sent.last
    rig.close()
    assert start(resume=True).do("Again.") == "Done."


NONSENSE = st.sampled_from(
    [None, 5, -1, 10**30, float("nan"), True, "", "\ud83d", "error", [], [5], [{}], {}, {"a": []}]
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


@settings(max_examples=250)
@pytest.mark.parametrize("format", [Chat, Messages, Responses])
@given(st.text(min_size=1).map("A{}.".format), st.integers(1, 5), st.data())
def test_a_stream_comes_back_whole_and_a_spoilt_one_is_refused_or_can_be_stored(format, text, pieces, data):
    def read(stream):
        model = format("kind:name", Endpoint("name", "http://127.0.0.1"))
        reader = model.reader(lambda *_: None)
        for event in stream:
            reader.add(event)
        return model._tidied(reader.reply(), Request("", ()))

    mock, arguments = FORMATS[format.path.removeprefix("/v1")], json.dumps({"text": text})
    seen = Seen({}, [], {})
    seen.blocks = FORMATS["/chat/completions"].blocks({"messages": []})
    stream = list(mock.events(Say(text, thinking="Hm", pieces=pieces), [("c", "note", arguments)], seen, 0, 9))
    reply = read(copy.deepcopy(stream))
    assert (reply.text, reply.reasoning, json.loads(reply.calls[0].arguments)) == (text, "Hm", {"text": text})
    for _ in range(2):
        holder, key = data.draw(st.sampled_from(list(places(stream))))
        holder[key] = copy.deepcopy(data.draw(NONSENSE))
    with contextlib.suppress(*MALFORMED, faults.ProviderError, faults.Reported):
        reply, stream = read(stream), None
    if stream is None:
        change = Added(Unit.replying(reply, 1))
        assert codec.Reader((), str).read("Added", codec.pack(change)) == change


def test_new_tools_wait_for_the_end_of_a_train_of_thought(start, server):
    rig = start(model="anthropic:claude-opus-5")
    server.pages["/page"] = 200, {"Content-Type": "text/plain"}, b"The page."
    rig.turn(Say("", [("enable_tools", {"group": "web"})], "My plan."), call("open_url", url=f"{server.root}/page"))
    assert "The page." in rig.sent.last
    assert '"name": "open_url"' in rig.sent.text
    assert rig.sent.extends(server.requests[1])
    assert "My plan." in rig.sent.text
    assert not server.refusals
    rig.do("/clean")  # tools that a result has described wait for a repack
    rig.do("Thanks.")
    assert "open_url" in rig.sent.tools
    assert not server.refusals


def test_a_model_that_cannot_call_an_unlisted_tool_asks_again(start, server, project):
    write(project / "a", "")
    rig = start(model="anthropic:claude-opus-5")
    rig.turn(*[Say("", [("enable_tools", {"group": "web"})], "My plan.")] * 2)
    assert "open_url" in rig.sent.tools
    assert "My plan." not in rig.sent.text
    assert not server.refusals
