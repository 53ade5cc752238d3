"""The representations of an encoder on one MTEB task: one pass, interruptions, prompts, and what is downloaded."""

import importlib.util
import itertools
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from sentlm.api import planning
from sentlm.encoders import neural
from sentlm.errors import InputError
from sentlm.runtime import Execution, Interrupted
from sentlm.stages.mteb import Mteb
from sentlm.sweep.plan import sweep_file
from tests.encoders.helpers import context_of, counting_sentences, make_sentences, opened
from tests.probes.test_mteb_files import QRELS, put
from tests.support import catalogue_with, require, run_stage

VIEWS = [{}, {"layer": "first", "pooling": "max"}, {"pooling": "last_token", "dim": 8}]
TEXTS = make_sentences(90, longest=8)
PAIRS = [{"sentence1": TEXTS[n], "sentence2": TEXTS[n + 40], "score": n % 5} for n in range(40)]
CORPUS = [{"_id": f"d{n}", "title": "", "text": text} for n, text in enumerate([*TEXTS[:80], TEXTS[70]])]
QUERIES = [{"_id": f"q{n}", "text": text} for n, text in enumerate(TEXTS[80:])]
RELEVANT = {f"q{q}": {f"d{d}": 1 for d in range(q, 81, 10)} for q in range(10)}
FILES = {
    "STS12": {"test.jsonl": PAIRS},
    "SciFact": {
        "corpus.jsonl": CORPUS,
        "queries.jsonl": QUERIES,
        "qrels/test.tsv": QRELS + "".join(f"{q}\t{d}\t1\n" for q, documents in RELEVANT.items() for d in documents),
    },
}


@pytest.fixture
def mine(tmp_path, tiny, monkeypatch):
    """The corpus is three chunks, each of several groups of batches."""
    require(importlib.util.find_spec("mteb"), "needs the mteb extra")
    monkeypatch.setattr("sentlm.probes.mteb.search.CHUNK", 30)
    monkeypatch.setattr("sentlm.probes.mteb.search._BATCHES_A_MERGE", 2)
    monkeypatch.setitem(neural._BATCH_TOKENS, "cpu", 60)
    monkeypatch.syspath_prepend(tmp_path)
    for task, files in FILES.items():
        put(tmp_path / "data/mteb" / task, files)
    prompted = {"model": tiny, "prompt": "a ", "query_prompt": "is it ", "passage_prompt": "we show "}
    told = {"function": "told_the_role:encode", "takes_role": True, "prompt": "> "}
    return catalogue_with(tmp_path, encoders={"tiny": {"model": tiny}, "prompted": prompted, "told": told})


def together(catalogue, task, views, name, attempt=1, **runtime):
    stages = [Mteb(encoder="tiny", task=task, **view) for view in views]
    assert len({stage.siblings() for stage in stages}) == 1
    contexts = [
        context_of(stage, catalogue, f"{name}{VIEWS.index(view)}", attempt, **runtime)
        for stage, view in zip(stages, views, strict=True)
    ]
    metrics = Mteb.run_together(list(zip(stages, contexts, strict=True)))
    return [(each["score"], context.details["texts"]) for each, context in zip(metrics, contexts, strict=True)]


def by_the_packages_own_search(encode):
    """SciFact's score when `mteb` itself ranks what `encode(texts, role)` gives."""
    import mteb
    from datasets import Dataset
    from mteb.models.abs_encoder import AbsEncoder

    class Model(AbsEncoder):
        mteb_model_meta = mteb.models.ModelMeta.create_empty(overwrites={"name": "a/b", "revision": "1"})

        def encode(self, inputs, *, prompt_type, **_):
            return encode([text for batch in inputs for text in batch["text"]], prompt_type.value)

    task = mteb.get_task("SciFact")
    corpus, queries = (Dataset.from_list(rows).rename_column("_id", "id") for rows in (CORPUS, QUERIES))
    split = {"corpus": corpus, "queries": queries, "relevant_docs": RELEVANT, "top_ranked": None}
    task.dataset, task.data_loaded = {"default": {"test": split}}, True
    return 100 * mteb.evaluate(Model(), task, cache=None, co2_tracker=False).task_results[0].get_score()


@pytest.mark.parametrize(("task", "distinct"), [("STS12", 80), ("SciFact", 90)])
def test_one_pass_serves_all_and_is_continued_after_an_interruption(mine, task, distinct):
    alone = [together(mine, task, [view], "alone")[0] for view in VIEWS]
    assert len({score for score, _ in alone}) == len(VIEWS)
    with counting_sentences(seen := []):
        assert together(mine, task, VIEWS, "all") == alone
    assert sum(seen) == distinct

    def stop_after(sentences):
        return lambda: sum(seen) >= sentences

    with counting_sentences(seen := []):
        with pytest.raises(Interrupted):
            together(mine, task, VIEWS, "cut", 1, should_stop=stop_after(25))
        with pytest.raises(Interrupted):
            together(mine, task, VIEWS[:2], "cut", 2, should_stop=stop_after(60))
        assert together(mine, task, VIEWS[:1], "cut", 3) == alone[:1]
    assert sum(seen) < distinct + 20  # at most the batch that each interruption found half merged
    assert together(mine, task, VIEWS, "cut", 4) == alone


