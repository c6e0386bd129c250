"""No refusal is for ever, and what a provider calls final is not sent again."""

import json
import re

import pytest

from paneldeck.workspace import events
from paneldeck.workspace.providers import faults
from tests.loopback import Break, Fail, Say, call
from tests.loopback.script import chunk
from tests.providers.test_refusals import images_in, png, sorted_as
from tests.rig import MODELS, write

REFUSED = Say("The first step is", stop="refusal")


def failed(code):
    return [{"type": "response.failed", "response": {"error": {"code": code, "message": "Stopped."}}}]


def body_of(seen):
    return json.dumps(seen.body)


@pytest.mark.parametrize("format", MODELS)
def test_a_refused_turn_leaves_the_context_and_its_message_comes_back(start, server, format):
    rig = start(format=format)
    rig.turn(Say("Noted.", thinking="Hm."), text="Keep it short.")
    refused = Say("The first step is", [("run_command", {"command": "true"})], stop="refusal")
    assert "/model" in rig.turn(refused, text="Explain the wombat.")
    assert len(server.requests) == 2
    assert rig.returned == ["Explain the wombat."]
    assert rig.do("Something else.") == "Done."
    assert "Keep it short." in rig.sent.text
    assert "wombat" not in body_of(rig.sent)
    assert "first step" not in body_of(rig.sent)
    assert "Explain the wombat." in rig.do("/show T2")


def test_a_refused_turn_takes_its_panels_and_todos_along_and_names_its_edits(start, project):
    write(project / "read.txt", "wombat as read\n")
    write(project / "attached.txt", "wombat as attached\n")
    rig = start()
    steps = call("open_file", path="read.txt"), call("write_file", path="made.txt", content="wombat as written")
    told = rig.turn(*steps, call("todo", add=["wombat as planned"]), REFUSED, text="See @attached.txt")
    assert [event.failed for event in rig.of(events.Returned)] == [False] * 3
    assert "made.txt" in told
    rig.close()
    rig = start(resume=True)
    rig.do("Something else.")
    assert "wombat" not in body_of(rig.sent)
    assert "Its changes to these files remain: made.txt" in rig.sent.text
    assert (project / "made.txt").exists()
    rig.do("/rewind T1")
    assert not (project / "made.txt").exists()


def test_a_second_refusal_hands_back_only_its_own_message(rig):
    rig.turn(REFUSED, text="One.")
    rig.turn(REFUSED, text="Two.")
    assert rig.returned == ["One.", "Two."]


def test_a_message_that_was_never_answered_leaves_with_the_refused_one(rig):
    assert "/close T1" in rig.turn(Fail(400, "Something is amiss"), text="Explain the wombat.")
    rig.turn(REFUSED, text="Again.")
    assert rig.returned == ["Explain the wombat.", "Again."]


def refuse_wombats(server, words="Your input was flagged"):
    server.rules.append(lambda seen: "wombat" in body_of(seen) and Fail(400, words))


@pytest.mark.parametrize("step", [call("run_command", command="cat a.txt"), call("open_file", path="a.txt")])
def test_results_that_got_no_reply_leave_with_the_next_message(start, server, project, step):
    write(project / "a.txt", "wombat\n")
    write(project / "b.txt", "harmless\n")
    refuse_wombats(server)
    rig = start(max_steps=2)
    rig.turn(call("open_file", path="b.txt"), step, text="Look around.")
    assert "S2, T2" in rig.do("Go on.")
    assert rig.returned == ["Go on."]
    assert rig.do("Something else.") == "Done."
    assert "Look around." in rig.sent.text
    assert "harmless" in rig.sent.text


@pytest.mark.parametrize("way", [r"/close( [TP]\d+)+", r"/rewind T\d+"])
def test_each_way_out_of_a_plain_objection_works(rig, project, way):
    write(project / "a.txt", "wombat\n")
    refuse_wombats(rig.server, "Something is amiss")
    rig.do("Keep it short.")
    assert "/close T2 P8 " in rig.do("See @a.txt")
    rig.do("/close T2")
    rig.do("Explain the wombat.")
    rig.do(re.search(way, rig.do("Hello."))[0])
    assert rig.do("Something else.") == "Done."
    assert "Keep it short." in rig.sent.text


