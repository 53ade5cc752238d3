"""Keeps what one run does to its process from reaching the next run in it."""

import _signal
import contextlib
import logging
import os
import random
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Collection, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import psutil

from sentlm.utils import atomic
from sentlm.utils.environment import raw_environment

_SIGNALS = (signal.SIGTERM, signal.SIGUSR2)
"""Those by which a run is asked to stop."""
_HELPER_PROCESSES = ("resource_tracker", "forkserver")
"""multiprocessing starts these once, and they hold nothing of a run."""
_handler_of = _signal.getsignal
"""`signal.getsignal` without its try at making an enum of the handler, which takes twenty times as long."""
_SEED_FUNCTIONS = {"numpy.random": "seed", "torch": "manual_seed"}
"""The libraries with a global generator, each with its function that seeds it."""


class Generators:
    """Seeds the global random generators from a run's id, also those of a library that is loaded during the run."""

    def __init__(self, on_load: Callable[[ModuleType], None]) -> None:
        self._seed, self._on_load = 0, on_load
        sys.meta_path.insert(0, self)

    def seed(self, run_id: str) -> None:
        self._seed = int(run_id[-8:], 16)
        random.seed(self._seed)
        for name, function in _SEED_FUNCTIONS.items():
            if library := sys.modules.get(name):
                getattr(library, function)(self._seed)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """The usual spec of such a library, with a loader that then seeds it. For `sys.meta_path`."""
        if name not in _SEED_FUNCTIONS:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later_finders)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_seed(library: ModuleType) -> None:
                load(library)
                getattr(library, _SEED_FUNCTIONS[name])(self._seed)
                self._on_load(library)

            spec.loader.exec_module = load_and_seed  # type: ignore[method-assign,assignment]
        return spec


def uses_cuda() -> bool:
    """Whether torch has started CUDA in this process."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda and cuda.is_initialized())


def generator_states() -> list[Any]:
    """The states of the global generators. Two of these are equal if nothing was drawn between them."""
    states: list[Any] = [random.getstate()]
    if numpy_random := sys.modules.get("numpy.random"):
        _, keys, *position = numpy_random.get_state()
        states.append((keys.tobytes(), position))
    if torch := sys.modules.get("torch"):
        states.append(torch.get_rng_state().tolist())
        if uses_cuda():
            states.append(torch.cuda.get_rng_state().tolist())
    return states


def _torch_settings(torch: ModuleType) -> dict[str, Any]:
    """The global switches that change numbers."""
    return {
        "dtype": torch.get_default_dtype(),
        "device": torch.get_default_device(),
        "gradients": torch.is_grad_enabled(),
        "threads": torch.get_num_threads(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "matmul": torch.get_float32_matmul_precision(),
        "cudnn": {name: getattr(torch.backends.cudnn, name) for name in ("benchmark", "deterministic", "allow_tf32")},
    }


def _restore_torch(torch: ModuleType, settings: dict[str, Any]) -> bool:
    """Put torch's switches back. False if that cannot be done."""
    try:
        now = _torch_settings(torch)
    except RuntimeError:  # torch refuses to say, once both of its ways to allow TF32 have been used
        return False
    if now != settings:
        torch.set_default_dtype(settings["dtype"])
        torch.set_grad_enabled(settings["gradients"])
        torch.set_num_threads(settings["threads"])
        torch.use_deterministic_algorithms(settings["deterministic"])
        torch.set_float32_matmul_precision(settings["matmul"])
        for name, value in settings["cudnn"].items():
            setattr(torch.backends.cudnn, name, value)
    return bool(now["device"] == settings["device"])


def _file_behind(link: bytes) -> bytes | None:
    """The path of a descriptor's file, or None if unknown. Unlike `fstat` and `dup2`, it asks no file server."""
    try:
        return os.readlink(link)
    except OSError:
        return None


def _is_temporary(folder: str) -> bool:
    """Whether `tempfile` made this folder. torch puts such a folder of generated modules on the path."""
    above, name = os.path.split(folder)
    return above == tempfile.gettempdir() and name.startswith(tempfile.gettempprefix())


