"""What a stage is: typed, frozen parameters that name what they need and have a method that does the work."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from sentlm.runtime import Execution
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.context import Context, Upstream
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.work import Work

__all__ = ["Context", "EarlierStep", "Stage", "Upstream"]


class Stage(BaseModel):
    """A kind of work. Its fields are a run's parameters, and must be values that JSON can hold.

    A run's id is a hash of the stage's name and version, its parameters, and the identity of all that it needs.
    Building a stage, `needs` and `check` happen on the login node for every run of a sweep: keep them light.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())

    version: ClassVar[int] = 1
    """Part of every run's id. Raise it when a change of the code changes results."""
    outside_id: ClassVar[frozenset[str]] = frozenset()
    """Parameters that stay out of the id: names and paths, whose content enters through `needs`."""
    added: ClassVar[Mapping[str, Any]] = {}
    """Parameters added later, with the value that older runs had. At that value they stay out of the id."""
    same_result: ClassVar[Mapping[str, Any]] = {}
    """Parameters that change only what a run leaves behind, each with the value that stands for it in every id."""
    select: ClassVar[Mapping[str, str] | None] = None
    """The default for an experiment's `select`, such as `{"metric": "dev_accuracy", "mode": "max"}`."""
    trains: ClassVar[bool] = False
    """Whether the profile's processes, nodes and strategy apply. Every rank calls `run`; rank 0's answer counts."""
    accumulates: ClassVar[bool] = True
    """Whether a training run that is out of GPU memory may be retried with more gradient accumulation."""
    saves: ClassVar[bool] = False
    """Whether a run that is stopped goes on from a checkpoint, as one that `trains` is taken to. If not, a worker
    starts it only with enough of its job's time left."""
    costs: ClassVar[tuple[str, ...]] = ()
    """The parameters that set how long a run takes. A trial measures one run for each combination of them."""
    preload: ClassVar[tuple[str, ...]] = ()
    """Heavy modules that `run` imports. A worker loads them first, so that no run's time includes them."""
    reporting: ClassVar[Reporting] = Reporting()
    """What the report should know of the results: the headline metrics, suites of tasks and caveats."""

    def needs(self, catalogue: Catalogue) -> Mapping[str, "Stage | Input"]:
        """The runs that must finish first, and the data and models that this one reads.

        Raise `InputError` for a name that means nothing. What is merely absent is an `Input` with `missing` set.
        """
        return {}

    def check(self, execution: Execution) -> None:
        """Raise `InputError` if this run cannot be done that way."""

    def selects_on(self, catalogue: Catalogue) -> str | None:
        """The metric that takes the place of that in `select` for this run, where it depends on the run's data."""
        return None

    @classmethod
    def folds_of(cls, catalogue: Catalogue, name: str, value: str) -> Sequence[str]:
        """If this value of a parameter names a dataset with `folds`, the value that names each fold. Otherwise empty.

        The stage is then run once with each, and the report joins the runs.
        """
        return ()

    def siblings(self) -> Hashable | None:
        """A key, or None. Runs of this stage that give the same key go to `run_together` in one call."""
        return None

    def artifact_bytes(self, catalogue: Catalogue) -> int | None:
        """The size of the artifact, where it can be known before running. Only `plan` asks."""
        return None

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        """How much the run has to do, or None where that is not known.

        It must follow from `costs` and `needs` alone. Only `plan` and `time` ask.
        """
        return None

    def run(self, context: Context) -> Mapping[str, Any]:
        """Do the work and return the metrics. Raise `FloatingPointError` for a loss that is not finite."""
        raise NotImplementedError(f"{type(self).__name__} must define run(self, context)")

    @classmethod
    def run_together(cls, runs: Sequence[tuple[Self, Context]]) -> Sequence[Mapping[str, Any]]:
        """Do some siblings in one pass. A later attempt may be given another set of them."""
        return [stage.run(context) for stage, context in runs]


class EarlierStep(Stage):
    """Among a stage's `needs`, the run of another experiment that agrees with the cell that is being planned."""

    experiment: str
