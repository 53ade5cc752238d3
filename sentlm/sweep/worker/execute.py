"""Does one assignment inside a child process: a run, or siblings together. The answer is JSON, whatever happens."""

import contextlib
import faulthandler
import importlib
import os
import platform
import resource
import signal
import sys
import time
from collections.abc import Mapping
from functools import cache
from types import FrameType, ModuleType

from sentlm.runtime import Interrupted
from sentlm.sweep import adapters, targets
from sentlm.sweep.adapters.interface import Adapter, Call, Returned
from sentlm.sweep.context import Context, Upstream
from sentlm.sweep.store import attempts, logs, thawed_code
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker import failures, guard
from sentlm.sweep.worker.messages import (
    AssignedRun,
    Assignment,
    Failed,
    Finished,
    OneByOne,
    Output,
    Setup,
    Stopped,
    as_json,
    encode_answer,
)
from sentlm.sweep.worker.process_state import Generators, ProcessState, generator_states, uses_cuda
from sentlm.sweep.worker.provenance import Provenance, Watcher
from sentlm.utils import atomic, stamps
from sentlm.utils.heap import without_collecting
from sentlm.utils.redaction import concealed_params, redact_stream, redacted_output, revealed
from sentlm.version import __version__

_LIBRARIES = ("torch", "transformers", "accelerate", "deepspeed", "mteb", "numpy")
_SCRIPT = "sentlm.sweep.script:Script"
"""It puts secrets into its command itself, after the parameters, since a password may hold braces."""
_PROGRESS_SECONDS = 2.0
_FORGET_THE_PEAK = b"5"
"""Written to /proc/self/clear_refs, it has Linux reset this process's peak of memory."""
_MAXRSS_UNITS_IN_A_MB = 1024 * 1024 if sys.platform == "darwin" else 1024


