"""An existing script as an experiment's `command`, and code that is frozen."""

import json
import os
import signal
import zipfile

import pytest

from sentlm.errors import InputError
from tests.support import wait_for

TRAIN = """
import json, os, pathlib, sys, time
import helper

out, tag, *rest = sys.argv[1:]
pathlib.Path(f"started-{os.getpid()}").touch()
while os.path.exists("hold"):
    time.sleep(0.05)
beside = pathlib.Path(__file__).with_name("beside.txt").read_text()
json.dump({"dev": {"f1": %d * helper.FACTOR}, "tag": tag, "rest": rest, "beside": beside}, open(out, "w"))
"""
COMMAND = ["python", "train.py", "{metrics}", "--tag={tag}"]


@pytest.fixture
def scripted(project):
    project.write("train.py", TRAIN % 1)
    project.write("helper.py", "FACTOR = 2")
    project.write("beside.txt", "near")

    def sweep(**experiment):
        return {"experiments": {"e": {"command": COMMAND, "grid": {"tag": ["a"]}} | experiment}}

    return sweep


def metrics(project):
    return [each["metrics"] for each in sorted(project.records().values(), key=lambda each: each["metrics"]["tag"])]


def test_parameters_arrive_as_text_and_no_shell_reads_them(project, scripted):
    project.write(
        "sweep.yaml",
        """
        experiments:
          e:
            command: [python, train.py, {metrics}, "--tag={tag}", 1.10, True, "{{x}}", "{opt.lr}", "{sizes:json}",
              '{"a": 1}']
            grid: {tag: ["$(touch gotcha); {metrics} 'é", 010, no]}
            params: {opt.lr: 1e-5, sizes: [1, 2]}
        """,
    )
    project.sentlm("run", "sweep", "--workers", 1)
    found = metrics(project)
    assert [each["tag"] for each in found] == ["--tag=$(touch gotcha); {metrics} 'é", "--tag=010", "--tag=no"]
    assert found[0]["rest"] == ["1.10", "True", "{x}", "1e-5", "[1, 2]", '{"a": 1}']
    assert (found[0]["dev"], found[0]["beside"]) == ({"f1": 2}, "near")
    assert not (project.folder / "gotcha").exists()


def test_an_edit_during_a_sweep_does_not_reach_its_runs(project, scripted):
    project.write("sweep.yaml", scripted(grid={"tag": ["a", "b"]}))
    hold = project.write("hold", "")
    with project.start("run", "sweep", "--workers", 1) as running:
        wait_for(lambda: list(project.folder.glob("started-*")))
        project.write("train.py", TRAIN % 10)
        project.write("helper.py", "FACTOR = 3")
        hold.unlink()
        assert running.wait(120) == 1
        assert "2 results are stale" in running.stderr.read()
    assert [each["dev"]["f1"] for each in metrics(project)] == [2, 2]
    project.sentlm("run", "sweep", "experiments.e.grid.tag=[a,b,c]")
    assert [each["metrics"]["dev"]["f1"] for each in project.results("sweep")] == [30, 30, 30]


def test_a_result_made_after_a_listed_file_changed_counts_for_neither_content(project):
    project.write("settings.txt", "1")
    work = "import os\ndef work(i):\n    os.system('echo >> settings.txt' * (i == 1))\n    return {}"
    project.write("wrapper.py", work)
    experiment = {"stage": "wrapper:work", "grid": {"i": [0, 1, 2]}, "files": ["*.txt"]}
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    assert "What changed: settings.txt" in project.sentlm("run", "sweep", "--workers", 1, status=1).stderr
    assert project.results("sweep") == []
    project.write("settings.txt", "1")
    assert [each["params"] for each in project.results("sweep")] == [{"i": 0}]


def test_a_module_that_is_imported_late_is_never_taken_from_the_live_folder(project):
    late = "import os, time\ndef work(i):\n    open('started', 'w')\n"
    late += "    while not os.path.exists('go'): time.sleep(0.05)\n"
    project.write("early.py", late + "    import late\n    return {'value': late.VALUE}")
    project.write("late.py", "VALUE = 'frozen'")
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "early:work", "grid": {"i": [0]}}}})
    with project.start("run", "sweep") as running:
        wait_for((project.folder / "started").exists)
        project.write("late.py", "VALUE = 'live'")
        project.write("go", "")
        running.wait(120)
    assert [each["metrics"] for each in project.records().values()] == [{"value": "frozen"}]


ENDINGS = """
import os, sys
how, out = sys.argv[1:]
print("the last words")
if how == "raises": raise KeyError("column")
if how == "gpu": raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
if how == "segfault": os.kill(os.getpid(), 11)
if how != "silent": open(out, "w").write({"broken": "{", "list": "[1]", "nan": '{"loss": NaN}'}[how])
"""


