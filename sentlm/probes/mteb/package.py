"""The `mteb` package's tasks as fresh objects, and all that sentlm knows of its undocumented parts.

Importing this takes several seconds, but does not load torch.
"""

import random
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any
from unittest import mock

import mteb
import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, load_dataset_builder
from datasets.naming import filenames_for_dataset_split
from mteb._create_dataloaders import create_dataloader
from mteb.abstasks import AbsTaskClusteringLegacy, AbsTaskRetrieval
from mteb.abstasks.retrieval_dataset_loaders import RetrievalDatasetLoader
from mteb.types import PromptType

from sentlm.data.hub import within_rate_limit
from sentlm.encoders.shape import Role
from sentlm.errors import InputError, unknown
from sentlm.probes.mteb import by_query
from sentlm.probes.mteb.names import BENCHMARK, TYPES

_CORPUS = pa.schema(dict.fromkeys(("id", "title", "text"), pa.string()))
_CANDIDATE_BYTES = 40
"""What the ids of one candidate for reranking take, about."""
_MAIN_SCORE = re.compile(r"(max_over_subqueries_)?(map|ndcg|recall)_at_(\d+)")
_TREC_MEASURES = {"map": "map_cut", "ndcg": "ndcg_cut", "recall": "recall"}


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Restore the global generators afterwards. `mteb` seeds them whenever it builds a task or an evaluator."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(devices=gpus))
        yield


