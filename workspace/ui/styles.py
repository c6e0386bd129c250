"""The two themes. Everything else names a meaning, never a colour."""

from __future__ import annotations

import functools

from prompt_toolkit.styles import Style

_PALETTES = {
    "dark": {
        "dim": "#8a93a6",
        "faint": "#464d5e",
        "surface": "#262b36",
        "chosen": "#39415a",
        "blue": "#7aa2f7",
        "green": "#9ece6a",
        "yellow": "#e0af68",
        "red": "#f7768e",
        "purple": "#bb9af7",
        "cyan": "#6fd0d8",
        "orange": "#ff9e64",
        "plus": "#1e3224",
        "minus": "#3d2229",
    },
    "light": {
        "dim": "#626a7a",
        "faint": "#b9bfcc",
        "surface": "#e8eaf0",
        "chosen": "#cfd8f2",
        "blue": "#2a5bd7",
        "green": "#387a1c",
        "yellow": "#8f6400",
        "red": "#c42b45",
        "purple": "#7a3fd1",
        "cyan": "#0b7680",
        "orange": "#b35100",
        "plus": "#dff3dc",
        "minus": "#fbe0e3",
    },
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
    "selection": "reverse",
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
    "group.built-in": "{yellow}",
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
    palette = _PALETTES[theme]
    return Style([(name, rule.format(**palette)) for name, rule in _RULES.items()])
