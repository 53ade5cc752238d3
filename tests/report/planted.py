"""Stores with the shape of real sweeps and made-up scores. They are test data, never results."""

import hashlib
import math
import os
import random

import orjson

from sentlm.api.reporting import open_results
from sentlm.report import build, report_file
from sentlm.report.results.stored import SweepResults
from sentlm.stages import BUILT_IN
from sentlm.sweep import targets
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Axis, Block, Manifest, Requirements, StoredInput
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.result_index import Setup, Summary
from sentlm.sweep.store.results import FORMAT
from sentlm.utils import atomic

SMALL_PAPER = ["vars.settings={batch_size: [16, 32], lr: [1e-5, 2e-5, 3e-5]}", "vars.repeats=2"]
QUALITY = {"cmlm": 6, "bert": 5, "scibert": 4, "simcse": 3, "scibert_nli": 2, "sbert_nli": 1, "sbert": 0}
VIEW = {"mean": 0.0, "max": -0.21, "cls": -0.43, "cls_before_pooler": 0.17}
LEVEL = {"nips": 50, "aan": 60, "sind": 45, "rocstories": 65, "csabstruct": 70, "anli": 38}
CHANCE = {"nips": 16.1, "aan": 20.3, "sind": 20, "rocstories": 20, "csabstruct": 20, "anli": 100 / 3}
WINNING_LR, DECOY_LR = 2e-5, 3e-5
TYPES = ("Clustering", "Classification", "Reranking", "STS")


def manifest_of(sweep, overrides=()):
    """The sweep's real grids, with ids that need no data and no models."""
    loaded = sweep_file.load(str(sweep), overrides)
    manifest = Manifest(sweep=loaded.path.stem, blocks=[], report=loaded.report, code="a" * 16, source=str(sweep))
    manifest.requirements.append(Requirements(inputs={"dataset": 0}))
    manifest.inputs.append(StoredInput(identity="sha256:planted", location="/private/data"))
    for name, experiment in loaded.experiments.items():
        size, axes = Grid(name, experiment, loaded.places).expand()
        select = targets.load(BUILT_IN[experiment.stage]).select if experiment.stage in BUILT_IN else None
        select = experiment.select.model_dump(exclude_none=True) if experiment.select else select
        block = Block(
            experiment=name,
            stage=experiment.stage,
            target=experiment.stage,
            params=dict(experiment.params),
            axes=axes,
            ids=[],
            requirement_index=[1] * size,
            select=select and {"mode": "max", **select},
            protocol=experiment.protocol,
        )
        cells = (repr((block.stage, sorted(block.params_of(cell).items()))) for cell in range(size))
        block.ids = [hashlib.sha256(cell.encode()).hexdigest()[:16] for cell in cells]
        manifest.blocks.append(block)
    return manifest


def plant(root, manifest, answer):
    """Launch a manifest in a store. `answer(experiment, params)` gives a result's own fields, or None if unfinished."""
    store = Store(root)
    launches.save(store, manifest)
    for shard in range(256):
        os.makedirs(f"{store.results}/{shard:02x}", exist_ok=True)
    for run_id, (block, cell) in manifest.runs.items():
        params = block.params_of(cell)
        if (own := answer(block.experiment, params)) is None:
            continue
        result = {"format": FORMAT, "id": run_id, "stage": block.stage, "version": 1, "params": params, "needs": {}}
        result |= {"inputs": {"dataset": "sha256:planted"}, "details": {}, "seconds": 61.5, "cpu_seconds": 60.25}
        result |= {"peak_memory_mb": 2048.0, "artifact_bytes": 0, "cpus": 4, "gpus": 1, "attempt": 1, "host": "node7"}
        result |= {"finished": "2026-01-01T00:00:00+00:00", "code": manifest.code, "job": f"4242_{cell % 10}"}
        result |= {"versions": {"python": "3.11.2", "torch": "2.13.0"}, "log": f"sweeps/x/batches/1/{cell % 10}.log"}
        if "predictions" in own:
            content = own["predictions"].encode()
            atomic.write(store.predictions(run_id), content)
            own = own | {"predictions": hashlib.sha256(content).hexdigest()}
        with open(store.result(run_id), "wb") as stream:
            stream.write(orjson.dumps(result | own, option=orjson.OPT_SERIALIZE_NUMPY))
    return store


def in_memory(manifest, answer):
    """The same with no store, for simulations. `answer` is asked once for each run."""
    setup, summaries, details, predictions = Setup("a" * 16, None, None, 1, 0, ()), {}, {}, {}
    for run_id, (block, cell) in manifest.runs.items():
        own = answer(block.experiment, block.params_of(cell))
        summaries[run_id] = Summary(own["metrics"], setup, own.get("seconds", 1.0), None)
        details[run_id] = {"details": own.get("details", {})}
        if "predictions" in own:
            predictions[run_id] = own["predictions"].encode()
    readers = {"read": details.get, "read_predictions": predictions.get}
    return SweepResults(manifest=manifest, summaries=summaries, **readers, choices={}, damaged=[], foreign=[])


def report_of(store, sweep, file=None):
    source = open_results(str(sweep), store.root)
    return build.build(source, report_file.for_sweep(source.manifest, file and str(file)))


def noise(*key):
    return random.Random(repr(key)).uniform(-1, 1)


