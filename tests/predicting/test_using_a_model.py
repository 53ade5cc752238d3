"""Choosing the run, keeping its weights, and the files that `predict` reads and writes."""

import csv
import json
import logging
import shutil
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import sentlm
from sentlm.api.planning import plan_named
from sentlm.api.predicting import retraining
from sentlm.cli.main import app
from sentlm.errors import InputError
from sentlm.stages.kept import labelling
from sentlm.stages.sentence_model import SentenceModel
from sentlm.sweep.store.paths import Store
from tests.support import Project

CLASSIFIER = {"experiment": "probe", "task": "corpus/labels/classification"}
TEXTS = ["It is one in 7.", "It is five in 8. The cat sat."]


@pytest.fixture
def own(project, tmp_path, monkeypatch):
    """The project with a store that this test may change, and in which no model was trained again."""
    copy = Project(project.folder, tmp_path / "store")
    shutil.copytree(project.store, copy.store)
    for marker in copy.store.glob(f"artifacts/*/{retraining.RETRAINED}"):
        shutil.rmtree(marker.parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    copy.sweep = sentlm.Sweep(project.folder / "study.yaml", store=copy.store)
    return copy


@pytest.fixture(scope="module")
def classifier(sweep):
    return sweep.load(**CLASSIFIER)


def command(project, name, *arguments):
    words = [name, project.folder / "study.yaml", *arguments, "--store", project.store]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def labelled(model, folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    model.predict_file(folder / name, folder / "out.csv", **options)
    with (folder / "out.csv").open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_a_run_is_trained_again_once_even_if_its_vectors_were_cleaned(own, tmp_path):
    shutil.rmtree(own.store / "artifacts")
    records, arguments = (
        own.records(),
        [own.write("new.txt", "\n".join(TEXTS)), "experiment=sentence_model", "dataset=regression"],
    )
    first, second = command(own, "predict", *arguments), command(own, "predict", *arguments)
    assert "trained again" in first.stderr and "are now kept" in first.stderr and "again" not in second.stderr
    assert first.stdout == second.stdout and first.stdout.splitlines()[0] == "text,predicted"
    assert own.records() == records and len(list((own.store / "artifacts").iterdir())) == 1


def test_weights_that_a_purge_damaged_are_made_again_and_the_rest_of_the_artifact_stays(own):
    before = own.sweep.load(**CLASSIFIER)
    expected = before.predict(TEXTS)
    (own.store / "artifacts" / before.run_id / "model.safetensors").unlink()
    read_by_others = own.write(own.store / "artifacts" / before.run_id / "final/config.json", "{}")
    pd.testing.assert_frame_equal(own.sweep.load(**CLASSIFIER).predict(TEXTS), expected)
    assert read_by_others.exists()


@pytest.mark.parametrize("gap", [0.5, 5])
def test_a_score_that_differs_from_the_record_is_told_and_if_far_refused(own, classifier, caplog, monkeypatch, gap):
    monkeypatch.setattr(logging.getLogger("sentlm"), "propagate", True)
    record = own.records()[classifier.run_id]
    record["metrics"]["test_accuracy"] += gap
    next(own.store.glob(f"results/*/{classifier.run_id}.json")).write_text(json.dumps(record))
    if gap > 1:
        for _ in range(2):  # also once its weights are there
            with pytest.raises(InputError, match=r"not the model that was reported.*--force"):
                own.sweep.load(**CLASSIFIER)
    assert own.sweep.load(force=gap > 1, **CLASSIFIER).metrics == classifier.metrics
    assert f"(recorded: {record['metrics']['test_accuracy']:.2f})" in caplog.text


def planned(project, *overrides):
    plan = plan_named(str(project.folder / "study.yaml"), overrides, Store(project.store), None, None)
    return {block.label: block.ids for block in plan.manifest.experiments}


def test_keeping_weights_changes_no_id(own):
    stages = ("probe", "sentence_model", "token_model")
    assert planned(own, *(f"experiments.{stage}.params.keep_weights=true" for stage in stages)) == planned(own)


def test_a_result_that_was_stored_with_keep_weights_in_its_id_keeps_that_id(own, monkeypatch):
    keeping, record = "experiments.sentence_model.params.keep_weights=true", next(iter(own.records().values()))
    with monkeypatch.context() as as_released:
        as_released.setattr(SentenceModel, "same_result", {})
        old = planned(own, keeping)["sentence_model"]
    new, store = planned(own)["sentence_model"], Store(own.store)
    next(own.store.glob(f"results/*/{new[0]}.json")).unlink(missing_ok=True)
    own.write(store.result(old[0]), json.dumps(record | {"id": old[0]}))
    assert planned(own, keeping)["sentence_model"] == [old[0], *new[1:]] != new


def test_the_seed_is_the_best_on_validation_unless_it_is_named(own):
    runs = own.sweep.results().query("experiment == 'function'").set_index("id")
    assert own.sweep.load(experiment="function").run_id == runs["dev_spearman"].idxmax()
    assert runs["seed"][own.sweep.load(experiment="function", seed=2).run_id] == 2


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (
            {"dataset": "nli"},
            r"3 entries have a model.*\n  experiment=probe .*\n  experiment=sentence_model dataset=nli +\(dev_acc",
        ),
        ({"dataset": "nl"}, "Did you mean 'nli'"),
        ({"datset": "nli"}, "dataset"),
        ({"experiment": "function", "seed": 9}, "seed.*0, 1, 2"),
        ({"experiment": "function", "fold": 2}, "has no folds"),
    ],
)
def test_terms_that_match_several_entries_or_none_are_refused_with_the_choices(sweep, terms, message):
    with pytest.raises(InputError, match=message):
        sweep.load(**terms)


