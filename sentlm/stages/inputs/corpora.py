"""Turns a corpus's name into an `Input`, and that into sentences or documents."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from sentlm.config.schema import validate
from sentlm.data import hub
from sentlm.data.corpora import corpus_copies, corpus_files, structured, triples
from sentlm.data.corpora.corpus_spec import KNOWN, CorpusSpec, CorpusTask, is_built_in, with_task
from sentlm.errors import InputError, MissingInput, unknown
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.resolver import (
    NAME_OR_CONVERT,
    NAME_THE_ENCODING,
    Download,
    check_guesses,
    encoding_warnings,
    guessed_encodings,
    resolve_data,
)
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.text.decoding import is_code_page
from sentlm.text.lines import check_encoding, read_lines
from sentlm.text.plain import plain
from sentlm.text.tables import BINARY_FORMATS, format_of
from sentlm.utils.stamps import Stamps, digest_in

log = logging.getLogger(__name__)


def check_corpora(catalogue: Catalogue) -> None:
    """Validate every corpus under `datasets:`, used or not. Opens no data."""
    for name, entry in catalogue.datasets.items():
        if corpus_task(catalogue, name) in get_args(CorpusTask):
            validate(CorpusSpec, with_task(name, entry.spec), entry.where)


def corpus_task(catalogue: Catalogue, name: str) -> Any:
    """The task of a sweep's entry or a built-in corpus. None for any other name."""
    if name in catalogue.datasets:
        return with_task(name, catalogue.datasets[name].spec).get("task")
    return KNOWN[name].task if name in KNOWN else None


def corpus_input(catalogue: Catalogue, name: str, task: CorpusTask) -> Input:
    """A corpus, known by the content of its files. One that is there and empty is refused."""
    return catalogue.once(("corpus", name, task), lambda: _resolve(catalogue, name, task))


def is_as_published(catalogue: Catalogue, name: str) -> bool:
    """Whether the entry of a corpus or a dataset asks that copies of what is held out stay in train."""
    entry = catalogue.datasets.get(name)
    return entry is not None and bool(entry.spec.get("as_published"))


def marked_without_copies(data: Input) -> Input:
    """An input whose runs leave copies out of train. They get other ids than those that train on them."""
    mark = {"without_copies": True}
    return replace(data, identity=data.identity | mark, location=data.location | mark)


def corpus_to_hold_out(catalogue: Catalogue, name: str, unit: str) -> Input:
    """A corpus of which some `sentences`, `paragraphs` or `documents` are held out, marked if these have copies."""
    corpus = corpus_input(catalogue, name, "sentences" if unit == "sentences" else "structured")
    if corpus.missing or is_as_published(catalogue, name):
        return corpus

    def has_copies() -> bool:
        if unit == "sentences":
            return corpus_copies.has_respelt_sentences(corpus_sentences(corpus.location))
        return corpus_copies.has_repeated_units(corpus_documents(corpus.location), unit)

    def resolve() -> Input:
        found = catalogue.cached(f"corpus has copies {unit} {corpus.identity}", has_copies)
        return marked_without_copies(corpus) if found else corpus

    return catalogue.once(("corpus to hold out", name, unit), resolve)


def sentence_form(location: Mapping[str, Any]) -> Callable[[str], str]:
    """What gives the form that a sentence of this corpus shares with its copies."""
    return plain if location.get("without_copies") else str


def corpus_paths(location: Mapping[str, Any]) -> list[Path]:
    """The files of a corpus, in reading order."""
    return [Path(name) for name in location["paths"]]


def corpus_sentences(location: Mapping[str, Any]) -> Iterator[str]:
    """Every sentence of a corpus whose task is `sentences`, streamed."""
    return corpus_files.read_sentences(corpus_paths(location), location["column"], location.get("encoding"))


def corpus_documents(location: Mapping[str, Any]) -> Iterator[structured.StructuredDocument]:
    """Every document of a corpus whose task is `structured`, streamed."""
    return structured.read_documents(corpus_paths(location), location["layout"], location.get("encoding"))


def corpus_triples(location: Mapping[str, Any]) -> tuple[list[tuple[str, ...]], int]:
    """The triples of a corpus whose task is `triples`, and how many rows lack a sentence."""
    return triples.read_triples(corpus_paths(location), location.get("encoding"))


