"""What the stages `sentence_model` and `token_model` share: the tasks, the recipe and the scoring."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from sentlm.data.datasets.example_ids import example_ids
from sentlm.data.records import Dataset
from sentlm.data.task_types import TASK_TYPES, Target
from sentlm.runtime import Execution
from sentlm.stages.inputs.datasets import dataset_folds, dataset_task
from sentlm.stages.inputs.sizes import dataset_size
from sentlm.stages.kept.artifact import keep
from sentlm.stages.unused_parameters import refuse_if_changed
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.stage import Context, Stage
from sentlm.sweep.work import Work
from sentlm.training import feasibility
from sentlm.training.recipe import Recipe, Schedule

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from sentlm.models.documents import Documents

FOR_ORDERING = ("shuffled", "ordering")


def task_reporting(of_targets: Iterable[Target] | None = None) -> Reporting:
    """What the report should know of the metrics that these targets give. By default, those of every task type."""
    targets = list(of_targets or (task_type.target for task_type in TASK_TYPES.values()))
    validation = dict.fromkeys(target.validation_metric for target in targets)
    mains = [target.test_metrics[0] for target in targets]  # first, since one task's main metric may be another's extra
    test = dict.fromkeys([*mains, *(metric for target in targets for metric in target.test_metrics)])
    baselines = {metric: title for target in targets for metric, title in target.baselines.items()}
    return Reporting(
        metrics=(*validation, *test, *baselines), headline=tuple(test), baselines=baselines, correlated_as="never"
    )


@dataclass(frozen=True)
class Numbered:
    """A dataset with a number in place of each sentence."""

    task: str
    classes: tuple[str, ...]
    splits: Mapping[str, "Documents"]
    counts: Mapping[str, int]
    test_ids: tuple[list[str], list[str] | None]
    """What the test documents and their groups are called in the kept predictions."""

    @classmethod
    def of(cls, dataset: Dataset, number: Callable[[Iterable[str]], "np.ndarray"]) -> "Numbered":
        """The dataset, with the numbers that `number` gives for its sentences."""
        from sentlm.models.documents import Documents

        splits = {}
        for name, examples in dataset.splits.items():
            sentences = (sentence for example in examples for sentence in example.sentences)
            splits[name] = Documents.of(dataset.task, examples, number(sentences), len(dataset.classes))
        test_ids = example_ids(dataset)["test"], TASK_TYPES[dataset.task].test_groups(dataset.splits["test"])
        return cls(dataset.task, dataset.classes, splits, dataset.counts, test_ids)

    @property
    def longest(self) -> int:
        return max(int(split.lengths.max()) for split in self.splits.values())

    def details(self) -> dict[str, Any]:
        """The sizes of the paper's Table 3. An NLI hypothesis counts as a sentence."""
        sizes = {name: len(split) for name, split in self.splits.items()}
        mean = sum(len(split.sentences) for split in self.splits.values()) / sum(sizes.values())
        data = sizes | {"max_sentences": self.longest, "mean_sentences": round(mean, 3)}
        return {"task": self.task, "data": data, "counts": dict(self.counts)}