@pytest.mark.parametrize(
    ("name", "content", "out", "message"),
    [
        ("a.csv", "id,body\n1,Hello.\n", "out.csv", "'id', 'body'.*needs `text`.*--column text=NAME"),
        ("a.jsonl", '{"id": 1, "body": "Hello."}', "out.csv", "the columns are id, body"),
        ("a.csv", "text,predicted\nHello.,a\n", "out.csv", "has a column `predicted` already"),
        ("a.csv", "text\nHello.\n", "a.csv", "is the file to be labelled"),
        ("a.csv", "text\nHello.\n", "out.xlsx", "ends in .csv, .tsv, .jsonl"),
        ("a.txt", "1\tHello.\n2\tGoodbye.\n", "out.csv", "without a header by position"),
        ("a.txt", "\n", "out.csv", "there is no text here"),
        ("a.csv", "text\n", "out.csv", "there is no text here"),
    ],
)
def test_a_file_that_cannot_be_labelled_is_refused_before_any_training(own, tmp_path, name, content, out, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        command(own, "predict", tmp_path / name, "experiment=token_model,dataset=regression", "--out", tmp_path / out)
    assert (tmp_path / name).read_text() == content and not list(own.store.glob("artifacts/*/model.json"))


def test_rows_keep_their_cells_and_order_and_a_formula_stays_text(classifier, tmp_path):
    content = 'id;Text;note\r\n1;It is one in 7.;=1+1\r\n2;;"a\nb"\r\n3;=SUM(A1);Café\r\n4;It is one in 7.;-3\r\n'
    rows = labelled(classifier, tmp_path, "a.csv", content.encode("cp1252"), encoding="cp1252")
    assert list(rows[0]) == [
        "id",
        "Text",
        "note",
        "predicted",
        *(f"probability_{n}" for n in ("High/Top", "Low", "Mid")),
    ]
    assert [(row["id"], row["Text"][:5], row["note"]) for row in rows] == [
        ("1", "It is", "'=1+1"),
        ("2", "", "a\nb"),
        ("3", "'=SUM", "Café"),
        ("4", "It is", "-3"),
    ]
    assert [bool(row["predicted"]) for row in rows] == [True, False, True, True]
    assert rows[0]["predicted"] == rows[3]["predicted"] == classifier.predict(TEXTS)["predicted"][0]


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.txt", "\ufeffIt is one in 7.\r\n\r\nIt is  five in 8. The cat sat.", None),
        ("a.tsv", "x\tIt is one in 7.\ny\tIt is five in 8.<br>The cat sat.\n", {"text": 2}),
        ("a.csv", "head,body\nIt is,one in 7.\nIt is five in 8.,The cat sat.\n", {"text": ["head", "body"]}),
        ("a.json", json.dumps([{"sentences": [TEXTS[0]]}, {"sentences": ["It is five in 8.", "The cat sat."]}]), None),
    ],
)
def test_every_form_of_a_file_gives_the_same(classifier, tmp_path, name, content, columns):
    shares = [float(row["probability_Low"]) for row in labelled(classifier, tmp_path, name, content, columns=columns)]
    assert shares == pytest.approx(classifier.predict(TEXTS)["probability_Low"].tolist(), abs=1e-5)


def test_a_text_that_is_null_or_a_number_does_not_stop_the_file(classifier, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "It is one."}\n{"text": null}\n{"text": 2024}\n')
    classifier.predict_file(tmp_path / "a.jsonl", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["text"], bool(row["predicted"])) for row in rows[1:]] == [(None, False), (2024, True)]


