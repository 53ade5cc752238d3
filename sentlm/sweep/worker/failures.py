"""The record of a failed attempt, made from its exception or from its process's exit status."""

import os
import re
import signal
import sys
import sysconfig
import traceback
from itertools import chain

from sentlm.runtime import ProgramFailed
from sentlm.sweep.state.causes import CAUSES
from sentlm.sweep.store.attempts import Ending, ending
from sentlm.utils.redaction import redacted


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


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


def _cause(error: BaseException, has_gpu: bool) -> str:
    message = str(error)
    if has_gpu and _NO_GPU.search(message):
        return "device"
    by_class = (name for name, cause in CAUSES.items() if cause.is_raised_as(error))
    by_words = (name for name, cause in CAUSES.items() if cause.patterns and _any_of(*cause.patterns).search(message))
    return next(chain(by_class, by_words), "lost" if _is_between_ranks(error) else "exception")


def may_be_the_gpu(record: Ending) -> bool:
    return record["cause"] in ("exception", "lost") and bool(_FROM_A_GPU.search(record["message"]))


def _printable(text: str) -> str:
    """JSON cannot hold the lone surrogates that stand for a file name's odd bytes."""
    return text.encode(errors="replace").decode()


def from_exception(error: BaseException, *, has_gpu: bool = False) -> Ending:
    """The record for an exception. Its summary names the deepest line that is not a library's."""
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
    """The record for a process that ended without an answer. A negative code is a signal."""
    if code == -signal.SIGKILL:
        return ending("memory", "killed, most likely for lack of memory")
    if code < 0:
        return ending("crash", f"crashed with {_signal_name(-code)}")
    return ending("crash", f"exited with status {code} and no result")
