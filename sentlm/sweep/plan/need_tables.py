"""What a sweep's runs need, gathered into the tables that they share in the manifest."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.identity import canonical
from sentlm.sweep.store.manifest import Block, Requirements, StoredInput


class NeedTables:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.requirements = [Requirements()]
        """The manifest's `links`. The first is that of every run that needs nothing."""
        self.inputs: list[StoredInput] = []
        """The manifest's `inputs`."""
        self.modules: set[str] = set()
        """The user's modules that the runs import."""
        self.files: dict[str, bytes] = {}
        """The scripts and other files to freeze, by absolute path."""
        self._place_of_input: dict[Input, int] = {}
        self._place_of_entry: dict[str, int] = {}
        """By the entry as JSON, since two objects can make the same one."""

    def add_link(self, required: Requirements) -> int:
        """Its place in `links`."""
        self.requirements.append(required)
        return len(self.requirements) - 1

    def add_input(self, need: Input) -> int:
        """Its place in `inputs`, where it may be already."""
        if need not in self._place_of_input:
            entry = StoredInput(
                identity=need.identity,
                location=need.location,
                missing=need.missing,
                files=self._catalogue.files_of(need),
            )
            text = canonical(vars(entry))
            if text not in self._place_of_entry:
                self._place_of_entry[text] = len(self.inputs)
                self.inputs.append(entry)
            self._place_of_input[need] = self._place_of_entry[text]
            self.modules.update(need.code)
        return self._place_of_input[need]

    def freeze(self, path: str) -> bytes:
        """The file's content when it was first asked for."""
        return self.files.setdefault(path, Path(path).read_bytes())

    def watch(self, block: Block, paths: list[str]) -> None:
        """Freeze files that runs will open where they are. They stay out of ids, but a change stops the runs."""
        if not paths:
            return
        stamps = {}
        for path in paths:
            stat = os.stat(path)
            stamps[path] = (stat.st_size, str(stat.st_mtime_ns), hashlib.sha256(self.freeze(path)).hexdigest())
        digests = sorted(digest for _, _, digest in stamps.values())
        self.inputs.append(StoredInput(identity=digests, files=stamps))
        watching = {}
        for place in dict.fromkeys(block.requirement_index):
            required = self.requirements[place]
            inputs = required.inputs | {"listed files": len(self.inputs) - 1}
            watching[place] = self.add_link(replace(required, inputs=inputs))
        block.requirement_index = [watching[place] for place in block.requirement_index]
