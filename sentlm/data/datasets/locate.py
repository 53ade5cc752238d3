"""From a dataset's name and entry to its files, or to the exact steps that would bring them here."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sentlm.data import hub
from sentlm.data.datasets import discovery
from sentlm.data.datasets.dataset_source import DatasetSource
from sentlm.data.datasets.dataset_spec import DatasetSpec
from sentlm.data.datasets.discovery import BESIDE, UNSPLIT, Files
from sentlm.data.datasets.known import KnownDataset
from sentlm.data.datasets.reading_options import Options
from sentlm.data.download import download_folder
from sentlm.data.records import SPLITS
from sentlm.errors import InputError, MissingInput


@dataclass(frozen=True)
class Declared:
    """A dataset as the catalogue and the sweep file together describe it."""

    name: str
    spec: DatasetSpec
    base: Path
    """The folder from which the entry's paths start."""
    known: KnownDataset | None
    fold: int | None = None
    """Which of its `folds` is meant, from 1."""

    @property
    def options(self) -> dict[str, Any]:
        """The entry's reading options, as JSON."""
        return self.spec.model_dump(include=set(Options.model_fields), exclude_none=True)

    @property
    def _given(self) -> dict[str, list[str]]:
        return {split: patterns for split in SPLITS if (patterns := getattr(self.spec, split))}

    @property
    def _has_own_source(self) -> bool:
        return bool(self.spec.path or self.spec.url or self.spec.hub)

    def _folder(self, data: Path) -> Path:
        """Where the dataset belongs."""
        if self.spec.path:
            return Path(os.path.abspath(self.base / os.path.expanduser(self.spec.path)))
        if self.spec.hub:
            version = quote(f"{self.spec.config or 'default'}@{self.spec.revision or 'main'}", safe="@")
            return data / "hub" / self.spec.hub / version
        return data / (self.spec.base if self.spec.base and not self.spec.url else self.name)

    def _discovered(self, data: Path) -> Files:
        given = {*self._given, UNSPLIT} if self.spec.train else set(self._given)
        if self.spec.path:
            return discovery.find(self.spec.path, self.base, given)
        if self.spec.hub:
            folder = self._folder(data)
            return discovery.find(folder.name, folder.parent, given)
        patterns = self.known.patterns if self.known and not self.spec.url else [self.name]
        for pattern in patterns:
            if files := discovery.find(pattern, data, given):
                return files
        return {}

    def _files(self, data: Path) -> Files:
        """Files given split by split take the place of those found. A built-in dataset keeps its other splits."""
        given, discovered = self._given, {}
        start = self._folder(data) if self._has_own_source else self.base
        if given and start.is_file():
            raise InputError(f"`path` is the file {start}. Beside `{next(iter(given))}`, it must be a folder.")
        named: Files = {}
        for split, patterns in given.items():
            for pattern in patterns:
                if not (paths := discovery.named(pattern, start)):
                    raise MissingInput(
                        f"there is no {start / pattern}. Put the {split} data there, or mend `{split}:`."
                    )
                named.setdefault(split, []).extend(paths)
        if len(given) < len(SPLITS) and (not given or self._has_own_source or self.known):
            taken = {path.resolve() for paths in named.values() for path in paths}
            discovered = self._discovered(data)
            discovered = {
                split: [path for path in paths if path.resolve() not in taken] for split, paths in discovered.items()
            }
            if "train" in given:
                discovered.pop(UNSPLIT, None)
            # Naming a split's files settles which they are, and the other files of a built-in dataset are known.
            unread = discovered.get(BESIDE, []) if self._has_own_source or not self.known else []
            discovered[BESIDE] = [path for path in unread if discovery.meant_for(path) not in given]
        return {split: paths for split, paths in (discovered | named).items() if paths}

    def _how(self, folder: Path) -> str:
        if self.spec.hub:
            return f"Load {self.spec.hub} with the `datasets` library, and `save_to_disk` it as {folder}."
        if self.spec.url:
            return f"Put {', '.join(self.spec.url)} in {folder}, with any archive unpacked."
        if self.known and not self.spec.path and self.known.how:
            return self.known.how.format(folder=folder)
        return "Put its files there, or mend `path:` (it starts from the sweep file's folder)."

    def pending_download(self, data: Path) -> Callable[[], None] | None:
        """The function that downloads the dataset, or None if it is not public or its folder has something."""
        spec, folder = self.spec, self._folder(data)
        if folder.is_file() or any(folder.glob("*")):
            return None
        if spec.hub:
            return partial(hub.save_splits, spec.hub, spec.config, spec.revision, folder)
        published = self.known.downloads if self.known and not spec.path else {}
        if spec.url or (published and len(self._given) < len(SPLITS)):
            return partial(download_folder, spec.url or list(published), folder, sha256=published)
        return None

    def source(self, data: Path) -> DatasetSource:
        """What `dataset_source.read` needs. Raises `MissingInput`, with the remedy, if files are absent."""
        if self.known and not self.known.patterns and not (self._has_own_source or self._given):
            return {"options": self.options, "files": None}
        folder = self._folder(data)
        if self.spec.hub and not any(folder.glob("*")):
            raise MissingInput(f"{hub.not_downloaded(self.spec.hub)} Or: {self._how(folder)}")
        files = self._files(data)
        beside = [os.path.abspath(path) for path in files.pop(BESIDE, [])]
        if not files:
            public = self.spec.url or (self.known and self.known.downloads and not self.spec.path)
            fetch = " `sentlm fetch` downloads it. To do that by hand:" if public and not folder.exists() else ""
            raise MissingInput(f"there is no data in {folder}.{fetch} {self._how(folder)}")
        # A paper's dataset that lacks a split is a copy that is not whole: holding one out would hide that.
        needed = SPLITS if self.known and not self._given else ("train",)
        absent = [split for split in needed if split not in files]
        if absent and UNSPLIT not in files and not self.spec.pooled:
            where = os.path.commonpath([path.parent for paths in files.values() for path in paths])
            how = f" For the whole dataset, move those files away. {self._how(folder)}" if self.known else ""
            raise MissingInput(
                f"{where} has no {' or '.join(absent)} split. To draw all three from what is there, set "
                f"`resplit: true` (on the command line, datasets.{self.name}.resplit=true), "
                f"or name a file with `{absent[0]}:`.{how}"
            )
        names = {
            split: [os.path.abspath(path) for path in files[split]] for split in (UNSPLIT, *SPLITS) if split in files
        }
        every = [os.path.realpath(name) for paths in names.values() for name in paths]
        if len(set(every)) < len(every):
            twice = next(name for name in every if every.count(name) > 1)
            raise InputError(f"{twice} is named twice, so its documents would be counted twice. Name each file once.")
        return {"options": self.options, "files": names, "beside": beside}
