"""Scripts that are loud, are killed inside a shell, leave helpers or only write logs, and sweeps past a limit."""

import errno
import json
import os
import signal

import pytest

from sentlm.cluster import advice, launch
from sentlm.errors import InputError
from sentlm.runtime import ProgramFailed
from sentlm.sweep.plan import listed_files, sweep_file
from sentlm.sweep.state.claims import with_progress
from sentlm.sweep.store import launches, logs
from sentlm.sweep.store.attempts import ending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.failures import from_exception
from sentlm.utils import atomic
from tests.lab import Lab
from tests.support import wait_for

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def scripted(lab, source, **more):
    lab.write("train.py", source)
    command = ["python", "train.py", "{checkpoints}", "{metrics}"]
    lab.write("sweep.yaml", {"experiments": {"e": {"command": command, **more}}})


@pytest.mark.parametrize(
    ("lines", "status", "cause"),
    [
        (["warning: CUDA out of memory, halving the batch", "Traceback:", "KeyError: 'f1'"], 1, "exception"),
        ([OOM, "During handling of the above exception, another exception occurred:", "KeyError: 1"], 1, "exception"),
        ([OOM, "The above exception was the direct cause of the following exception:", "ValueError"], 1, "cuda_memory"),
        (["KeyError: 'retried'", OOM], 1, "cuda_memory"),
        ([f"[rank0]: {OOM}", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"], 1, "cuda_memory"),
        ([f"[rank0]: {OOM}", "[rank1]: RuntimeError: [gloo] Connection closed by peer"], 1, "cuda_memory"),
        (["what(): CUDA out of memory", "frame 1"], 134, "cuda_memory"),
        (["ChildFailedError:", "  exitcode  : -9 (pid: 7)"], 1, "memory"),
        (["run.sh: line 3: 12 Killed"], 137, "memory"),
        (["run.sh: line 3: 12 Segmentation fault"], 139, "crash"),
        (["usage"], 130, "exception"),
    ],
)
def test_a_programs_failure_is_judged_by_its_last_error_and_its_status(lines, status, cause):
    message = "\n".join([lines[-1], "The end of its output:", *lines])
    assert from_exception(ProgramFailed("it failed", message, status))["cause"] == cause


def test_a_loud_run_is_capped_and_a_loop_of_links_does_no_harm(lab):
    source = """
    import os, sys
    print("the first words")
    for _ in range(400): print("the same again " * 2000)
    print("the last words")
    if os.path.exists("fail"): sys.exit(1)
    open(sys.argv[2], "w").write('{"x": 1}')
    """
    scripted(lab, source)
    lab.write("fail", "")
    lab.sentlm("run", "sweep", status=1)
    [log] = lab.store.glob("logs/*")
    assert log.stat().st_size < logs.MAX_OUTPUT + 200_000
    output = lab.sentlm("logs", "sweep").stdout
    assert all(words in output for words in ("the first words", "characters are left out", "the last words"))
    (lab.folder / "fail").unlink()
    [saves] = lab.store.glob("scratch/*/program")
    (saves / "loop").symlink_to("loop")
    lab.sentlm("resume", "sweep")


def test_a_functions_subprocess_is_capped_too_and_each_run_has_its_own_allowance(lab):
    source = """
    import subprocess
    def work(i):
        subprocess.run(f"echo first of {i}; yes | head -c 9000000; printf 'last of {i}'", shell=True)
        return {}
    """
    lab.write("loud.py", source)
    lab.write("sweep.yaml", {"experiments": {"e": {"stage": "loud:work", "grid": {"i": [0, 1]}}}})
    lab.sentlm("run", "sweep", "--workers", 1)
    [log] = lab.store.glob("logs/*")
    assert 2 * logs.MAX_OUTPUT < log.stat().st_size < 2 * (logs.MAX_OUTPUT + 200_000)
    for i in (0, 1):
        output = lab.sentlm("logs", "sweep", f"i={i}").stdout
        assert f"last of {i}" in output and f"of {1 - i}" not in output


def test_a_script_that_only_wrote_logs_has_not_saved_and_its_helper_is_not_waited_for(lab):
    source = """
    import os, subprocess, sys, time
    os.mkdir(sys.argv[1] + "/runs")
    for name in ("train.log", "log.txt", "runs/events.out.tfevents.1"):
        open(f"{sys.argv[1]}/{name}", "w").write("from step 0")
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    open("started", "w").close()
    time.sleep(600)
    """
    scripted(lab, source)
    with lab.start("run", "sweep") as running:
        wait_for((lab.folder / "started").exists)
        running.send_signal(signal.SIGINT)
        running.communicate()
    [attempt] = lab.store.glob("attempts/*/*")
    record = json.loads(attempt.read_text())
    assert not record.get("progressed")
    assert record["seconds"] < 120, "it was killed only when its time for saving had run out"


def test_a_save_without_steps_at_the_time_limit_keeps_its_cause(tmp_path):
    store = Store(tmp_path)
    atomic.write(store.checkpoints("a", 1) / "saved", b"")
    assert with_progress(store, "a", 1, ending("time", "")).items() >= {"cause": "time", "progressed": True}.items()
    assert with_progress(store, "a", 1, ending("time", "", steps=3))["cause"] == "interrupted"


def test_clean_finished_deletes_the_checkpoints_of_failed_runs(lab):
    scripted(lab, "import sys; open(sys.argv[1] + '/model.bin', 'w').write('x'); sys.exit(1)")
    lab.sentlm("run", "sweep", status=1)
    assert "--finished may find more" in lab.sentlm("clean", "--yes").stdout
    assert "checkpoints of a failed run" in lab.sentlm("clean", "--finished", "--yes").stdout
    assert not list(lab.store.glob("scratch/*"))
    assert lab.status("sweep")["failed"] == 1


def test_a_full_disk_is_named_and_does_not_hinder_cancelling(tmp_path, monkeypatch):
    store = Store(tmp_path)
    manifest = launches.save(store, Manifest(sweep="s", blocks=[]))

    def no_room(descriptor):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setattr(os, "fsync", no_room)
    assert any("is full" in text for text in advice.about_unfinished("s", store, launch.status_of(store, manifest)))
    launch.cancel(store, manifest)
    assert launches.cancelled(store, manifest)


def test_an_import_is_found_beside_its_sweep_file(lab):
    lab.sweep("plain", 2)
    lab.sentlm("run", "sweep")
    lab.sentlm("export", "sweep")
    lab.sentlm("import", "sweep.zip", "--store", "other")
    assert lab.sentlm("results", "sweep", "--store", "other").stdout == lab.sentlm("results", "sweep").stdout


def test_a_pattern_is_refused_before_all_its_matches_are_found(tmp_path, monkeypatch):
    for name in "abcdef":
        atomic.write(tmp_path / "code" / name / "file", b"x")
    monkeypatch.setattr(listed_files, "MAX_FILES", 2)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    with pytest.raises(InputError, match="more than 2 files"):
        listed_files.listed_files(["code/**"], tmp_path)
    assert len(listed) <= 5


@pytest.mark.parametrize("form", [["${vars.NAME}"] * 10, "${vars.NAME}" * 10, ["${..NAME}"] * 10])
def test_references_that_multiply_are_refused_before_they_are_filled_in(lab, form):
    variables = {"v0": "word"}
    for level in range(1, 12):
        variables[f"v{level}"] = json.loads(json.dumps(form).replace("NAME", f"v{level - 1}"))
    path = lab.write("sweep.yaml", {"vars": variables, "experiments": {"e": {"stage": "cells:plain"}}})
    with pytest.raises(InputError, match=r"sweep\.yaml:\d+: vars\.v6.* more than 1,000,000 values"):
        sweep_file.load(str(path))
