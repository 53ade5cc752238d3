"""Reranking by cosine, in memory that grows with the queries and not with their candidates.

The package scores from dicts of every judgement and every cosine, which take tens of GB for MindSmall. Its main
score is a mean of trec_eval's measure, though, so `main_score` gives trec_eval a few rankings at a time. A ranking is
one query's, or that of several subqueries: in MindSmall, each article that a user has read is a subquery.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pytrec_eval
from datasets import Dataset

from sentlm.encoders.shape import Role
from sentlm.probes.mteb import by_query
from sentlm.probes.mteb.by_query import ByQuery
from sentlm.probes.mteb.package import RankingMetric, retrieval_texts
from sentlm.probes.mteb.search import Scores, unit_rows
from sentlm.probes.mteb.shared_pass import SharedPass
from sentlm.runtime import Interrupted

_TEXTS_AT_ONCE = 50_000
_RANKINGS_AT_ONCE = 1000
_Grades = tuple[tuple[str, int], ...]
"""The documents that a ranking's judgements give a score other than 0, each with that score."""


class _Texts:
    """The queries or the documents: each one's number by its id, and its vector, which stays on disk."""

    def __init__(self, shared: SharedPass, table: Dataset, metadata: Any, role: Role) -> None:
        self.ids: list[str] = []
        texts: list[str] = []
        distinct: dict[str, str] = {}  # so that a text is one string, however often it comes
        for start in range(0, len(table), _TEXTS_AT_ONCE):
            some = Dataset.from_dict(table[start : start + _TEXTS_AT_ONCE])
            self.ids += some[:]["id"]
            texts += [distinct.setdefault(text, text) for text in retrieval_texts(some, metadata, role)]
        vectors = shared.vectors(texts, role)[0]
        self.array, self.rows = np.asarray(vectors.array), vectors.rows(texts)
        self._numbers = {name: number for number, name in enumerate(self.ids)}

    def numbers(self, ids: Iterable[str]) -> np.ndarray:
        """-1 for an id that is not one of these."""
        return np.fromiter((self._numbers.get(name, -1) for name in ids), np.int64)

    def all_numbers(self, ids: pa.Array) -> np.ndarray:
        """The numbers of many ids that repeat. Raises `KeyError` for one that is not one of these."""
        encoded = ids.dictionary_encode()
        distinct = np.fromiter((self._numbers[name] for name in encoded.dictionary.to_pylist()), np.int64)
        return distinct[encoded.indices.to_numpy()]


class _Reranker:
    """The first target's cosines of queries with their candidates."""

    def __init__(self, shared: SharedPass, corpus: Dataset, queries: Dataset, metadata: Any, top_k: int) -> None:
        self._shared, self._top_k = shared, top_k
        self.queries = _Texts(shared, queries, metadata, "query")
        self._documents = _Texts(shared, corpus, metadata, "passage")

    def batches(self, rows: ByQuery) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
        """Judgements or candidates, with the number of each row's query. Rows of other queries are left out."""
        for batch in by_query.batches(rows):
            if self._shared.should_stop():
                raise Interrupted
            numbers = self.queries.numbers(batch["query"].to_pylist())
            yield numbers[numbers >= 0], batch.filter(numbers >= 0)

    def rankings(self, candidates: ByQuery, ranking_of: np.ndarray) -> Iterator[tuple[int, dict[str, float]]]:
        """Each ranking's number and scores, once all of its rows have been read, in whatever order they come.

        `ranking_of` has the ranking of each query, or -1 for a query that is left out.
        """
        rows_left = np.bincount(self._known(candidates), minlength=len(ranking_of))
        waited_for = np.bincount(ranking_of[(ranking_of >= 0) & (rows_left > 0)])
        unfinished: dict[int, dict[str, float]] = {}
        for queries, batch in self.batches(candidates):
            counted = np.zeros(len(queries), bool)
            for row, query in enumerate(queries.tolist()):  # of a query's rows, the last counts
                rows_left[query] -= 1
                counted[row] = not rows_left[query] and ranking_of[query] >= 0
            if not counted.any():
                continue
            queries, lists = queries[counted], batch["documents"].filter(counted)
            documents, lengths = self._documents.all_numbers(lists.flatten()), lists.value_lengths().to_numpy()
            offsets, rankings = np.r_[0, lengths.cumsum()], ranking_of[queries]
            for start, end in pairwise(np.flatnonzero(np.r_[True, rankings[1:] != rankings[:-1], True])):
                ranking, own = int(rankings[start]), documents[offsets[start] : offsets[end]]
                scores = self._best_cosines(queries[start:end], lengths[start:end], own)
                for document, earlier in unfinished.pop(ranking, {}).items():
                    scores[document] = max(earlier, scores.get(document, earlier))
                waited_for[ranking] -= end - start
                if waited_for[ranking]:
                    unfinished[ranking] = scores
                else:
                    yield ranking, scores

    def _known(self, rows: ByQuery) -> np.ndarray:
        numbers = self.queries.numbers(rows.keys())
        return numbers[numbers >= 0]

    def _best_cosines(self, queries: np.ndarray, lengths: np.ndarray, documents: np.ndarray) -> dict[str, float]:
        """Each document's highest cosine with a query that has it among its best candidates.

        `documents` has the candidates of one query after the other, and `lengths` says how many each has.
        """
        distinct, columns = np.unique(documents, return_inverse=True)
        # Documents with one text get exactly one cosine, so that trec_eval breaks their tie by its own rule.
        rows, row_of = np.unique(self._documents.rows[distinct], return_inverse=True)
        cosines = unit_rows(self.queries.array[self.queries.rows[queries]]) @ unit_rows(self._documents.array[rows]).T
        if cosines.isnan().any():
            raise FloatingPointError("a query or a document has a vector that is not finite")
        scores = np.full((len(queries), len(distinct)), -np.inf, np.float32)
        asking = np.repeat(np.arange(len(queries)), lengths)
        scores[asking, columns] = cosines.numpy()[asking, row_of[columns]]
        if len(distinct) > self._top_k:
            np.put_along_axis(scores, scores.argsort(axis=1, kind="stable")[:, : -self._top_k], -np.inf, axis=1)
        best = zip(distinct.tolist(), scores.max(axis=0).tolist(), strict=True)
        return {self._documents.ids[number]: score for number, score in best if score != -np.inf}


