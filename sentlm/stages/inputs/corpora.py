"""Turns a corpus's name into an `Input`, and that into sentences or documents."""

import logging
import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from sentlm.config.schema import validate
from sentlm.data.corpora import corpus_files, corpus_hub, structured, triples
from sentlm.data.corpora.corpus_spec import KNOWN, CorpusSpec, CorpusTask
from sentlm.errors import InputError, MissingInput, unknown
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.error_subject import about
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.utils.stamps import check_unchanged, stamps_of

log = logging.getLogger(__name__)


def check_corpora(catalogue: Catalogue) -> None:
    """Validate every corpus under `datasets:`, used or not. Opens no data."""
    for entry in catalogue.datasets.values():
        if entry.spec.get("task") in get_args(CorpusTask):
            validate(CorpusSpec, dict(entry.spec), entry.where)


def corpus_task(catalogue: Catalogue, name: str) -> Any:
    """The task of a sweep's entry or a built-in corpus. None for any other name."""
    if name in catalogue.datasets:
        return catalogue.datasets[name].spec.get("task")
    return KNOWN[name].task if name in KNOWN else None


def corpus_input(catalogue: Catalogue, name: str, task: CorpusTask) -> Input:
    """A corpus, known by the content of its files. One that is there and empty is refused."""
    return catalogue.once(("corpus", name, task), lambda: _resolve(catalogue, name, task))


def corpus_paths(location: Mapping[str, Any]) -> list[Path]:
    """The files, once it is sure that they are still the ones that the run's id stands for."""
    paths = [Path(each) for each in location["paths"]]
    for path in paths:
        if not path.is_file():
            remedy = "Put the corpus where every node can read it, and use `sentlm run` again."
            raise InputError(f"cannot find {path}. {remedy}")
    check_unchanged(location)
    return paths


def corpus_sentences(location: Mapping[str, Any]) -> Iterator[str]:
    """Every sentence of a corpus whose task is `sentences`, streamed."""
    return corpus_files.read_sentences(corpus_paths(location), location["column"])


def corpus_documents(location: Mapping[str, Any]) -> Iterator[structured.StructuredDocument]:
    return structured.read_documents(corpus_paths(location), location["layout"])


def corpus_size(catalogue: Catalogue, found: Input, enough: int) -> int:
    """Its triples or pairs; or its documents or different sentences, read no further than to find `enough`."""

    def count() -> int:
        location = found.location
        match location["task"]:
            case "sentences":
                seen: set[str] = set()
                for sentence in corpus_sentences(location):
                    seen.add(sentence)
                    if len(seen) == enough:
                        break
                return len(seen)
            case "structured":
                return sum(1 for _ in islice(corpus_documents(location), enough))
            case "triples":
                return len(triples.read_triples(corpus_paths(location))[0])
        pairs = triples.read_scored_pairs(corpus_paths(location))
        if len({score for *_, score in pairs}) == 1:
            raise InputError("all its pairs have one score, so nothing can correlate with them. Give graded pairs.")
        return len(pairs)

    key = f"corpus size {enough} {found.identity}"
    return remembered(catalogue, key, count)


