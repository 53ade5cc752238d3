"""What holds for every tuning protocol, and that a new one needs only its class and its entry in the registry."""

import orjson
import pytest

from sentlm.config.rules import Count
from sentlm.errors import InputError
from sentlm.sweep import tuning
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.tuning import searches
from sentlm.sweep.tuning.interface import ExpectedRuns

TUNED = {
    "stage": "tests.cells:plain",
    "tune": {"i": [1, 2, 3, 4, 5]},
    "select": {"metric": "dev", "mode": "max"},
    "repeats": 2,
}


class FirstFew(tuning.TuningProtocol):
    """Wants the first few cells, and rehearses the very first on another seed."""

    name = "first_few"
    options = {"cells": Count}
    runs_every_cell = False

    def plan(self, experiments, store, sweep_file):
        for experiment in experiments:
            experiment.block.protocol_facts = {"cells": experiment.options.get("cells", 1)}
        return [experiment.pilot_block([0], seed=77) for experiment in experiments]

    def expected_runs(self, block):
        return ExpectedRuns([1.0] * len(block.ids), [0.0] * len(block.ids))

    def wanted(self, block, so_far):
        return tuning.WantedRuns(set(block.ids[: block.protocol_facts["cells"]]))


@pytest.fixture
def first_few(monkeypatch):
    monkeypatch.setitem(tuning.PROTOCOLS, FirstFew.name, FirstFew())


def test_a_new_protocol_has_options_facts_and_extra_runs(plan, project, first_few):
    planned = plan({"experiments": {"e": TUNED | {"protocol": "first_few", "first_few": {"cells": 3}}}})
    manifest = Manifest.from_json(orjson.loads(orjson.dumps(planned.to_json())))
    block, pilot = manifest.blocks
    assert (pilot.label, pilot.varied(0)) == ("e (pilot)", {"i": 1, "seed": 77})
    assert tuning.still_to_do(Store(project.store), manifest, set()) == {*block.ids[:3], *pilot.ids}


@pytest.mark.parametrize(
    ("options", "said"), [({"cells": 0}, r"first_few\.cells: got 0"), ({"cels": 1}, "Did you mean 'cells'")]
)
def test_a_new_protocols_options_are_checked_at_their_line(plan, first_few, options, said):
    with pytest.raises(InputError, match=rf"sweep\.yaml:\d+: .*{said}"):
        plan({"experiments": {"e": TUNED | {"protocol": "first_few", "first_few": options}}})


@pytest.mark.parametrize("name", [name for name, protocol in tuning.PROTOCOLS.items() if protocol.records_choices])
def test_asking_a_protocol_writes_nothing(plan, project, monkeypatch, name):
    monkeypatch.setattr(searches.results, "read", lambda store, run_id: {"metrics": {"dev": int(run_id, 16)}})
    manifest, store = plan({"experiments": {"e": TUNED | {"protocol": name}}}), Store(project.store)
    block, done = manifest.blocks[0], set(manifest.runs)
    wanted = tuning.wanted_of_launch(tuning.SoFar(store=store, manifest=manifest, done=done, is_over=done.__contains__))
    assert tuning.of(block).recorded(block, manifest, store, done) == tuning.Choices()
    assert not project.store.exists()
    assert all(record() for record in wanted.to_record)
    assert len(tuning.of(block).recorded(block, manifest, store, done).winners) == 1


@pytest.mark.parametrize("damaged", [0, 1], ids=["the experiment's", "the pilot's"])
def test_damaged_facts_of_a_shortlist_are_noticed(plan, damaged):
    manifest = plan({"experiments": {"e": TUNED | {"protocol": "shortlist"}}})
    block = manifest.blocks[0]
    tuning.of(block).check_stored(block, manifest)
    manifest.blocks[damaged].protocol_facts = block.protocol_facts | {"size": "four"}
    with pytest.raises(ValueError, match=r"the shortlist of e.* is incomplete"):
        tuning.of(block).check_stored(block, manifest)


def test_a_winner_is_chosen_by_a_score_that_was_written_as_text(project):
    project.write("texts.py", "def fit(lr, seed):\n    return {'dev_f1': f'{lr:.2f}'}")
    tuned = {"stage": "texts:fit", "tune": {"lr": [9, 10]}, "select": {"metric": "dev_f1"}, "repeats": 2}
    project.write("sweep.yaml", {"experiments": {"e": tuned | {"protocol": "winner"}}})
    project.sentlm("run", "sweep")
    assert sorted(record["params"]["lr"] for record in project.records().values() if record["params"]["seed"] < 2) == [
        10,
        10,
    ]
