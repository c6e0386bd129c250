"""Slips in the files that users type are read as they were meant, or are named with their cause."""

import pytest

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.config.files import object_in
from paneldeck.workspace.config.load import load_config
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import Settings
from paneldeck.workspace.config.settings_files import load_policy
from paneldeck.workspace.deck import deck_file
from paneldeck.workspace.mcp.entries import load_setup
from tests.rig import write


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "\nmodel = \u201cnone\u201d", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("a.toml", "\nbudget =\u00a09000", "U+00A0 NO-BREAK SPACE"),
        ("a.toml", "\nmouse = False", "lower case"),
        ("a.toml", '\nadd_dirs = ["C:\\Users"]', "backslash"),
        ("a.toml", '\nadd_dirs = ["src\\lib"]', "backslash"),
        ("a.json", "\n```json\n{}\n```", "'`'"),
        ("a.json", "/* a\nb */ {\u201cdeny\u201d: []}", "U+201C"),
        ("a.json", '{\n"cwd": "src\\lib"}', "backslash"),
        ("a.json", '\n"notes": {"command": "notes"}', "one object"),
    ],
)
def test_a_syntax_error_names_its_line_and_cause(tmp_path, name, text, cause):
    with pytest.raises(Problem, match="line 2: ") as raised:
        object_in(tmp_path / name, text)
    assert cause in str(raised.value)


@pytest.mark.parametrize("table", ["[tools]", "[permissions]", '[models."compat:a"]'])
def test_a_setting_below_a_table_is_named_as_misplaced(project, home, table):
    write(home / "config.toml", f"{table}\n\nmax_cost = 2\n")
    with pytest.raises(Problem, match="line 3: max_cost: it is below a"):
        load_config(Paths.of(), {})


def test_a_key_of_tools_that_is_no_group_is_named(project, home):
    write(home / "config.toml", '[tools]\nweb = false\n"mcp:notes" = true\npackages = true\ngihub = false\n')
    (skipped,) = load_policy(Paths.of(), Settings()).found
    assert skipped.state == "skipped"
    assert "line 5: gihub has no effect" in skipped.why


def test_one_disabled_server_needs_no_list(project):
    write(project / ".mcp.json", '{"mcpServers": {"notes": {"command": "notes"}}}')
    write(project / ".claude/settings.json", '{"disabledMcpjsonServers": "notes"}')
    setup = load_setup(Paths.of(), load_config(Paths.of(), {}))
    assert setup.idle == {"notes": "disabled by disabledMcpjsonServers"}


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (r"search \bmain\( path=src", [r"\bmain\(", "path=src"]),
        (r"search '\bmain\('", [r"\bmain\("]),
        (r'search "\bsay \"hi\""', [r'\bsay "hi"']),
        (r"search def\ main\\b", [r"def main\b"]),
        (r"file app/\[id\].tsx", ["app/[id].tsx"]),
    ],
)
def test_a_decks_search_keeps_the_backslashes_of_its_regex(tmp_path, typed, words):
    write(tmp_path / "a.deck", typed)
    (line,) = deck_file.read(tmp_path / "a.deck")
    assert line.words == words


@pytest.mark.parametrize("line", ["read-only = true", "readOnly true", "tools=Read"])
def test_an_agent_whose_limit_lacks_its_colon_is_not_loaded_without_it(start, project, line):
    write(project / ".paneldeck/agents/checker.md", f"---\ndescription: Checks\n{line}\n---\nCheck it.\n")
    rig = start()
    assert "There is no agent" in rig.do("/agent checker")
    assert "checker.md, line 3: expected `name: value`" in rig.do("/skill")
