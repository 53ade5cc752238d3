"""Stage `sentence_model`: a randomly initialised transformer over frozen sentence vectors."""

import functools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from sentlm.errors import blaming
from sentlm.stages.downstream import Downstream, Numbered
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.stages.representation import Representation
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.stage import Context, Stage


class SentenceModel(Downstream, Representation):
    outside_id = Representation.outside_id | {"dataset"}
    reporting = replace(
        Downstream.reporting,
        correlated_as="outcome",
        subject=("encoder", "layer", "pooling"),
        subject_if_varied=("normalize", "max_length", "dim", "standardize", "revision"),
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
            return {"dataset": dataset, "vectors": self.vectors(dataset=self.dataset)}

        return catalogue.once((SentenceModel, *(getattr(self, name) for name in self.outside_id)), find)

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.encoders.vectors import Vectors
        from sentlm.models.packing import vector_inputs
        from sentlm.models.sentence_level import SentenceLevel

        folder = context.upstream["vectors"].artifact
        vectors = Vectors(folder)
        data = _numbered(json.dumps(context.inputs["dataset"]), folder)
        width = self.model_width or vectors.width
        context.details["truncated"] = vectors.truncated
        context.details["vectors_precision"] = context.upstream["vectors"].details.get("precision", "fp32")

        def body() -> tuple[SentenceLevel, int]:
            model = SentenceLevel(
                data.task,
                vector_width=vectors.width,
                longest=data.longest,
                layers=self.model_layers,
                width=width,
                dropout=self.dropout,
                segments=self.segments,
                always_adapt=self.adapter == "always",
            )
            return model, width

        inputs = functools.partial(vector_inputs, vectors.array)
        return self._solve(context, data, body, inputs=inputs, padded_inputs=inputs)


@functools.lru_cache(maxsize=8)
def _numbered(location: str, folder: Path) -> Numbered:
    """Read once for all the runs of a warm process. The folder's name is a hash of the dataset's content."""
    from sentlm.encoders.vectors import Vectors

    return Numbered.of(load_dataset(json.loads(location)), Vectors(folder).rows)
