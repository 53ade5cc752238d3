"""How large a run's data and encoder are, for its price: counted where they are here, and else as published."""

from collections.abc import Iterable
from itertools import compress, islice
from typing import Any, NamedTuple

from sentlm.data.corpora.corpus_spec import CorpusTask
from sentlm.data.sentences import split_sentences
from sentlm.encoders.encoder_spec import BUILT_IN
from sentlm.encoders.shape import Shape
from sentlm.probes.sources import OFFICIAL
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.corpora import corpus_documents, corpus_input, corpus_sentences, corpus_size
from sentlm.stages.inputs.datasets import dataset_summary, dataset_task, load_dataset, published_sizes
from sentlm.stages.inputs.encoders import resolve
from sentlm.stages.inputs.probe_tasks import task_sentences
from sentlm.sweep.catalogue import Catalogue, Input

_PUBLISHED_ROWS = {"nli_for_simcse": 275_600, "stsb": 1500}
"""About how many triples or pairs the built-in corpora have."""
_SENTEVAL_ROWS = (100_000, 10_000, 10_000)
"""In the three splits of each probing task."""
_BERT_BASE = Shape(layers=12, width=768)
_BUILT_IN_SHAPES = {
    "bert": _BERT_BASE,
    "bert_large": Shape(layers=24, width=1024),
    "scibert": _BERT_BASE,
    "simcse": _BERT_BASE,
    "sbert": _BERT_BASE,
    "sbert_nli": _BERT_BASE,
    "scibert_nli": _BERT_BASE,
    "cmlm": _BERT_BASE,
    "minilm": Shape(layers=6, width=384),
    **{f"multiberts_{seed}": _BERT_BASE for seed in range(5)},
}
_SHAPES_BY_HUB_NAME = {BUILT_IN[name]["model"]: shape for name, shape in _BUILT_IN_SHAPES.items()}
_BERT_VOCABULARY = 30_522
_PARAGRAPHS_TO_SPLIT = 300


class DatasetSize(NamedTuple):
    """The examples in each split of a dataset, and the mean of their sentences."""

    task: str
    train: int
    dev: int
    test: int
    mean_sentences: float
    published: bool


class TextSize(NamedTuple):
    """How many distinct sentences a text has, and how long they are."""

    sentences: int
    mean_characters: float | None
    """None for a published size, in which a sentence that is repeated also counts each time."""


class CorpusRows(NamedTuple):
    """How many triples or pairs a corpus has."""

    rows: int
    published: bool


def dataset_size(catalogue: Catalogue, name: str) -> DatasetSize | None:
    """A dataset's counted size or, if it is absent, its published one. None if neither is known."""
    counted = dataset_summary(catalogue, name)
    sizes = counted or published_sizes(catalogue, name)
    if sizes is None:
        return None
    return DatasetSize(
        task=dataset_task(catalogue, name),
        train=sizes["train"],
        dev=sizes["dev"],
        test=sizes["test"],
        mean_sentences=round(sizes["mean_sentences"], 3),
        published=counted is None,
    )


def sentences_of(kind: str, location: Any) -> Iterable[str]:
    """The sentences of a `dataset`, a `corpus` or a probe `task`, perhaps with repeats."""
    if kind == "task":
        return task_sentences(location)
    if kind == "corpus":
        return corpus_sentences(location)
    splits = load_dataset(location).splits.values()
    return (sentence for split in splits for example in split for sentence in example.sentences)


def text_size(catalogue: Catalogue, kind: str, text: Input) -> TextSize:
    """The size of what `sentences_of` reads, counted once and then cached in the store."""

    def count() -> list[float]:
        from sentlm.encoders.writing import first_occurrences

        first = first_occurrences(sentences_of(kind, text.location))
        characters = sum(map(len, compress(sentences_of(kind, text.location), first)))
        distinct = int(first.sum())
        return [distinct, round(characters / max(distinct, 1), 1)]

    key = f"text size {kind} {text.identity}"
    sentences, mean_characters = remembered(catalogue, key, count)
    return TextSize(int(sentences), mean_characters)


