"""Lists what the user has allowed, and takes it back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.approvals.gate import EDITS, Gate
from paneldeck.workspace.commands.command import number_in
from paneldeck.workspace.config.policy import KINDS_OF_MARKS, TRUSTED_ITEMS
from paneldeck.workspace.project import Project
from paneldeck.workspace.session import Session
from paneldeck.workspace.undo.recorder import Recorder

_LINE_CHARS = 400


@dataclass(frozen=True)
class Grant:
    """One thing that is allowed."""

    kind: str
    value: str
    place: str = ""  # the file or setting that it comes from
    revoke: Callable[[], None] | None = None  # None if it cannot be taken back alone

    def __str__(self) -> str:
        return f"{self.kind}: {one_line(self.value, _LINE_CHARS)}" + (f" ({self.place})" if self.place else "")


def _stored(session: Session) -> Iterator[Grant]:
    project = session.project
    stored = project.grants.all()
    for kind, values in stored.items():
        if kind not in KINDS_OF_MARKS:
            yield from (Grant(kind, value, revoke=partial(project.revoke_one, kind, value)) for value in values)
    if stored.get("trust") or stored.get(TRUSTED_ITEMS):
        yield Grant("trust", "this project's config, servers, rules and hooks", revoke=partial(_end_trust, session))


def _end_trust(session: Session) -> None:
    session.project.revoke("trust", TRUSTED_ITEMS)
    session.world.processes.variables.forget_exports()


def _for_session(gate: Gate, recorder: Recorder) -> Iterator[Grant]:
    answers = gate.for_session
    for answer in sorted(answers):
        value = "edit project files" if answer == EDITS else " ".join(answer)
        yield Grant("this session", value, revoke=partial(answers.discard, answer))
    if recorder.gaps_accepted:
        ask_again = recorder.ask_about_gaps_again
        yield Grant("this session", "run sandboxed commands that undo may not revert", revoke=ask_again)


def _from_settings(project: Project) -> Iterator[Grant]:
    trusted = project.grants.all().get(TRUSTED_ITEMS, ())
    for rule in project.policy.rules:
        if rule.verdict == "allow":
            mark = rule.trust_mark
            revoke = partial(project.revoke_one, TRUSTED_ITEMS, mark) if mark in trusted else None
            yield Grant("rule", rule.text, rule.place, revoke)
    yield from (Grant(f"{hook.event} hook", hook.command, hook.place) for hook in project.policy.hooks)
    yield from (Grant("variable", each.name, str(each.file)) for each in project.policy.variables)
    yield from (Grant("commands", prefix, "allow_commands") for prefix in project.settings.allow_commands)
    yield from (Grant("secrets", name, "allow_secrets") for name in project.settings.allow_secrets)
    yield from (Grant("added folder", os.fspath(each), "--add-dir or add_dirs") for each in project.reach.added)


def _all_grants(session: Session) -> list[Grant]:
    """Return all that is allowed. What can be revoked comes first."""
    grants = [*_stored(session), *_for_session(session.gate, session.recorder), *_from_settings(session.project)]
    return sorted(grants, key=lambda grant: grant.revoke is None)


def listing(session: Session) -> str:
    """List all that is allowed, with a number for each grant that /revoke can take."""
    grants = _all_grants(session)
    lines = [f"{number if grant.revoke else '-':>2}  {grant}" for number, grant in enumerate(grants, 1)]
    if any(grant.revoke for grant in grants):
        lines.append("/revoke NUMBER revokes one. /revoke with no number revokes all the numbered ones.")
    return session.world.secrets.mask("\n".join(lines)) or "Nothing has been allowed."


def revoke_one(session: Session, text: str) -> str:
    """Take back the grant with that number or those words. Return what to tell the user."""
    grant = _named(_all_grants(session), text)
    mask = session.world.secrets.mask
    if grant.revoke is None:
        raise Problem(mask(f"Nothing was revoked. This comes from your settings, so remove it there: {grant}"))
    grant.revoke()
    later = " Servers and settings that it enabled last until the end of this session." if grant.kind == "trust" else ""
    left = f"\nStill allowed:\n{listing(session)}" if _all_grants(session) else ""
    return mask(f"Revoked {grant}.{later}{left}")


def revoke_all(session: Session) -> str:
    """Take back every grant. Return what to tell the user."""
    lines = [str(grant) for grant in _all_grants(session) if grant.revoke]
    session.project.revoke()
    session.gate.for_session.clear()
    session.recorder.ask_about_gaps_again()
    session.world.processes.variables.forget_exports()
    heading = "Revoked. Grants, allowed files, allow rules and hooks end now. Other trust ends with this session."
    return session.world.secrets.mask("\n  ".join([heading, *lines]))


def _named(grants: list[Grant], text: str) -> Grant:
    """Return the one grant that the text names: by its number, in full, or by a part that no other has."""
    number = number_in(text)
    if number is not None:
        found = grants[number - 1 : number] if number else []
    else:
        words = text.strip("`\"'").removesuffix(" *")
        found = [grant for grant in grants if words in (grant.value, grant.kind, str(grant)) or text == grant.value]
        found = found or [
            grant for grant in grants if words and words.lower() in f"{grant.kind}: {grant.value}".lower()
        ]
    found = [grant for grant in found if grant.revoke] or found[:1]
    if not found:
        raise Problem(f"No grant matches {one_line(text, 80)}, so nothing was revoked. /allow lists them.")
    if len(found) > 1:
        choices = [f"{grants.index(grant) + 1:>2}  {grant}" for grant in found]
        raise Problem("\n".join(["Several grants match, so nothing was revoked. Use the number of one:", *choices]))
    return found[0]
