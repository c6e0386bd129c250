"""What the wire formats share in writing a request's body."""

from __future__ import annotations

import re

from paneldeck.panels.base.panel import Picture

NO_ANSWER = "(no answer)"  # stands in for an empty reply, which providers refuse
_MAX_NAME_CHARS = 64


def data_url(picture: Picture) -> str:
    return f"data:{picture.media_type};base64,{picture.data}"


def sanitize_name(name: str) -> str:
    """Return the end of a name or id, with `_` for each character that some provider would reject."""
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[-_MAX_NAME_CHARS:]
