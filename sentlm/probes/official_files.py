"""What the files of SentEval and DiscoEval share: tabs between fields, and no quoting of any kind."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sentlm.errors import InputError
from sentlm.probes.tasks import ProbeKind, ProbeRow, ProbeTask
from sentlm.text import read_lines, tidy

TaskFiles = Mapping[str, Path]
"""A task's files, by what each one holds."""


@dataclass(frozen=True, kw_only=True)
class OfficialTask:
    """A task of SentEval or DiscoEval: its protocol, its files and their reader."""

    kind: ProbeKind
    folder: str
    """Below the `data` folder of its suite's repository."""
    files: Mapping[str, str]
    """The names of its files, by what each one holds."""
    read: Callable[[ProbeKind, TaskFiles], ProbeTask]
    by_hand: str | None = None
    """How to get it, if sentlm cannot download it. `{repository}` stands for its suite's address."""


def read_fields(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The tab-separated fields of each line, with spaces evened out as the official code does."""
    for number, line in read_lines(path):
        if line.strip():
            yield number, [tidy(field) for field in line.rstrip().split("\t")]


def checked_task(kind: ProbeKind, files: TaskFiles, splits: Mapping[str, Sequence[ProbeRow]]) -> ProbeTask:
    """The task that these rows make, if a classifier can be trained and scored on them."""
    for split, rows in splits.items():
        if not rows:
            raise InputError(f"{files.get(split) or files['all']} has no {split} rows. Get the whole file again.")
    if len({row.label for row in splits["train"]}) < 2:
        path = files.get("train") or files["all"]
        raise InputError(f"{path}: every training row has one label, so there is nothing to learn. Get the whole file.")
    return ProbeTask.of(kind, splits)
