"""Tuning protocols: which cells of an experiment are run, and which of them choose each entry's setting.

The planner, the engine and the report all ask these objects, and none of them looks at a protocol's name. A new
protocol is one more class in `PROTOCOLS`.
"""

from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field
from typing import ClassVar

from sentlm import atomic
from sentlm.errors import InputError, unknown
from sentlm.sweep.state import winners
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.wording import counted


@dataclass(frozen=True, kw_only=True)
class SoFar:
    """How far a launch has come, for a protocol that decides as results arrive."""

    store: Store
    manifest: Manifest
    done: Container[str]
    is_over: Callable[[str], bool]
    """Whether a run is done, failed or blocked."""
    may_record: bool
    """False for those who only read the store, such as `status`."""


@dataclass
class WantedRuns:
    ids: set[str] = field(default_factory=set)
    placeholders: dict[str, str | None] = field(default_factory=dict)
    """Runs that are counted in place of those that a later choice will name, and are not started.
    Each has the reason why that choice cannot be made, or None while it may still come."""


class TuningProtocol:
    """What every protocol answers. As it stands it is `full`: every setting runs on every seed."""

    name: ClassVar[str] = "full"
    runs_every_cell: ClassVar[bool] = True
    records_choices: ClassVar[bool] = False
    """Whether the engine puts each choice on record. A record overrules what the report would choose."""
    score_in_words: ClassVar[str] = "mean"
    """Stands before the metric's name in "Settings are chosen on ..."."""

    def check(self, *, tunes: bool, selects: bool) -> None:
        """Raise `InputError` if an experiment with or without `tune` and `select` cannot follow this protocol."""

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        return WantedRuns(set(block.ids))

    def seeds_compared(self, repeats: int) -> int:
        """On how many of an entry's seeds, from the first, its settings are compared."""
        return repeats

    def seeds_in_words(self, seeds: int) -> str:
        """Ends "best of 12 settings on ..."."""
        return counted(seeds, "seed")

    def recorded(self, block: Block, store: Store, done: Container[str]) -> list[str]:
        """For each entry whose choice is on record, a run of the chosen setting."""
        return []

    def restore(self, block: Block, store: Store, done: Container[str], chosen: Collection[str]) -> None:
        """Put on record the choices that `recorded` gave in another store."""


class RepeatTheWinner(TuningProtocol):
    """Every setting runs on the first seed, and only the best is repeated."""

    name = "winner"
    runs_every_cell = False
    records_choices = True
    score_in_words = "the first seed’s"  # noqa: RUF001

    def check(self, *, tunes: bool, selects: bool) -> None:
        if not (tunes and selects):
            raise InputError("`winner` needs `tune` and `select`. Add them.")

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        wanted = WantedRuns()
        for contest in winners.contests(block):
            wanted.ids.update(contest.firsts)
            reason = None
            if all(map(so_far.is_over, contest.firsts)):
                setting = contest.winner(so_far.store, so_far.done)
                if setting is None:
                    setting = contest.decide(so_far.store, so_far.done, record=so_far.may_record)
                if setting is not None:
                    wanted.ids.update(contest.repeats[setting])
                    continue
                reason = _why_no_winner(contest, so_far.manifest)
            repeats_of_any_setting = next(iter(contest.repeats.values()))
            wanted.placeholders |= dict.fromkeys(repeats_of_any_setting, reason)
        return wanted

    def seeds_compared(self, repeats: int) -> int:
        return 1

    def seeds_in_words(self, seeds: int) -> str:
        return "the first seed"

    def recorded(self, block: Block, store: Store, done: Container[str]) -> list[str]:
        chosen = []
        for contest in winners.contests(block):
            winner = contest.winner(store, done)
            chosen += [run_id for run_id, setting in contest.firsts.items() if setting == winner]
        return chosen

    def restore(self, block: Block, store: Store, done: Container[str], chosen: Collection[str]) -> None:
        winning = set(chosen)
        for contest in winners.contests(block):
            for run_id in contest.firsts:
                if run_id in winning:
                    record = {"select": block.select, "scores": {}, "winner": run_id}
                    atomic.create_json(contest.record_path(store, done), record)
                    break


def _why_no_winner(contest: winners.Contest, manifest: Manifest) -> str:
    for run_id in contest.firsts:
        if missing := manifest.link(run_id).missing:
            return missing
    assert contest.block.select
    return f"no setting has a {contest.block.select['metric']} to win by"


PROTOCOLS: dict[str, TuningProtocol] = {each.name: each for each in (TuningProtocol(), RepeatTheWinner())}


def named(name: str) -> TuningProtocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def of(block: Block) -> TuningProtocol:
    return named(block.protocol)
