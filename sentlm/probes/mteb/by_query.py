"""Stores a task's judgements, or its candidates, as Parquet. MindSmallReranking has 97 million of each."""

import sys
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_SCHEMA = pa.schema({"query": pa.string(), "documents": pa.list_(pa.string()), "scores": pa.list_(pa.int32())})
_QUERIES_AT_ONCE = 10_000


def save(by_query: Mapping[str, Any], path: Path) -> None:
    """Each query has a list of documents, or a mapping from documents to their scores."""
    remaining = iter(by_query.items())
    with pq.ParquetWriter(path, _SCHEMA) as writer:
        while some := dict(islice(remaining, _QUERIES_AT_ONCE)):
            documents = [list(each) for each in some.values()]
            scores = [list(each.values()) if isinstance(each, Mapping) else None for each in some.values()]
            writer.write_table(pa.table([list(some), documents, scores], schema=_SCHEMA))


def load(path: Path) -> dict[str, Any]:
    """What `save` was given. Each id is one string in memory, however many queries name it."""
    by_query: dict[str, Any] = {}
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(_QUERIES_AT_ONCE):
            for query, documents, scores in zip(*batch.to_pydict().values(), strict=True):
                ids = list(map(sys.intern, documents))
                by_query[sys.intern(query)] = ids if scores is None else dict(zip(ids, scores, strict=True))
    return by_query