def test_a_refused_turn_takes_along_the_rules_it_loaded_and_the_panels_it_changed(rig, project):
    write(project / "lab/AGENTS.md", "wombat\n")
    for name in ("lab/a.txt", "changed.txt", "kept.txt"):
        write(project / name, f"text of {name}\n")
    refuse_wombats(rig.server)
    rig.do("See @changed.txt and @kept.txt")
    assert "Removed from the context" in rig.turn(call("open_file", path="lab/a.txt"))
    assert "Removed from the context" in rig.do("See @lab/a.txt")
    assert "Removed from the context" in rig.turn(call("run_command", command="printf 'wom%s' bat > changed.txt"))
    assert rig.do("Something else.") == "Done."
    assert "text of kept.txt" in rig.sent.text


def test_a_second_refusal_in_a_row_names_a_way_out_that_works(rig):
    refuse_wombats(rig.server)
    rig.do("Keep it short.")
    rig.turn(call("write_file", path="wombat.md", content="x"))
    for _ in range(2):
        assert "/rewind T2 goes back" in rig.do("Hello.")
    rig.do("/rewind T2")
    assert rig.do("Something else.") == "Done."


@pytest.mark.parametrize("words", ["Your input was flagged", "Something is amiss"])
def test_the_way_out_names_a_pinned_panel(rig, project, words):
    write(project / "a.txt", "wombat\n")
    refuse_wombats(rig.server, words)
    rig.do("/open a.txt")
    rig.do("Explain.")
    assert "/close P8 closes" in rig.do("Hello.")
    rig.do("/close P8")
    assert rig.do("Something else.") == "Done."


REFUSAL_ITEM = {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "I cannot."}]}


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("chat", [chunk("stop", refusal="I cannot.")]),
        ("responses", [{"type": "response.completed", "response": {"output": [REFUSAL_ITEM]}}]),
    ],
)
def test_a_refusal_that_ends_like_an_answer_is_a_refusal(start, format, reply):
    rig = start(format=format)
    assert "I cannot." in rig.turn(reply, text="Explain the wombat.")
    assert rig.returned == ["Explain the wombat."]


def test_a_500_that_says_the_model_is_blind_leaves_the_image_out(rig, project):
    (project / "a.png").write_bytes(png(9))
    blind = Fail(500, "this model is missing data required for image input")
    assert rig.turn(call("open_file", path="a.png"), blind).endswith("Done.")
    assert images_in(rig.sent) == 0


def test_a_policy_block_in_the_stream_is_not_retried_and_its_turn_leaves(start, server):
    rig = start(format="responses")
    assert "policy" in rig.turn(failed("misalignment_policy_violation"), text="Explain the wombat.")
    assert len(server.requests) == 1
    rig.do("Something else.")
    assert "wombat" not in body_of(rig.sent)


def test_an_image_that_is_refused_in_the_stream_is_left_out(start, project):
    (project / "a.png").write_bytes(png(9))
    rig = start(format="responses")
    assert rig.turn(call("open_file", path="a.png"), failed("image_content_policy_violation")).endswith("Done.")
    assert images_in(rig.sent) == 0


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (403, {"code": "misalignment_policy_violation"}, faults.Blocked),
        (200, {"code": "bio_policy"}, faults.Blocked),
        (400, {"code": "content_filter"}, faults.Blocked),
        (403, {"message": 'm requires moderation. Your input was flagged for "x"'}, faults.Blocked),
        (400, {"code": "invalid_prompt", "message": "flagged as violating our usage policy"}, faults.Blocked),
        (403, "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO", faults.Blocked),
        (403, {"code": 403, "message": "Request blocked: prompt injection patterns detected"}, faults.Blocked),
        (403, {"message": "Request blocked"}, faults.BadKey),
        (500, {"type": "api_error", "message": "input new_sensitive (1026)"}, faults.Blocked),
        (200, {"type": "api_error", "message": "output new_sensitive (1027)"}, faults.Blocked),
        (400, {"message": "messages.1.content.0.thinking.signature: Field required"}, faults.StaleReasoning),
        (400, {"message": "each thinking block must contain thinking"}, faults.StaleReasoning),
        (400, {"message": "The signature of the thinking block is not valid"}, faults.StaleReasoning),
        (400, {"message": "thinking.type: Input should be 'enabled'"}, faults.Rejected),
        (200, {"code": "invalid_prompt", "message": "Bad item"}, faults.Rejected),
        (200, {"code": "data_residency_mismatch"}, faults.ProviderError),
        (200, {"code": "image_too_large"}, faults.Rejected),
        (200, {"code": "server_error"}, faults.Retryable),
        (500, {"message": "Failed to initialize samplers: failed to parse grammar"}, faults.Rejected),
        (400, {"message": "The encrypted content gAAA could not be verified"}, faults.StaleReasoning),
        (404, {"message": "Item with id 'rs_1' not found"}, faults.StaleReasoning),
        (400, {"message": "Function call is missing a thought_signature"}, faults.Rejected),
    ],
)
def test_errors_are_sorted_by_code_before_status(status, error, kind):
    assert type(sorted_as(status, {"error": error})) is kind


