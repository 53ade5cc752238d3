"""Runs a program of the tests in forks of a Python that has made the program's imports already.

Imports are most of what a short command costs, and the tests give a thousand. A fork is still a process of its own,
with its folder, environment, output and exit status, and the processes that it starts are new Pythons as always.

A program is a module with the functions `warm_up`, which a server calls once, and `main`, which each fork calls.
"""

import atexit
import gc
import importlib
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections import deque
from pathlib import Path

from sentlm.sweep.worker.guard import die_with_parent

_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "OMP_", "MPL", "TZ")
"""How the names begin of the variables that Python or a loaded library has read before a server forks."""


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


class ForkServers:
    """Two servers that take turns. Their hash seeds differ, so a result that follows the order of a set still shows."""

    def __init__(self, program):
        self._program, self._environment = program, dict(os.environ)
        self._idle = deque([None, None])  # each is started when its turn first comes
        atexit.register(self._close)

    def can_run(self, environment):
        """Whether a fork would behave as a Python does that starts with this environment."""
        return _read_at_start(environment) == _read_at_start(self._environment)

    def run(self, arguments, *, cwd, env, timeout=600):
        """The program's `CompletedProcess`. It is killed if it takes longer than `timeout` seconds."""
        arguments = [*map(str, arguments)]
        server = (self._idle.popleft() if self._idle else None) or self._start()
        with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
            request = {"arguments": arguments, "cwd": str(cwd), "env": env, "outputs": [stdout.name, stderr.name]}
            try:
                server.stdin.write(json.dumps(request).encode() + b"\n")
                server.stdin.flush()
                if not select.select([server.stdout], [], [], timeout)[0]:
                    raise subprocess.TimeoutExpired(arguments, timeout, stdout.read(), stderr.read())
                status = int(server.stdout.readline())
            except BaseException:
                with server:
                    server.kill()  # and with it the fork
                raise
            self._idle.append(server)
            return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())

    def _start(self):
        return subprocess.Popen(
            [sys.executable, "-m", __name__, self._program],
            cwd=Path(__file__).parent.parent,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def _close(self):
        for server in filter(None, self._idle):
            server.communicate()


def _next_request():
    """Fork for each request, and answer with the fork's exit status. The call returns only in the forks."""
    server = os.getpid()
    while line := sys.stdin.readline():
        if (fork := os.fork()) == 0:
            die_with_parent(server)
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), flush=True)
    os._exit(0)


def _become(arguments, cwd, env, outputs):
    """Give this process what `python -m` would have started it with."""
    for descriptor, path in enumerate([os.devnull, *outputs]):
        with open(path, "a" if descriptor else "r") as stream:
            os.dup2(stream.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.path[0], sys.argv[1:] = os.getcwd(), arguments


def _run_and_exit(main):
    """End as Python does, but for taking each module apart, which in a fork costs more than most commands."""
    status = 0
    try:
        main()
    except SystemExit as ending:
        if not isinstance(status := ending.code or 0, int):
            raise
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _serve(name):
    gc.disable()
    program = importlib.import_module(name)
    program.warm_up()
    gc.freeze()
    gc.enable()
    _become(**_next_request())
    _run_and_exit(program.main)


if __name__ == "__main__":
    _serve(sys.argv[1])
