"""A run's result is its own: nothing of its siblings, the runs before it, or a changed file gets into it."""

import os
import random

import numpy as np
import pytest

from sentlm.sweep.operate import cleanup
from sentlm.sweep.store import artifacts, attempts, results
from tests.lab import Lab
from tests.support import wait_for
from tests.sweep.workers import Launch


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.mark.parametrize(
    ("stage", "params"), [("litter", {}), ("Litter", {}), ("Draws", {}), ("Draws", {"reseeds": True})]
)
def test_a_result_depends_on_neither_siblings_nor_order_nor_worker(tmp_path, stage, params):
    found = []
    for seed in range(2):
        launch, chance = Launch(Lab(tmp_path / str(seed)), stage, {"i": list(range(9))}, **params), random.Random(seed)
        order = chance.sample(launch.ids, 9)
        cut = chance.randrange(2, 8)
        for share in [order[:cut], order[cut:]] if seed else [launch.ids]:
            launch.work(launch.batch(share))
        found.append(launch.metrics())
    assert found[0] == found[1]
    assert [each["draw"] for each in found[0]] == [random.Random(int(each[-8:], 16)).random() for each in launch.ids]
    assert all(each | {"draw": 0} == found[0][0] | {"draw": 0} for each in found[0])


@pytest.mark.parametrize(("reseeds", "together"), [(True, 3), (False, 1)])
def test_siblings_that_draw_stay_together_only_if_they_reseed(lab, reseeds, together):
    launch = Launch(lab, "Draws", {"i": [0, 1, 2]}, reseeds=reseeds)
    assert ("context.reseed()" in launch.work()) != reseeds
    assert [result["details"]["together"] for result in launch.results()] == [together] * 3


def test_a_runs_output_reaches_the_log_whatever_the_last_did_to_its_streams(lab):
    log = Launch(lab, "litter", {"i": [0, 5, 1]}).work()
    assert [line for line in log.splitlines() if line.startswith("output")] == [f"output of {i}" for i in (0, 5, 1)]


def test_what_a_module_does_as_it_is_imported_holds_for_every_run_that_imports_it(lab):
    lab.write("setting.py", "import os\nos.environ['SETTING'] = 'on'")
    source = """
    import os
    def f(i):
        if i % 2:
            import setting
        return {"setting": os.environ.get("SETTING")}
    """
    lab.write("late.py", source)
    launch = Launch(lab, "late:f", {"i": [0, 1, 2, 3]})
    launch.work()
    assert [each["setting"] for each in launch.metrics()] == [None, "on", None, "on"]


def test_a_generator_that_a_library_loads_during_the_first_run_is_seeded(lab):
    source = """
    def f(i):
        import pandas
        return {"drawn": int(pandas.Series(range(100_000)).sample(1).iloc[0])}
    """
    lab.write("sampling.py", source)
    launch = Launch(lab, "sampling:f", {"i": [0, 1]})
    launch.work()
    generators = [np.random.RandomState(int(run_id[-8:], 16)) for run_id in launch.ids]
    assert launch.metrics() == [{"drawn": each.choice(100_000, 1, replace=False)[0]} for each in generators]


@pytest.mark.parametrize("loaded", ["import torch", ""], ids=["with the stage", "by a library in the first run"])
def test_torchs_switches_and_generator_do_not_reach_the_next_run(lab, loaded):
    source = """
    import os
    LOADED
    def f(i):
        torch = __import__("torch")
        found = [str(torch.get_default_dtype()), torch.is_grad_enabled(), torch.get_float32_matmul_precision()]
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        torch.set_float32_matmul_precision("medium")
        return {"found": found, "seed": torch.initial_seed(), "process": os.getpid()}
    """
    lab.write("switches.py", source.replace("LOADED", loaded))
    launch = Launch(lab, "switches:f", {"i": [0, 1]})
    launch.work()
    alike = {"found": ["torch.float32", True, "highest"], "process": launch.metrics()[0]["process"]}
    assert launch.metrics() == [alike | {"seed": int(run_id[-8:], 16)} for run_id in launch.ids]


@pytest.mark.parametrize("error", ["bug", "nan", "exit"])
def test_one_siblings_failure_leaves_the_others_clean_folders(lab, error):
    launch = Launch(lab, "Appends", {"i": [0, 1, 2]}, error=error)
    launch.work()
    assert launch.metrics() == [{"rows": ["row\n", "row\n"]}] * 2 + [None]
    assert launch.counts() == {"done": 2, "failed": 1}


def test_an_input_that_changes_is_refused_before_and_during_a_run(lab):
    for name in ("text-0", "text-1"):
        lab.write(name, name)
    launch = Launch(lab, "ReadsFile", {"i": [0, 1, 2, 3]})
    lab.hold(1)
    with launch.start() as worker:
        lab.started(1)
        lab.write("text-0", "changed")
        os.utime(lab.folder / "text-1", (1, 1))
        lab.release()
        worker.communicate()
    assert launch.metrics() == [{"text": "text-0"}, None, None, {"text": "text-1"}]
    assert "2" not in lab.calls()
    assert all("text-0 has changed since" in each["message"] for each in launch.survey().failed.values())


def purge(launch, *names):
    for name in names:
        [path] = launch.store.artifacts.glob(f"*/inner/{name}")
        path.unlink()


