"""Scores representations of one encoder on one MTEB task, with one forward pass for all of them."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import mteb
import numpy as np
import torch
from mteb.models import ModelMeta

from sentlm.encoders.encoder import CHUNK, Encoder, standardized
from sentlm.encoders.standardizing import Standardizer, evenly_spaced
from sentlm.encoders.writing import Target
from sentlm.probes.mteb import local_files, package, reranking, search, task_download
from sentlm.probes.mteb.shared_pass import SharedPass, saved
from sentlm.runtime import Interrupted
from sentlm.utils import atomic

_SCORE = "score.json"


class _Adapter:
    """The representation that is being scored, as an `mteb.EncoderProtocol` and an `mteb.SearchProtocol`."""

    def __init__(self, shared: SharedPass, task: Any, device: torch.device) -> None:
        self._shared, self._task, self._device = shared, task, device
        self._standardizers: dict[str, Standardizer] = {}
        self._corpus: Any = None
        self.mteb_model_meta = ModelMeta.create_empty(overwrites={"name": "sentlm/encoder", "revision": "1"})

    def encode(self, inputs: Iterable[Mapping[str, Any]], *, hf_subset: str, **_: Any) -> np.ndarray:
        array = self._vectors([text for batch in inputs for text in batch["text"]])
        view = self._shared.targets[0].view
        if not view.standardize:
            return array
        if hf_subset not in self._standardizers:
            train = package.training_texts(self._task, hf_subset)
            texts = list(dict.fromkeys(train[row] for row in evenly_spaced(len(train))))
            self._standardizers[hf_subset] = Standardizer.fit([self._vectors(texts)])
        return standardized(array, view, self._standardizers[hf_subset])

    def _vectors(self, texts: list[str]) -> np.ndarray:
        vectors = self._shared.vectors(texts, "text")[0]
        return np.asarray(vectors.array[vectors.rows(texts)])

    # The package's own cosine compiles itself on most GPUs, which needs a C compiler on the node.
    def similarity(self, first: Any, second: Any) -> torch.Tensor:
        return search.unit_rows(first) @ search.unit_rows(second).T

    def similarity_pairwise(self, first: Any, second: Any) -> torch.Tensor:
        return (search.unit_rows(first) * search.unit_rows(second)).sum(dim=-1)

    def index(self, corpus: Any, **_: Any) -> None:
        self._corpus = corpus

    def search(
        self, queries: Any, *, task_metadata: Any, hf_split: str, hf_subset: str, top_k: int, top_ranked: Any, **_: Any
    ) -> search.Scores:
        if top_ranked is not None:
            return reranking.rerank(self._shared, self._corpus, queries, task_metadata, top_k, top_ranked)
        part = f"{task_metadata.name} {hf_subset} {hf_split}"
        return search.retrieve(self._shared, self._corpus, queries, task_metadata, top_k, part, self._device)


def score(
    name: str, source: Path | Mapping[str, Path], encoder: Encoder, targets: Sequence[Target], device: torch.device
) -> list[tuple[float, dict[str, Any]]]:
    """For each target, the task's main score in percent and facts about it.

    `source` is a copy from the hub, or files by role. Each score is saved at once, so a later attempt keeps it.
    """
    waiting = [target for target in targets if not saved(target.runtime, _SCORE)]
    with package.keeping_random_state(), _no_side_files(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The task .* is superseded")
        with _data(name, source, targets[0].runtime.checkpoints) as data:
            for index, target in enumerate(waiting):
                shared = SharedPass(encoder, waiting[index:])
                if shared.should_stop():
                    raise Interrupted
                atomic.write_json(target.runtime.checkpoints / _SCORE, _evaluate(name, data, shared, device))
                for folder in target.runtime.checkpoints.glob("vectors-*"):
                    atomic.remove_tree(folder)
    scores = [atomic.read_json(saved(target.runtime, _SCORE) or "") for target in targets]
    for value, facts in scores:
        if value is None:
            raise FloatingPointError(f"{name} has no {facts['main_score']}: are all the vectors the same?")
    return [(value, facts) for value, facts in scores]


@contextmanager
def _data(name: str, source: Path | Mapping[str, Path], scratch: Path) -> Iterator[Path | dict[str, Any]]:
    """A copy from the hub as it is, or the content of local files. Their corpus is a memory-mapped table."""
    if isinstance(source, Path):
        yield source
        return
    data = local_files.read(package.open_task(name).metadata.type, source)
    table = scratch / "corpus.arrow"
    try:
        if "corpus" in data:
            data["corpus"] = package.corpus_table(data["corpus"], table)
        yield data
    finally:
        atomic.remove(table)


def _evaluate(
    name: str, data: Path | dict[str, Any], shared: SharedPass, device: torch.device
) -> tuple[float | None, dict[str, Any]]:
    task = package.open_task(name)
    try:
        metric = None if task.is_aggregate else package.ranking_metric(task)
        if isinstance(data, Path):
            task_download.attach(task, data, streamed=metric is not None)
        else:
            package.attach_files(task, data)
        if metric:
            package.score_splits_with(task, partial(reranking.main_score, shared, task.metadata, metric))
        # The result cache knows a model by name alone: it would answer for one layer with another's score.
        results = mteb.evaluate(
            _Adapter(shared, task, device),
            task,
            cache=None,
            co2_tracker=False,
            encode_kwargs={"batch_size": CHUNK, "show_progress_bar": False},
            show_progress_bar=False,
        )
    finally:
        for member in package.members(task):
            member.unload_data()
    value = 100 * float(results.task_results[0].get_score())
    facts = {
        "task_type": task.metadata.type,
        "main_score": task.metadata.main_score,
        "texts": shared.texts,
        "truncated": shared.truncated,
        "mteb": mteb.__version__,
        **shared.encoder.details,
    }
    if not math.isfinite(value):
        return None, facts
    return value, facts


@contextmanager
def _no_side_files() -> Iterator[None]:
    """Turn off the cache of `datasets`, which would write into a data folder that may be shared or read-only."""
    caching, bars = datasets.is_caching_enabled(), datasets.is_progress_bar_enabled()
    datasets.disable_caching()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if caching:
            datasets.enable_caching()
        if bars:
            datasets.enable_progress_bars()
