"""Stage `embed`: one vector for each distinct sentence of a dataset or a probe task."""

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from sentlm.encoders.folder import read_shape
from sentlm.encoders.shape import Shape, layer_number
from sentlm.errors import InputError, blaming
from sentlm.runtime import TimedEnough
from sentlm.stages.encoder_choice import (
    EncoderChoice,
    Needs,
    encoder_details,
    encoder_of,
    in_shared_passes,
    location_of,
    view_of,
)
from sentlm.stages.inputs.corpora import corpus_input, corpus_task
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.probe_tasks import has_training_split, task_input, task_training_sentences
from sentlm.stages.inputs.representations import VectorOptions
from sentlm.stages.inputs.sizes import (
    TextSize,
    encoder_shape,
    published_text_size,
    sentences_of,
    shape_in_words,
    text_size,
    vector_bytes,
)
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.stage import Context
from sentlm.sweep.work import Work

_TEXT_KINDS = ("dataset", "corpus", "task")
"""The kinds of text, each of which is also its key in `needs`."""


class Embed(EncoderChoice):
    """Stores the vectors of a text's sentences.

    Its metrics are counts: distinct `sentences`, `repeated` and `truncated` ones, and the vectors' `width`.
    """

    dataset: str | None = None
    """Of ordering, labelling or NLI, or a corpus whose task is `sentences`, which is streamed."""
    task: str | None = None
    """A probe task, in place of a dataset."""

    outside_id: ClassVar[frozenset[str]] = EncoderChoice.outside_id | {"dataset", "task"}
    saves = True
    costs = ("encoder", "dataset", "task", "max_length")
    preload = ("sentlm.encoders.neural", "sentlm.encoders.opening", "sentlm.encoders.writing")
    reporting: ClassVar[Reporting] = Reporting(
        metrics=("sentences", "repeated", "truncated", "width"), correlated_as="never"
    )

    @model_validator(mode="after")
    def _one_text(self) -> Self:
        if (self.dataset is None) == (self.task is None):
            raise ValueError("embed takes a `dataset` or a `task`. Give one of them.")
        return self

    def text(self, catalogue: Catalogue) -> tuple[str, Input]:
        """The kind of text (`dataset`, `corpus` or `task`), and its input."""
        if self.dataset is None:
            with blaming("task"):
                return "task", task_input(catalogue, str(self.task))
        with blaming("dataset"):
            if corpus_task(catalogue, self.dataset) == "sentences":
                return "corpus", corpus_input(catalogue, self.dataset, "sentences")
            return "dataset", dataset_input(catalogue, self.dataset)

    def needs(self, catalogue: Catalogue) -> Needs:
        needs = self.encoder_needs(catalogue)
        kind, text = self.text(catalogue)
        if self.standardize and not text.missing and not _has_training_split(kind, text.location):
            with blaming("standardize"):
                raise InputError(
                    f"`standardize` is fitted on a training split, and {self.dataset or self.task!r} has no fixed one. "
                    "Leave it false there, with a sub-grid or `exclude`."
                )
        return needs | {kind: text}

    def siblings(self) -> Hashable:
        return self.encoder, self.revision, self.max_length, self.dataset, self.task

    def _size(self, catalogue: Catalogue) -> TextSize | None:
        kind, text = self.text(catalogue)
        if text.missing:
            return published_text_size(catalogue, kind, str(self.dataset or self.task))
        return text_size(catalogue, kind, text)

    def artifact_bytes(self, catalogue: Catalogue) -> int | None:
        width = self.vector_width(catalogue)
        if not width:
            return None
        size = self._size(catalogue)
        if size is None:
            return None
        return vector_bytes(size.sentences, width)

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        """Sentences times the layers that are computed. Models of one shape are taken to be equally fast."""
        size = self._size(catalogue)
        if size is None:
            return None
        pace: dict[str, Any] = {}
        size_params: tuple[str, ...] = ()
        if size.mean_characters is not None:
            pace["mean_characters"] = size.mean_characters
            size_params += ("dataset", "task")
        layers = 1
        shape = encoder_shape(catalogue, self.encoder, self.revision)
        if shape and shape.layers:
            pace["encoder_shape"] = shape_in_words(shape)
            size_params += ("encoder",)
            pooling = self._resolved(catalogue).representation.identity["pooling"]
            with about(f"encoder {self.encoder!r}"):  # the layer of an absent model has not been checked yet
                layer = layer_number(self.layer, pooling, shape)
            layers = _layers_computed(layer, shape)
        return Work(
            unit="sentences",
            amount=size.sentences,
            size_params=size_params,
            pace=pace,
            parts={"encoding": size.sentences * layers},
            estimated=size.mean_characters is None,
            can_be_timed=True,
        )

    def run(self, context: Context) -> Mapping[str, Any]:
        return self.run_together([(self, context)])[0]

    @classmethod
    def run_together(cls, runs: Sequence[tuple[Self, Context]]) -> Sequence[Mapping[str, Any]]:
        return in_shared_passes(runs, lambda _, contexts: _one_pass(contexts))


def _layers_computed(layer: int | str, shape: Shape) -> int:
    """How many layers the encoder computes to give this one. The embedding layer alone counts as one."""
    if isinstance(layer, int) and not shape.runs_whole:
        return max(layer, 1)
    return shape.layers


def _has_training_split(kind: str, location: Any) -> bool:
    return has_training_split(location) if kind == "task" else kind == "dataset"


def training_sentences(kind: str, location: Any) -> Iterable[str]:
    """The sentences of the training split of a `dataset` or a `task`, on which `standardize` is fitted."""
    if kind == "task":
        return task_training_sentences(location)
    return (sentence for example in load_dataset(location).splits["train"] for sentence in example.sentences)


def _one_pass(contexts: Sequence[Context]) -> list[dict[str, int]]:
    """Embed a text for all these siblings at once, and return the counts of each."""
    from sentlm.encoders.writing import Target, write_vectors
    from sentlm.stages.timed_encoder import TimedEncoder

    encoder = encoder_of(contexts)
    for context in contexts:
        context.details.update(encoder_details(context, encoder))
    targets = [Target(view_of(context), context.artifact, context) for context in contexts]
    [kind] = [kind for kind in _TEXT_KINDS if kind in contexts[0].inputs]
    text = contexts[0].inputs[kind]
    views = [target.view for target in targets]
    location = location_of(contexts[0], "encoder")
    layers, facts = 1, {}
    if "folder" in location and not location.get("loader"):
        shape = read_shape(Path(location["folder"]))
        layers = max(_layers_computed(view.layer, shape) for view in views)
        facts["encoder_shape"] = shape_in_words(shape)
    timed = TimedEncoder(encoder)
    if contexts[0].timing_only:
        sentences, seconds = timed.time_a_sample(sentences_of(kind, text), views)
        contexts[0].add_timing("encoding", sentences * layers, seconds)
        raise TimedEnough
    counts = write_vectors(
        timed, lambda: sentences_of(kind, text), targets, train=lambda: training_sentences(kind, text)
    )
    taken = timed.so_far()
    for context in contexts:
        context.details.update(facts, mean_characters=timed.mean_characters)
        if taken is not None:
            context.add_timing("encoding", taken.sentences * layers, taken.seconds)
    return counts


@functools.lru_cache(maxsize=4096)
def embed_run(choice: VectorOptions, dataset: str | None, task: str | None) -> Embed:
    """The `embed` run for these options. It is cached, since thousands of runs share each one."""
    return Embed(**choice._asdict(), dataset=dataset, task=task)
