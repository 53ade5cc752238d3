"""Turns a dataset's name into an `Input` while a sweep is planned, and that into records when a run needs them.

A dataset is read once, when its files are first seen, so broken data is refused before anything is submitted. Its
identity is the hash of the records read: the same data in another layout, encoding or folder gives the same run ids.
"""

import contextlib
import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from sentlm.config.schema import validate
from sentlm.data.corpora.corpus_spec import CorpusTask, with_task
from sentlm.data.datasets import copies, dataset_source, description, labels
from sentlm.data.datasets.dataset_spec import DatasetSpec
from sentlm.data.datasets.known import KNOWN
from sentlm.data.datasets.locate import Declared
from sentlm.data.datasets.prepare import RULES
from sentlm.data.records import Dataset
from sentlm.data.task_types import TASK_TYPES
from sentlm.errors import InputError, unknown
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.resolver import NAME_OR_CONVERT, NAME_THE_ENCODING, Download, encoding_warnings, resolve_data
from sentlm.sweep.catalogue import Catalogue, Declaration, Input
from sentlm.sweep.store.manifest import CHECKED_BY
from sentlm.text.lines import check_guess
from sentlm.utils import atomic
from sentlm.utils.wording import some

log = logging.getLogger(__name__)

CORPUS_TASKS = get_args(CorpusTask)
"""Entries for these tasks feed the decoder and the encoders that sentlm trains: see `corpora.py`."""


def _is_corpus(catalogue: Catalogue, name: str) -> bool:
    entry = catalogue.datasets.get(name)
    return entry is not None and with_task(name, entry.spec).get("task") in CORPUS_TASKS


def without_size(name: str) -> str:
    """A dataset's name without its `@N`. `nips@100` is `nips` with 100 training documents."""
    return re.sub(r"(?<=.)@\d{1,12}$", "", name)


def without_fold(name: str) -> str:
    """A dataset's name without its `#N`. `reviews#2` is the second fold of `reviews`."""
    return re.sub(r"(?<=.)#\d{1,12}(?=(@\d{1,12})?$)", "", name)


def entry_name(catalogue: Catalogue, name: str) -> str:
    """The name under `datasets:`, or of a built-in dataset, that a name with a fold or a size refers to."""
    for candidate in (name, without_size(name)):
        if candidate in catalogue.datasets:
            return candidate
    return without_fold(without_size(name))


def dataset_folds(catalogue: Catalogue, name: str) -> list[str]:
    """The names of a dataset's folds, each a dataset itself. Empty for any name but that of a dataset with `folds`."""
    entry = entry_name(catalogue, name)
    if entry not in catalogue.datasets or _is_corpus(catalogue, entry):
        return []
    declared = _declared(catalogue, name)
    if declared.fold or not declared.spec.folds:
        return []
    return [f"{entry}#{fold}{name.removeprefix(entry)}" for fold in range(1, declared.spec.folds + 1)]


def with_same_text(catalogue: Catalogue, name: str) -> str:
    """One name for all the folds that hold the same sentences, so that they can share vectors. Others keep theirs."""
    entry = entry_name(catalogue, name)
    if entry == name or entry not in catalogue.datasets or _is_corpus(catalogue, entry):
        return name
    declared = _declared(catalogue, name)
    return f"{entry}#1" if declared.fold and not declared.spec.limit else name


def _one_fold(declared: Declared, fold: int) -> Declared:
    if not declared.spec.folds:
        raise InputError(f"{declared.name}#{fold} names a fold, and {declared.name} has none. Give it `folds: 5`.")
    if not 1 <= fold <= declared.spec.folds:
        raise InputError(f"{declared.name} has no fold {fold}. Write a number from 1 to {declared.spec.folds}.")
    return replace(declared, fold=fold)


def _resized(declared: Declared, size: int) -> Declared:
    if size < 1:
        raise InputError(f"{declared.name}@{size} has no training documents. Write a size of 1 or more.")
    return replace(declared, spec=declared.spec.model_copy(update={"limit": declared.spec.limit | {"train": size}}))


