"""`sentlm.Sweep`: the commands, for a script or a notebook."""

import gc
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sentlm.api import edits, error_analysis, launching, reporting
from sentlm.api import status as statuses
from sentlm.api.estimate import Estimate, estimate
from sentlm.api.launching import Options, Started
from sentlm.api.planning import plan_named
from sentlm.api.recheck import Recheck, recheck
from sentlm.api.status import Status
from sentlm.errors import InputError, explain
from sentlm.report.results.by_name import load_results
from sentlm.sweep.operate import selectors
from sentlm.sweep.store import frozen_code, launches
from sentlm.sweep.store.paths import Store
from sentlm.utils import shipped

if TYPE_CHECKING:
    import pandas as pd

    from sentlm.api.predicting.model import Model

Location = str | os.PathLike[str]
_AS_IMPORTED = frozen_code.own_stamps()


@contextmanager
def _called_from_python() -> Iterator[None]:
    """What differs from a command, which prints its errors and ends soon after."""
    try:
        yield
    except OSError as error:
        raise InputError(explain(error)) from error
    finally:
        gc.unfreeze()  # reports freeze their objects, and a notebook must go on collecting garbage


def _path_as_text(location: Location | None) -> str | None:
    return None if location is None else os.fspath(location)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _checked(options: Options) -> Options:
    """The options of a launch, after the checks that only a call from Python needs."""
    workers = options.workers
    if workers is not None and (type(workers) is not int or workers < 1):
        raise InputError(f"workers is {workers!r}. Give a whole number of at least 1.")
    if frozen_code.own_stamps() != _AS_IMPORTED:
        raise InputError(
            "sentlm was upgraded or edited after this process imported it, so jobs would not run the code that "
            "plans them. Restart Python, or the notebook's kernel."
        )
    return options


