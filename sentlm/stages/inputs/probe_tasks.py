"""Turns the name of a probing task into its data, for the stages that embed it and probe it.

A name may end in `@N`, which means a sample of at most N rows of each split.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from sentlm.data.corpora.structured import StructuredDocument
from sentlm.data.sentences import split_sentences
from sentlm.data.task_types import TASK_TYPES
from sentlm.errors import InputError, MissingInput, unknown
from sentlm.probes import from_documents, from_labels, sources
from sentlm.probes.from_documents import FROM_CORPUS
from sentlm.probes.sources import OFFICIAL
from sentlm.probes.tasks import ProbeKind, ProbeTask
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.corpora import (
    corpus_documents,
    corpus_input,
    corpus_sentences,
    corpus_task,
    is_as_published,
    marked_without_copies,
)
from sentlm.stages.inputs.datasets import (
    dataset_folds,
    dataset_input,
    dataset_task,
    load_dataset,
    with_same_text,
    without_size,
)
from sentlm.stages.inputs.locations import type_of
from sentlm.stages.inputs.resolver import Download, resolve_data
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.utils.stamps import digest_in

log = logging.getLogger(__name__)

# Raise it when a change of the readers, the corpus builders or the sampling changes any task's rows.
_VERSION = 1


def task_input(catalogue: Catalogue, name: str) -> Input:
    """The task's data. Files that are there are read through once, so a broken one is refused before anything runs."""
    return catalogue.once(("task", name), lambda: _resolve(catalogue, name))


def task_kind(catalogue: Catalogue, name: str) -> ProbeKind:
    """The protocol of a task that `task_input` accepts. It is known while the data is missing, too."""
    parts = _corpus_of(name)
    if parts is None:
        return OFFICIAL[name]
    kind, dataset = parts
    if kind == from_labels.NAME:
        return from_labels.kind_of(dataset_task(catalogue, dataset))
    return FROM_CORPUS[kind]


def load_task(location: Mapping[str, Any]) -> ProbeTask:
    """The task's rows, read from its files or built from its dataset."""
    if type_of(location) == "official task":
        task = sources.read(location["name"], {role: Path(name) for role, name in location["files"].items()})
    elif location["kind"] == from_labels.NAME:
        task = from_labels.build(load_dataset(location["dataset"]))
    else:
        documents = _documents(location["form"], location["dataset"])
        if location.get("without_copies"):
            documents = from_documents.without_copies(location["kind"], documents)
        task = from_documents.build(location["kind"], documents)
    return task.sample(location["limit"]) if "limit" in location else task


def _documents(form: str | None, location: Mapping[str, Any]) -> Mapping[str, from_documents.SentenceLists]:
    if form == "sentences":
        return from_documents.divide([[sentence]] for sentence in corpus_sentences(location))
    if form == "structured":
        return from_documents.divide(map(_paragraphs, corpus_documents(location)))
    dataset = load_dataset(location)
    running_text = TASK_TYPES[dataset.task].running_text
    return {split: list(map(running_text, examples)) for split, examples in dataset.splits.items()}


def _paragraphs(article: StructuredDocument) -> from_documents.SentenceLists:
    paragraphs = (paragraph for section in article.sections for paragraph in section.paragraphs)
    return [split_sentences(text) if isinstance(text, str) else text for text in paragraphs]


def task_sentences(location: Mapping[str, Any]) -> Iterable[str]:
    """All that the task needs embedded, each sentence once."""
    return dict.fromkeys(load_task(location).sentences()).keys()


def has_training_split(location: Mapping[str, Any]) -> bool:
    """Whether the task has one. Unsupervised similarity and nested cross-validation test every row."""
    return type_of(location) == "derived task" or OFFICIAL[location["name"]].has_training_split


def task_training_sentences(location: Mapping[str, Any]) -> Iterable[str]:
    """The sentences of the training split, each once."""
    rows = load_task(location).splits["train"]
    return dict.fromkeys(sentence for row in rows for part in row.parts for sentence in part).keys()


