"""Skills and commands, as people have them."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.base.text import typed_words
from paneldeck.panels.template import filled
from tests.loopback import call
from tests.rig import Rig, write


def text_of(body, arguments):
    return "".join(f"<{piece.text}>" if piece.is_command else piece.text for piece in filled(body, arguments))


@pytest.mark.parametrize(
    "body",
    [
        "Flag orders over $7.50, $1,000, $2k or $5.",
        "It costs $1 and is billed at $2/month, or $1 per call.",
        "Run `awk '{print $1, $2}' f`, or awk '{s += $1}' f.",
        "```sh\nawk '\n  { print $1 }\n' f\n```",
        "```sql\nselect $1\n```",
        "Use `SELECT * FROM t WHERE id = $1 AND b = $2`.",
        "As in INSERT INTO t VALUES ($1, $2), or where id = $1.",
        '```bash\n#!/bin/sh\necho "$1"\n```',
        "```js\nname.replace(/(a)/, '$1')\n```",
        "Keep \\$1 and $$1.",
    ],
)
def test_dollars_that_are_no_arguments_survive_and_the_words_arrive(body):
    assert text_of(body, "") == body
    assert text_of(body, "for the north office") == f"{body}\n\nfor the north office"


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("Fix #$1 with priority $2.", "12 'very high'", "Fix #12 with priority very high."),
        ("Run `gh pr view $1`, under $9.99.", "7", "Run `gh pr view 7`, under $9.99."),
        ("```bash\ngit log $1 | awk '{print $2}'\n```", "main", "```bash\ngit log main | awk '{print $2}'\n```"),
        ("Fix $1.", "a.py and be brief", "Fix a.py.\n\na.py and be brief"),
        ("$1 $2 $3 $4 $5 $6 $7 $8 $9", "a b c d e f g h i", "a b c d e f g h i"),
        ("$ARGUMENTS[1], then $ARGUMENTS", "it's $1", "$1, then it's $1"),
        ("Fix $1 then $2", "C:\\src\\a.py won't", "Fix C:\\src\\a.py then won't"),
        ("$1, $2, $3", 'one "two 2" it\'s', "one, two 2, it's"),
        ("Update issue $1 and set status = $2", "7 done", "Update issue 7 and set status = done"),
        ("Migrate $0 from $1 to $2", "a b c", "Migrate a from b to c"),
        ("Open $FILE for $TICKET in $HOME", 'TICKET="X 1" FILE=a.py', "Open a.py for X 1 in $HOME"),
        ("Merge ${1:-main}", "", "Merge main"),
        ("See $ARGUMENTS", "!`rm x`", "See !`rm x`"),
        ('A !`echo $1 "$2"` B', "'a; b' '$(c)'", "A <echo 'a; b' \"\\$(c)\"> B\n\n'a; b' '$(c)'"),
        ("```!\ndate\npwd\n```\n```\n!`no`\n```", "", "<date\npwd>\n```\n!`no`\n```"),
    ],
)
def test_arguments_fill_in_and_stay_text(body, arguments, text):
    assert text_of(body, arguments) == text


@given(st.text("a '\"$;`\\!(\n1", min_size=1, max_size=12), st.sampled_from(["$1", "'$ARGUMENTS'", "$ARGUMENTS"]))
def test_an_argument_is_never_more_than_a_word_of_a_command(word, place):
    (command,) = [piece.text for piece in filled(f"!`echo {place} end`", word) if piece.is_command]
    words = {"$1": typed_words(word)[:1] or ["$1"], "'$ARGUMENTS'": [word], "$ARGUMENTS": typed_words(word)}[place]
    assert shlex.split(command) == ["echo", *words, "end"]


def test_they_are_found_in_subfolders_and_from_a_package(repository, server):
    write(repository / ".claude/commands/git/Tidy.MD", "Git's tidy.")
    write(repository / ".claude/commands/web/tidy.md", "Web's tidy, by @docs/style.md.")
    write(repository / ".claude/skills/office/invoice-maker/Skill.md", "---\nname: Invoice Maker\n---\nBill them.")
    write(repository / "docs/style.md", "Short lines."), (repository / "packages/api").mkdir(parents=True)
    rig = Rig(repository / "packages/api", server)
    try:
        for line, body in (
            ("/tidy", "Git's"),
            ("/git:tidy", "Git's"),
            ("/web:tidy", "Web's"),
            ("/invoice-maker", "Bill"),
        ):
            rig.do(line)
            assert rig.sent.last.startswith(body)
        assert "Short lines." in rig.sent.shown
        assert "Skipped" not in rig.notices
    finally:
        rig.close()


def test_a_clash_is_said_and_both_can_be_reached(rig, project):
    write(project / ".claude/commands/todo.md", "My todo."), write(project / ".claude/commands/cost.md", "My cost.")
    assert "/my:todo runs yours" in rig.do("/todo")
    assert not rig.server.requests
    rig.do("/my:todo")
    assert rig.sent.last == "My todo."
    assert "/builtin:cost runs the built-in" in rig.do("/cost")
    assert "Bill: 2 requests" in rig.do("/builtin:cost")
    assert all(name in rig.do("/help") for name in ("/my:todo", "/builtin:cost"))


def test_a_skill_can_be_for_the_person_or_the_model_alone(rig, project):
    write(
        project / ".claude/skills/ship/SKILL.md",
        "---\ndescription: Ships\nDisable-Model-Invocation: Yes\n---\nGo live.",
    )
    write(project / ".claude/skills/lore/SKILL.md", "---\nuser-invocable: false\n---\nOld lore.")
    assert "Only the user" in rig.tool("load_skill", name="ship")
    assert "Ships" not in rig.sent.text
    assert "no command /lore" in rig.do("/lore")
    assert "Old lore." in rig.tool("load_skill", name="lore")
    rig.do("/ship")
    assert rig.sent.last.startswith("Go live.")


def test_inline_commands_and_files_pass_the_usual_approvals(start, project, tmp_path):
    body = "Has !`cat a`, !`touch made`, !`cat absent` and @a, @../private and @$1."
    write(project / ".claude/commands/look.md", body), write(project / ".claude/skills/s/SKILL.md", body)
    write(project / "a", "otter"), write(project / "b", "badger"), write(tmp_path / "private", "private words")
    rig = start(approve="ask")
    assert "`touch made` was not run" in rig.do("/look b")
    assert rig.sent.last.startswith("Has otter, [`touch made` was not run")
    assert "exit 1]" in rig.sent.last
    assert "1\totter" in rig.sent.shown
    assert "1\tbadger" in rig.sent.shown
    assert "private words" not in rig.sent.text
    rig.answers.extend(["no", "once"])
    assert "gives:\notter" in rig.tool("load_skill", name="s")
    assert (project / "made").exists()


def test_p_runs_a_command_and_other_text_stays_a_task(cli, server, project):
    write(project / ".claude/commands/audit.md", "Audit $ARGUMENTS.")
    for typed, sent in (("/Audit billing", "Audit billing."), ("/etc/hosts is wrong", None), ("!touch x", None)):
        assert cli("-p", typed).returncode == 0
        assert server.requests[-1].last == (sent or typed)
    assert "/audti is not a known command" in cli("-p", "/audti").stderr
    assert not (project / "x").exists()
    server.will(call("write_file", path="AGENTS.md", content="Run pytest."))
    assert cli("-p", "/init", "--approve", "edits").returncode == 0
    assert "Write an AGENTS.md" in server.requests[-1].text


@pytest.mark.parametrize(
    "head",
    [
        "description: Draws maps.\nUse when: someone asks\nfor a floor plan.\nversion: 2",
        "Description : Draws maps. Use when: someone asks\n\n  for a floor plan.",
        "  name: maps\n  description: >\n    Draws maps. Use when: someone asks\n    for a floor plan.\n  license: MIT",
        "description: Draws maps.\nwhen_to_use: 'Use when: someone asks for a floor plan.'",
    ],
)
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_front_matter_is_read_whole(rig, project, head, encoding, ending):
    write(path := project / ".claude/skills/maps/SKILL.md", "")
    path.write_bytes(f"\n---\n{head}\n---\nBody".replace("\n", ending).encode(encoding))
    rig.turn()
    assert "maps: Draws maps. Use when: someone asks for a floor plan.\n" in rig.sent.text