def _resolve(catalogue: Catalogue, name: str, task: CorpusTask) -> Input:
    its_task = corpus_task(catalogue, name)
    if its_task != task:
        fitting = [each for each in {**KNOWN, **catalogue.datasets} if corpus_task(catalogue, each) == task]
        if its_task is None and name not in catalogue.datasets:
            declare = f"Declare your own as `datasets: {{NAME: {{task: {task}, path: FILE}}}}`."
            raise InputError(f"{unknown(f'dataset of {task}', name, fitting)} {declare}")
        raise InputError(f"dataset {name!r} has the task {its_task}, and {task} is needed. Use {' or '.join(fitting)}.")
    if entry := catalogue.datasets.get(name):
        spec = validate(CorpusSpec, dict(entry.spec), entry.where)
        own = entry.base / os.path.expanduser(spec.path) if spec.path else catalogue.data / name
        places = [] if spec.hub else [own]
        what, pattern = "its files", spec.files
    else:
        known = KNOWN[name]
        spec = CorpusSpec(task=task, hub=known.hub, revision=known.revision, files=known.files)
        places = [catalogue.data / place for place in known.places]
        what, pattern = known.what, None
    with about(entry.where if entry else f"dataset {name}"):
        try:
            paths = _find(catalogue, spec, [place.absolute() for place in places], pattern, what)
        except MissingInput as error:
            return Input({"missing": name}, missing=f"dataset {name}: {error}")
        if task == "sts" and len(paths) > 1:
            shown = ", ".join(path.name for path in paths[:5])
            raise InputError(
                f"it has several files ({shown}), and a test split must not choose a checkpoint. Name one."
            )
        options = {"task": task, "column": spec.column, "layout": spec.layout}
        stamps = stamps_of(paths, catalogue.digest)
        digests = {path: digest for path, (_, _, digest) in stamps.items()}
        found = Input(
            options | {"files": [[corpus_files.format_of(path), digests[str(path)]] for path in paths]},
            options | {"paths": [str(path) for path in paths], "files": stamps},
        )
        if not corpus_size(catalogue, found, 1):
            raise InputError(f"the corpus is empty: there is nothing to read in {paths[0]}. Fill it, or give another.")
    _warn_of_left_out_rows(catalogue, name, found)
    return found


def _warn_of_left_out_rows(catalogue: Catalogue, name: str, found: Input) -> None:
    def count() -> list[Any]:
        paths = corpus_paths(found.location)
        if found.location["task"] == "triples":
            return [triples.read_triples(paths)[1], "a sentence"]
        return [triples.count_unscored(paths), "a score"]

    if found.location["task"] in ("triples", "sts"):
        rows, lacking = catalogue.cached(f"corpus rows left out {found.identity}", count)
        if rows:
            log.warning("dataset %s: rows without %s left out (%d).", name, lacking, rows)


def _find(catalogue: Catalogue, spec: CorpusSpec, places: list[Path], pattern: str | None, what: str) -> list[Path]:
    for place in places:
        if paths := corpus_files.files_at(place, spec.task, pattern):
            return paths
    if spec.path and places[0].is_dir():
        cause = f"no file in {places[0]} matches {pattern!r}" if pattern else f"{places[0]} has no data files"
        raise InputError(f"the corpus is empty: {cause}. Choose them with `files`, or correct `path`.")
    if not spec.hub:
        raise MissingInput(f"it is not there. Put {what} at {places[0]}.")
    try:
        return _from_hub(catalogue, spec)
    except MissingInput as error:
        if places:
            raise MissingInput(f"{error} Or put {what} at {places[0]}.") from None
        raise MissingInput(f"{error} Or download it yourself and give `path` in place of `hub`.") from None


def _from_hub(catalogue: Catalogue, spec: CorpusSpec) -> list[Path]:
    """Files in the Hugging Face cache, at the commit that the store pinned when it first fetched them."""
    key = f"dataset {spec.hub}@{spec.revision or 'main'} {spec.task} {spec.files}"
    pinned = catalogue.pinned(key)
    if pinned and (paths := corpus_hub.cached(str(spec.hub), pinned)):
        return paths
    if not catalogue.download:
        raise MissingInput(f"{spec.hub} is not downloaded yet; `sentlm fetch` and `sentlm run` get it.")
    fetched = corpus_hub.download(spec, pinned["commit"] if pinned else spec.revision or "main")
    first = catalogue.pin(key, fetched)
    if first != fetched:  # another launch pinned its own
        fetched = corpus_hub.download(spec, first["commit"])
    if (paths := corpus_hub.cached(str(spec.hub), fetched)) is None:
        raise MissingInput(f"{spec.hub} was downloaded, but it is not in the Hugging Face cache.")
    return paths