def corpus_pairs(location: Mapping[str, Any]) -> tuple[list[tuple[str, str, float]], int]:
    """The scored pairs of a corpus whose task is `sts`, and how many rows lack a score."""
    paths, encoding = corpus_paths(location), location.get("encoding")
    return triples.read_scored_pairs(paths, encoding), triples.count_unscored(paths, encoding)


def corpus_size(catalogue: Catalogue, corpus: Input, enough: int) -> int:
    """The number of a corpus's triples or pairs, or of its documents or different sentences up to `enough`."""

    def count() -> int:
        location = corpus.location
        match location["task"]:
            case "sentences":
                seen: set[str] = set()
                for sentence in map(sentence_form(location), corpus_sentences(location)):
                    seen.add(sentence)
                    if len(seen) == enough:
                        break
                return len(seen)
            case "structured":
                return sum(1 for _ in islice(corpus_documents(location), enough))
            case "triples":
                return len(corpus_triples(location)[0])
        pairs, _ = corpus_pairs(location)
        if len({score for *_, score in pairs}) == 1:
            raise InputError("all its pairs have one score, so nothing can correlate with them. Give graded pairs.")
        return len(pairs)

    key = f"corpus size {enough} {corpus.identity}"
    return remembered(catalogue, key, count)


def _resolve(catalogue: Catalogue, name: str, task: CorpusTask) -> Input:
    its_task = corpus_task(catalogue, name)
    if its_task != task:
        fitting = [other for other in {**KNOWN, **catalogue.datasets} if corpus_task(catalogue, other) == task]
        if its_task is None and name not in catalogue.datasets:
            declare = f"Declare your own as `datasets: {{NAME: {{task: {task}, path: FILE}}}}`."
            raise InputError(f"{unknown(f'dataset of {task}', name, fitting)} {declare}")
        raise InputError(f"dataset {name!r} has the task {its_task}, and {task} is needed. Use {' or '.join(fitting)}.")
    entry = catalogue.datasets.get(name)
    if entry and not is_built_in(name, entry.spec):
        spec = validate(CorpusSpec, dict(entry.spec), entry.where)
        own = entry.base / os.path.expanduser(spec.path) if spec.path else catalogue.data / name
        source = _Source(spec, [] if spec.hub else [own.absolute()], spec.files, "its files")
    else:
        known = KNOWN[name]
        spec = CorpusSpec(task=task, hub=known.hub, revision=known.revision, files=known.files)
        source = _Source(spec, [(catalogue.data / path).absolute() for path in known.paths], None, known.what)
    with about(entry.where if entry else f"dataset {name}"):
        can_download = spec.hub and not source.find(catalogue)
        return resolve_data(
            catalogue,
            lambda: _build(catalogue, name, source),
            download=Download(lambda: source.download(catalogue)) if can_download else None,
            stand_in={"missing": name},
            prefix=f"dataset {name}: ",
        )


@dataclass(frozen=True)
class _Source:
    """Where a corpus may be: in some local paths, or else on the hub."""

    spec: CorpusSpec
    local_paths: list[Path]
    """Files or folders. The first that holds data is taken."""
    local_pattern: str | None
    what: str
    """What the user should put there."""

    @property
    def _pin_key(self) -> str:
        """The key under which the store pins the commit and the files that it first fetched."""
        spec = self.spec
        return f"dataset {spec.hub}@{spec.revision or 'main'} {spec.task} {spec.files}"

    def find(self, catalogue: Catalogue) -> list[Path] | None:
        """The corpus's files, if they are on this machine."""
        for path in self.local_paths:
            if files := corpus_files.files_at(path, self.spec.task, self.local_pattern):
                return files
        if self.spec.hub and (pinned := catalogue.pinned(self._pin_key)):
            return hub.cached_files(self.spec.hub, pinned)
        return None

    def download(self, catalogue: Catalogue) -> None:
        """Fill the hub's cache, at the pinned commit if there is one."""
        name, choose = str(self.spec.hub), partial(corpus_files.choose_files, self.spec)
        pinned = catalogue.pinned(self._pin_key)
        fetched = hub.download_files(name, pinned["commit"] if pinned else self.spec.revision or "main", choose)
        first = catalogue.pin(self._pin_key, fetched)
        if first != fetched:  # another launch pinned its own
            hub.download_files(name, first["commit"], choose)

    def absence(self) -> InputError:
        """The error for a corpus that `find` does not find."""
        if self.spec.hub and self.local_paths:
            return MissingInput(f"{hub.not_downloaded(self.spec.hub)} Or put {self.what} at {self.local_paths[0]}.")
        if self.spec.hub:
            remedy = "Or download it yourself and give `path` in place of `hub`."
            return MissingInput(f"{hub.not_downloaded(self.spec.hub)} {remedy}")
        path, pattern = self.local_paths[0], self.local_pattern
        if self.spec.path and path.is_dir():
            cause = f"no file in {path} matches {pattern!r}" if pattern else f"{path} has no data files"
            return InputError(f"the corpus is empty: {cause}. Choose them with `files`, or correct `path`.")
        return MissingInput(f"it is not there. Put {self.what} at {path}.")


