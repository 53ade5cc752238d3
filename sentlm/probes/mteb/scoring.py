"""Scores an encoder on one MTEB task. Vectors are made as `mteb` asks for them, and none is kept."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
import mteb
import numpy as np
from datasets import Dataset, DatasetDict
from mteb.abstasks.clustering_legacy import AbsTaskClusteringLegacy
from mteb.models.abs_encoder import AbsEncoder
from mteb.models.model_meta import ModelMeta, ScoringFunction

from sentlm.probes.mteb import local_files, task_download
from sentlm.probes.mteb.package import keeping_random_state, members, open_task

# Texts that the encoder is given at once: enough to form batches by length, few enough to show progress.
_CHUNK = 8192


class _Adapter(AbsEncoder):
    def __init__(self, encode: Callable[[list[str]], np.ndarray], progress: Callable[[int, int], None]) -> None:
        self._encode, self._progress = encode, progress
        self.texts = 0
        self.mteb_model_meta = ModelMeta.create_empty(
            overwrites={"name": "sentlm/encoder", "revision": "1", "similarity_fn_name": ScoringFunction.COSINE}
        )

    def encode(self, inputs: Iterable[Mapping[str, Any]], **_: Any) -> np.ndarray:
        texts = [text for batch in inputs for text in batch["text"]]
        chunks = []
        for start in range(0, len(texts), _CHUNK):
            self._progress(self.texts + start, self.texts + len(texts))
            chunks.append(self._encode(texts[start : start + _CHUNK]))
        self.texts += len(texts)
        return np.concatenate(chunks)


def score(
    name: str,
    source: Path | Mapping[str, Path],
    encode: Callable[[list[str]], np.ndarray],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[float, dict[str, Any]]:
    """The task's main score in percent, and facts about it. `source` is a copy from the hub, or files by role."""
    adapter = _Adapter(encode, progress)
    with keeping_random_state(), _no_side_files(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="The task .* is superseded")
        task = open_task(name)
        try:
            if isinstance(source, Path):
                task_download.attach(task, source)
            else:
                _attach_files(task, local_files.read(task.metadata.type, source))
            # The result cache knows a model by name alone: it would answer for one layer with another's score.
            results = mteb.evaluate(
                adapter,
                task,
                cache=None,
                co2_tracker=False,
                encode_kwargs={"batch_size": _CHUNK, "show_progress_bar": False},
                show_progress_bar=False,
            )
        finally:
            for member in members(task):
                member.unload_data()
    value = 100 * float(results.task_results[0].get_score())
    if not math.isfinite(value):
        raise FloatingPointError(f"{name} has no {task.metadata.main_score}: are all the vectors the same?")
    return value, {
        "task_type": task.metadata.type,
        "main_score": task.metadata.main_score,
        "texts": adapter.texts,
        "mteb": mteb.__version__,
    }


@contextmanager
def _no_side_files() -> Iterator[None]:
    """`datasets` would cache each step beside the tables, in a data folder that is shared and may be read-only."""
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


def _attach_files(task: Any, data: dict[str, Any]) -> None:
    """Put what `files.read` gave under the task's own column names, as its one subset and its one split."""
    split = "test" if "test" in task.eval_splits else task.eval_splits[0]
    task.filter_eval_splits(eval_splits=[split])
    task.hf_subsets = task.hf_subsets[:1]
    splits: Any
    match task.metadata.type:
        case "Retrieval" | "Reranking":
            splits = {split: data | {role: Dataset.from_list(data[role]) for role in ("corpus", "queries")}}
        case "Classification":
            classes = sorted({row["label"] for rows in data.values() for row in rows})
            ids = {label: number for number, label in enumerate(classes)}
            train, test = (
                _table([row | {"label": ids[row["label"]]} for row in data[role]], _text_and_label(task))
                for role in ("train", "test")
            )
            # A task that has no test split of its own is cross-validated; local files always have both.
            task.is_cross_validation, task.train_split = False, "local_train"
            splits = DatasetDict({task.train_split: train, split: test})
        case _:
            splits = DatasetDict({split: _scored_table(task, data["test"])})
    task.dataset, task.data_loaded = {task.hf_subsets[0]: splits}, True


def _scored_table(task: Any, rows: list[Any]) -> Dataset:
    match task.metadata.type:
        case "STS":
            return _table(rows, dict(zip(("sentence1", "sentence2"), task.column_names, strict=True)))
        case "PairClassification":
            names = (task.input1_column_name, task.input2_column_name, task.label_column_name)
            return _table(rows, dict(zip(("sentence1", "sentence2", "label"), names, strict=True)))
        case "Clustering" if isinstance(task, AbsTaskClusteringLegacy):
            sets = [{column: [row[column] for row in each] for column in ("text", "label")} for each in rows]
            return _table(sets, _text_and_label(task))
        case "Clustering":
            return _table([row for each in rows for row in each], _text_and_label(task))
    return _table(rows, {})


def _text_and_label(task: Any) -> dict[str, str]:
    return {"text": task.input_column_name, "label": task.label_column_name}


def _table(rows: list[dict[str, Any]], names: Mapping[str, str]) -> Dataset:
    return Dataset.from_dict({names.get(column, column): [row[column] for row in rows] for column in rows[0]})
