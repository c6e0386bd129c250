"""One conformance suite for the three wire formats, then what is particular to each."""

import base64
import statistics
import sysconfig
from pathlib import Path

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.providers.error_classification import classify_error
from paneldeck.workspace.providers.faults import Overflow
from tests.loopback import Break, Fail, Say, call
from tests.loopback.script import chunk, fragment
from tests.rig import MODELS, numbered, stored_text, write

every_format = pytest.mark.parametrize("format", list(MODELS))
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 400
NOW = {"retry-after": "0"}


def counting():
    return call("run_command", command="echo ran >> log")


@every_format
def test_text_reasoning_and_parallel_calls_stream_and_are_sent_back(start, server, format):
    rig = start(model="anthropic:claude-opus-5") if format == "messages" else start(format=format)  # it has summaries
    calls = [("run_command", {"command": f"echo {word}"}) for word in ("one", "日本語")]
    assert rig.turn(Say("Let me see.", calls, "Pondering.", pieces=4), "All done.") == "Let me see.\nAll done."
    assert len(rig.of(events.Delta)) > 4
    assert rig.of(events.Replied)[0].reasoning == "Pondering."
    assert [block.text for block in rig.sent.blocks if block.role == "tool"] == ["one\n[exit 0]", "日本語\n[exit 0]"]
    assert "Pondering." in str(rig.sent.body)
    assert rig.sent.cached == server.requests[0].tokens
    assert [(e.prompt_tokens, e.cached_tokens) for e in rig.of(events.Measured)] == [
        (s.tokens, s.cached) for s in server.requests
    ]


@every_format
def test_signed_reasoning_survives_a_resume_and_is_stripped_at_a_repack(start, server, project, format):
    write(project / "a", numbered("a", 50))
    rig = start(format=format)
    rig.turn(Say("", [("open_file", {"path": "a"})], "First thought."), Say("Read.", thinking="Second thought."))
    rig.close()
    rig = start(format=format, resume=True)
    rig.turn(Say("Yes.", thinking="Third thought."))
    assert rig.sent.extends(server.requests[-2])
    rig.do("/clean")
    rig.do("Again.")
    assert ("First thought." in str(rig.sent.body)) == (format == "chat")
    assert rig.sent.cached > 1_200
    assert not server.refusals


@every_format
def test_rate_limits_and_overload_are_retried(start, format):
    rig = start(format=format)
    assert rig.turn(Fail(429, headers=NOW), Fail(529, headers=NOW), "Through.") == "Through."
    assert [event.attempt for event in rig.of(events.Retrying)] == [1, 2]


@every_format
@pytest.mark.parametrize("how", ["cut", "stall", "error"])
def test_a_broken_stream_is_retried_without_running_a_call_twice(start, project, format, how):
    rig = start(format=format, timeout=3 if how == "stall" else 60)
    rig.turn(Break(counting(), how), counting())
    assert (project / "log").read_text() == "ran\n"
    assert rig.of(events.Retrying)


@every_format
@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (Fail(401, "bad key"), "refused the key"),
        (Fail(429, "no money", "insufficient_quota"), "no quota"),
        (Fail(404), "404"),
    ],
    ids=["key", "quota", "model"],
)
def test_key_and_quota_errors_are_one_line_and_not_retried(start, server, format, fail, words):
    told = start(format=format).turn(fail)
    assert words in told
    assert "\n" not in told
    assert len(server.requests) == 1


@every_format
@pytest.mark.parametrize("arguments", ['{"command": "echo ran >> log"}', '{"command": "echo ran >> lo'])
def test_a_call_cut_off_by_the_length_limit_is_never_run(start, server, project, format, arguments):
    rig = start(format=format)
    rig.turn(Say(calls=[("run_command", arguments)], stop="length"))
    assert not list(project.iterdir())
    assert "length limit" in rig.sent.last
    assert not server.refusals


