"""Names the cause of an exception, or of a process's death."""

import errno
import os
import re
import signal
import sysconfig
import traceback

from sentlm import atomic
from sentlm.redaction import redacted
from sentlm.sweep.store.attempts import Cause, Ending, ending

_TEXTS: list[tuple[Cause, re.Pattern[str]]] = [
    ("cuda_memory", re.compile(r"CUDA (error: )?out of memory|CUBLAS_STATUS_ALLOC_FAILED|HIP out of memory")),
    ("memory", re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory|Cannot allocate memory")),
    ("disk_full", re.compile(r"No space left on device|Disk quota exceeded")),
    ("lost", re.compile(r"Stale file handle|Input/output error|uncorrectable ECC|CUDA-capable device.* unavailable")),
    (
        "lost",
        re.compile(r"Connection (closed|reset) by peer.*gloo|gloo.*Connection (closed|reset) by peer|NCCL.* timeout"),
    ),
]
"""The words of libraries and of the operating system, for errors that have no class or number of their own."""
_LIMIT = 8000


def _cause(error: BaseException) -> Cause:
    if isinstance(error, SystemExit):
        return "crash"
    if isinstance(error, FloatingPointError):
        return "nan"
    if isinstance(error, MemoryError):
        return "memory"
    if atomic.is_disk_full(error):
        return "disk_full"
    if isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE):
        return "lost"
    for cause, pattern in _TEXTS:
        if pattern.search(str(error)):
            return cause
    return "exception"


def from_exception(error: BaseException) -> Ending:
    """The summary names the deepest line that is the user's or sentlm's, not a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    stdlib = sysconfig.get_path("stdlib")
    own = [
        frame
        for frame in frames
        if "sentlm.zip" in frame.filename
        or not ("-packages/" in frame.filename or frame.filename.startswith((stdlib, "<")))
    ]
    frame = (own or frames)[-1]
    name = f"sys.exit({error.code!r})" if isinstance(error, SystemExit) else type(error).__name__
    return ending(
        _cause(error),
        redacted(f"{name[:60]} at {os.path.basename(frame.filename)}:{frame.lineno}"),
        redacted(str(error))[:_LIMIT].encode(errors="replace").decode(),
        traceback=redacted("".join(traceback.format_exception(error)))[-_LIMIT:].encode(errors="replace").decode(),
    )


def from_exit(code: int) -> Ending:
    """For a process that ended without an answer. A negative code is a signal."""
    if code == -signal.SIGKILL:
        return ending("memory", "killed, most likely for lack of memory")
    if code < 0:
        return ending("crash", f"crashed with {signal.Signals(-code).name}")
    return ending("crash", f"exited with status {code} and no result")