def published_text_size(catalogue: Catalogue, kind: str, name: str) -> TextSize | None:
    """The published size of one of the paper's datasets or of SentEval's probing tasks, or None."""
    if kind == "dataset":
        size = dataset_size(catalogue, name)
        if size is None:
            return None
        documents = size.train + size.dev + size.test
        return TextSize(round(documents * size.mean_sentences), None)
    task, _, limit = name.partition("@")
    if kind == "task" and task in OFFICIAL and OFFICIAL[task].suite == "senteval":
        rows = [min(whole, int(limit)) if limit else whole for whole in _SENTEVAL_ROWS]
        return TextSize(sum(rows), None)
    return None


def corpus_rows(catalogue: Catalogue, name: str, task: CorpusTask) -> CorpusRows | None:
    """The triples, or the scored pairs, of a corpus."""
    corpus = corpus_input(catalogue, name, task)
    if not corpus.missing:
        return CorpusRows(corpus_size(catalogue, corpus, 1), published=False)
    if name in _PUBLISHED_ROWS and name not in catalogue.datasets:
        return CorpusRows(_PUBLISHED_ROWS[name], published=True)
    return None


def corpus_lines(catalogue: Catalogue, corpus: Input, enough: int) -> int:
    """The number of a corpus's sentences, repeats included, or `enough` if it has more."""
    key = f"corpus lines {enough} {corpus.identity}"

    def count() -> int:
        return sum(1 for _ in islice(corpus_sentences(corpus.location), enough))

    return remembered(catalogue, key, count)


def structured_size(catalogue: Catalogue, corpus: Input) -> dict[str, int]:
    """The numbers of `documents`, `paragraphs` and `sentences` in a structured corpus."""
    return remembered(catalogue, f"structured size {corpus.identity}", lambda: _count_structure(corpus.location))


def _count_structure(location: Any) -> dict[str, int]:
    """Count a corpus. Splitting is slow, so its first paragraphs tell how many characters make a sentence."""
    documents = paragraphs = sentences = 0
    unsplit_characters = 0
    sample: list[str] = []
    for document in corpus_documents(location):
        documents += 1
        for section in document.sections:
            for paragraph in section.paragraphs:
                paragraphs += 1
                if isinstance(paragraph, str):
                    unsplit_characters += len(paragraph)
                    if len(sample) < _PARAGRAPHS_TO_SPLIT:
                        sample.append(paragraph)
                else:
                    sentences += len(paragraph)
    if sample:
        sample_sentences = sum(max(len(split_sentences(paragraph)), 1) for paragraph in sample)
        sample_characters = sum(len(paragraph) for paragraph in sample)
        sentences += round(sample_sentences * unsplit_characters / sample_characters)
    return {"documents": documents, "paragraphs": paragraphs, "sentences": sentences}


def encoder_shape(catalogue: Catalogue, name: str, revision: int | str | None = None) -> Shape | None:
    """The shape in an encoder's files or, for a built-in encoder that is absent, the published one."""
    source = resolve(catalogue, name, revision)
    if source.shape:
        return source.shape
    trained_from = getattr(source.run, "encoder", None)
    if trained_from:  # training leaves the shape as it was
        return encoder_shape(catalogue, trained_from)
    if source.input.missing:
        return _SHAPES_BY_HUB_NAME.get(source.input.identity.get("model"))
    return None


def shape_in_words(shape: Shape) -> str:
    """A shape as a result's details record it, and as a pace key names it."""
    return f"{shape.layers} layers of width {shape.width}"


def weight_bytes(shape: Shape) -> int:
    """The size of a BERT of this shape, in float32: its matrices and its embeddings."""
    matrices = 12 * shape.layers + 1  # of width x width: 4 in attention and 8 after it in each layer, and the pooler
    embeddings = _BERT_VOCABULARY + shape.max_length
    return 4 * (matrices * shape.width**2 + embeddings * shape.width)


def vector_bytes(sentences: int, width: int) -> int:
    """The size of an `embed` artifact: for each sentence a vector in float32, a key of 16 bytes and a row number."""
    return sentences * (4 * width + 16 + 8)
