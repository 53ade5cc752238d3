"""The fresh processes of a distributed run: starting and watching them, and being one."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sentlm.sweep.store import attempts
from sentlm.sweep.store.attempts import ending
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures, guard
from sentlm.sweep.worker.execute import Executor
from sentlm.sweep.worker.messages import Answer, Assignment, Failed, Finished, decode_answer, encode_answer
from sentlm.sweep.worker.relay import Relay
from sentlm.utils import atomic
from sentlm.utils.processes import THREAD_VARIABLES, reserve_port
from sentlm.utils.redaction import note_given

_KILLED_FOR_MEMORY = re.compile(rb"srun: error: .*: Out Of Memory|error: Detected \d+ oom[-_]kill event")
"""What Slurm writes when a cgroup's limit ends a rank. srun then exits with 1, as it does after any other error."""
_LOG_TAIL_BYTES = 1 << 20


class Ranks:
    """Fresh processes for one run. The first that fails ends them all."""

    def __init__(
        self,
        store: Store,
        assignment: Assignment,
        command: Sequence[str],
        across_nodes: Sequence[str],
        log: Path | None = None,
    ) -> None:
        """`command` runs `serve_rank` on the folder given after it.

        `across_nodes` is its launcher, if any, and `log` is the file that this process's output goes to.
        """
        resources, run = assignment.setup.resources, assignment.runs[0]
        self._folder = store.exchange(run.id, run.attempt)
        self._size = size = resources.processes
        self._by_launcher = bool(across_nodes)
        self._log = log if across_nodes and log and log.is_file() else None
        self._log_start = self._log.stat().st_size if self._log else 0
        for each in assignment.runs:
            attempts.clear_folders(store, each.id, each.attempt)
        message = assignment.encode()
        note_given(message)
        atomic.write(self._folder / "assignment.json", message)
        self._port = reserve_port()
        each_node = size // resources.nodes
        threads = max(1, resources.cpus // resources.workers_per_job // each_node)
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
        environment |= {
            "MASTER_ADDR": socket.gethostname() if across_nodes else "127.0.0.1",
            "MASTER_PORT": str(self._port.getsockname()[1]),
            "WORLD_SIZE": str(size),
            "LOCAL_WORLD_SIZE": str(each_node),
        }
        command = [*across_nodes, *command, str(self._folder)]
        self._relay = Relay()
        start = partial(subprocess.Popen, command, stdout=self._relay.writing_end, stderr=subprocess.STDOUT)
        if across_nodes:
            self._processes = [start(env=environment, stdin=subprocess.DEVNULL)]
            return
        environment.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        environment["SENTLM_PARENT"] = str(os.getpid())
        self._processes = [
            start(env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)}) for rank in range(size)
        ]

    def poll(self, seconds: float) -> Answer | None:
        codes = [process.poll() for process in self._processes]
        failed = [code for code in codes if code]
        if None in codes and not failed:
            self._relay_for(min(seconds, 0.1))
            return None
        self.kill()
        if failed and _KILLED_FOR_MEMORY.search(self._launcher_said()):  # the other ranks only saw that one vanish
            return Failed(ending("memory", "out of memory", "Slurm killed one of its ranks for memory"), died=True)
        if first_failure := self._answer("first-failure"):
            signalled = [code for code in failed if code < 0]
            if signalled:  # the rank that answered only saw this one vanish
                return Failed(failures.from_exit(signalled[0]), died=True)
            return first_failure
        answers = [self._answer(str(rank)) for rank in range(self._size)]
        if None in answers:
            code = failed[0] if failed else 0
            if 128 < code < 128 + signal.NSIG:  # srun's way to give a signal
                code = 128 - code
            return Failed(failures.from_exit(code), died=True)
        finished = [answer for answer in answers if isinstance(answer, Finished)]
        if not finished:
            return answers[0]
        if len(finished) < self._size:
            return Failed(ending("interrupted", "its ranks did not stop together"))
        finished[0].cpu_seconds = sum(answer.cpu_seconds for answer in finished)
        return finished[0]

    def _relay_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._relay.reading_end], [], [], left)[0]:
                self._relay.pass_on()

    def _launcher_said(self) -> bytes:
        """The end of what the launcher and its ranks have written to the log."""
        if self._log:
            with contextlib.suppress(OSError), self._log.open("rb") as stream:
                stream.seek(max(self._log_start, stream.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
                return stream.read()
        return b""

    def _answer(self, name: str) -> Answer | None:
        content = atomic.read(self._folder / f"{name}.json")
        return None if content is None else decode_answer(content)

    def signal(self, number: int) -> None:
        if number == signal.SIGTERM:  # srun passes USR2 on, but answers SIGTERM by killing its tasks
            number = signal.SIGUSR2
        for process in self._processes:
            process.send_signal(number)

    def memory_gb(self) -> float:
        return guard.memory_gb([each for process in self._processes for each in guard.descendants(process.pid)])

    def kill(self) -> None:
        for process in self._processes:
            # srun must live to end its tasks, and a guard to end what is below it.
            process.send_signal(signal.SIGTERM if self._by_launcher else guard.END)
        for process in self._processes:
            deadline = time.monotonic() + 15
            while process.poll() is None and time.monotonic() < deadline:
                self._relay_for(0.01)  # srun does not end while it has output to deliver
            process.kill()
            process.wait()
        self._port.close()
        self._relay.close()


def serve_rank(store: Store, folder: Path) -> int:
    """Be one rank. Returns the exit status."""
    if parent := os.environ.get("SENTLM_PARENT"):  # else Slurm ends what the rank leaves
        guard.become_guarded(int(parent))
    rank = int(os.environ["RANK"])
    assignment = Assignment.decode(atomic.retried(Path.read_bytes)(folder / "assignment.json"))
    executor = Executor(store, rank=rank)
    executor.report_stacks()
    answer = executor.perform(assignment)
    if isinstance(failure := decode_answer(answer), Failed):
        if not parent:  # started by srun, perhaps on another node than its worker's
            failure.ending.update(node=os.environ.get("SLURMD_NODENAME", ""), host=socket.gethostname())
        atomic.create(folder / "first-failure.json", encode_answer(failure))
        return 1
    atomic.write(folder / f"{rank}.json", answer)
    return 0