def open_task(name: str) -> Any:
    """The package's task of this name.

    One of the 56 has the benchmark's split and English subset. Any other has all that the package gives it.
    """
    with keeping_random_state(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name in TYPES:
            # The benchmark's own objects are shared by the whole process, and would keep one run's data for the next.
            listed = next(task for task in mteb.get_benchmark(BENCHMARK).tasks if task.metadata.name == name)
            subsets = list(listed.hf_subsets) if listed.metadata.is_multilingual else None
            return mteb.get_task(name, eval_splits=list(listed.eval_splits), hf_subsets=subsets)
        try:
            task = mteb.get_task(name)
        except KeyError:
            others = (other.metadata.name for other in mteb.get_tasks(exclude_superseded=False))
            raise unknown("MTEB task", name, dict.fromkeys([*TYPES, *others])) from None
    if set(task.metadata.modalities) != {"text"}:
        raise InputError(
            f"the MTEB task {name} needs {' and '.join(task.metadata.modalities)}. Choose one of text alone."
        )
    return task


def members(task: Any) -> list[Any]:
    """The tasks that hold the data: an aggregate such as CQADupstackRetrieval is the mean of several."""
    if not task.is_aggregate:
        return [task]
    return [leaf for member in task.metadata.tasks for leaf in members(member)]


def facts(name: str) -> dict[str, Any]:
    """What planning needs to know of a task."""
    task = open_task(name)
    return {
        "type": str(task.metadata.type),
        "bytes": _stated_bytes(task),
        "has_training_split": _has_training_split(task),
    }


def _stated_bytes(task: Any) -> int | None:
    """The size of a task's text, by the statistics that the package has of most tasks."""
    statistics = [member.metadata.descriptive_stats for member in members(task)]
    if not all(statistics):
        return None
    parts = [part for splits in statistics for split in splits.values() for part in split.values()]
    counts = [part for part in parts if isinstance(part, dict)]
    text = sum(part.get("total_text_length", 0) for part in counts)
    candidates = sum(part.get("num_top_ranked", 0) for part in counts)
    total = text + _CANDIDATE_BYTES * candidates
    return total or None


def _has_training_split(task: Any) -> bool:
    """Whether a classifier is trained on one split and scored on others."""
    split = getattr(task, "train_split", None)
    return split is not None and split not in task.eval_splits and not getattr(task, "is_cross_validation", False)


def training_texts(task: Any, subset: str) -> Sequence[str]:
    """The texts of a task's training split."""
    splits = task.dataset.get(subset, task.dataset)
    return splits[task.train_split][task.input_column_name]


def retrieval_texts(rows: Dataset, metadata: Any, role: Role) -> list[str]:
    """Texts as the package gives them to an encoder: a document with its title, a query with any instruction."""
    prompt_type = PromptType.query if role == "query" else PromptType.document
    prepared = create_dataloader(rows, task_metadata=metadata, prompt_type=prompt_type).dataset
    return prepared.select_columns(["text"])[:]["text"]


def corpus_table(documents: Iterable[Mapping[str, str]], path: Path) -> Dataset:
    """Write documents to `path` as they come, and give them back memory-mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remaining = iter(documents)
    with pa.ipc.new_stream(str(path), _CORPUS) as writer:
        while some := list(islice(remaining, 1000)):
            writer.write_table(pa.Table.from_pylist(some, _CORPUS))
    return Dataset.from_file(str(path))


@contextmanager
def loaded_data(task: Any, folder: Path) -> Iterator[Any]:
    """Download a task's data, and give it as the package prepares it for scoring.

    The judgements and candidates of a reranking task go straight to files in `folder`, and are given as those.
    """
    try:
        with ExitStack() as stack:
            stack.enter_context(keeping_random_state())
            if task.metadata.type == "Reranking" and _inherits(task, "load_data", "dataset_transform"):
                stack.enter_context(_loading_into_files(folder))
            within_rate_limit(task.load_data)
        if isinstance(task, AbsTaskRetrieval):
            task.convert_v1_dataset_format_to_v2(num_proc=None)
        yield task.dataset
    finally:
        task.unload_data()


def _inherits(task: Any, *methods: str) -> bool:
    """Whether a task does these steps as all retrieval tasks do."""
    return all(getattr(type(task), name, None) is getattr(AbsTaskRetrieval, name) for name in methods)


def _loading_into_files(folder: Path) -> Any:
    """A context in which the package's loader gives `by_query.File`s. Its own dicts take 200 bytes a candidate."""
    paths = (path for number in count() if not (path := folder / f"by-query-{number}.parquet").exists())

    def judgements(loader: Any, *_: Any) -> by_query.File:
        config = "default" if "default" in loader.dataset_configs else "qrels"
        config = f"{loader.config}-qrels" if loader.config else config
        return by_query.save_judgements(_hub_rows(loader, config), next(paths))

    def candidates(loader: Any, *_: Any) -> by_query.File:
        config = f"{loader.config}-top_ranked" if loader.config else "top_ranked"
        return by_query.save_candidates(_hub_rows(loader, config), next(paths))

    return mock.patch.multiple(RetrievalDatasetLoader, _load_qrels=judgements, _load_top_ranked=candidates)


def _hub_rows(loader: Any, config: str) -> Iterator[pa.RecordBatch]:
    """The rows of one of a repository's tables. `load_dataset` would map all of its gigabytes into memory."""
    split = loader._get_split(config)
    builder = load_dataset_builder(loader.hf_repo, config, revision=loader.revision)
    builder.download_and_prepare()
    shards = builder.info.splits[split].shard_lengths
    for name in filenames_for_dataset_split(builder.cache_dir, builder.dataset_name, split, "arrow", shards):
        with pa.OSFile(name) as file:
            yield from pa.ipc.open_stream(file)


@dataclass(frozen=True)
class RankingMetric:
    """A main score that is the mean over queries of one of trec_eval's measures."""

    measure: str
    """As trec_eval names it, such as `map_cut.1000`."""
    top_k: int
    """How many of a query's best candidates count."""
    merges_subqueries: bool
    """Whether queries whose ids differ only after the last `_` are one, in which a document has its best score."""


def ranking_metric(task: Any) -> RankingMetric | None:
    """The main score of a reranking task. None for another kind of task, or one with rules of its own."""
    if task.metadata.type != "Reranking" or not _inherits(task, "evaluate", "_evaluate_subset"):
        return None
    name = _MAIN_SCORE.fullmatch(task.metadata.main_score)
    if not name or task.ignore_identical_ids or task.skip_first_result:
        return None
    merges = bool(name[1])
    if not (merges or _inherits(task, "task_specific_scores")):
        return None
    return RankingMetric(f"{_TREC_MEASURES[name[2]]}.{name[3]}", max(task.k_values), merges)


def score_splits_with(task: Any, main_score: Callable[[Mapping[str, Any]], float]) -> None:
    """Have a function of each split's data give the task's main score. The package still averages the splits."""
    name = task.metadata.main_score
    task._evaluate_subset = lambda _, split, **__: {name: round(main_score(split), 5)}  # rounded as its own are


def attach_data(task: Any, data: Any) -> None:
    """Give a task data in the form of `loaded_data`, so that it downloads nothing."""
    task.dataset, task.data_loaded = data, True


def attach_files(task: Any, data: dict[str, Any]) -> None:
    """Put what `local_files.read` gave under the task's own column names, as its one subset and its one split.

    A corpus must have been through `corpus_table`.
    """
    split = "test" if "test" in task.eval_splits else task.eval_splits[0]
    task.filter_eval_splits(eval_splits=[split])
    task.hf_subsets = task.hf_subsets[:1]
    splits: Any
    match task.metadata.type:
        case "Retrieval" | "Reranking":
            splits = {split: data | {"queries": Dataset.from_list(data["queries"])}}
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
    attach_data(task, {task.hf_subsets[0]: splits})


def _scored_table(task: Any, rows: list[Any]) -> Dataset:
    match task.metadata.type:
        case "STS":
            return _table(rows, dict(zip(("sentence1", "sentence2"), task.column_names, strict=True)))
        case "PairClassification":
            names = (task.input1_column_name, task.input2_column_name, task.label_column_name)
            return _table(rows, dict(zip(("sentence1", "sentence2", "label"), names, strict=True)))
        case "Clustering" if isinstance(task, AbsTaskClusteringLegacy):
            sets = [{column: [row[column] for row in subset] for column in ("text", "label")} for subset in rows]
            return _table(sets, _text_and_label(task))
        case "Clustering":
            return _table([row for subset in rows for row in subset], _text_and_label(task))
    return _table(rows, {})


def _text_and_label(task: Any) -> dict[str, str]:
    return {"text": task.input_column_name, "label": task.label_column_name}


def _table(rows: list[dict[str, Any]], names: Mapping[str, str]) -> Dataset:
    return Dataset.from_dict({names.get(column, column): [row[column] for row in rows] for column in rows[0]})