def test_saved_vectors_that_were_purged_are_computed_again(mine):
    with counting_sentences(seen := []), pytest.raises(Interrupted):
        together(mine, "STS12", VIEWS[:1], "run", should_stop=lambda: sum(seen) > 45)
    [purged] = mine.store.checkpoints("run0", 1).glob("*/keys.npy")
    purged.unlink()
    assert together(mine, "STS12", VIEWS[:1], "run", 2) == together(mine, "STS12", VIEWS[:1], "calm")


def test_a_ranking_that_was_saved_at_an_interval_survives_a_kill(mine):
    def killed(done, total):
        if done > 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        together(mine, "SciFact", VIEWS[:1], "run", progress=killed, execution=Execution(checkpoint_minutes=0))
    with counting_sentences(seen := []):
        found = together(mine, "SciFact", VIEWS[:1], "run", 2)
    assert 0 < sum(seen) < 45
    assert found == together(mine, "SciFact", VIEWS[:1], "calm")


def test_retrieval_uses_each_roles_prompt_and_scores_as_the_package_does(mine):
    plain, prompts = opened(mine, "tiny"), {"query": "is it ", "document": "we show "}
    expected = by_the_packages_own_search(lambda texts, role: plain.encode([prompts[role] + text for text in texts]))
    found = [run_stage(Mteb(encoder=name, task="SciFact"), mine) for name in ("prompted", "tiny")]
    assert found[0].metrics["score"] == pytest.approx(expected, abs=1e-9)
    assert found[1].metrics["score"] != pytest.approx(expected, abs=0.1)
    assert (found[0].details["device"], found[0].details["precision"]) == ("cpu", "fp32")


TOLD = """
import zlib
import numpy as np

calls = set()

def encode(sentences, role):
    calls.update((role, sentence[:2]) for sentence in sentences)
    return [np.random.default_rng(zlib.crc32(sentence.encode())).normal(size=256) for sentence in sentences]
"""


def test_a_function_is_told_the_role_and_a_corpus_is_never_held(mine, monkeypatch):
    monkeypatch.setattr("sentlm.text.lines.LARGE_BYTES", 1 << 20)
    monkeypatch.setattr("sentlm.probes.mteb.search.CHUNK", 300)
    (mine.base / "told_the_role.py").write_text(TOLD)
    run_stage(Mteb(encoder="told", task="STS12"), mine)
    peaks = []
    for size in (1200, 3600):
        corpus = [{"_id": f"d{n}", "text": f"{n} " + "cat " * 250} for n in range(size)]
        put(mine.base / str(size), FILES["SciFact"] | {"corpus.jsonl": corpus})
        tracemalloc.start()
        found = run_stage(Mteb(encoder="told", task="SciFact", path=str(size)), mine)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2400 * 500  # a text takes 1,000 bytes, and so does a vector
    function = importlib.import_module("told_the_role")
    assert function.calls == {("text", "> "), ("query", "> "), ("passage", "> ")}
    assert found.details["texts"] == 3610


def test_only_the_best_of_each_chunk_are_kept_and_they_are_the_best_of_all(mine):
    import torch
    from datasets import Dataset

    from sentlm.encoders.writing import Target
    from sentlm.probes.mteb import package, search
    from sentlm.probes.mteb.shared_pass import SharedPass
    from sentlm.stages.encoder_choice import encoder_of, view_of

    context = context_of(Mteb(encoder="tiny", task="SciFact"), mine, "run")
    shared = SharedPass(encoder_of([context]), [Target(view_of(context), context.artifact, context)])
    corpus, queries = (Dataset.from_list(rows).rename_column("_id", "id") for rows in (CORPUS[:80], QUERIES))
    found = search.retrieve(shared, corpus, queries, package.open_task("SciFact").metadata, 5, "", torch.device("cpu"))
    vectors = opened(mine, "tiny", normalize=True).encode(TEXTS)
    for best, cosines in zip(found.values(), vectors[80:] @ vectors[:80].T, strict=True):
        assert best == pytest.approx({f"d{n}": cosines[n] for n in np.argsort(cosines)[-5:]}, abs=1e-5)


def test_classification_is_standardized_by_its_training_split_and_other_types_refuse(mine, monkeypatch):
    rows = [{"text": text, "label": n % 2} for n, text in enumerate(TEXTS)]
    put(mine.data / "mteb/ImdbClassification", {"train.jsonl": rows[:16], "test.jsonl": rows[16:]})
    given = []
    monkeypatch.setattr(
        "sklearn.linear_model.LogisticRegression.predict", lambda _, test: given.append(test) or np.arange(74) % 2
    )
    run_stage(Mteb(encoder="tiny", task="ImdbClassification", standardize=True), mine)
    vectors = opened(mine, "tiny").encode(TEXTS)
    np.testing.assert_allclose(given[0], (vectors[16:] - vectors[:16].mean(0)) / vectors[:16].std(0), atol=1e-3)
    with pytest.raises(InputError, match="STS12 has none"):
        Mteb(encoder="tiny", task="STS12", standardize=True).needs(mine)


