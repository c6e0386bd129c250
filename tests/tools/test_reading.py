"""Opening large files, definitions, folders and paths that are not there."""

import pytest

from paneldeck.panels.sources.documents.definitions import definitions_in
from tests.rig import numbered, write

BODY = "        total = compute(total, 'some argument') + 1\n" * 96
LARGE = "".join(f"class Task{n}:\n    @cached\n    def run(self):\n{BODY}\n" for n in range(20))
SOURCES = {
    "a.py": ("LIMIT = 1\n@x\nclass A:\n    async def f(self):\n        pass\n", "LIMIT 1-1, A 2-5, A.f 4-5"),
    "a.js": (
        "// why\nexport function f() {}\nconst g = () => {\n};\nclass A {\n  m() {}\n}\n",
        "f 1-2, g 3-4, A 5-7, A.m 6-6",
    ),
    "a.ts": (
        "type T = 1;\nenum E {}\ninterface I {}\nexport class A {\n  m(): void {}\n}\n",
        "T 1-1, E 2-2, I 3-3, A 4-6, A.m 5-5",
    ),
    "a.tsx": ("export const View = () => <p>\n</p>;\n", "View 1-2"),
    "a.go": (
        "package a\ntype S struct{}\n// Run runs.\nfunc (s *S) Run() {\n}\nfunc f() {}\n",
        "S 2-2, S.Run 3-5, f 6-6",
    ),
    "a.rs": ("#[derive(Debug)]\nstruct S;\nimpl<T> Show for S<T> {\n  fn show() {}\n}\n", "S 1-2, S 3-5, S.show 4-4"),
    "A.java": ("class A {\n  @Override\n  void m() {}\n  A() {}\n}\n", "A 1-5, A.m 2-3, A.A 4-4"),
    "a.c": ("struct s { int a; };\nstatic char *\nf(void)\n{\n}\ntypedef int (*cb)(int);\n", "s 1-1, f 2-5, cb 6-6"),
    "a.md": (
        "---\na: b\n---\n# One\n```\n# no\n```\n## Two\ntext\n\nThree\n===",
        "One 4-10, One.Two 8-10, Three 11-12",
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_definitions_are_found_with_their_lines(name):
    source, expected = SOURCES[name]
    found = definitions_in(name, source)
    assert ", ".join(f"{'.'.join(each.path)} {each.start}-{each.end}" for each in found) == expected


def test_the_model_gets_the_head_and_an_outline_and_the_person_a_page(rig, project):
    write(project / "big.py", LARGE)
    shown = rig.tool("open_file", path="big.py")
    assert "lines 1-200 of 2000" in shown
    assert "1901-1999 class Task19\n 1903-1999 def run" in shown
    assert "Task1\n" not in shown.partition("are not shown")[2]
    assert "\n201\tclass Task2" in rig.tool("page_panel", id="P8", page=2)
    assert "1901\tclass Task19" in rig.tool("page_panel", id="P8", find="task19")
    write(project / "other.py", LARGE)
    assert "lines 1-200 " not in rig.do("/open other.py")
    assert rig.state.holding("file:other.py").panel.tokens > 20_000


def test_a_smaller_file_is_whole_and_one_without_an_outline_says_so(rig, project):
    write(project / "a.py", numbered("a", 390))
    write(project / "a.log", numbered("a", 900))
    assert "whole file" in rig.tool("open_file", path="a.py")
    assert "Lines 201-900 of a.log are not shown, and there is no outline" in rig.tool("open_file", path="a.log")


def test_a_long_outline_drops_inner_definitions_and_says_so(rig, project):
    methods = "".join(f"    def method_{n}(self):\n        return compute(self, {n})\n" for n in range(40))
    write(project / "a.py", "".join(f"class C{n}:\n{methods}" for n in range(40)))
    outline = rig.tool("open_file", path="a.py").partition("are not shown")[2]
    assert "class C39" in outline
    assert "method_" not in outline
    assert "Inner definitions are not listed" in outline


def test_a_definition_opens_by_name(rig, project):
    write(project / "big.py", LARGE)
    write(project / "a.md", "# A\none\n## Set-up (v1.2)\ntwo\n# B\n")
    assert "lines 702-799 of" in rig.tool("open_file", path="big.py", name="Task7.run")
    assert "1201\tclass Task12" in rig.tool("open_file", path="big.py", name="class task12")
    assert "Task7 (line 701)" in rig.tool("open_file", path="big.py", name="Tusk7")
    assert "more than a page. Open 2-99" in rig.tool("open_file", path="big.py", name="run")
    assert "lines 3-4 of" in rig.tool("open_file", path="a.md", name="## Set-up (v1.2)")


def test_a_negative_start_is_the_tail_and_a_folder_is_listed(rig, project):
    write(project / "src/a", numbered("a", 50))
    assert "lines 48-50 of 50" in rig.tool("open_file", path="src/a", start_line=-3)
    assert rig.tool("open_file", path=".").endswith("it holds:\nsrc/")


def test_a_missing_path_offers_near_names(rig, project):
    for name in ("Notes 9.15\u202fAM.txt", "cafe\u0301/menu.md", "src/pkg/parser.py", "README.md"):
        write(project / name, "x\n")
    offers = {
        "Notes 9.15 AM.txt": "Notes 9.15\u202fAM.txt (which has U+202F NARROW NO-BREAK SPACE)?",
        "café/menu.md": "cafe\u0301/menu.md (which has U+0301",
        "pkg/parser.py": "mean src/pkg/parser.py?",
        "src/pgk/../pkg/parsr.py": "mean src/pkg/parser.py?",
        "readme.md": "mean README.md?",
        "unheard/of": "search with a glob",
    }
    for path, words in offers.items():
        assert words in rig.tool("open_file", path=path) or (project / path).exists()
    assert "write_file creates it" in rig.tool("edit_file", path="new.txt", old_text="a", new_text="b")
