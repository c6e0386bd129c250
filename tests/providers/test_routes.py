"""Addresses, keys and headers: the same as the SDKs send, and only to the server that they are for."""

import asyncio
import contextlib

import anthropic
import httpx2
import openai
import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.commands import first_run
from paneldeck.workspace.config.keys import StoredKeys
from paneldeck.workspace.config.settings import KINDS, Settings
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.providers.access import Access
from paneldeck.workspace.providers.routes import ROUTES
from tests.loopback import Fail, Server
from tests.rig import free_port, stored_text, write

KEY = "plainkey0123456789"
ANTHROPIC = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a\nX-Site: b"}
OPENAI = {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "o", "OPENAI_PROJECT_ID": "p", "OPENAI_CUSTOM_HEADERS": "X-Team: a"}
BEDROCK = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "eu-west-1"}
VERTEX = {"CLOUDSDK_AUTH_ACCESS_TOKEN": KEY, "ANTHROPIC_VERTEX_PROJECT_ID": "p"}
IN_ANY_REQUEST = ("host", "accept", "connection", "content-", "user-agent", "x-stainless")


def model_for(home, spec, url=None):
    return Access(StoredKeys(home), lambda key: None).model(spec, url, Settings(), None, None)


def bedrock(**options):
    return openai.OpenAI(provider=openai.providers.bedrock(endpoint="mantle"), **options)


def vertex(**options):
    return anthropic.AnthropicVertex(access_token=KEY, **options)