@pytest.mark.parametrize("lost", [("a", "b", "empty"), ("empty",)])
def test_a_purged_artifact_is_seen_and_computed_again(lab, lost):
    launch = Launch(lab, "CountsShards", {"i": [0, 1]})
    launch.work()
    waiting_in_the_queue = launch.batch()
    assert artifacts.purged(launch.store, launch.manifest) == []
    purge(launch, *lost)
    assert artifacts.purged(launch.store, launch.manifest) == launch.manifest.blocks[1].ids
    launch.work(waiting_in_the_queue)
    launch.finish()
    assert launch.metrics() == [{"shards": 3}] * 2
    assert lab.calls() == {"shards": 2, "0": 1, "1": 1}


def test_a_checkpoint_that_was_purged_is_not_offered(lab):
    launch = Launch(lab, "cells:Chain", {"i": [0]})
    attempts.end(launch.store, launch.ids[0], 1, attempts.ending("interrupted", "interrupted"))
    (launch.store.checkpoints(launch.ids[0], 1) / "emptied").mkdir(parents=True)
    launch.work()
    assert launch.results()[0]["details"] == {"resumed_at": 0}


def test_a_redo_of_an_upstream_run_costs_its_pending_readers_nothing(lab):
    launch = Launch(lab, "CountsShards", {"i": [0, 1, 2]}, resources={"retries": 0})
    launch.work()
    lab.hold(0)
    with launch.start() as worker:
        lab.started(0)
        cleanup.forget(launch.store, launch.manifest.blocks[1].ids[0])
        lab.release()
        worker.communicate()
    assert launch.counts() == {"pending": 4}
    launch.finish()
    assert [(each["metrics"], each["attempt"]) for each in launch.results()] == [({"shards": 3}, 1)] * 3


def test_a_result_has_its_predictions_device_and_earlier_attempts(lab):
    launch = Launch(lab, "Predicts", {"i": [0, 1]}, resources={"cpus": 2})
    lab.write("fail-once", "")
    launch.work(CUDA_VISIBLE_DEVICES="")
    first, second = launch.results()
    assert [(each["device"], each["precision"]) for each in (first, second)] == [("cpu", None), ("A100", "bf16")]
    spent = first["earlier"]
    assert (spent["attempts"], spent["cpu_seconds"], spent["gpu_seconds"]) == (1, 2 * spent["seconds"], 0)
    assert spent["seconds"] >= 0.05 and "earlier" not in second
    old = results.read_predictions(launch.store, first)
    assert old.startswith(b"\x00\xff")
    cleanup.forget(launch.store, first["id"])
    assert [path.read_bytes() for path in launch.store.set_aside.glob("*.bin")] == [old]
    launch.work()
    assert results.read_predictions(launch.store, launch.results()[0]) not in (old, None)
    assert results.read_predictions(launch.store, first) is None


def test_rank_zeros_predictions_are_kept_and_ranks_share_the_threads(lab):
    Launch(lab, "Predicts", {"i": [0]})
    lab.profile(backend="local", processes=2, cpus=4)
    lab.sentlm("run", "sweep", "--cluster", "profile")
    [result] = lab.records().values()
    assert next(lab.store.glob("predictions/*/*")).read_bytes().startswith(b"\x00\xff0")
    assert result["metrics"] == {"threads": ["2", "2"], "sets_vary": False}


class TestChildProcesses:
    def test_they_count_towards_the_limit(self, lab):
        launch = Launch(lab, "child_takes_memory", {"megabytes": [200]}, resources={"memory_gb": 0.15}, seconds=60)
        launch.work()
        assert [each["cause"] for each in launch.survey().failed.values()] == ["memory"]

    def test_they_count_towards_the_peak_of_their_own_run_only(self, lab):
        launch = Launch(lab, "child_takes_memory", {"megabytes": [120, 1]}, children=2, seconds=3)
        launch.work()
        large, small = (result["peak_memory_mb"] for result in launch.results())
        assert large > 240 and small < 120

    def test_what_forks_share_is_counted_once(self, lab):
        launch = Launch(lab, "forks_share_memory", {"i": [0]}, resources={"memory_gb": 0.3})
        launch.work()
        assert launch.counts() == {"done": 1}

    def test_none_outlives_its_run_however_that_ends(self, lab):
        launch = Launch(lab, "leaves_a_daemon", {"then": ["return", "crash", "next", "killed"]})
        lab.hold("killed")
        with launch.start() as worker:
            lab.started("killed")
            worker.kill()
        assert launch.metrics() == [{"alive": []}, None, {"alive": []}, None]
        daemon = (lab.folder / "daemon-killed").read_text().strip()
        wait_for(lambda: not os.path.exists(f"/proc/{daemon}"), 30)


def test_a_run_that_hangs_ends_at_its_own_limit_and_shows_where(lab):
    launch = Launch(lab, "cells:plain", {"i": [0]}, resources={"run_minutes": 0.03})
    lab.hold(0)
    log = launch.work()
    state = launch.survey()
    assert [each.record["cause"] for each in state.histories[launch.ids[0]]] == ["run_time"] * 2
    assert "run_minutes" in state.failed[launch.ids[0]]["message"]
    assert "most recent call first" in log
