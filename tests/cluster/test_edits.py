"""A script is edited in the middle of a sweep on Slurm."""

import csv

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slurm

SCRIPT = """
import json, os, sys, time
from helper import SCORE

open(f"started-{sys.argv[1]}-{SCORE}", "w")
while int(sys.argv[1]) >= 2 and os.path.exists("hold"):
    time.sleep(0.1)
json.dump({"test_f1": SCORE}, open(sys.argv[2], "w"))
"""


def test_no_table_mixes_the_old_script_with_the_new(lab, slurm):
    def reported():
        lab.sentlm("report", "sweep", "--tables-only", "--out", "report")
        with (lab.folder / "report" / "entries.csv").open() as stream:
            return [(row["mean"], row["n"]) for row in csv.DictReader(stream)]

    lab.write("train.py", SCRIPT)
    lab.write("helper.py", "SCORE = 10")
    hold = lab.write("hold", "")
    experiment = {"command": ["python", "train.py", "{seed}", "{metrics}"], "repeats": 6}
    lab.write("sweep.yaml", {"experiments": {"e": experiment}})
    lab.profile(max_jobs=1)
    lab.launch()
    wait_for(lambda: any(int(path.name.split("-")[1]) >= 2 for path in lab.folder.glob("started-*")), 300)
    lab.write("helper.py", "SCORE = 90")
    assert lab.status("sweep")["stale"] == len(lab.records()) > 0
    assert "stale" in lab.said("resume", "sweep")
    hold.unlink()
    slurm.drain(lab, 400)
    assert {10, 90} == {record["metrics"]["test_f1"] for record in lab.records().values()}
    assert [(float(mean), int(n)) for mean, n in reported()] == [(90, 6)]
    lab.sentlm("report", "sweep", "--strict", "--tables-only")
