"""Lists what is masked in real trees, so that each alarm can be judged: `python -m benchmarks.masking FOLDER...`.

A folder with a sample env file is taken as a project whose owner has copied that file to `.env`.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.secrets.secret_files import holds_secrets

SAMPLE = re.compile(r"[._]?env[._-](example|sample|template|dist)(\.\w+)?")


def alarms(top):
    """Each text file but the secret ones, with the first line that masking changes in it."""
    with tempfile.TemporaryDirectory() as scratch:
        in_force = {os.path.dirname(top): Secrets(Path(scratch, "none"), b"")}
        for number, (folder, _, names) in enumerate(os.walk(top)):
            secrets = in_force[folder] = in_force[os.path.dirname(folder)]
            if samples := list(filter(SAMPLE.fullmatch, names)):
                (project := Path(scratch, str(number))).mkdir()
                (project / ".env").write_bytes(Path(folder, samples[0]).read_bytes())
                secrets = in_force[folder] = Secrets(project, b"")
                secrets.learn_project()
            for path in (Path(folder, name) for name in names if not holds_secrets(name) and name not in samples):
                if path.is_file() and b"\0" not in (data := path.read_bytes()):
                    text = data.decode(errors="replace")
                    masked = secrets.mask(text)
                    at = len(os.path.commonprefix([text, masked])) if masked != text else None
                    yield path, at is not None and text[max(0, at - 50) : at + 40]


if __name__ == "__main__":
    for top in sys.argv[1:]:
        found = list(alarms(os.path.abspath(top)))
        masked = [(path, place) for path, place in found if place]
        print(*(f"{os.path.relpath(path, top)}: {place!r}" for path, place in masked), sep="\n")
        print(f"{top}: something is masked in {len(masked):,} of {len(found):,} files")
