"""A kind that keeps paged text current needs only its `refresh`."""

from dataclasses import dataclass, field, replace

from paneldeck.panels.base.output import CurrentOutput
from paneldeck.tools.context import Context
from paneldeck.tools.tool import tool_of


@dataclass(frozen=True)
class Mirror(CurrentOutput):
    kind: str = field(default="mirror", init=False)

    def refresh(self, world):
        return replace(self, text=world.revisit(self.title).read_text())


def mirror(context: Context) -> Mirror:
    """Show the file a."""
    return Mirror("a", "", 1_000).refresh(context.world)


def test_it_is_a_panel_however_short_and_reopens_with_todays_text(start, project):
    (project / "a").write_text("first")
    rig = start(tools=[tool_of(mirror, "program", "reads")], kinds=[Mirror])
    assert "kept current" in rig.tool("mirror")
    rig.do("/close P8")
    (project / "a").write_text("second")
    assert "second" in rig.tool("reopen_panel", ids=["P8"])