@every_format
def test_missing_usage_stays_missing_and_the_estimate_drives_the_threshold(start, server, format):
    rig = start(format=format, threshold=6_000)
    server.otherwise = Say("Done.", usage=False)
    rig.turn(*(Say(calls=[("run_command", {"command": f"seq {n} 900"})], usage=False) for n in range(5)))
    assert {event.prompt_tokens for event in rig.of(events.Measured)} == {None}
    assert rig.state.ledger.last_input is None
    assert rig.state.ledger.cost is None
    assert rig.of(events.Repacked)[0].cause == "threshold"


@every_format
def test_an_empty_reply_a_refusal_and_a_lone_surrogate_leave_a_valid_history(start, server, format):
    rig = start(format=format)
    rig.turn(Say(thinking="Only thought."))
    assert "refusal" in rig.turn(Say("No \ud83d.", stop="refusal"))
    assert rig.do("And now \udc80?") == "Done."
    assert not server.refusals


@every_format
def test_images_reach_the_model_and_stay_out_of_the_estimate(start, project, format):
    (project / "shot.png").write_bytes(PNG)
    rig = start(format=format)
    rig.tool("open_file", path="shot.png")
    assert base64.b64encode(PNG).decode() in str(rig.sent.body)
    assert rig.rows()["P8"].tokens < 100
    assert "Images: 1 present" in rig.do("/stats")


def test_a_model_that_refuses_images_goes_on_without_them(rig, project):
    (project / "shot.png").write_bytes(PNG)
    rig.turn(call("open_file", path="shot.png"), Fail(400, "image input is not supported"))
    assert "cannot see images" in rig.sent.last
    assert "does not take images" in rig.notices


def test_the_model_can_be_switched_across_providers_in_mid_session(start, server):
    rig = start()
    for format in [*MODELS, "messages", "chat"]:
        rig.do(f"/model {MODELS[format]} {server.url}")
        told = rig.turn(Say("Step.", [("run_command", {"command": f"echo {format}"})], "Hm."))
        assert rig.sent.body["model"] == MODELS[format].partition(":")[2], told
    assert not server.refusals
    assert rig.sent.text.count("[exit 0]") == 5


def test_a_retry_can_be_cancelled(rig):
    rig.server.will(Fail(429, headers={"retry-after": "120"}))
    rig.submit("Hello.")
    rig.until(lambda: rig.of(events.Retrying))
    rig.interrupt()
    assert rig.of(events.Retrying)[0].seconds == 120
    assert rig.of(events.Done)[-1].status == "interrupted"


def test_retries_end(start):
    assert "Tried 3 times" in start(retries=2).turn(*[Fail(500, headers=NOW)] * 3)


def test_a_hundred_steps_on_anthropic_read_nine_tenths_from_the_cache(start, server, project):
    rig = start(format="messages")
    for turn in range(10):
        steps = []
        for n in range(turn * 10, turn * 10 + 10):
            write(project / f"f{n}", numbered(f"f{n}", 60))
            tool = ("open_file", {"path": f"f{n}"}) if n % 2 else ("run_command", {"command": f"cat f{n}"})
            steps.append(Say("Next.", [tool], "Thinking it over. " * 10))
        rig.turn(*steps)
    assert len(rig.of(events.Repacked)) >= 2
    assert not server.refusals
    assert sum(seen.cached for seen in server.requests) / sum(seen.tokens for seen in server.requests) >= 0.9


def test_reasoning_that_the_server_no_longer_accepts_never_reaches_the_person(start):
    rig = start(format="messages")
    rig.turn(Say("One.", thinking="Hm."))
    assert rig.turn(Fail(400, "messages.1.content.0: bound to a different conversation"), "Two.") == "Two."
    assert "Hm." not in rig.sent.text


@pytest.mark.parametrize(
    ("stop", "requests", "told"),
    [
        ("stop_sequence", 1, "Text."),
        ("pause_turn", 2, "Done."),
        ("model_context_window_exceeded", 1, "cut off"),
        ("schema_enforcement_failed", 2, "Done."),
    ],
)
def test_anthropics_other_stop_reasons(start, server, stop, requests, told):
    assert told in start(format="messages").turn(Say("Text.", stop=stop))
    assert len(server.requests) == requests