def task_rows(catalogue: Catalogue, data: Input) -> dict[str, int]:
    """The number of rows in each split."""

    def count() -> dict[str, int]:
        return {split: len(rows) for split, rows in load_task(data.location).splits.items()}

    key = f"task rows {data.identity}"
    return remembered(catalogue, key, count)


def check_folds(catalogue: Catalogue, data: Input, folds: int) -> None:
    """Refuse to cross-validate a task, or a sample of one, that has too few rows."""
    kind = OFFICIAL.get(data.location.get("name")) if data.location else None
    if kind and kind.cross_validates and _facts(catalogue, data)["commonest"] < 2 * folds:
        raise InputError(
            f"{data.location['name']} has too few rows for {folds} folds: no class has {2 * folds}. "
            "Lower `folds`, or raise `limit`."
        )


def _corpus_of(name: str) -> tuple[str, str] | None:
    """The kind and the dataset of a name of the form `corpus/<kind>/<dataset>`."""
    suite, _, rest = name.partition("/")
    if suite != "corpus":
        return None
    kind, _, dataset = rest.partition("/")
    kinds = [*FROM_CORPUS, from_labels.NAME]
    if kind not in kinds:
        raise unknown("kind of corpus task", kind, kinds)
    if not dataset:
        raise InputError(f"the task {name!r} names no dataset. Write it as corpus/{kind}/<dataset>.")
    return kind, dataset


def task_folds(catalogue: Catalogue, name: str) -> list[str]:
    """The task on each fold of its dataset. Empty unless it is built from a dataset with `folds`."""
    parts = _corpus_of(name)
    return [f"corpus/{parts[0]}/{fold}" for fold in dataset_folds(catalogue, parts[1])] if parts else []


def task_with_same_text(catalogue: Catalogue, name: str) -> str:
    """One name for the task of a dataset's labels on all its folds, so that they share vectors. Others keep theirs."""
    kind, dataset = _corpus_of(name) or (None, "")
    return f"corpus/{kind}/{with_same_text(catalogue, dataset)}" if kind == from_labels.NAME else name


def rearranged_dataset(catalogue: Catalogue, name: str) -> str | None:
    """The dataset whose own vectors serve this task, if the task makes no new sentences."""
    parts = _corpus_of(name)
    if parts is None or parts[0] == from_labels.NAME:
        return None
    kind, dataset = parts
    return None if FROM_CORPUS[kind].new_sentences or _unsplit_form(catalogue, dataset) else dataset


def _unsplit_form(catalogue: Catalogue, dataset: str) -> Literal["sentences", "structured"] | None:
    form = corpus_task(catalogue, dataset)
    return form if form in ("sentences", "structured") else None


def _resolve(catalogue: Catalogue, name: str) -> Input:
    whole, at, limit = name.rpartition("@")
    if at and limit.isdecimal() and int(limit) > 0:
        full = task_input(catalogue, whole)
        sample = {"limit": int(limit)}
        location = full.location | sample if full.location else None
        return replace(full, identity=full.identity | sample, location=location)
    if parts := _corpus_of(name):
        return _from_corpus(catalogue, name, *parts)
    if name not in OFFICIAL:
        if domains := [task for task in OFFICIAL if task.lower().startswith(f"{name.lower()}/")]:
            raise InputError(f"{name!r} is several tasks. Name them one by one: {', '.join(domains)}.")
        raise unknown("probing task", name, [*OFFICIAL, "corpus/<kind>/<dataset>"])
    return _official(catalogue, name)


def _require_labels(name: str, dataset: str, task: str | None) -> None:
    """Refuse a dataset whose labels no probe learns. `task` is None for a corpus."""
    if task is None or not TASK_TYPES[task].labelled:
        raise InputError(f"{name} needs labels, and {dataset} has none. Use a dataset for `classification`.")
    if TASK_TYPES[task].target.probe_evaluation is None:
        raise InputError(f"{name}: no probe learns the labels of the {task} task. Use the stage `sentence_model`.")


