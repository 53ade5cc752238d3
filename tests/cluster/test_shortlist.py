"""A shortlist on a real Slurm, where nothing but the followers carries it from the pilot to the repeats."""

import pytest

from tests.shortlist_cells import EXPERIMENT, by_entry, pilot_entries, write_sweep

pytestmark = pytest.mark.slurm


def test_a_shortlist_survives_a_cancel_and_a_grown_grid_and_follows_a_mended_pilot(lab, slurm):
    grid = EXPERIMENT["grid"] | {"dataset": ["x"]}
    options = {"size": 3, "pilots": 3}
    write_sweep(lab, grid=grid, shortlist=options)
    fault = lab.write("fail-x-5-1000", "")  # the rate that encoder b would have put on the shortlist
    lab.hold("1000-7")
    lab.launch()
    lab.waiting(1000)
    lab.sentlm("cancel", "sweep")
    slurm.drain(lab)
    assert {seed for by_seed in by_entry(lab).values() for seed in by_seed} <= {1000}

    lab.release()
    lab.sentlm("resume", "sweep")
    slurm.drain(lab)
    assert (
        lab.status("sweep").items()
        >= {"total": 30 + 3 * 3 + 6 * (2 + 3), "failed": 3, "pending": 0, "blocked": 0}.items()
    )
    before, pilots = by_entry(lab), pilot_entries(lab)
    assert [before[entry][1000] for entry in before.keys() - pilots] == [[1, 6, 8]] * 3
    assert all(len(by_seed[0]) == 1 and by_seed[0] == by_seed[1] == by_seed[2] for by_seed in before.values())

    fault.unlink()
    write_sweep(lab, grid=grid | {"encoder": [*"deabc"]}, shortlist=options)
    lab.launch()
    slurm.drain(lab)
    total = 30 + 7 * 3 + 10 * (2 + 3)
    assert lab.status("sweep").items() >= {"total": total, "done": total}.items()
    after = by_entry(lab)
    assert pilot_entries(lab) == pilots
    assert [after[entry][1000] for entry in before.keys() - pilots] == [[1, 5, 6, 8]] * 3
    assert [after[entry][1000] for entry in after.keys() - before.keys()] == [[1, 5, 8]] * 4
    assert [after["x", "b", layer][1] for layer in (1, 2)] == [[5, 6]] * 2
    lab.sentlm("report", "sweep", "--tables-only", "--strict")
