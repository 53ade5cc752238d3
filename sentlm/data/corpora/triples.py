"""What SimCSE reads: NLI triples to train on, and scored pairs to choose its checkpoint."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sentlm.data.corpora.corpus_files import RECORDS, format_of, read_columns, text_of
from sentlm.text import fault, is_absent, number, read_rows

_TRIPLE_COLUMNS = (
    ("sent0", "sent1", "hard_neg"),
    ("anchor", "positive", "negative"),
    ("premise", "entailment", "contradiction"),
)
_PAIR_COLUMNS = (("sentence1", "sentence2", "score"), ("sentence1", "sentence2", "label"))


def read_triples(paths: Iterable[Path]) -> tuple[list[tuple[str, ...]], int]:
    """A premise, a sentence that it entails and one that contradicts it; and how many rows lacked one of them."""
    rows = [
        tuple(text_of(path, place, cell) for cell in cells)
        for path in paths
        for place, cells in read_columns(path, _TRIPLE_COLUMNS)
    ]
    whole = [row for row in rows if all(row)]
    return whole, len(rows) - len(whole)


def read_scored_pairs(paths: Iterable[Path]) -> list[tuple[str, str, float]]:
    """Two sentences and how alike people found them, from the STS benchmark's own files or a table with a header."""
    return [pair for pair in _pairs(paths) if pair is not None]


def count_unscored(paths: Iterable[Path]) -> int:
    """The rows that `read_scored_pairs` leaves out, since they have no score."""
    return sum(pair is None for pair in _pairs(paths))


def _pairs(paths: Iterable[Path]) -> Iterator[tuple[str, str, float] | None]:
    for path in paths:
        rows = _official(path) if _is_official(path) else read_columns(path, _PAIR_COLUMNS)
        for place, (*cells, cell) in rows:
            first, second = (text_of(path, place, each) for each in cells)
            score = number(cell)
            if is_absent(cell):
                yield None
            elif not (first and second):
                raise fault(path, place, "this pair lacks a sentence. Mend or remove it.")
            elif score is None:
                raise fault(path, place, f"the score {repr(cell)[:40]} is not a number. Mend or remove the pair.")
            else:
                yield first, second, score


def _is_official(path: Path) -> bool:
    """Despite their ending, the benchmark's .csv files have tabs, no header and no quoting."""
    if format_of(path) in (*RECORDS, "workbook"):
        return False
    _, cells = next(read_rows(path, quoting=False), (0, []))
    return len(cells) >= 7 and (number(cells[4]) is not None or is_absent(cells[4]))


def _official(path: Path) -> Iterator[tuple[int | str, list[Any]]]:
    for line, cells in read_rows(path, quoting=False):
        if len(cells) < 7:
            cause = (
                f"expected genre, file, year, id, score and two sentences between tabs, and found {len(cells)} fields."
            )
            raise fault(path, line, f"{cause} Mend or remove the line.")
        yield line, [cells[5], cells[6], cells[4]]
