"""A search gives the same with rg, with git grep and with neither, and says all that it left out."""

import re
import shutil

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from paneldeck.panels import search as searching
from paneldeck.panels.sources.search import scanning
from paneldeck.panels.sources.search.patterns import Pattern
from paneldeck.panels.sources.search.prefilter_pattern import loosened
from tests.loopback import Say
from tests.rig import git, write


@pytest.fixture(params=["rg", "git", "neither"])
def engine(request, repository, tmp_path, monkeypatch):
    """Leaves only that program able to search, and gives the files that paneldeck then reads itself."""
    folder = tmp_path / "bin"
    folder.mkdir()
    if request.param == "rg":
        if not shutil.which("rg"):
            pytest.skip("rg is not installed")
        (folder / "rg").symlink_to(shutil.which("rg"))
    refusal = "" if request.param == "git" else 'case " $* " in *" grep "*) exit 128;; esac\n'
    write(folder / "git", f'#!/bin/sh\n{refusal}exec {shutil.which("git")} "$@"\n')
    (folder / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    read, scan = [], scanning.scan
    monkeypatch.setattr(scanning, "scan", lambda path, name, *rest: read.append(name) or scan(path, name, *rest))
    return request.param, read


def test_every_engine_finds_the_same_in_an_awkward_repository(engine, rig, repository):
    files = {
        ".gitignore": b"*.log\nbuild/\nforced.txt\n",
        ".ignore": b"plain.txt\n",
        ".hidden/a.txt": b"needle\n",
        "crlf.txt": b"x\r\n  needle\r\n",
        "forced.txt": b"needle\n",
        "latin.txt": "café crème à la needle\n".encode("cp1252"),
        "node_modules/kept.js": b"needle\n",
        "plain.txt": b"NEEDLE\nneedles\n",
        "wide.txt": "first\nneedle\n".encode("utf-16"),
        "blob.bin": bytes(range(256)) + b"needle\n",
        "deleted.txt": b"needle\n",
        "unchanged.txt": b"nothing\n",
    }
    for name, data in files.items():
        write(repository / name, "")
        (repository / name).write_bytes(data)
    (repository / "link.txt").symlink_to("plain.txt")
    git(repository, "add", "-f", ".")
    git(repository, "update-index", "--assume-unchanged", "unchanged.txt")
    (repository / "deleted.txt").unlink()
    for name in ("unchanged.txt", "untracked.txt", "inner/a.txt", "a.log", "build/out.txt"):
        write(repository / name, "needle\n")
    git(repository / "inner", "init", "-q")
    assert rig.tool("search", pattern=r"(?<!x)needle$").split("\n")[1:-1] == [
        "10 matching lines in 10 files",
        "Left out: 2 ignored paths, 1 binary file, 1 link. Give one as path to look in it.",
        *(".hidden/a.txt", "1\tneedle", "crlf.txt", "2\t  needle", "forced.txt", "1\tneedle"),
        *("inner/a.txt", "1\tneedle", "latin.txt", "1\tcafé crème à la needle", "node_modules/kept.js", "1\tneedle"),
        *("plain.txt", "1\tNEEDLE", "unchanged.txt", "1\tneedle", "untracked.txt", "1\tneedle"),
        *("wide.txt", "2\tneedle"),
    ]
    assert ("calc.py" in engine[1]) == (engine[0] == "neither")
    assert "latin.txt\n1\t" in rig.tool("search", pattern=r"crème\s\w\b")
    assert "build/out.txt\n1\tneedle" in rig.tool("search", pattern="needle", path="build")
    assert "1\tNEEDLE" in rig.tool("search", pattern="needle", path="link.txt")


def test_many_untracked_files_are_ruled_out_by_the_engine_too(engine, rig, repository):
    for number in range(600):
        write(repository / f"new/{number}.txt", f"word{number}\n")
    assert rig.tool("search", pattern="word599") == "1 matching line\nnew/599.txt\n1\tword599"
    assert len(engine[1]) == (601 if engine[0] == "neither" else 1)


def test_a_folder_that_is_no_longer_ignored_is_searched_at_once(engine, rig, repository):
    write(repository / ".gitignore", "out/\n")
    write(repository / "out/a.txt", "needle\n")
    assert "1 ignored path (out/)" in rig.tool("search", pattern="needle")
    calls = [("edit_file", {"path": ".gitignore", "old_text": "out", "new_text": "other"})]
    rig.turn(Say(calls=[*calls, ("search", {"pattern": "needle"})]))
    assert "out/a.txt\n1\tneedle" in rig.sent.last


ATOMS = st.sampled_from(
    [*"aB_ é日.^$|", r"\w", r"\W", r"\s", r"\b", r"\.", "[^a]", "[a-é]", "(a|é)", "(?!a)", "(?<=B)"]
)
PATTERNS = st.lists(st.tuples(ATOMS, st.sampled_from(["", "", "*", "+", "?", "{2}", "{1,2}?"])), min_size=1, max_size=4)


@settings(max_examples=300)
@given(PATTERNS, st.text("abB_ .éÉ日\t", max_size=8), st.sampled_from(["utf-8", "gb18030"]))
def test_the_sieve_lets_through_every_line_that_matches(parts, line, encoding):
    pattern = Pattern.of("".join(map("".join, parts)))
    assume((loose := loosened(pattern)) and pattern.expression.search(line))
    assume(encoding == "utf-8" or all(byte > 127 for c in line if not c.isascii() for byte in c.encode(encoding)))
    assert re.search(loose.encode(), line.encode(encoding), re.IGNORECASE)


def test_hits_keep_their_indentation_and_can_have_context(rig, project):
    write(project / "a.py", "".join(f"    line{n}\n" for n in range(1, 10)))
    found = rig.tool("search", pattern="line[128]", context=1)
    assert found == "3 matching lines\na.py\n1\t    line1\n2\t    line2\n3\t    line3\n…\n" + "\n".join(
        f"{n}\t    line{n}" for n in (7, 8, 9)
    )
    assert rig.tool("search", pattern=r"line4\n\s+line5") == "2 matching lines\na.py\n4\t    line4\n5\t    line5"


@pytest.mark.parametrize(
    ("glob", "wanted"),
    [
        ("{root}/src/*.ts", "src/a.ts"),
        ("{root}/src/*.ts, {root}/*.md", "b.md src/a.ts"),
        ("{root}/web", "web/[lang]/c.tsx"),
        ("/src/*.ts", "src/a.ts"),
        ("!*.md", "src/a.ts web/[lang]/c.tsx"),
        ("*.js,*.ts", "src/a.ts"),
        ("**/*.{{ts,tsx}} !web/**", "src/a.ts"),
        ("web/[lang]/**", "web/[lang]/c.tsx"),
    ],
)
def test_globs_as_models_write_them(rig, project, glob, wanted):
    for name in ("src/a.ts", "b.md", "web/[lang]/c.tsx"):
        write(project / name, "x\n")
    assert rig.tool("search", glob=glob.format(root=project)).split("\n")[1:] == wanted.split()


def test_a_negated_glob_holds_from_the_root_in_a_search_of_a_folder(rig, project):
    write(project / "src/keep/a.py", "x\n")
    write(project / "src/skip/b.py", "x\n")
    assert rig.tool("search", path="src", glob="!src/skip/**") == "1 file\nsrc/keep/a.py"


def test_an_absolute_glob_outside_the_project_needs_leave(start, project):
    write(project.parent / "outside/a.txt", "needle\n")
    rig, glob = start(approve="ask"), f"{project.parent}/outside/*.txt"
    assert "Refused" in rig.tool("search", pattern="needle", glob=glob)
    rig.answers.append("once")
    assert "outside/a.txt\n1\tneedle" in rig.tool("search", pattern="needle", glob=glob)


def test_finding_nothing_comes_with_its_likely_cause(rig, repository):
    write(repository / ".gitignore", "*.log\n")
    write(repository / "crash.log", "add\n")
    (repository / "blob").write_bytes(bytes(range(256)))
    assert "1 ignored path (crash.log)" in rig.tool("search", glob="*.log")
    assert "No file matches the glob" in rig.tool("search", pattern="add", glob="*.go")
    assert "escape (" in rig.tool("search", pattern="add(a, b)")
    assert "| means or" in rig.tool("search", pattern=r"add\|sub")
    assert "used as plain text" in (found := rig.tool("search", pattern="add(a"))
    assert "1\tdef add" in found
    assert "blob is a binary file" in rig.tool("search", pattern="add", path="blob")
    assert "Did you mean calc.py?" in rig.tool("search", pattern="add", path="calk.py")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_of_any_size_is_searched(rig, project, encoding):
    (project / "seed.sql").write_bytes(("insert into t values (1);\r\n" * 350_000 + "needle\r\nend").encode(encoding))
    for path in (".", "seed.sql"):
        assert rig.tool("search", pattern="^needle$", path=path) == "1 matching line\nseed.sql\n350001\tneedle"


def test_each_limit_is_said_and_every_page_names_its_file(rig, project, monkeypatch):
    write(project / "a.txt", "hit\n" * 2_000)
    assert "\n2,000 matching lines\n" in rig.tool("search", pattern="hit")
    write(project / "a.txt", "hit\n" * 2_001)
    shown = rig.tool("search", pattern="hit")
    assert "stopped at the limit, in a.txt" in shown
    last = int(re.findall(r"(\d+)\thit", shown)[-1])
    assert f"a.txt\n{last + 1}\thit" in rig.tool("page_panel", id="P9")
    monkeypatch.setattr(searching, "MAX_MATCHES", 0)
    assert "only the first 0 are listed" in rig.tool("search")
    monkeypatch.setattr(searching, "MAX_SECONDS", -1)
    assert "stopped after" in rig.tool("search", pattern=r"(x)\1")


def test_a_long_line_is_cut_round_its_match_with_marks(rig, project):
    write(project / "a.js", "a;" * 5_000 + "needle" + ";b" * 5_000)
    assert re.search(r"1\t…[a;]+needle[;b]+…", rig.tool("search", pattern="needle"))


def test_a_very_long_literal_is_refused_at_once_and_many_short_ones_are_not(rig, project):
    write(project / "a", "9" * 5_000)
    assert "over the limit of 1,000" in rig.tool("search", pattern="9" * 5_000)
    assert "1 matching line" in rig.tool("search", pattern="|".join(map(str, range(9_000, 10_000))))
