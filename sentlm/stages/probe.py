"""Stage `probe`: how well a small classifier reads a property off frozen sentence vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field, StrictInt

from sentlm.data.task_types import TASK_TYPES
from sentlm.errors import InputError, blaming
from sentlm.probes.sources import OFFICIAL
from sentlm.probes.tasks import ClassifierSettings, ProbeKind
from sentlm.stages.downstream import task_reporting
from sentlm.stages.inputs.datasets import with_same_text
from sentlm.stages.inputs.probe_tasks import (
    check_folds,
    load_task,
    rearranged_dataset,
    task_folds,
    task_input,
    task_kind,
    task_rows,
    task_with_same_text,
)
from sentlm.stages.kept.artifact import keep
from sentlm.stages.representation import SUBJECT, SUBJECT_IF_VARIED, Representation
from sentlm.stages.unused_parameters import refuse_if_changed
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.reporting import Caveat, Reporting, Suite
from sentlm.sweep.stage import Context, Stage
from sentlm.sweep.work import Work


def _groups(suite: str) -> dict[str, list[str]]:
    """A suite's tasks, under the titles of their groups."""
    groups: dict[str, list[str]] = {}
    for name, kind in OFFICIAL.items():
        if kind.suite == suite:
            groups.setdefault(kind.group[0].upper() + kind.group[1:], []).append(name)
    return groups


_SUITES = (
    Suite(name="senteval", title="SentEval", prefix="senteval/", into="probe", groups=_groups("senteval")),
    Suite(
        name="discoeval",
        title="DiscoEval",
        prefix="discoeval/",
        into="probe",
        groups=_groups("discoeval"),
        overall_of="groups",
    ),
    Suite(
        name="transfer",
        title="Transfer",
        prefix="transfer/",
        into="probe",
        groups=_groups("transfer"),
        overall_of="groups",
    ),
)
_METRICS = (
    "dev_accuracy",
    "test_accuracy",
    "random_accuracy",
    "majority_accuracy",
    "test_macro_f1",
    "test_f1",
    "dev_score",
    "test_score",
    "dev_pearson",
    "test_pearson",
    "dev_spearman",
    "test_spearman",
    "test_mse",
    "test_weighted_pearson",
    "test_weighted_spearman",
)
_MAIN_METRICS = ("test_score", "test_accuracy", "test_spearman")
"""Those of the official tasks."""
_TARGETS = [task_type.target for task_type in TASK_TYPES.values() if task_type.target.probe_evaluation]
_OF_TASK_TYPES = task_reporting(_TARGETS)
_TERMS = {
    "SP": "sentence position",
    "BSO": "binary sentence ordering",
    "DC": "discourse coherence",
    "SSP": "sentence section prediction",
    "PDTB-E": "explicit discourse relations",
    "PDTB-I": "implicit discourse relations",
    "RST": "relations of rhetorical structure theory",
    "USS": "unsupervised semantic similarity",
    "SSS": "supervised semantic similarity",
    "SC": "sentence classification",
}
_SAMPLED = "Probes ran on samples of their tasks, so they do not compare with published scores."


