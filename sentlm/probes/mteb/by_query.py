"""A task's judgements, or its candidates, as a Parquet file that is written and read in batches.

MindSmallReranking has 97 million of each. A row holds a query's id, documents' ids and, for judgements, their scores.
A query's judgements may be spread over several rows. Where two rows disagree, the later one counts.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_SCHEMA = pa.schema({"query": pa.string(), "documents": pa.list_(pa.string()), "scores": pa.list_(pa.int32())})
_JUDGEMENTS = pa.schema({"query-id": pa.string(), "corpus-id": pa.string(), "score": pa.int32()})
_CANDIDATES = pa.schema({"query-id": pa.string(), "corpus-ids": pa.list_(pa.string())})
_QUERIES_AT_ONCE = 4096
_JUDGEMENTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class File:
    """Judgements or candidates on disk."""

    path: Path

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            yield from file.iter_batches(_QUERIES_AT_ONCE, columns=columns, use_threads=False)

    def keys(self) -> Iterator[str]:
        """The query of each row."""
        for batch in self.batches(["query"]):
            yield from batch["query"].to_pylist()

    def load(self) -> dict[str, Any]:
        """All of it, in the form that `save` takes. Each id is one string in memory, however many queries name it."""
        by_query: dict[str, Any] = {}
        for batch in self.batches():
            for query, documents, scores in zip(*batch.to_pydict().values(), strict=True):
                ids = map(sys.intern, documents)
                if scores is None:
                    by_query[sys.intern(query)] = list(ids)
                else:
                    by_query.setdefault(sys.intern(query), {}).update(zip(ids, scores, strict=True))
        return by_query


ByQuery = File | Mapping[str, Any]
"""A file, or a mapping in which each query has a list of documents or a mapping from documents to scores."""


def batches(by_query: ByQuery) -> Iterator[pa.RecordBatch]:
    """Its rows, a few thousand at a time."""
    if isinstance(by_query, File):
        yield from by_query.batches()
        return
    remaining = iter(by_query.items())
    while some := dict(islice(remaining, _QUERIES_AT_ONCE)):
        documents = [list(entry) for entry in some.values()]
        scores = [list(entry.values()) if isinstance(entry, Mapping) else None for entry in some.values()]
        yield pa.record_batch([list(some), documents, scores], schema=_SCHEMA)


def save(by_query: Mapping[str, Any], path: Path) -> File:
    """Write judgements or candidates that are in memory."""
    return _write(batches(by_query), path)


def save_judgements(rows: Iterable[pa.RecordBatch], path: Path) -> File:
    """Write the hub's `qrels`, which has a row for each judgement."""

    def by_query(table: pa.RecordBatch) -> pa.RecordBatch:
        queries, documents, scores = table.columns
        changes = pc.not_equal(queries[1:], queries[:-1]).to_numpy(zero_copy_only=False)
        offsets = pa.array(np.flatnonzero(np.r_[True, changes, True]), pa.int32())
        lists = [pa.ListArray.from_arrays(offsets, values) for values in (documents, scores)]
        return pa.record_batch([queries.take(offsets[:-1]), *lists], schema=_SCHEMA)

    return _write(map(by_query, _in_batches_of(_JUDGEMENTS_AT_ONCE, rows, _JUDGEMENTS)), path)


def save_candidates(rows: Iterable[pa.RecordBatch], path: Path) -> File:
    """Write the hub's `top_ranked`, which has a row for each query."""
    tables = _in_batches_of(_QUERIES_AT_ONCE, rows, _CANDIDATES)
    no_scores = _SCHEMA.field("scores").type
    return _write((pa.record_batch([*t.columns, pa.nulls(len(t), no_scores)], schema=_SCHEMA) for t in tables), path)


def _in_batches_of(size: int, rows: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The columns of `schema`, in batches of `size` rows. The hub's own may be of a thousand rows or of millions."""
    waiting = schema.empty_table()
    for batch in rows:
        waiting = pa.concat_tables([waiting, pa.table(batch.select(schema.names)).cast(schema)])
        while len(waiting) >= size:
            yield from waiting[:size].combine_chunks().to_batches()
            waiting = waiting[size:]
    if len(waiting):
        yield from waiting.combine_chunks().to_batches()


def _write(rows: Iterable[pa.RecordBatch], path: Path) -> File:
    with pq.ParquetWriter(path, _SCHEMA) as writer:
        for batch in rows:
            writer.write_batch(batch)
    return File(path)
