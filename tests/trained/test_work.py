"""The work that each built-in stage declares is the work that it does, and it can be timed without doing it."""

import json
import math
import subprocess
import sys

import pytest

from sentlm.api import doctor
from sentlm.api.planning import plan_named
from sentlm.api.timing import timing_manifest
from sentlm.errors import InputError
from sentlm.prices.timing import Timing
from sentlm.runtime import Execution
from sentlm.stages.embed import Embed
from sentlm.stages.probe import Probe
from sentlm.stages.sentence_model import SentenceModel
from sentlm.stages.token_model import TokenModel
from sentlm.sweep import metrics
from sentlm.sweep.catalogue import Input
from sentlm.sweep.stage import Context
from sentlm.sweep.store.paths import Store
from sentlm.training import timing
from tests.support import run_stage
from tests.trained import small

CPU = Execution(gpus=0)
DOWNSTREAM = {"encoder": "tiny", "dataset": "stories", "epochs": 2, "batch_size": 8, "model_layers": 1}
STAGES = {
    "sentence_model": SentenceModel(**DOWNSTREAM, model_width=16),
    "token_model": TokenModel(**DOWNSTREAM, shuffles=2),
    "embed": Embed(encoder="tiny", dataset="stories"),
    "decoder": small.decoder(sentences=48, held_out=4, max_tokens=4, beams=1),
    "simcse": small.simcse(epochs=1, batch_size=13),
    "discourse_encoder": small.discourse(batch_size=32),
}
TABLE_3 = {  # training documents, all documents, and their mean sentences
    "nips": (2448, 3259, 6),
    "aan": (8569, 12157, 5),
    "sind": (40155, 50200, 5),
    "rocstories": (78529, 98162, 5),
    "csabstruct": (1668, 2189, 7),
    "anli": (162865, 169265, 4),
}


@pytest.fixture
def stories(tmp_path):
    documents = [" <eos> ".join(small.SENTENCES[at : at + 3]) for at in range(0, 150, 3)]
    lines = (json.dumps({"sentences": each.split(" <eos> ")}) for each in documents)
    (tmp_path / "stories.jsonl").write_text("\n".join(lines))
    return {"stories": {"task": "ordering", "path": str(tmp_path / "stories.jsonl")}}


@pytest.mark.parametrize("name", STAGES)
def test_a_run_does_the_work_that_its_stage_declares(make_catalogue, stories, name, monkeypatch):
    monkeypatch.setattr("sentlm.stages.timed_encoder._FEWEST_BATCHES", 2)
    monkeypatch.setattr("sentlm.encoders.neural._BATCH_TOKENS", {"cpu": 256})
    catalogue, timings = make_catalogue(datasets=stories), {}
    work = STAGES[name].amount_of_work(catalogue)
    run = run_stage(STAGES[name], catalogue, execution=CPU, timings=timings)
    facts = metrics.flat({**run.metrics, **run.details})
    assert facts[work.unit] == work.amount
    assert {key: facts[key] for key in work.pace} == work.pace
    assert {part: units for part, (units, _) in timings.items()} == pytest.approx(work.parts)
    assert all(seconds > 0 for _, seconds in timings.values())
    assert run.artifact.exists() == work.leaves_artifact


@pytest.mark.parametrize(("encoder", "layers"), [("tiny", 1), ("./t5", 2)])
def test_embedding_counts_all_the_layers_of_a_model_that_cannot_stop_early(make_catalogue, stories, encoder, layers):
    work = Embed(encoder=encoder, layer=1, dataset="stories").amount_of_work(make_catalogue(datasets=stories))
    assert work.parts == {"encoding": layers * work.amount}


def test_a_layer_that_an_absent_encoder_lacks_is_refused_by_its_name(make_catalogue, stories, monkeypatch):
    monkeypatch.setattr("sentlm.encoders.hub.cached_model", lambda name, revision: None)
    with pytest.raises(InputError, match="encoder 'minilm': it has no layer 12"):
        Embed(encoder="minilm", layer=12, dataset="stories").amount_of_work(make_catalogue(datasets=stories))


def test_a_probe_declares_its_rows(make_catalogue):
    stage, catalogue = Probe(encoder="tiny", task="corpus/bigram_shift/lines", limit=20), make_catalogue()
    work = stage.amount_of_work(catalogue)
    assert metrics.flat(run_stage(stage, catalogue, execution=CPU).details)[work.unit] == work.amount == 20


