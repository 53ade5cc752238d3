"""Retrieval by cosine. Only each query's best documents are kept of a corpus."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from sentlm.encoders.encoder import CHUNK, EncodedBatch, in_batches, vectors_of
from sentlm.encoders.writing import Target
from sentlm.probes.mteb.package import retrieval_texts
from sentlm.probes.mteb.shared_pass import SharedPass, saved
from sentlm.runtime import Interrupted
from sentlm.utils import atomic
from sentlm.utils.heap import keeping_freed_memory

Scores = dict[str, dict[str, float]]
"""For each query's id, the scores of documents by their ids."""

_BATCHES_A_MERGE = 16
"""Choosing the best anew costs the same for few documents as for many, so it is done after this many batches."""


def unit_rows(vectors: Any, device: torch.device | None = None) -> torch.Tensor:
    """Vectors as a float32 matrix whose rows have length 1."""
    rows = torch.atleast_2d(torch.as_tensor(vectors, dtype=torch.float32, device=device))
    return torch.nn.functional.normalize(rows, dim=1)


class _Ranking:
    """One representation's best documents so far for each query, and how far through the corpus it is."""

    def __init__(self, target: Target, name: str, queries: np.ndarray, top_k: int, device: torch.device) -> None:
        self.target, self._name, self._top_k = target, name, top_k
        self._queries = unit_rows(queries, device)
        self.scores = torch.empty((len(queries), 0), device=device)
        self.documents = torch.empty((len(queries), 0), dtype=torch.int32, device=device)
        self.chunk = self.truncated = 0
        """The chunks before this one are done, and `truncated` counts their texts that were cut short."""
        self.added = np.zeros(CHUNK, bool)
        """For each distinct text of that chunk."""
        if path := saved(target.runtime, name):
            with np.load(path) as state:
                self.scores = torch.from_numpy(state["scores"]).to(device)
                self.documents = torch.from_numpy(state["documents"]).to(device)
                self.chunk, self.truncated, self.added = int(state["chunk"]), int(state["truncated"]), state["added"]

    def add(self, vectors: np.ndarray, indexes: np.ndarray, documents_by_text: Sequence[list[int]]) -> None:
        """Take in the distinct texts at these indexes of the chunk. Documents with one text get exactly one score."""
        new = ~self.added[indexes]
        vectors, indexes = vectors[new], indexes[new]
        columns = [column for column, index in enumerate(indexes) for _ in documents_by_text[index]]
        numbers = [number for index in indexes for number in documents_by_text[index]]
        device = self._queries.device
        scores = (self._queries @ unit_rows(vectors, device).T)[:, columns]
        documents = torch.tensor(numbers, dtype=torch.int32, device=device).expand_as(scores)
        scores, documents = torch.cat([self.scores, scores], dim=1), torch.cat([self.documents, documents], dim=1)
        self.scores, best = scores.topk(min(self._top_k, scores.shape[1]), sorted=False)
        self.documents = documents.gather(1, best)
        self.added[indexes] = True

    def end_chunk(self, truncated: int) -> None:
        self.chunk, self.truncated, self.added = self.chunk + 1, self.truncated + truncated, np.zeros(CHUNK, bool)

    def save(self) -> None:
        with atomic.writing(self.target.runtime.checkpoints / self._name) as path, path.open("wb") as stream:
            scores, documents = self.scores.cpu().numpy(), self.documents.cpu().numpy()
            np.savez(
                stream, scores=scores, documents=documents, chunk=self.chunk, truncated=self.truncated, added=self.added
            )


def retrieve(
    shared: SharedPass, corpus: Dataset, queries: Dataset, metadata: Any, top_k: int, part: str, device: torch.device
) -> Scores:
    """The first target's best documents. `part` tells this corpus from the task's others."""
    texts = retrieval_texts(queries, metadata, "query")
    name = f"ranking-{shared.name(part, CHUNK)}.npz"
    first, *others = zip(shared.targets, shared.vectors(texts, "query"), strict=True)

    def ranking(target: Target, vectors: Any) -> _Ranking:
        return _Ranking(target, name, vectors.array[vectors.rows(texts)], top_k, device)

    scored = ranking(*first)
    if scored.chunk * CHUNK < len(corpus):
        rankings = [scored, *(ranking(*other) for other in others)]
        _rank(shared, corpus, metadata, [other for other in rankings if other.chunk * CHUNK < len(corpus)])
    shared.texts += len(corpus)
    shared.truncated += scored.truncated
    numbers = scored.documents.unique().tolist()
    ids = dict(zip(numbers, corpus.select_columns(["id"])[numbers]["id"], strict=True))
    return {
        query: {ids[number]: score for number, score in zip(documents.tolist(), scores.tolist(), strict=True)}
        for query, documents, scores in zip(queries["id"], scored.documents.cpu(), scored.scores.cpu(), strict=True)
    }


def _rank(shared: SharedPass, corpus: Dataset, metadata: Any, rankings: Sequence[_Ranking]) -> None:
    """Take the rankings to the corpus's end. They are saved then, at intervals, and when the job must end."""
    interval = 60 * rankings[0].target.runtime.execution.checkpoint_minutes
    saved_at = time.monotonic()
    first = min(ranking.chunk for ranking in rankings)
    chunks = _chunks(corpus, metadata, first)
    with keeping_freed_memory(), closing(in_batches(shared.encoder, chunks, "passage")) as prepared:
        for number, (chunk, batches) in enumerate(prepared, first):
            here = [ranking for ranking in rankings if ranking.chunk == number]
            documents_by_place, truncated = list(chunk.values()), 0
            for group in _groups(batches):
                truncated += sum(batch.truncated for batch in group)
                try:
                    _add_group(shared, group, here, documents_by_place)
                except Interrupted:
                    _save(rankings)
                    raise
                shared.progress(number * CHUNK + int(here[0].added.sum()), len(corpus))
                if time.monotonic() - saved_at >= interval:
                    _save(rankings)
                    saved_at = time.monotonic()
            for ranking in here:
                ranking.end_chunk(truncated)
    _save(rankings)


def _add_group(
    shared: SharedPass, group: list[EncodedBatch], rankings: list[_Ranking], documents_by_text: list[list[int]]
) -> None:
    indexes = np.concatenate([batch.places for batch in group])
    behind = [ranking for ranking in rankings if not ranking.added[indexes].all()]
    if not behind:
        return
    by_batch = []
    for batch in group:
        if shared.should_stop():
            raise Interrupted
        by_batch.append(vectors_of(shared.encoder, batch, [ranking.target.view for ranking in behind]))
    for ranking, arrays in zip(behind, zip(*by_batch, strict=True), strict=True):
        ranking.add(np.concatenate(arrays), indexes, documents_by_text)


def _save(rankings: Sequence[_Ranking]) -> None:
    for ranking in rankings:
        ranking.save()


def _chunks(corpus: Dataset, metadata: Any, first: int) -> Iterator[dict[str, list[int]]]:
    """From chunk `first` on: each distinct text, with the numbers of the documents that have it."""
    for start in range(first * CHUNK, len(corpus), CHUNK):
        rows = Dataset.from_dict(corpus[start : start + CHUNK])
        documents: dict[str, list[int]] = {}
        for number, text in enumerate(retrieval_texts(rows, metadata, "passage"), start):
            documents.setdefault(text, []).append(number)
        yield documents


def _groups(batches: Iterable[EncodedBatch]) -> Iterator[list[EncodedBatch]]:
    remaining = iter(batches)
    while group := list(islice(remaining, _BATCHES_A_MERGE)):
        yield group
