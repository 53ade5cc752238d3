"""The standard deviation of a mean across seeds: the mean is taken for each seed, and those means are compared."""

from typing import Any

from sentlm.report.analysis.points import Point, deviation, mean


def _by_seed(point: Point) -> dict[Any, float] | None:
    """A point's value under each seed, or None if its parts do not have the same seeds.

    A number with one run, or with none, counts the same under every seed.
    """
    if point.entry and point.by_run and not point.parts:
        manifest = point.entry.experiment.source.manifest
        own = {manifest.params_of(run).get("seed"): value for run, value in point.by_run.items()}
        return own if len(own) == len(point.by_run) else None
    if not point.is_mean:
        return None if point.parts else {None: point.value}
    parts = [seeds for part in point.parts if (seeds := _by_seed(part)) is not None]
    if len(parts) < len(point.parts):
        return None
    repeated = [seeds for seeds in parts if len(seeds) > 1]
    if not repeated:
        apart = {seed: value for seeds in parts for seed, value in seeds.items()}
        is_over_seeds = point.across == "seed" and len(apart) == len(parts) == point.n  # `seed` is in the grid
        return apart if is_over_seeds else {None: point.value}
    if any(seeds.keys() != repeated[0].keys() for seeds in repeated):
        return None
    constants = [value for seeds in parts if len(seeds) == 1 for value in seeds.values()]
    return {seed: mean([*constants, *(seeds[seed] for seeds in repeated)]) for seed in repeated[0]}


def set_spread(point: Point) -> None:
    """Make a mean's deviation and n those across seeds. Where its parts have different seeds, it gets no deviation."""
    if not point.finished:
        return
    seeds = _by_seed(point)
    if seeds is None:
        point.remarks += ("A mean of scores that do not have the same seeds has no deviation.",)
    elif any(leaf.n for leaf in point.leaves()):
        point.sd, point.n, point.across = deviation(list(seeds.values())), len(seeds), "seed"
    else:
        point.n, point.across = 0, ""
