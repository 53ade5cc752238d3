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
import torch
from mteb.models import ModelMeta

from sentlm.probes.mteb import local_files, task_download
from sentlm.probes.mteb.package import attach_files, keeping_random_state, members, open_task

# Texts that the encoder is given at once: enough to form batches by length, few enough to show progress.
_CHUNK = 8192


class _Adapter:
    """An `mteb.EncoderProtocol` that compares by cosine."""

    def __init__(self, encode: Callable[[list[str]], np.ndarray], progress: Callable[[int, int], None]) -> None:
        self._encode, self._progress = encode, progress
        self.texts = 0
        self.mteb_model_meta = ModelMeta.create_empty(overwrites={"name": "sentlm/encoder", "revision": "1"})

    def encode(self, inputs: Iterable[Mapping[str, Any]], **_: Any) -> np.ndarray:
        texts = [text for batch in inputs for text in batch["text"]]
        chunks = []
        for start in range(0, len(texts), _CHUNK):
            self._progress(self.texts + start, self.texts + len(texts))
            chunks.append(self._encode(texts[start : start + _CHUNK]))
        self.texts += len(texts)
        return np.concatenate(chunks)

    def similarity(self, first: Any, second: Any) -> torch.Tensor:
        return _unit_rows(first) @ _unit_rows(second).T

    def similarity_pairwise(self, first: Any, second: Any) -> torch.Tensor:
        return (_unit_rows(first) * _unit_rows(second)).sum(dim=-1)


def _unit_rows(vectors: Any) -> torch.Tensor:
    return torch.nn.functional.normalize(torch.atleast_2d(torch.as_tensor(vectors, dtype=torch.float32)), dim=1)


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
                attach_files(task, local_files.read(task.metadata.type, source))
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
