"""What fitting took that the user and the model must both be told of."""

from __future__ import annotations

from dataclasses import dataclass, field

from paneldeck.panels.base.text import join_first

_MAX_NAMED = 8  # in one notice


@dataclass
class Losses:
    """Each list holds ids, some with their titles, in the order in which they were taken."""

    paged: list[str] = field(default_factory=list)  # every panel that was cut down, whatever its tier
    cut: list[str] = field(default_factory=list)  # those of them that lost current work, a pin's text or unseen text
    closed: list[str] = field(default_factory=list)  # panels of that kind that closed altogether
    running: list[str] = field(default_factory=list)  # those of them with a process behind them
    images: list[str] = field(default_factory=list)
    pastes: list[str] = field(default_factory=list)  # made of text that was too long for its message
    words: list[str] = field(default_factory=list)  # the turns and steps in which the user's words were cut
    steps: list[str] = field(default_factory=list)  # folded before the model had seen their results
    others: list[str] = field(default_factory=list)  # whole sentences

    @property
    def notices(self) -> list[str]:
        closed = set(self.closed)
        sentences = (
            (self.pastes, "The pasted or piped text cannot fit whole, so it is in {}, which can be paged."),
            (
                [id for id in self.cut if id not in closed],
                "{} cut down to fit: the rest can be paged or opened.",
            ),
            (self.closed, "{} closed to fit. Reopening brings a panel back."),
            (self.running, "The process of {} still runs."),
            (self.images, "{} closed: one request can hold no more images."),
            (
                self.steps,
                "{} was too large to show, and was folded to one line. Reopening it shows its calls and results.",
            ),
            (self.words, "The user's words in {} were cut to fit. Reopening a turn or step shows them whole."),
        )
        notices = [
            sentence.format(join_first(list(dict.fromkeys(ids)), _MAX_NAMED)) for ids, sentence in sentences if ids
        ]
        return [*self.others, *notices]

    @property
    def tokens(self) -> int:
        """An upper estimate of the tokens that the notices take in a request."""
        return sum(len(notice) for notice in self.notices) // 2
