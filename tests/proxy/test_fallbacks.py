"""Packing never makes the agent fail."""

import json

import pytest

from paneldeck.panels.base.errors import Problem
from tests.proxy.stand_ins import BODY, refusal

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
REPLY = {"role": "assistant", "content": [THINKING, {"type": "text", "text": "Hello."}]}
SIGNED = json.dumps(
    {"messages": [{"role": "user", "content": "Hi"}, REPLY, {"role": "user", "content": "Go"}]}
).encode()


def fail(body):
    raise KeyError("lost")


def test_the_original_goes_if_packing_raises(client, provider, packing):
    packing.change = fail
    assert client.ask().status == 200
    assert client.ask().status == 200
    assert provider.requests[0].data == BODY
    assert client.finish() == "Packing failed, so the original request was sent: KeyError: 'lost' (2 times)"


@pytest.mark.parametrize("status", [400, 413, 422])
def test_the_original_follows_a_refusal(client, provider, packing, status):
    provider.will(refusal("Too odd.", status))
    assert client.ask().status == 200
    assert provider.requests[1].data == BODY
    assert client.finish().endswith(f"refused the packed request, but accepted the original. HTTP {status}: Too odd")
    assert packing.calls == ["pack", "refused"]


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 529])
def test_other_errors_go_back_as_they_are(client, provider, packing, status):
    provider.will(refusal("No.", status))
    assert client.ask().status == status
    assert len(provider.requests) == 1
    assert client.finish() == ""
    assert packing.calls == ["pack"]


def test_reasoning_is_dropped_last(client, provider, packing):
    provider.will(refusal("First."), refusal("Second."))
    assert client.ask(data=SIGNED).status == 200
    assert provider.requests[1].data == SIGNED
    assert b"signed" not in provider.requests[2].data
    assert "accepted the original without its signed reasoning" in client.finish()
    assert packing.calls == ["pack", "refused"]


@pytest.mark.parametrize("change", [fail, lambda body: None, dict], ids=["raised", "given up", "unchanged"])
def test_reasoning_is_dropped_from_an_unpacked_request(client, provider, packing, change):
    packing.change = change
    provider.will(refusal("Bad signature."))
    assert client.ask(data=SIGNED).status == 200
    assert [b"signed" in request.data for request in provider.requests] == [True, False]


@pytest.mark.parametrize(("data", "tries"), [(SIGNED, 3), (BODY, 2), (b'{"messages": [{"content": [1]}]}', 2)])
def test_if_all_are_refused_the_agent_hears_of_its_own(client, provider, packing, data, tries):
    provider.will(refusal("Packed."), refusal("Original.", 413), refusal("Stripped."))
    answer = client.ask(data=data)
    assert answer.status == 413
    assert answer.data == refusal("Original.").data
    assert len(provider.requests) == tries
    client.finish()
    assert packing.calls == ["pack"]


def test_an_overloaded_fallback_does_not_count_as_taken(client, provider, packing):
    provider.will(refusal("Packed."), refusal("Busy.", 529))
    assert client.ask().status == 529
    client.finish()
    assert packing.calls == ["pack"]


def test_without_a_state_folder_all_passes_through(connect, provider):
    def cannot_open():
        raise Problem("Cannot create it.")

    client = connect(provider.url, cannot_open)
    assert client.ask().status == 200
    assert provider.requests[0].data == BODY
    assert client.finish() == "Nothing was packed, and every request was passed through: Cannot create it."
