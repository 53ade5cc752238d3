"""How large a run's data and encoder are, for its price: counted where they are here, and else as published."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Any, NamedTuple

from sentlm.data.sentences import split_sentences
from sentlm.encoders.encoder_spec import BUILT_IN
from sentlm.encoders.shape import Shape
from sentlm.probes.sources import OFFICIAL
from sentlm.stages.inputs.corpora import corpus_documents, corpus_sentences
from sentlm.stages.inputs.datasets import dataset_summary, dataset_task, load_dataset, published_sizes
from sentlm.stages.inputs.encoders import resolve
from sentlm.stages.inputs.probe_tasks import task_sentences
from sentlm.sweep.catalogue import Catalogue, Input

PUBLISHED_ROWS = {"nli_for_simcse": 275_600, "stsb": 1500}
"""About how many triples or pairs the built-in corpora have."""
_SENTEVAL_ROWS = (100_000, 10_000, 10_000)
_BASE = Shape(layers=12, width=768)
_OTHER_SHAPES = {"bert_large": Shape(layers=24, width=1024), "minilm": Shape(layers=6, width=384)}
_BASE_SHAPED = ("bert", "scibert", "simcse", "sbert", "sbert_nli", "scibert_nli", "cmlm")
_PUBLISHED_SHAPES = {
    BUILT_IN[name]["model"]: shape
    for name, shape in (
        dict.fromkeys([*_BASE_SHAPED, *(f"multiberts_{seed}" for seed in range(5))], _BASE) | _OTHER_SHAPES
    ).items()
}
_BERT_VOCABULARY = 30_522
_PARAGRAPHS_SPLIT = 300


class DatasetSize(NamedTuple):
    task: str
    train: int
    dev: int
    test: int
    mean_sentences: float
    published: bool


class TextSize(NamedTuple):
    sentences: int
    mean_characters: float | None
    """None for a published size, in which a sentence that is repeated also counts each time."""


def dataset_size(catalogue: Catalogue, name: str) -> DatasetSize | None:
    counted = dataset_summary(catalogue, name)
    found = counted or published_sizes(catalogue, name)
    if found is None:
        return None
    task, mean_sentences = dataset_task(catalogue, name), round(found["mean_sentences"], 3)
    return DatasetSize(task, found["train"], found["dev"], found["test"], mean_sentences, published=not counted)


def sentences_of(kind: str, location: Any) -> Iterable[str]:
    """The sentences of a `dataset`, a `corpus` or a probe `task`, perhaps with repeats."""
    if kind == "task":
        return task_sentences(location)
    if kind == "corpus":
        return corpus_sentences(location)
    splits = load_dataset(location).splits.values()
    return (sentence for split in splits for example in split for sentence in example.sentences)


def text_size(catalogue: Catalogue, kind: str, text: Input) -> TextSize:
    """The distinct sentences of what `sentences_of` reads."""

    def count() -> list[float]:
        from sentlm.encoders.writing import first_occurrences

        first = first_occurrences(sentences_of(kind, text.location))
        characters = sum(map(len, compress(sentences_of(kind, text.location), first)))
        distinct = int(first.sum())
        return [distinct, round(characters / max(distinct, 1), 1)]

    key = f"text size {kind} {text.identity}"
    sentences, mean_characters = catalogue.once(key, lambda: catalogue.cached(key, count))
    return TextSize(int(sentences), mean_characters)


def published_text_size(catalogue: Catalogue, kind: str, name: str) -> TextSize | None:
    """For the paper's datasets and SentEval's probing tasks."""
    if kind == "dataset" and (size := dataset_size(catalogue, name)):
        return TextSize(round((size.train + size.dev + size.test) * size.mean_sentences), None)
    task, _, limit = name.partition("@")
    if kind == "task" and task in OFFICIAL and OFFICIAL[task].suite == "senteval":
        return TextSize(sum(min(rows, int(limit or rows)) for rows in _SENTEVAL_ROWS), None)
    return None


def corpus_lines(catalogue: Catalogue, corpus: Input, enough: int) -> int:
    """Its sentences, repeats included, read no further than to find `enough`."""
    key = f"corpus lines {enough} {corpus.identity}"

    def count() -> int:
        return sum(1 for _ in islice(corpus_sentences(corpus.location), enough))

    return catalogue.once(key, lambda: catalogue.cached(key, count))


def structured_size(catalogue: Catalogue, corpus: Input) -> dict[str, int]:
    """Its `documents`, `paragraphs` and `sentences`. Splitting is slow, so the first paragraphs stand for all."""

    def count() -> dict[str, int]:
        size = {"documents": 0, "paragraphs": 0, "sentences": 0}

        def unsplit() -> Iterator[str]:
            for document in corpus_documents(corpus.location):
                size["documents"] += 1
                for paragraph in (each for section in document.sections for each in section.paragraphs):
                    size["paragraphs"] += 1
                    if isinstance(paragraph, str):
                        yield paragraph
                    else:
                        size["sentences"] += len(paragraph)

        paragraphs = unsplit()
        if first := list(islice(paragraphs, _PARAGRAPHS_SPLIT)):
            sentences = sum(len(split_sentences(each)) or 1 for each in first)
            characters, others = sum(map(len, first)), sum(map(len, paragraphs))
            size["sentences"] += round(sentences * (characters + others) / characters)
        return size

    key = f"structured size {corpus.identity}"
    return catalogue.once(key, lambda: catalogue.cached(key, count))


def encoder_shape(catalogue: Catalogue, name: str, revision: int | str | None = None) -> Shape | None:
    """That of the model's files or, for a built-in encoder that is absent, the published one."""
    source = resolve(catalogue, name, revision)
    if source.shape:
        return source.shape
    if start := getattr(source.run, "encoder", None):  # training leaves the shape as it was
        return encoder_shape(catalogue, start)
    return _PUBLISHED_SHAPES.get(source.input.identity.get("model")) if source.input.missing else None


def shape_in_words(shape: Shape) -> str:
    return f"{shape.layers} layers of width {shape.width}"


def weight_bytes(shape: Shape) -> int:
    """Of a BERT of this shape, in float32: its matrices and its embeddings."""
    return 4 * shape.width * ((12 * shape.layers + 1) * shape.width + _BERT_VOCABULARY + shape.max_length)
