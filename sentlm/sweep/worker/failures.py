"""Names the cause of an exception, or of a process's death."""

import os
import re
import signal
import sys
import sysconfig
import traceback

from sentlm.runtime import BadDevice, ProgramFailed
from sentlm.sweep.store.attempts import Cause, Ending, ending
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


_TEXTS: list[tuple[Cause, re.Pattern[str]]] = [
    ("device", _any_of("uncorrectable ECC", "CUDA-capable device.{0,40} unavailable", "fallen off the bus")),
    (
        "cuda_memory",
        _any_of(
            "(CUDA|HIP) (error: )?out of memory",
            "(CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_(ALLOC_FAILED|NOT_INITIALIZED)",
            "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
            "(?i:cuda failure) (2 )?'out of memory'",
            "Failed to CUDA (calloc|malloc)",
        ),
    ),
    (
        "memory",
        _any_of(
            "DefaultCPUAllocator: (can't allocate|not enough) memory",
            "Cannot allocate memory",
            "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        ),
    ),
    ("disk_full", _any_of("No space left on device", "Disk quota exceeded")),
    ("lost", _any_of("Stale file handle", "Input/output error")),
    ("lost", _any_of("unspecified launch failure", "CUDA (error: )?unknown error", "(?i:NVLink error)")),
    (
        "lost",
        _any_of(
            "Connection (closed|reset) by peer.*gloo",
            "gloo.*Connection (closed|reset) by peer",
            r"NCCL[^\n]* timeout",
            "EADDRINUSE",
            "Timed out .{0,60}waiting for clients",
            "The client socket has timed out",
        ),
    ),
]
"""The words of libraries and of the operating system, for errors that have no class or number of their own."""
_NO_GPU = _any_of(
    "No (CUDA|HIP) GPUs are available",
    "no CUDA-capable device",
    "Found no NVIDIA driver",
    "CUDA driver initialization failed",
    "NVIDIA driver on your system is too old",
    "no kernel image is available",
)
"""A fault of the device only in a job that was given one."""
_FROM_A_GPU = _any_of("CUDA", "CUBLAS", "CUDNN", "cuDNN", "NCCL")
_LIMIT = 8000


def _is_between_ranks(error: BaseException) -> bool:
    return isinstance(error, getattr(sys.modules.get("torch.distributed"), "DistError", ()))


def _cause(error: BaseException, has_gpu: bool) -> Cause:
    if isinstance(error, BadDevice) or (has_gpu and _NO_GPU.search(str(error))):
        return "device"
    if isinstance(error, SystemExit):
        return "crash"
    if isinstance(error, FloatingPointError):
        return "nan"
    if isinstance(error, MemoryError):
        return "memory"
    if atomic.is_disk_full(error):
        return "disk_full"
    if atomic.is_passing(error):
        return "lost"
    for cause, pattern in _TEXTS:
        if pattern.search(str(error)):
            return cause
    return "lost" if _is_between_ranks(error) else "exception"


def may_be_the_gpu(record: Ending) -> bool:
    return record["cause"] in ("exception", "lost") and bool(_FROM_A_GPU.search(record["message"]))


def _printable(text: str) -> str:
    """JSON cannot hold the lone surrogates that stand for a file name's odd bytes."""
    return text.encode(errors="replace").decode()


def from_exception(error: BaseException, *, has_gpu: bool = False) -> Ending:
    """The summary names the deepest line that is the user's or sentlm's, not a library's."""
    cause, message = _cause(error, has_gpu), _printable(redacted(str(error)))
    if isinstance(error, ProgramFailed):  # its message ends with what the program said last
        if cause == "exception" and error.status < 0:
            cause = from_exit(error.status)["cause"]
        return ending(cause, _printable(redacted(error.summary)), message[-_LIMIT:], traceback=message[-_LIMIT:])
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
        cause,
        redacted(f"{name[:60]} at {os.path.basename(frame.filename)}:{frame.lineno}"),
        message[:_LIMIT],
        traceback=_printable(redacted("".join(traceback.format_exception(error))))[-_LIMIT:],
    )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # real-time signals have no names
        return f"signal {number}"


def from_exit(code: int) -> Ending:
    """For a process that ended without an answer. A negative code is a signal."""
    if code == -signal.SIGKILL:
        return ending("memory", "killed, most likely for lack of memory")
    if code < 0:
        return ending("crash", f"crashed with {_signal_name(-code)}")
    return ending("crash", f"exited with status {code} and no result")
