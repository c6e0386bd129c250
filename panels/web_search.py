"""What a web search found: a snapshot of the provider's summary and its sources."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.text import one_line, plural, without_codes, without_surrogates
from paneldeck.panels.world import World

_TITLE_CHARS = 200
_QUOTE_CHARS = 600


@dataclass(frozen=True)
class Source:
    """A page that a search found or that its summary cites. One page may be reported several times."""

    url: str
    title: str = ""
    date: str = ""
    quote: str = ""
    cited: bool = False


@dataclass(frozen=True)
class Findings:
    """The outcome of a search."""

    summary: str  # by the model that searched
    sources: tuple[Source, ...]
    gaps: tuple[str, ...] = ()  # a sentence for each way in which it is incomplete


@dataclass(frozen=True)
class WebSearch(Output):
    """Its title is the query."""

    pages: int = 0
    kind: str = field(default="websearch", init=False)
    syntax = "markdown"

    @classmethod
    def of(cls, world: World, query: str, findings: Findings) -> WebSearch:
        def clean(text: str) -> str:
            """Mask before anything is shortened, since half of a secret would not be recognized."""
            return world.secrets.mask(without_codes(without_surrogates(text)))

        pages = _by_page(findings.sources)
        sections = [clean(gap) for gap in findings.gaps]
        if findings.summary:
            sections.append(f"A model's summary:\n{clean(findings.summary)}")
        if pages:
            entries = (_entry(number, reports, clean) for number, reports in enumerate(pages, 1))
            sections.append("\n".join(["Sources (open_url opens a whole page):", *entries]))
        return cls(query, excerpt("\n\n".join(sections), MAX_CHARS), world.size_limits.output_chars, len(pages))

    @property
    def detail(self) -> str:
        return f"snapshot, {plural(self.pages, 'source')}"

    @property
    def question(self) -> str:
        return f"websearch {self.title}"

    def inline(self) -> None:
        return None


def _by_page(sources: Iterable[Source]) -> list[list[Source]]:
    """Group the reports of each page, with the cited pages first."""
    pages: dict[str, list[Source]] = {}
    for source in sorted(sources, key=lambda source: not source.cited):
        pages.setdefault(source.url, []).append(source)
    return list(pages.values())


def _entry(number: int, reports: Sequence[Source], clean: Callable[[str], str]) -> str:
    """Describe one page: its address, its title and date where they are known, and what was quoted from it."""
    title = next((report.title for report in reports if report.title), "")
    date = next((f"({report.date})" for report in reports if report.date), "")
    quotes = dict.fromkeys(report.quote for report in reports if report.quote)
    lines = [f"{number}. {clean(reports[0].url)}"]
    if heading := one_line(clean(f"{title} {date}"), _TITLE_CHARS):
        lines.append(f"   {heading}")
    lines += [f"   > {one_line(clean(quote), _QUOTE_CHARS)}" for quote in quotes]
    return "\n".join(lines)
