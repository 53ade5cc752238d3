"""Encodes what `mteb` asks for once, for every representation that is still to be scored.

The package evaluates one representation at a time. The vectors of the others wait in their runs' checkpoint folders,
which is also where a later attempt finds them.
"""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sentlm.encoders.encoder import Encoder, unscaled
from sentlm.encoders.shape import Role
from sentlm.encoders.vectors import FILES, Vectors, keys_of
from sentlm.encoders.writing import Target, write_vectors
from sentlm.runtime import Interrupted, Runtime
from sentlm.utils import atomic


def saved(runtime: Runtime, name: str) -> Path | None:
    """The path of what this attempt, or else the latest earlier one, has saved under `name`."""
    for folder in (runtime.checkpoints, *runtime.earlier_checkpoints):
        if (folder / name).exists():
            return folder / name
    return None


def _saved_vectors(runtime: Runtime, name: str) -> Path | None:
    """The folder of saved vectors, if it is whole. A purge of scratch space deletes files and keeps folders."""
    for folder in (runtime.checkpoints, *runtime.earlier_checkpoints):
        if all((folder / name / file).is_file() for file in FILES):
            return folder / name
    return None


@dataclass
class SharedPass:
    """Encodes texts for several representations at once, and counts them."""

    encoder: Encoder
    targets: Sequence[Target]
    """The first is the one that is being scored."""
    texts: int = 0
    truncated: int = 0

    def name(self, *parts: object) -> str:
        """A name for saved work. It holds the precision, so that work in another one is not continued."""
        return hashlib.sha256(repr((self.encoder.details.get("precision"), *parts)).encode()).hexdigest()[:24]

    def should_stop(self) -> bool:
        return any(target.runtime.should_stop() for target in self.targets)

    def progress(self, done: int, total: int) -> None:
        """Report the progress through the texts that were asked for last."""
        for target in self.targets:
            target.runtime.progress(self.texts + done, self.texts + total)

    def vectors(self, texts: list[str], role: Role) -> list[Vectors]:
        """For each target, the vectors of these texts, before any standardising."""
        name = f"vectors-{self.name(role, hashlib.sha256(keys_of(texts).data).hexdigest())}"
        lacking = [target for target in self.targets if not _saved_vectors(target.runtime, name)]
        if lacking:
            if self.should_stop():
                raise Interrupted
            self._write(texts, role, name, lacking)
        vectors = [Vectors(_saved_vectors(target.runtime, name) or "") for target in self.targets]
        self.texts += len(texts)
        self.truncated += vectors[0].truncated
        return vectors

    def _write(self, texts: list[str], role: Role, name: str, targets: Sequence[Target]) -> None:
        with ExitStack() as stack:
            parts = []
            for target in targets:
                runtime = target.runtime
                growing = Runtime(
                    checkpoints=runtime.checkpoints / f"{name}.part",
                    earlier_checkpoints=[folder / f"{name}.part" for folder in runtime.earlier_checkpoints],
                    execution=runtime.execution,
                    should_stop=runtime.should_stop,
                )
                whole = stack.enter_context(atomic.writing(runtime.checkpoints / name))
                parts.append(Target(unscaled(target.view), whole, growing))
            parts[0].runtime.progress = self.progress
            write_vectors(self.encoder, lambda: texts, parts, role=role)
        for part in parts:
            atomic.remove_tree(part.runtime.checkpoints)