class Executor:
    """Does assignments, one after another. It lives as long as its process, so imports and caches serve many runs."""

    def __init__(self, store: Store, *, rank: int | None = None, post_mortem: bool = False) -> None:
        """`rank` is None unless this is one of a run's fresh processes."""
        self._store, self._rank, self._post_mortem = store, rank, post_mortem
        self._pid = os.getpid()
        # Slurm and the local pool both name a worker's GPUs in this variable.
        self._sees_a_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1")
        self._stop = False
        self._listening = False
        """Whether the run has asked `should_stop`, and so may want to save before it ends."""
        self._reseeded = False
        self._steps: int | None = None
        self._next_report = 0.0
        self._loaded: dict[str, Adapter] = {}
        self._state: ProcessState | None = None
        self._generators = Generators(on_load=self._note_library)
        thawed = thawed_code.current()
        self._watcher = None if thawed is None else Watcher(store, thawed)
        """None outside a job, where nothing is recorded."""
        try:
            self._peak_reset = os.open("/proc/self/clear_refs", os.O_WRONLY)
            os.write(self._peak_reset, _FORGET_THE_PEAK)
        except OSError:
            self._peak_reset = -1
        signal.signal(signal.SIGUSR2, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # A process that the run forks, such as a pool's worker, must stay one that SIGTERM ends.
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))

    def report_stacks(self) -> None:
        """Say in the log where each thread was, on a crash and when the worker asks. Redact the output.

        The worker's relay redacts it too, but only this process knows the secrets that a run adds to its environment.
        """
        for stream in (sys.stdout, sys.stderr):
            redact_stream(stream)
        faulthandler.enable()
        faulthandler.register(guard.SHOW_STACKS)

    def _note_library(self, library: ModuleType) -> None:
        if self._state:
            self._state.note_library(library)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stop = True
        if number == signal.SIGTERM and not self._listening:  # it has nothing to save
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    def _should_stop(self) -> bool:
        self._listening = True
        return self._stop

    def perform(self, assignment: Assignment) -> bytes:
        """Do an assignment, and return the encoded answer."""
        self._listening, self._steps = False, None
        has_gpu = self._sees_a_gpu or bool(assignment.setup.resources.gpus)
        restored, record = False, None
        try:
            try:
                answer = self._measured(assignment, has_gpu)
            except Exception as error:  # while the environment has any secrets that the run put there
                record = failures.from_exception(error, has_gpu=has_gpu)
                raise
            finally:
                restored = self._restore()
            answer.needs_new_process = not restored
            return encode_answer(answer)
        except Interrupted:
            return encode_answer(Stopped(self._steps, needs_new_process=True))
        except BaseException as error:
            record = record or failures.from_exception(error, has_gpu=has_gpu)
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

    def _load(self, assignment: Assignment) -> Adapter:
        """Import an assignment's stage, and note the state to which this process then returns after each run."""
        setup, watcher = assignment.setup, self._watcher
        with (
            without_collecting(),
            watcher.loading(assignment.runs[0].revision) if watcher else contextlib.nullcontext(),
        ):
            stage = self._loaded[setup.target] = _import_stage(setup)
        if self._state:
            self._state.close()
        self._state = ProcessState(setup.own_modules)
        return stage

    def _measured(self, assignment: Assignment, has_gpu: bool) -> Finished | OneByOne:
        before = time.perf_counter()
        watcher, runs = self._watcher, assignment.runs
        stage = self._loaded.get(assignment.setup.target) or self._load(assignment)
        self._generators.seed(runs[0].id)
        if self._peak_reset >= 0:
            os.write(self._peak_reset, _FORGET_THE_PEAK)
        children_before = resource.getrusage(resource.RUSAGE_CHILDREN)
        started, cpu_before = time.perf_counter(), time.process_time()
        self._next_report = time.monotonic() + _PROGRESS_SECONDS
        if watcher:
            watcher.begin(runs, can_continue=stage.takes_context)
        try:
            outputs = self._run(stage, assignment)
        finally:  # what a failed run has read may stay in memory too
            provenance = watcher.end(runs) if watcher else Provenance("", "", {})
        if isinstance(outputs, OneByOne):
            return outputs
        cpu_seconds, peak = time.process_time() - cpu_before, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if (children := resource.getrusage(resource.RUSAGE_CHILDREN)) != children_before:
            cpu_seconds += children.ru_utime + children.ru_stime - children_before.ru_utime - children_before.ru_stime
            if children.ru_maxrss > children_before.ru_maxrss:  # else it is that of an earlier run
                peak = max(peak, children.ru_maxrss)
        return Finished(
            outputs=outputs,
            seconds=time.perf_counter() - started,
            cpu_seconds=cpu_seconds,
            startup_seconds=started - before,
            peak_memory_mb=peak / _MAXRSS_UNITS_IN_A_MB,
            versions=_versions(*filter(sys.modules.__contains__, _LIBRARIES)) | provenance.versions,
            reads=provenance.reads,
            packages=provenance.packages,
            device=_device(has_gpu),
        )

    def _run(self, stage: Adapter, assignment: Assignment) -> list[Output] | OneByOne:
        if len(assignment.runs) > 1:
            return self._run_together(stage, assignment)
        [run] = assignment.runs
        stamps.check_files(run.files)
        call = self._call(stage, run, assignment)
        [returned] = stage.run([call])
        stamps.check_files(run.files)  # one may have changed while it was read
        return [self._output(stage, call.context, returned)]

    def _run_together(self, stage: Adapter, assignment: Assignment) -> list[Output] | OneByOne:
        if stage.shared_pass_module is None:
            return OneByOne()
        files = {path: stamp for run in assignment.runs for path, stamp in run.files.items()}
        stamps.check_files(files)
        calls = [self._call(stage, run, assignment) for run in assignment.runs]
        self._reseeded = False
        returned = stage.run(calls)
        if self._drew_for_all(stage, assignment):
            return OneByOne()
        stamps.check_files(files)
        return [self._output(stage, call.context, of_call) for call, of_call in zip(calls, returned, strict=True)]

    def _call(self, stage: Adapter, run: AssignedRun, assignment: Assignment) -> Call:
        takes_context = stage.takes_context or run.upstream
        return Call(revealed(run.params), self._context(run, assignment) if takes_context else None)

    def _drew_for_all(self, stage: Adapter, assignment: Assignment) -> bool:
        """Whether siblings drew from one global generator, so that each got other numbers than it would alone.

        sentlm's own stages draw only to build a model whose weights they then load.
        """
        if self._reseeded or str(stage.shared_pass_module).startswith("sentlm."):
            return False
        after = generator_states()
        self._generators.seed(assignment.runs[0].id)
        if after == generator_states():
            return False
        logs.say(
            f"sentlm: {stage.title}.run_together drew from a global random generator, so its runs are done one by "
            "one. To keep them together, call context.reseed() before each run's part."
        )
        return True

    def _output(self, stage: Adapter, context: Context | None, returned: Returned) -> Output:
        if self._rank:  # rank 0's answer counts
            return Output()
        if not isinstance(returned.metrics, (dict, Mapping)):
            kind = type(returned.metrics).__name__
            raise TypeError(f"{stage.title} returned {kind}. Return a dict of metrics, or {{}} for none.")
        output = Output(redacted_output(as_json(returned.metrics)), params=returned.params)
        if context is not None:
            output.details, output.timings = redacted_output(as_json(context.details)), as_json(context.timings)
            output.params = concealed_params(returned.params, context.params)
            output.predictions = context.predictions
        return output

    def _context(self, run: AssignedRun, assignment: Assignment) -> Context:
        """A run's context. Its folders are emptied of any earlier try under the same attempt's number."""
        store = self._store
        if self._rank is None:  # for ranks, their worker has done it
            attempts.clear_folders(store, run.id, run.attempt)
        upstream = {
            name: Upstream(needed.id, store.artifact(needed.id), needed.metrics, needed.details)
            for name, needed in run.upstream.items()
        }

        def reseed() -> None:
            self._reseeded = True
            self._generators.seed(run.id)

        def progress(done: int, total: int) -> None:
            self._steps = done
            if not self._rank and time.monotonic() >= self._next_report:
                self._next_report = time.monotonic() + _PROGRESS_SECONDS
                for sibling in assignment.runs:
                    atomic.write_hint(store.progress(sibling.id), [done, total])

        earlier = [number for number in range(run.attempt - 1, 0, -1) if attempts.has_saved(store, run.id, number)]
        return Context(
            id=run.id,
            artifact=store.staging(run.id, run.attempt),
            checkpoints=store.checkpoints(run.id, run.attempt),
            earlier_checkpoints=[store.checkpoints(run.id, number) for number in earlier],
            inputs=run.inputs if assignment.setup.target == _SCRIPT else revealed(run.inputs),
            upstream=upstream,
            execution=assignment.setup.resources.execution,
            should_stop=self._should_stop,
            progress=progress,
            reseed=reseed,
            params=run.params,
            tracking=store.tracking(run.id),
        )


def _import_stage(setup: Setup) -> Adapter:
    """A stage, with the modules that are to be loaded before any run is timed."""
    stage = adapters.adapt(targets.load(setup.target), setup.target)
    for module in setup.preload:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    for module in stage.preload:
        importlib.import_module(module)
    return stage


@cache
def _versions(*libraries: str) -> dict[str, str]:
    """The versions of sentlm, of Python, and of some libraries that are loaded."""
    own = {"sentlm": __version__, "python": platform.python_version()}
    return own | {name: str(getattr(sys.modules[name], "__version__", "")) for name in libraries}


def _torch_has_cuda() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.backends.cuda.is_built())


def _device(has_gpu: bool) -> str | None:
    """What the run computed on. None if torch left the job's GPU unused, since another library may have used it."""
    if uses_cuda():
        return str(sys.modules["torch"].cuda.get_device_name())
    return None if has_gpu else "cpu"
