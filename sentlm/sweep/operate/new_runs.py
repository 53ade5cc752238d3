"""Says why runs are new: what tells them from those of the sweep's last launch."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sentlm.sweep.adapters.interface import Adapter
from sentlm.sweep.identity import LENGTH, canonical
from sentlm.sweep.revisions.reads import texts_in
from sentlm.sweep.store.manifest import COMMAND, Block, Manifest
from sentlm.utils.wording import counted, some

_SAME_KEY = -LENGTH // 2
"""From here on, the ids of one key are equal."""


@dataclass(frozen=True)
class NewRuns:
    """Runs of one experiment that are new for one reason."""

    experiment: str
    runs: int
    why: str

    def __str__(self) -> str:
        return f"{self.experiment}: {counted(self.runs, 'run')}, since {self.why}."


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value)


def _values(block: Block, renamed: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """The values of each parameter, by their JSON."""
    values: dict[str, dict[str, Any]] = {}
    for name, value in block.named_values():
        values.setdefault(renamed.get(name, name), {})[canonical(value)] = value
    return values


def _inputs(manifest: Manifest, block: Block, cell: int) -> dict[str, Any]:
    indexes = manifest.requirements_at(block, cell).inputs
    return {name: manifest.inputs[index].identity for name, index in indexes.items()}


def _words(command: Mapping[str, Any]) -> list[str]:
    """The texts of a command's identity, with the names of its variables."""
    names = [name for part in command.values() if isinstance(part, dict) for name in part]
    return [*texts_in(dict(command)), *names]


