"""Does one assignment inside a child process: a run, or siblings together. The answer is JSON, whatever happens."""

import contextlib
import errno
import importlib
import inspect
import os
import platform
import random
import resource
import signal
import sys
import time
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import orjson

from sentlm import atomic
from sentlm.runtime import Interrupted
from sentlm.sweep import targets
from sentlm.sweep.store import results
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures
from sentlm.sweep.worker.messages import AssignedRun, Assignment, Failed, Finished, Output, Stopped, encode_answer
from sentlm.version import __version__

Work = Callable[[Assignment], list[Output]]

_LIBRARIES = ("torch", "transformers", "accelerate", "deepspeed", "mteb", "numpy")
_PROGRESS_SECONDS = 2.0
_PEAK_UNIT = 1 << (20 if sys.platform == "darwin" else 10)


class Executor:
    """Lives as long as the child, so imports and caches serve many runs."""

    def __init__(self, store: Store, *, rank: int = 0, post_mortem: bool = False) -> None:
        self._store, self._rank, self._post_mortem = store, rank, post_mortem
        self._cwd = os.getcwd()
        self._stop = self._listening = False
        self._steps: int | None = None
        self._next_report = 0.0
        self._loaded: dict[str, Work] = {}
        self._versions = {"sentlm": __version__, "python": platform.python_version()}
        try:
            self._peak_reset = os.open("/proc/self/clear_refs", os.O_WRONLY)
        except OSError:
            self._peak_reset = -1
        signal.signal(signal.SIGUSR2, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # A process that the run forks, such as a pool's worker, must stay one that SIGTERM ends.
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stop = True
        if number == signal.SIGTERM and not self._listening:  # it has nothing to save
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    def _should_stop(self) -> bool:
        self._listening = True
        return self._stop

    def perform(self, assignment: Assignment) -> bytes:
        """An encoded answer."""
        self._listening, self._steps = False, None
        try:
            return encode_answer(self._measured(assignment))
        except Interrupted:
            return encode_answer(Stopped(self._steps))
        except BaseException as error:
            record = failures.from_exception(error)
            with contextlib.suppress(OSError):
                print(record["traceback"], file=sys.stderr)
            if self._post_mortem:
                importlib.import_module("pdb").post_mortem(error.__traceback__)
            # An error can leave CUDA's context unusable.
            return encode_answer(Failed(record, needs_new_process=record["cause"] != "exception" or _uses_cuda()))
        finally:
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()

    def _measured(self, assignment: Assignment) -> Finished:
        before = time.perf_counter()
        if assignment.target not in self._loaded:
            self._loaded[assignment.target] = self._load(assignment)
        self._reset(int(assignment.runs[0].id[-8:], 16))
        started, cpu = time.perf_counter(), _cpu_seconds()
        self._next_report = time.monotonic() + _PROGRESS_SECONDS
        outputs = self._loaded[assignment.target](assignment)
        libraries = {
            name: str(getattr(sys.modules[name], "__version__", "")) for name in _LIBRARIES if name in sys.modules
        }
        return Finished(
            outputs=outputs,
            seconds=time.perf_counter() - started,
            cpu_seconds=_cpu_seconds() - cpu,
            startup_seconds=started - before,
            peak_memory_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _PEAK_UNIT,
            versions=self._versions | libraries,
        )

    def _reset(self, seed: int) -> None:
        """Undo what an earlier run may have left, as far as that can be done."""
        os.chdir(self._cwd)
        random.seed(seed)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
        if self._peak_reset >= 0:
            with contextlib.suppress(OSError):
                os.write(self._peak_reset, b"5")

    def _load(self, first: Assignment) -> Work:
        found = targets.load(first.target)
        for module in first.preload:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
        if not (isinstance(found, type) and hasattr(found, "run_together")):
            return self._function(found)
        for module in found.preload:  # type: ignore[attr-defined]
            importlib.import_module(module)
        return lambda assignment: self._stages(found, assignment)

    def _function(self, function: Callable[..., Any]) -> Work:
        # A default such as a tuple has been through JSON. The function gets its own object back.
        originals = {
            name: (orjson.loads(orjson.dumps(default, default=float, option=orjson.OPT_NON_STR_KEYS)), default)
            for name, default in targets.Signature(function).defaults.items()
            if type(default) not in (type(None), bool, int, float, str, list)
        }

        def work(assignment: Assignment) -> list[Output]:
            params = assignment.runs[0].params
            params |= {name: default for name, (stored, default) in originals.items() if params.get(name) == stored}
            return [Output(metrics=_metrics(function(**params), function))]

        return work

    def _stages(self, cls: Any, assignment: Assignment) -> list[Output]:
        runs = [(cls(**run.params), self._context(run, assignment)) for run in assignment.runs]
        if len(runs) > 1:
            every = cls.run_together(runs)
        else:
            stage, context = runs[0]
            every = [stage.run(context)]
        return [
            Output(
                metrics={} if self._rank else _metrics(metrics, cls),
                details=context.details,
                params=stage.model_dump(mode="json"),
            )
            for (stage, context), metrics in zip(runs, every, strict=True)
        ]

    def _context(self, run: AssignedRun, assignment: Assignment) -> Any:
        from sentlm.sweep.stage import Context, Upstream  # pydantic, which a function stage does without

        store = self._store
        upstream = {}
        for name, needed in run.needs.items():
            result = results.read(store, needed)
            if result is None:
                raise OSError(errno.EIO, f"the result of the upstream run {needed} cannot be read")
            upstream[name] = Upstream(needed, store.artifact(needed), result["metrics"], result["details"])

        def progress(done: int, total: int) -> None:
            self._steps = done
            if self._rank == 0 and time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + _PROGRESS_SECONDS
                for each in assignment.runs:
                    atomic.write_hint(store.progress(each.id), [done, total])

        earlier = (store.checkpoints(run.id, number) for number in range(run.attempt - 1, 0, -1))
        return Context(
            id=run.id,
            artifact=store.staging(run.id, run.attempt),
            checkpoints=store.checkpoints(run.id, run.attempt),
            earlier_checkpoints=[folder for folder in earlier if atomic.names(folder)],
            inputs=run.inputs,
            upstream=upstream,
            execution=assignment.resources.execution,
            should_stop=self._should_stop,
            progress=progress,
        )


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _uses_cuda() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda and cuda.is_initialized())


def _metrics(value: Any, source: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        name = getattr(inspect.unwrap(source), "__name__", "the stage")
        raise TypeError(f"{name} returned {type(value).__name__}. Return a dict of metrics, or {{}} for none.")
    return dict(value)