def _declared(catalogue: Catalogue, name: str) -> Declared:
    def declare() -> Declared:
        if name not in catalogue.datasets and without_size(name) != name:
            return _resized(_declared(catalogue, without_size(name)), int(name.rpartition("@")[2]))
        if name not in catalogue.datasets and without_fold(name) != name:
            return _one_fold(_declared(catalogue, without_fold(name)), int(name.rpartition("#")[2]))
        entry = catalogue.datasets.get(name)
        if entry is None and name not in KNOWN:
            raise unknown("dataset", name, dataset_names(catalogue))
        entry = entry or Declaration({}, catalogue.base, f"dataset {name}")
        given = {key: value for key, value in entry.spec.items() if value is not None}
        if _is_corpus(catalogue, name):
            raise InputError(f"{entry.where}: this stage needs a dataset whose task is one of {', '.join(TASK_TYPES)}.")
        if "base" in given and str(given["base"]) not in KNOWN:
            raise InputError(f"{entry.where}.base: {unknown('built-in dataset', given['base'], KNOWN)}")
        if "task" in given and str(given["task"]) not in TASK_TYPES:
            raise InputError(f"{entry.where}.task: {unknown('task', given['task'], (*TASK_TYPES, *CORPUS_TASKS))}")
        known = KNOWN.get(given.get("base", name))
        spec = validate(DatasetSpec, {"task": known.task, **given} if known else given, entry.where)
        return Declared(name, spec, entry.base, known)

    return catalogue.once(("dataset entry", name), declare)


def dataset_names(catalogue: Catalogue) -> list[str]:
    """The built-in datasets and the sweep's own, without the corpora."""
    return [name for name in {**KNOWN, **catalogue.datasets} if not _is_corpus(catalogue, name)]


def check_datasets(catalogue: Catalogue) -> None:
    """Raise `InputError` for any mistake under `datasets:`, used or not. Opens no data."""
    for name in dataset_names(catalogue):
        _declared(catalogue, name)


def dataset_base(catalogue: Catalogue, name: str) -> str:
    """The built-in dataset that an entry starts from, or else its own name."""
    declared = _declared(catalogue, name)
    return declared.spec.base or declared.name


def dataset_task(catalogue: Catalogue, name: str) -> str:
    """The dataset's task, a key of `TASK_TYPES`. While its data is missing, a `regression` is taken to be of texts."""
    task = _declared(catalogue, name).spec.task
    if task != "regression":
        return task
    summary = dataset_summary(catalogue, next(iter(dataset_folds(catalogue, name)), name))
    return summary["task"] if summary else task


def _keep(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):
        atomic.write(path, content)


def _summarise(catalogue: Catalogue, source: dataset_source.DatasetSource) -> list[dict[str, Any]]:
    """Reads the files, keeps a copy of the records, and returns the summary of each fold, or of the one dataset."""
    datasets, how = dataset_source.read(source)
    for path, encoding in how["guessed_encodings"].items():
        check_guess(Path(path), encoding, NAME_OR_CONVERT)
    are_meant = source["options"]["as_classes"] or TASK_TYPES[datasets[0].task].target.cell != "class"
    how |= labels.doubts(() if are_meant else datasets[0].classes)
    return [_keep_and_describe(catalogue, dataset) | how for dataset in datasets]


def _keep_and_describe(catalogue: Catalogue, dataset: Dataset) -> dict[str, Any]:
    content = dataset_source.encode(dataset)
    digest = hashlib.sha256(content).hexdigest()
    _keep(catalogue.store.cache(f"records {digest}"), content)
    return {
        "records": digest,
        "task": dataset.task,
        **description.table3(dataset),
        "distinct_sentences": len(dataset.sentences()),
        **TASK_TYPES[dataset.task].target.summary(dataset),
        **description.of_labels(dataset),
        "counts": dataset.counts,
        "overlap": copies.overlap(dataset),
    }


