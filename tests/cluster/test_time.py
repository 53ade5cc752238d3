"""`sentlm time` on Slurm. tests/sweep/test_prices.py has it on this machine."""

import shutil

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slurm


def test_jobs_time_a_sweep_and_do_none_of_it(lab, slurm):
    shutil.copy(ROOT / "tests/sweep/priced.py", lab.folder)
    experiment = {"stage": "priced:Fit", "grid": {"rows": [800, 8000], "batch": [1, 8]}}
    lab.write("sweep.yaml", {"experiments": {"e": experiment}})
    lab.profile(report=True)
    assert "uses these timings as they come" in lab.said("time", "sweep", "--cluster", "profile")
    slurm.finish(lab)
    records = lab.records()
    assert [(each["stage"], each["metrics"]) for each in records.values()] == [("timing", {})] * 2  # one a batch size
    assert not (lab.folder / "sentlm-report").exists()

    plan = lab.plan("sweep", "--cluster", "profile")
    assert (plan["done"], plan["parts"][0]["not_measured"], plan["can_be_timed"]) == (0, 0, False)
    seconds = 2 * (800 + 8000) * 0.5 + 4 * 300 * 0.01
    assert plan["parts"][0]["cpu_hours"] * 3600 == pytest.approx(seconds, rel=0.02)  # two jobs also start up

    assert "Submitted" not in lab.said("time", "sweep", "--cluster", "profile", "--wait")
    assert lab.records() == records
