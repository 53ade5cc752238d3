"""The warm child that does a worker's runs, and what a worker needs of any process that it supervises."""

import contextlib
import faulthandler
import os
import select
import signal
import sys
import traceback
from typing import Protocol

import psutil

from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures
from sentlm.sweep.worker.execute import Executor
from sentlm.sweep.worker.messages import Answer, Assignment, Failed, decode_answer

_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int) -> None:
    """Have the kernel end this process when its parent ends, so that a kill leaves no orphan at work."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def own_memory_gb(pid: int) -> float:
    """Mapped files, such as vectors, are left out: the kernel can drop them."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0.0
    return float(memory.rss - getattr(memory, "shared", 0)) / 2**30


def kill_below(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()


class Children(Protocol):
    def poll(self, seconds: float) -> Answer | None:
        """The answer to the assignment, if it comes in that time."""

    def signal(self, number: int) -> None: ...

    def memory_gb(self) -> float: ...

    def kill(self) -> None: ...


class WarmChild:
    """A fork of the worker that does one assignment after another. Each message is one line of JSON."""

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

    def start(self, assignment: Assignment) -> None:
        with contextlib.suppress(BrokenPipeError):  # `poll` then finds how it died
            _send(self._tasks, assignment.encode())

    def poll(self, seconds: float) -> Answer | None:
        while self._poller.poll(seconds * 1000):
            more = os.read(self._answers, 1 << 16)
            if not more:
                return self._died(os.waitpid(self.pid, 0)[1])
            self._received += more
            if more.endswith(b"\n"):
                answer, self._received = decode_answer(self._received), b""
                if isinstance(answer, Failed) and answer.needs_new_process:
                    self.kill()
                return answer
        pid, status = os.waitpid(self.pid, os.WNOHANG)  # a process that it forked may hold the pipe open
        return self._died(status) if pid else None

    def _died(self, status: int) -> Answer:
        self.alive = False
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)  # what the run started
        os.close(self._tasks)
        os.close(self._answers)
        return Failed(failures.from_exit(os.waitstatus_to_exitcode(status)), died=True)

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def memory_gb(self) -> float:
        return own_memory_gb(self.pid)

    def kill(self) -> None:
        if self.alive:
            kill_below(self.pid)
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
                answer = executor.perform(Assignment.decode(line))
                if os.getpid() != me:  # the run forked, and its child fell through to here
                    break
                _send(answers, answer)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