def _from_corpus(catalogue: Catalogue, name: str, kind: str, dataset: str) -> Input:
    form = _unsplit_form(catalogue, dataset)
    if kind == from_labels.NAME:
        _require_labels(name, dataset, None if form else dataset_task(catalogue, dataset))
    if form == "sentences" and FROM_CORPUS[kind].parts > 1:
        raise InputError(f"{name} needs documents, and {dataset} has single sentences. Use a dataset for `ordering`.")
    data = corpus_input(catalogue, dataset, form) if form else dataset_input(catalogue, dataset)
    identity = {"version": _VERSION, "kind": kind, "dataset": data.identity}
    if data.missing:
        return Input(identity, missing=data.missing)
    location = {"type": "derived task", "kind": kind, "form": form, "dataset": data.location}
    task = Input(identity, location, files=data.files)
    as_published = is_as_published(catalogue, dataset if dataset in catalogue.datasets else without_size(dataset))
    try:
        if kind != from_labels.NAME and not as_published and _has_copies(catalogue, task):
            task = marked_without_copies(task)
        return _checked(catalogue, task)
    except InputError as error:
        raise InputError(f"cannot build {name}: {error}") from None


def _has_copies(catalogue: Catalogue, task: Input) -> bool:
    """Whether leaving out the copies that its splits share changes the rows of a task that is built from documents."""

    def compare() -> bool:
        kind, documents = task.location["kind"], _documents(task.location["form"], task.location["dataset"])
        kept = from_documents.without_copies(kind, documents)
        return (
            kept != documents
            and from_documents.build(kind, kept).splits != from_documents.build(kind, documents).splits
        )

    return remembered(catalogue, f"task has copies {task.identity}", compare)


def _official(catalogue: Catalogue, name: str) -> Input:
    paths = sources.locate(name, catalogue.data.absolute())

    def build() -> Input:
        if absent := [path for path in paths.values() if not path.is_file()]:
            wanted = ", ".join([str(absent[0]), *(path.name for path in absent[1:])])
            raise MissingInput(f"the task {name} needs {wanted}. {sources.how_to_get(name)}")
        kind, files = OFFICIAL[name], catalogue.stamps(paths.values())
        protocol = [kind.suite, kind.group, kind.always_linear]
        if kind.evaluation != "split":
            protocol.append(kind.evaluation)
        digests = {role: digest_in(files, path) for role, path in paths.items()}
        identity = {"version": _VERSION, "protocol": protocol, "files": digests}
        location = {
            "type": "official task",
            "name": name,
            "files": {role: str(path) for role, path in paths.items()},
            "sample_files": sources.is_sample(name, paths, catalogue.data.absolute()),
        }
        return _checked(catalogue, Input(identity, location, files=files))

    # A folder that has some of the files is the user's own: official files are never mixed in with them.
    can_download = sources.is_public(name) and not any(path.exists() for path in paths.values())
    download = Download(lambda: sources.fetch(name, paths), host="github") if can_download else None
    return resolve_data(catalogue, build, download=download, stand_in={"task": name})


def _facts(catalogue: Catalogue, data: Input) -> dict[str, int]:
    def read() -> dict[str, int]:
        task = load_task(data.location)
        labels = Counter(row.label for row in task.splits.get("train", task.splits["test"]))
        return {"unscored": task.unscored, "commonest": max(labels.values())}

    key = f"task facts {data.identity}"
    return remembered(catalogue, key, read)


def _checked(catalogue: Catalogue, data: Input) -> Input:
    if unscored := _facts(catalogue, data)["unscored"]:
        log.warning("task %s: pairs without a score left out (%d).", data.location["name"], unscored)
    return data
