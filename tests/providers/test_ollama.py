"""Against a real Ollama where one is installed: a server of the tests' own, with its own models."""

import json
import os
import shutil
import subprocess
import urllib.request

import pytest

from paneldeck.workspace import events
from tests.loopback import call
from tests.rig import free_port, listening, write

pytestmark = [
    pytest.mark.xdist_group("llama"),
    pytest.mark.skipif(not shutil.which("ollama"), reason="ollama is not installed"),
]
WINDOW = 3_000
TEMPLATE = """{{ range .Tools }}{{ .Function.Name }} {{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}"}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


class Ollama:
    def __init__(self, folder):
        self.port = free_port()
        self.root = f"http://127.0.0.1:{self.port}"
        settings = {"HOST": self.root, "NO_CLOUD": "1", "CONTEXT_LENGTH": str(WINDOW)}
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), **{f"OLLAMA_{k}": v for k, v in settings.items()}}

    def run(self, *arguments):
        subprocess.run(["ollama", *arguments], env=self.env, check=True, capture_output=True)

    def load(self, name, **options):
        body = json.dumps({"model": name, "options": options}).encode()
        urllib.request.urlopen(f"{self.root}/api/generate", body).close()


@pytest.fixture(scope="module")
def ollama(gguf, tmp_path_factory):
    ollama = Ollama(folder := tmp_path_factory.mktemp("ollama"))
    write(folder / "Modelfile", f'FROM {gguf}\nTEMPLATE """{TEMPLATE}"""\n')
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], env=ollama.env, **quiet) as child:
        try:
            listening(ollama.port)
            ollama.run("create", "smol", "-f", folder / "Modelfile")
            ollama.run("cp", "smol", "alias")
            yield ollama
        finally:
            child.terminate()


def test_a_conversation_goes_on_from_another_models_calls(start, home, ollama):
    rig = start()
    rig.turn(call("run_command", command="echo otter"))
    rig.close()
    write(home / "config.toml", '[models."ollama:smol"]\nmax_output = 4\n')
    rig = start(resume=True, model="ollama:smol", base_url=ollama.root, effort="high")
    rig.do("What did it print?")
    assert not rig.of(events.Failed)
    assert rig.of(events.Delta)
    assert rig.of(events.Measured)[0].prompt_tokens > 200
    assert "does not take effort" in rig.notices


@pytest.mark.parametrize(
    ("name", "options"), [("alias", {}), ("Smol:latest", {}), ("smol", {"num_ctx": 8_000})], ids=str
)
def test_the_window_is_the_one_that_our_requests_get(start, ollama, name, options):
    ollama.load("smol", **options)
    rig = start(model=f"ollama:{name}", base_url=ollama.root)
    assert rig.run(rig.session.models.ready()).window == WINDOW


def test_a_missing_model_says_how_to_get_it_and_is_found_once_it_is_there(start, ollama):
    rig = start(model="ollama:later", base_url=ollama.root)
    assert "`ollama pull later`" in rig.do("Hello.")
    ollama.run("cp", "smol", "later")
    assert rig.run(rig.session.models.ready()).window == WINDOW