def _children() -> set[int]:
    """The ids of this process's children, less the helpers of multiprocessing."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # the usual case, which spares reading all of /proc
        return set()
    pids = set()
    for child in psutil.Process().children():
        command = ""
        with contextlib.suppress(psutil.Error):
            command = " ".join(child.cmdline())
        if not any(helper in command for helper in _HELPER_PROCESSES):
            pids.add(child.pid)
    return pids


class ProcessState:
    """This process as it is when a stage has been imported, and the way back to that after each run."""

    def __init__(self, own_modules: Collection[str]) -> None:
        self._own_modules = own_modules
        self._modules = set(sys.modules)
        self._environment = dict(raw_environment())
        self._streams = (sys.stdin, sys.stdout, sys.stderr)
        links = {number: b"/proc/self/fd/%d" % number for number in (1, 2)}
        self._descriptors = [(number, os.dup(number), link, _file_behind(link)) for number, link in links.items()]
        self._cwd, self._umask = os.getcwdb(), atomic.umask()
        self._path, self._argv = list(sys.path), list(sys.argv)
        self._handlers = {number: _handler_of(number) for number in _SIGNALS}
        self._logging = (list(logging.root.handlers), logging.root.level, list(warnings.filters))
        self._children = _children()
        self._torch: dict[str, Any] | None = None
        if torch := sys.modules.get("torch"):
            self.note_library(torch)

    def note_library(self, library: ModuleType) -> None:
        """Remember the switches of a library that has just been loaded, if it is torch."""
        if library.__name__ == "torch":
            with contextlib.suppress(RuntimeError):
                self._torch = _torch_settings(library)

    def close(self) -> None:
        """Release the descriptors that it holds."""
        for _, copy, _, _ in self._descriptors:
            os.close(copy)

    def restore(self) -> bool:
        """Undo what a run has changed. False if that cannot be done, so that the next run needs a new process."""
        restored = self._restore_streams() & (_children() <= self._children)
        if sys.path != self._path:
            restored &= self._restore_path()
        if self._torch:
            restored &= _restore_torch(sys.modules["torch"], self._torch)
        if raw_environment() != self._environment:
            self._restore_environment()
        if (logging.root.handlers, logging.root.level, warnings.filters) != self._logging:
            self._restore_logging()
        os.chdir(self._cwd)
        os.umask(self._umask)
        sys.argv = list(self._argv)
        signal.alarm(0)
        for number, handler in self._handlers.items():
            if handler is not None and _handler_of(number) != handler:
                signal.signal(number, handler)
        return restored

    def _restore_streams(self) -> bool:
        stdin, stdout, stderr = self._streams
        if sys.stdin is not stdin or sys.stdout is not stdout or sys.stderr is not stderr:
            for stream in (sys.stdin, sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):  # the run may have put anything there
                    stream.flush()
            sys.stdin, sys.stdout, sys.stderr = self._streams
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            usable = True
        except (OSError, ValueError):  # the disk is full, or the run closed them
            usable = False
        for number, copy, link, file in self._descriptors:
            if file is None or _file_behind(link) != file:
                os.dup2(copy, number)
        return usable

    def _restore_path(self) -> bool:
        """Put `sys.path` back. False if the run added a folder, since modules from there would stay imported.

        The folders that libraries add as they load are kept.
        """
        added = [str(folder) for folder in sys.path if folder not in self._path]
        of_libraries = [folder for folder in added if "-packages/" in folder or _is_temporary(folder)]
        self._path += of_libraries
        sys.path[:] = self._path
        return added == of_libraries

    def _restore_environment(self) -> None:
        for variable in raw_environment().keys() - self._environment.keys():
            del os.environb[variable]
        os.environb.update(self._environment)
        # One of the user's modules that the run imported may have made the change. The next run imports it anew.
        for name in sys.modules.keys() - self._modules:
            if name.partition(".")[0] in self._own_modules:
                del sys.modules[name]
                package, _, inner = name.rpartition(".")
                if package in sys.modules:
                    vars(sys.modules[package]).pop(inner, None)

    def _restore_logging(self) -> None:
        handlers, level, filters = self._logging
        for handler in list(logging.root.handlers):
            if handler not in handlers:
                logging.root.removeHandler(handler)
                with contextlib.suppress(OSError, ValueError):
                    handler.close()
        if logging.root.level != level:
            logging.root.setLevel(level)
        if warnings.filters != filters:
            warnings.resetwarnings()
            warnings.filters.extend(filters)  # type: ignore[attr-defined]