class Sweep:
    """A sweep file, or the name of a shipped one, with its store. Each method does what the command of its name does.

    It holds no state of its own: `plan` and `run` read the file anew, and the others read the latest launch
    that had its overrides.
    """

    def __init__(
        self,
        sweep: Location,
        overrides: Sequence[str] = (),
        store: Location | None = None,
        data: Location | None = None,
    ) -> None:
        self._overrides = list(overrides)
        if isinstance(overrides, str | dict) or not all(isinstance(each, str) for each in self._overrides):
            raise InputError("overrides is a list of texts, such as ['experiments.NAME.repeats=2'].")
        self._store = Store(store)
        data = data or os.environ.get("SENTLM_DATA")
        self._data = Path(os.path.expanduser(data)).absolute() if data else None
        self._name = os.fspath(sweep)
        try:
            self._name = launches.source_of(shipped.find("sweeps", self._name))  # the working folder may change
        except InputError as no_file:
            try:
                launches.latest(self._store, self._name)  # a sweep that was launched needs its file no more
            except InputError:
                raise no_file from None

    def __repr__(self) -> str:
        return f"Sweep({self._name!r}, overrides={self._overrides!r}, store={str(self._store.root)!r})"

    @_called_from_python()
    def plan(self, cluster: Location | None = None, *, only: str | Sequence[str] = ()) -> Estimate:
        """What would run, and its price. Nothing is run or downloaded."""
        profile = _path_as_text(cluster)
        plan = plan_named(self._name, self._overrides, self._store, self._data, profile, only=_names(only))
        return estimate(self._store, plan)

    @_called_from_python()
    def run(
        self,
        cluster: Location | None = None,
        *,
        wait: bool = False,
        workers: int | None = None,
        trial: bool = False,
        only: str | Sequence[str] = (),
        max_gpu_hours: float | None = None,
        max_cpu_hours: float | None = None,
    ) -> Status:
        """Do the runs that are not done. With a Slurm profile it submits and returns, unless `wait` is set."""
        options = Options(
            cluster=_path_as_text(cluster),
            workers=workers,
            wait=wait,
            trial=trial,
            only=_names(only),
            max_gpu_hours=max_gpu_hours,
            max_cpu_hours=max_cpu_hours,
        )
        started = launching.run(self._name, self._overrides, self._store, self._data, _checked(options))
        return self._status_after(started, self._name)

    @_called_from_python()
    def time(self, cluster: Location | None = None, *, wait: bool = False, workers: int | None = None) -> Status:
        """Time a few steps of each kind of run, for `plan`. The status is that of these short runs."""
        options = Options(cluster=_path_as_text(cluster), workers=workers, wait=wait)
        started = launching.time(self._name, self._overrides, self._store, self._data, _checked(options))
        return self._status_after(started, started.manifest.sweep)

    @_called_from_python()
    def resume(
        self,
        cluster: Location | None = None,
        *,
        wait: bool = False,
        workers: int | None = None,
        force: bool = False,
        max_gpu_hours: float | None = None,
        max_cpu_hours: float | None = None,
    ) -> Status:
        """Repeat the last launch with today's code, and retry failed runs."""
        options = Options(
            cluster=_path_as_text(cluster),
            workers=workers,
            wait=wait,
            force=force,
            max_gpu_hours=max_gpu_hours,
            max_cpu_hours=max_cpu_hours,
        )
        started = launching.resume(self._launched(), self._store, self._data, _checked(options))
        return self._status_after(started, self._name)

    def _launched(self) -> str:
        """The name of the latest launch that had this object's overrides."""
        return launches.with_overrides(self._store, self._name, self._overrides)

    def _status_after(self, started: Started, name: str) -> Status:
        now = started.finish() if started.stay else statuses.latest(name, self._store)
        return statuses.summarise(name, self._store, now)

    @_called_from_python()
    def status(self) -> Status:
        """Where its latest launch stands."""
        name = self._launched()
        return statuses.summarise(name, self._store, statuses.latest(name, self._store))

    @_called_from_python()
    def cancel(self, /, *terms: str, **where: object) -> None:
        """Stop the sweep's jobs, or only some runs: `cancel("lr=2|3")` or `cancel(lr=2)`. Results are kept."""
        if chosen := selectors.as_terms(terms, where):
            launching.cancel_runs(self._name, chosen, self._store)
        else:
            launching.cancel(self._name, self._store)

    @_called_from_python()
    def recheck(self, cluster: Location | None = None, *, workers: int | None = None) -> Recheck:
        """Do a few finished runs again with today's code, and compare. If they agree, stale results may be kept."""
        options = _checked(Options(cluster=_path_as_text(cluster), workers=workers))
        return recheck(self._launched(), self._store, self._data, options)

    @_called_from_python()
    def accept(self, /, *terms: str, why: str, **where: object) -> Status:
        """Keep the results that an edit has made stale, or only some: `accept(pooling="mean", why="...")`."""
        _checked(Options())
        edits.accept(self._launched(), selectors.as_terms(terms, where), why, self._store, self._data)
        return self.status()

    @_called_from_python()
    def results(self) -> "pd.DataFrame":
        """One row for each finished run of the experiments, as `load_results` gives them."""
        return load_results(self._launched(), self._store.root)

    @_called_from_python()
    def report(self, out: Location | None = None, *, file: Location | None = None, tables_only: bool = False) -> Path:
        """Write the report, and give its folder. What could mislead a reader comes as Python warnings."""
        made = reporting.build_report(self._launched(), self._store.root, _path_as_text(file), default=False)
        for gap in made.gaps:
            warnings.warn(gap.text, stacklevel=3)
        return reporting.write_report(made, Path(out) if out else None, tables_only=tables_only)

    @_called_from_python()
    def compare(
        self, a: str, b: str, *, metric: str | None = None, pretraining: str | None = None, gap: float | None = None
    ) -> "pd.DataFrame":
        """A minus B with its interval and p-value, a row for each value of the other axes. `a` is "encoder=bert"."""
        import pandas as pd

        made = reporting.compare(
            self._launched(), self._store.root, a, b, metric=metric, pretraining=pretraining, gap=gap
        )
        for notice in made.warnings:
            warnings.warn(notice.text, stacklevel=3)
        return pd.DataFrame(made.items)

    @_called_from_python()
    def predictions(self, /, **where: object) -> "pd.DataFrame":
        """The test predictions of the chosen settings beside their examples, for the entries with these axis values."""
        frame, lacking = error_analysis.predictions_frame(self._launched(), self._store.root, where)
        for text in lacking:
            warnings.warn(text, stacklevel=3)
        return frame

    @_called_from_python()
    def load(self, /, *, force: bool = False, **terms: object) -> "Model":
        """The model of the entry with these axis values. If its weights were not kept, its run is trained again."""
        from sentlm.api.predicting.from_store import StoredRun

        return StoredRun.find(self._launched(), self._store, terms).open(force=force)
