"""The fresh processes of a distributed run: starting and watching them, and being one."""

import contextlib
import faulthandler
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from sentlm import atomic
from sentlm.sweep.store.attempts import ending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures
from sentlm.sweep.worker.execute import Executor
from sentlm.sweep.worker.messages import Answer, Assignment, Failed, Finished, decode_answer
from sentlm.sweep.worker.warm_child import die_with_parent, kill_below, own_memory_gb


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Ranks:
    """Fresh processes for one run. The first that fails ends them all."""

    def __init__(
        self, store: Store, assignment: Assignment, command: Sequence[str], across_nodes: Sequence[str]
    ) -> None:
        """`command` runs `serve_rank` on the folder given after it. `across_nodes` is its launcher, if any."""
        resources, run = assignment.resources, assignment.runs[0]
        self._folder = store.exchange(run.id, run.attempt)
        self._size = size = resources.processes
        atomic.write(self._folder / "assignment.json", assignment.encode())
        each_node = size // resources.nodes
        environment = os.environ | {
            "MASTER_ADDR": socket.gethostname() if across_nodes else "127.0.0.1",
            "MASTER_PORT": str(_free_port()),
            "WORLD_SIZE": str(size),
            "LOCAL_WORLD_SIZE": str(each_node),
            "OMP_NUM_THREADS": str(max(1, resources.cpus // each_node)),
        }
        command = [*across_nodes, *command, str(self._folder)]
        if across_nodes:
            self._processes = [subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)]
            return
        environment.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        environment["SENTLM_PARENT"] = str(os.getpid())
        self._processes = [
            subprocess.Popen(command, env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)})
            for rank in range(size)
        ]

    def poll(self, seconds: float) -> Answer | None:
        codes = [process.poll() for process in self._processes]
        if None in codes and not any(codes):
            time.sleep(min(seconds, 0.1))
            return None
        self.kill()
        failed = [code for code in codes if code]
        if first_failure := self._answer("first-failure"):
            signalled = [code for code in failed if code < 0]
            if signalled:  # the rank that answered only saw this one vanish
                return Failed(failures.from_exit(signalled[0]), died=True)
            return first_failure
        answers = [self._answer(str(rank)) for rank in range(self._size)]
        if None in answers:
            code = failed[0] if failed else 0
            if code > 128:  # srun's way to give a signal
                code = 128 - code
            return Failed(failures.from_exit(code), died=True)
        finished = [answer for answer in answers if isinstance(answer, Finished)]
        if not finished:
            return answers[0]
        if len(finished) < self._size:
            return Failed(ending("interrupted", "its ranks did not stop together"))
        finished[0].cpu_seconds = sum(answer.cpu_seconds for answer in finished)
        return finished[0]

    def _answer(self, name: str) -> Answer | None:
        try:
            return decode_answer((self._folder / f"{name}.json").read_bytes())
        except FileNotFoundError:
            return None

    def signal(self, number: int) -> None:
        # Always USR2: srun passes that on, but answers SIGTERM by killing its tasks.
        for process in self._processes:
            process.send_signal(signal.SIGUSR2)

    def memory_gb(self) -> float:
        return sum(own_memory_gb(process.pid) for process in self._processes)

    def kill(self) -> None:
        for process in self._processes:
            if process.poll() is None and len(self._processes) < self._size:
                process.terminate()  # srun, which must live to end its tasks
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(15)
            if process.poll() is None:
                kill_below(process.pid)
                process.kill()
            process.wait()


def serve_rank(store: Store, folder: Path) -> int:
    """Be one rank. Returns the exit status."""
    if parent := os.environ.get("SENTLM_PARENT"):
        die_with_parent(int(parent))
    faulthandler.enable()
    rank = int(os.environ["RANK"])
    assignment = Assignment.decode((folder / "assignment.json").read_bytes())
    answer = Executor(store, rank=rank).perform(assignment)
    if isinstance(decode_answer(answer), Failed):
        atomic.create(folder / "first-failure.json", answer)
        return 1
    atomic.write(folder / f"{rank}.json", answer)
    return 0