def test_a_fault_late_in_a_file_leaves_the_earlier_output(classifier, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match="line 151"):
        labelled(classifier, tmp_path, "a.jsonl", '{"text": "It is one."}\n' * 150 + "{broken\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


@pytest.mark.parametrize("stage", ["sentence_model", "token_model"])
def test_chunks_of_any_size_give_the_same(sweep, monkeypatch, stage):
    model = sweep.load(experiment=stage, dataset="regression")
    texts = [*(f"It is one in {number}. " * (number % 3) for number in range(20)), "", "", "", ""]
    whole = model.predict(texts)
    monkeypatch.setattr(labelling, "CHUNK", 4)
    pd.testing.assert_frame_equal(model.predict(texts), whole, atol=1e-3, rtol=0)
    assert whole["predicted"].isna().tolist() == [not text for text in texts]


def test_sentences_beyond_the_longest_training_document_are_still_read(sweep):
    model, start = sweep.load(experiment="sentence_model", dataset="regression"), "The cat sat. The dog sat. The mat. "
    low, high = model.predict([start + "It is one.", start + "It is five."])["predicted"]
    assert low != high
    tagger = sweep.load(experiment="sentence_model", dataset="labelling")
    assert tagger.predict([["first cat"] * 9, "One sat. Two sat."])["document"].tolist() == [0] * 9 + [1] * 2


def test_with_a_sentence_a_row_each_row_gets_its_own_prediction(sweep, tmp_path):
    model = sweep.load(experiment="token_model", dataset="labelling")
    content = "doc,position,text\na,2,second dog\na,1,first cat\na,3,\nb,1,first mat\n"
    rows = labelled(model, tmp_path, "a.csv", content)
    expected = model.predict([["first cat", "second dog"], ["first mat"]]).set_index("text")["probability_first"]
    given = {row["text"]: float(row["probability_first"]) for row in rows if row["predicted"]}
    assert len(rows) == 4 and given == pytest.approx(expected.to_dict(), abs=1e-5)
    with pytest.raises(InputError, match="line 6: document 'a' starts again"):
        labelled(model, tmp_path, "a.csv", content + "a,4,finally\n")


def test_python_gets_its_own_index_back_and_a_clear_refusal_of_what_is_no_list_of_texts(classifier, sweep):
    assert classifier.predict(pd.Series(TEXTS, index=[7, 3])).index.tolist() == [7, 3]
    assert classifier.predict([]).empty
    for wrong in ("One text.", pd.DataFrame({"text": TEXTS}), [3]):
        with pytest.raises(InputError, match=r"[Gg]ive a list of texts"):
            classifier.predict(wrong)
    with pytest.raises(InputError, match="Give a list of pairs"):
        sweep.load(experiment="probe", task="corpus/labels/nli").predict(TEXTS)


def test_a_function_is_saved_with_its_code_which_runs_only_if_trusted_and_unchanged(own, tmp_path, monkeypatch):
    expected = own.sweep.load(experiment="function").predict(TEXTS)
    assert "Saved" in command(own, "save", tmp_path / "saved", "experiment=function").stderr
    with pytest.raises(InputError, match="is there already"):
        command(own, "save", tmp_path / "saved", "experiment=function")
    with pytest.raises(InputError, match="--trust-code"):
        sentlm.Model.load(tmp_path / "saved")

    def loaded_elsewhere():
        monkeypatch.delitem(sys.modules, "word_counts", raising=False)
        sys.path[:] = [entry for entry in sys.path if entry != str(own.folder)]
        return sentlm.Model.load(tmp_path / "saved", trust_code=True)

    pd.testing.assert_frame_equal(loaded_elsewhere().predict(TEXTS), expected)
    (tmp_path / "saved/code/word_counts.py").write_text("def encode(sentences): return [[1] * 5] * len(sentences)")
    with pytest.raises(InputError, match="no longer gives the vectors"):
        loaded_elsewhere()
    del sys.modules["word_counts"]


@pytest.mark.parametrize("name", ["sentlm.json", "sentlm.safetensors", "encoder/model.safetensors"])
def test_a_folder_that_was_copied_in_part_is_refused(classifier, tmp_path, name):
    classifier.save(tmp_path / "saved")
    path = tmp_path / "saved" / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"damaged|files are whole"):
        sentlm.Model.load(tmp_path / "saved")


def test_the_command_takes_a_saved_folder_in_place_of_a_sweep(classifier, project, tmp_path):
    classifier.save(tmp_path / "saved")
    words = [
        "predict",
        str(tmp_path / "saved"),
        str(project.write("new.tsv", f"a\t{TEXTS[0]}\n")),
        "--column",
        "text=2",
    ]
    printed = CliRunner().invoke(app, words, catch_exceptions=False).stdout.splitlines()
    assert printed[1].startswith(f"a,{TEXTS[0]},{classifier.predict(TEXTS)['predicted'][0]},0.")


def test_a_subclass_keeps_its_own_select(catalogue):
    class ByLoss(SentenceModel):
        select = {"metric": "dev_loss", "mode": "min"}

    asked = [kind(encoder="bert", dataset="nips").selects_on(catalogue) for kind in (SentenceModel, ByLoss)]
    assert asked == ["dev_accuracy", None]
