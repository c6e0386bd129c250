"""How each route is given the session's cache key, and where Ollama's cloud models have their window."""

import pytest

from paneldeck.workspace.providers import prompt_cache
from tests.loopback import Fail
from tests.rig import write


@pytest.mark.parametrize(
    ("model", "place"),
    [
        ("mistral:mistral-medium-latest", "prompt_cache_key"),
        ("compat:gpt-5.5", "prompt_cache_key"),
        ("xai:grok-4.7", "x-grok-conv-id"),
        ("openrouter:google/gemini-3.8-flash", "x-session-id"),
        ("groq:openai/gpt-oss-120b", None),
    ],
)
def test_the_cache_key_goes_where_the_route_takes_it(start, monkeypatch, model, place):
    monkeypatch.setenv("PANELDECK_API_KEY", "key-0123456789")
    rig = start(model=model)
    rig.do("Hello.")
    sent = rig.sent.body | rig.sent.headers
    places = [name for name, value in sent.items() if value == rig.session.conversation.cache_key]
    assert places == ([place] if place else [])


def test_a_providers_address_counts_as_its_route():
    assert prompt_cache.key_headers("compat:grok-4.7 api.x.ai", "k") == {"x-grok-conv-id": "k"}
    assert prompt_cache.takes_key_on_chat("compat:devstral api.mistral.ai")


@pytest.mark.parametrize("model", ["compat:gpt-5.5", "openai:gpt-6.2-sol"])
def test_a_refused_cache_key_is_left_out(start, server, model):
    server.rules.append(lambda seen: "prompt_cache_key" in seen.body and Fail(400, "Unknown field prompt_cache_key"))
    rig = start(model=model)
    assert rig.do("Hello.").endswith("Done.")
    assert "cache key" in rig.notices


@pytest.mark.parametrize(
    ("name", "more", "window"),
    [
        ("glm:cloud", {}, 200_000),
        ("glm:9b-cloud", {}, 200_000),
        ("alias", {"remote_host": "https://ollama.com"}, 200_000),
        ("glm:9b", {}, None),
    ],
)
def test_only_a_cloud_model_has_its_trained_window(start, server, name, more, window):
    facts = {"general.architecture": "glm", "glm.context_length": 200_000}
    server.pages["/api/show"] = {"model_info": facts, **more}
    rig = start(model=f"ollama:{name}")
    rig.do("Hello.")
    assert rig.state.setup.limits.window == window


def test_the_window_is_still_learnt_after_a_first_try_has_failed(start, server, home, tmp_path):
    key = tmp_path / "key"
    write(home / "config.toml", f'[models."compat:m"]\napi_key_command = "cat {key}"\n')
    server.pages["/v1/models"] = {"data": [{"id": "m", "max_model_len": 54_321}]}
    rig = start(model="compat:m")
    assert "The key command failed" in rig.do("Hello.")
    write(key, "key-0123456789")
    rig.do("Hello.")
    assert rig.state.setup.limits.window == 54_321
