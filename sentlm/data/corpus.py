"""Corpora for the decoder and the encoders that sentlm trains: their entries, their files, and plain sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sentlm.text import column_key, fault, find_header, read_jsonl, read_lines, read_parquet, rows_under, tidy

CorpusTask = Literal["sentences", "triples", "sts", "structured"]

_FORMATS = {
    **dict.fromkeys((".txt", ".text", ".tokens", ".raw"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    ".parquet": "parquet",
}
_READABLE = {
    "sentences": ("text", "jsonl", "table", "parquet"),
    "triples": ("jsonl", "table", "parquet"),
    "sts": ("jsonl", "table", "parquet"),
    "structured": ("text", "jsonl", "markdown", "parquet"),
}
_NOT_DATA = ("readme", "license", "licence", "dataset_info", "__macosx")


class CorpusSpec(BaseModel):
    """An entry under `datasets:`. With neither `path` nor `hub`, it is the folder of that name in the data folder."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    task: CorpusTask
    path: str | None = Field(default=None, min_length=1)
    """A file or a folder, from the sweep file."""
    hub: str | None = None
    """A dataset on the Hugging Face hub."""
    revision: str | None = Field(default=None, min_length=1)
    files: str | None = Field(default=None, min_length=1)
    """A pattern that chooses among the files of the folder or the hub dataset. `*` also matches `/`."""
    column: str | None = Field(default=None, min_length=1)
    """Where the sentences are in a table, JSON Lines or Parquet. By default `text`, or else `sentence`."""
    layout: Literal["markdown", "wikitext"] | None = None
    """How headings are written. By default the file's ending or its first heading decides."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path and self.hub:
            raise ValueError("a corpus has one source, and this one has `path` and `hub`. Keep one.")
        if self.hub is not None and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.hub, re.ASCII):
            raise ValueError(f"`hub` is a dataset's owner/name, not {self.hub!r}. A local corpus goes under `path`.")
        if self.revision and not self.hub:
            raise ValueError("only a `hub` dataset has a revision. Remove `revision`.")
        for key, task in (("column", "sentences"), ("layout", "structured")):
            if getattr(self, key) and self.task != task:
                raise ValueError(f"`{key}` is for the task {task}, not {self.task}. Remove it.")
        return self


@dataclass(frozen=True)
class Known:
    """A built-in corpus: where it is in the data folder, and where else to get it."""

    task: CorpusTask
    places: tuple[str, ...]
    """Files or folders in the data folder. The first that holds data is taken."""
    what: str
    hub: str | None = None
    revision: str | None = None
    files: str | None = None


KNOWN = {
    "bookcorpus": Known(
        "sentences",
        ("bookcorpus",),
        "BookCorpus, one sentence a line (its authors have withdrawn it, so the hub's copy may be gone)",
        hub="bookcorpus/bookcorpus",
        revision="refs/convert/parquet",
    ),
    "books": Known(
        "sentences",
        ("books/sentences.txt", "books/derived/sentences.txt"),
        "the sentences of any novels, one a line, as a stand-in for BookCorpus",
    ),
    "nli_for_simcse": Known(
        "triples",
        ("nli_for_simcse",),
        "SimCSE's nli_for_simcse.csv",
        hub="princeton-nlp/datasets-for-simcse",
        files="nli_for_simcse.csv",
    ),
    "nli_triples": Known("triples", ("nli_triples",), "any CSV file with the header sent0,sent1,hard_neg"),
    "stsb": Known(
        "sts",
        ("stsbenchmark/sts-dev.csv", "mteb/stsbenchmark/sts-dev.csv", "stsb"),
        "the development set of the STS benchmark",
        hub="mteb/stsbenchmark-sts",
        files="*validation*",
    ),
    "wikitext2": Known(
        "structured", ("wikitext2",), "WikiText-2", hub="Salesforce/wikitext", files="wikitext-2-raw-v1/train*"
    ),
    "wikitext103": Known(
        "structured", ("wikitext103",), "WikiText-103", hub="Salesforce/wikitext", files="wikitext-103-raw-v1/train*"
    ),
}


def format_of(name: str | Path) -> str | None:
    """`text`, `jsonl`, `table`, `markdown` or `parquet`, by a file's ending, with or without `.gz`."""
    return _FORMATS.get(PurePosixPath(str(name).lower().removesuffix(".gz")).suffix)


def data_files(names: Iterable[str], task: str, pattern: str | None) -> list[str]:
    """Those of a folder's relative paths that match the pattern or, without one, that look like data for the task."""
    shown = (name for name in names if not any(part.startswith(".") for part in name.split("/")))
    if pattern:
        return sorted(name for name in shown if fnmatchcase(name, pattern))
    return sorted(
        name
        for name in shown
        if format_of(name) in _READABLE[task]
        and not any(part.lower().startswith(_NOT_DATA) for part in name.split("/"))
    )


def files_at(path: Path, task: str, pattern: str | None) -> list[Path]:
    """A file itself, or the data files in and below a folder, in the order of their names."""
    if path.is_file():
        return [path]
    names = (each.relative_to(path).as_posix() for each in path.rglob("*") if each.is_file())
    return [path / name for name in data_files(names, task, pattern)]


def read_records(path: Path) -> Iterator[tuple[int | str, dict[str, Any]]]:
    """The objects of a JSON Lines or Parquet file, each with its place for `fault`."""
    if format_of(path) == "parquet":
        return ((f"row {number}", row) for number, row in read_parquet(path))
    return read_jsonl(path)


def read_columns(path: Path, choices: Sequence[Sequence[str]]) -> Iterator[tuple[int | str, list[Any]]]:
    """From each row of a table, JSON Lines or Parquet, the first set of columns among `choices` that it has."""

    def among(keys: Iterable[str]) -> list[str] | None:
        named = {column_key(key): key for key in keys}
        for choice in choices:
            if all(column_key(name) in named for name in choice):
                return [named[column_key(name)] for name in choice]
        return None

    expected = " or ".join(",".join(choice) for choice in choices)
    rows: Iterable[tuple[int | str, dict[str, Any]]]
    if format_of(path) in ("jsonl", "parquet"):
        rows = read_records(path)
    elif header := find_header(path, lambda keys: among(keys) is not None):
        rows = rows_under(path, header)
    elif any(line.strip() for _, line in read_lines(path)):
        raise fault(path, 1, f"found no header with the columns {expected}. Add one as the first row.")
    else:
        return
    columns: list[str] | None = None
    for place, row in rows:
        if not (columns and all(name in row for name in columns)) and not (columns := among(row)):
            raise fault(path, place, f"expected {expected}, and found {', '.join(row) or 'nothing'}. Rename the keys.")
        yield place, [row[name] for name in columns]


def text_of(path: Path, place: int | str, value: Any) -> str:
    """A cell as tidy text. Null is empty."""
    if value is not None and not isinstance(value, str):
        raise fault(path, place, f"expected text, and found {repr(value)[:60]}. Mend or remove it.")
    text = tidy(value or "")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise fault(path, place, "the text has half of a \\u surrogate pair. Mend or remove it.") from None
    return text


def read_sentences(paths: Iterable[Path], column: str | None = None) -> Iterator[str]:
    """Each line or row that is not empty. Only a tab-separated table is held in memory."""
    for path in paths:
        if format_of(path) in ("jsonl", "parquet", "table"):
            rows = read_columns(path, [[column]] if column else [["text"], ["sentence"]])
            yield from filter(None, (text_of(path, place, value) for place, (value,) in rows))
        else:
            yield from filter(None, (tidy(line) for _, line in read_lines(path)))
