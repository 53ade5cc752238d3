"""Stage `probe`: how well a small classifier reads a property off frozen sentence vectors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field, StrictInt

from sentlm.data.records import SPLITS
from sentlm.errors import InputError, blaming
from sentlm.probes.sources import OFFICIAL
from sentlm.probes.tasks import ClassifierSettings, ProbeKind
from sentlm.stages.inputs.probe_tasks import load_task, rearranged_dataset, task_input
from sentlm.stages.representation import Representation
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.reporting import Caveat, Reporting, Suite
from sentlm.sweep.stage import Context, Stage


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
)
_SAMPLED = Caveat(
    detail="limit", says="Probes ran on samples of their tasks, so they do not compare with published scores."
)


class Probe(Representation):
    """One SentEval, DiscoEval or corpus task on one representation, by the task's official protocol."""

    task: str
    """`senteval/<file>`, `discoeval/<folder>` or `corpus/<kind>/<dataset>`."""
    limit: StrictInt | None = Field(default=None, ge=10)
    """Use, and embed, at most this many rows of each split: a fixed sample."""
    hidden: StrictInt | None = Field(default=None, ge=0, le=20_000)
    """Hidden units; 0 is a linear classifier. By default 2000 for DC, else 0. word_content is always linear."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout on the hidden units, where there are any."""
    seed: StrictInt = Field(default=1111, ge=0, lt=2**32)
    """Sets the classifier's first weights and its batches, never the task's rows."""

    outside_id = Representation.outside_id | {"task"}
    select: ClassVar[Mapping[str, str] | None] = {"metric": "dev_accuracy", "mode": "max"}
    costs = ("task", "limit", "hidden")
    preload = ("sentlm.probes.classifier", "sentlm.encoders.loading")
    reporting: ClassVar[Reporting] = Reporting(
        metrics=("dev_accuracy", "test_accuracy", "random_accuracy"),
        headline=("test_accuracy",),
        baselines={"random_accuracy": "Chance", "majority_accuracy": "Majority"},
        suites=_SUITES,
        caveats=(_SAMPLED,),
        correlated_as="predictor",
        subject=("encoder", "layer", "pooling"),
        subject_if_varied=("normalize", "max_length"),
    )

    def needs(self, catalogue: Catalogue) -> Mapping[str, Stage | Input]:
        name = self.task if self.limit is None else f"{self.task}@{self.limit}"
        with blaming("task"):
            if self.task.partition("@")[2].isdecimal():
                raise InputError(f"the task {self.task!r} ends in a size. Give that as the parameter `limit`.")
            task = task_input(catalogue, name)
        if self.limit is None and (dataset := rearranged_dataset(catalogue, name)):
            return {"task": task, "vectors": self.vectors(dataset=dataset)}
        return {"task": task, "vectors": self.vectors(task=name)}

    def protocol(self, kind: ProbeKind) -> ClassifierSettings:
        hidden = kind.protocol.hidden if self.hidden is None or kind.always_linear else self.hidden
        return replace(kind.protocol, hidden=hidden, dropout=self.dropout)

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.encoders.loading import choose_device
        from sentlm.encoders.vectors import Vectors
        from sentlm.probes.classifier import fit
        from sentlm.probes.features import examples

        task = load_task(context.inputs["task"])
        vectors = Vectors(context.upstream["vectors"].artifact)
        protocol = self.protocol(task.kind)
        splits = {split: examples(task, split, lambda s: vectors.array[vectors.rows(s)], self.seed) for split in SPLITS}
        found = fit(
            splits,
            len(task.classes),
            protocol,
            seed=self.seed,
            device=choose_device(context.execution),
            progress=context.progress,
        )
        context.details.update(
            suite=task.kind.suite,
            group=task.kind.group,
            rows={split: len(rows) for split, rows in task.splits.items()},
            limit=self.limit,
            classes=len(task.classes),
            hidden=protocol.hidden,
            l2=found.l2,
            strengths=[
                {"l2": l2, "dev_accuracy": accuracy, "passes": found.passes_by_l2[l2]}
                for l2, accuracy in found.dev_by_l2.items()
            ],
            truncated=vectors.truncated,
        )
        return {
            "dev_accuracy": found.dev_accuracy,
            "test_accuracy": found.test_accuracy,
            "random_accuracy": 100 / len(task.classes),
        }
