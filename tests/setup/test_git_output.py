"""An agent's brackets treat git's `--output` as a redirection to a file."""

import pytest

from tests.rig import write
from tests.setup.test_agent_limits import define

LIMITS = "tools: Bash(git log *), Edit(docs/**)"


@pytest.fixture
def as_agent(start, repository):
    def open_rig(fields):
        write(repository / "a.txt", "kept")
        define(repository, fields)
        return start(agent="clerk")

    return open_rig


@pytest.mark.parametrize(
    "command",
    [
        "git log --output=a.txt",
        "git log --output a.txt",
        "git log -1 '--out'put=a.txt",
        "git log; timeout 5 git log --output=a.txt",
        "git log -1 --format=tformat:--output=a.txt | xargs git log",
    ],
)
def test_a_limited_agent_cannot_write_with_it(as_agent, repository, command):
    result = as_agent(LIMITS).tool("run_command", command=command)
    assert (repository / "a.txt").read_text() == "kept"
    assert result.startswith("Denied")
    assert "--output" in result


def test_options_that_only_look_like_it_are_left_alone(as_agent):
    assert "exit 0" in as_agent(LIMITS).tool("run_command", command="git log -p --output-indicator-new=N")


def test_a_command_that_the_brackets_name_exactly_may_use_it(as_agent, repository):
    as_agent("tools: Bash(git log --output=log.txt)").tool("run_command", command="git log --output=log.txt")
    assert (repository / "log.txt").exists()


def test_a_denied_edit_covers_it(as_agent, repository):
    rig = as_agent("disallowedTools: Edit(a.txt)")
    assert "Denied" in rig.tool("run_command", command="git log --output=a.txt")
    assert "Denied" in rig.tool("run_command", command="git -C . log --output a.txt")
    assert (repository / "a.txt").read_text() == "kept"
    assert "exit 0" in rig.tool("run_command", command="git log --output=b.txt")
