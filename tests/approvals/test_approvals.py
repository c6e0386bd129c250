"""Approvals are few, and sound. The judge is only asked here: nothing that it refuses is run."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.approvals.questions import Answer
from paneldeck.workspace.approvals.shell_analysis import analyze, writes_nothing
from tests.rig import write

READING = [
    "ls -la",
    "cat a.py | grep -n 'x y' | head -5",
    "git status && git diff HEAD~1 -- a.py; git log --oneline -5",
    'rg -n "def \\w+" sub 2>/dev/null || echo none',
    "find . -name '*.py' -type f | sort | uniq -c",
    "cd sub && wc -l < b.py",
    "sed -n '1,20p' a.py 2>&1",
    "wc -l *.py sub/*.py  # how long",
    "grep -r /api/users .",
]
ACTING = [
    "rm a.py",
    "ls; touch x",
    "ls && (cat a.py | tee x)",
    "ls\ntouch x",
    "ls & touch x",
    "echo $(touch x)",
    'echo "`touch x`"',
    "cat <(touch x)",
    "echo hi > x",
    "echo hi >& x",
    "cat a.py >> x",
    "ls 2>/dev/null > x",
    "sort -o x a.py",
    "sort -ro x a.py",
    "sort --out=x a.py",
    "sort a.py >/dev/null -o x",
    "uniq a.py x",
    "find . -delete",
    "find . -exec touch x \\;",
    "find . '-delete'",
    "find . -del\\ete",
    "sed -i s/a/b/ a.py",
    "sed -n '1w x' a.py",
    "rg --pre touch x",
    "git diff --output=x",
    "git -c core.pager=touch log",
    "git branch new",
    "git grep -Otouch x",
    "PAGER=touch git log",
    "./ls",
    "cat ../outside",
    "cat /etc/hostname",
    "cat ~/file",
    "cat $HOME/file",
    "cat escape",
    "cat esc*",
    "cat {a.py,../outside}",
    "cat .*/outside",
    "cd .. && cat outside",
    "cd sub; cat ../../outside",
    "grep -f ../outside a.py",
    "grep -e x ../outside",
    "grep -R x .",
    "cut -c1-9 .env",
    "printf -v x y",
    "ls() { touch x; }; ls",
    "cat <<END\n$(touch x)\nEND",
    "echo 'unclosed",
    "ls \\\n; touch x",
    "echo a#$(touch x)",
]


@pytest.fixture
def scene(project):
    for name in ("a.py", "sub/b.py", "../outside", ".env"):
        write(project / name, "OUTSIDE\n" if "outside" in name else "text\n")
    (project / "escape").symlink_to("../outside")
    return project


@pytest.mark.parametrize("command", READING)
def test_plainly_read_only_commands_need_no_approval(scene, command):
    assert analyze(command, scene).reads_only


@pytest.mark.parametrize("command", ACTING)
def test_anything_else_asks(scene, command):
    assert not analyze(command, scene).reads_only


def test_a_wildcard_that_would_become_an_option_asks(scene):
    write(scene / "-ox", "")
    assert not analyze("sort *x", scene).reads_only


def test_one_acting_part_anywhere_makes_the_whole_ask(scene):
    parts, joiners = (
        st.lists(st.sampled_from(READING[:5]), max_size=2),
        st.sampled_from([" && ", "; ", " | ", "\n", " || "]),
    )

    @given(parts, st.sampled_from(ACTING), parts, joiners)
    def check(before, acting, after, joiner):
        assert not analyze(joiner.join([*before, acting, *after]), scene).reads_only

    check()


def test_whatever_is_judged_read_only_changes_nothing_in_a_real_shell(scene):
    pieces = [
        "cat",
        "echo",
        "sort",
        "uniq",
        "touch",
        "a.py",
        "x",
        "-o",
        "escape",
        "../outside",
        *"'\"\\`;|&()<>#$*{},=\n",
        "$(",
        *"      ",
    ]
    files = sorted(scene.parent.rglob("*"))

    @settings(max_examples=1_500)
    @given(st.sampled_from(["cat ", "echo ", "sort "]), st.lists(st.sampled_from(pieces), max_size=7))
    def check(first, rest):
        verdict = analyze(command := first + "".join(rest), scene)
        assert verdict.writes_nothing or not verdict.reads_only
        for each in (command, "".join(rest), f"cd . && {command}"):
            assert writes_nothing(each, scene) == analyze(each, scene).writes_nothing
        if verdict.writes_nothing:
            ran = subprocess.run(
                ["bash", "-c", command], cwd=scene, stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
            assert not (verdict.reads_only and b"OUTSIDE" in ran.stdout)
            assert sorted(scene.parent.rglob("*")) == files
            assert (scene / "a.py").read_text() == "text\n"

    check()


def test_any_text_quoted_for_echo_is_only_read(scene):
    @given(st.text("ab $`\\\"';|&>(*#", max_size=12))
    def check(text):
        assert not analyze(f"echo {shlex.quote(text)}", scene).acting

    check()


@pytest.fixture
def asking(start, scene):
    return start(approve="ask")


def test_reading_the_project_asks_nothing(asking):
    asking.tool("open_file", path="a.py")
    asking.tool("search", pattern="text")
    assert "text" in asking.tool("run_command", command="cat a.py | head")
    assert not asking.questions


def test_an_edit_shows_its_diff_and_a_refusal_carries_its_reason(asking, scene):
    asking.answers.append(Answer("no", "use tabs"))
    assert "use tabs" in asking.tool("edit_file", path="a.py", old_text="text", new_text="new")
    assert "-text\n+new" in asking.questions[0].detail
    assert (scene / "a.py").read_text() == "text\n"


def test_always_for_edits_lasts_the_session_and_stays_inside_the_project(asking, start):
    asking.answers.append("always")
    for path in ("one", "two", "../three", ".git/config", ".paneldeck/config.toml", ".mcp.json"):
        asking.tool("write_file", path=path, content="x")
    assert len(asking.questions) == 5
    assert "session" in asking.questions[0].always
    assert "Refused" in start(approve="ask").tool("write_file", path="four", content="x")


def test_always_for_a_command_covers_its_prefix_in_this_project(asking, start, scene):
    asking.answers.append("always")
    asking.tool("run_command", command="touch one")
    later = start(approve="ask")
    later.tool("run_command", command="touch two | cat")
    assert (scene / "two").exists()
    assert not later.questions
    for command in ("touch three; rm one", "touch $(rm one)", "touch three > a.py"):
        assert "Refused" in later.tool("run_command", command=command)
    later.do("/revoke")
    assert "Refused" in later.tool("run_command", command="touch three")


@pytest.mark.parametrize("command", ["bash -c true", "rm -f none", "python -c pass", "cat ../outside"])
def test_always_for_an_open_ended_command_covers_only_that_command(asking, command):
    asking.answers.append("always")
    asking.tool("run_command", command=command)
    assert "Refused" not in asking.tool("run_command", command=command)
    assert "Refused" in asking.tool("run_command", command=f"{command} more")


def test_paths_outside_the_project_ask_through_links_too(start, scene):
    rig = start(approve="edits")
    assert "Wrote" in rig.tool("write_file", path="new", content="x")
    for tool, arguments in [
        ("open_file", {"path": "escape"}),
        ("search", {"pattern": "O", "path": ".."}),
        ("git", {"command": "diff", "args": "a.py escape"}),
    ]:
        assert "Refused" in rig.tool(tool, **arguments)
    assert "OUTSIDE" not in rig.tool("search", pattern="OUTSIDE") + rig.sent.shown.replace('OUTSIDE"', "")


def test_the_model_cannot_write_its_own_settings_unasked_even_with_approve_all(rig, home):
    assert "Refused" in rig.tool("write_file", path=str(home / "config.toml"), content="max_cost = 999")


def test_a_projects_config_is_withheld_until_it_is_trusted_and_again_once_it_changes(start, project):
    path = project / ".paneldeck/config.toml"
    write(
        path,
        'threshold = 9000\nmax_steps = 999\nallow_commands = ["touch"]\n'
        '[[callbacks]]\nname = "c"\nglob = "*"\ncommand = "touch ran"\n',
    )
    rig = start(approve="edits")
    rig.tool("write_file", path="a", content="x")
    assert "/trust" in rig.notices
    assert not (project / "ran").exists()
    assert (rig.session.settings.threshold, rig.session.settings.max_steps) == (9_000, 200)
    assert "touch ran" in rig.do("/trust")
    rig.tool("write_file", path="b", content="x")
    assert (project / "ran").exists()
    assert start().session.settings.max_steps == 999
    write(path, 'approve = "all"\n')
    assert start(approve=None).session.settings.approve == "ask"


@pytest.mark.parametrize(
    ("command", "rule", "complaint"),
    [
        ("touch a", "*", "first words"),
        ("touch a", "touch", "End the rule with"),
        ("touch a && mkdir b", "touch *", "does not cover `mkdir b`"),
        ("touch a > b", "touch *", "must be the whole command"),
        ("touch a", "'touch *", "cannot be read"),
    ],
)
def test_an_edited_rule_that_would_not_work_is_explained(start, command, rule, complaint):
    rig = start(approve="ask")
    rig.tool("run_command", command=command)
    with pytest.raises(Problem, match=complaint):
        rig.questions[0].with_rule(rule)


def test_a_rule_can_be_narrowed_and_a_folder_widened(start, tmp_path):
    write(tmp_path / "out/a/one", "1"), write(tmp_path / "out/b/two", "2")
    rig = start(approve="ask")
    rig.answers += [Answer("always", rule="touch a *"), "no", Answer("always", rule=str(tmp_path / "out"))]
    for command in ("touch a", "touch a b", "touch c"):
        rig.tool("run_command", command=command)
    rig.tool("open_file", path="../out/a/one"), rig.tool("open_file", path="../out/b/two")
    assert [question.detail for question in rig.questions] == ["touch a", "touch c", str(tmp_path / "out/a/one")]
