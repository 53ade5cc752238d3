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
    """Write a Parquet file in which each query has a list of documents, or a mapping from documents to scores."""
    remaining = iter(by_query.items())
    with pq.ParquetWriter(path, _SCHEMA) as writer:
        while batch := dict(islice(remaining, _QUERIES_AT_ONCE)):
            documents = [list(entry) for entry in batch.values()]
            scores = [list(entry.values()) if isinstance(entry, Mapping) else None for entry in batch.values()]
            writer.write_table(pa.table([list(batch), documents, scores], schema=_SCHEMA))


def load(path: Path) -> dict[str, Any]:
    """The mapping that `save` wrote. Each id is one string in memory, however many queries name it."""
    by_query: dict[str, Any] = {}
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(_QUERIES_AT_ONCE):
            for query, documents, scores in zip(*batch.to_pydict().values(), strict=True):
                ids = list(map(sys.intern, documents))
                by_query[sys.intern(query)] = ids if scores is None else dict(zip(ids, scores, strict=True))
    return by_query