@pytest.mark.parametrize(
    ("spec", "variables", "client"),
    [
        ("anthropic:claude-x", ANTHROPIC, anthropic.Anthropic),
        (
            "anthropic:claude-x",
            {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": "https://g.test/a"},
            anthropic.Anthropic,
        ),
        ("openai:gpt-x", OPENAI, openai.OpenAI),
        ("bedrock:anthropic.claude-x", BEDROCK, anthropic.AnthropicBedrockMantle),
        ("bedrock:openai.gpt-x", BEDROCK, bedrock),
        (
            "foundry:claude-x",
            {"ANTHROPIC_FOUNDRY_API_KEY": KEY, "ANTHROPIC_FOUNDRY_RESOURCE": "r"},
            anthropic.AnthropicFoundry,
        ),
        *(
            ("vertex:claude-x@1", VERTEX | {"CLOUD_ML_REGION": region}, vertex)
            for region in ("global", "eu", "us-east5")
        ),
    ],
)
def test_our_address_and_headers_are_the_sdks(home, setenv, spec, variables, client):
    """The SDK's request is caught before it leaves."""
    setenv(**variables)
    caught, name = [], spec.partition(":")[2]
    catcher = httpx2.MockTransport(lambda request: caught.append(request) or httpx2.Response(400))
    sdk = client(http_client=httpx2.Client(transport=catcher, trust_env=False))
    with contextlib.suppress(anthropic.BadRequestError, openai.BadRequestError):
        if "claude" in spec:
            sdk.messages.create(model=name, max_tokens=9, messages=[], stream=True)
        else:
            sdk.responses.create(model=name, input="", stream=True)
    model = model_for(home, spec)
    path, body = model.target(Request("", ()))
    url = model.endpoint.address(path)
    headers = model.headers | asyncio.run(model.endpoint.key.headers("POST", url, b"")) | model.endpoint.headers
    assert httpx2.URL(url) == caught[0].url
    assert headers == {k: v for k, v in caught[0].headers.items() if not k.startswith(IN_ANY_REQUEST)}
    assert all(
        (f'"{field}"'.encode() in caught[0].content) == (field in body) for field in ("model", "anthropic_version")
    )


@pytest.mark.parametrize(
    ("spec", "given", "address"),
    [
        ("azure:d", "https://r.test/openai/responses?api-version=1", "https://r.test/openai/v1/responses"),
        ("azure:d", "https://r.test/openai/deployments/x/", "https://r.test/openai/v1/responses"),
        ("azure:d", "https://openai.test", "https://openai.test/openai/v1/responses"),
        ("compat:m", "https://g.test/v1/?team=a", "https://g.test/v1/chat/completions?team=a"),
        ("compat:m", "https://g.test/v1/chat/completions", "https://g.test/v1/chat/completions"),
        ("lmstudio:m", "http://g.test:1", "http://g.test:1/v1/chat/completions"),
        (
            "vertex:gemini-3",
            "https://g.test/v1/projects/p/locations/l",
            "https://g.test/v1/projects/p/locations/l/endpoints/openapi/chat/completions",
        ),
    ],
)
def test_an_address_as_people_paste_it(home, setenv, spec, given, address):
    setenv(PANELDECK_API_KEY=KEY)
    model = model_for(home, spec, given)
    assert model.endpoint.address(model.path) == address


@pytest.mark.parametrize("kind", [kind for kind, route in ROUTES.items() if route.usual])
def test_each_key_alone_chooses_a_model_that_works_with_it(start, server, setenv, kind):
    setenv(AWS_REGION="r", ANTHROPIC_FOUNDRY_RESOURCE="r", GOOGLE_CLOUD_PROJECT="p", **{ROUTES[kind].keys[0]: KEY})
    assert start(model=None, base_url=None).session.models.model.spec.endswith(f":{ROUTES[kind].usual}")
    rig = start(model=f"{kind}:{ROUTES[kind].usual}")
    assert rig.do("Hello.") == "Done."
    assert KEY in str(rig.sent.headers)
    assert rig.state.ledger.cost
    assert rig.state.setup.limits.window >= 128_000
    assert tuple(ROUTES) == KINDS


def test_bedrock_is_signed_for_without_a_key(start, setenv):
    setenv(AWS_ACCESS_KEY_ID="id", AWS_SECRET_ACCESS_KEY="secret", AWS_REGION="eu-west-1")
    rig = start(model="bedrock:anthropic.claude-sonnet-5")
    assert rig.do("Hello.") == "Done."
    assert "/eu-west-1/bedrock-mantle/aws4_request" in rig.sent.headers["authorization"]


def test_variables_for_one_server_never_reach_another(start, setenv):
    setenv(**OPENAI, GROQ_API_KEY=KEY, ANTHROPIC_BASE_URL="https://g.test", ANTHROPIC_AUTH_TOKEN=KEY)
    setenv(ANTHROPIC_CUSTOM_HEADERS="X-Team: a")
    for format in ("chat", "messages"):
        (rig := start(format=format)).do("Hello.")
        assert not {"authorization", "x-team", "openai-organization"} & rig.sent.headers.keys()


def test_a_models_headers_go_to_its_own_server_and_follow_no_redirect(start, server, home, setenv):
    setenv(GATE=KEY)
    config = f'base_url = "{server.url}"\napi_key_env = "GATE"\nheaders = {{ X-Gate-Key = "${{GATE}}" }}'
    write(home / "config.toml", f'[models."compat:scripted"]\n{config}')
    with Server() as other:
        assert start().turn((307, {"Location": f"{other.url}/chat/completions"}, b"")) == "Done."
        start(base_url=other.url).do("Hello.")
    assert server.requests[0].headers["x-gate-key"] == KEY
    assert len(other.requests) == 2
    assert all(KEY not in str(seen.headers) for seen in other.requests)


def test_a_key_command_is_run_again_when_its_key_is_refused_and_waits_for_trust(start, server, home, project):
    command = f"echo x >> runs; echo {KEY}$(wc -l < runs | tr -d ' ')"
    write(project / ".paneldeck/config.toml", f'[models."compat:scripted"]\napi_key_command = "{command}"')
    rig = start()
    rig.do("Hello.")
    assert not (home / "runs").exists()
    rig.do("/trust")
    rig.turn(Fail(401))
    rig.do(f"It was {KEY}2.")
    assert [seen.headers.get("authorization", " ")[-1] for seen in server.requests] == [" ", "1", "2", "2"]
    assert KEY + "2" not in stored_text()


def test_a_key_command_that_fails_says_why(start, home):
    write(home / "config.toml", '[models."compat:scripted"]\napi_key_command = "echo Log in first >&2; exit 3"')
    assert "status 3: Log in first" in start().do("Hello.")


def test_a_pasted_key_is_checked_and_kept_for_that_server_alone(start, server, home):
    server.rules.append(lambda seen: KEY not in seen.headers.get("authorization", "") and Fail(401))
    rig = start(model="none")
    rig.answers.extend(["wrong", f" {KEY}\n"])
    assert "not stored" in rig.do(f"/login groq {server.url}")
    assert not (home / "credentials.json").exists()
    assert "Model: groq:" in rig.do(f"/login groq {server.url}")
    assert len(server.requests) == 2
    rig.answers.append(f"{KEY}-other")
    server.will(Fail(404))
    assert "not stored" in rig.do("/login groq")
    assert "other" not in (home / "credentials.json").read_text()
    assert (home / "credentials.json").stat().st_mode & 0o777 == 0o600
    assert start().tool("run_command", command=f"cat {home}/credentials.json").count(KEY) == 0
    assert KEY not in stored_text() + repr(rig.events) + rig.do(f"/login {KEY}")
    with pytest.raises(Problem, match="GROQ_API_KEY"):
        model_for(home, "groq:m")


def test_a_key_goes_into_the_keyring_where_there_is_one(home):
    import keyring.backend

    class Ring(keyring.backend.KeyringBackend):
        priority, held = -1, {}

        def get_password(self, service, name):
            return self.held.get(name)

        def set_password(self, service, name, password):
            self.held[name] = password

    before = keyring.get_keyring()
    keyring.set_keyring(Ring())
    try:
        assert StoredKeys(home).put("https://api.groq.com", KEY) == "the keyring"
        assert model_for(home, "groq:m").endpoint.key.value == KEY
    finally:
        keyring.set_keyring(before)
    assert KEY not in (home / "credentials.json").read_text()


def test_the_first_run_says_why_a_server_lists_no_models_and_takes_a_key_if_it_wants_one(start, server):
    rig = start(model=None, base_url=None)
    rig.answers.extend([first_run.URL, f"http://127.0.0.1:{free_port()}/v1"])
    rig.run(first_run.welcome(rig.session))
    assert "Cannot list its models. Cannot reach" in rig.notices
    server.pages["/v1/models"] = 401, {}, b'{"error": "Who are you?"}'
    rig.answers.extend([first_run.URL, server.url, "tiny", KEY])
    rig.run(first_run.welcome(rig.session))
    assert "Who are you?" in rig.notices
    assert start(model=None, base_url=None).do("Hello.") == "Done."
    assert server.requests[-1].headers["authorization"] == f"Bearer {KEY}"


def test_the_first_run_takes_a_key_and_the_next_needs_no_question(start, server, setenv):
    setenv(ANTHROPIC_BASE_URL=server.root)
    rig = start(model=None, base_url=None)
    rig.answers.extend([first_run.LOGIN, "Anthropic", KEY])
    rig.run(first_run.welcome(rig.session))
    assert start(model=None, base_url=None).do("Hello.") == "Done."
    assert KEY in rig.sent.headers["authorization"]


def test_the_list_of_models_has_windows_and_prices(rig, server, setenv):
    setenv(ANTHROPIC_API_KEY=KEY)
    pricing = {"prompt": "0.000003", "completion": "0.000015"}
    server.pages["/v1/models"] = {"data": [{"id": "big", "context_length": 64_000, "pricing": pricing}, 5]}
    rig.do("/model")
    options = {" ".join(option.split()): option for option in rig.questions[0][1]}
    assert "anthropic:claude-opus-5-6 1M $4 in, $20 out" in options
    rig.answers.extend(["big", options["compat:big 64k $3 in, $15 out"]])
    assert "compat:big; window 64,000" in rig.do("/model")
    assert len(rig.questions[-2][1]) == 1


def test_an_unset_keys_name_holds_no_advice(home):
    key = model_for(home, "compat:m", "http://127.0.0.1/v1").endpoint.key
    assert key.name == "PANELDECK_API_KEY"
    assert "/login" in key.advice
