"""A pipeline of scripts, a built-in stage and a function, from one `run` on Slurm to a paired comparison."""

import json
import random

import pytest

from tests.support import wait_for
from tests.tiny import WORDS, tiny_bert

pytestmark = [pytest.mark.slurm, pytest.mark.slow_fault]

FINE_TUNE = """
import json, os, sys, time
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainerCallback, TrainingArguments
from transformers import set_seed
from transformers.trainer_utils import get_last_checkpoint

lr, seed, train, dev, output, metrics = sys.argv[1:]
steps = []

class Pause(TrainerCallback):
    def on_step_begin(self, _, state, control, **rest):
        steps.append(state.global_step)
        if state.global_step == 25 and float(lr) > 1e-4 and not os.path.exists("paused"):
            open("paused", "w")
            time.sleep(600)

def rows(path):
    return [tokenizer(row["text"]) | {"labels": int(row["label"] == "dogs")} for row in map(json.loads, open(path))]

set_seed(int(seed))
tokenizer = AutoTokenizer.from_pretrained("bert")
settings = TrainingArguments(
    output, max_steps=60, save_steps=20, per_device_train_batch_size=32, learning_rate=float(lr), seed=int(seed),
    report_to=[], use_cpu=True,
)
model = AutoModelForSequenceClassification.from_pretrained("bert")
trainer = Trainer(model, settings, train_dataset=rows(train), processing_class=tokenizer, callbacks=[Pause()])
trainer.train(resume_from_checkpoint=get_last_checkpoint(output))
trainer.save_model(f"{output}/best")
json.dump(trainer.evaluate(rows(dev)) | {"first_step": steps[0]}, open(metrics, "w"))
"""
EVALUATE = """
import json, sys
from transformers import AutoModelForSequenceClassification, AutoTokenizer

folder, test, predictions = sys.argv[1:]
rows = [json.loads(line) for line in open(test)][::-1]
tokens = AutoTokenizer.from_pretrained(folder)([row["text"] for row in rows], padding=True, return_tensors="pt")
classes = AutoModelForSequenceClassification.from_pretrained(folder)(**tokens).logits.argmax(1).tolist()
with open(predictions, "w") as stream:
    for row, number in zip(rows, classes):
        print(json.dumps({"id": row["id"], "predicted": ["cats", "dogs"][number]}), file=stream)
"""
GATHER = """
def gaps(head, probe):
    return {"gaps": [one.metrics["test_accuracy"] - other.metrics["test_accuracy"] for one, other in zip(head, probe)]}
"""
SWEEP = """
datasets:
  pets: {task: classification, path: pets.jsonl}
encoders:
  tuned: {from: tune, folder: best}
experiments:
  tune:
    command: [python, fine_tune.py, "{lr}", "{seed}", "{dataset.train}", "{dataset.dev}", "{output}", "{metrics}"]
    resumes_in_output: true
    grid: {dataset: [pets]}
    tune: {lr: [1e-7, 5e-3]}
    select: {metric: eval_loss, mode: min}
    repeats: 2
  probe:
    stage: probe
    params: {encoder: tuned, task: corpus/labels/pets}
  head:
    needs: [tune]
    command: [python, evaluate.py, "{tune.output}/best", "{dataset.test}", "{predictions}"]
  gaps: {stage: "gather:gaps", gathers: [head, probe]}
"""


def pets():
    """Texts whose label is the animal in them, but for one in seven."""
    chance, words = random.Random(0), [word for word in WORDS.split() if word not in ("cat", "dog")]
    for _ in range(400):
        animal, other = chance.sample(["cat", "dog"], 2)
        text = " ".join([animal, *chance.sample(words, 4)])
        yield json.dumps({"text": text, "label": f"{other if chance.random() < 1 / 7 else animal}s"})


@pytest.mark.usefixtures("preempting_alone")
def test_a_preempted_pipeline_ends_in_a_paired_comparison(lab, slurm):
    slurm.call("chmod", "-R", "a+rX", tiny_bert(lab.folder / "bert", layers=1, initializer_range=0.1))
    for name, text in {"fine_tune.py": FINE_TUNE, "evaluate.py": EVALUATE, "gather.py": GATHER}.items():
        lab.write(name, text)
    lab.write("pets.jsonl", "\n".join(pets()))
    lab.write("sweep.yaml", SWEEP)
    lab.write("profile.yaml", {"partition": "scavenge", "time_minutes": 30, "memory_gb": 1.5, "max_jobs": 1})
    lab.launch()
    wait_for((lab.folder / "paused").exists, 600)
    [job] = slurm.workers(lab)
    slurm.preempt(job.id)
    slurm.drain(lab, 1200)

    status, records = lab.status("sweep"), lab.records()
    assert status["done"] == status["total"] == len(records) == 4 + 2 + 2 + 2 + 1, status
    by_stage = {}
    for record in sorted(records.values(), key=lambda record: record["params"].get("seed", 0)):
        by_stage.setdefault(record["stage"], []).append(record)
    chosen = [record for record in by_stage["command:fine_tune.py"] if record["params"]["lr"] == 5e-3]
    assert sorted((record["attempt"], record["metrics"]["first_step"]) for record in chosen) == [(1, 0), (2, 20)]
    chosen_ids = {record["id"] for record in chosen}
    assert {record["needs"]["tune"] for record in by_stage["command:evaluate.py"]} == chosen_ids
    assert {record["needs"]["encoder_run"] for record in by_stage["embed"]} == chosen_ids
    assert min(record["metrics"]["test_accuracy"] for record in by_stage["command:evaluate.py"]) > 70

    compared = lab.sentlm("compare", "sweep", "experiment=head", "experiment=probe", "--json")
    [row] = json.loads(compared.stdout)
    [gathered] = by_stage["gather:gaps"]
    assert row["difference"] == pytest.approx(sum(gathered["metrics"]["gaps"]) / 2, abs=0.01)
    assert "documents" in row["resampled"]
    assert 0 < row["p"] <= 1
