"""Writes a file's rows with their predictions, as CSV, TSV or JSON Lines, a chunk at a time."""

import contextlib
import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import orjson

from sentlm.api.predicting.new_text import NewText, Row, as_given
from sentlm.errors import InputError
from sentlm.report.escape import csv_cell
from sentlm.stages.kept.card import Card
from sentlm.text import tidy
from sentlm.utils import atomic

if TYPE_CHECKING:
    from sentlm.stages.kept.labelling import Labelled

PREDICTED, SENTENCES = "predicted", "predicted_sentences"
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None}
_DIGITS = 6
_Answer = tuple[Row, list[Any]]
"""A row, and its values in the new columns."""


def probability_columns(card: Card) -> list[str]:
    """The name of the column of each class's probability."""
    return [f"probability_{name}" for name in card.classes]


def check_destination(path: Path, out: Path | None, text: NewText) -> None:
    """Raise `InputError` unless the rows of `path` can be written to `out`, with nothing lost."""
    if PREDICTED in text.names:
        raise InputError(f"{path} has a column `{PREDICTED}` already. Rename it, so that both can be kept.")
    if out is None:
        return
    if out.suffix.lower() not in _DELIMITERS or out.is_dir():
        raise InputError(f"cannot write {out}. Name a file that ends in {', '.join(_DELIMITERS)}.")
    if out.exists() and out.samefile(path):
        raise InputError(f"{out} is the file to be labelled. Name another to write to.")


def _answers(chunk: "Labelled[list[Row]]", card: Card, text: NewText) -> Iterator[_Answer]:
    """Each row with its prediction and probabilities. A row without text gets none."""
    if chunk.probabilities is None:
        items = ([label] for label in chunk.predicted)
    else:
        rounded = chunk.probabilities.round(_DIGITS).tolist()
        items = ([label, *shares] for label, shares in zip(chunk.predicted, rounded, strict=True))
    as_lists = card.task_type.per_sentence and not text.has_a_sentence_a_row
    nothing = [None] * (as_lists + 1 + len(card.classes))
    for (rows, document), examples in zip(chunk.documents, chunk.examples, strict=True):
        if text.has_a_sentence_a_row:
            for row, sentence in zip(rows, document.texts, strict=True):
                yield as_given(row), next(items) if tidy(sentence) else nothing
        elif examples and as_lists:
            sentences = [sentence for example in examples for sentence in example.sentences]
            yield as_given(rows[0]), [sentences, *map(list, zip(*(next(items) for _ in sentences), strict=True))]
        else:
            yield as_given(rows[0]), next(items) if examples else nothing


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return orjson.dumps(value, default=str).decode()
    return csv_cell(value)


def _write_delimited(
    stream: TextIO, delimiter: str, chunks: Iterable[Iterable[_Answer]], names: Sequence[str], new: Sequence[str]
) -> None:
    writer = csv.writer(stream, delimiter=delimiter)
    writer.writerow(map(csv_cell, [*names, *new]))
    known, has_lists = set(names), new[0] == SENTENCES
    for answers in chunks:
        for row, values in answers:
            if not known.issuperset(row):
                late = next(name for name in row if name not in known)
                raise InputError(f"only later rows have `{late}`, so it has no column. Write to a .jsonl file instead.")
            added = map(_cell, values) if has_lists else (_cell(values[0]), *values[1:])
            writer.writerow([*map(_cell, map(row.get, names)), *added])


def _write_jsonl(stream: TextIO, chunks: Iterable[Iterable[_Answer]], new: Sequence[str]) -> None:
    for answers in chunks:
        for row, values in answers:
            stream.write(orjson.dumps({**row, **dict(zip(new, values, strict=True))}, default=str).decode() + "\n")


@contextlib.contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        return
    with atomic.writing(out) as path, path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        yield stream


def write(chunks: Iterable["Labelled[list[Row]]"], card: Card, text: NewText, out: Path | None) -> None:
    """Write the rows to a file, which appears whole or not at all, or else as CSV to standard output."""
    new = [PREDICTED, *probability_columns(card)]
    if card.task_type.per_sentence and not text.has_a_sentence_a_row:
        new.insert(0, SENTENCES)
    if taken := [name for name in new if name in text.names]:
        raise InputError(f"the file has a column `{taken[0]}` already. Rename it, so that both can be kept.")
    delimiter = _DELIMITERS[out.suffix.lower()] if out else ","
    answers = (_answers(chunk, card, text) for chunk in chunks)
    with _opened(out) as stream:
        if delimiter:
            _write_delimited(stream, delimiter, answers, text.names, new)
        else:
            _write_jsonl(stream, answers, new)
