"""Grid expansion against a plain loop."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentlm.config.document import Places
from sentlm.errors import InputError
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.sweep_file import Experiment
from sentlm.sweep.store.manifest import ABSENT

value = st.sampled_from([0, 1, 2, "x", "1", None, 0.5])
values = st.lists(value, min_size=1, max_size=3)


def part(names, zipped):
    pairs = st.lists(st.tuples(value, value), min_size=1, max_size=3)
    as_zip = pairs.map(lambda rows: {name: [row[at] for row in rows] for at, name in enumerate(zipped)})
    return st.fixed_dictionaries({}, optional={**dict.fromkeys(names, values), "zip": as_zip})


def rows(parts):
    for each in parts:
        factors = [
            [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
            if name == "zip"
            else [{name: one} for one in given]
            for name, given in each.items()
        ]
        for combination in itertools.product(*factors):
            yield {name: one for factor in combination for name, one in factor.items()}


@settings(max_examples=200)
@given(
    grid=st.lists(part("ab", "cd"), min_size=1, max_size=3),
    tune=st.lists(part("e", "fg"), min_size=1, max_size=2),
    repeats=st.none() | st.integers(1, 3),
    exclude=st.lists(st.dictionaries(st.sampled_from("ace"), value, min_size=1, max_size=2), max_size=1),
)
def test_expansion_equals_a_plain_loop(grid, tune, repeats, exclude):
    seeds = [{}] if repeats is None else [{"seed": seed} for seed in range(repeats)]
    every = [entry | setting | seed for entry in rows(grid) for setting in rows(tune) for seed in seeds]
    distinct = [cell for at, cell in enumerate(every) if cell not in every[:at]]
    expected = [cell for cell in distinct if not any(rule.items() <= cell.items() for rule in exclude)]

    built = Grid("e", Experiment(stage="s", grid=grid, tune=tune, repeats=repeats, exclude=exclude), Places(Path("f")))
    assert built.count() == len(every)
    if not expected or (exclude and expected == distinct):
        with pytest.raises(InputError):
            built.expand()
        return
    size, axes = built.expand()
    found = [{a.name: a.values[a.index[cell]] for a in axes if a.index[cell] != ABSENT} for cell in range(size)]
    assert found == expected
    for axis in axes:
        assert axis.role == ("replicated" if axis.name == "seed" else "compared" if axis.name in "abcd" else "tuned")
        assert set(axis.index) - {ABSENT} == set(range(len(axis.values)))
