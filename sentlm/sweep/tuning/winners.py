"""The protocol `winner`: every setting is screened on one seed, the best few meet in a run-off, and one is repeated."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from sentlm.sweep.store.manifest import AxisIndexes, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import runoff
from sentlm.sweep.tuning.interface import (
    Choices,
    Evidence,
    ExpectedRuns,
    PlannedExperiment,
    Scores,
    SoFar,
    TuningProtocol,
    WantedRuns,
)
from sentlm.sweep.tuning.searches import Search, searches


def settings_by_entry(block: Block) -> Counter[AxisIndexes]:
    """How many settings each entry has."""
    return Counter(entry for entry, _ in set(zip(block.keys("compared"), block.keys("tuned"), strict=True)))


def expected_of_searches(
    block: Block, settings: Mapping[AxisIndexes, int], contenders: Mapping[AxisIndexes, int], size: runoff.Size | None
) -> ExpectedRuns:
    """The runs of one search for each entry, among so many contenders of its `settings_by_entry`."""

    def of_cell(screened: int, among: int) -> tuple[float, float]:
        own, extra = (1, screened + size.runs(screened)) if size and screened > 1 else (max(1, screened), 0)
        return own / among, extra / among

    at_first_seed = {entry: of_cell(contenders[entry], count) for entry, count in settings.items()}
    at_others = {entry: of_cell(0, count) for entry, count in settings.items()}
    cells = zip(block.keys("compared"), block.is_first_seed(), strict=True)
    shares = [(at_first_seed if is_first_seed else at_others)[entry] for entry, is_first_seed in cells]
    return ExpectedRuns([own for own, _ in shares], [extra for _, extra in shares])


def recorded_winners(of_entries: Iterable[Search], store: Store, done: Container[str]) -> list[str]:
    """Each winner that is on record, as its run of the screening."""
    winners = (search.as_recorded(store, done).winner(store, done) for search in of_entries)
    return [winner for winner in winners if winner]


def restore_winners(of_entries: Iterable[Search], store: Store, done: Container[str], run_ids: Iterable[str]) -> None:
    """Put on record what `recorded_winners` gave in another store."""
    winning = set(run_ids)
    for planned in of_entries:
        search = planned.as_chosen(winning)
        if winner := next((run_id for run_id in search.screening if run_id in winning), None):
            search.restore(store, done, winner)


class RepeatTheWinner(TuningProtocol):
    """Follows one `Search` for each entry."""

    name = "winner"
    options = runoff.OPTIONS
    runs_every_cell = False
    records_choices = True

    def plan(self, experiments: Sequence[PlannedExperiment], store: Store, sweep_file: str) -> list[Block]:
        return [
            block
            for experiment in experiments
            for block in runoff.plan(experiment, max(settings_by_entry(experiment.block).values()))
        ]

    def expected_runs(self, block: Block) -> ExpectedRuns:
        settings = settings_by_entry(block)
        return expected_of_searches(block, settings, settings, self._runoff_size(block, max(settings.values())))

    def _runoff_size(self, block: Block, settings: int) -> runoff.Size | None:
        """The run-off among so many settings, of a block that may follow another protocol."""
        if block.protocol == self.name:
            return runoff.size_of(block)
        return runoff.default_size(settings) if runoff.has_repeats(block) else None

    def wanted(self, block: Block, so_far: SoFar) -> WantedRuns:
        wanted = WantedRuns()
        for search in searches(block, so_far.manifest):
            search.as_recorded(so_far.store, so_far.done).want(so_far, wanted)
        return wanted

    def check_stored(self, block: Block, manifest: Manifest) -> None:
        size = runoff.size_of(block)
        runs = 1 + size.seeds if size else 0
        try:
            of_entries = searches(block, manifest)
            fits = all(len(candidate.tuning) == runs for search in of_entries for candidate in search.candidates)
        except KeyError:
            fits = False
        if not (fits and block.select):
            raise ValueError(f"the tuning runs of {block.label} do not fit its grid")

    def evidence(self, block: Block, manifest: Manifest, choices: Choices, scores: Scores) -> Iterator[Evidence]:
        winners = set(choices.winners)
        return (search.as_chosen(winners).evidence(scores) for search in searches(block, manifest))

    def recorded(self, block: Block, manifest: Manifest, store: Store, done: Container[str]) -> Choices:
        return Choices(recorded_winners(searches(block, manifest), store, done))

    def restore(self, block: Block, manifest: Manifest, store: Store, done: Container[str], choices: Choices) -> None:
        restore_winners(searches(block, manifest), store, done, choices.winners)