def test_pairs_without_a_score_are_left_out_and_counted(mine):
    lines = [f"{pair['score']}\t{pair['sentence1']}\t{pair['sentence2']}\n" for pair in PAIRS]
    put(mine.base / "tsv", {"test.tsv": "".join(["score\tsentence1\tsentence2\n", "\tthe cat\ta dog\n", *lines])})
    put(mine.base / "jsonl", {"test.jsonl": [*PAIRS, PAIRS[0] | {"score": None}]})
    clean, *others = [run_stage(Mteb(encoder="tiny", task="STS12", path=path), mine) for path in (None, "tsv", "jsonl")]
    assert [(each.metrics, each.details["unscored"]) for each in others] == [(clean.metrics, 1)] * 2
    assert ["1 of its pairs have no score" in warning for warning in mine.warnings] == [True, True]


@pytest.fixture
def online(mine, monkeypatch):
    """The package's loader gives a small reranking task, whatever it is asked for."""
    from datasets import Dataset

    class Loader:
        def __init__(self, **_):
            pass

        def load(self, **_):
            corpus = Dataset.from_list(CORPUS).rename_column("_id", "id")
            queries = Dataset.from_list([{"id": f"user{n}_0", "text": TEXTS[n]} for n in range(4)])
            candidates = {query: ["d0", "d1", "d2", "d3"] for query in queries["id"]}
            judged = {f"user{n}_0": {f"d{d}": int(d == n) for d in range(4)} for n in range(4)}
            return {"corpus": corpus, "queries": queries, "relevant_docs": judged, "top_ranked": candidates}

    monkeypatch.setattr("mteb.abstasks.retrieval.RetrievalDatasetLoader", Loader)
    monkeypatch.setattr("sentlm.stages.inputs.mteb.offline", lambda: None)
    return replace(mine, download=True)


def test_run_says_what_it_downloads_and_leaves_very_large_tasks_to_fetch(online, capsys):
    assert Mteb(encoder="tiny", task="FiQA2018").needs(online)["data"].missing is None
    assert "FiQA2018 (about 44 MB of text)" in capsys.readouterr().err
    large = Mteb(encoder="tiny", task="MSMARCO")
    assert "`sentlm fetch` copies it" in large.needs(online)["data"].missing
    assert "too large (about 2,969 MB of text)" in large.needs(online)["data"].missing
    assert large.needs(replace(online, download_large=True))["data"].missing is None


def test_the_total_is_said_before_the_first_download(online, project, tiny, capsys):
    from sentlm.probes.mteb import package

    tasks = ["FiQA2018", "ArguAna", "MSMARCO", "SciFact"]  # the last is there already
    experiment = {"stage": "mteb", "params": {"encoder": "tiny"}, "grid": {"task": tasks}}
    path = project.write("s.yaml", {"encoders": {"tiny": {"model": tiny}}, "experiments": {"e": experiment}})
    sweep, profile = sweep_file.load(str(path), ()), planning.load_profile(None)
    planning.make_plan(sweep, online.store, online.data, profile)
    assert "download" not in capsys.readouterr().err
    planning.make_plan(sweep, online.store, online.data, profile, download=True)
    total = sum(package.facts(task)["bytes"] for task in tasks[:2]) / 1e6
    assert capsys.readouterr().err.splitlines()[0] == (
        f"About to download 2 MTEB tasks (about {total:.0f} MB of text). "
        "Left to `sentlm fetch`: 1 very large task (about 2,969 MB of text)."
    )


def test_candidates_are_stored_as_a_table_and_share_their_ids(online):
    from sentlm.probes.mteb import package, task_download

    stage, folder = Mteb(encoder="tiny", task="MindSmallReranking"), online.data / "mteb/MindSmallReranking"
    assert run_stage(stage, replace(online, download_large=True)).metrics == {"score": 100}
    assert "user0_0" not in (folder / "index.json").read_text()
    task = package.open_task(stage.task)
    task_download.attach(task, folder)
    split = task.dataset["default"]["test"]
    assert len(set(map(id, itertools.chain(*split["top_ranked"].values(), *split["relevant_docs"].values())))) == 4

    index = json.loads((folder / "index.json").read_text())
    parts = index[stage.task]["parts"]["default"]["parts"]["test"]["parts"]
    parts |= {name: {"plain": split[name]} for name in ("top_ranked", "relevant_docs")}
    (folder / "index.json").write_text(json.dumps(index))
    assert run_stage(stage, online).metrics == {"score": 100}, "a copy that release 0.1 made"