def test_effort_and_thinking_are_asked_for_and_dropped_where_refused(start):
    rig = start(format="messages", effort="high")
    rig.do("Hello.")
    assert rig.sent.body["output_config"] == {"effort": "high"}
    assert rig.sent.body["thinking"]["type"] == "adaptive"
    rig.do("/effort max")
    rig.turn(Fail(400, "adaptive thinking is not supported on this model"))
    assert rig.sent.body["thinking"] == {"type": "enabled", "budget_tokens": 48_000}
    rig.turn(Fail(400, "thinking.type.enabled is not supported on this model"))
    assert "thinking" not in rig.sent.body
    assert rig.sent.body["output_config"] == {"effort": "max"}


def test_azure_takes_a_deployment_and_keeps_one_cache_key(start, server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-0123456789")
    rig = start(model="azure:my-deployment", base_url=server.root)
    rig.turn(call("run_command", command="true"))
    assert rig.sent.body["model"] == "my-deployment"
    assert "azure-key" in rig.sent.headers["authorization"]
    assert {seen.body["prompt_cache_key"] for seen in server.requests} == {rig.session.conversation.journal.id}
    assert rig.state.setup.limits.window is None
    assert "window unknown" in rig.do("/stats")


def test_a_key_goes_only_to_its_provider_and_never_into_the_journal(start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "plainkey0123456789")
    rig = start()
    assert "KEY" not in rig.tool("run_command", command="env | grep OPENAI")
    rig.turn(Fail(401, f"Incorrect key {key}"), text=f"My key is {key}")
    assert key not in str(rig.sent.headers) + stored_text() + repr(rig.events)


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("a", id="1"), fragment("b", id="2")],
        [fragment("a", id="1", index=0), fragment("b", id="2", index=0)],
        [fragment("a"), fragment("b")],
        [fragment("a", id="1", index=0), fragment("b", id="1", index=1)],
        [fragment("a", index=0), {"index": 1, "function": {"name": "run_command", "arguments": {"command": "echo b"}}}],
        [
            {"index": 0, "function": {"name": "run_command", "arguments": ""}},
            fragment("a", index=0),
            fragment("b", index=1),
        ],
    ],
    ids=["no index", "index reused", "no ids", "id reused", "object", "name repeated"],
)
def test_the_ways_that_compatible_servers_stream_calls(rig, fragments):
    rig.turn([{"choices": []}, {"choices": None}, *(chunk(tool_calls=[each]) for each in fragments), chunk("stop")])
    assert [block.text for block in rig.sent.blocks if block.role == "tool"] == ["a\n[exit 0]", "b\n[exit 0]"]


def test_signatures_are_sent_back_as_received(rig):
    signature = {"google": {"thought_signature": "abc"}}
    details = [
        {"type": "reasoning.text", "text": "Hm", "index": 0},
        {"type": "reasoning.text", "signature": "s", "index": 0},
    ]
    rig.turn(
        [
            *(chunk(reasoning_details=[d]) for d in details),
            chunk("stop", tool_calls=[fragment("a", extra_content=signature)]),
        ]
    )
    said = rig.sent.body["messages"][-2]
    assert said["tool_calls"][0]["extra_content"] == signature
    assert said["reasoning_details"] == [{"type": "reasoning.text", "text": "Hm", "index": 0, "signature": "s"}]


@pytest.mark.parametrize(
    ("name", "needed"), [("deepseek-flash", "reasoning_content"), ("gemini-3-pro", "skip_thought_signature")]
)
def test_what_deepseek_and_gemini_insist_on(start, name, needed):
    rig = start()
    rig.tool("run_command", command="true")
    rig.do(f"/model compat:{name}")
    rig.do("Again.")
    assert needed in str(next(message for message in rig.sent.body["messages"] if "tool_calls" in message))


def test_the_window_comes_from_the_setting_the_config_the_server_then_the_catalogue(start, server, home):
    def window(**flags):
        rig = start(**flags)
        rig.do("Hello.")
        return rig.state.setup.limits.window

    assert window() is None
    assert window(model="compat:claude-haiku-4-5") == 200_000
    server.pages["/v1/models"] = {"data": [{"id": "claude-haiku-4-5", "max_model_len": 50_000}]}
    assert window(model="compat:claude-haiku-4-5") == 50_000
    write(home / "config.toml", '[models."compat:claude-haiku-4-5"]\ncontext_window = 40000\n')
    assert window(model="compat:claude-haiku-4-5") == 40_000
    assert window(model="compat:claude-haiku-4-5", window=30_000) == 30_000


