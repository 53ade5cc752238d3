"""Scores as scripts give them, and the progress and the curves that they report."""

import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.sweep.script import rows, scores
from sentlm.sweep.script.progress import ProgressFile
from tests.support import wait_for

BEST = {"metric": "dev_f1", "mode": "max"}
DENSE = "epoch,dev_f1,test_f1\n1,70,60\n2,80,61\n3,75,62\n"
SPARSE = "epoch,step,train_loss,dev_f1,test_f1\n0,5,0.9,,\n0,9,,80,\n1,15,0.5,,\n1,19,,75,\n2,20,,,62\n"
"""As Lightning's CSVLogger writes."""


@pytest.mark.parametrize(
    ("content", "best_by", "expected"),
    [
        (DENSE, None, {"epoch": 3, "dev_f1": 75, "test_f1": 62}),
        (DENSE, BEST, {"epoch": 2, "dev_f1": 80, "test_f1": 61}),
        (DENSE, BEST | {"mode": "min"}, {"epoch": 1, "dev_f1": 70, "test_f1": 60}),
        ("\ufeff" + DENSE.replace(",", "\t").replace("\n", "\r\n"), BEST, {"epoch": 2, "dev_f1": 80, "test_f1": 61}),
        (DENSE + "epoch,dev_f1,test_f1\n4,nan,1\n", BEST, {"epoch": 2, "dev_f1": 80, "test_f1": 61}),
        (DENSE + "4,,63\n", None, {"epoch": 4, "test_f1": 63}),
        ("epoch,dev_f1,test_f1\n1,80,\n2,70,62\n", BEST, {"epoch": 1, "dev_f1": 80}),
        (SPARSE, None, {"epoch": 1, "step": 19, "dev_f1": 75, "train_loss": 0.5, "test_f1": 62}),
        (SPARSE, BEST, {"epoch": 0, "step": 9, "dev_f1": 80, "test_f1": 62}),
        ('{"test_f1": 1}\n{"dev_f1": 9}\n{"test_f1": 2}\n{"dev_f1": 8}\n', BEST, {"dev_f1": 9, "test_f1": 1}),
        ('{"dev": {"f1": 9}}\n{"dev": {"f1": 8}}\n', BEST | {"metric": "dev.f1"}, {"dev.f1": 9}),
        ('[{"dev_f1": 9}, {"dev_f1": 8}]', None, {"dev_f1": 8}),
    ],
)
def test_the_row_that_counts(tmp_path, content, best_by, expected):
    (tmp_path / "log").write_text(content)
    assert rows.chosen(scores.rows_in_file(tmp_path / "log"), best_by) == expected


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 99)), min_size=2, max_size=9), st.booleans())
def test_the_test_score_is_that_of_the_first_best_epoch_however_rows_are_divided(epochs, is_divided):
    log = []
    for epoch, (dev, test) in enumerate(epochs):
        parts = [{"epoch": epoch, "dev_f1": dev}, {"epoch": epoch, "test_f1": test}]
        log += parts if is_divided else [parts[0] | parts[1]]
    best = [dev for dev, _ in epochs].index(max(dev for dev, _ in epochs))
    assert rows.chosen(log, BEST) == {"epoch": best, "dev_f1": epochs[best][0], "test_f1": epochs[best][1]}


@pytest.mark.parametrize(
    ("content", "said"),
    [("", "no named"), ("0.83\n", "no named"), ("a,b\nx,y\n", "no named"), ('{"a": 1}\n{"a": \n', "line 2")],
)
def test_a_file_without_scores_is_refused(tmp_path, content, said):
    (tmp_path / "log").write_text(content)
    with pytest.raises(scores.BadScores) as caught:
        scores.rows_in_file(tmp_path / "log")
    assert said in f"{caught.value.what} {caught.value}"


def test_progress_waits_for_whole_lines_and_passes_over_bad_ones(tmp_path):
    told = []
    progress = ProgressFile(tmp_path / "progress", lambda *steps: told.append(steps))
    progress.read_on()
    with progress.path.open("a", buffering=1) as stream:
        for text in ['{"step": 1}\n', '2/10\nwords\n{"step": 3, "dev_f1"', ': 0.5}\n{"step": 3, "dev_f1": 0.6}\n']:
            stream.write(text)
            stream.flush()
            progress.read_on()
    assert told == [(1, 0), (2, 10), (3, 10)]
    assert rows.curves(progress.rows) == {"dev_f1": {"3": 0.6}}


PRINTS = """
import sys
for epoch, dev in enumerate([70, 80.5, 75], 1):
    print(f"\\r50%|##  |\\repoch {epoch}: F1 \\x1b[1m{dev}\\x1b[0m, test {dev - 9}.", file=sys.stderr)
"""