def rerank(
    shared: SharedPass, corpus: Dataset, queries: Dataset, metadata: Any, top_k: int, candidates: ByQuery
) -> Scores:
    """The first target's scores of each query's candidates, for a task that the package must score itself."""
    reranker = _Reranker(shared, corpus, queries, metadata, top_k)
    ids = reranker.queries.ids
    scores = {ids[number]: ranking for number, ranking in reranker.rankings(candidates, np.arange(len(ids)))}
    return {query: scores.get(query, {}) for query in ids}


def main_score(shared: SharedPass, metadata: Any, metric: RankingMetric, split: Mapping[str, Any]) -> float:
    """The first target's main score on one split of a task, as the package would compute it."""
    reranker = _Reranker(shared, split["corpus"], split["queries"], metadata, metric.top_k)
    ranking_of, grades = _judgements(reranker, split["relevant_docs"], metric)
    candidates = split["top_ranked"]
    if candidates is None:
        candidates = dict.fromkeys(reranker.queries.ids, split["corpus"][:]["id"])
    rankings, total = reranker.rankings(candidates, ranking_of), 0.0
    while some := dict(islice(rankings, _RANKINGS_AT_ONCE)):
        relevant = {str(ranking): dict(grades[ranking]) for ranking in some if grades[ranking]}
        results = {str(ranking): scores for ranking, scores in some.items() if grades[ranking]}
        if relevant:  # a ranking with no relevant document, or with no candidate, scores 0
            measured = pytrec_eval.RelevanceEvaluator(relevant, {metric.measure}).evaluate(results)
            total += sum(value for values in measured.values() for value in values.values())
    return total / len(grades)


def _judgements(reranker: _Reranker, judgements: ByQuery, metric: RankingMetric) -> tuple[np.ndarray, list[_Grades]]:
    """The ranking of each query, or -1 if it has no judgement, and the grades of each ranking.

    Subqueries all have the same judgements, so those of the first are read.
    """
    ids = reranker.queries.ids
    ranking_of = np.full(len(ids), -1)
    is_read = np.zeros(len(ids), bool)
    merged: dict[str, int] = {}
    grades: list[_Grades] = []
    distinct: dict[tuple[str, int], tuple[str, int]] = {}  # so that a grade is one object, however often it comes
    for queries, batch in reranker.batches(judgements):
        for query in queries[batch["documents"].value_lengths().to_numpy() > 0].tolist():
            if ranking_of[query] < 0:
                ranking = len(grades)
                if metric.merges_subqueries:
                    ranking = merged.setdefault(ids[query].rpartition("_")[0], ranking)
                ranking_of[query] = ranking
                if ranking == len(grades):
                    is_read[query] = True
                    grades.append(())
        read = is_read[queries]
        _, documents, scores = batch.filter(read).to_pydict().values()
        for ranking, names, values in zip(ranking_of[queries[read]].tolist(), documents, scores, strict=True):
            judged = dict(grades[ranking]) | dict(zip(names, values, strict=True))
            grades[ranking] = tuple(distinct.setdefault(grade, grade) for grade in judged.items() if grade[1])
    return ranking_of, grades