def test_each_way_to_fail_has_its_cause_and_the_end_of_the_output(project):
    project.write("end.py", ENDINGS)
    ways = ["raises", "gpu", "segfault", "silent", "broken", "list", "nan"]
    project.write(
        "sweep.yaml",
        {"experiments": {"e": {"command": ["python", "end.py", "{how}", "{metrics}"], "grid": {"how": ways}}}},
    )
    project.sentlm("run", "sweep", "--workers", 1, status=1)
    failures = {each["shared"]["how"][0]: each for each in project.status("sweep")["failures"]}
    causes = {how: each["cause"] for how, each in failures.items()}
    assert causes == dict.fromkeys(ways[:-1], "exception") | {"gpu": "cuda_memory", "segfault": "crash"}
    assert failures["raises"]["message"].startswith("KeyError: 'column'")
    assert failures["silent"]["summary"] == "end.py wrote no metrics"
    assert all("the last words" in each["message"] for each in failures.values())
    assert "the last words" in project.sentlm("logs", "sweep", "how=nan").stdout
    assert [each["metrics"] for each in project.records().values()] == [{"loss": None}]


SAVER = """
import json, pathlib, signal, sys, time
folder = pathlib.Path(sys.argv[1])
def stop(*_):
    time.sleep(0.5)
    (folder / "saved").write_text(str(folder))
    (folder / "all.json").write_text('{"half": true}')
    sys.exit(0)
if (folder / "saved").exists():
    (folder / "all.json").write_text(json.dumps({"same_folder": (folder / "saved").read_text() == str(folder)}))
else:
    signal.signal(signal.SIGTERM, stop)
    open("started", "w")
    time.sleep(600)
"""


def test_a_stopped_script_saves_and_its_half_done_metrics_do_not_count(project):
    project.write("saver.py", SAVER)
    project.write("wrap.sh", '#!/bin/sh\npython3 saver.py "$1"\nexit $?\n').chmod(0o755)
    experiment = {"command": ["./wrap.sh", "{checkpoints}"], "metrics_file": "{checkpoints}/all.json"}
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    with project.start("run", "sweep") as running:
        wait_for((project.folder / "started").exists)
        running.send_signal(signal.SIGINT)
        assert running.wait(120) == 130
    assert not project.records()
    [attempt] = project.store.glob("attempts/*/*")
    assert json.loads(attempt.read_text())["progressed"]
    project.sentlm("resume", "sweep")
    assert [each["metrics"] for each in project.records().values()] == [{"same_folder": True}]


def test_the_key_is_the_command_its_parameters_and_its_version(plan, project, scripted):
    [first] = plan(scripted()).runs
    project.write("train.py", "# edited")
    [edited] = plan(scripted(files=["beside.txt"], resources={"cpus": 2})).runs
    assert (edited[:8] == first[:8], edited[8:] == first[8:]) == (False, True)
    others = [
        scripted(version=2),
        scripted(command=[*COMMAND, "-v"]),
        scripted(grid={"tag": ["b"]}),
        scripted(repeats=1, own_seed=True),
    ]
    assert len({first[8:], *(run_id[8:] for each in others for run_id in plan(each).runs)}) == 5


@pytest.mark.parametrize(
    ("experiment", "said"),
    [
        ({"command": [*COMMAND, "{tga}"]}, "e.command: unknown placeholder 'tga'. Did you mean 'tag'"),
        ({"command": [*COMMAND, "{seed}"]}, "Set `repeats`"),
        ({"command": ["python", "trian.py", *COMMAND[2:]]}, "no script .* Did you mean 'train.py'"),
        ({"command": ["pyhton", *COMMAND[1:]]}, "no program 'pyhton'"),
        ({"command": ["python train.py", *COMMAND[2:]]}, "an item of the list"),
        ({"command": " ".join(COMMAND)}, "a list of arguments"),
        ({"command": COMMAND[:3]}, "grid.tag: the command has no {tag}"),
        ({"command": ["python", "train.py", "{tag}"]}, "Pass it {metrics}"),
        ({"metrics_file": "../out.json"}, "overwrite each other's"),
        ({"params": {"metrics": 1}}, "another name"),
        ({"files": ["absent.yaml"]}, "e.files: there is no file"),
        ({"stage": "cells:work"}, "Keep one of the two"),
    ],
)
def test_what_is_refused_when_planning(plan, scripted, experiment, said):
    with pytest.raises(InputError, match=said):
        plan(scripted(**experiment))


@pytest.mark.parametrize("folder", ["modules/lib/site-packages", "target"])
def test_a_library_on_pythonpath_is_not_frozen(project, folder):
    project.write(f"{folder}/library/__init__.py", "VALUE = 1")
    project.write("target/library-1.0.dist-info/RECORD", "library/__init__.py,,\n")
    project.write("target/helper.py", "VALUE = 2")
    project.write("mine.py", "import helper, library\ndef work():\n    return {'sum': helper.VALUE + library.VALUE}")
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "mine:work"}}})
    project.env["PYTHONPATH"] = f"{project.folder / folder}:{project.folder / 'target'}"
    project.sentlm("run", "sweep", "--workers", 1)
    assert [each["metrics"] for each in project.records().values()] == [{"sum": 3}]
    with zipfile.ZipFile(next(project.store.glob("code/*/sentlm.zip"))) as frozen:
        names = [os.path.basename(name) for name in frozen.namelist() if name.startswith("files/")]
    assert sorted(names) == ["helper.py", "mine.py"]
