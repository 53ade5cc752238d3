"""What SimCSE reads: NLI triples to train on, and scored pairs to choose its checkpoint."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sentlm.data import benchmark_files
from sentlm.data.corpora.corpus_files import read_columns, text_of
from sentlm.text import fault, is_absent, number

_TRIPLE_COLUMNS = (
    ("sent0", "sent1", "hard_neg"),
    ("anchor", "positive", "negative"),
    ("premise", "entailment", "contradiction"),
)
_PAIR_COLUMNS = (("sentence1", "sentence2", "score"), ("sentence1", "sentence2", "label"))


def read_triples(paths: Iterable[Path], encoding: str | None = None) -> tuple[list[tuple[str, ...]], int]:
    """A premise, a sentence that it entails and one that contradicts it; and how many rows lacked one of them."""
    rows = [
        tuple(text_of(path, where, cell) for cell in cells)
        for path in paths
        for where, cells in read_columns(path, _TRIPLE_COLUMNS, encoding)
    ]
    whole = [row for row in rows if all(row)]
    return whole, len(rows) - len(whole)


def read_scored_pairs(paths: Iterable[Path], encoding: str | None = None) -> list[tuple[str, str, float]]:
    """Two sentences and how alike people found them, from the STS benchmark's own files or a table with a header."""
    return [pair for pair in _pairs(paths, encoding) if pair is not None]


def count_unscored(paths: Iterable[Path], encoding: str | None = None) -> int:
    """The rows that `read_scored_pairs` leaves out, since they have no score."""
    return sum(pair is None for pair in _pairs(paths, encoding))


def _pair_cells(path: Path, encoding: str | None) -> Iterator[tuple[int | str, list[Any]]]:
    """The two sentences and the score of each row."""
    if not benchmark_files.is_sts_benchmark(path, encoding):
        return read_columns(path, _PAIR_COLUMNS, encoding)
    rows = benchmark_files.read_sts_benchmark(path, encoding)
    return ((line, [row["sentence1"], row["sentence2"], row["score"]]) for line, row in rows)


def _pairs(paths: Iterable[Path], encoding: str | None) -> Iterator[tuple[str, str, float] | None]:
    for path in paths:
        for where, (*sentences, cell) in _pair_cells(path, encoding):
            first, second = (text_of(path, where, sentence) for sentence in sentences)
            score = number(cell)
            if is_absent(cell):
                yield None
            elif not (first and second):
                raise fault(path, where, "this pair lacks a sentence. Mend or remove it.")
            elif score is None:
                raise fault(path, where, f"the score {repr(cell)[:40]} is not a number. Mend or remove the pair.")
            else:
                yield first, second, score
