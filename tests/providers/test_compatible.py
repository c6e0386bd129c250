"""What gateways, strict servers and local ones each need of Chat Completions."""

import json
import re

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.providers import catalogue
from tests.loopback import Fail, Say, call
from tests.loopback.script import chunk, fragment
from tests.rig import write


def marks(seen):
    return json.dumps(seen.body).count("cache_control")


@pytest.mark.parametrize("model", ["compat:claude-sonnet-5-6", "openrouter:anthropic/claude-x", "openai:us.claude-x"])
def test_claude_is_cached_through_a_gateway(start, server, project, model):
    write(project / "a", "a")
    rig = start(model=model, repack="always")
    rig.turn(call("open_file", path="a"), call("run_command", command="true"))
    messages = rig.sent.body.get("messages") or rig.sent.body["input"]
    assert "cache_control" in str(messages[0])
    assert "cache_control" in str(messages[-1])
    assert 3 <= marks(rig.sent) <= 4
    assert all(isinstance(each["content"], str) for each in messages if each.get("role") == "tool")
    assert rig.session.models.model.cache_seconds == 300
    assert "costs in full" in rig.turn(Fail(400, "cache_control: Extra inputs are not permitted"))
    assert marks(rig.sent) == 0


def test_an_alias_gets_its_caching_window_and_price_from_the_reply(rig):
    usage = {"usage": {"prompt_tokens": 10**6}, "model": "claude-sonnet-5-6"}
    rig.turn([chunk("tool_calls", tool_calls=[fragment("a")]) | usage])
    assert [marks(seen) for seen in rig.server.requests] == [0, 2]
    assert rig.of(events.Measured)[0].cost_usd == 2
    assert rig.state.setup.limits.window == 10**6


def test_the_long_cache_is_asked_for_and_paid_for(start, home):
    write(home / "config.toml", '[models."anthropic:claude-sonnet-5-6"]\nlong_cache = true')
    rig = start(format="messages")
    rig.do("Hello.")
    assert rig.sent.body["system"][0]["cache_control"]["ttl"] == "1h"
    assert rig.session.models.model.cache_seconds == 3_600
    assert rig.state.ledger.cost * 1e6 == pytest.approx(rig.sent.tokens * 4 + 2 * 10)


def test_only_known_fields_go_back_and_those_only_while_they_are_taken(rig):
    rig.turn([chunk("tool_calls", channel="analysis", reasoning="Hm", tool_calls=[fragment("a", token_id=3)])])
    assert not re.search("channel|token_id", str(rig.sent.body))
    assert rig.sent.body["messages"][-2]["reasoning"] == "Hm"
    assert rig.turn(Fail(400, "property 'reasoning' is unsupported")) == "Done."
    assert "Hm" not in str(rig.sent.body)


def like_mistral(seen):
    messages = seen.body["messages"]
    if "tool user" in " ".join(message["role"] for message in messages):
        return Fail(400, "Unexpected role 'user' after role 'tool'")
    odd = [m for m in messages if not re.fullmatch("[a-zA-Z0-9]{9}", m.get("tool_call_id", "a" * 9))]
    return odd and Fail(400, "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9.")


def like_kimi(seen):
    bare = [m for m in seen.body["messages"] if m.get("tool_calls") and not m.get("reasoning_content")]
    return bare and Fail(400, "thinking is enabled but reasoning_content is missing in assistant tool call message")


def like_gemini(seen):
    calls = [m["tool_calls"][0] for m in seen.body["messages"] if m.get("tool_calls")]
    return any("extra_content" not in each for each in calls) and Fail(400, "missing a thought_signature")


def like_openai(seen):
    calls = [each for m in seen.body["messages"] for each in m.get("tool_calls", ())]
    return any(len(c["id"]) > 40 or " " in c["function"]["name"] for c in calls) and Fail(400, "string too long")


@pytest.mark.parametrize(
    ("name", "rule", "refusals"),
    [
        ("devstral-small", like_mistral, 0),
        ("alias", like_mistral, 2),
        ("kimi-k3", like_kimi, 0),
        ("alias", like_kimi, 1),
        ("models/gemini-3-pro", like_gemini, 0),
        ("google/gemini-3-pro", like_gemini, 0),
        ("alias", like_openai, 0),
    ],
)
def test_a_strict_server_takes_another_models_history(rig, server, name, rule, refusals):
    calls = [fragment("a", id="x" * 70), {"id": "b", "function": {"name": "no such", "arguments": "{}"}}]
    rig.turn([chunk("tool_calls", tool_calls=calls)], Fail(401))
    rig.do(f"/model compat:{name}")
    server.rules.append(rule)
    assert rig.do("Again.").endswith("Done.")
    assert len(server.requests) == 3 + refusals
    assert not server.refusals


def test_lm_studio_gives_the_loaded_window_once_it_has_one_and_costs_nothing(start, server):
    model = {"key": "openai/gpt-oss-20b", "max_context_length": 131_072, "loaded_instances": []}
    server.pages["/api/v1/models"] = lambda _: {"models": [model]}
    loaded = {"id": "openai/gpt-oss-20b", "config": {"context_length": 8_192}}
    rig = start(model="compat:openai/gpt-oss-20b")
    rig.turn(lambda seen: model["loaded_instances"].append(loaded) or call("run_command", command="true"))
    assert rig.state.setup.limits.window == 8_192
    assert rig.state.ledger.cost is None


def test_a_llama_router_is_asked_about_the_model(start, server):
    sizes = iter([0, 4_096 * 3])
    server.pages["/props"] = lambda _: {"default_generation_settings": {"n_ctx": next(sizes)}}
    rig = start(model="compat:a/b")
    rig.do("Hello.")
    assert rig.state.setup.limits.window == 12_288
    assert "/props?model=a%2Fb" in server.asked


@pytest.mark.parametrize("field", ["context_length", "context_window", "max_context_length"])
def test_a_listed_window_is_found_under_a_suffix(start, server, field):
    server.pages["/v1/models"] = {"data": [{"id": "a/b", field: 50_000}]}
    rig = start(model="compat:a/b:nitro")
    rig.turn(Say("Hi."))
    assert rig.state.setup.limits.window == 50_000


@pytest.mark.parametrize(
    ("name", "provider", "url"),
    [
        ("anthropic.claude-sonnet-5-6", "aws", ""),
        ("openai.gpt-6-astra", "aws", ""),
        ("bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", "", "http://gateway/"),
        ("claude-haiku-4-5@20251001", "google", ""),
        ("models/gemini-3.1-pro-preview", "google", ""),
        ("mistral-large-latest", "mistral", ""),
        ("openai/gpt-oss-120b", "", "https://api.groq.com/"),
    ],
)
def test_the_catalogue_knows_a_model_by_the_names_that_clouds_give_it(name, provider, url):
    listing = catalogue.look_up([name], provider, url)
    assert listing.window >= 128_000
    assert listing.prices[0].input > 0