def test_scores_in_the_output_and_an_edit_to_what_is_printed(project):
    project.write("prints.py", PRINTS)
    command = {"command": ["python", "-S", "prints.py"], "select": {"metric": "dev_f1"}}
    experiments = {
        "last": command | {"metrics_pattern": {"dev_f1": r"F1 (\S+)", "test_f1": r"test (\S+)"}},
        "best": command | {"metrics_pattern": r"F1 (?P<dev_f1>\S+) test (?P<test_f1>\S+)", "metrics_row": "best"},
        "absent": command | {"metrics_pattern": {"dev_f1": r"F2 (\S+)"}},
        "words": command | {"metrics_pattern": {"dev_f1": r"(epoch)"}},
    }
    project.write("sweep.yaml", {"experiments": experiments})
    project.sentlm("run", "sweep", "--workers", 1, status=1)
    found = sorted(tuple(record["metrics"].values()) for record in project.records().values())
    assert found == [(75, 66), (80.5, 71.5)]
    status = project.status("sweep")
    summaries = {failure["summary"] for failure in status["failures"]}
    assert summaries == {"prints.py printed no dev_f1", "prints.py printed a dev_f1 that is no number"}
    project.write("prints.py", PRINTS.replace("dev - 9", "dev - 8"))
    assert project.status("sweep")["stale"] == 2


FIXED = """
import json, os, pathlib, sys, time
import helper
size, meeting = int(sys.argv[1]), pathlib.Path(sys.argv[2])
value = size * helper.FACTOR + int(open("../data/offset.txt").read()) + int(open("out/base.txt").read())
assert not os.path.exists("out/results.json")
json.dump({"test_f1": value}, open("out/results.json", "w"))
open("model.bin", "w").write(str(size))
(meeting / str(size)).touch()
while len(os.listdir(meeting)) < 2:
    time.sleep(0.05)
"""


def test_runs_side_by_side_each_have_their_own_file_of_a_fixed_name(project, tmp_path_factory):
    project.write("code/pkg/fixed.py", FIXED)
    project.write("code/helper.py", "FACTOR = 10")
    project.write("data/offset.txt", "1")
    project.write("code/out/base.txt", "100")
    by_hand = project.write("code/out/results.json", '{"test_f1": -1}')
    command = ["python", "-m", "pkg.fixed", "{size}", str(tmp_path_factory.mktemp("meeting"))]
    experiment = {"command": command, "metrics_file": "out/results.json", "grid": {"size": [1, 2]}}
    project.write("code/sweep.yaml", {"experiments": {"e": experiment}})
    project.sentlm("run", "code/sweep.yaml", "--workers", 2)
    for run_id, record in project.records().items():
        size = record["params"]["size"]
        assert record["metrics"] == {"test_f1": 101 + 10 * size}
        assert (project.store / "artifacts" / run_id / "model.bin").read_text() == str(size)
    assert by_hand.read_text() == '{"test_f1": -1}'
    assert project.status("code/sweep.yaml")["done"] == 2
    project.write("data/offset.txt", "22")
    assert project.status("code/sweep.yaml")["stale"] == 2


def test_a_fixed_file_outside_the_runs_own_folder_is_never_read_and_its_code_is_frozen(project):
    edited = "import os, pathlib\nown = pathlib.Path(__file__).resolve()\nos.system(f'echo raise KeyError > {own}')\n"
    project.write("beside.py", edited + "own.with_name('r.json').write_text('{\"f1\": 1}')")
    experiment = {"command": ["python", "beside.py", "{i}"], "metrics_file": "r.json", "grid": {"i": [1, 2]}}
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    done = project.sentlm("run", "sweep", "--workers", 1, status=1)
    assert "wrote its metrics where all runs would" in done.stdout + done.stderr
    assert "KeyError" not in done.stdout + done.stderr
    assert not project.records()


RESUMES = """
import json, os, pathlib, sys, time
saved, progress = pathlib.Path(sys.argv[1], "epoch"), sys.argv[2]
for epoch, dev in list(enumerate([70, 90, 80, 75], 1))[int(saved.read_text()) if saved.exists() else 0 :]:
    print("printed", dev + 1)
    print(json.dumps({"epoch": epoch, "dev_f1": dev, "test_f1": dev - 5}), file=open("log.jsonl", "a"), flush=True)
    print(json.dumps({"step": epoch * 10, "total": 40, "dev_f1": dev}), file=open(progress, "a"), flush=True)
    saved.write_text(str(epoch))
    if epoch == 2:
        time.sleep(600)
"""


def test_progress_shows_while_it_runs_and_rows_from_before_a_stop_still_count(project):
    project.write("resumes.py", RESUMES)
    experiment = {
        "command": ["python", "resumes.py", "{checkpoints}", "{progress}"],
        "metrics_file": "log.jsonl",
        "metrics_pattern": {"shown": r"printed (\d+)"},
        "metrics_row": "best",
        "select": {"metric": "dev_f1"},
    }
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    with project.start("run", "sweep") as running:
        try:
            wait_for(lambda: b"[20,40]" in map(Path.read_bytes, project.store.glob("scratch/*/progress.json")))
            assert "at step 20 of 40" in project.sentlm("status", "sweep").stdout
        finally:
            running.send_signal(signal.SIGINT)
        assert running.wait(120) == 130
    project.sentlm("resume", "sweep")
    [record] = project.records().values()
    assert record["metrics"] == {"shown": 76, "epoch": 2, "dev_f1": 90, "test_f1": 85}
    assert record["details"]["curves"]["shown"] == [71, 91, 81, 76]
    project.sentlm("report", "sweep", "--tables-only", "--out", "report")
    [table] = project.folder.glob("report/**/*curves_e.csv")
    lines = [line.split(",") for line in table.read_text().splitlines()]
    step, value = lines[0].index("step"), lines[0].index("mean")
    assert [(int(line[step]), float(line[value])) for line in lines[1:]] == [(10, 70), (20, 90), (30, 80), (40, 75)]