def test_a_server_can_forbid_a_retry():
    assert type(sorted_as(500, "failed", {"x-should-retry": "false"})) is faults.ProviderError


@pytest.mark.parametrize("reason", ["reasoning_deadline_exceeded", "max_messages"])
def test_a_limit_of_the_providers_own_ends_the_task(start, server, reason):
    response = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    rig = start(format="responses")
    assert "The reply reached the provider's" in rig.turn([{"type": "response.incomplete", "response": response}])
    assert rig.of(events.Done)[-1].status == "limit"
    assert len(server.requests) == 1


def test_geminis_signatures_are_sent_until_they_are_refused(start, server):
    rig = start(model="compat:gemini-3.8-flash")
    rig.turn(call("run_command", command="true"))
    rig.do("/clean")
    rig.do("Again.")
    assert '"thought_signature": "first"' in body_of(rig.sent)
    server.upstream = "second"
    assert rig.do("And again.") == rig.do("Once more.") == "Done."
    assert server.refusals == ["Corrupted thought signature."]


@pytest.mark.parametrize(
    ("id", "fields"),
    [("c__thought__SEALED", {}), ("c", {"reasoning_details": [{"type": "reasoning.encrypted", "data": "SEALED"}]})],
)
def test_a_gateways_signatures_are_stripped_too(rig, id, fields):
    rig.server.rules.append(lambda seen: "SEALED" in body_of(seen) and Fail(400, "invalid_encrypted_content"))
    signed_call = {"id": id, "function": {"name": "run_command", "arguments": '{"command": "true"}'}}
    assert rig.turn([chunk("tool_calls", tool_calls=[signed_call], **fields)]) == "Done."
    assert len(rig.server.requests) == 3


def test_a_gateway_that_wants_responses_gets_them_also_after_a_resume(start, server):
    rig = start(model="compat:gpt-6.2-sol", effort="high")
    rig.turn(Say(calls=[("run_command", {"command": "true"})], thinking="Hm."))
    assert "openai:gpt-6.2-sol" in rig.notices
    assert len(server.refusals) == 1
    rig.close()
    rig = start(resume=True, model="compat:gpt-6.2-sol")
    assert rig.do("Again.").endswith("Done.")
    assert rig.sent.body["reasoning"]["effort"] == "high"


def test_a_gateway_without_responses_names_a_way_that_works(start, server):
    server.rules.append(lambda seen: seen.path.endswith("/responses") and Fail(404))
    rig = start(model="compat:gpt-6.2-sol")
    assert "/effort none" in rig.do("Hello.")
    rig.do("/effort none")
    assert rig.do("Again.").endswith("Done.")


def test_a_summary_that_breaks_off_is_presumed_to_cost_its_own_size(start, server, project):
    write(project / "a.txt", "word\n" * 500)
    rig = start(retries=0)
    rig.tool("open_file", path="a.txt")
    bills = []
    rig.session.conversation.after_commit.append(
        lambda changes: bills.extend(change.presumed_cost for change in changes if hasattr(change, "presumed_cost"))
    )
    server.will(Break(Say("Notes.", usage=False), "error"))
    assert "The summary failed" in rig.do("/compact")
    (presumed,) = bills
    assert presumed == pytest.approx(rig.sent.tokens * 15e-6, rel=0.5)
