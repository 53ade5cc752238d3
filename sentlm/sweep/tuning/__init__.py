"""Tuning protocols: which cells of an experiment are run, and which of them choose each entry's setting.

The planner, the engine and the report all ask these objects, and none of them looks at a protocol's name. A new
protocol is one more class in `PROTOCOLS`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from sentlm.errors import InputError, unknown
from sentlm.sweep.store.manifest import Block, Manifest, Shortlisting
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import shortlists, winners
from sentlm.sweep.tuning.shortlists import Pilot
from sentlm.sweep.tuning.winners import Contest
from sentlm.utils.wording import counted


@dataclass(frozen=True, kw_only=True)
class SoFar:
    """How far a launch has come, for a protocol that decides as results arrive."""

    store: Store
    manifest: Manifest
    done: Container[str]
    is_over: Callable[[str], bool]
    """Whether a run is done, failed or blocked."""


class Placeholder(NamedTuple):
    """What is known of a run that a later choice will name."""

    like_one_of: Sequence[str]
    """A run of each setting that it may have."""
    blocked_by: str | None = None
    """Why the choice cannot be made, or None while it may still come."""


@dataclass
class WantedRuns:
    ids: set[str] = field(default_factory=set)
    placeholders: dict[str, Placeholder] = field(default_factory=dict)
    """Runs that are counted in place of those that a later choice will name, and are not started."""
    last: set[str] = field(default_factory=set)
    """Those of `ids` that no reported score rests on, so that they may go last."""
    to_record: list[Callable[[], bool]] = field(default_factory=list)
    """The choices that it rests on and that are not on record yet. Each call records one, and gives False if another
    process has recorded a different choice first."""


@dataclass
class Choices:
    """What a protocol has put on record for one experiment, in a form that an archive carries."""

    winners: list[str] = field(default_factory=list)
    """For each entry whose choice is on record, a run of the chosen setting."""
    shortlisted: list[str] = field(default_factory=list)
    """A pilot run of each shortlisted setting, in the order of picking."""


class ExpectedRuns(NamedTuple):
    """For each cell of a block, how many runs like it a protocol will do, if all settings are as likely to win."""

    own: list[float]
    pilot: list[float]
    """Those on the pilot's seed, which are not the block's."""


class TuningProtocol:
    """What every protocol answers. As it stands it is `full`: every setting runs on every seed."""

    name: ClassVar[str] = "full"
    runs_every_cell: ClassVar[bool] = True
    records_choices: ClassVar[bool] = False
    """Whether the engine puts each choice on record. A record overrules what the report would choose."""
    has_pilot: ClassVar[bool] = False
    """Whether the planner gives the experiment a `Shortlisting` and a block of pilot runs."""
    choice_in_words: ClassVar[str] = "on mean"
    """Stands before the metric's name in "Settings are chosen ..."."""

    def check(self, *, tunes: bool, selects: bool) -> None:
        """Raise `InputError` if an experiment with or without `tune` and `select` cannot follow this protocol."""

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        return WantedRuns(set(block.ids))

    def expected_runs(self, block: Block) -> ExpectedRuns:
        """For any tuned block, whatever its own protocol."""
        return ExpectedRuns([1.0] * len(block.ids), [0.0] * len(block.ids))

    def contenders(self, block: Block, manifest: Manifest, choices: Choices) -> list[bool]:
        """For each cell, whether its setting is one of those that its entry chooses from."""
        return [True] * len(block.ids)

    def settings_compared(self, block: Block, settings: int) -> int:
        """How many of an entry's settings it chooses from."""
        return settings

    def seeds_compared(self, repeats: int) -> int:
        """On how many of an entry's seeds, from the first, its settings are compared."""
        return repeats

    def seeds_in_words(self, seeds: int) -> str:
        """Ends "best of 12 settings on ..."."""
        return counted(seeds, "seed")

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        return Choices()

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        """Put on record the choices that `recorded` gave in another store."""


def _want_contest(contest: Contest, so_far: SoFar, wanted: WantedRuns) -> bool:
    """Want a contest's first runs and, once they are over, its winner's repeats. True if they are over."""
    wanted.ids.update(contest.firsts)
    if not all(map(so_far.is_over, contest.firsts)):
        _await_winner(contest, wanted, None)
        return False
    setting = contest.winner(so_far.store, so_far.done)
    if setting is None:
        setting = contest.decide(so_far.store, so_far.done, wanted.to_record)
    if setting is None:
        assert contest.block.select
        reason = f"no setting has a {contest.block.select['metric']} to win by"
        _await_winner(contest, wanted, _missing_input(contest.firsts, so_far.manifest) or reason)
    else:
        wanted.ids.update(contest.repeats[setting])
    return True


def _await_winner(contest: Contest, wanted: WantedRuns, blocked_by: str | None) -> None:
    repeats_of_any_setting = next(iter(contest.repeats.values()))
    wanted.placeholders |= dict.fromkeys(repeats_of_any_setting, Placeholder(list(contest.firsts), blocked_by))


