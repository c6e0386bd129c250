"""The two themes. Everything else names a meaning, never a colour."""

from __future__ import annotations

import functools

from prompt_toolkit.styles import Style

_NAMES = (
    "dim",
    "faint",
    "surface",
    "chosen",
    "blue",
    "green",
    "yellow",
    "red",
    "purple",
    "cyan",
    "orange",
    "plus",
    "minus",
)
_PALETTES = {
    "dark": "#8a93a6 #464d5e #262b36 #39415a #7aa2f7 #9ece6a #e0af68 #f7768e #bb9af7 #6fd0d8 #ff9e64 #1e3224 #3d2229",
    "light": "#626a7a #b9bfcc #e8eaf0 #cfd8f2 #2a5bd7 #387a1c #8f6400 #c42b45 #7a3fd1 #0b7680 #b35100 #dff3dc #fbe0e3",
}
_RULES = {
    "dim": "{dim}",
    "faint": "{faint}",
    "strong": "bold",
    "accent": "{blue} bold",
    "good": "{green}",
    "warning": "{yellow}",
    "bad": "{red}",
    "person": "bold",
    "reasoning": "{dim} italic",
    "heading": "{purple} bold",
    "em": "italic",
    "s": "strike",
    "code": "{cyan}",
    "link": "{blue} underline",
    "added": "{green} bg:{plus}",
    "removed": "{red} bg:{minus}",
    "hunk": "{cyan}",
    "found": "reverse",
    "chosen": "bg:{chosen} bold",
    "bar": "bg:{surface}",
    "bottom-toolbar": "noreverse bg:{surface}",
    "completion-menu": "bg:{surface} fg:default",
    "completion-menu.completion.current": "noreverse bg:{chosen} fg:default bold",
    "completion-menu.meta.completion": "bg:{surface} {dim}",
    "completion-menu.meta.completion.current": "bg:{chosen} fg:default",
    "group.prompt": "{purple}",
    "group.files": "{blue}",
    "group.results": "{orange}",
    "group.history": "{cyan}",
    "group.core": "{yellow}",
    "group.chat": "{green}",
    "pygments.comment": "{dim} italic",
    "pygments.keyword": "{purple}",
    "pygments.operator.word": "{purple}",
    "pygments.name.function": "{blue}",
    "pygments.name.class": "{yellow}",
    "pygments.name.tag": "{blue}",
    "pygments.name.builtin": "{cyan}",
    "pygments.name.decorator": "{orange}",
    "pygments.literal.string": "{green}",
    "pygments.literal.number": "{orange}",
    "pygments.generic.heading": "{purple} bold",
    "pygments.generic.subheading": "{purple} bold",
}


@functools.cache
def style_of(theme: str) -> Style:
    palette = dict(zip(_NAMES, _PALETTES[theme].split(), strict=True))
    return Style([(name, rule.format(**palette)) for name, rule in _RULES.items()])
