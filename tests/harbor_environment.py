"""A Harbor environment on bubblewrap: this machine, read-only, with folders of its own where Harbor writes."""

import asyncio
import os
import shutil
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

_OWN = ("app", "logs", "tests", "installed-agent", "tmp", "home")


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    def _validate_definition(self):
        assert self.environment_dir.is_dir()

    def _outside(self, path):
        return self.trial_paths.trial_dir.resolve() / "root" / str(path).lstrip("/")

    async def start(self, force_build):
        shutil.copytree(self.environment_dir, self._outside("app"))
        for name in (*_OWN, "logs/agent", "logs/verifier", "logs/artifacts"):
            self._outside(name).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        shutil.rmtree(self._outside(""))

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        mounts = ["--dev", "/dev", "--proc", "/proc"]
        for path in (path for path in Path("/").iterdir() if path.name not in (*_OWN, "dev", "proc")):
            mounts += ["--ro-bind-try", path, path]
        for name in _OWN:
            mounts += ["--bind", self._outside(name), f"/{name}"]
        for path in filter(None, os.environ.get("BUBBLEWRAP_SHOWS", "").split(":")):
            mounts += ["--ro-bind", path, path]
        process = await asyncio.create_subprocess_exec(
            *("bwrap", *mounts, "--unshare-pid", "--die-with-parent", "--chdir", cwd or "/app", "bash", "-c", command),
            env={"PATH": os.environ["PATH"], "HOME": "/tmp", **(self._merge_env(env) or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