class Probe(Representation):
    """One SentEval, DiscoEval or corpus task on one representation, by the task's official protocol."""

    task: str
    """`senteval/<file>`, `transfer/<name>`, `discoeval/<folder>` or `corpus/<kind>/<dataset>`."""
    limit: StrictInt | None = Field(default=None, ge=10)
    """Use, and embed, at most this many rows of each split: a fixed sample."""
    hidden: StrictInt | None = Field(default=None, ge=0, le=20_000)
    """Hidden units; 0 is a linear classifier. By default 2000 for DC, else 0."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout on the hidden units."""
    seed: StrictInt = Field(default=1111, ge=0, lt=2**32)
    """Sets the classifier's first weights and its batches, never the task's rows."""
    folds: StrictInt = Field(default=10, ge=2, le=100)
    """For the tasks that are cross-validated."""
    keep_weights: bool = False
    """Whether to leave a probe of a dataset's labels in the run's artifact, so that `predict` need not train again."""

    outside_id = Representation.outside_id | {"task", "keep_weights"}
    select: ClassVar[Mapping[str, str] | None] = {"metric": "dev_accuracy", "mode": "max"}
    added: ClassVar[Mapping[str, Any]] = {**Representation.added, "folds": 10}
    costs = ("task", "limit", "hidden", "folds")
    preload = ("sentlm.probes.evaluation", "sentlm.hardware.devices")
    reporting: ClassVar[Reporting] = Reporting(
        metrics=tuple(dict.fromkeys([*_METRICS, *_OF_TASK_TYPES.metrics])),
        terms=_TERMS,
        headline=tuple(dict.fromkeys([*_MAIN_METRICS, *(target.test_metrics[0] for target in _TARGETS)])),
        baselines=_OF_TASK_TYPES.baselines,
        suites=_SUITES,
        caveats=(Caveat(detail="limit", says=_SAMPLED), Caveat(detail="sample_files", says=_SAMPLED)),
        correlated_as="predictor",
        subject=SUBJECT,
        subject_if_varied=SUBJECT_IF_VARIED,
    )

    @property
    def _sampled_task(self) -> str:
        return self.task if self.limit is None else f"{self.task}@{self.limit}"

    def needs(self, catalogue: Catalogue) -> Mapping[str, Stage | Input]:
        name = self._sampled_task
        with blaming("task"):
            if self.task.partition("@")[2].isdecimal():
                raise InputError(f"the task {self.task!r} ends in a size. Give that as the parameter `limit`.")
            task = task_input(catalogue, name)
            self._refuse_unused(task_kind(catalogue, self.task))
            check_folds(catalogue, task, self.folds)
        dataset = rearranged_dataset(catalogue, name) if self.limit is None else None
        if self.limit is None and not self.standardize:  # else each fold has its own sample, or its own statistics
            name, dataset = task_with_same_text(catalogue, name), dataset and with_same_text(catalogue, dataset)
        if dataset:
            return {"task": task, "vectors": self.vectors(dataset=dataset)}
        return {"task": task, "vectors": self.vectors(task=name)}

    @classmethod
    def folds_of(cls, catalogue: Catalogue, name: str, value: str) -> Sequence[str]:
        return task_folds(catalogue, value) if name == "task" else ()

    def selects_on(self, catalogue: Catalogue) -> str | None:
        if self.select != Probe.select:  # a subclass has made its own choice
            return None

        def of_task() -> str:
            task_type = task_kind(catalogue, self.task).task_type
            return TASK_TYPES[task_type].target.validation_metric if task_type else "dev_accuracy"

        return catalogue.once(("probe's validation metric", self.task), of_task)

    def _refuse_unused(self, kind: ProbeKind) -> None:
        if kind.task_type is None:
            refuse_if_changed(self, "keep_weights", "only a probe of corpus/labels can label new text")
        if not kind.cross_validates:
            refuse_if_changed(self, "folds", f"{self.task} is not cross-validated")
        if kind.evaluation == "cosine":
            untrained = f"{self.task} is scored by cosine, with no classifier"
            refuse_if_changed(self, "hidden", untrained)
            refuse_if_changed(self, "seed", f"{untrained}, so `repeats` would all be equal")
        if kind.evaluation == "objective":
            refuse_if_changed(self, "dropout", f"the probe of {self.task} is regularised by its L2 penalty alone")
        hidden = self.protocol(kind).hidden if kind.classifies or kind.evaluation == "objective" else 0
        if self.hidden and not hidden:
            refuse_if_changed(self, "hidden", f"the official protocol of {self.task} is always linear")
        if not hidden:
            refuse_if_changed(self, "dropout", f"it acts on hidden units, and this probe of {self.task} has none")

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        task = task_input(catalogue, self._sampled_task)
        if task.missing:
            return None
        rows = task_rows(catalogue, task)
        split = "train" if "train" in rows else "test"
        return Work(unit=f"rows.{split}", amount=rows[split], size_params=("limit",), leaves_artifact=self.keep_weights)

    def protocol(self, kind: ProbeKind) -> ClassifierSettings:
        """The task's official classifier, with this run's `hidden` and `dropout`."""
        hidden = kind.protocol.hidden if self.hidden is None or kind.always_linear else self.hidden
        return replace(kind.protocol, hidden=hidden, dropout=self.dropout)

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.encoders.vectors import Vectors
        from sentlm.hardware.devices import choose_device, device_name
        from sentlm.probes.evaluation import Evaluator

        device = choose_device(context.execution)
        task = load_task(context.inputs["task"])
        vectors = Vectors(context.upstream["vectors"].artifact)
        scores = Evaluator(
            task=task,
            lookup=lambda sentences: vectors.array[vectors.rows(sentences)],
            protocol=self.protocol(task.kind),
            seed=self.seed,
            folds=self.folds,
            device=device,
            progress=context.progress,
        ).scores()
        context.details.update(
            scores.details,
            suite=task.kind.suite,
            group=task.kind.group,
            rows={split: len(rows) for split, rows in task.splits.items()},
            limit=self.limit,
            unscored=task.unscored,
            truncated=vectors.truncated,
            device=device_name(device),
            precision="fp32",
            vectors_precision=context.upstream["vectors"].details.get("precision", "fp32"),
        )
        if self.limit is None and context.inputs["task"].get("sample_files"):
            context.details["sample_files"] = True
        if scores.predictions is not None:
            context.predictions = scores.predictions.encode()
        if self.keep_weights:
            assert scores.head and task.kind.task_type
            keep(
                context.artifact,
                self,
                {str(index): layer for index, layer in enumerate(scores.head.layers)},
                task=task.kind.task_type,
                classes=task.classes,
                objective=scores.head.objective,
                features=scores.head.features,
                first_vector=vectors.array[vectors.rows(task.splits["train"][0].parts[0][:1])[0]].tolist(),
            )
        return scores.metrics