class Downstream(Stage):
    """A stage that trains a model on a downstream dataset, and scores it on the test split."""

    select = {"metric": "dev_accuracy", "mode": "max"}
    same_result: ClassVar[Mapping[str, Any]] = {"keep_weights": False}
    reporting = task_reporting()
    trains = True
    costs: ClassVar[tuple[str, ...]] = ("dataset", "batch_size", "epochs", "keep_weights")
    preload: ClassVar[tuple[str, ...]] = ("sentlm.models.downstream_training", "sentlm.training.preload")
    task_specific: ClassVar[Mapping[str, tuple[str, str]]] = {
        "ordering_accuracy": FOR_ORDERING,
        "eval_seed": FOR_ORDERING,
        "segments": ("pair", "pairs of texts"),
    }
    """The parameters that only some tasks read: the attribute of `TaskType` that is true of those, and their name."""

    dataset: str
    seed: int = Field(0, ge=0)
    """Settles the first weights, the order of examples, the training shuffles and dropout."""
    epochs: int = Field(10, ge=1)
    batch_size: int = Field(32, ge=1)
    """Documents a step, over all processes together."""
    lr: float = Field(3e-5, gt=0)
    warmup_ratio: float = Field(0.06, ge=0, le=1)
    schedule: Schedule = "linear"
    """After warm-up the learning rate falls linearly to 0, or stays."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's, on matrices only. At 0 the optimiser is Adam."""
    clip: float | None = Field(1.0, gt=0)
    """The largest norm of the gradient, or null for no clipping."""
    dropout: float = Field(0.1, ge=0, lt=1)
    test_epoch: Literal["best", "last"] = "best"
    """The epoch whose scores are reported: the best on validation, or the last."""
    ordering_accuracy: Literal["sentences", "documents"] = "sentences"
    """Pooled over all sentences, or the mean of each document's accuracy."""
    eval_seed: int | None = Field(0, ge=0)
    """Settles the shuffles of validation and test documents, the same for every run. With null they follow `seed`."""
    segments: bool = True
    """Whether a segment embedding marks an NLI hypothesis."""
    keep_weights: bool = False
    """Whether to leave the reported epoch's weights in the run's artifact, so that `predict` need not train again."""

    @classmethod
    def folds_of(cls, catalogue: Catalogue, name: str, value: str) -> Sequence[str]:
        return dataset_folds(catalogue, value) if name == "dataset" else ()

    def check(self, execution: Execution) -> None:
        feasibility.check(execution, self.batch_size)

    def selects_on(self, catalogue: Catalogue) -> str | None:
        if self.select != Downstream.select:  # a subclass has made its own choice
            return None

        def of_task() -> str:
            return TASK_TYPES[dataset_task(catalogue, self.dataset)].target.validation_metric

        return catalogue.once(("validation metric", self.dataset), of_task)

    def _refuse_unused(self, catalogue: Catalogue) -> None:
        """Refuse the parameters that only another type of task reads."""
        task = dataset_task(catalogue, self.dataset)
        for name, (trait, purpose) in self.task_specific.items():
            if not getattr(TASK_TYPES[task], trait):
                refuse_if_changed(self, name, f"it is for {purpose}, and the task of {self.dataset} is {task}")

    def _training_work(self, catalogue: Catalogue, shuffles: int = 1) -> Work | None:
        """The steps, and the documents that are scored: the validation split each epoch, and the test split once."""
        size = dataset_size(catalogue, self.dataset)
        if size is None:
            return None
        examples = size.train * shuffles
        steps = self._recipe().steps(examples)
        return Work(
            unit="steps",
            amount=steps,
            size_params=("dataset", "epochs", "keep_weights"),
            pace={
                "task": size.task,
                "data.mean_sentences": size.mean_sentences,
                "largest_batch": min(self.batch_size, examples),
            },
            parts={"steps": steps, "scoring": self.epochs * size.dev + size.test},
            estimated=size.published,
            leaves_artifact=self.keep_weights,
            can_be_timed=True,
        )

    def _recipe(self) -> Recipe:
        return Recipe(
            epochs=self.epochs,
            batch_size=self.batch_size,
            lr=self.lr,
            warmup_ratio=self.warmup_ratio,
            schedule=self.schedule,
            weight_decay=self.weight_decay,
            clip=self.clip,
            keep=self.test_epoch,
        )

    def _solve(
        self,
        context: Context,
        data: Numbered,
        body: Callable[[], tuple["nn.Module", int]],
        *,
        facts: Mapping[str, Any] = {},
        keep_body: Callable[[Any], None] | None = None,
        **options: Any,
    ) -> Mapping[str, Any]:
        """Train a head and the body under it, which `body` builds and returns with its width.

        `facts` are kept with the weights, and `options` are further fields of `Problem`. `keep_body` is given the
        trained body, in one process.
        """
        from sentlm.models.downstream_training import Problem
        from sentlm.models.objectives import objective_for
        from sentlm.models.predictor import Predictor
        from sentlm.training.engine import weights_of
        from sentlm.training.timing import trainer_for

        eval_seed = self.seed if self.eval_seed is None else self.eval_seed
        train = data.splits["train"]
        objective = objective_for(data.task, len(data.classes), self.ordering_accuracy).fitted(train)
        problem = Problem(
            splits=data.splits,
            objective=objective,
            classes=data.classes,
            test_ids=data.test_ids,
            eval_seed=eval_seed,
            **options,
        )
        context.details.update(data.details())
        with trainer_for(context, self._recipe(), seed=self.seed) as trainer:
            model = Predictor(*body(), objective, objective.first_bias(train))
            metrics = problem.solve(trainer, model)
            if self.keep_weights and trainer.is_main:
                described = {"task": data.task, "classes": data.classes, "objective": model.objective, **facts}
                keep(context.artifact, self, weights_of(model), **described)
            if keep_body and trainer.is_main:
                keep_body(model.body)
        return metrics
