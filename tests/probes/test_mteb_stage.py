"""Scores from the real `mteb` package, held against scipy and scikit-learn on transformers' own vectors."""

import importlib.util
import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, ndcg_score
from transformers import AutoModel, AutoTokenizer

from sentlm.errors import InputError
from sentlm.probes.mteb.names import BENCHMARK, TYPES, scored_split
from sentlm.stages.mteb import Mteb
from tests.probes.test_mteb_files import QRELS, put
from tests.support import require, run_stage


@pytest.fixture(autouse=True)
def extra():
    require(importlib.util.find_spec("mteb"), "needs the mteb extra")


@pytest.fixture(scope="module")
def unit(tiny):
    """A text's mean-pooled vector of length 1, with none of sentlm's code."""
    model, tokenizer = AutoModel.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)

    @torch.no_grad()
    def unit(text, layer=-1):
        states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        return torch.nn.functional.normalize(states[layer][0].mean(dim=0), dim=0).numpy()

    return unit


@pytest.fixture
def run(catalogue, tiny):
    def run(task, contents=None, **more):
        put(catalogue.data / "mteb" / task, contents or {})
        return run_stage(Mteb(encoder=tiny, task=task, **more), catalogue)

    return run


@pytest.fixture
def pairs(sentence):
    return [{"sentence1": sentence(), "sentence2": sentence(), "score": n % 5} for n in range(30)]


def sts(pairs, unit, layer=-1):
    cosines = [unit(pair["sentence1"], layer) @ unit(pair["sentence2"], layer) for pair in pairs]
    return 100 * spearmanr(cosines, [pair["score"] for pair in pairs]).statistic


def test_the_list_of_56_is_the_packages():
    import mteb

    tasks = mteb.get_benchmark(BENCHMARK).tasks
    assert {task.metadata.name: task.metadata.type for task in tasks} == TYPES
    assert all(list(task.eval_splits) == [scored_split(task.metadata.name)] for task in tasks)


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("STS12", "dataset data_loaded hf_subsets eval_splits filter_eval_splits is_aggregate column_names"),
        ("SciFact", "convert_v1_dataset_format_to_v2"),
        ("Banking77Classification", "is_cross_validation train_split input_column_name label_column_name"),
        ("TwitterURLCorpus", "input1_column_name input2_column_name label_column_name"),
    ],
)
def test_the_undocumented_attributes_of_tasks_are_still_there(task, names):
    from sentlm.probes.mteb.package import open_task

    assert set(names.split()) <= set(dir(open_task(task)))


def test_each_layer_gets_its_own_score_and_no_vectors_are_stored(run, pairs, unit, catalogue):
    runs = [run("STS17", {"test.jsonl": pairs}, layer=layer) for layer in (0, 2)]
    expected = [sts(pairs, unit, layer) for layer in (0, 2)]
    assert abs(expected[0] - expected[1]) > 0.01
    assert [each.metrics["score"] for each in runs] == pytest.approx(expected, abs=1e-3)
    facts = {"suite": "mteb", "task_type": "STS", "main_score": "cosine_spearman", "source": "local", "texts": 60}
    assert facts.items() <= runs[0].details.items()
    assert not list(catalogue.base.rglob("*.npy"))


def test_any_task_of_the_package_can_be_named_and_given_a_folder(run, pairs, unit, catalogue):
    put(catalogue.base / "mine", {"test.jsonl": pairs})
    assert run("STSBenchmark.v2", path="mine").metrics["score"] == pytest.approx(sts(pairs, unit), abs=1e-3)
    with pytest.raises(InputError, match="Did you mean 'Banking77Classification'"):
        run("Banking77Clasification")
    with pytest.raises(InputError, match="needs image"):
        run("CIFAR10")


def test_retrieval_is_ndcg_at_10_over_title_and_text(run, sentence, unit):
    corpus = [{"_id": f"d{n}", "title": sentence(2), "text": sentence()} for n in range(25)]
    queries = [{"_id": f"q{n}", "text": sentence()} for n in range(6)]
    relevant = np.array([[(d + q) % 7 == 0 for d in range(25)] for q in range(5)])
    qrels = QRELS + "".join(f"q{q}\td{d}\t1\n" for q, d in np.argwhere(relevant))
    found = run("SciFact", {"corpus.jsonl": corpus, "queries.jsonl": queries, "qrels/test.tsv": qrels})
    documents = np.array([unit(f"{each['title']} {each['text']}") for each in corpus])
    cosines = [documents @ unit(query["text"]) for query in queries[:5]]
    assert found.metrics["score"] == pytest.approx(100 * ndcg_score(relevant, cosines, k=10), abs=1e-2)


def test_reranking_is_mean_average_precision(run, sentence, unit):
    rows = [
        {"query": sentence(), "positive": [sentence(), sentence()], "negative": [sentence(n) for n in (4, 5, 6)]}
        for _ in range(8)
    ]
    precisions = [
        average_precision_score(
            [1, 1, 0, 0, 0], [unit(row["query"]) @ unit(t) for t in row["positive"] + row["negative"]]
        )
        for row in rows
    ]
    assert run("SciDocsRR", {"test.jsonl": rows}).metrics["score"] == pytest.approx(100 * np.mean(precisions), abs=1e-2)