def _missing_input(run_ids: Collection[str], manifest: Manifest) -> str | None:
    for run_id in run_ids:
        if missing := manifest.requirements_of(run_id).missing:
            return missing
    return None


def _settings_of_entry(block: Block) -> list[int]:
    """For each cell, how many settings its entry has."""
    entries = block.keys("compared")
    counts = Counter(entry for entry, _ in set(zip(entries, block.keys("tuned"), strict=True)))
    return [counts[entry] for entry in entries]


class RepeatTheWinner(TuningProtocol):
    """Every setting runs on the first seed, and only the best is repeated."""

    name = "winner"
    runs_every_cell = False
    records_choices = True
    choice_in_words = "on the first seed’s"  # noqa: RUF001

    def check(self, *, tunes: bool, selects: bool) -> None:
        if not (tunes and selects):
            raise InputError(f"`{self.name}` needs `tune` and `select`. Add them.")

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        wanted = WantedRuns()
        for contest in winners.contests(block):
            _want_contest(contest, so_far, wanted)
        return wanted

    def expected_runs(self, block: Block) -> ExpectedRuns:
        cells = zip(block.keys("replicated"), _settings_of_entry(block), strict=True)
        return ExpectedRuns([1 / settings if any(seed) else 1.0 for seed, settings in cells], [0.0] * len(block.ids))

    def seeds_compared(self, repeats: int) -> int:
        return 1

    def seeds_in_words(self, seeds: int) -> str:
        return "the first seed"

    def _contests(self, block: Block, manifest: Manifest, choices: Choices) -> Iterator[Contest]:
        """Those whose winners are reported."""
        return winners.contests(block)

    def _winners(self, contests: Iterator[Contest], store: Store, done: Container[str]) -> list[str]:
        chosen = []
        for contest in contests:
            winner = contest.winner(store, done)
            chosen += [run_id for run_id, setting in contest.firsts.items() if setting == winner]
        return chosen

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        return Choices(self._winners(winners.contests(block), store, done))

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        winning = set(choices.winners)
        for contest in self._contests(block, manifest, choices):
            for run_id in contest.firsts:
                if run_id in winning:
                    contest.record(store, done, run_id, {})
                    break


class _PilotOutcome(NamedTuple):
    settings: list[str] | None
    """The shortlist, or None while there is none."""
    blocked_by: str | None = None