@pytest.mark.parametrize("name", STAGES)
def test_timing_takes_a_few_steps_and_leaves_nothing(make_catalogue, stories, name, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "_MOST_STEPS", 5)
    catalogue, stage = make_catalogue(datasets=stories), STAGES[name]
    if name != "embed":
        stage = stage.model_copy(update={"epochs": 10**6})
    work, needs = stage.amount_of_work(catalogue), stage.needs(catalogue)
    upstream = {key: need for key, need in needs.items() if not isinstance(need, Input)}
    context = Context(
        id="0",
        artifact=tmp_path / "artifact",
        checkpoints=tmp_path / "checkpoints",
        execution=CPU,
        inputs={key: need.location for key, need in needs.items() if key not in upstream},
        upstream={key: run_stage(upstream[key], catalogue) for key in upstream.keys() - set(work.timed_without)},
    )
    target = f"{type(stage).__module__}:{type(stage).__name__}"
    timed = Timing(stage=name, stage_version=1, target=target, params=stage.model_dump(mode="json"), pace=work.pace)
    assert timed.run(context) == {}
    assert context.timings.keys() == work.parts.keys() - ({"scoring"} if name == "decoder" else set())
    assert name == "embed" or context.timings["steps"][0] == 5
    assert not context.artifact.exists() and not context.checkpoints.exists()


def test_timing_neither_embeds_a_dataset_nor_trains_an_encoder(workspace, project, stories):
    corpora = {name: spec | {"path": str(workspace / spec["path"])} for name, spec in small.DATASETS.items()}
    encoders = {"tiny": {"model": str(workspace / "bert")}, "tuned": {"stage": "simcse", "params": small.SIMCSE}}
    experiments = {
        "order": {
            "stage": "sentence_model",
            "grid": {"encoder": ["tuned", "tiny"], "layer": [1, 2], "batch_size": [4, 8], "lr": [0.1, 0.2]},
            "params": {"dataset": "stories", "pooling": "mean"},
        },
        "decode": {"stage": "decoder", "params": small.DECODER | {"model": str(workspace / "t5")}},
    }
    sweep = project.write("s.yaml", {"datasets": corpora | stories, "encoders": encoders, "experiments": experiments})
    plan = plan_named(str(sweep), (), Store(project.store), None)
    timed = timing_manifest("s", plan)
    counts = {(block.stage, block.label): len(block.ids) for block in timed.blocks}
    labels = {"order": 2, "decode": 1, "(embed)": 1, "(simcse)": 1}
    assert counts == {("timing", label): count for label, count in labels.items()} | {
        ("corpus_sample", "(corpus_sample)"): 1
    }
    assert len(timed.runs.keys() & plan.manifest.runs.keys()) == 1
    assert all(needed in timed.runs for run_id in timed.runs for needed in timed.upstream(run_id))


@pytest.mark.slow
def test_the_paper_is_priced_from_its_published_sizes(project):
    code = "import sys, orjson, sentlm; print(orjson.dumps(sentlm.Sweep('paper', store='store').plan()).decode())"
    command = [sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"]
    plan = json.loads(subprocess.run(command, cwd=project.folder, check=True, capture_output=True).stdout)
    parts = {part["label"]: part for part in plan["parts"]}
    entries = {name: 25 if name in ("csabstruct", "anli") else 95 for name in TABLE_3}
    steps = sum(
        entries[name] * 12 * 4 * 10 * math.ceil(train / batch)
        for name, (train, _, _) in TABLE_3.items()
        for batch in (4, 8, 16, 32, 64)
    )
    assert parts["downstream"]["steps"] + parts["multiberts"]["steps"] == steps == pytest.approx(3.82e9, rel=0.002)
    sentences = sum(entries[name] * documents * mean for name, (_, documents, mean) in TABLE_3.items())
    probing = 25 * 10 * 120_000
    assert parts["(embed)"]["disk_bytes"] == pytest.approx((sentences + probing) * 768 * 4, rel=0.01)
    assert plan["lower_bounds"] == ["disk_bytes"] and "estimated_sizes" in plan["assumptions"]
    assert plan["cpu_hours"] is None and plan["gpu_hours"] is None


@pytest.mark.parametrize(("free", "enough"), [(30e9, False), (50e9, True)])
def test_doctor_judges_space_by_the_published_sizes(project, monkeypatch, free, enough):
    grid = {"encoder": ["bert", "scibert", "simcse", "sbert", "cmlm"], "layer": [1, 2, 3, 4, 5], "pooling": ["mean"]}
    sweep = project.write(
        "s.yaml", {"experiments": {"e": {"stage": "sentence_model", "grid": grid, "params": {"dataset": "rocstories"}}}}
    )
    monkeypatch.setattr(doctor, "free_bytes", lambda store: free)
    [space] = [
        each for each in doctor.examine(str(sweep), (), Store(project.store), None, None) if each.subject == "space"
    ]
    assert space.good == enough and "about 38 GB needed" in space.text