def quality(params):
    encoder = params["encoder"]
    if encoder.startswith("multiberts"):
        base = QUALITY["simcse" if "simcse" in encoder else "bert"] + 0.1 * int(encoder[-1])
    else:
        base = QUALITY.get(encoder, 3 + 2 * noise(encoder))
    layer = params.get("layer", "last")
    depth = -((layer - 9) ** 2) / 20 if isinstance(layer, int) else -2.05 * (layer == "first")
    return base + VIEW[params.get("pooling", "mean")] + depth


def accuracy(params):
    """The mean test accuracy that the winning setting of a sentence-level entry has."""
    return LEVEL[params["dataset"]] + quality(params)


def wins(params):
    return params["lr"] == WINNING_LR and params["batch_size"] == 16 and params.get("warmup_ratio", 0.06) == 0.06


def _trained(experiment, params):
    dataset = params["dataset"]
    score = accuracy(params) + (0 if experiment != "token_level" else 3 if dataset == "anli" else -4)
    spread = 0.03 if params["seed"] % 2 else -0.03
    metrics = {"dev_accuracy": score - (0 if wins(params) else 1) + spread, "random_accuracy": CHANCE[dataset]}
    metrics["test_accuracy"] = score + spread + (9 if params["lr"] == DECOY_LR else 0)
    if dataset not in ("csabstruct", "anli"):
        metrics |= {"test_tau": score + 10 + spread, "test_perfect_match": score / 3 + spread}
    else:
        metrics["majority_accuracy"] = CHANCE[dataset] + 1
    sizes = {"train": 100 * LEVEL[dataset], "dev": 400, "test": 500, "max_sentences": 12, "mean_sentences": 5.25}
    curves = {name: [score + epoch / 7 for epoch in range(10)] for name in ("dev_curve", "loss_curve")}
    slow = experiment == "token_level"
    details = {"data": sizes, "precision": "bf16", "parameters": 109_482_240 if slow else 85_664_257, **curves}
    details["best_epoch"] = (14 if slow else 3) + params["seed"] % 2
    return {"metrics": metrics, "details": details, "seconds": (600 if slow else 60) + params["seed"]}


def paper(experiment, params):
    """Probes rise with accuracy, but surface probes are noise. MTEB falls across encoders and rises within one."""
    if params.get("dataset") in LEVEL:
        return _trained(experiment, params)
    good, task = quality(params), params.get("task", "")
    if experiment == "decodability":
        names = ("bleu", "rouge1", "rouge2", "rougeL", "bertscore")
        return {"metrics": {name: 20 + 12 * place + good for place, name in enumerate(names)}}
    if experiment.startswith("mteb"):
        encoder = quality({"encoder": params["encoder"]})
        score = 45 + 15 * noise(task) - 0.3 * encoder + 4 * (good - encoder)
        return {
            "metrics": {"score": score},
            "details": {"task_type": next((t for t in TYPES if t in task), "Retrieval")},
        }
    if task in ("senteval/sentence_length", "senteval/word_content"):
        good = 3 * noise(params["encoder"], params.get("layer"), params.get("pooling"))
    score = 55 + 15 * noise(task) + good
    return {"metrics": {"dev_accuracy": score, "test_accuracy": score - math.pi / 10, "random_accuracy": 50.0}}


class Study:
    """A small sweep of a user's own, with planted results."""

    def __init__(self, project):
        self.project = project

    def plant(self, answer, **experiments):
        """`answer(experiment, **params)` gives the metrics, a dict with `metrics` in it, or None."""

        def result(experiment, params):
            found = answer(experiment, **params)
            return found if found is None or "metrics" in found else {"metrics": found}

        declared = {name: {"stage": f"cells:{name}"} | each for name, each in experiments.items()}
        self.path = self.project.write("study.yaml", {"experiments": declared})
        self.manifest = manifest_of(self.path)
        self.store = plant(self.project.store, self.manifest, result)
        return self

    def report(self, file=None):
        """The default report, or that of a report file's text."""
        return report_of(self.store, self.path, file and self.project.write("report.yaml", file))


def records(report, table, **wanted):
    return [each for each in report.tables[table].records if all(each[key] == value for key, value in wanted.items())]


def record(report, table, **wanted):
    [found] = records(report, table, **wanted)
    return found


def warnings_of(report):
    return "\n".join(notice.text for notice in report.gaps)


def with_upstream(manifest, params_of):
    """Make each run need one run of a stage `train`, whose parameters `params_of(params)` gives from its own."""
    index_of, needed = {}, []
    for block in manifest.blocks:
        for cell in range(len(block.ids)):
            params = params_of(block.params_of(cell))
            run_id = hashlib.sha256(repr(params).encode()).hexdigest()[:16]
            if run_id not in index_of:
                index_of[run_id] = len(manifest.requirements)
                manifest.requirements.append(Requirements(needs={"train": run_id}))
                needed.append(params)
            block.requirement_index[cell] = index_of[run_id]
    cells = list(range(len(needed)))
    axes = [Axis(name=name, role="compared", values=[own[name] for own in needed], index=cells) for name in needed[0]]
    declared = {"experiment": None, "stage": "train", "target": "cells:train", "params": {}, "axes": axes}
    manifest.blocks.append(Block(**declared, ids=list(index_of), requirement_index=[0] * len(needed)))
    return manifest