def _warnings(summary: Mapping[str, Any]) -> Iterator[str]:
    if counts := summary["counts"]:
        yield "; ".join(f"{RULES[rule]} ({count:,})" for rule, count in counts.items())
    for pair, count in summary["overlap"].items():
        later, _, earlier = pair.partition(" in ")
        yield f"{count:,} of its {summary[later]:,} {later} examples are in {earlier} too: `as_published` keeps them"
    if rare := summary["rare_classes"]:
        yield f"these labels occur only once, and may be misspelt: {', '.join(rare[:10])}"
    yield from encoding_warnings(summary["guessed_encodings"], NAME_THE_ENCODING)
    drawn = summary["drawn"]
    if secret := summary["secret"]:
        instead = {
            1: "dev takes its place, and a new dev is held out of train",
            2: "dev and test are held out of train",
        }
        yield f"{some(secret)} has no labels, so {instead.get(len(drawn), 'it is not read')}"
    elif drawn and "train" not in drawn:
        yield f"it has no {' or '.join(drawn)} file, so part of train is held out. To name one, use `{drawn[0]}:`"


def class_warnings(summary: Mapping[str, Any]) -> Iterator[str]:
    """A warning for classes that were probably not meant as such. Every score on the dataset would then mislead."""
    if scores := summary["score_classes"]:
        yield (
            f"its labels look like scores ({some(scores, 6)}), and each of the {len(scores):,} values is taken for a "
            "class of its own. To predict a score, write `task: regression`. `as_classes: true` ends this warning"
        )
    if joined := summary["joined_classes"]:
        yield (
            f"these look like several labels in one cell, and each is taken for a class of its own: {some(joined, 6)}. "
            "For several labels to a text, write `task: multilabel`. `as_classes: true` ends this warning"
        )


def _summaries(catalogue: Catalogue, name: str, source: dataset_source.DatasetSource) -> list[dict[str, Any]]:
    def read() -> list[dict[str, Any]]:
        return catalogue.cached(f"dataset {dataset_source.signature(source)}", lambda: _summarise(catalogue, source))

    return catalogue.once(("dataset summary", name), read)


def _summary(catalogue: Catalogue, name: str, source: dataset_source.DatasetSource) -> dict[str, Any]:
    return _summaries(catalogue, name, source)[(_declared(catalogue, name).fold or 1) - 1]


def _refuse_idle_keys(spec: DatasetSpec, summary: Mapping[str, Any]) -> None:
    if "shares" in spec.model_fields_set and not summary["drawn"]:
        raise InputError(
            "`shares` has no effect, since the files have all three splits. Remove it, or set `resplit: true`."
        )
    if spec.sheet and {"xlsx", "json"}.isdisjoint(summary["layouts"]):
        raise InputError("`sheet` has no effect, since no workbook is read. Remove it, or name the workbook as `path`.")


def _build(catalogue: Catalogue, name: str, declared: Declared) -> Input:
    source = declared.source(catalogue.data)
    summary = _summary(catalogue, name, source)
    _refuse_idle_keys(declared.spec, summary)
    whole = without_fold(name) if declared.fold else name
    for warning in _warnings(summary):
        catalogue.once(("dataset warning", whole, warning), partial(log.warning, "dataset %s: %s.", whole, warning))
    size = declared.spec.limit.get("train", 0)
    if without_size(name) != name != declared.name and summary["train"] < size:
        raise InputError(
            f"{name} asks for {size:,} training documents, and there are only {summary['train']:,}. "
            f"Write a smaller size, or {declared.name} for all of them."
        )
    for warning in class_warnings(summary):
        catalogue.warn(f"dataset {whole}: {warning}.")
    identity = {"records": summary["records"]}
    copy = catalogue.store.cache(f"records {summary['records']}")
    location = {"type": "dataset", "name": name, "copy": str(copy), "counts": summary["counts"], "source": source}
    location |= {"spellings": summary["spellings"], "columns": summary["columns"], CHECKED_BY: f"{__name__}:changes"}
    if declared.fold:
        location |= {"fold": declared.fold, "folds": declared.spec.folds}
    return Input(identity, location | identity)


