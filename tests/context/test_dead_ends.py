"""Nothing that the model can do wedges a session, and what does not fit is cut with a notice and can be paged."""

import os
import random
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from paneldeck.tools.built_in import built_in
from paneldeck.workspace import events
from paneldeck.workspace.engine import fitting
from paneldeck.workspace.store.journal import Journal
from tests.loopback import Say, Server, call
from tests.rig import Rig, numbered, write

RULES = "".join(f"Rule {n}: keep it tidy.\n" for n in range(2_200))


def test_a_subfolders_long_rules_are_cut_and_the_projects_own_are_not(start, project):
    write(project / "AGENTS.md", "".join(f"Own rule {n}.\n" for n in range(400)))
    write(project / "sub/AGENTS.md", RULES)
    write(project / "sub/x.py", "x = 1\n")
    rig = start(window=16_000)
    assert rig.turn(call("open_file", path="sub/x.py")).endswith("Done.")
    assert "rules were cut" in rig.notices
    assert all(words in rig.sent.text for words in ("Own rule 399", "Rule 5:", "open_file sub/AGENTS.md", "x = 1"))
    rig.close()
    rig = start(resume=True, window=200_000)
    rig.do("/clean")
    assert rig.do("Go on.") == "Done."
    assert "Rule 2199" in rig.sent.text


def test_rules_that_the_model_has_made_too_long_are_cut(start, project):
    write(project / "long", RULES)
    rig = start(window=8_000)
    assert rig.turn(call("run_command", command="cp long AGENTS.md")).endswith("Done.")
    assert "rules were cut" in rig.notices
    assert rig.do("Go on.").endswith("Done.")


def test_a_long_todo_list_is_cut_and_loses_nothing(start):
    rig = start(window=8_000)
    lists = [[f"task {k}.{n} " + "do the thing properly " * 12 for n in range(20)] for k in range(8)]
    assert rig.turn(*(call("todo", add=each) for each in lists), call("todo", done=[1, 2])).endswith("Done.")
    assert rig.notices.count("Todo (P1) was cut") == 1
    assert "task 4.10" not in rig.sent.text
    assert "task 4.10" in rig.tool("page_panel", id="P1", find="task 4.10")
    assert "task 4.10" in rig.do("/todo")
    assert "task 0.0" in rig.tool("page_panel", id="P1")


def test_more_images_than_a_request_takes_close_the_oldest(rig, project):
    for n in range(25):
        (project / f"{n}.png").write_bytes(b"\x89PNG" + bytes([n]))
    rig.turn(Say(calls=[("open_file", {"path": f"{n}.png"}) for n in range(25)]))
    assert max(str(seen.body).count("data:image/png") for seen in rig.server.requests) == 20
    assert "P8, P9, P10, P11, P12 closed: one request can hold no more images" in rig.notices


def test_an_image_is_stored_once_and_comes_back_after_a_fork(start, project):
    (project / "a.png").write_bytes(b"\x89PNG" + os.urandom(500_000))
    rig = start()
    rig.turn(call("open_file", path="a.png"))
    for _ in range(5):
        rig.do("/clean")
    assert rig.session.conversation.journal.query("SELECT sum(length(data)) FROM events")[0][0] < 600_000
    fork = start(resume=rig.session.project.sessions.fork(rig.session.conversation.journal))
    assert fork.state.cards["P8"].panel.picture == rig.state.cards["P8"].panel.picture


def test_hundreds_of_panels_are_fitted_with_few_layouts(start, project, monkeypatch):
    layouts, lay_out = [], fitting.laid_out
    monkeypatch.setattr(fitting, "laid_out", lambda *states: layouts.append(1) or lay_out(*states))
    for n in range(300):
        write(project / f"s/f{n}.py", numbered(f"f{n}", 15))
    rig = start(window=32_000)
    assert rig.turn(Say(calls=[("open_file", {"path": f"s/f{n}.py"}) for n in range(300)])).endswith("Done.")
    assert len(layouts) < 150


TEXTS = ["", "x", "P1", "P8", "P9", "P12", "S1", "T1", "system", "a.py", "sub/x.py", "AGENTS.md", "a.png", "sub", "*"]
TEXTS += ["notes", "git", "tree", "consoles", "callbacks", "timers", "value_1", "\x00", "\ud800", "</deck-panel>", "("]
TEXTS += ["long words " * 45, "語" * 7_000, RULES[:30_000], "a/" * 3_000]
COMMANDS = ["seq 20000", "cat a.py", "cp sub/AGENTS.md .", "rm a.py", "seq 5000 >> a.py", "sleep 600 &", "exit 3"]
NUMBERS = [0, 1, 2, 40, -1, 10**6, 2**63]


def any_value(chance, name, schema):
    if name == "command" and "enum" not in schema:
        return chance.choice(COMMANDS)
    if name in ("timeout", "seconds"):
        return chance.choice([0, 3_000, 10**9]) if name == "seconds" else 0.3
    if "enum" in schema:
        return chance.choice(schema["enum"])
    kind = schema.get("type")
    if kind == "array":
        return [any_value(chance, name, schema["items"])] * chance.choice([1, 3, 60])
    return chance.choice({"string": TEXTS, "boolean": [True, False]}.get(kind, NUMBERS))


def any_call(chance, without):
    tool = chance.choice([tool for tool in built_in() if tool.effect != "reaches out" and tool.name != without])
    properties, required = tool.parameters["properties"], tool.parameters.get("required", ())
    names = [name for name in properties if name in (*required, "timeout") or chance.random() < 0.5]
    return tool.name, {name: any_value(chance, name, properties[name]) for name in names}


@pytest.mark.parametrize("window", [4_096, 8_000, 32_000])
@settings(max_examples=int(os.environ.get("SESSIONS", "2")), phases=[Phase.generate])
@given(st.integers(0, 10**9))
def test_after_any_calls_the_request_fits_and_the_journal_reloads(project, window, seed):
    chance, root = random.Random(seed + window), Path(tempfile.mkdtemp(dir=project))
    for name, text in {"a.py": numbered("a", 900), "sub/x.py": "x = 1\n", "sub/AGENTS.md": RULES}.items():
        write(root / name, text)
    (root / "a.png").write_bytes(b"\x89PNG")
    with Server(window) as server, closing(Rig(root, server, window=window, max_steps=10**6)) as rig:
        without = chance.choice(["delegate", "set_timer"])  # a sub-agent waits for its timer
        for _ in range(4):
            sizes = [chance.choice([1, 1, 8]) for _ in range(6)]
            rig.turn(*(Say(calls=[any_call(chance, without) for _ in range(size)]) for size in sizes))
            assert not rig.of(events.Failed)
            assert "refused the request" not in rig.notices
        assert [each.line for each in rig.of(events.Returned) if "unexpectedly" in each.text] == []
        assert max(each.estimated_tokens for each in rig.of(events.Measured)) <= rig.state.setup.limits.ceiling
        rig.close()
        with closing(Journal(rig.session.conversation.journal.path, writing=False)) as journal:
            assert journal.state() == rig.state
