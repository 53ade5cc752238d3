"""Stage `token_model`: the baseline that fine-tunes a pretrained encoder on all the tokens of a document."""

import json
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from sentlm.encoders.shape import Shape, token_limit
from sentlm.errors import InputError, blaming
from sentlm.stages.downstream import FOR_ORDERING, Downstream, Numbered
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.sizes import text_size
from sentlm.stages.pretrained import model_config, model_folder, model_needs, model_shape, model_tokenizer
from sentlm.stages.unused_parameters import refuse_if_changed
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.stage import Context, Stage
from sentlm.sweep.work import Work

if TYPE_CHECKING:
    from sentlm.models.token_level import Tokens

_USUAL_LENGTH = 512
_LATEST: dict[str, tuple[Numbered, "Tokens", float]] = {}
"""The dataset that this process tokenised last, which its next run most likely reads too."""


class TokenModel(Downstream):
    """Fine-tunes a pretrained encoder on the tokens of whole documents."""

    outside_id = frozenset({"dataset", "encoder"})
    reporting = replace(Downstream.reporting, model_size=("encoder", "model_layers"))
    costs = (*Downstream.costs, "encoder", "model_layers", "shuffles", "max_length")
    preload = (*Downstream.preload, "sentlm.models.token_level", "transformers.models.bert.modeling_bert")
    task_specific: ClassVar[Mapping[str, tuple[str, str]]] = {
        **Downstream.task_specific,
        "shuffles": FOR_ORDERING,
        "reshuffle": FOR_ORDERING,
    }

    added: ClassVar[Mapping[str, Any]] = {**Downstream.added, "keep_encoder": False}
    trained_pooling: ClassVar[str | None] = None

    encoder: str = "bert"
    epochs: int = Field(15, ge=1)
    model_layers: int | None = Field(None, ge=1)
    """Keeps only the encoder's first layers. The paper keeps 1 for NIPS and AAN."""
    shuffles: int = Field(1, ge=1, le=1000)
    """For ordering, the shuffles of each training document in an epoch. The paper has 8 for NIPS and AAN."""
    reshuffle: bool = False
    """Whether each epoch draws new shuffles."""
    max_length: int = Field(_USUAL_LENGTH, ge=5)
    """Tokens of a document, past which the longest sentences are cut. The default gives way to the encoder's limit."""
    keep_encoder: bool = False
    """Whether to leave the fine-tuned encoder in the run's artifact, as `final/`, for later steps to read."""

    def encoder_shape(self, catalogue: Catalogue) -> Shape | None:
        """That of the encoder that it leaves."""
        shape = model_shape(catalogue, self.encoder)
        return shape and replace(shape, layers=self.model_layers or shape.layers)

    def needs(self, catalogue: Catalogue) -> Mapping[str, Stage | Input]:
        with blaming("dataset"):
            dataset = dataset_input(catalogue, self.dataset)
        with blaming("encoder"):
            model = model_needs(catalogue, self.encoder)
        self._refuse_unused(catalogue)
        self._refuse_what_the_encoder_lacks(catalogue)
        with blaming("model_layers"):
            self._require_layers(catalogue)
        return {"dataset": dataset, **model}

    def _refuse_what_the_encoder_lacks(self, catalogue: Catalogue) -> None:
        if self.max_length != _USUAL_LENGTH:
            with about(f"encoder {self.encoder!r}"):
                token_limit(self.max_length, model_shape(catalogue, self.encoder))
        config = model_config(catalogue, self.encoder)
        if config and config.get("type_vocab_size", 0) < 2:
            refuse_if_changed(self, "segments", f"the encoder {self.encoder!r} has no segment embeddings")

    def _require_layers(self, catalogue: Catalogue) -> None:
        shape = model_shape(catalogue, self.encoder)
        if shape and self.model_layers and self.model_layers > shape.layers:
            raise InputError(
                f"model_layers is {self.model_layers}, and the encoder {self.encoder!r} has {shape.layers} layers. "
                "Lower it, or leave it out to keep them all."
            )

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        work = self._training_work(catalogue, self.shuffles)
        if work is None:
            return None
        work = replace(work, leaves_artifact=self.keep_weights or self.keep_encoder)
        if work.estimated:  # the length of its sentences is not published, so no other dataset can stand for it
            return replace(work, size_params=())
        size = text_size(catalogue, "dataset", dataset_input(catalogue, self.dataset))
        pace = {**work.pace, "mean_characters": size.mean_characters}
        return replace(work, pace=pace, size_params=(*work.size_params, "shuffles"))

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.encoders.folder import read_shape
        from sentlm.models.saving import save_transformer
        from sentlm.models.token_level import TokenLevel

        folder = model_folder(context)
        max_length = min(self.max_length, read_shape(folder).positions or self.max_length)
        data, tokens, mean_characters = _tokenised(context, max_length)
        shortened = tokens.count_shortened(data.splits.values())
        context.details.update(mean_characters=mean_characters, max_length=max_length, shortened=shortened)

        def body() -> tuple[TokenLevel, int]:
            model = TokenLevel(folder, layers=self.model_layers, dropout=self.dropout, segments=self.segments)
            return model, model.width

        def keep_encoder(trained: TokenLevel) -> None:
            save_transformer(trained.encoder, model_tokenizer(context), context.artifact / "final")

        return self._solve(
            context,
            data,
            body,
            keep_body=keep_encoder if self.keep_encoder else None,
            inputs=tokens.inputs,
            shuffles=self.shuffles,
            reshuffle=self.reshuffle,
            eval_batch_size=16,
        )


def _tokenised(context: Context, max_length: int) -> tuple[Numbered, "Tokens", float]:
    """The dataset, its tokens, and the mean characters of its distinct sentences."""
    import numpy as np

    from sentlm.models.token_level import Tokens

    key = json.dumps([context.inputs, str(model_folder(context)), max_length])
    if key not in _LATEST:
        _LATEST.clear()
        dataset = load_dataset(context.inputs["dataset"])
        numbers = {sentence: number for number, sentence in enumerate(dataset.sentences())}
        data = Numbered.of(dataset, lambda sentences: np.fromiter(map(numbers.__getitem__, sentences), np.int64))
        tokens = Tokens(model_tokenizer(context), list(numbers), max_length)
        _LATEST[key] = data, tokens, round(fmean(map(len, numbers)), 1)
    return _LATEST[key]
