"""Spares the time that the C library and Python spend on tidying memory, where that gains nothing."""

import contextlib
import ctypes
import gc
import platform
from collections.abc import Iterator

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the numbers of these settings in malloc.h
_LARGEST_ON_HEAP = 32 << 20  # glibc allows no more, and rises to this by itself once large blocks are freed


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Keeps the memory that one batch frees for the next, when computing on a CPU.

    Left to itself, glibc hands the freed pages back to the system, and the next batch faults each one in again. That
    is a quarter of a small training step, which frees all its gradients.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _LARGEST_ON_HEAP)
    libc.mallopt(_TRIM_THRESHOLD, -1)  # never
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_ON_HEAP)  # as glibc itself pairs the two
        libc.malloc_trim(0)


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """For making millions of objects that stay. Python's garbage collector looks at them neither now nor later.

    Looking is a quarter of the time that importing torch and transformers takes.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
