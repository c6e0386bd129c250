"""Detects a change to a file that replaces lines which another sub-agent wrote."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system.write_lock import Write


def _replaces(earlier: Write, before: bytes, after: bytes) -> bool:
    """Tell whether changing a file from `before` to `after` replaces lines of the earlier write.

    Lines that are only added among the earlier ones replace nothing, unless they restore what that write removed.
    """
    original = earlier.before.splitlines()
    written = earlier.after.splitlines()
    current = before.splitlines()
    proposed = after.splitlines()
    changes_since = hunks(written, current)
    proposed_changes = hunks(current, proposed)

    def current_index(index: int) -> int:
        above = (hunk for hunk in changes_since if hunk.old_end <= index)
        return index + sum((hunk.new_end - hunk.new_start) - (hunk.old_end - hunk.old_start) for hunk in above)

    for own in hunks(original, written):
        removed = set(original[own.old_start : own.old_end]) - {b""}
        start = current_index(own.new_start)
        end = max(start, current_index(own.new_end - 1) + 1) if own.new_end > own.new_start else start
        touching = (hunk for hunk in proposed_changes if hunk.old_start <= end and start <= hunk.old_end)
        for hunk in touching:
            if max(start, hunk.old_start) < min(end, hunk.old_end):
                return True
            if start == end and removed and removed <= set(proposed[hunk.new_start : hunk.new_end]):
                return True
    return False


def refuse_overwriting(writes: Iterable[Write], write: Write, name: str) -> None:
    """Raise `Problem` if `write` would replace lines that another agent wrote in one of `writes`."""
    for earlier in writes:
        if earlier.path == write.path and earlier.agent != write.agent:
            if _replaces(earlier, write.before, write.after):
                raise Problem(
                    f"Nothing was written: that would replace lines of {name} which {earlier.agent}, another "
                    "sub-agent, has just written. Edit around them, or say in your answer what should change."
                )


def overwritten(writes: Iterable[Write]) -> list[Write]:
    """Return each agent's last write to each file whose lines have since been replaced, as a command can do."""
    last_writes = {(write.agent, write.path): write for write in writes}
    found = []
    for write in last_writes.values():
        current = b""
        with contextlib.suppress(Problem):
            current = disk.read(write.path, write.path.name)
        if _replaces(write, write.after, current):
            found.append(write)
    return found
