"""What each kind of refusal leads to. The wordings are real servers'."""

import json
import struct

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.providers import faults
from paneldeck.workspace.providers.error_classification import classify_error
from tests.loopback import Fail, Say, call
from tests.rig import numbered, write

NGINX = 413, {"Content-Type": "text/html"}, b"<html><head><title>413 Request Entity Too Large</title></head></html>"
TPM = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested {}, please reduce your size."


def png(side, filler=b""):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, 9) + b"\x08\x02\0\0\0crc!" + filler


def images_in(seen):
    return json.dumps(seen.body).count("data:image")


def sorted_as(status, body, headers=None):
    return classify_error(status, body, headers or {}, "server", "KEY")


def test_a_limit_in_bytes_drops_the_largest_image_and_keeps_the_window(start, server, project):
    (project / "big.png").write_bytes(png(9, bytes(900_000))), (project / "small.png").write_bytes(png(9))
    server.rules.append(lambda seen: int(seen.headers["content-length"]) > 10**6 and NGINX)
    rig = start(window=200_000)
    assert rig.turn(call("open_file", path="small.png"), call("open_file", path="big.png"), "Seen.").endswith("Seen.")
    assert images_in(rig.sent) == 1
    assert "413 Request Entity Too Large" in rig.sent.last
    assert "1 of the" in rig.notices
    assert rig.state.setup.limits.window == 200_000


def test_a_limit_in_bytes_on_text_says_what_to_do(start, server):
    server.otherwise, rig = NGINX, start(window=200_000)
    assert "/set budget" in rig.do("Hello.")
    assert rig.state.setup.learnt == {}


def test_an_allowance_that_counts_the_cap_lowers_it_or_else_is_explained(start, server):
    def allowance(seen):
        return (wanted := seen.tokens + seen.body["max_tokens"]) > 8_000 and Fail(413, TPM.format(wanted), "tokens")

    server.rules.append(allowance)
    rig = start(window=131_072)
    assert rig.do("Hello.") == "Done."
    assert rig.sent.body["max_tokens"] > 4_000
    assert "--budget 8000" in rig.do("word " * 6_000)
    assert rig.state.setup.learnt == {}


@pytest.mark.parametrize("format", ["chat", "messages"])
def test_an_output_cap_is_taken_up(start, server, format):
    words = "`max_tokens` must be less than or equal to `8192`, the maximum is less than the `context_window`"
    server.rules.append(lambda seen: seen.body["max_tokens"] > 8_192 and Fail(400, words))
    rig = start(window=131_072, format=format)
    assert rig.do("One.") == rig.do("Two.") == "Done."
    assert len(server.requests) == 3
    assert not rig.state.setup.learnt


def test_an_overflow_that_no_smaller_request_cures_teaches_nothing(start, server):
    rig = start(window=200_000)
    server.otherwise = Fail(400, "Your input exceeds the context window of this model.")
    assert "left as it was" in rig.do("Hello.")
    assert rig.state.setup.limits.window == 200_000


@pytest.mark.parametrize("how", ["flag", "config", "neither"])
def test_a_learnt_window_gives_way(start, server, project, home, how):
    write(project / "a", numbered("a", 900))
    write(home / "config.toml", "window = 64000")
    server.window, rig = 8_000, start()
    rig.tool("open_file", path="a", start_line=1, end_line=900)
    assert rig.state.setup.limits.window == 8_000
    rig.close()
    server.window = 64_000
    write(home / "config.toml", f"window = {64_000 - (how == 'config')}")
    rig = start(resume=True, **({"window": 64_000} if how == "flag" else {}))
    assert ("--window replaces it" if how == "neither" else "Done.") in rig.do("word " * 20_000)


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        ("Please reduce the length of the messages or completion", None),
        ("Your request exceeded model token limit: 262144 (requested: 291351)", 262_144),
        ("Prompt too long", None),
        ("Prompt exceeds max length", None),
        ("Range of input length should be [1, 129024]", 129_024),
        ("prompt token count of 130000 exceeds the limit of 128000", 128_000),
        ("Input length 300 exceeds the maximum allowed input length of 200 tokens.", 200),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        ("The model is loaded with context length of only 8192 tokens, which is not enough.", 8_192),
        ("tokens to keep from the initial prompt is greater than the context length", None),
        ("invalid params, context window exceeds limit", None),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8_192),
        ("'max_tokens' is too large: 32000. This model's maximum context length is 8192 tokens", 8_192),
        ("Request body too large for gpt-4o model. Max size: 8000 tokens.", 8_000),
        ({"code": "context_length_exceeded"}, None),
    ],
)
def test_overflows(words, limit):
    assert isinstance(fault := sorted_as(400, words), faults.Overflow)
    assert fault.limit == limit


def gemini(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"@type": "RetryInfo", "retryDelay": "45s"}]
    return [{"error": {"code": 429, "message": "You exceeded your current quota", "details": details}}]


