"""Reranking tasks from a hub on loopback, held against what `mteb` alone makes of the same hub."""

import importlib.util
import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from sentlm.probes.mteb.names import TYPES
from sentlm.runtime import Interrupted
from sentlm.stages.mteb import Mteb
from tests.encoders.helpers import context_of, make_sentences, opened
from tests.probes import reranking_task
from tests.servers import DatasetHub, serving, use_as_hub
from tests.support import catalogue_with, require, run_stage

MIND = "MindSmallReranking"


@pytest.fixture
def online(tmp_path, tiny, monkeypatch):
    require(importlib.util.find_spec("mteb"), "needs the mteb extra")
    monkeypatch.setattr("sentlm.stages.inputs.mteb.offline", lambda: None)
    return replace(catalogue_with(tmp_path, encoders={"tiny": {"model": tiny}}), download=True, download_large=True)


@pytest.fixture
def publish(online, tmp_path, monkeypatch):
    """Puts tables on the hub as a task's data."""
    from sentlm.probes.mteb.package import open_task

    def publish(task, tables):
        source = open_task(task).metadata.dataset
        hub.repository, hub.commit = source["path"], source["revision"]
        hub.files = reranking_task.repository([tables])

    with serving(DatasetHub) as hub:
        use_as_hub(hub, monkeypatch, tmp_path / "cache")
        yield publish


def tables_of(impressions, documents=30, distinct=30, **shape):
    shape = {"query_texts": 40, "subqueries": 3, "candidates": 8} | shape
    (tables,) = reranking_task.impressions(impressions, documents=documents, **shape)
    texts = make_sentences(distinct, longest=6, seed=2)
    return tables | {"corpus": reranking_task.corpus([texts[number % distinct] for number in range(documents)])}


def untidy(tables):
    """With rows in any order, queries that lack candidates or relevant documents, and rows that others overrule."""
    chance = np.random.default_rng(0)
    judged, ranked = tables["default"].to_pylist(), tables["top_ranked"].to_pylist()
    for row in judged:
        impression = int(row["query-id"].split("_")[1].removeprefix("query"))
        row["score"] *= impression % 4  # graded, and for a quarter all 0
    judged = [row for row in judged if not row["query-id"].startswith("test_query7_")]
    ranked = [row | {"corpus-ids": row["corpus-ids"][number % 3 :]} for number, row in enumerate(ranked) if number % 11]
    overruled = (
        [row | {"score": 1} for row in judged[::9]],
        [row | {"corpus-ids": ["document_0"]} for row in ranked[::5]],
    )
    return tables | {
        name: pa.Table.from_pylist([*earlier, *chance.permutation(rows)])
        for name, earlier, rows in zip(("default", "top_ranked"), overruled, (judged, ranked), strict=True)
    }


def by_the_package_alone(task, encoder):
    import mteb
    from mteb.models.abs_encoder import AbsEncoder

    class Model(AbsEncoder):
        mteb_model_meta = mteb.models.ModelMeta.create_empty(overwrites={"name": "a/b", "revision": "1"})

        def encode(self, inputs, **_):
            texts = [text for batch in inputs for text in batch["text"]]
            distinct, rows = np.unique(texts, return_inverse=True)
            return encoder.encode(distinct.tolist())[rows]

        def similarity(self, query, documents):
            """Row by row and in double precision, so that equal documents tie."""
            return (np.asarray(documents, float) * np.asarray(query, float)).sum(axis=1)[None]

    return 100 * mteb.evaluate(Model(), mteb.get_task(task), cache=None, co2_tracker=False).task_results[0].get_score()


@pytest.mark.parametrize(
    ("task", "mess", "rules"),
    [
        (MIND, lambda tables: tables, {}),
        (MIND, untidy, {}),
        ("SciDocsRR", untidy, {}),
        ("SciDocsRR", untidy, {"skip_first_result": True}),
    ],
    ids=["subqueries", "untidy subqueries", "untidy", "rules of its own"],
)
def test_the_score_is_the_packages_own(online, publish, monkeypatch, task, mess, rules):
    from sentlm.probes.mteb import by_query, package, reranking

    monkeypatch.setattr(by_query, "_QUERIES_AT_ONCE", 7)
    monkeypatch.setattr(by_query, "_JUDGEMENTS_AT_ONCE", 50)
    monkeypatch.setattr(reranking, "_RANKINGS_AT_ONCE", 6)
    for name, value in rules.items():
        monkeypatch.setattr(type(package.open_task(task)), name, value)
    publish(task, mess(tables_of(40, distinct=24)))
    found = run_stage(Mteb(encoder="tiny", task=task), online).metrics["score"]
    assert 10 < found < 90
    assert found == pytest.approx(by_the_package_alone(task, opened(online, "tiny", normalize=True)), abs=1e-9)


def test_only_the_best_thousand_candidates_of_each_subquery_count(online, publish):
    publish(MIND, tables_of(4, documents=1500, distinct=1500, candidates=5000))
    found = run_stage(Mteb(encoder="tiny", task=MIND), online).metrics["score"]
    assert 0 < found == pytest.approx(by_the_package_alone(MIND, opened(online, "tiny", normalize=True)), abs=1e-9)


def test_neither_fetching_nor_scoring_holds_the_candidates_as_python_objects(online, publish, monkeypatch):
    from sentlm.probes.mteb import reranking

    monkeypatch.setattr(reranking, "_RANKINGS_AT_ONCE", 2)
    monkeypatch.setattr("sentlm.probes.mteb.by_query._QUERIES_AT_ONCE", 100)
    publish("SciDocsRR", tables_of(3))
    run_stage(Mteb(encoder="tiny", task="SciDocsRR"), online)  # which imports all that is needed
    tables = tables_of(40, documents=400, subqueries=50, candidates=400)
    publish(MIND, tables)
    tracemalloc.start()
    try:
        run_stage(Mteb(encoder="tiny", task=MIND), online)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30 * len(tables["default"])


def test_every_reranking_task_of_the_benchmark_is_scored_in_batches(online):
    from sentlm.probes.mteb.package import open_task, ranking_metric

    metrics = [ranking_metric(open_task(name)) for name, kind in TYPES.items() if kind == "Reranking"]
    assert len(metrics) == 4 and all(metrics)


def test_reranking_stops_when_its_job_must_end(online, publish):
    publish(MIND, tables_of(5))
    stage = Mteb(encoder="tiny", task=MIND)

    def once_all_is_encoded():
        return len([path for path in context.checkpoints.glob("vectors-*") if not path.suffix]) == 2

    context = context_of(stage, online, "run", should_stop=once_all_is_encoded)
    with pytest.raises(Interrupted):
        stage.run(context)
