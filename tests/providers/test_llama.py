"""Against llama.cpp's real server. The model is too small to code, so these assert on protocol, usage and cache."""

import asyncio
import hashlib
import json
import statistics
import urllib.error
import urllib.request
from dataclasses import replace

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.engine.request import Request
from paneldeck.workspace.engine.wire import Call, Definition, Message, Reply
from paneldeck.workspace.providers.chat import Chat
from paneldeck.workspace.providers.embedded import Embedded
from paneldeck.workspace.providers.faults import Overflow
from paneldeck.workspace.providers.messages import Messages
from paneldeck.workspace.providers.responses import Responses
from paneldeck.workspace.providers.transport import Endpoint
from tests.loopback import Say
from tests.loopback.script import chunk
from tests.providers.test_providers import read_mixed_source
from tests.rig import PANELDECK, eventually, write
from tests.terminal import Terminal

pytestmark = pytest.mark.xdist_group("llama")
ONLY_LS = {"type": "object", "properties": {"command": {"type": "string", "enum": ["ls"]}}, "required": ["command"]}
LISTING = Definition("run_command", "Run a shell command", ONLY_LS)


@pytest.fixture(scope="module")
def engine(gguf):
    model = Embedded("local:smol", Endpoint(str(gguf), ""), 8_192, None, None, lambda text: None)
    with asyncio.Runner() as runner:
        runner.run(model.prepare())
        yield model.endpoint
        runner.run(model.close())


def test_a_conversation_with_the_embedded_model(start, home, gguf):
    write(home / "config.toml", f'[models."local:{gguf}"]\nmax_output = 16\n')
    rig = start(model=f"local:{gguf}", base_url=None, window=4_096, approve="ask", max_steps=2)
    rig.do("Say hello.")
    rig.do("And again.")
    first, *_, last = rig.of(events.Measured)
    assert not rig.of(events.Failed)
    assert rig.of(events.Delta)
    assert all(event.estimated_tokens == event.prompt_tokens for event in (first, last))
    assert last.cached_tokens >= first.prompt_tokens * 0.9
    assert "own tokenizer" in rig.do("/stats")


def test_the_engine_wants_its_key(engine):
    assert engine.url.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{engine.url}/chat/completions", b"{}")


@pytest.mark.parametrize("format", [Chat, Messages, Responses])
def test_every_format_with_tools_in_its_history(engine, format):
    schema = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
    past = Message("assistant", "", reply=Reply(calls=(Call("c1", "run", '{"command": "ls"}'),)))
    messages = (
        Message("user", "List the files."),
        past,
        Message("tool", "a.py", call="c1"),
        Message("user", "Run git status"),
    )
    request = Request("Be brief.", messages, (Definition("run", "Run a shell command", schema),), 24, cache_key="key")

    async def converse():
        model = format(
            "test:smol", replace(engine, url=engine.url.removesuffix("/v1") if format is Messages else engine.url)
        )
        model.headers["connection"] = "close"
        reply = await model.complete(request, lambda *_: None)
        first = reply.usage
        results = tuple(Message("tool", "clean", call=call.id) for call in reply.calls)
        more = (Message("assistant", reply.text, reply=reply), *results, Message("user", "Thanks."))
        second = (await model.complete(replace(request, messages=messages + more), lambda *_: None)).usage
        assert reply.text or reply.calls
        assert 100 < first.input < second.input
        assert second.cached >= first.input * 0.9
        with pytest.raises(Overflow) as refused:
            await model.complete(replace(request, messages=(Message("user", "word " * 9_000),)), lambda *_: None)
        assert refused.value.limit == 8_192
        await model.close()

    asyncio.run(converse())


@pytest.mark.parametrize(
    ("kind", "format", "choice"),
    [("compat", Chat, "required"), ("anthropic", Messages, {"type": "any"}), ("openai", Responses, "required")],
    ids=["chat", "messages", "responses"],
)
def test_a_session_runs_a_call_that_the_real_server_streams(start, engine, monkeypatch, kind, format, choice):
    """So small a model can only copy, so the first request is swapped for examples of the one call it may make."""
    whole_body, examples = format.body, []
    for id in "abcd":
        reply = Reply(calls=(Call(id, "run_command", '{"command": "ls"}'),))
        examples += [Message("user", "Run ls."), Message("assistant", "", reply=reply), Message("tool", "a", call=id)]

    def body(model, request):
        if any(message.reply for message in request.messages):
            return whole_body(model, replace(request, tools=(LISTING,), max_output=8))
        forced = Request("Call the tool.", (*examples, Message("user", "Run ls.")), (LISTING,), 120)
        return {**whole_body(model, forced), "tool_choice": choice, "temperature": 0}

    monkeypatch.setattr(format, "body", body)
    monkeypatch.setenv("PANELDECK_API_KEY", engine.key.value)
    rig = start(model=f"{kind}:smol", base_url=engine.url, window=8_192, max_steps=2)
    rig.do("Run ls.")
    assert rig.of(events.Called)[0].arguments == {"command": "ls"}
    assert "[exit 0]" in rig.of(events.Returned)[0].text
    assert not rig.of(events.Failed)
    assert len(rig.of(events.Measured)) == 2


def test_without_the_tokenizer_the_calibrated_estimate_is_close_to_llamas_count(rig, project, engine):
    """The replies are scripted, and the usage in them is what llama.cpp counts for each request."""

    def counted(seen):
        headers = {"Authorization": f"Bearer {engine.key.value}", "Content-Type": "application/json"}
        asked = urllib.request.Request(
            f"{engine.url}/chat/completions/input_tokens", json.dumps(seen.body).encode(), headers
        )
        with urllib.request.urlopen(asked) as answer:
            return json.load(answer)["input_tokens"]

    scripted = rig.server.reply_to

    def with_real_usage(seen):
        say: Say = scripted(seen)
        calls = [{"id": f"c{len(seen.blocks)}", "function": {"name": n, "arguments": a}} for n, a in say.calls]
        return [chunk("stop", content=say.text, tool_calls=calls), {"usage": {"prompt_tokens": counted(seen)}}]

    rig.server.reply_to = with_real_usage
    errors = read_mixed_source(rig, project)
    assert statistics.median(errors) <= 0.02
    assert max(errors) <= 0.08


def test_a_download_asks_first_shows_progress_and_is_kept(project, server, gguf, monkeypatch):
    data = gguf.read_bytes()
    server.pages["/api/models/owner/tiny/tree/main"] = [
        {"type": "file", "path": "tiny-Q8_0.gguf", "size": len(data), "oid": "0"}
    ]
    headers = {"X-Repo-Commit": "0" * 40, "ETag": hashlib.sha1(data).hexdigest()}
    server.pages["/owner/tiny/resolve/main/tiny-Q8_0.gguf"] = (200, headers, data)
    monkeypatch.setenv("HF_ENDPOINT", server.root)
    monkeypatch.setenv("HF_HUB_CACHE", str(project.parent / "hub"))
    with Terminal([PANELDECK, "--plain", "--model", "local:owner/tiny", "--window", "2048"]) as terminal:
        terminal.prompted("Download owner/tiny", "?")
        assert not server.asked
        terminal.type("y\r")
        terminal.wait("100% of 145 MB")
        terminal.wait("Loading owner/tiny")
    assert eventually(lambda: list((project.parent / "hub").rglob("tiny-Q8_0.gguf")))