@pytest.mark.parametrize(
    ("status", "body", "wait"),
    [
        (429, gemini("GenerateRequestsPerMinutePerProject"), 45),
        (200, {"code": "rate_limit_exceeded", "message": "Please try again in 1m3.5s."}, 63.5),
        (200, {"type": "too_many_requests", "code": "no_capacity"}, None),
        (503, "ThrottlingException: Too many tokens, please wait before trying again.", None),
        (400, "Too many tokens, please wait before trying again.", None),
        (200, {"message": "something new"}, None),
        (400, {"error": {"code": "tool_use_failed"}}, 0),
        (200, {"error": {"type": "invalid_request_error", "code": "tool_use_failed"}}, 0),
    ],
)
def test_what_passes(status, body, wait):
    assert isinstance(fault := sorted_as(status, body), faults.Retryable)
    assert fault.wait == wait


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (429, gemini("GenerateRequestsPerDayPerProject"), "today's quota"),
        (429, {"error": {"type": "exceeded_current_quota_error"}}, "no quota"),
        (429, TPM.format(9_000), "over your allowance"),
        (
            400,
            {"error": {"message": "Provider returned error", "metadata": {"raw": '{"message": "Why"}'}}},
            "error: Why",
        ),
        (403, "not in your region", "denied access"),
        (400, "API key not valid", "refused the key"),
        (400, "the context window setting is unknown", "refused the request"),
    ],
)
def test_what_lasts(status, body, words):
    fault = sorted_as(status, body, {"request-id": "req_1"})
    assert not isinstance(fault, faults.Retryable | faults.Overflow)
    assert words in str(fault)
    assert "req_1" in str(fault)


def test_a_rate_limit_with_no_wait_gets_the_longer_backoff(rig):
    rig.server.will(Fail(429))
    rig.submit("Hello.")
    rig.until(lambda: rig.of(events.Retrying))
    rig.interrupt()
    assert rig.of(events.Retrying)[0].seconds >= 1.6  # 2, 4, 8, 16, 30 and 30 seconds outlast a minute


@pytest.mark.parametrize("order", [("good", "bad"), ("bad", "good")])
def test_one_bad_image_is_left_out_alone(rig, project, order):
    (project / "good.png").write_bytes(png(9, bytes(500))), (project / "bad.jpg").write_bytes(b"\xff\xd8\xff")
    rig.server.rules.append(lambda seen: "data:image/jpeg" in str(seen.body) and Fail(400, "Could not process image"))
    rig.turn(Say(calls=[("open_file", {"path": {"good": "good.png", "bad": "bad.jpg"}[name]}) for name in order]))
    assert "data:image/png" in str(rig.sent.body)
    assert images_in(rig.sent) == 1
    assert "not take images" not in rig.notices


def test_images_are_not_blamed_for_another_refusal(rig, project):
    (project / "a.png").write_bytes(png(9))
    assert "Provisioned" in rig.turn(call("open_file", path="a.png"), Fail(400, "Provisioned throughput is needed"))
    rig.do("Again.")
    assert images_in(rig.sent) == 1
    assert rig.turn(Fail(404, "No endpoints found that support image input")).endswith("Done.")
    assert images_in(rig.sent) == 0


def test_an_image_that_no_provider_takes_is_refused_on_opening(rig, project):
    (project / "tall.png").write_bytes(png(9_000)), (project / "sound.webp").write_bytes(b"RIFF0000WAVE")
    assert "9,000 by 9 pixels" in rig.tool("open_file", path="tall.png")
    assert "is not a PNG" in rig.tool("open_file", path="sound.webp")


def test_effort_is_clamped_to_what_the_model_lists(start, server):
    levels = {level: {"supported": level != "xhigh"} for level in ("low", "medium", "high", "xhigh", "max")}
    kinds = {"adaptive": {"supported": False}, "enabled": {"supported": True}}
    abilities = {"effort": levels, "thinking": {"types": kinds}}
    server.pages["/v1/models/claude-sonnet-5-6"] = {"max_tokens": 128_000, "capabilities": abilities}
    rig = start(format="messages", effort="xhigh")
    assert "so high is used" in rig.turn(call("run_command", command="true"))
    first = server.requests[0].body
    assert (first["output_config"], first["max_tokens"]) == ({"effort": "high"}, 128_000)
    assert first["thinking"]["type"] == "enabled"
    assert first["tools"][0]["eager_input_streaming"]
    assert "thinking" not in rig.sent.body  # this tool round began without any


def test_a_refused_level_gives_way_to_the_next(start, server):
    server.rules.append(lambda s: s.body["reasoning_effort"] == "minimal" and Fail(400, "invalid reasoning value"))
    assert "so low is used" in start(effort="minimal").do("Hello.")


def test_max_output_raises_the_cap_as_far_as_the_window_allows(start, server, home):
    write(home / "config.toml", '[models."compat:scripted"]\nmax_output = 128000')
    server.rules.append(lambda seen: "max_tokens" in seen.body and Fail(400, "'max_tokens' is not supported"))
    start(window=1_000_000).do("Hello.")
    assert server.requests[-1].body["max_completion_tokens"] == 128_000
    start(window=100_000).do("Hello.")
    assert 90_000 < server.requests[-1].body["max_completion_tokens"] < 100_000 - server.requests[-1].tokens


def test_a_server_without_responses_points_to_compat(start):
    assert "compat:gpt-6.2-sol" in start(format="responses").turn(Fail(404))