def _build(catalogue: Catalogue, name: str, source: _Source) -> Input:
    spec, paths = source.spec, source.find(catalogue)
    if not paths:
        raise source.absence()
    if spec.task == "sts" and len(paths) > 1:
        shown = ", ".join(path.name for path in paths[:5])
        raise InputError(f"it has several files ({shown}), and a test split must not choose a checkpoint. Name one.")
    files = catalogue.stamps(paths)
    options = {"task": spec.task, "column": spec.column, "layout": spec.layout}
    digests = [[format_of(path), digest_in(files, path)] for path in paths]
    identity = options | {"files": digests} | _identity_of_text(catalogue, name, files, spec.encoding)
    location = options | {"type": "corpus", "paths": [str(path) for path in paths], "encoding": spec.encoding}
    corpus = Input(identity, location, files=files)
    if not corpus_size(catalogue, corpus, 1):
        raise InputError(f"the corpus is empty: there is nothing to read in {paths[0]}. Fill it, or give another.")
    _warn_of_left_out_rows(catalogue, name, corpus)
    return corpus


def _identity_of_text(catalogue: Catalogue, name: str, files: Stamps, named: str | None) -> dict[str, list[str]]:
    """What the files' encodings add to a corpus's identity.

    A file's digest stands for its text in Unicode or Windows-1252. One that reads otherwise adds its text's digest.
    """
    if named:
        encodings = {path: named for path in files if format_of(path) not in BINARY_FORMATS and is_code_page(named)}
    else:
        encodings = guessed_encodings(catalogue, files)
        check_guesses(catalogue, files, NAME_OR_CONVERT)
        for warning in encoding_warnings(encodings, NAME_THE_ENCODING):
            log.warning("dataset %s: %s.", name, warning)
    digests = []
    for path, encoding in encodings.items():
        key = f"text digest {digest_in(files, Path(path))} {encoding}"
        if digest := catalogue.cached(key, partial(_unusual_text_digest, Path(path), encoding)):
            digests.append(digest)
    return {"texts": digests} if digests else {}


def _unusual_text_digest(path: Path, encoding: str) -> str | None:
    """The digest of a file's text in a code page, or None if Windows-1252 gives the same text."""
    check_encoding(path, encoding)
    digest = _text_digest(path, encoding)
    try:
        return None if digest == _text_digest(path, "cp1252") else digest
    except InputError:  # Windows-1252 leaves five bytes undefined
        return digest


def _text_digest(path: Path, encoding: str) -> str:
    digest = hashlib.sha256()
    for _, line in read_lines(path, encoding):
        digest.update(f"{line}\n".encode(errors="surrogatepass"))
    return digest.hexdigest()


def _warn_of_left_out_rows(catalogue: Catalogue, name: str, corpus: Input) -> None:
    def count() -> list[Any]:
        if corpus.location["task"] == "triples":
            return [corpus_triples(corpus.location)[1], "a sentence"]
        return [corpus_pairs(corpus.location)[1], "a score"]

    if corpus.location["task"] in ("triples", "sts"):
        rows, lacking = catalogue.cached(f"corpus rows left out {corpus.identity}", count)
        if rows:
            log.warning("dataset %s: rows without %s left out (%d).", name, lacking, rows)
