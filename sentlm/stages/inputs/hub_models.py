"""Finds a hub model's files, downloads them if that is allowed, and pins their commit in the store."""

from collections.abc import Callable
from pathlib import Path

from sentlm.encoders import hub, own_code
from sentlm.encoders.folder import model_files, transformer_folder
from sentlm.encoders.pipeline import read_pipeline
from sentlm.errors import MissingInput
from sentlm.sweep.catalogue import Catalogue


def model_snapshot(catalogue: Catalogue, name: str, revision: str, *, with_code: bool) -> Path:
    def download(revision: str) -> Path:
        snapshot = hub.download_model(name, revision, with_code=with_code)
        model_files(transformer_folder(snapshot))
        return snapshot

    def lacks_code(snapshot: Path) -> bool:
        return with_code and own_code.lacks_code(transformer_folder(snapshot))

    def is_whole(snapshot: Path) -> bool:
        return not (read_pipeline(snapshot).absent or lacks_code(snapshot))

    snapshot = _snapshot(catalogue, "model", name, revision, lambda at: hub.cached_model(name, at), download, is_whole)
    if lacks_code(snapshot):
        raise MissingInput(f"the code of {name} is not downloaded yet. `sentlm fetch` gets it.")
    return snapshot


def code_snapshot(catalogue: Catalogue, name: str, file: str) -> Path:
    """Of a repository in which another model has its code, `file` among it."""

    def cached(revision: str) -> Path | None:
        return hub.cached_with(name, revision, file)

    return _snapshot(catalogue, "code", name, "main", cached, lambda at: hub.download_code(name, at), Path.is_dir)


def _snapshot(
    catalogue: Catalogue,
    kind: str,
    name: str,
    revision: str,
    cached: Callable[[str], Path | None],
    download: Callable[[str], Path],
    is_whole: Callable[[Path], bool],
) -> Path:
    key = f"{kind} {name}@{revision}"
    pinned = catalogue.pinned(key)
    snapshot = cached(pinned or revision)
    if (pinned and snapshot and is_whole(snapshot)) or not catalogue.may_download():
        if snapshot is None:
            raise MissingInput(f"{name} is not downloaded yet. `sentlm fetch` gets it.")
        return snapshot
    try:
        # A copy that another program cached may lack the files of sentence-transformers, so it is completed.
        snapshot = download(snapshot.name if snapshot else pinned or revision)
    except MissingInput as error:
        if snapshot is None:
            remedy = "Try again, or give a folder that holds it: `encoders: {NAME: {model: FOLDER}}`."
            raise MissingInput(f"cannot download {name} ({error}). {remedy}") from None
    if catalogue.pin(key, snapshot.name) != snapshot.name:  # another launch pinned another commit first
        return _snapshot(catalogue, kind, name, revision, cached, download, is_whole)
    return snapshot
