"""Writes settings into the user's own config, and keeps all else that is there."""

from __future__ import annotations

from collections.abc import Mapping

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import split_lines
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.workspace.config.files import MAX_BYTES, object_in, text_of
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.config.settings import NO_MODEL


def saved_settings(paths: Paths) -> dict[str, object]:
    """Return what the user's config holds, by name."""
    path = paths.config / "config.toml"
    return {name.replace("-", "_"): value for name, value in object_in(path, text_of(path)).items()}


def model_settings(model: str | None, base_url: str | None) -> dict[str, object]:
    """Return the settings that choose a model. They replace or remove the old address, which must not get its key."""
    return {"model": model or NO_MODEL, "base_url": base_url if model and base_url else None}


def save_settings(paths: Paths, values: Mapping[str, object]) -> None:
    """Write the values into the user's config. None removes a setting."""
    import tomlkit

    path = paths.config / "config.toml"
    old = decode(disk.read(path, str(path), MAX_BYTES) if path.exists() else b"", str(path))
    try:
        document = tomlkit.parse("".join(f"{line}\n" for line in split_lines(old.text)))
    except ValueError as error:
        raise Problem(f"Nothing was saved: {path} cannot be read. {error}.") from None
    for name, value in values.items():
        for key in [key for key in document if key.replace("-", "_") == name] or [name]:
            if value is None:
                document.pop(key, None)
            else:
                document[key] = value
    ending = "\r\n" if "\r\n" in old.text else "\n"
    try:
        data = old.bom + old.encode(tomlkit.dumps(document).replace("\n", ending))
    except UnicodeEncodeError:
        raise Problem(f"Nothing was saved: {path} is in {old.encoding}, which cannot encode the new text.") from None
    disk.write(path.resolve(), data, str(path), mode=0o600)
