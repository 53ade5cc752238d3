import random
import zipfile
from dataclasses import replace

import orjson
import pytest

from sentlm import load_results
from sentlm.api.planning import plan_named
from sentlm.api.reporting import export, open_results
from sentlm.errors import InputError
from sentlm.report.analysis import chosen_runs
from sentlm.report.analysis.experiments import experiments_of
from sentlm.report.render import output
from sentlm.report.results import archive, stored
from sentlm.report.results.merging import merge
from sentlm.report.results.packed_lines import PackedLines
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store
from tests.report import planted
from tests.support import Project
from tests.tuning_records import record_choices

FIT = {"grid": {"model": ["a", "b"]}, "tune": {"lr": [1, 2]}, "select": {"metric": "dev"}, "repeats": 2}


def answer(_, model, lr, seed):
    return {"metrics": {"dev": lr, "test": lr + seed}, "details": {"samples": ["a licensed sentence"], "kept": 1}}


def exported(store, sweep, path):
    return export(str(sweep), store.root, path, None, False).path


@pytest.fixture
def small(study, tmp_path):
    return exported(study.plant(answer, fit=FIT).store, study.path, tmp_path / "study.zip")


def tables(report, folder):
    return {name: (folder / name).read_bytes() for name in output.write(report, folder, tables_only=True)}


@pytest.mark.slow
def test_the_paper_gives_the_same_bytes_again_from_its_archive_and_after_import(paper, paper_store, tmp_path):
    first = tables(paper, tmp_path / "first")
    assert len(first) > 60 and first == tables(planted.report_of(paper_store, "paper"), tmp_path / "second")
    path, elsewhere = exported(paper_store, "paper", tmp_path / "paper.zip"), Store(tmp_path / "elsewhere")
    assert path.stat().st_size < 1_000_000
    assert first == tables(planted.report_of(elsewhere, path), tmp_path / "direct")
    assert merge(archive.read(path), elsewhere).added == len(paper.source.summaries)
    assert first == tables(planted.report_of(elsewhere, "paper"), tmp_path / "imported")


def test_an_archive_has_no_local_paths_or_dataset_text_and_is_reproducible(study, small, tmp_path):
    with zipfile.ZipFile(small) as opened:
        content = b"".join(map(opened.read, opened.namelist())).decode()
    assert "kept" in content and not any(text in content for text in ("licensed", "/private", str(tmp_path)))
    assert exported(study.store, study.path, tmp_path / "again.zip").read_bytes() == small.read_bytes()


def test_results_and_the_page_name_the_archive_where_there_is_no_store(study, small, tmp_path):
    here, elsewhere = Project(tmp_path, study.store.root), Project(tmp_path / "elsewhere")
    assert elsewhere.results(small) == here.results(study.path) != []
    elsewhere.sentlm("report", small, "--out", "report")
    assert '"sweep":"study.zip"' in (elsewhere.folder / "report/index.html").read_text()
    assert not elsewhere.store.exists()


def test_the_winner_on_record_travels(study, tmp_path):
    study.plant(answer, fit=FIT | {"protocol": "winner"})
    record_choices(study.store, study.manifest)
    path, elsewhere = exported(study.store, study.path, tmp_path / "study.zip"), Store(tmp_path / "elsewhere")
    merge(archive.read(path), elsewhere)
    for name in (path, "study"):
        assert all(entry.recorded for entry in planted.report_of(elsewhere, name).experiments[0].entries)


def test_merging_fills_gaps_and_keeps_what_the_store_has(small, tmp_path):
    theirs = planted.Study(Project(tmp_path / "theirs"))
    theirs.plant(lambda _, model, **rest: {"dev": 0, "test": -1} if model == "a" else None, fit=FIT)
    merged = merge(archive.read(small), theirs.store)
    assert (merged.sweep, merged.added, merged.kept, merged.differing) == ("study", 4, 4, 4)
    assert launches.numbers(theirs.store, "study") == [1]
    assert [row["mean"] for row in planted.records(theirs.report(), "fit", metric="test")] == [-1, 2.5]
    assert merge(archive.read(small), theirs.store).added == 0


