"""paneldeck as an agent for Harbor, which runs Terminal-Bench. Harbor's Python need not have paneldeck."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions

from benchmarks.harbor_variables import variables_for

CHECKOUT, INSTALLED = Path(__file__).resolve().parent.parent, "/installed-agent"
_COMMAND = f'"$(PATH={INSTALLED}/bin:$PATH command -v paneldeck || echo paneldeck)"'  # the task keeps its own PATH
_INSTALL = f"""set -e
export UV_TOOL_DIR={INSTALLED}/tools UV_TOOL_BIN_DIR={INSTALLED}/bin UV_PYTHON_INSTALL_DIR={INSTALLED}/python
export PATH=$PATH:{INSTALLED}/uv
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={INSTALLED}/uv sh
uv tool install --quiet --compile-bytecode --link-mode=copy --python '>=3.11' {INSTALLED}/source
chmod -R a+rX {INSTALLED}"""
_EVENTS, _AT_A_LIMIT = "paneldeck.jsonl", 3
_USAGE = {
    "n_input_tokens": "prompt_tokens",
    "n_cache_tokens": "cached_tokens",
    "n_output_tokens": "completion_tokens",
    "cost_usd": "cost_usd",
}


class Options(InstalledAgentOptions):
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    budget: Annotated[int | None, Cli("--budget")] = None
    repack: Annotated[str | None, Cli("--repack")] = None
    max_steps: Annotated[int | None, Cli("--max-steps")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = None


class Paneldeck(BaseInstalledAgent):
    capabilities = AgentCapabilities(reasoning_effort=True)
    options_model = Options

    @staticmethod
    def name():
        return "paneldeck"

    def get_version_command(self):
        return f"{_COMMAND} --version"

    def parse_version(self, stdout):
        return stdout.split()[-1]

    async def install(self, environment):
        if self._version:
            raise ValueError(f"It installs the source in {CHECKOUT}. Check out the version that you want there.")
        await self.ensure_system_dependencies(environment, ("curl", "git"))
        with tempfile.TemporaryDirectory() as source:
            for name in ("panels", "tools", "workspace"):
                shutil.copytree(CHECKOUT / name, Path(source, name), ignore=shutil.ignore_patterns("__pycache__"))
            for name in ("pyproject.toml", "README.md"):
                shutil.copy(CHECKOUT / name, source)
            await environment.upload_dir(source, f"{INSTALLED}/source")
        await self.exec_as_root(environment, _INSTALL)

    @with_prompt_template
    async def run(self, instruction, environment, context):
        kind, _, name = (self.model_name or "").partition("/")
        if not name:
            raise ValueError("Give the model as -m KIND/NAME, as in -m anthropic/claude-sonnet-5-6.")
        env = variables_for(kind, os.environ)
        env |= {"PANELDECK_MODEL": f"{kind}:{name}", "PANELDECK_HOME": "/tmp/paneldeck"}
        task, events = f"{INSTALLED}/task.md", self.environment_logs_dir / _EVENTS
        await self._upload_config_text(environment, content=instruction, remote_path=task, filename="task.md")
        command = f"{_COMMAND} -p - --json --approve all {self.build_cli_flags()} < {task} > {events}"
        await self.exec_as_agent(
            environment, f"{command} || {{ code=$?; [ $code = {_AT_A_LIMIT} ] || exit $code; }}", env
        )

    def populate_context_post_run(self, context):
        """Fill in the run's usage and status from its events. A sum with an unknown part stays unknown."""
        if not (path := self.logs_dir / _EVENTS).exists():
            return
        whole_lines = path.read_text().split("\n")[:-1]  # a time limit may have cut the last
        events = list(map(json.loads, whole_lines))
        for field, key in _USAGE.items():
            parts = [event[key] for event in events if event["type"] == "usage"]
            setattr(context, field, sum(parts) if parts and None not in parts else None)
        done = next((event for event in events if event["type"] == "done"), {})
        context.metadata = {"status": done.get("status", "interrupted"), "reason": done.get("reason", "")}
