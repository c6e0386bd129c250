"""Dragged images, folders and pastes in a message."""

import base64

import pytest

from paneldeck.panels import paste_chips
from tests.rig import numbered, stored_text, write

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.mark.parametrize(
    "spelling",
    [
        "'{0}/Screen Shot 9.15.PNG' What is it?",
        'See "{0}/Screen Shot 9.15.PNG".',
        "{0}/Screen\\ Shot\\ 9.15.PNG ",
        "In /etc and {0}/Screen Shot 9.15.PNG, what?",
        "file://{0}/Screen%20Shot%209.15.PNG",
    ],
)
def test_a_dragged_path_attaches_the_image(rig, tmp_path, spelling):
    (tmp_path / "Screen Shot 9.15.PNG").write_bytes(PNG)
    assert "Attached P8 image" in rig.do(spelling.format(tmp_path))
    assert base64.b64encode(PNG).decode() in str(rig.sent.body)


def test_text_that_the_person_did_not_type_attaches_no_outside_image(rig, cli, project, tmp_path):
    (tmp_path / "private.png").write_bytes(PNG)
    write(project / ".claude/commands/look.md", f"Look at {tmp_path}/private.png")
    rig.do("/look"), cli("-p", "Review", stdin=f"{tmp_path}/private.png")
    assert ["image_url" in str(seen.body) for seen in rig.server.requests] == [False, False]


def test_a_folder_attaches_a_listing_of_all_below_it(rig, project):
    write(project / "src/deep/er/kite.py", "content")
    assert "@gone/ is not a file or folder" in rig.do("What is in @src/ and @gone/?")
    assert "src/deep/er/kite.py" in rig.state.cards["P8"].panel.content in rig.sent.shown


def test_a_paste_too_long_for_the_window_is_paged_and_its_secrets_are_masked(start, home):
    secret, rig = "ghp_" + "Zx8Qw3Er5Ty7Ui9Op1As2Df4Gh6Jk0LmNbVc", start(window=16_000)
    rig.line.keep_paste(text := f"{secret}\n{numbered('log', 3_000)}")
    assert "too long to show whole" in rig.do(f"Why? {paste_chips.chip_for(text)}")
    assert "log:1500." in rig.tool("page_panel", id="P8", find="value_1500 ")
    assert secret not in stored_text() + "".join(path.read_text() for path in home.rglob("pastes/*"))


def test_a_chip_without_its_text_gives_the_message_back(rig):
    assert "is not stored" in rig.do("Why? [paste 0123abcd: 5 lines]")
    assert rig.returned == ["Why? [paste 0123abcd: 5 lines]"]
    assert not rig.server.requests


def test_a_dragged_image_that_is_not_there_is_named(rig):
    assert "No image was attached for /far away/shot.png" in rig.do("'/far away/shot.png' What is it?")
