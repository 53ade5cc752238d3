"""A made-up reranking task in the hub's layout, shaped as MindSmallReranking is."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.encoders.helpers import make_sentences

ROW_GROUP = 1000
"""As `datasets` writes them."""


def impressions(count, *, documents, query_texts, subqueries, candidates, seed=0):
    """The tables `queries`, `top_ranked` and `default` (the judgements), for up to 1,000 impressions at a time.

    An impression has about `subqueries` queries, which share about `candidates` documents. Up to 3 are relevant.
    """
    chance = np.random.default_rng(seed)
    texts = pa.array(make_sentences(query_texts, longest=26, seed=1))
    ids = pa.array([f"document_{number}" for number in range(documents)])
    for first in range(0, count, 1000):
        queries, shown, scores = [], [], []
        for impression in range(first, min(first + 1000, count)):
            size = min(documents, 1 + chance.geometric(1 / (candidates - 1)))
            own = chance.choice(documents, size, replace=False)
            clicked = chance.permutation(size) < chance.integers(1, 4)
            for subquery in range(chance.geometric(1 / subqueries)):
                queries.append(f"test_query{impression}_{subquery}")
                shown.append(own)
                scores.append(clicked)
        lengths, queries, flat = [len(own) for own in shown], pa.array(queries), ids.take(np.concatenate(shown))
        lists = pa.ListArray.from_arrays(pa.array(np.r_[0, np.cumsum(lengths)], pa.int32()), flat)
        asking = queries.take(np.repeat(np.arange(len(queries)), lengths))
        yield {
            "queries": pa.table({"_id": queries, "text": texts.take(chance.integers(0, query_texts, len(queries)))}),
            "top_ranked": pa.table({"query-id": queries, "corpus-ids": lists}),
            "default": pa.table({"query-id": asking, "corpus-id": flat, "score": np.concatenate(scores).astype(int)}),
        }


def corpus(texts):
    return pa.table({"_id": [f"document_{n}" for n in range(len(texts))], "text": texts, "title": [""] * len(texts)})


def repository(parts, parts_a_file=10):
    """The files of a hub repository by name, from a stream of tables by the name of their configuration."""
    streams, writers = {}, {}
    for number, part in enumerate(parts):
        for config, table in part.items():
            name = f"{config}/test-{number // parts_a_file:05}.parquet"
            if name not in writers:
                streams[name] = io.BytesIO()
                writers[name] = pq.ParquetWriter(streams[name], table.schema)
            writers[name].write_table(table, ROW_GROUP)
        if (number + 1) % parts_a_file == 0:
            while writers:
                writers.popitem()[1].close()
    for writer in writers.values():
        writer.close()
    names = sorted({name.partition("/")[0] for name in streams})
    configs = [{"config_name": name, "data_files": [{"split": "test", "path": f"{name}/test-*"}]} for name in names]
    card = f"---\n{json.dumps({'configs': configs})}\n---\n".encode()
    return {name: stream.getvalue() for name, stream in streams.items()} | {"README.md": card}
