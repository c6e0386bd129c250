"""How much one piece of context may bring in at a time."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SizeLimits:
    page_tokens: int = 25_000
    output_chars: int = 12_000
    command_chars: int = 8_200  # 8,000, and the line that says what was left out
    returning_chars: int = 32_000  # how much of an idle file's lines comes back when it is used again
    tree_tokens: int = 2_000
    memory_tokens: int = 1_000

    @classmethod
    def within(cls, budget: int | None) -> SizeLimits:
        """Return the default limits, lowered to suit a budget of that many tokens."""
        if budget is None:
            return cls()
        return cls(
            page_tokens=min(cls.page_tokens, int(budget * 0.45)),
            output_chars=min(cls.output_chars, int(budget * 0.75)),
            command_chars=min(cls.command_chars, int(budget * 0.75)),
            returning_chars=min(cls.returning_chars, budget // 2),
            tree_tokens=min(cls.tree_tokens, budget // 40),
            memory_tokens=min(cls.memory_tokens, budget // 30),
        )
