"""The warm child that does a worker's runs, and what a worker needs of any process that it supervises."""

import contextlib
import os
import select
import signal
import time
import traceback
from typing import Protocol

from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures, guard
from sentlm.sweep.worker.execute import Executor
from sentlm.sweep.worker.messages import Answer, Assignment, Failed, decode_answer
from sentlm.sweep.worker.relay import Relay
from sentlm.utils.redaction import note_given


class Children(Protocol):
    def poll(self, seconds: float) -> Answer | None:
        """The answer to the assignment, if it comes in that time."""

    def signal(self, number: int) -> None: ...

    def memory_gb(self) -> float:
        """Of all the run's processes on this node."""

    def kill(self) -> None:
        """Returns when they are gone."""


class WarmChild:
    """A fork of the worker that does one assignment after another. Each message is one line of JSON."""

    def __init__(self, store: Store, target: str) -> None:
        self.target = target
        childs_tasks, self._tasks = os.pipe()
        self._answers, childs_answers = os.pipe()
        self._relay = Relay()
        parent = os.getpid()
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, guard.SIGNALS)  # until the child is ready for them
        self.pid = os.fork()
        """Of the child's guard, which passes signals on."""
        if self.pid == 0:
            os.close(self._tasks)
            os.close(self._answers)
            self._relay.redirect_own_output()
            _serve(store, parent, childs_tasks, childs_answers)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        os.close(childs_tasks)
        os.close(childs_answers)
        self._poller = select.poll()
        self._poller.register(self._answers, select.POLLIN)
        self._poller.register(self._relay.reading_end, select.POLLIN)
        self._received = b""
        self.alive = True

    def start(self, assignment: Assignment) -> None:
        message = assignment.encode()
        note_given(message)
        with contextlib.suppress(BrokenPipeError):  # `poll` then finds how it died
            _send(self._tasks, message)

    def poll(self, seconds: float) -> Answer | None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and (ready := dict(self._poller.poll(left * 1000))):
            if self._relay.reading_end in ready:  # first, since a run prints its last words before it answers
                self._relay.pass_on()
            if self._answers not in ready:
                continue
            more = os.read(self._answers, 1 << 16)
            if not more:
                return self._died(os.waitpid(self.pid, 0)[1])
            self._received += more
            if more.endswith(b"\n"):
                answer = decode_answer(self._received)
                self._received = b""
                self._relay.end_of_run()
                if answer.needs_new_process:
                    self.kill()
                return answer
        pid, status = os.waitpid(self.pid, os.WNOHANG)  # a process that it forked may hold the pipe open
        return self._died(status) if pid else None

    def _died(self, status: int) -> Answer:
        self.alive = False
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)  # in case it was the guard that was killed
        os.close(self._tasks)
        os.close(self._answers)
        self._relay.close()
        return Failed(failures.from_exit(os.waitstatus_to_exitcode(status)), died=True)

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def memory_gb(self) -> float:
        return guard.memory_gb(guard.descendants(self.pid))

    def kill(self) -> None:
        if self.alive:
            os.kill(self.pid, guard.END)
            self._died(os.waitpid(self.pid, 0)[1])


def _send(descriptor: int, message: bytes) -> None:
    view = memoryview(message + b"\n")
    while view:
        written = os.write(descriptor, view)
        view = view[written:]


def _serve(store: Store, parent: int, tasks: int, answers: int) -> None:
    try:
        os.setpgid(0, 0)
        guard.become_guarded(parent)
        executor = Executor(store)
        executor.report_stacks()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, guard.SIGNALS)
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
