"""Supervised SimCSE (Gao, Yao and Chen, 2021): a premise must pick its entailed sentence out of the whole batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import nn

from sentlm.hardware import onednn
from sentlm.models.masks import mask_for
from sentlm.models.saving import save_transformer
from sentlm.training.batches import Batch, Share
from sentlm.training.loop import Trainer


class ContrastiveEncoder(nn.Module):
    """A BERT whose pooler, drawn afresh, is SimCSE's projection: `cls` pooling later gives the trained vector."""

    def __init__(self, bert: Any, temperature: float) -> None:
        super().__init__()
        for layer in bert.pooler.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=bert.config.initializer_range)
                nn.init.zeros_(layer.bias)
        onednn.use_in(bert)
        self.bert, self.temperature = bert, temperature

    def embed(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """Unit vectors [sentences, width] in fp32."""
        pooled = self.bert(input_ids=input_ids, attention_mask=mask_for(self.bert, attention_mask)).pooler_output
        return nn.functional.normalize(pooled.float(), dim=-1)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, share: Share) -> torch.Tensor:
        """The loss summed over this process's triples, whose sentences come as premise, entailed, contradicting.

        A premise's negatives are every other entailed sentence and every contradiction, on all processes.
        """
        triples = self.embed(input_ids, attention_mask).unflatten(0, (-1, 3))
        candidates = share.gather(triples[:, 1:]).flatten(0, 1)
        # Dividing by 0.05 magnifies rounding twentyfold, so this stays out of mixed precision.
        with torch.autocast(triples.device.type, enabled=False):
            logits = triples[:, 0] @ candidates.T / self.temperature
        entailed = 2 * (share.start + torch.arange(len(triples), device=triples.device))
        return nn.functional.cross_entropy(logits, entailed, reduction="sum")

    def export(self, folder: Path, tokenizer: Any) -> None:
        """Write a folder that transformers loads as it does any BERT."""
        save_transformer(self.bert, tokenizer, folder)


def _tokens(tokenizer: Any, sentences: list[str], max_length: int | None) -> dict[str, Any]:
    tokens = tokenizer(sentences, padding=True, truncation=True, max_length=max_length, return_tensors="pt")
    return {"input_ids": tokens["input_ids"], "attention_mask": tokens["attention_mask"]}


def collate(triples: Sequence[Sequence[str]], tokenizer: Any, max_length: int, share: Share) -> Batch:
    """The batch of a share's triples, with three sentences for each."""
    sentences = [sentence for index in share.indices for sentence in triples[index]]
    return Batch(_tokens(tokenizer, sentences, max_length) | {"share": share}, count=len(share.indices))


def sts_score(trainer: Trainer, pairs: Sequence[tuple[str, str, float]], tokenizer: Any, model: Any) -> float:
    """Spearman's correlation of cosines with people's scores, in percent. Sentences are read whole."""

    def cosines(indices: np.ndarray) -> list[float]:
        sentences = [sentence for index in indices for sentence in pairs[index][:2]]
        vectors = model.embed(**trainer.to_device(_tokens(tokenizer, sentences, None)))
        return (vectors[0::2] * vectors[1::2]).sum(dim=1).tolist()

    predicted = trainer.predict(model, len(pairs), cosines)
    if len(set(predicted)) == 1:  # a collapsed encoder ranks nothing
        return 0.0
    return 100 * float(spearmanr(predicted, [score for *_, score in pairs]).statistic)
