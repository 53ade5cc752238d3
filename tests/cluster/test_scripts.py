"""Scripts that know nothing of sentlm, swept on Slurm, preempted and reported."""

import csv

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slurm

PLAIN = """
import argparse, json, os, time

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--out")
args = parser.parse_args()
if args.lr == 0.5 and not os.path.exists("paused-plain"):
    open("paused-plain", "w")
    time.sleep(600)
json.dump({"dev": {"f1": 70 + args.lr}, "test": {"f1": 60 + args.lr}}, open(args.out, "w"))
"""
WITH_TRAINER = """
import argparse, os, time
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir")
parser.add_argument("--pause_at", type=int)
args = parser.parse_args()

class Pause(TrainerCallback):
    def on_step_begin(self, _, state, control, **rest):
        steps.append(state.global_step)
        if state.global_step == args.pause_at and not os.path.exists("paused-trainer"):
            open("paused-trainer", "w")
            time.sleep(600)

steps = []
torch.manual_seed(0)
rows = [{"input_ids": row, "labels": int(row[0] > 9)} for row in torch.randint(0, 20, (32, 5))]
config = BertConfig(vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0
settings = TrainingArguments(args.output_dir, max_steps=8, save_steps=4, learning_rate=0.01, report_to=[], use_cpu=True)
trainer = Trainer(BertForSequenceClassification(config), settings, train_dataset=rows, callbacks=[Pause()])
trainer.train(resume_from_checkpoint=get_last_checkpoint(args.output_dir))
trainer.save_metrics("eval", trainer.evaluate(rows) | {"first_step": steps[0]})
"""
SWEEP = """
experiments:
  plain:
    command: [python, plain.py, --lr, "{lr}", --out, "{metrics}"]
    tune: {lr: [0.25, 0.5]}
    select: {metric: dev.f1}
  trainer:
    command: [python, with_trainer.py, --output_dir, "{checkpoints}", --pause_at, "{pause_at}"]
    metrics_file: "{checkpoints}/all_results.json"
    grid: {pause_at: [5, -1]}
"""


@pytest.mark.usefixtures("preempting_alone")
def test_an_argparse_script_and_one_with_the_trainer_are_preempted_and_reported(lab, slurm):
    lab.write("plain.py", PLAIN)
    lab.write("with_trainer.py", WITH_TRAINER)
    lab.write("sweep.yaml", SWEEP)
    lab.write("profile.yaml", {"partition": "scavenge", "time_minutes": 30, "memory_gb": 1.5, "max_jobs": 1})
    lab.sentlm("run", "sweep", "--cluster", "profile")
    for paused in (1, 2):
        wait_for(lambda paused=paused: len(list(lab.folder.glob("paused-*"))) == paused, 400)
        [job] = slurm.workers(lab)
        slurm.preempt(job.id)
    slurm.drain(lab, 400)

    found = {next(iter(each["params"].values())): each for each in lab.records().values()}
    assert {value: each["attempt"] for value, each in found.items()} == {0.25: 1, 0.5: 2, 5: 2, -1: 1}
    resumed, undisturbed = found[5]["metrics"], found[-1]["metrics"]
    assert (resumed["first_step"], undisturbed["first_step"]) == (4, 0)
    assert resumed["eval_loss"] == pytest.approx(undisturbed["eval_loss"], abs=1e-6)
    lab.sentlm("report", "sweep", "--tables-only", "--out", "report")
    with (lab.folder / "report" / "entries.csv").open() as stream:
        assert {row["experiment"] for row in csv.DictReader(stream)} == {"plain", "trainer"}
    assert "60.5" in (lab.folder / "report" / "report.md").read_text()
