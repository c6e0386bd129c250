import subprocess
import sys

from tests import tutorial


def test_the_tutorial_ends_with_the_bug_fixed_and_the_rounding_undone(project, server):
    tutorial.Reader(server).play()
    shop = project / "shop"
    assert f"return {tutorial.FIX}\n" in (shop / "prices.py").read_text()
    assert subprocess.run([sys.executable, "-m", "unittest"], cwd=shop, capture_output=True).returncode == 0
    assert len(server.requests) == len(tutorial.REPLIES)
    assert "order 300" in server.requests[0].text
    assert "order 300" not in server.requests[-1].text
    assert server.refusals == []