def test_pair_classification_is_average_precision(run, pairs, unit):
    rows = [pair | {"label": pair["score"] % 2} for pair in pairs]
    cosines = [unit(row["sentence1"]) @ unit(row["sentence2"]) for row in rows]
    # MTEB takes the best of four measures. On vectors of length 1, all but Manhattan distance rank as the cosine does.
    manhattan = [-np.abs(unit(row["sentence1"]) - unit(row["sentence2"])).sum() for row in rows]
    best = max(average_precision_score([row["label"] for row in rows], scores) for scores in (cosines, manhattan))
    found = run("TwitterURLCorpus", {"test.jsonl": rows}, normalize=True)
    assert found.metrics["score"] == pytest.approx(100 * best, abs=1e-2)


def test_summaries_are_ranked_by_their_nearest_human_one(run, sentence, unit):
    human, machine = [sentence(), sentence()], [sentence() for _ in range(6)]
    row = {"text": "a", "human_summaries": human, "machine_summaries": machine, "relevance": [1, 5, 2, 4, 3, 0]}
    expected = spearmanr([max(unit(m) @ unit(h) for h in human) for m in machine], row["relevance"]).statistic
    # The package keeps a known fault in the task's first version: it averages the correlation with its p-value.
    found = run("SummEvalSummarization.v2", {"test.jsonl": [row]})
    assert found.metrics["score"] == pytest.approx(100 * expected, abs=1e-2)


@pytest.mark.parametrize(("task", "unrelated"), [("MTOPDomainClassification", 50), ("RedditClustering", 0)])
def test_classes_that_the_words_give_away_score_100_and_others_chance(run, catalogue, task, unrelated):
    texts = [f"{word} " * 12 for word in ("cat", "dog")] * 20
    for folder, every in (("clear", 1), ("unrelated", 2)):
        rows = [{"text": text, "label": f"class {n // every % 2}"} for n, text in enumerate(texts)]
        put(catalogue.base / folder, {"train.jsonl": rows, "test.jsonl": rows})
    scores = [run(task, path=folder).metrics["score"] for folder in ("clear", "unrelated")]
    assert scores == pytest.approx([100, unrelated], abs=1e-6)


def test_mteb_neither_reads_nor_resets_the_random_state(run, sentence):
    rows = [{"text": sentence(), "label": n % 4} for n in range(60)]
    found = []
    for seed in (1, 2):
        for reseed in (random.seed, np.random.seed, torch.manual_seed):
            reseed(seed)
        before = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
        found.append(run("RedditClustering", {"test.jsonl": rows}).metrics)
        assert (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()) == before
    assert found[0] == found[1]


@pytest.fixture
def online(catalogue, monkeypatch):
    """A catalogue that may download, with every loader of the package replaced: no test here reaches a hub."""
    import mteb.abstasks

    def unreachable(*_, **__):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr(mteb.abstasks.abstask, "load_dataset", unreachable)
    monkeypatch.setattr(mteb.abstasks.retrieval, "RetrievalDatasetLoader", unreachable)
    monkeypatch.setattr("sentlm.stages.inputs.mteb.offline", lambda: None)
    return replace(catalogue, download=True)


def test_a_task_is_copied_from_the_hub_once_and_scored_from_the_copy(online, monkeypatch, tiny, pairs, unit):
    from datasets import Dataset, DatasetDict

    asked = []

    def load_dataset(**source):
        asked.append(source)
        return DatasetDict(test=Dataset.from_list(pairs))

    monkeypatch.setattr("mteb.abstasks.abstask.load_dataset", load_dataset)
    for _ in range(2):
        found = run_stage(Mteb(encoder=tiny, task="STS12"), replace(online))
        assert (found.metrics["score"], found.details["source"]) == (pytest.approx(sts(pairs, unit), abs=1e-3), "hub")
    (source,) = asked
    record = json.loads((online.data / "mteb/STS12/hub.json").read_text())
    assert record["datasets"] == {"STS12": {"path": "mteb/sts12-sts", "revision": source["revision"]}}


def test_an_aggregate_is_the_mean_of_its_members_and_leaves_the_copy_as_it_was(online, monkeypatch, tiny):
    from datasets import Dataset

    class Loader:
        """One of CQADupstack's twelve forums has its answer in second place."""

        def __init__(self, hf_repo, **_):
            self.answer = "dog" if "android" in hf_repo.lower() else "cat"

        def load(self, **_):
            corpus = Dataset.from_list([{"id": word, "title": "", "text": word} for word in ("cat", "dog")])
            queries = Dataset.from_list([{"id": "q", "text": "cat"}])
            return {"corpus": corpus, "queries": queries, "relevant_docs": {"q": {self.answer: 1}}, "top_ranked": None}

    monkeypatch.setattr("mteb.abstasks.retrieval.RetrievalDatasetLoader", Loader)
    stage = Mteb(encoder=tiny, task="CQADupstackRetrieval")
    stage.needs(online)
    before = set(online.data.rglob("*"))
    assert run_stage(stage, online).metrics["score"] == pytest.approx(100 * (11 + 1 / np.log2(3)) / 12, abs=1e-2)
    assert set(online.data.rglob("*")) == before


def test_a_failed_download_blocks_the_task_and_leaves_nothing(online, tiny):
    assert "no route to the hub" in Mteb(encoder=tiny, task="SciFact").needs(online)["data"].missing
    assert not list(online.data.rglob("*"))