def test_another_sweep_of_the_same_name_is_not_replaced(small, tmp_path):
    theirs = planted.Study(Project(tmp_path / "theirs")).plant(lambda _, x: {"y": x}, other={"grid": {"x": [1, 2]}})
    assert merge(archive.read(small), theirs.store).sweep == "study-imported"
    assert "other" in theirs.report().tables and "fit" in planted.report_of(theirs.store, "study-imported").tables


def _escape_by_id(head, members):
    run_id = head["manifest"]["blocks"][0]["ids"][0]
    head["manifest"]["blocks"][0]["ids"][0] = "../../escaped"
    members["results.jsonl"] = members["results.jsonl"].replace(run_id.encode(), b"../../escaped")


DAMAGE = {
    "it should hold just": lambda head, members: members.update({"../escaped": b"x"}),
    "cannot name a sweep": lambda head, members: head["manifest"].update(sweep="../../escaped"),
    "is not a run id": _escape_by_id,
    "do not fit its runs": lambda head, members: head["manifest"]["blocks"][0]["axes"][0]["index"].append(9),
    "is not a result of its sweep": lambda head, members: members.update({"results.jsonl": b'{"id": "../escaped"}'}),
    "another form": lambda head, members: head.pop("winners"),
    "is larger than 16 MB": lambda head, members: members.update({"results.jsonl": b" " * (17 << 20)}),
    "Upgrade sentlm": lambda head, members: head.update(format=archive.FORMAT + 1),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_archive_is_refused_before_anything_is_written(small, tmp_path, message):
    with zipfile.ZipFile(small) as opened:
        members = {name: opened.read(name) for name in opened.namelist()}
    head = orjson.loads(members["sweep.json"])
    DAMAGE[message](head, members)
    with zipfile.ZipFile(small, "w") as changed:
        for name, content in (members | {"sweep.json": orjson.dumps(head)}).items():
            changed.writestr(name, content)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        merge(archive.read(small), Store(tmp_path / "a/b/store"))
    assert set(tmp_path.rglob("*")) == before


def test_a_sweep_whose_name_an_archive_cannot_have_is_exported_under_another(study, tmp_path):
    study.plant(answer, fit=FIT)
    planted.plant(study.store.root, replace(study.manifest, sweep=".draft"), lambda *_: None)
    report = planted.report_of(study.store, exported(study.store, ".draft", tmp_path / "draft.zip"))
    assert report.title == "draft" and "fit" in report.tables


def test_details_too_large_for_an_archive_are_left_out_and_named(study, tmp_path):
    large = {"details": {"curve": "x" * archive.MAX_RESULT_BYTES}}
    study.plant(lambda _, x: {"metrics": {"test": x}} | (large if x == 1 else {}), fit={"grid": {"x": [1, 2]}})
    made = export("study", study.store.root, tmp_path / "large.zip", None, False)
    assert made.shortened == study.manifest.blocks[0].ids[:1]
    assert [row["mean"] for row in planted.report_of(study.store, made.path).tables["fit"].records] == [1, 2]


def test_no_archive_is_written_whose_report_would_be_refused(study, tmp_path, monkeypatch):
    study.plant(answer, fit=FIT)
    path, file = tmp_path / "out/study.zip", study.project.write("mine.yaml", "tables: {t: {from: fitt}}")
    with pytest.raises(InputError, match=r"mine\.yaml:1: tables\.t: unknown source 'fitt'.*export with --default"):
        export("study", study.store.root, path, str(file), False)
    monkeypatch.setitem(archive.MAX_BYTES, "results.jsonl", 100)
    with pytest.raises(InputError, match=r"would refuse it: its results\.jsonl unpacks to more than"):
        export("study", study.store.root, path, None, False)
    assert not list(tmp_path.glob("out/*"))


def test_what_planning_warned_of_is_a_warning_of_the_report_and_its_archive(study, tmp_path):
    study.plant(answer, fit=FIT)
    planted.plant(study.store.root, replace(study.manifest, warnings=["A prompt is dropped."]), lambda *_: None)
    for name in ("study", exported(study.store, "study", tmp_path / "study.zip")):
        assert "A prompt is dropped." in planted.warnings_of(planted.report_of(study.store, name))


def test_a_run_with_two_names_has_a_row_under_each_wherever_rows_are_read(study):
    study.plant(lambda _, layer: {"test": 1}, fit={"grid": {"layer": [1, 2, "last"]}})
    ids = study.manifest.blocks[0].ids
    ids[2] = ids[1]
    planted.plant(study.store.root, study.manifest, lambda *_: None)
    printed = [(row["id"], row["params"]["layer"]) for row in study.project.results("study")]
    frame = load_results("study", study.store.root)
    assert (
        printed == list(zip(frame["id"], frame["layer"], strict=True)) == [(ids[0], 1), (ids[1], 2), (ids[1], "last")]
    )


def test_a_new_archive_has_the_format_and_the_members_at_which_earlier_releases_say_to_upgrade(small):
    with zipfile.ZipFile(small) as opened:
        assert opened.namelist() == ["sweep.json", "results.jsonl"]
        assert orjson.loads(opened.read("sweep.json"))["format"] == 2


def test_a_large_sweep_gives_the_same_archive_and_rows_without_holding_its_results(study, small, tmp_path, monkeypatch):
    (study.store.root / study.store.result(study.manifest.blocks[0].ids[0])).write_text("{")
    whole = exported(study.store, study.path, tmp_path / "whole.zip")
    with pytest.warns(UserWarning, match="1 damaged"):
        rows = load_results(whole)
    monkeypatch.setattr(stored, "LARGE_SWEEP", 0)
    monkeypatch.setattr(stored, "ResultIndex", None)
    for source in (study.path, whole):
        assert exported(study.store, source, tmp_path / "large.zip").read_bytes() == whole.read_bytes()
    with pytest.warns(UserWarning, match="1 damaged"):
        assert load_results(whole).equals(rows)


@pytest.mark.parametrize("protocol", ["full", "winner", "shortlist"])
def test_choosing_a_few_entries_at_a_time_gives_the_runs_of_the_report(study, monkeypatch, protocol):
    chance = random.Random(0)
    fit = FIT | {"grid": {"model": list("abcdefg")}, "tune": {"lr": [1, 2, 3, 4, 5]}, "protocol": protocol}
    fit["select"] = {"metric": "dev", "mode": "max"}
    if protocol == "shortlist":
        fit["shortlist"] = {"size": 2, "pilots": 2, "audit": 2}
    study.project.write("fitting.py", "def fit(model, lr, seed): ...")
    path = study.project.write("study.yaml", {"experiments": {"fit": fit | {"stage": "fitting:fit"}}})
    study.store = Store(study.project.store)
    manifest = plan_named(str(path), (), study.store, None).manifest
    planted.plant(study.store.root, manifest, lambda *_: {"metrics": {"dev": chance.random(), "test": 1}})
    record_choices(study.store, manifest)
    source = open_results("study", study.store.root)
    reported = {run_id for entry in experiments_of(source)[0].entries for run_id in entry.runs}
    monkeypatch.setattr(chosen_runs, "CELLS_AT_ONCE", 20)
    assert chosen_runs.chosen_runs(source) == reported
    assert len(reported) == 7 * 2


def test_packed_lines_come_back_in_any_order():
    chance, packed = random.Random(0), PackedLines()
    lines = [chance.randbytes(chance.choice([0, 10, 3000, 40_000])).hex().encode() for _ in range(60)]
    for line in lines:
        packed.append(line + b"\n")
    order = chance.sample(range(len(lines)), len(lines))
    assert [packed[number] for number in order] == [lines[number] for number in order]
    assert list(packed) == lines


def test_a_cut_archive_is_refused(small):
    small.write_bytes(small.read_bytes()[:-40])
    with pytest.raises(InputError, match="is damaged"):
        archive.read(small)


def test_a_notebook_gets_one_row_a_run_from_a_store_or_an_archive(study, small):
    frame = load_results(study.path, study.store.root)
    assert list(frame.columns[:7]) == ["id", "experiment", "model", "lr", "seed", "dev", "test"]
    assert len(frame) == 8 and (frame["test"] == frame["lr"] + frame["seed"]).all()
    assert load_results(small).equals(frame.assign(job="", host=""))


def test_a_notebook_keeps_a_parameter_and_a_metric_of_one_name_apart(study):
    study.plant(lambda _, id, loss: {"loss": 0.5}, fit={"grid": {"id": [7], "loss": ["hinge"]}})
    [row] = load_results(study.path, study.store.root).to_dict("records")
    assert (row["param_id"], row["loss"], row["metric_loss"], len(row["id"])) == (7, "hinge", 0.5, 16)
