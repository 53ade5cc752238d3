"""The store on a slow disk that several people share, and a local launch that is cut short."""

import errno
import os
import random
import resource
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import orjson
import pytest

from sentlm.api import removal
from sentlm.cluster.launch import state_of
from sentlm.sweep.store import attempts, result_index, results
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic
from tests.lab import Lab
from tests.sweep.workers import Launch

RUNS = 250


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Finished, and large enough to have an index."""
    launch = Launch(Lab(tmp_path_factory.mktemp("index")), "cells:nothing", {"i": list(range(RUNS))})
    launch.work()
    return launch


class TestIndex:
    @pytest.fixture
    def opened(self, monkeypatch):
        """The ids of the results that were opened."""
        ids, real = [], os.open

        def counted(path, *arguments, **options):
            if "/results/" in str(path) and str(path).endswith(".json"):
                ids.append(os.path.basename(path)[:-5])
            return real(path, *arguments, **options)

        monkeypatch.setattr(os, "open", counted)
        return ids

    def test_no_result_is_opened_not_even_the_first_time(self, launch, opened):
        assert launch.counts() == launch.counts() == {"done": RUNS}
        assert opened == []
        assert os.listdir(launch.store.index("sweep")) == ["all.json"]

    def test_it_agrees_with_the_files_whatever_is_done_to_them_and_to_it(self, launch, tmp_path):
        chance, store = random.Random(0), launch.store
        whole = {run_id: results.read(store, run_id) for run_id in launch.ids[:8]}
        for step in range(40):
            run_id = chance.choice(list(whole))
            match chance.choice(["remove", "write", "write", "delete the index", "damage the index"]):
                case "remove" if os.path.exists(store.result(run_id)):
                    os.rename(store.result(run_id), tmp_path / str(step))
                case "write":  # as by hand, or by an import
                    if os.path.exists(store.result(run_id)):
                        os.rename(store.result(run_id), tmp_path / str(step))
                    atomic.create_json(store.result(run_id), whole[run_id] | {"seconds": step})
                case "delete the index":
                    shutil.rmtree(store.index("sweep"), ignore_errors=True)
                case "damage the index":
                    atomic.write(store.index("sweep") / "all.json", chance.choice([b"[1", b"[]", b'{"ids": 3}']))
            on_disk = {each: result["seconds"] for each, result in results.scan(store, launch.ids)}
            assert {each: done.seconds for each, done in launch.survey().done.items()} == on_disk
        for run_id, result in whole.items():
            atomic.write_json(store.result(run_id), result)

    def test_resume_still_opens_the_files(self, launch):
        assert launch.counts() == {"done": RUNS}
        os.truncate(launch.store.result(launch.ids[-1]), 50)
        result_index.check_files(launch.store, launch.manifest)
        assert launch.counts() == {"done": RUNS - 1, "pending": 1}
        launch.work()
        os.truncate(launch.store.result(launch.ids[-2]), 50)
        launch.lab.sentlm("resume", "sweep")
        assert all(launch.results())


@pytest.mark.parametrize(
    "call", ["listdir", "scandir", "open", "readlink", "stat", "link", "replace", "fsync", "symlink"]
)
def test_an_error_that_passes_changes_nothing(lab, monkeypatch, call):
    launch = Launch(lab, "cells:nothing", {"i": [0, 1, 2]})
    store, real, calls = launch.store, getattr(os, call), Counter()
    done, running, failed = launch.ids
    result = dict.fromkeys(results.Result.__required_keys__, 0) | {"format": 1, "id": done, "metrics": {}}

    def every_other_call_fails(*arguments, **options):
        if call == "fsync" or str(store.root) in str(arguments):
            calls[call] += 1
            if calls[call] % 2:
                raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return real(*arguments, **options)

    for folder in {
        os.path.dirname(path) for path in (store.result(done), store.attempt(running, 1), store.attempt(failed, 1))
    }:
        os.makedirs(folder)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(os, call, every_other_call_fails)
    assert not atomic.exists(store.result(done))
    assert atomic.create_json(store.result(done), result)
    assert attempts.claim(store, running, 1, Owner.me())
    attempts.end(store, failed, 1, attempts.ending("exception", "a bug"))
    state = state_of(store, launch.manifest)
    assert (list(state.done), list(state.running), list(state.failed)) == ([done], [running], [failed])
    assert calls[call] >= 2


def test_a_shared_store_survives_one_users_umask(lab):
    lab.store.mkdir()
    lab.store.chmod(0o2770)
    reads = {"stage": "cells:Reader", "grid": {"i": [0]}}
    lab.write("sweep.yaml", {"experiments": {"reads": reads, "saves": {"stage": "cells:Chain", "grid": {"i": [7]}}}})
    lab.hold(7)
    with lab.start("run", "sweep", "--workers", 2, umask=0o077) as pool:
        lab.waiting(7)
        lab.started(0)
        pool.send_signal(signal.SIGINT)
        pool.communicate()
    assert list(lab.store.glob("scratch/*/1.checkpoints/state"))
    for path in lab.store.rglob("*"):
        if "__pycache__" not in path.parts and not path.is_symlink():
            assert stat.S_IMODE(path.stat().st_mode) == (0o2770 if path.is_dir() else 0o660), path
    assert stat.S_IMODE((lab.folder / "calls").stat().st_mode) == 0o600


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_local_launch_saves_on_a_signal(lab, number):
    lab.sweep("Chain", 1)
    lab.hold(0)
    with lab.start("run", "sweep", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as pool:
        lab.waiting(0)
        pool.send_signal(number)
        assert "sentlm resume sweep" in pool.communicate()[1]
    assert pool.returncode == 128 + number
    assert [path.read_text().split()[0] for path in lab.store.glob("scratch/*/1.checkpoints/state")] == ["10"]


@pytest.mark.parametrize("folder", ["attempts", "results"])
def test_workers_that_cannot_write_are_not_started_for_ever(lab, folder):
    lab.sweep("plain", 40)
    lab.write(f"store/{folder}", "a file where a folder belongs, which stops root too")
    said = lab.sentlm("run", "sweep", "--workers", 2, status=2, timeout=200).stderr
    assert "Not a directory" in said and f"store/{folder}" in said
    assert len(list(lab.store.glob("logs/*"))) <= 5


def test_clean_removes_stray_temporary_files_but_none_that_may_be_in_use(tmp_path):
    store = Store(tmp_path)
    hidden = [atomic.aside(store.result("ab")), atomic.aside(store.artifact("cd")) + "/half"]
    strays = [*hidden, f"{store.result('ab')}.0123456789ab.tmp", atomic.aside(tmp_path / "data" / "old")]
    kept = [atomic.aside(tmp_path / "data" / "downloading"), tmp_path / "data" / "mine.tmp", store.result("ab")]
    for path in (*strays, *kept):
        atomic.write(path, b"x")
    for path in (strays[0], strays[3], kept[1]):
        os.utime(path, (1, 1))

    def left_after_clean():
        removal.delete(store, removal.leftovers(store, finished=False), finished=False)
        return {str(path) for path in tmp_path.rglob("*") if path.is_file()}

    attempts.claim(store, "ef", 1, Owner.me())
    assert left_after_clean() == {str(path) for path in (*strays[1:3], *kept)}
    attempts.clear(store, "ef", 1)
    assert left_after_clean() == set(map(str, kept))


def test_a_work_list_holds_what_the_manifest_says(lab):
    grid = [{"a": [1, 2], "b": ["x", "y"]}, {"a": [3], "c": [None, 0.5]}]
    launch = Launch(lab, "cells:echo", grid, fixed=True)
    ids = random.Random(0).sample(launch.ids, 5)
    launch.batch(ids)
    launch.queue.refresh()
    work, outline = launch.queue.work, launch.queue.outline()
    found = [(run.id, run.params) for unit in range(len(work)) for run in work.unit(unit, outline)]
    assert found == [(each, launch.manifest.blocks[0].params_of(launch.ids.index(each))) for each in ids]


def test_a_file_too_large_for_the_memory_limit_is_an_error_and_not_a_crash(tmp_path):
    (tmp_path / "large.json").write_bytes(orjson.dumps([f"{number:016x}" for number in range(1_500_000)]))
    script = "from sentlm.utils import atomic\ntry: print(len(atomic.read_json('large.json')))\n"
    script += "except MemoryError: print('no room')"
    said = set()
    for megabytes in (120, 420):
        limit = partial(resource.setrlimit, resource.RLIMIT_AS, (megabytes << 20,) * 2)
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, preexec_fn=limit, capture_output=True)
        said.add((done.returncode, done.stdout.strip()))
    assert said == {(0, b"no room"), (0, b"1500000")}
