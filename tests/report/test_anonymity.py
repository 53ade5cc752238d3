"""An archive and a report do not say who made them or where. `trace` on the store does."""

import re
import socket
import zipfile
from dataclasses import replace

import orjson
import pytest

from sentlm.api import reporting
from sentlm.report.results.anonymity import Anonymiser
from sentlm.sweep.store import launches
from tests.report.planted import record
from tests.support import Project

COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"
REVISION = "86b5e0934494bd15c9632b12f734a8a67f723594"
DATA = ["/home/jdoe/v1/train.csv", "/scratch/jdoe/v2/train.csv"]
PRIVATE = ["jdoe", "node7", "4242", "777001", COMMIT[:7], "gpu07", "nlp-lab", "hunter2pass", "batches/", "1a2b3c4"]
DATABASE = "postgres://me:{0}@gpu07/runs?password={0}".format("hunter2pass")  # sweeps here freeze this file
"""Earlier releases stored such a value as it was."""
REPORT_FILE = f"""
    labels: {{data: {{{DATA[0]}: first}}}}
    tables:
      all: {{from: fit, rows: data}}
      second: {{from: fit, rows: data, where: {{data: {DATA[1]}}}}}
"""


@pytest.fixture
def identifying(study):
    def answer(_, data, seed, **rest):
        details = {
            "said": f"saved to /home/jdoe/out/{seed}.pt on node7.uni.example in job 4242_0, at {COMMIT}",
            "run": {"hostname": "gpu07", "git_commit": COMMIT[:7], "user": "jdoe"},
            "/home/jdoe/cache": 1,
        }
        metrics = {"test_f1": 10 * DATA.index(data) + seed, "slurm_job_id": 777001, "f1": {"user": 0.5, "host": 0.25}}
        versions = {"mine": "1.0.dev3+g1a2b3c4"}
        return {"metrics": metrics | {"output_dir": "../jdoe/out"}, "details": details, "versions": versions}

    params = {"server": "http://gpu07.uni.example:8000/v1", "commit": COMMIT, "revision": REVISION}
    study.plant(answer, fit={"grid": {"data": DATA}, "params": params, "repeats": 2})
    fit = {"grid": {"data": DATA}, "resources": {"account": "nlp-lab"}, "command": ["/home/jdoe/bin/python", "x.py"]}
    launched = replace(
        study.manifest,
        blocks=[replace(block, params=block.params | {"db": DATABASE}) for block in study.manifest.blocks],
        definition={"vars": {"account": "nlp-lab"}, "experiments": {"fit": fit}},
        overrides=["vars.account=nlp-lab"],
        warnings=["/home/jdoe/v1/train.csv has an empty row."],
        report=str(study.project.write("report.yaml", REPORT_FILE)),
    )
    launches.save(study.store, launched)
    return study


def given_away(content):
    return [word for word in PRIVATE if word.encode() in content]


def unpacked(path):
    with zipfile.ZipFile(path) as opened:
        return b"".join(map(opened.read, opened.namelist()))


def test_an_archive_names_no_machine_job_user_or_commit_and_keeps_every_score(identifying, tmp_path):
    path = reporting.export("study", identifying.store.root, tmp_path / "study.zip", None, False).path
    assert given_away(unpacked(path)) == [] and REVISION.encode() in unpacked(path)
    report = reporting.build_report(str(path), None, None, False)
    assert [row[0].text for row in report.tables["all"].rows] == ["first", "<path2>/train.csv"]
    assert record(report, "second")["mean"] == 10.5
    assert report.experiments[0].metrics == ["test_f1", "f1.user", "f1.host"]
    merged = reporting.import_archive(path, identifying.store)
    assert (merged.sweep, merged.added, merged.differing) == ("study", 0, 0)


@pytest.mark.parametrize("default", [False, True])
def test_no_file_of_a_report_names_them(identifying, tmp_path, default):
    report = reporting.build_report("study", identifying.store.root, None, default)
    folder = reporting.write_report(report, tmp_path / "out", tables_only=False)
    files = [path for path in folder.rglob("*.*") if path.suffix not in (".png", ".pdf")]
    for path in files:
        assert given_away(re.sub(rb"base64,[\w+/=]+", b"", path.read_bytes()) + path.name.encode()) == [], path
    assert folder / "index.html" in files


def test_trace_on_the_store_shows_them_and_takes_the_keys_of_the_report(identifying):
    key = record(reporting.build_report("study", identifying.store.root, None, False), "second")["trace"]
    assert re.search(r"job 4242_2 on node7.*\n.*log sweeps/", identifying.project.sentlm("trace", "study", key).stdout)
    assert DATA[1] in identifying.project.sentlm("trace", "study", "second").stdout


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("/home/jdoe", "<path1>"),
        ("/lustre/projects/jdoe_runs", "<path1>"),
        ("/Users/Jane Doe/data/a.csv", "<path1>/a.csv"),
        ("--in=/a/b/x.csv --out=/a/b/y.csv", "--in=<path1>/x.csv --out=<path1>/y.csv"),
        ("PYTHONPATH=/a/b/c:/d/e/f", "PYTHONPATH=<path1>/c:<path2>/f"),
        ("x.py 2>/a/b/log", "x.py 2><path1>/log"),
        ("~someone/a.csv", "<path1>/a.csv"),
        ("jdoe/my-model", "<path1>/my-model"),
        ("http://gpu07:8000", "<path1>"),
        ("someone@gpu07.example.org:/data/out", "<path1>/out"),
        ("senteval/past_present", None),
        ("data/train.csv and/or ~/dev.csv, 1 / 2", None),
        ("{checkpoints}/runs/metrics.json", None),
        ("https://huggingface.co/org/model", None),
    ],
)
def test_what_is_hidden_of_a_text(given, shown):
    anonymiser = Anonymiser({"jdoe"})
    assert anonymiser.text(given) == anonymiser.text(shown or given) == (shown or given)


def test_a_users_name_is_hidden_where_it_names_a_person_and_not_where_it_is_a_word():
    params = {"pooling": "max", "mode": "max", "wandb_entity": "max-lab", "user": "max"}
    record = {"stage": "s", "params": params, "inputs": {}, "metrics": {}, "details": {}, "versions": {}}
    shown = Anonymiser({"max"}).result(record | {"host": "", "job": ""})["params"]
    assert shown == params | {"wandb_entity": "<hidden1>", "user": "<hidden2>"}


def test_a_run_skips_what_an_anonymous_archive_brought(tmp_path):
    def prepared(name):
        project = Project(tmp_path / name)
        project.write("cells.py", "def fit(data):\n    return {'test': len(data)}\n")
        project.write("study.yaml", {"experiments": {"fit": {"stage": "cells:fit", "grid": {"data": DATA}}}})
        return project

    here, there = prepared("here"), prepared("there")
    here.sentlm("run", "study.yaml")
    path = reporting.export("study", here.store, tmp_path / "study.zip", None, False).path
    assert not any(text in unpacked(path) for text in (b"jdoe", orjson.dumps(socket.gethostname()), bytes(tmp_path)))
    there.sentlm("import", path)
    imported = there.records()
    there.sentlm("run", "study.yaml")
    assert there.records() == imported and imported.keys() == here.records().keys()