@pytest.mark.parametrize(("window", "warned"), [(128_000, True), (32_000, False)])
def test_a_window_set_above_the_servers_own_is_pointed_out(start, server, window, warned):
    server.pages["/v1/models"] = {"data": [{"id": "scripted", "max_model_len": 32_000}]}
    assert ("server has only 32,000" in start(window=window).do("Hello.")) == warned


def test_cost_uses_cache_prices_and_tiers(start, server):
    rig = start(model="anthropic:claude-haiku-5-5", threshold=900_000)
    rig.do("Hello.")
    rig.do("word " * 80_000)
    first, second = server.requests
    costs = [event.cost_usd * 1e6 for event in rig.of(events.Measured)]
    assert costs[0] == pytest.approx(first.tokens * 0.125 + 2 * 0.5)
    assert costs[1] == pytest.approx(5 * ((second.tokens - second.cached) * 0.125 + second.cached * 0.01 + 2 * 0.5))


def test_ollama_is_asked_what_it_really_loaded(start, server):
    """Another client has left the same weights loaded, under another name and with a larger window."""
    loaded = {"name": "other:latest", "context_length": 32_768}
    server.pages["/api/generate"] = lambda body: loaded.update(context_length=4_096) or {}
    server.pages["/api/ps"] = lambda _: {"models": [{"name": "big:latest", "context_length": 99_000}, loaded]}
    server.pages["/api/show"] = lambda body: {
        "capabilities": ["completion"],
        "modelfile": f"# FROM {body['model']}\nFROM /blobs/{body['model'] == 'big:latest'}",
    }
    rig = start(model="ollama:tiny", base_url=server.root)
    rig.do("Hello.")
    assert rig.state.setup.limits.window == 4_096
    assert "takes no tools" in rig.notices


def test_a_server_that_silently_truncates_is_noticed(rig):
    rig.turn([chunk("stop", content="Hi"), {"usage": {"prompt_tokens": 2_048}}], text="word " * 9_000)
    assert "cut the prompt" in rig.notices
    assert rig.state.estimate > 9_000


@pytest.mark.parametrize(
    ("body", "limit", "used"),
    [
        ("prompt is too long: 210,000 tokens > 200000 maximum", 200_000, 210_000),
        ({"type": "exceed_context_size_error", "n_prompt_tokens": 9010, "n_ctx": 8192}, 8_192, 9_010),
        (
            "maximum context length is 4096 tokens. You requested 5000 (4000 in the messages, 1000 in the completion)",
            4_096,
            4_000,
        ),
        ("The input token count (1200) exceeds the maximum number of tokens allowed (1000)", 1_000, 1_200),
    ],
)
def test_an_overflow_gives_up_its_figures(body, limit, used):
    fault = classify_error(400, body, {}, "server", "KEY")
    assert isinstance(fault, Overflow)
    assert (fault.limit, fault.used) == (limit, used)


def read_mixed_source(rig, project):
    """Open Python, Markdown, TOML and JSON, and return the estimate's errors from the fourth request on."""
    library, checkout = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2]
    sources = [
        library / name for name in ("bisect.py", "shlex.py", "json/decoder.py", "colorsys.py", "queue.py", "token.py")
    ]
    sources[3:3] = [
        checkout / "pyproject.toml",
        checkout / "README.md",
        checkout / "workspace/providers/error_classification.py",
    ]
    for source in sources:
        write(project / source.name, source.read_text())
    rig.turn(*(call("open_file", path=source.name, end_line=90) for source in sources))
    rig.do("/clean")
    rig.do("And?")
    return [abs(event.estimated_tokens / event.prompt_tokens - 1) for event in rig.of(events.Measured)[3:]]


def test_the_estimate_is_close_to_what_the_provider_reports(rig, project):
    errors = read_mixed_source(rig, project)
    assert statistics.median(errors) <= 0.02
    assert max(errors) <= 0.08