def dataset_input(catalogue: Catalogue, name: str) -> Input:
    """The dataset, to put in a stage's `needs`. It lists no files, since runs read the store's copy of its records."""

    def resolve() -> Input:
        declared = _declared(catalogue, name)
        if folds := dataset_folds(catalogue, name):
            raise InputError(
                f"{name} has `folds`, so each of its documents is tested in one of them, and it cannot be read whole "
                f"here. Name one fold, such as {folds[0]}, or declare the files again without `folds`."
            )
        entry = catalogue.datasets.get(declared.name if declared.fold else name)
        with about(entry.where if entry else f"dataset {name}"):
            fetch = declared.pending_download(catalogue.data)
            return resolve_data(
                catalogue,
                lambda: _build(catalogue, name, declared),
                download=Download(fetch) if fetch else None,
                stand_in={"missing": name},
                prefix=f"dataset {name}: ",
            )

    return catalogue.once(("dataset", name), resolve)


def dataset_summary(catalogue: Catalogue, name: str) -> dict[str, Any] | None:
    """Sizes, classes, counts and overlap, as `sentlm data` shows them. None while the data is missing."""
    dataset = dataset_input(catalogue, name)
    return None if dataset.missing else _summary(catalogue, name, dataset.location["source"])


def published_sizes(catalogue: Catalogue, name: str) -> dict[str, int] | None:
    """The paper's figures for a built-in dataset, within its entry's `limit`. None for any other data."""
    declared = _declared(catalogue, name)
    if not (declared.known and declared.known.paper):
        return None
    train, dev, test, _, mean_sentences = declared.known.paper
    if folds := declared.spec.folds:
        train_share, dev_share, _ = declared.spec.shares
        total = train + dev + test
        test = total // folds
        dev = round((total - test) * dev_share / (train_share + dev_share))
        train = total - test - dev
    sizes = {"train": train, "dev": dev, "test": test}
    limited = {split: min(size, declared.spec.limit.get(split, size)) for split, size in sizes.items()}
    return limited | {"mean_sentences": mean_sentences}


def files_of(location: Mapping[str, Any]) -> list[str]:
    """The files from which a dataset's records were read, by their paths at launch."""
    source = location["source"]
    return [*(name for names in (source["files"] or {}).values() for name in names), *source.get("beside", ())]


def changes(catalogue: Catalogue, location: Mapping[str, Any], move: Callable[[str], str]) -> list[str]:
    """The dataset's name, if its files give other records than at launch. Files that are gone have not changed."""
    source = dict(location["source"])
    if source["files"] is None:
        return []
    source["files"] = {split: list(map(move, names)) for split, names in source["files"].items()}
    if not all(Path(name).exists() for names in source["files"].values() for name in names):
        return []
    if "beside" in source:
        source["beside"] = [name for name in map(move, source["beside"]) if Path(name).exists()]
    try:
        records = _summaries(catalogue, location["name"], source)[location.get("fold", 1) - 1]["records"]
    except InputError:
        records = None
    return [] if records == location["records"] else [f"the dataset {without_fold(location['name'])}"]


def load_dataset(location: Mapping[str, Any]) -> Dataset:
    """The records that the run's id stands for, from the store's copy.

    A copy is named by its content and written whole. If it is lost, it is made again, unless the files have changed.
    """
    copy = Path(location["copy"])
    with contextlib.suppress(OSError, ValueError):
        return dataset_source.decode(copy.read_bytes(), location["counts"])
    datasets, _ = dataset_source.read(dataset_source.upgraded(location["source"]))
    dataset = datasets[location.get("fold", 1) - 1]
    content = dataset_source.encode(dataset)
    if hashlib.sha256(content).hexdigest() != location["records"]:
        raise InputError(
            f"dataset {location['name']} has changed since the sweep was launched. "
            "Put the old files back, or use `sentlm run` to launch on the new ones."
        )
    _keep(copy, content)
    return dataset
