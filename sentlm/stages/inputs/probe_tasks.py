"""Turns the name of a probing task into its data, for the stages that embed it and probe it.

A name may end in `@N`, which means a sample of at most N rows of each split.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from sentlm.data.corpora.structured import StructuredDocument
from sentlm.data.sentences import split_sentences
from sentlm.data.task_types import TASK_TYPES
from sentlm.errors import InputError, unknown
from sentlm.probes import from_documents, from_labels, sources
from sentlm.probes.from_documents import FROM_CORPUS
from sentlm.probes.sources import OFFICIAL
from sentlm.probes.tasks import ProbeTask
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.corpora import corpus_documents, corpus_input, corpus_sentences, corpus_task
from sentlm.stages.inputs.datasets import dataset_input, dataset_task, load_dataset
from sentlm.stages.inputs.task_files import files_location, try_download, unchanged_files
from sentlm.sweep.catalogue import Catalogue, Input

log = logging.getLogger(__name__)

# Raise it when a change of the readers, the corpus builders or the sampling changes any task's rows.
_VERSION = 1


def task_input(catalogue: Catalogue, name: str) -> Input:
    """The task's data. Files that are there are read through once, so a broken one is refused before anything runs."""
    return catalogue.once(("task", name), lambda: _resolve(catalogue, name))


def load_task(location: Mapping[str, Any]) -> ProbeTask:
    if location.get("kind") == from_labels.NAME:
        task = from_labels.build(load_dataset(location["dataset"]))
    elif "kind" in location:
        task = from_documents.build(location["kind"], _documents(location["form"], location["dataset"]))
    else:
        task = sources.read(location["name"], unchanged_files(location))
    return task.sample(location["limit"]) if "limit" in location else task


def _documents(form: str | None, location: Mapping[str, Any]) -> Mapping[str, from_documents.SentenceLists]:
    if form == "sentences":
        return from_documents.divide([[sentence]] for sentence in corpus_sentences(location))
    if form == "structured":
        return from_documents.divide(map(_paragraphs, corpus_documents(location)))
    dataset = load_dataset(location)
    end = -1 if TASK_TYPES[dataset.task].pair else None  # a hypothesis does not follow its premise in any text
    return {split: [one.sentences[:end] for one in examples] for split, examples in dataset.splits.items()}


def _paragraphs(article: StructuredDocument) -> from_documents.SentenceLists:
    paragraphs = (paragraph for section in article.sections for paragraph in section.paragraphs)
    return [split_sentences(each) if isinstance(each, str) else each for each in paragraphs]


def task_sentences(location: Mapping[str, Any]) -> Iterable[str]:
    """All that the task needs embedded, each sentence once."""
    return dict.fromkeys(load_task(location).sentences()).keys()


def has_training_split(location: Mapping[str, Any]) -> bool:
    """False where every row is tested: in unsupervised similarity, and under nested cross-validation."""
    return "kind" in location or OFFICIAL[location["name"]].has_training_split


def task_training_sentences(location: Mapping[str, Any]) -> Iterable[str]:
    """The sentences of the training split, each once."""
    rows = load_task(location).splits["train"]
    return dict.fromkeys(sentence for row in rows for part in row.parts for sentence in part).keys()


def task_rows(catalogue: Catalogue, found: Input) -> dict[str, int]:
    """The rows of each split."""

    def count() -> dict[str, int]:
        return {split: len(rows) for split, rows in load_task(found.location).splits.items()}

    key = f"task rows {found.identity}"
    return remembered(catalogue, key, count)


def check_folds(catalogue: Catalogue, found: Input, folds: int) -> None:
    """Refuse to cross-validate a task, or a sample of one, that has too few rows."""
    kind = OFFICIAL.get(found.location.get("name")) if found.location else None
    if kind and kind.evaluation in ("folds", "nested_folds") and _facts(catalogue, found)["commonest"] < 2 * folds:
        raise InputError(
            f"{found.location['name']} has too few rows for {folds} folds: no class has {2 * folds}. "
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
        return Input(full.identity | sample, location, full.missing)
    if parts := _corpus_of(name):
        return _from_corpus(catalogue, name, *parts)
    if name not in OFFICIAL:
        if domains := [each for each in OFFICIAL if each.lower().startswith(f"{name.lower()}/")]:
            raise InputError(f"{name!r} is several tasks. Name them one by one: {', '.join(domains)}.")
        raise unknown("probing task", name, [*OFFICIAL, "corpus/<kind>/<dataset>"])
    return _official(catalogue, name)


def _from_corpus(catalogue: Catalogue, name: str, kind: str, dataset: str) -> Input:
    form = _unsplit_form(catalogue, dataset)
    if kind == from_labels.NAME and (form or TASK_TYPES[dataset_task(catalogue, dataset)].target == "order"):
        raise InputError(f"{name} needs labels, and {dataset} has none. Use a dataset for `classification`.")
    if form == "sentences" and FROM_CORPUS[kind].parts > 1:
        raise InputError(f"{name} needs documents, and {dataset} has single sentences. Use a dataset for `ordering`.")
    data = corpus_input(catalogue, dataset, form) if form else dataset_input(catalogue, dataset)
    identity = {"version": _VERSION, "kind": kind, "dataset": data.identity}
    if data.missing:
        return Input(identity, missing=data.missing)
    try:
        return _checked(catalogue, Input(identity, {"kind": kind, "form": form, "dataset": data.location}))
    except InputError as error:
        raise InputError(f"cannot build {name}: {error}") from None


def _official(catalogue: Catalogue, name: str) -> Input:
    files = sources.locate(name, catalogue.data.absolute())
    failure = ""
    # A folder that has some of the files is the user's own: official files are never mixed in with them.
    if catalogue.download and sources.is_public(name) and not any(path.exists() for path in files.values()):
        failure = try_download(catalogue, lambda: sources.fetch(name, files), "github")
    if absent := [path for path in files.values() if not path.is_file()]:
        wanted = ", ".join([str(absent[0]), *(path.name for path in absent[1:])])
        missing = f"the task {name} needs {wanted}. {sources.how_to_get(name)} {failure}"
        return Input({"task": name}, missing=missing.rstrip())
    kind, location = OFFICIAL[name], files_location(catalogue, files)
    protocol = [kind.suite, kind.group, kind.always_linear]
    if kind.evaluation != "split":
        protocol.append(kind.evaluation)
    identity = {"version": _VERSION, "protocol": protocol, "files": location["digests"]}
    return _checked(catalogue, Input(identity, location | {"name": name}))


def _facts(catalogue: Catalogue, found: Input) -> dict[str, int]:
    def read() -> dict[str, int]:
        task = load_task(found.location)
        labels = Counter(row.label for row in task.splits.get("train", task.splits["test"]))
        return {"unscored": task.unscored, "commonest": max(labels.values())}

    key = f"task facts {found.identity}"
    return remembered(catalogue, key, read)


def _checked(catalogue: Catalogue, found: Input) -> Input:
    if unscored := _facts(catalogue, found)["unscored"]:
        log.warning("task %s: pairs without a score left out (%d).", found.location["name"], unscored)
    return found
