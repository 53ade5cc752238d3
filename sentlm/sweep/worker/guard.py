"""Sees that no process outlives the run that started it, and measures the memory of them all.

Runs are done below a guard: a small process that adopts their orphans. When the process that it guards ends, or the
worker dies or asks for it, the guard kills everything below itself. It then ends as the guarded process did.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
import time
from typing import NoReturn

import psutil

END = signal.SIGUSR1
"""Asks a guard to kill all below it."""
SHOW_STACKS = signal.SIGURG
"""Asks the guarded process to print where its threads are."""
_PASSED_ON = {signal.SIGTERM, signal.SIGUSR2, SHOW_STACKS}
SIGNALS = {END, signal.SIGCHLD, signal.SIGINT, signal.SIGHUP, *_PASSED_ON}
_KILL_SECONDS = 60
"""A process that waits for a dead file server cannot be killed. After this long it is left."""
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)


def die_with_parent(parent: int, number: int = signal.SIGKILL) -> None:
    """Have the kernel signal this process when its parent ends, so that a kill leaves no orphan at work."""
    _prctl(_PR_SET_PDEATHSIG, number)
    if os.getppid() != parent:
        os._exit(1)


def become_guarded(parent: int) -> None:
    """Fork. This process becomes the guard, and the call returns only in the new one."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    die_with_parent(parent, END)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    guard = os.getpid()
    guarded = os.fork()
    if guarded:
        _guard(guarded)
    die_with_parent(guard)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that it can see, after a run, whether the run left a process behind
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _guard(guarded: int) -> NoReturn:
    code = None
    while code is None:
        number = signal.sigwait(SIGNALS)
        if number == END:
            code = -signal.SIGKILL
        elif number in _PASSED_ON:
            os.kill(guarded, number)
        else:
            code = _reap().get(guarded)
    deadline = time.monotonic() + _KILL_SECONDS
    while (below := descendants(os.getpid())) and time.monotonic() < deadline:
        for process in below:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
        _reap()
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 1)


def _reap() -> dict[int, int]:
    """The exit code of each child that has ended."""
    codes = {}
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                break
            codes[pid] = os.waitstatus_to_exitcode(status)
    return codes


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def memory_gb(processes: list[psutil.Process]) -> float:
    """Mapped files, such as vectors, are left out: the kernel can drop them. What forks share is counted once."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            own = memory.rss - getattr(memory, "shared", 0)
            if len(processes) > 1:
                with contextlib.suppress(psutil.AccessDenied):
                    own = min(own, getattr(process.memory_full_info(), "pss", own))
            total += own
    return total / 2**30
