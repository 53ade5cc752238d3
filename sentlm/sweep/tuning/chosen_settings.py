"""Each entry's chosen setting, for the steps that follow it: once it is settled, or as the results so far have it."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache

from sentlm.sweep.store.manifest import AxisIndexes, Block, Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import DoneRun
from sentlm.sweep.tuning import best_setting, runoff
from sentlm.sweep.tuning.interface import Choices, Scores, SoFar, Trial, TuningProtocol, WantedRuns
from sentlm.sweep.tuning.later_steps import ChosenSettings
from sentlm.sweep.tuning.searches import missing_input, selection_scores

ScoresOf = Callable[[Block, Iterable[str]], Scores]
"""The validation score of each of these runs of a block that has finished."""


def stored_scores(store: Store, done: Container[str]) -> ScoresOf:
    """Reads the scores from `done` where it has them, and otherwise from the results."""
    rows: Mapping[str, DoneRun] = done if isinstance(done, Mapping) else {}

    def scores_of(block: Block, run_ids: Iterable[str]) -> Scores:
        assert block.select
        finished = [run_id for run_id in run_ids if run_id in done]
        metric = block.select["metric"]
        known = {run_id: row.score for run_id in finished if (row := rows.get(run_id)) and row.metric == metric}
        read = selection_scores(block, store, (run_id for run_id in finished if run_id not in known))
        return dict.fromkeys(finished) | known | read

    return scores_of


def _cells_by_entry(block: Block) -> dict[AxisIndexes, list[int]]:
    by_entry: dict[AxisIndexes, list[int]] = {}
    for cell, entry in enumerate(block.keys("compared")):
        by_entry.setdefault(entry, []).append(cell)
    return by_entry


def leading(
    protocol: TuningProtocol, block: Block, manifest: Manifest, choices: Choices, scores_of: ScoresOf
) -> dict[AxisIndexes, AxisIndexes]:
    """The setting that a report would show for each entry now: that on record, or else the best so far."""
    assert block.select
    extra, settings, winners = runoff.tuning_block(block, manifest), block.keys("tuned"), set(choices.winners)
    scores = scores_of(block, [*block.ids, *(extra.ids if extra else ())])
    order = {setting: number for number, setting in enumerate(dict.fromkeys(settings))}
    chosen = {}

    def by_setting(trials: Iterable[Trial]) -> dict[AxisIndexes, dict[int, float | None]]:
        """In the order that breaks ties."""
        finished: dict[AxisIndexes, dict[int, float | None]] = {}
        for trial in sorted(trials, key=lambda trial: order[settings[trial.cell]]):
            if trial.run_id in scores:
                finished.setdefault(settings[trial.cell], {})[trial.seed] = scores[trial.run_id]
        return finished

    evidences = protocol.evidence(block, manifest, choices, scores)
    for (entry, cells), evidence in zip(_cells_by_entry(block).items(), evidences, strict=True):
        recorded = [settings[trial.cell] for trial in evidence.first_round if trial.run_id in winners]
        if recorded or len({settings[cell] for cell in cells}) == 1:
            chosen[entry] = recorded[0] if recorded else settings[cells[0]]
        elif best := best_setting.choose(by_setting(evidence.last_round), block.select["mode"]):
            chosen[entry] = best.setting
    return chosen


def settled(protocol: TuningProtocol, block: Block, so_far: SoFar, wanted: WantedRuns) -> ChosenSettings:
    """The chosen setting of each entry whose choosing is over. `wanted` is what the protocol wants of the block."""
    assert block.select
    settings, manifest = block.keys("tuned"), so_far.manifest

    @cache
    def best() -> ChosenSettings:
        scores = stored_scores(so_far.store, so_far.done)
        return leading(protocol, block, manifest, Choices(), scores) if protocol.runs_every_cell else {}

    chosen: dict[AxisIndexes, AxisIndexes | str] = {}
    for entry, cells in _cells_by_entry(block).items():
        run_ids = [block.ids[cell] for cell in cells]
        won = [cell for cell in cells if block.ids[cell] in wanted.winners] if wanted.winners else []
        awaited = [wanted.placeholders[run_id] for run_id in wanted.placeholders.keys() & run_ids]
        if won or len({settings[cell] for cell in cells}) == 1:
            chosen[entry] = settings[(won or cells)[0]]
        elif awaited:
            chosen[entry] = max(placeholder.blocked_by or "" for placeholder in awaited)
        elif all(so_far.is_over(run_id) for run_id in run_ids if run_id in wanted.ids):
            no_score = f"no setting has a {block.select['metric']} to win by"
            chosen[entry] = best()[entry] if entry in best() else missing_input(run_ids, manifest) or no_score
    return chosen
