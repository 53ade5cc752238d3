"""A transformer as an encoder: batches by length, one forward pass, and every pooling of it."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from sentlm.encoders.encoder import EncodedBatch
from sentlm.encoders.poolings import pooling_named
from sentlm.encoders.shape import View
from sentlm.encoders.transformer import Transformer

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


class NeuralEncoder:
    def __init__(self, network: Transformer, max_length: int) -> None:
        self.network, self.max_length = network, max_length
        self.device, self.width, self.layers = network.device, network.shape.width, network.shape.layers

    def batches(self, sentences: list[str]) -> Iterator[EncodedBatch]:
        # One token more than the limit shows which sentences pass it. Those are cut again, to keep their last [SEP].
        tokens = self.network.tokenize(sentences, self.max_length + 1)
        long = {place for place, ids in enumerate(tokens) if len(ids) > self.max_length}
        for place in long:
            tokens[place] = self.network.tokenize([sentences[place]], self.max_length)[0]
        order = sorted(range(len(tokens)), key=lambda place: -len(tokens[place]))
        start = 0
        while start < len(order):
            size = max(1, _BATCH_TOKENS[self.device.type] // len(tokens[order[start]]))
            places = order[start : start + size]
            yield EncodedBatch(places, [tokens[place] for place in places], len(long.intersection(places)))
            start += size

    def compute(self, items: list[list[int]], views: Sequence[View]) -> list[np.ndarray]:
        lengths = np.array([len(ids) for ids in items])
        real = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(real.shape, np.int64)
        padded[real] = [token for ids in items for token in ids]
        depth = max(self.layers if view.layer == "mean" else view.layer for view in views)
        with torch.inference_mode(), _full_precision(self.device):
            mask = torch.from_numpy(real).to(self.device)
            states = self.network.states(torch.from_numpy(padded).to(self.device), mask, depth)
            by_layer: dict[int | str, torch.Tensor] = dict(enumerate(states))
            if any(view.layer == "mean" for view in views):
                by_layer["mean"] = sum(states[1 : self.layers + 1], states[0]) / (self.layers + 1)
            vectors = []
            for view in views:
                pooling = pooling_named(view.pooling)
                tokens = states[self.layers + 1][:, None] if pooling.reads_pooler else by_layer[view.layer]
                vectors.append(pooling.pool(tokens, mask).contiguous().cpu().numpy())
            return vectors


@contextlib.contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """Vectors are float32 arithmetic, whatever a training loop in the same process has chosen."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_float32_matmul_precision(before)
