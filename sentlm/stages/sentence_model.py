"""Stage `sentence_model`: a randomly initialised transformer over frozen sentence vectors."""

import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from sentlm.errors import blaming
from sentlm.stages.downstream import Downstream, Numbered
from sentlm.stages.inputs.datasets import dataset_input, load_dataset, with_same_text
from sentlm.stages.representation import SUBJECT, SUBJECT_IF_VARIED, Representation
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.stage import Context, Stage
from sentlm.sweep.work import Work

if TYPE_CHECKING:
    import numpy as np

_STAND_IN_ROWS = 4096
_DECIDES_NEEDS = attrgetter(*Representation.outside_id, "dataset", *Downstream.task_specific)
"""The parameters that `needs` reads. Thousands of runs differ only in others."""


class SentenceModel(Downstream, Representation):
    """Trains a transformer from scratch on the stored vectors of a dataset's sentences."""

    outside_id = Representation.outside_id | {"dataset"}
    reporting = replace(
        Downstream.reporting,
        correlated_as="outcome",
        subject=SUBJECT,
        subject_if_varied=SUBJECT_IF_VARIED,
        model_size=("model_layers", "model_width"),
    )
    costs = (*Downstream.costs, "model_layers", "model_width")
    preload = (*Downstream.preload, "sentlm.encoders.vectors")

    model_layers: int = Field(12, ge=1, le=96)
    model_width: int | None = Field(768, ge=1, le=8192)
    """With null, the width of the vectors. There is an attention head for every 64."""
    adapter: Literal["auto", "always"] = "auto"
    """A linear layer comes first for vectors whose width is not the model's, or for all."""

    def needs(self, catalogue: Catalogue) -> Mapping[str, Stage | Input]:
        def find() -> Mapping[str, Stage | Input]:
            with blaming("dataset"):
                dataset = dataset_input(catalogue, self.dataset)
            self._refuse_unused(catalogue)
            embedded = self.dataset if self.standardize else with_same_text(catalogue, self.dataset)
            return {"dataset": dataset, "vectors": self.vectors(dataset=embedded)}

        return catalogue.once((SentenceModel, _DECIDES_NEEDS(self)), find)

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        work = self._training_work(catalogue)
        if work is None:
            return None
        width = self.model_width or self.vector_width(catalogue)
        if width is None:  # the model is as wide as vectors that nobody has seen yet
            return replace(work, size_params=(), can_be_timed=False)
        pace = {**work.pace, "model_width": width}
        return replace(work, pace=pace, timed_without=("vectors",))

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.models.packing import vector_inputs
        from sentlm.models.sentence_level import SentenceLevel

        data, array = _stand_in_vectors(context) if context.timing_only else _stored_vectors(context)
        width = self.model_width or array.shape[1]
        context.details["model_width"] = width

        def body() -> tuple[SentenceLevel, int]:
            model = SentenceLevel(
                data.task,
                vector_width=array.shape[1],
                longest=data.longest,
                layers=self.model_layers,
                width=width,
                dropout=self.dropout,
                segments=self.segments,
                always_adapt=self.adapter == "always",
            )
            return model, width

        inputs = functools.partial(vector_inputs, array)
        facts = {"first_vector": array[data.splits["train"].sentences[0]].tolist()}
        return self._solve(context, data, body, facts=facts, inputs=inputs, padded_inputs=inputs)


def _stored_vectors(context: Context) -> tuple[Numbered, "np.ndarray"]:
    from sentlm.encoders.vectors import Vectors

    embedded = context.upstream["vectors"]
    vectors = Vectors(embedded.artifact)
    context.details["truncated"] = vectors.truncated
    context.details["vectors_precision"] = embedded.details.get("precision", "fp32")
    return _numbered(json.dumps(context.inputs["dataset"]), embedded.artifact), vectors.array


def _stand_in_vectors(context: Context) -> tuple[Numbered, "np.ndarray"]:
    """The real documents with random vectors, on which a step takes as long. Nothing need be embedded."""
    import numpy as np

    def rows(sentences: Iterable[str]) -> np.ndarray:
        return np.arange(sum(1 for _ in sentences)) % _STAND_IN_ROWS

    width = context.details["model_width"]  # `sentlm time` starts the details with those of the pace key
    array = np.random.default_rng(0).standard_normal((_STAND_IN_ROWS, width), np.float32)
    return Numbered.of(load_dataset(context.inputs["dataset"]), rows), array


@functools.lru_cache(maxsize=8)
def _numbered(location: str, folder: Path) -> Numbered:
    """Read once for all the runs of a warm process. The folder's name is a hash of the dataset's content."""
    from sentlm.encoders.vectors import Vectors

    return Numbered.of(load_dataset(json.loads(location)), Vectors(folder).rows)
