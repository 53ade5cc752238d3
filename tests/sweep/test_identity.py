"""Run ids: what they depend on, and what they do not."""

import hashlib
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import model_validator

from sentlm import Stage
from sentlm.sweep.revisions.ids import salted
from sentlm.sweep.store import frozen_code

json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(0.01, 9) | st.text("ab \n'=é", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("pq"), inner, max_size=2),
    max_leaves=3,
)


def ids(plan, stage, **experiment):
    """The keys of an experiment's runs, which need nothing."""
    manifest = plan({"experiments": {"e": {"stage": stage, **experiment}}})
    return [salted(run_id, manifest.requirements_of(run_id).salt) for run_id in manifest.blocks[0].ids]


def test_known_ids(plan):
    """These hold for ever: a store's results are found by them."""
    text = 'tests.cells:plain\n1\n"i"=3\n"seconds"=0.0\n"seed"=0\n'
    assert ids(plan, "tests.cells:plain", grid={"i": [3]}) == [hashlib.sha256(text.encode()).hexdigest()[:16]]
    source = hashlib.sha256(b'tests.cells:Source\n1\n"group"=1\n"megabytes"=0\n').hexdigest()[:16]
    reader = hashlib.sha256(f'tests.cells:Reader\n1\n"i"=3\n"source"<"{source}"\n'.encode()).hexdigest()[:16]
    runs = plan({"experiments": {"e": {"stage": "tests.cells:Reader", "params": {"i": 3}}}}).runs
    assert [run_id[8:] for run_id in runs] == [reader[8:], source[8:]]


def test_spellings_of_a_number_are_one_run(plan):
    manifest = plan("experiments: {e: {stage: 'tests.cells:echo', grid: {lr: [3e-5, 0.00003, 3.0E-5]}}}")
    assert [manifest.blocks[0].params_of(0)] == [{"lr": 3e-5}] * len(manifest.runs)


@settings(suppress_health_check=list(HealthCheck), max_examples=30)
@given(
    one=st.dictionaries(st.sampled_from("xyz"), json_values), other=st.dictionaries(st.sampled_from("xyz"), json_values)
)
def test_the_id_is_the_parameters_and_nothing_else(plan, project, one, other):
    project.write("alone.py", "def echo(**params):\n    return params")  # for `tests.cells`, each plan reads every test
    [fixed] = ids(plan, "alone:echo", params=one)
    backwards = dict(reversed(one.items()))
    assert ids(plan, "alone:echo", grid={name: [value] for name, value in backwards.items()}) == [fixed]
    grown = {name: [value, "more"] for name, value in one.items()}
    assert ids(plan, "alone:echo", tune=grown, resources={"memory_gb": 3})[0] == fixed
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (ids(plan, "alone:echo", params=other) == [fixed]) == same


def changing(size, dropout=0.1):
    return {}


class Growing(Stage):
    size: int
    dropout: float = 0.1


def test_defaults_and_versions_count_and_added_parameters_do_not(plan, monkeypatch):
    import tests.sweep.test_identity as here

    monkeypatch.setattr(frozen_code, "will_import", lambda module: None)  # so that the patches below are seen
    for name, stage in (("changing", here.changing), ("Growing", here.Growing)):
        target = f"tests.sweep.test_identity:{name}"
        before = hashlib.sha256(f'{target}\n1\n"size"=1\n'.encode()).hexdigest()[:16]
        default = ids(plan, target, params={"size": 1})
        assert default == ids(plan, target, params={"size": 1, "dropout": 0.1}) != [before]
        monkeypatch.setattr(stage, "added", {"dropout": 0.0}, raising=False)
        assert ids(plan, target, params={"size": 1, "dropout": 0}) == [before]
        assert ids(plan, target, params={"size": 1}) == default
        monkeypatch.setattr(stage, "version", 2, raising=False)
        assert ids(plan, target, params={"size": 1}) != default


def test_upstream_runs_are_derived_once_and_shared(plan):
    reader = {"stage": "tests.cells:Reader", "grid": {"i": [0, 1, 2, 3]}}
    manifest = plan({"experiments": {"a": reader, "b": reader | {"grid": {"i": [3, 5]}}}})
    assert [len(block.ids) for block in manifest.blocks] == [4, 2, 2]
    assert len(manifest.runs) == 7


class Derived(Stage):
    epochs: int
    warmup: int = 0
    sizes: tuple[int, ...] = (1, 2)

    @model_validator(mode="before")
    @classmethod
    def _tenth(cls, given):
        return {"warmup": given["epochs"] // 10} | given


def test_a_default_that_follows_from_other_parameters_is_not_fixed_for_all_cells(plan):
    experiment = {"stage": "tests.sweep.test_identity:Derived", "grid": {"epochs": [10, 50]}}
    block = plan({"experiments": {"e": experiment}}).blocks[0]
    assert [Derived(**block.params_of(cell)).warmup for cell in (0, 1)] == [1, 5]
    assert block.params == {"sizes": [1, 2]}
