"""Chooses the setting of every entry of an experiment, by the rule that the engine uses."""

import pandas as pd

from sentlm.sweep.tuning import best_setting


def choose(runs: pd.DataFrame, mode: str) -> pd.DataFrame:
    """The best setting of each entry.

    `runs` has a row for each finished run: `entry`, `setting` and `seed` as numbers, and its validation `score`.
    The answer is indexed by entry, with `setting`, its mean `score`, and the numbers of `contenders` and `seeds`.
    """
    ordered = runs.sort_values(["entry", "setting"])
    scores: dict[int, dict[int, dict[int, float]]] = {}
    columns = (ordered[name].tolist() for name in ("entry", "setting", "seed", "score"))
    for entry, setting, seed, score in zip(*columns, strict=True):
        scores.setdefault(entry, {}).setdefault(setting, {})[seed] = score
    rows = []
    for entry, by_setting in scores.items():
        choice = best_setting.choose(by_setting, mode)
        if choice:
            rows.append((entry, choice.setting, choice.score, choice.contenders, choice.seeds))
    return pd.DataFrame(rows, columns=["entry", "setting", "score", "contenders", "seeds"]).set_index("entry")