class Shortlist(RepeatTheWinner):
    """Pilot entries try every setting on a seed of their own. Each entry then follows `winner` on a few settings.

    An audited entry also follows `winner` on all its settings. That is set beside its result, and does not change it.
    """

    name = "shortlist"
    has_pilot = True
    choice_in_words = "from a shortlist, on the first seed’s"  # noqa: RUF001

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        assert block.shortlisting
        wanted = WantedRuns()
        wanted.to_record.append(lambda: shortlists.fix_entries(block, so_far.store, so_far.manifest.source))
        pilots = shortlists.pilots_for(block, so_far.manifest)
        outcomes = {group: self._outcome(pilot, so_far, wanted) for group, pilot in pilots.items()}
        group_of = dict(zip(block.keys("compared"), self._groups(block), strict=True))
        places = dict(zip(shortlists.settings_by_cell(block), block.keys("tuned"), strict=True))
        audited = set(block.shortlisting.audited)
        for whole in winners.contests(block):
            outcome = outcomes.get(group_of[whole.entry])
            firsts = list(whole.firsts)
            blocked_by = _missing_input(firsts[:1], so_far.manifest)
            if blocked_by is None and outcome is not None:
                blocked_by = outcome.blocked_by
            later = Placeholder(firsts, blocked_by)
            is_over = False
            if outcome is None:  # its group has so few settings that it needs no pilot
                is_over = _want_contest(whole, so_far, wanted)
            elif outcome.settings is not None:
                shortlisted = whole.among({places[setting] for setting in outcome.settings})
                is_over = _want_contest(shortlisted, so_far, wanted)
            else:
                wanted.placeholders |= dict.fromkeys(firsts[: block.shortlisting.size], later)
                _await_winner(whole, wanted, later.blocked_by)
            if audited.isdisjoint(whole.firsts):
                continue
            if is_over:
                audit = WantedRuns()
                _want_contest(whole, so_far, audit)
                wanted.last |= audit.ids - wanted.ids
                wanted.ids |= audit.ids
                wanted.to_record += audit.to_record
                wanted.placeholders |= audit.placeholders
            else:
                wanted.placeholders |= dict.fromkeys(whole.firsts, later)
        return wanted

    def _outcome(self, pilot: Pilot, so_far: SoFar, wanted: WantedRuns) -> _PilotOutcome:
        shortlist = pilot.recorded(so_far.store)
        if shortlist is not None:
            return _PilotOutcome(pilot.settings_of(shortlist))
        if not all(map(so_far.is_over, pilot.runs)):
            return _PilotOutcome(None)
        scores = pilot.scores(so_far.store, so_far.done)
        if 2 * len(scores) < len(pilot.runs):
            assert pilot.block.select
            too_few = (
                f"only {len(scores)} of {len(pilot.runs)} pilot runs have a {pilot.block.select['metric']}, and a "
                "shortlist needs half. Mend them and resume, or take the settings that fail out of `tune`"
            )
            return _PilotOutcome(None, _missing_input(pilot.runs, so_far.manifest) or too_few)
        shortlist = pilot.shortlist_from(scores)
        wanted.to_record.append(lambda: pilot.record(so_far.store, shortlist, scores))
        return _PilotOutcome(pilot.settings_of(shortlist))

    def _groups(self, block: Block) -> list[str]:
        per = block.shortlisting.per if block.shortlisting else shortlists.default_grouping(block)
        return shortlists.values_by_cell(block, per)

    def expected_runs(self, block: Block) -> ExpectedRuns:
        entries, groups = block.keys("compared"), self._groups(block)
        sizes = Counter(group for _, group in set(zip(entries, groups, strict=True)))
        asked = block.shortlisting or Shortlisting(
            source=block.label,
            size=shortlists.DEFAULT_SIZE,
            pilots={group: min(count, shortlists.DEFAULT_PILOTS) for group, count in sizes.items()},
        )
        audited_runs = set(asked.audited)
        audited = {entry for entry, run_id in zip(entries, block.ids, strict=True) if run_id in audited_runs}
        expected = ExpectedRuns([], [])
        cells = zip(entries, groups, block.keys("replicated"), _settings_of_entry(block), strict=True)
        for entry, group, seed, settings in cells:
            share = min(1.0, asked.size / settings)
            if any(seed):  # an audit's winner has repeats of its own unless it is on the shortlist
                expected.own.append((2 - share if entry in audited else 1) / settings)
                expected.pilot.append(0.0)
            else:
                expected.own.append(1.0 if entry in audited else share)
                expected.pilot.append(asked.pilots.get(group, 0) / sizes[group] if share < 1 else 0.0)
        return expected

    def contenders(self, block: Block, manifest: Manifest, choices: Choices) -> list[bool]:
        pilots = shortlists.pilots_for(block, manifest)
        listed = {group: set(pilot.settings_of(choices.shortlisted)) for group, pilot in pilots.items()}
        cells = zip(self._groups(block), shortlists.settings_by_cell(block), strict=True)
        return [group not in listed or setting in listed[group] for group, setting in cells]

    def settings_compared(self, block: Block, settings: int) -> int:
        assert block.shortlisting
        return min(settings, block.shortlisting.size)

    def _contests(self, block: Block, manifest: Manifest, choices: Choices) -> Iterator[Contest]:
        cells = zip(block.keys("compared"), block.keys("tuned"), self.contenders(block, manifest, choices), strict=True)
        listed = {(entry, setting) for entry, setting, contends in cells if contends}
        for whole in winners.contests(block):
            yield whole.among({setting for setting in whole.repeats if (whole.entry, setting) in listed})

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        choices = Choices()
        for pilot in shortlists.pilots_for(block, manifest).values():
            choices.shortlisted += pilot.recorded(store) or []
        choices.winners = self._winners(self._contests(block, manifest, choices), store, done)
        return choices

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        shortlists.fix_entries(block, store, manifest.source)
        for pilot in shortlists.pilots_for(block, manifest).values():
            shortlist = [run_id for run_id in choices.shortlisted if run_id in pilot.runs]
            if shortlist:
                pilot.record(store, shortlist, pilot.scores(store, done))
        super().restore(block, manifest, store, done, choices)


PROTOCOLS: dict[str, TuningProtocol] = {each.name: each for each in (TuningProtocol(), RepeatTheWinner(), Shortlist())}


def named(name: str) -> TuningProtocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def of(block: Block) -> TuningProtocol:
    return named(block.protocol)


def wanted_of_launch(so_far: SoFar) -> WantedRuns:
    """What the protocols of all its blocks want."""
    wanted = WantedRuns()
    for block in so_far.manifest.blocks:
        of_block = of(block).wanted(block, so_far)
        wanted.ids |= of_block.ids
        wanted.last |= of_block.last
        wanted.to_record += of_block.to_record
        wanted.placeholders |= of_block.placeholders
    return wanted


def still_to_do(store: Store, manifest: Manifest, done: Set[str]) -> set[str]:
    """The runs that are wanted, or may come to be, and are not done. A setting that tuning passed over is never run."""
    so_far = SoFar(store=store, manifest=manifest, done=done, is_over=lambda run_id: run_id in done)
    wanted = wanted_of_launch(so_far)
    to_do = wanted.ids - done
    for run_id, placeholder in wanted.placeholders.items():
        if run_id not in done:
            to_do.update([run_id, *placeholder.like_one_of])
    return to_do
