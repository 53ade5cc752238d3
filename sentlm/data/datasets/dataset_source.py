"""A dataset's files and options as JSON, and its records as bytes that depend on nothing but their content."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import orjson

from sentlm.data.datasets import columns, docstrings, labels, layouts, secret_labels
from sentlm.data.datasets.discovery import DOCUMENT_FOLDERS, UNSPLIT, Files
from sentlm.data.datasets.folds import prepare_folds
from sentlm.data.datasets.layouts import FileContent
from sentlm.data.datasets.prepare import prepare
from sentlm.data.datasets.reading_options import Options
from sentlm.data.datasets.unread_files import refuse_unread
from sentlm.data.records import SPLITS, Dataset, Example, Splits
from sentlm.text.lines import is_guess

DatasetSource = Mapping[str, Any]
"""`options`, and `files` by split, which is None for the docstrings. `beside` lists the unread files near them."""


def upgraded(source: DatasetSource) -> DatasetSource:
    """The source from which to read a launch's records again.

    Releases 0.1 and 0.2 read every dataset as published, and took any labels for classes.
    """
    options = {name: value for name, value in source["options"].items() if name in Options.model_fields}
    return {"files": source["files"], "options": {"as_published": True, "as_classes": True, **options}}


def _contents(paths: Files, options: Options) -> tuple[Files, dict[Path, FileContent]]:
    """The files to use, and their content. Where the test labels are secret, dev takes the place of test."""
    without_test = {split: files for split, files in paths.items() if split != "test"}
    if "test" in paths and "train" in paths and (marks := secret_labels.marks(paths["test"], options)) is not None:
        contents = layouts.read(itertools.chain(*without_test.values()), options)
        training = (document for path in paths["train"] for document in contents[path].documents)
        if not secret_labels.are_labels(marks, training, options):
            return {"test" if split == "dev" else split: files for split, files in without_test.items()}, contents
    return paths, layouts.read(itertools.chain(*paths.values()), options)


def read(source: DatasetSource) -> tuple[list[Dataset], dict[str, Any]]:
    """The dataset's folds, or else the one dataset, and how it was read.

    That is its `layouts`, the `columns` of each role, the `spellings` of its classes, the splits `drawn` by the seed,
    its `guessed_encodings`, and the test files whose labels are `secret`.
    """
    options = Options(**source["options"])
    given = {split: list(map(Path, names)) for split, names in (source["files"] or {}).items()}
    try:
        paths, contents = _contents(given, options)
    except columns.HoldsPairs:
        options = columns.for_pairs(options)
        paths, contents = _contents(given, options)
    documents: Splits = {
        split: [document for path in paths[split] for document in contents[path].documents] for split in paths
    }
    if source["files"] is None:
        documents[UNSPLIT] = docstrings.documents(docstrings.source_files())
    refuse_unread(map(Path, source.get("beside", ())), documents, contents, options)
    documents = labels.settled(documents, options)
    if options.folds:
        datasets, drawn = prepare_folds(documents, options.folds, options), list(SPLITS)
    else:
        dataset, drawn = prepare(documents, options)
        datasets = [dataset]
    guessed = {
        str(path): content.encoding
        for path, content in contents.items()
        if content.encoding and not options.encoding and is_guess(path, content.encoding)
    }
    return datasets, {
        "layouts": sorted({content.layout for content in contents.values()}),
        "columns": next(iter(documents.values()))[0].columns or {},
        "spellings": labels.spellings(documents, datasets[0].classes),
        "drawn": drawn,
        "guessed_encodings": guessed,
        "secret": [path.name for path in given.get("test", ()) if path not in contents],
    }


def _paths(source: DatasetSource) -> Iterator[Path]:
    if source["files"] is None:
        yield from docstrings.source_files()
        return
    paths = [Path(name) for names in source["files"].values() for name in names]
    for path in (*paths, *map(Path, source.get("beside", ()))):
        yield from sorted(path.iterdir()) if path.is_dir() else [path]
    for root in sorted({path.parent.parent for path in paths if layouts.is_document_list(path)}):
        yield from sorted(file for name in DOCUMENT_FOLDERS for file in root.glob(f"{name}/*"))


def _code_in(package: Traversable) -> Iterator[bytes]:
    for entry in package.iterdir():
        if entry.is_dir():
            yield from _code_in(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()


@cache
def _readers_version() -> str:
    from importlib.metadata import version

    code = sorted([*_code_in(files("sentlm.data")), *_code_in(files("sentlm.text"))])
    return hashlib.sha256(b"".join(code)).hexdigest() + version("pysbd") + version("chardet")


def signature(source: DatasetSource) -> str:
    """The cache key of `read`: a hash of the options, each file's size and time, and the readers' code."""
    digest = hashlib.sha256(json.dumps([_readers_version(), source], sort_keys=True).encode())
    for path in _paths(source):
        try:
            stat = path.stat()
        except OSError:
            continue  # reading it says what is wrong
        digest.update(os.fsencode(f"{path} {stat.st_size} {stat.st_mtime_ns}"))
    return digest.hexdigest()


def encode(dataset: Dataset) -> bytes:
    """The bytes whose hash identifies a dataset in run ids. Changing their form would change every id."""
    sentences = dataset.sentences()
    number = {sentence: index for index, sentence in enumerate(sentences)}
    splits = [
        [[[number[sentence] for sentence in example.sentences], example.labels] for example in dataset.splits[split]]
        for split in SPLITS
    ]
    return json.dumps([dataset.task, dataset.classes, sentences, splits], separators=(",", ":")).encode()


def decode(content: bytes, counts: Mapping[str, int]) -> Dataset:
    """The dataset that `encode` gave these bytes for."""
    task, classes, sentences, splits = orjson.loads(content)
    examples = {
        split: [Example(tuple(sentences[number] for number in numbers), tuple(labels)) for numbers, labels in rows]
        for split, rows in zip(SPLITS, splits, strict=True)
    }
    return Dataset(task, examples, tuple(classes), dict(counts))
