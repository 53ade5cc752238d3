"""A transformer as an encoder: batches by length, one forward pass, and every pooling of it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from sentlm.encoders.encoder import EncodedBatch
from sentlm.encoders.poolings import pooling_named
from sentlm.encoders.precision import computing_in
from sentlm.encoders.shape import Role, View
from sentlm.encoders.transformer import POOLER, Transformer
from sentlm.errors import InputError
from sentlm.hardware.devices import device_name, steady_attention

if TYPE_CHECKING:
    from sentlm.encoders.native import NativeModules

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
_PADDING = -1


class NeuralEncoder:
    """The `Encoder` of a transformer. One forward pass serves all the views."""

    def __init__(
        self,
        network: Transformer,
        max_length: int,
        *,
        prompts: Mapping[Role, str] | None = None,
        precision: str = "fp32",
        native: "NativeModules | None" = None,
    ) -> None:
        self._network, self._max_length, self._prompts = network, max_length, prompts or {}
        self._precision, self._native = precision, native
        self._last = network.shape.layers
        self.details: Mapping[str, str] = {"device": device_name(network.device), "precision": precision}
        for prompt in filter(None, self._prompts.values()):
            if len(network.tokenize([prompt.rstrip()], max_length)[0]) >= max_length:
                raise InputError(
                    f"the prompt {prompt[:80]!r} leaves none of the {max_length} tokens for the sentence. "
                    "Raise max_length, or shorten the prompt."
                )

    def batches(self, sentences: list[str], role: Role) -> list[EncodedBatch]:
        texts = [self._prompts.get(role, "") + sentence for sentence in sentences]
        # One token more than the limit shows which sentences pass it. Those are cut again, to keep their last [SEP].
        tokens = self._network.tokenize(texts, self._max_length + 1)
        long = {index for index, ids in enumerate(tokens) if len(ids) > self._max_length}
        for index in long:
            tokens[index] = self._network.tokenize([texts[index]], self._max_length)[0]
        order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
        batches = []
        start = 0
        while start < len(order):
            longest = len(tokens[order[start]])
            indexes = order[start : start + max(1, _BATCH_TOKENS[self._network.device.type] // longest)]
            padded = np.full((len(indexes), longest), _PADDING, np.int32)
            for row, index in enumerate(indexes):
                padded[row, : len(tokens[index])] = tokens[index]
            chosen = [sentences[index] for index in indexes]
            truncated = len(long.intersection(indexes))
            batches.append(
                EncodedBatch(places=indexes, sentences=chosen, role=role, tokens=padded, truncated=truncated)
            )
            start += len(indexes)
        return batches

    def compute(self, batch: EncodedBatch, views: Sequence[View]) -> list[np.ndarray]:
        network = self._network
        arithmetic = computing_in(self._precision, network.device, network.model.dtype)
        with torch.inference_mode(), arithmetic, steady_attention(network.device):
            ids = torch.from_numpy(batch.tokens).to(network.device).long()
            mask = ids != _PADDING
            layers = {layer for view in views for layer in self._layers_read(view)}
            states = network.states(ids, mask, layers) if layers else {}
            if any(view.layer == "mean" for view in views):
                every = [states[layer].float() for layer in range(self._last + 1)]
                states["mean"] = sum(every[1:], every[0]) / len(every)
            pooled = [self._pool(view, states, mask, batch).float() for view in views]
            together = torch.cat(pooled, dim=1).cpu().numpy()  # one wait for the GPU, however many views there are
        ends = np.cumsum([vectors.shape[1] for vectors in pooled])
        return [np.ascontiguousarray(part) for part in np.split(together, ends[:-1], axis=1)]

    def _layers_read(self, view: View) -> Sequence[int]:
        if self._native and not self._native.shares_pass and pooling_named(view.pooling).is_native:
            return []
        return range(self._last + 1) if view.layer == "mean" else [view.layer]

    def _pool(
        self, view: View, states: Mapping[int | str, torch.Tensor], mask: torch.Tensor, batch: EncodedBatch
    ) -> torch.Tensor:
        pooling = pooling_named(view.pooling)
        if pooling.pool is not None:
            tokens = states[POOLER][:, None] if pooling.reads_pooler else states[view.layer]
            return pooling.pool(tokens.float(), mask)
        assert self._native is not None
        if self._native.shares_pass:
            return self._native.from_states(states[self._last], mask, batch.role)
        return self._native.from_sentences(batch.sentences, batch.role)
