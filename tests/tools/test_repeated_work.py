"""Work that grows with a file, or with the number of files, is done once."""

from unittest import mock

from paneldeck.panels.file import File
from tests.rig import numbered, write


def test_a_changed_file_is_resolved_once(rig, project):
    write(project / "a.py", "old\n")
    world = rig.session.world
    panel = File.open(world, "a.py")
    write(project / "a.py", "newer\n")
    with mock.patch.object(world, "revisit", wraps=world.revisit) as revisit:
        assert panel.refresh(world).lines == ("newer",)
    assert revisit.call_count == 1


def test_an_edit_does_not_mask_its_file_again_to_store_excerpts(rig, project):
    write(project / "a.py", numbered("a", 2_000))
    secrets = rig.session.world.secrets
    with mock.patch.object(secrets, "mask", wraps=secrets.mask) as mask:
        rig.tool("edit_file", path="a.py", old_text="value_7 =", new_text="seventh =")
    whole_texts = [call.args[0] for call in mask.call_args_list if "a:1." in call.args[0] and "a:2000." in call.args[0]]
    assert len(whole_texts) <= 3  # as it was, as it is to be, and as it is read back
