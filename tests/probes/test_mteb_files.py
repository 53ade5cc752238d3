"""Local MTEB data at planning time, which needs no import of `mteb`."""

import json
from importlib import metadata

import pytest

from sentlm.errors import InputError
from sentlm.probes.mteb import local_files
from sentlm.probes.mteb.names import TYPES
from sentlm.stages.inputs import mteb
from sentlm.stages.mteb import Mteb


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(mteb.metadata, "version", lambda name: "2.28")


def put(folder, contents):
    for name, rows in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows))
    return folder


def read(name, folder):
    return local_files.read(TYPES[name], local_files.locate(name, TYPES[name], folder))


def data(catalogue, task, **more):
    return Mteb(encoder="bert", task=task, **more).needs(catalogue)["data"]


def test_lists_in_the_cells_of_a_table_are_read_unless_numpy_printed_them(tmp_path):
    rows = 'text,label\n"{}","[0, 1]"\n'
    [texts] = read("RedditClustering", put(tmp_path / "a", {"test.csv": rows.format("['a', 'b']")}))["test"]
    assert texts == [{"text": "a", "label": "0"}, {"text": "b", "label": "1"}]
    with pytest.raises(InputError, match="numpy printed this array"):
        read("RedditClustering", put(tmp_path / "b", {"test.csv": rows.format("['a' 'b']")}))


def test_a_table_and_the_hubs_row_of_lists_are_the_same_pairs(tmp_path):
    table = put(tmp_path / "a", {"test.tsv": 'sentence1\tsentence2\tlabel\n"a\tb\t1\nc\td"\t0\n'})
    lists = put(tmp_path / "b", {"test.jsonl": [{"sent1": ['"a', "c"], "sent2": ["b", 'd"'], "labels": [1, 0]}]})
    expected = [{"sentence1": '"a', "sentence2": "b", "label": 1}, {"sentence1": "c", "sentence2": 'd"', "label": 0}]
    assert read("TwitterURLCorpus", table) == read("TwitterURLCorpus", lists) == {"test": expected}


def test_each_row_of_lists_is_a_set_to_cluster(tmp_path):
    put(tmp_path, {"test.jsonl": [{"sentences": ["a", "b"], "labels": [0, 1]}, {"sentences": ["c"], "labels": ["x"]}]})
    assert [[row["text"] for row in each] for each in read("RedditClustering", tmp_path)["test"]] == [["a", "b"], ["c"]]


BEIR = {"corpus.jsonl": [{"_id": "d", "text": "a"}], "queries.jsonl": [{"_id": "q", "text": "b"}]}
QRELS = "query-id\tcorpus-id\tscore\n"
PAIR = {"sentence1": "a", "sentence2": "b"}


@pytest.mark.parametrize(
    ("task", "contents", "message"),
    [
        ("STS12", {"sts-test.csv": "g\tf\t2012\t1\t2.5\ta\tb\ng\tf\t2012\t2\t1\tc\n"}, "line 2: found 6 tab-separated"),
        ("STS12", {"test.jsonl": [PAIR | {"score": 1}, PAIR]}, "line 2: `score` is missing"),
        ("STS12", {"test.csv": "sentence1,sentence2,score\na,b,inf\n"}, "line 2: `score` must be a number"),
        ("STS12", {"test.csv": "a,b,1\n"}, "no usable header.*with the columns sentence1, sentence2, score"),
        ("STS12", {"test.jsonl": [PAIR | {"score": 1}] * 2}, "two different values of `score`"),
        ("STS12", {"test.jsonl": ""}, "no rows"),
        ("TwitterURLCorpus", {"test.jsonl": [PAIR | {"label": 2}]}, "line 1: `label` must be 0 or 1"),
        ("TwitterURLCorpus", {"test.jsonl": [PAIR | {"label": [1]}]}, "lists of one length"),
        ("TwitterSemEval2015", {"test.data": "1\tt\ta\tb\t7\tx\ty\n"}, "line 1: the label '7'"),
        ("SciFact", BEIR | {"qrels/test.tsv": QRELS + "z\td\t1\n"}, "line 2: queries.jsonl has no query 'z'"),
        ("SciFact", BEIR | {"qrels/test.tsv": QRELS + "q\tz\t1\n"}, "names no document"),
        ("SciFact", BEIR | {"corpus.jsonl": BEIR["corpus.jsonl"] * 2, "qrels/test.tsv": QRELS}, "'d' is used twice"),
        ("SciDocsRR", {"test.csv": "query,positive,negative\na,b,c\n"}, "`positive` must be a list"),
        ("CQADupstackRetrieval", BEIR, "cannot be read from local files"),
        ("STS12", {"hub.json": '{"task": "STS13"}'}, "is not a copy of the MTEB task STS12"),
    ],
)
def test_bad_files_are_refused_when_the_sweep_is_planned(catalogue, task, contents, message):
    put(catalogue.data / "mteb" / task, contents)
    with pytest.raises(InputError, match=message):
        data(catalogue, task)


def test_missing_data_names_what_is_wanted(catalogue):
    catalogue.download = True
    assert f"needs {catalogue.data}/mteb/STS12. `sentlm fetch`" in data(catalogue, "STS12").missing
    assert "SENTLM_OFFLINE is set" in data(catalogue, "STS12").missing
    assert f"needs {catalogue.base}/elsewhere. Check `path`" in data(catalogue, "STS12", path="elsewhere").missing
    folder = put(catalogue.data / "mteb/banking77", {"test.csv": "text,category\n"})
    assert f"needs {folder}/train.jsonl" in data(catalogue, "Banking77Classification").missing


def test_without_the_extra_the_message_has_the_command_that_installs_it(catalogue, monkeypatch):
    def absent(name, version=metadata.version):
        if name != "mteb":
            return version(name)
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(mteb.metadata, "version", absent)
    assert "`pip install 'mteb<2.29,>=2.28'`" in data(catalogue, "STS12").missing
    with pytest.raises(InputError, match=r"Did you mean 'STSBenchmark'.*pip install"):
        data(catalogue, "STSBenchmak")


def test_the_original_releases_are_read_whole_and_in_order(real_data):
    found = {name: read(name, real_data / "mteb" / folder) for name, folder in local_files.UPSTREAM_FOLDERS.items()}
    assert len(found["STSBenchmark"]["test"]) == 1379
    banking = found["Banking77Classification"]
    assert (len(banking["train"]), len(banking["test"])) == (10003, 3080)
    assert banking["train"][0] == {"text": "I am still waiting on my card?", "label": "card_arrival"}
    assert [len(found["SciFact"][part]) for part in ("corpus", "queries", "relevant_docs")] == [5183, 300, 300]
    assert [len(each) for each in found["TwentyNewsgroupsClustering"]["test"]] == [2000]
    answers = (real_data / "mteb/twitter_semeval2015/test.label").read_text().split()[::2]
    expected = [int(answer == "true") for answer in answers if answer != "----"]
    assert [pair["label"] for pair in found["TwitterSemEval2015"]["test"]] == expected
