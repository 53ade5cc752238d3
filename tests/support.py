"""Ways for tests to drive sentlm: as a user does, through its command, or one stage at a time in this process."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import yaml

from sentlm.runtime import Execution
from sentlm.sweep.catalogue import Catalogue, Declaration, Input
from sentlm.sweep.stage import Context, Stage, Upstream
from sentlm.sweep.store.paths import Store
from sentlm.utils.stamps import check_files

ROOT = Path(__file__).resolve().parent.parent
SENTLM = [sys.executable, "-m", "sentlm"]


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_for(condition, seconds=120, every=0.1):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(every)
    return value


class Project:
    """A user's folder, with a store of its own."""

    fork_servers = None
    """Set by conftest.py. They spare the commands of `sentlm` their imports. `start` always gives a new Python."""

    def __init__(self, folder, store=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = Path(store or self.folder / "store")
        self.env = {"SENTLM_STORE": str(self.store)}

    def write(self, name, content):
        """Write text, or a dict as YAML."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        path.write_text(text)
        return path

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [*SENTLM, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env,
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def sentlm(self, *arguments, status=0, timeout=600):
        """Run a command, check its exit status unless that is None, and return it with `stdout` and `stderr`."""
        done = self._run(arguments, timeout)
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert done.returncode != 2 or "Traceback" not in done.stderr, done.stderr
        return done

    def _run(self, arguments, timeout):
        environment = os.environ | self.env
        if self.fork_servers and self.fork_servers.can_run(environment):
            return self.fork_servers.run(arguments, cwd=self.folder, env=environment, timeout=timeout)
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def plan(self, sweep, *arguments):
        return json.loads(self.sentlm("plan", sweep, *arguments, "--json").stdout)

    def status(self, sweep):
        return json.loads(self.sentlm("status", sweep, "--json").stdout)

    def results(self, sweep):
        return json.loads(self.sentlm("results", sweep, "--format", "json").stdout)

    def records(self):
        """Every result file in the store, by id."""
        return {path.stem: json.loads(path.read_bytes()) for path in self.store.glob("results/*/*.json")}


def catalogue_with(folder, *, store=None, data=None, encoders=None, datasets=None, download=False):
    """The catalogue of a sweep file in `folder` that has these entries."""

    def entries(kind, specs):
        return {name: Declaration(spec, folder, f"sweep.yaml:3: {kind}.{name}") for name, spec in (specs or {}).items()}

    return Catalogue(
        store=Store(store or folder / "store"),
        base=folder,
        data=data or folder / "data",
        encoders=entries("encoders", encoders),
        datasets=entries("datasets", datasets),
        download=download,
    )


def run_ranks(module, folder, *arguments, port=0):
    """Run a module as two ranks on loopback. Returns each one's exit status and log."""
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    ranks = []
    try:
        for rank in "01":
            with (folder / f"{rank}.log").open("w") as log:
                env = os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank, "GLOO_SOCKET_IFNAME": "lo"}
                command = [sys.executable, "-m", module, folder, *arguments]
                ranks.append(subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log))
        return [(each.wait(900), (folder / f"{rank}.log").read_text()) for rank, each in enumerate(ranks)]
    finally:
        for each in ranks:
            each.kill()


def run_stage(stage, catalogue, *, execution=None, **runtime):
    """Run a stage in this process, after all that it needs. Returns its metrics, details and artifact."""
    needs = stage.needs(catalogue)
    for need in needs.values():
        assert not (isinstance(need, Input) and need.missing), need.missing
        if isinstance(need, Input):
            check_files(need.files)
    upstream = {
        name: catalogue.once(("test run", type(need), need.model_dump_json()), lambda n=need: run_stage(n, catalogue))
        for name, need in needs.items()
        if isinstance(need, Stage)
    }
    run_id = os.urandom(8).hex()
    context = Context(
        id=run_id,
        artifact=catalogue.store.artifact(run_id),
        inputs={name: json.loads(json.dumps(need.location)) for name, need in needs.items() if isinstance(need, Input)},
        upstream=upstream,
        execution=execution or Execution(),
        **{"checkpoints": catalogue.store.checkpoints(run_id, 1)} | runtime,
    )
    metrics = stage.run(context)
    return Upstream(id=run_id, artifact=context.artifact, metrics=metrics, details=context.details)
