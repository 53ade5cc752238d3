"""Does one assignment inside a child process: a run, or siblings together. The answer is JSON, whatever happens."""

import base64
import contextlib
import faulthandler
import importlib
import inspect
import os
import platform
import resource
import signal
import sys
import time
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import orjson

from sentlm.runtime import Interrupted
from sentlm.sweep import targets
from sentlm.sweep.store import attempts, logs
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures, guard
from sentlm.sweep.worker.messages import (
    AssignedRun,
    Assignment,
    Failed,
    Finished,
    OneByOne,
    Output,
    Stopped,
    encode_answer,
)
from sentlm.sweep.worker.process_state import ProcessState, generator_states, seed_generators, uses_cuda
from sentlm.utils import atomic, stamps
from sentlm.utils.heap import without_collecting
from sentlm.version import __version__

LoadedStage = Callable[[Assignment], list[Output] | OneByOne]
"""A function or a `Stage` class, ready to be given assignments."""

_LIBRARIES = ("torch", "transformers", "accelerate", "deepspeed", "mteb", "numpy")
_PROGRESS_SECONDS = 2.0
_MAXRSS_UNITS_IN_A_MB = 1024 * 1024 if sys.platform == "darwin" else 1024


class Executor:
    """Lives as long as the child, so imports and caches serve many runs."""

    def __init__(self, store: Store, *, rank: int | None = None, post_mortem: bool = False) -> None:
        """`rank` is None unless this is one of a run's fresh processes."""
        self._store, self._rank, self._post_mortem = store, rank, post_mortem
        self._pid = os.getpid()
        self._stop = False
        self._listening = False
        """Whether the run has asked `should_stop`, and so may want to save before it ends."""
        self._reseeded = False
        self._steps: int | None = None
        self._next_report = 0.0
        self._loaded: dict[str, LoadedStage] = {}
        self._state: ProcessState | None = None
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

    def report_stacks(self) -> None:
        """Say in the log where each thread was, on a crash and when the worker asks."""
        faulthandler.enable()
        faulthandler.register(guard.SHOW_STACKS)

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
        has_gpu = _has_gpu(assignment)
        restored = False
        try:
            try:
                answer = self._measured(assignment, has_gpu)
            finally:
                restored = self._restore()
            answer.needs_new_process = not restored
            return encode_answer(answer)
        except Interrupted:
            return encode_answer(Stopped(self._steps, needs_new_process=True))
        except BaseException as error:
            record = failures.from_exception(error, has_gpu=has_gpu)
            with contextlib.suppress(OSError, ValueError):
                print(record["traceback"], file=sys.stderr, flush=True)
            if self._post_mortem:
                importlib.import_module("pdb").post_mortem(error.__traceback__)
            doubts_gpu = has_gpu and _torch_has_cuda() and failures.may_be_the_gpu(record)
            # An error can leave CUDA's context unusable.
            usable = restored and record["cause"] == "exception" and not uses_cuda()
            return encode_answer(Failed(record, needs_new_process=not usable, doubts_gpu=doubts_gpu))

    def _restore(self) -> bool:
        """Undo what the run did to this process. False if that cannot be done."""
        if self._state is None or os.getpid() != self._pid:
            return True
        try:
            return self._state.restore()
        except OSError:  # as when the run removed the folder that it started in
            return False

    def _measured(self, assignment: Assignment, has_gpu: bool) -> Finished | OneByOne:
        before = time.perf_counter()
        if assignment.target not in self._loaded:
            with without_collecting():
                self._loaded[assignment.target] = self._load(assignment)
            if self._state:
                self._state.close()
            self._state = ProcessState(assignment.own_modules)
        seed_generators(assignment.runs[0].id)
        if self._peak_reset >= 0:
            with contextlib.suppress(OSError):
                os.write(self._peak_reset, b"5")  # which has Linux forget this process's peak of memory
        largest_child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        started, cpu = time.perf_counter(), _cpu_seconds()
        self._next_report = time.monotonic() + _PROGRESS_SECONDS
        outputs = self._loaded[assignment.target](assignment)
        if isinstance(outputs, OneByOne):
            return outputs
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        largest_child_now = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        if largest_child_now > largest_child:  # else it is that of an earlier run
            peak = max(peak, largest_child_now)
        loaded = [name for name in _LIBRARIES if name in sys.modules]
        return Finished(
            outputs=outputs,
            seconds=time.perf_counter() - started,
            cpu_seconds=_cpu_seconds() - cpu,
            startup_seconds=started - before,
            peak_memory_mb=peak / _MAXRSS_UNITS_IN_A_MB,
            versions=self._versions | {name: str(getattr(sys.modules[name], "__version__", "")) for name in loaded},
            device=_device(has_gpu),
        )

    def _load(self, first: Assignment) -> LoadedStage:
        found = targets.load(first.target)
        for module in first.preload:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
        if not (isinstance(found, type) and hasattr(found, "run_together")):
            return self._function(found)
        for module in found.preload:  # type: ignore[attr-defined]
            importlib.import_module(module)
        return lambda assignment: self._stages(found, assignment)

    def _function(self, function: Callable[..., Any]) -> LoadedStage:
        # A default such as a tuple has been through JSON. The function gets its own object back.
        defaults = targets.Signature(function).defaults
        as_stored = {
            name: orjson.loads(orjson.dumps(default, default=float, option=orjson.OPT_NON_STR_KEYS))
            for name, default in defaults.items()
            if type(default) not in (type(None), bool, int, float, str, list)
        }

        def work(assignment: Assignment) -> list[Output]:
            params, files = assignment.runs[0].params, assignment.runs[0].files
            for name, stored in as_stored.items():
                if params.get(name) == stored:
                    params[name] = defaults[name]
            stamps.check_files(files)
            metrics = _metrics(function(**params), function)
            stamps.check_files(files)
            return [Output(metrics=metrics)]

        return work

    def _stages(self, cls: Any, assignment: Assignment) -> list[Output] | OneByOne:
        if len(assignment.runs) > 1 and cls.run_together.__module__ == "sentlm.sweep.stage":
            return OneByOne()
        if self._rank is None:  # for ranks, their worker has done it
            for run in assignment.runs:
                attempts.clear_folders(self._store, run.id, run.attempt)
        files = {path: stamp for run in assignment.runs for path, stamp in run.files.items()}
        stamps.check_files(files)
        runs = [(cls(**run.params), self._context(run, assignment)) for run in assignment.runs]
        if len(runs) > 1:
            self._reseeded = False
            every = cls.run_together(runs)
            if self._drew_for_all(cls, assignment):
                return OneByOne()
        else:
            stage, context = runs[0]
            every = [stage.run(context)]
        stamps.check_files(files)  # one may have changed while it was read
        return [self._output(stage, context, metrics) for (stage, context), metrics in zip(runs, every, strict=True)]

    def _drew_for_all(self, cls: Any, assignment: Assignment) -> bool:
        """Whether siblings drew from one global generator, so that each got other numbers than it would alone.

        sentlm's own stages draw only to build a model whose weights they then load.
        """
        if self._reseeded or cls.run_together.__module__.startswith("sentlm."):
            return False
        after = generator_states()
        seed_generators(assignment.runs[0].id)
        if after == generator_states():
            return False
        logs.say(
            f"sentlm: {cls.__name__}.run_together drew from a global random generator, so its runs are done one by "
            "one. To keep them together, call context.reseed() before each run's part."
        )
        return True

    def _output(self, stage: Any, context: Any, metrics: Any) -> Output:
        if self._rank:  # rank 0's answer counts
            return Output(metrics={})
        return Output(
            metrics=_metrics(metrics, type(stage)),
            details=context.details,
            params=stage.model_dump(mode="json"),
            predictions=None if context.predictions is None else base64.b64encode(context.predictions).decode(),
            timings=context.timings,
        )

    def _context(self, run: AssignedRun, assignment: Assignment) -> Any:
        from sentlm.sweep.stage import Context, Upstream  # pydantic, which a function stage does without

        store = self._store
        upstream = {
            name: Upstream(each.id, store.artifact(each.id), each.metrics, each.details)
            for name, each in run.upstream.items()
        }

        def reseed() -> None:
            self._reseeded = True
            seed_generators(run.id)

        def progress(done: int, total: int) -> None:
            self._steps = done
            if not self._rank and time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + _PROGRESS_SECONDS
                for each in assignment.runs:
                    atomic.write_hint(store.progress(each.id), [done, total])

        earlier = [number for number in range(run.attempt - 1, 0, -1) if attempts.has_saved(store, run.id, number)]
        return Context(
            id=run.id,
            artifact=store.staging(run.id, run.attempt),
            checkpoints=store.checkpoints(run.id, run.attempt),
            earlier_checkpoints=[store.checkpoints(run.id, number) for number in earlier],
            inputs=run.inputs,
            upstream=upstream,
            execution=assignment.resources.execution,
            should_stop=self._should_stop,
            progress=progress,
            reseed=reseed,
            params=run.params,
            tracking=store.tracking(run.id),
        )


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _has_gpu(assignment: Assignment) -> bool:
    """Slurm and the local pool both name a worker's GPUs in this variable."""
    return bool(assignment.resources.gpus) or os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1")


def _torch_has_cuda() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.backends.cuda.is_built())


def _device(has_gpu: bool) -> str | None:
    """None for a job with a GPU that torch did not use, since another library or a child process may have."""
    if uses_cuda():
        return str(sys.modules["torch"].cuda.get_device_name())
    return None if has_gpu else "cpu"


def _metrics(value: Any, source: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        name = getattr(inspect.unwrap(source), "__name__", "the stage")
        raise TypeError(f"{name} returned {type(value).__name__}. Return a dict of metrics, or {{}} for none.")
    return dict(value)
