"""The processes that a worker supervises: one warm child for ordinary runs, or fresh ranks for a distributed one."""

import contextlib
import faulthandler
import os
import select
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import orjson
import psutil

from sentlm.sweep import failures, files
from sentlm.sweep.attempts import ending
from sentlm.sweep.execute import Answer, Executor, Task
from sentlm.sweep.store import Store

_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int) -> None:
    """Have the kernel end this process when its parent ends, so that a kill leaves no orphan at work."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _own_memory_gb(pid: int) -> float:
    """Mapped files, such as vectors, are left out: the kernel can drop them."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0.0
    return float(memory.rss - getattr(memory, "shared", 0)) / 2**30


def _kill_below(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()


class Children(Protocol):
    def poll(self, seconds: float) -> Answer | None:
        """The answer to the task, if it comes in that time."""

    def signal(self, number: int) -> None: ...

    def memory_gb(self) -> float: ...

    def kill(self) -> None: ...


class WarmChild:
    """A fork of the worker that does task after task. Each message is one line of JSON."""

    def __init__(self, store: Store) -> None:
        (task_out, self._tasks), (self._answers, answer_in) = os.pipe(), os.pipe()
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._tasks)
            os.close(self._answers)
            _serve(store, parent, task_out, answer_in)
        os.close(task_out)
        os.close(answer_in)
        self._poller = select.poll()
        self._poller.register(self._answers, select.POLLIN)
        self._received = b""
        self.alive = True

    def start(self, task: Task) -> None:
        with contextlib.suppress(BrokenPipeError):  # `poll` then finds how it died
            _send(self._tasks, orjson.dumps(task))

    def poll(self, seconds: float) -> Answer | None:
        while self._poller.poll(seconds * 1000):
            if not (more := os.read(self._answers, 1 << 16)):
                return self._died(os.waitpid(self.pid, 0)[1])
            self._received += more
            if more.endswith(b"\n"):
                answer, self._received = orjson.loads(self._received), b""
                if answer.get("spoilt"):
                    self.kill()
                return answer  # type: ignore[no-any-return, unused-ignore]
        pid, status = os.waitpid(self.pid, os.WNOHANG)  # a process that it forked may hold the pipe open
        return self._died(status) if pid else None

    def _died(self, status: int) -> Answer:
        self.alive = False
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)  # what the run started
        os.close(self._tasks)
        os.close(self._answers)
        return {"ending": failures.from_exit(os.waitstatus_to_exitcode(status)), "died": True}

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def memory_gb(self) -> float:
        return _own_memory_gb(self.pid)

    def kill(self) -> None:
        if self.alive:
            _kill_below(self.pid)
            os.kill(self.pid, signal.SIGKILL)
            self._died(os.waitpid(self.pid, 0)[1])


def _send(descriptor: int, message: bytes) -> None:
    view = memoryview(message + b"\n")
    while view:
        view = view[os.write(descriptor, view) :]


def _serve(store: Store, parent: int, tasks: int, answers: int) -> None:
    try:
        die_with_parent(parent)
        os.setpgid(0, 0)
        faulthandler.enable()
        executor = Executor(store)
        me = os.getpid()
        with open(tasks, "rb") as lines:
            for line in lines:
                answer = executor.perform(orjson.loads(line))
                if os.getpid() != me:  # the run forked, and its child fell through to here
                    break
                _send(answers, answer)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Ranks:
    """Fresh processes for one run. The first that fails ends them all."""

    def __init__(self, store: Store, task: Task, command: Sequence[str], across_nodes: Sequence[str]) -> None:
        """`command` runs `serve_rank` on the folder given after it. `across_nodes` is its launcher, if any."""
        resources, run = task["resources"], task["runs"][0]
        self._folder = store.exchange(run["id"], run["attempt"])
        self._size = size = resources["processes"]
        files.write_json(self._folder / "task.json", task)
        each_node = size // resources["nodes"]
        environment = os.environ | {
            "MASTER_ADDR": socket.gethostname() if across_nodes else "127.0.0.1",
            "MASTER_PORT": str(_free_port()),
            "WORLD_SIZE": str(size),
            "LOCAL_WORLD_SIZE": str(each_node),
            "OMP_NUM_THREADS": str(max(1, (resources["cpus"] or 1) // each_node)),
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
        if first := files.read_json(self._folder / "first-failure.json"):
            died = [code for code in codes if code and code < 0]  # the others only saw it vanish
            return {"ending": failures.from_exit(died[0]), "died": True} if died else first
        answers = [files.read_json(self._folder / f"{rank}.json") for rank in range(self._size)]
        if None in answers:
            code = next(filter(None, codes), 0)
            return {"ending": failures.from_exit(128 - code if code > 128 else code), "died": True}
        if not all(("outputs" in answer) == ("outputs" in answers[0]) for answer in answers):
            return {"ending": ending("interrupted", "its ranks did not stop together")}
        if "outputs" in answers[0]:
            answers[0]["cpu_seconds"] = sum(answer["cpu_seconds"] for answer in answers)
        return answers[0]  # type: ignore[no-any-return, unused-ignore]

    def signal(self, number: int) -> None:
        # Always USR2: srun passes that on, but answers SIGTERM by killing its tasks.
        for process in self._processes:
            process.send_signal(signal.SIGUSR2)

    def memory_gb(self) -> float:
        return sum(_own_memory_gb(process.pid) for process in self._processes)

    def kill(self) -> None:
        for process in self._processes:
            if process.poll() is None and len(self._processes) < self._size:
                process.terminate()  # srun, which must live to end its tasks
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(15)
            if process.poll() is None:
                _kill_below(process.pid)
                process.kill()
            process.wait()


def serve_rank(store: Store, folder: Path) -> int:
    """Be one rank. Returns the exit status."""
    if parent := os.environ.get("SENTLM_PARENT"):
        die_with_parent(int(parent))
    faulthandler.enable()
    rank = int(os.environ["RANK"])
    task: Any = files.read_json(folder / "task.json")
    answer = Executor(store, rank=rank).perform(task)
    if "ending" in orjson.loads(answer):
        files.create(folder / "first-failure.json", answer)
        return 1
    files.write(folder / f"{rank}.json", answer)
    return 0
