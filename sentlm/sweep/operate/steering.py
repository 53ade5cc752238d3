"""Works out which runs to withhold: for `cancel` with terms, for `--only`, and for a relaunch that drops runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sentlm.errors import InputError, unknown
from sentlm.sweep.identity import same_value
from sentlm.sweep.operate import selectors
from sentlm.sweep.state.survey import State
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.tuning import later_steps, shortlists


def _in_use(manifest: Manifest, withheld: set[str], left_out: Collection[Block] = ()) -> set[str]:
    """The runs that a launch still has a use for: its experiments' other runs, their tuning, and what those need.

    An experiment that is `left_out` needs no tuning, though the runs that it shares with another are not withheld.
    """
    kept = [block for block in manifest.experiments if block not in left_out and not withheld.issuperset(block.ids)]
    piloted = {facts.source if (facts := shortlists.facts_of(block)) else block.experiment for block in kept}
    tuned = {block.experiment for block in kept}
    kept += [block for block in manifest.blocks if block.pilot_of in (tuned if block.is_tuning else piloted)]
    own = {run_id for block in kept for run_id in block.ids} - withheld
    return own | manifest.needed_by(own)


def _left_without_a_use(
    manifests: Sequence[Manifest], withheld: set[str], left_out: Collection[Block] = ()
) -> set[str]:
    """The upstream runs and the pilots that none of these launches has a use for, once those runs are withheld."""
    unused = set().union(*(manifest.runs.keys() for manifest in manifests)) - withheld
    return unused.difference(*(_in_use(manifest, withheld, left_out) for manifest in manifests))


def outside_of(manifest: Manifest, experiments: Collection[str]) -> list[str]:
    """The runs that these experiments can do without."""
    names = [block.label for block in manifest.experiments]
    for name in experiments:
        if name not in names:
            raise InputError(f"--only: {unknown('experiment', name, names)}")
    experiments = later_steps.with_awaited(manifest, experiments)
    needed = _in_use(manifest, set(), [block for block in manifest.experiments if block.experiment not in experiments])
    return [run_id for run_id in manifest.runs if run_id not in needed]


def experiments_in_use(manifest: Manifest, experiments: Collection[str]) -> list[str]:
    """These experiments, those whose tuning they wait for, and those from whose pilots they take shortlists."""
    experiments = later_steps.with_awaited(manifest, experiments)
    chosen = (block for block in manifest.experiments if block.label in experiments)
    sources = (facts.source for block in chosen if (facts := shortlists.facts_of(block)))
    names = {*experiments, *sources}
    return [block.label for block in manifest.experiments if block.label in names]


def _matching(state: State, terms: Sequence[str]) -> tuple[set[str], list[Block]]:
    """The runs of one launch that terms mean, and the experiments that they mean whole.

    A run that another experiment names under other values, or needs for its tuning, is not among the runs.
    """
    cells = selectors.matching_cells(state, terms, unlisted_as="pending")
    matched = {block: {block.ids[cell] for cell in found} for block, found in cells.items()}
    chosen = set().union(*(ids for block, ids in matched.items() if not block.is_derived))
    if not chosen or any("=" not in term for term in terms):  # derived runs are meant too
        chosen = set().union(*matched.values())
    unmatched = {block: set(block.ids) - matched[block] for block in state.manifest.experiments}
    untouched = {block.label for block in unmatched} - {block.for_experiment for block, ids in matched.items() if ids}
    their_tuning = (block.ids for block in state.manifest.blocks if block.pilot_of in untouched)
    return chosen.difference(*unmatched.values(), *their_tuning), [block for block, ids in unmatched.items() if not ids]


def to_cancel(states: Sequence[State], terms: Sequence[str]) -> set[str]:
    """The unfinished runs that terms mean in any of these launches, with those that only they have a use for.

    Raises the first launch's `InputError` if the terms mean nothing in any.
    """
    chosen: set[str] = set()
    left_out: list[Block] = []
    errors = []
    for state in states:
        try:
            runs, experiments = _matching(state, terms)
        except InputError as error:
            errors.append(error)
        else:
            chosen |= runs
            left_out += experiments
    if len(errors) == len(states):
        raise errors[0]
    withheld = chosen.union(*(state.withheld.keys() - state.undecided.keys() for state in states))
    chosen |= _left_without_a_use([state.manifest for state in states], withheld, left_out)
    return chosen.difference(*(state.done for state in states))


def _is_named(value: Any, given: Any) -> bool:
    return same_value(value, given) or (isinstance(given, list) and any(same_value(value, one) for one in given))


def _excluded(earlier: Manifest, later: Manifest) -> Iterator[str]:
    """The earlier launch's runs that a rule under `exclude` in the later one names."""
    for block in earlier.blocks:
        experiment = later.definition_of(block.for_experiment)
        rules: list[Mapping[str, Any]] = experiment.get("exclude") or []
        for cell, run_id in enumerate(block.ids if rules else ()):
            params = block.params_of(cell)
            if any(all(name in params and _is_named(params[name], rule[name]) for name in rule) for rule in rules):
                yield run_id


def dropped_by(later: Manifest, earlier: Sequence[Manifest]) -> set[str]:
    """The runs of earlier launches that a new one is meant to stop.

    Those are the runs that its `exclude` names, and those that an edit has taken out of the same variant of the sweep.
    A launch of another variant, such as one with other overrides, is a part of the study that goes on beside it.
    """
    if later.trial or not earlier:
        return set()
    dropped = {run_id for manifest in earlier for run_id in _excluded(manifest, later)}
    other_variants = [manifest for manifest in earlier if manifest.variant != later.variant]
    dropped -= later.runs.keys()
    unused = _left_without_a_use(other_variants, dropped)
    in_use = set().union(*(manifest.runs.keys() for manifest in other_variants)) - dropped - unused
    return set().union(*(manifest.runs.keys() for manifest in earlier)) - in_use - later.runs.keys()
