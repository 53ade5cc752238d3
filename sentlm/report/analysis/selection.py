"""Chooses each entry's setting. It is given validation scores and nothing else, so it cannot look at a test score."""

import pandas as pd

_PAIR = ["entry", "setting"]


def choose(runs: pd.DataFrame, mode: str) -> pd.DataFrame:
    """The best setting of each entry on mean validation score. A tie goes to the earlier setting.

    `runs` has a row for each finished run: `entry`, `setting` and `seed` as numbers, and `score`. A setting with a
    score that is not finite cannot win. The others are compared on the same seeds: the contenders are the settings
    that have the entry's most finished seed, and only seeds that every contender has are averaged.

    The answer is indexed by entry, with `setting`, its mean `score`, and the numbers of `contenders` and `seeds`.
    """
    sound = runs[~runs["score"].isna().groupby([runs["entry"], runs["setting"]]).transform("any")]
    coverage = sound.groupby(["entry", "seed"]).size().rename("settings").reset_index()
    anchors = coverage.sort_values(["settings", "seed"], ascending=[False, True]).drop_duplicates("entry")
    contenders = sound.merge(anchors, on=["entry", "seed"])[[*_PAIR, "settings"]]
    field = sound.merge(contenders, on=_PAIR)
    shared = field[field.groupby(["entry", "seed"])["setting"].transform("size") == field["settings"]]
    means = shared.groupby(_PAIR).agg(score=("score", "mean"), contenders=("settings", "first"), seeds=("seed", "size"))
    ranked = means.reset_index()
    # Equal scores summed in another order differ in their last bits, which must not decide a tie.
    ranked["rank"] = ranked["score"].map(lambda score: float(f"{score:.13e}"))
    best = ranked.sort_values(["rank", "setting"], ascending=[mode == "min", True]).drop_duplicates("entry")
    return best.drop(columns="rank").set_index("entry").sort_index()
