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
_ERROR_LINE = re.compile(r"^(?:\[\w+\]: ?)?([\w.]*(?:Error|Exception))(?::|$)", re.MULTILINE)
"""The last line of a Python traceback, with the rank before it if torch has put one there."""
_OF_A_LAUNCHER = ("ChildFailedError", "CalledProcessError", "ProcessRaisedException", "ProcessExitedException")
"""These only say that a process failed. Its own error comes before them."""
_RAISED_FROM = "The above exception was the direct cause"
_FATAL_SIGNALS = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
"""A shell reports a child that died of one of these with the status 128 plus its number."""
_LIMIT = 8000


def _is_between_ranks(error: BaseException) -> bool:
    return isinstance(error, getattr(sys.modules.get("torch.distributed"), "DistError", ()))


def _from_last_error(output: str) -> str:
    """A program's output from the error that ended it, since it may have got over earlier ones. All, if none shows."""
    output = output.partition("\n")[2] or output  # the first line repeats the last
    starts = [match.start() for match in _ERROR_LINE.finditer(output) if not match[1].endswith(_OF_A_LAUNCHER)]
    while len(starts) > 1 and _RAISED_FROM in output[starts[-2] : starts[-1]]:
        starts.pop()
    return output[starts[-1] :] if starts else output


def _cause_of_program(error: ProgramFailed, has_gpu: bool) -> str:
    status = 128 - error.status if error.status - 128 in _FATAL_SIGNALS else error.status
    cause = _cause(error, _from_last_error(str(error)), has_gpu)
    if cause == "lost":  # one process loses another that has failed, so an earlier error says more
        cause = _cause(error, str(error), has_gpu)
    return from_exit(status)["cause"] if cause == "exception" and status < 0 else cause


def _cause(error: BaseException, message: str, has_gpu: bool) -> str:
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
    message = _printable(redacted(str(error)))
    if isinstance(error, ProgramFailed):  # its message ends with what the program said last
        cause = _cause_of_program(error, has_gpu)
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
        _cause(error, str(error), has_gpu),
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