class _Comparison:
    """An experiment as it is planned, beside the same one of the last launch."""

    def __init__(self, old: Manifest, old_block: Block, new: Manifest, block: Block, stage: Adapter) -> None:
        self._old, self._old_block, self._new, self._block, self._stage = old, old_block, new, block, stage
        self._renamed = dict(new.definition_of(block.for_experiment).get("renamed", {}))
        self._before, self._now = _values(old_block, {}), _values(block, {})
        if self._now.keys() != self._before.keys():
            self._before = _values(old_block, self._renamed)
        else:
            self._renamed = {}
        for name in stage.added.keys() & self._now.keys():
            self._before.setdefault(name, {canonical(stage.added[name]): stage.added[name]})
        for name in [name for name in self._before | self._now if not self._counts(name)]:
            self._before.pop(name, None)
            self._now.pop(name, None)
        self._shares_runs = not {run_id[_SAME_KEY:] for run_id in old_block.ids}.isdisjoint(
            run_id[_SAME_KEY:] for run_id in block.ids
        )

    def _counts(self, name: str) -> bool:
        """Whether a parameter can make a run new. One outside the id can only by naming an input or an upstream run."""
        if name not in self._stage.outside_id:
            return name not in self._stage.same_result
        if name not in self._before or name not in self._now:
            return False
        needs = self._new.requirements_at(self._block, 0).needs.values()
        is_passed_up = any(name in self._new.params_of(run_id) for run_id in needs)
        return is_passed_up or any(isinstance(value, str) for value in self._now[name].values())

    @cached_property
    def _of_all(self) -> str:
        """What has changed for every run. Empty if nothing has."""
        return "" if self._shares_runs else "; and ".join(self._changes())

    def _changes(self) -> Iterator[str]:
        old, block = self._old_block, self._block
        if old.stage != block.stage:
            before, now = (stage.removeprefix(COMMAND) for stage in (old.stage, block.stage))
            is_own = ":" in old.stage and ":" in block.stage
            yield f"it ran {before} and now runs {now}" + (_if_renamed(before, now) if is_own else "")
            return
        if old.version != block.version:
            yield f"its version was {old.version} and is {block.version}"
        gone = [name for name in self._before if name not in self._now and name not in old.carried]
        came = [name for name in self._now if name not in self._before and name not in block.carried]
        if len(gone) == len(came) == 1:
            yield f"the parameter {gone[0]} is gone and {came[0]} is new{_if_renamed(gone[0], came[0])}"
        elif gone or came:
            yield from (f"the parameter {name} is gone" for name in gone)
            yield from (f"the parameter {name} is new{_if_added(name) if block.is_command else ''}" for name in came)
        elif block.is_command and (change := self._of_command()):
            yield change

    def _of_command(self) -> str:
        before = _inputs(self._old, self._old_block, 0).get("command", {})
        now = _inputs(self._new, self._block, 0).get("command", {})
        if canonical(before) == canonical(now):
            return ""
        old_words, words = Counter(_words(before)), Counter(_words(now))
        differences = {"no longer has": list(old_words - words), "now has": list(words - old_words)}
        changes = [f"{verb} {some(texts, 6)}" for verb, texts in differences.items() if texts]
        return f"the command {' and '.join(changes) or 'has changed'}"

    @cached_property
    def _old_cells(self) -> dict[str, int]:
        cells = range(len(self._old_block.ids))
        return {self._in_common(self._old_block.params_of(cell), self._renamed): cell for cell in cells}

    def _in_common(self, params: Mapping[str, Any], renamed: Mapping[str, str]) -> str:
        named = {**self._stage.added, **{renamed.get(name, name): value for name, value in params.items()}}
        return canonical({name: value for name, value in named.items() if name in self._before and name in self._now})

    def _of_value(self, name: str) -> str:
        before, now = self._before[name], self._now[name]
        if len(before) == len(now) == 1:
            return f"{name} was {_shown(*before.values())} and is {_shown(*now.values())}"
        added = [_shown(value) for text, value in now.items() if text not in before]
        return f"{name} has the new {'value' if len(added) == 1 else 'values'} {some(added, 5)}"

    @cached_property
    def _new_values(self) -> dict[str, str]:
        """For each parameter that has any, its new values in words."""
        shared = (name for name in self._now if name in self._before)
        return {name: self._of_value(name) for name in shared if self._now[name].keys() - self._before[name].keys()}

    def why(self, cell: int) -> str:
        """Why one cell's run is new."""
        if self._of_all:
            return self._of_all
        params = self._block.params_of(cell)
        for name, in_words in self._new_values.items():
            if name in params and canonical(params[name]) not in self._before[name]:
                return in_words
        old_cell = self._old_cells.get(self._in_common(params, {}))
        if old_cell is None:
            return "the last launch did not have these values together"
        if came := [name for name in params if name in self._now and name not in self._before]:
            return f"the parameter {came[0]} is new"
        if self._new.requirements_at(self._block, cell).missing:
            return "data or a model is missing here, and no stored result can be looked up without it"
        if self._old.requirements_at(self._old_block, old_cell).missing:
            return "an input that the last launch lacked is here now"
        before, now = _inputs(self._old, self._old_block, old_cell), _inputs(self._new, self._block, cell)
        if changed := [name for name in now | before if canonical(before.get(name)) != canonical(now.get(name))]:
            return f"its input {changed[0]} has changed"
        return self._of_needs(old_cell, cell)

    def _of_needs(self, old_cell: int, cell: int) -> str:
        before = self._old.requirements_at(self._old_block, old_cell).needs
        now = self._new.requirements_at(self._block, cell).needs
        for name, run_id in now.items():
            if before.get(name, "")[_SAME_KEY:] != run_id[_SAME_KEY:]:
                block = self._new.runs[run_id][0]
                return f"a run of {block.experiment or block.stage} that it needs is new"
        return "it no longer needs all that it did" if before.keys() - now.keys() else "its stage has changed"


def _if_renamed(before: str, now: str) -> str:
    return f" (if it is the same, add `renamed: {{{before}: {now}}}`)"


def _if_added(name: str) -> str:
    return f" (to keep the earlier runs, give their value as `added: {{{name}: VALUE}}`)"


def why_new(last: Manifest, planned: Manifest, stages: Mapping[str, Adapter], to_do: Collection[str]) -> list[NewRuns]:
    """Why those of these runs are new that the last launch did not have. One that is only stale is not new.

    `stages` has the stage of each planned experiment.
    """
    known = {run_id[_SAME_KEY:] for block in last.blocks for run_id in block.ids}
    old_blocks = {block.label: block for block in last.blocks}
    counts: Counter[tuple[str, str]] = Counter()
    for block in planned.blocks:
        cells = {run_id: cell for cell, run_id in enumerate(block.ids) if run_id in to_do}
        new = [cell for run_id, cell in cells.items() if run_id[_SAME_KEY:] not in known]
        if block.is_derived or not new:
            continue
        known.update(block.ids[cell][_SAME_KEY:] for cell in new)
        name = str(block.for_experiment)
        if block.label in old_blocks:
            comparison = _Comparison(last, old_blocks[block.label], planned, block, stages[name])
            counts.update((name, comparison.why(cell)) for cell in new)
        else:
            counts[name, "its tuning has changed" if name in old_blocks else "the experiment is new"] += len(new)
    return [NewRuns(name, runs, why) for (name, why), runs in counts.items()]
