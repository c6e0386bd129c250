"""Whether a change to a file replaces lines that another sub-agent wrote."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from paneldeck.panels.base.diffs import hunks
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.system.write_lock import Write


def _replaces(earlier: Write, before: bytes, after: bytes) -> bool:
    """Lines that are only added among the earlier ones replace nothing, unless they are those that it removed."""
    old, written, now, new = (data.splitlines() for data in (earlier.before, earlier.after, before, after))
    since, coming = hunks(written, now), hunks(now, new)

    def moved(at: int) -> int:
        return at + sum(h.new_end - h.new_start - h.old_end + h.old_start for h in since if h.old_end <= at)

    for own in hunks(old, written):
        start, removed = moved(own.new_start), set(old[own.old_start : own.old_end]) - {b""}
        end = max(start, moved(own.new_end - 1) + 1) if own.new_end > own.new_start else start
        for hunk in (hunk for hunk in coming if hunk.old_start <= end and start <= hunk.old_end):
            if max(start, hunk.old_start) < min(end, hunk.old_end):
                return True
            if start == end and removed and removed <= set(new[hunk.new_start : hunk.new_end]):
                return True
    return False


def refuse_overwriting(writes: Iterable[Write], write: Write, name: str) -> None:
    for earlier in writes:
        if earlier.path == write.path and earlier.agent != write.agent:
            if _replaces(earlier, write.before, write.after):
                raise Problem(
                    f"Nothing was written: that would replace lines of {name} which {earlier.agent}, another "
                    "sub-agent, has just written. Edit round them, or say in your answer what should change."
                )


def overwritten(writes: Iterable[Write]) -> list[Write]:
    """Each agent's last edit of each file, where its lines have been replaced since, as a command can do."""
    found = []
    for write in {(each.agent, each.path): each for each in writes}.values():
        now = b""
        with contextlib.suppress(Problem):
            now = disk.read(write.path, write.path.name)
        found += [write] if _replaces(write, write.after, now) else []
    return found
