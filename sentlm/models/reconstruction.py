"""The decoder's task: batches from a frozen encoder, held-out loss, and sentences written back."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
import torch

from sentlm.models.t5_decoder import PADDING, Targets, VectorDecoder
from sentlm.models.text_metrics import BertScorer, bleu, overlap_by_sentence
from sentlm.training.batches import Batch
from sentlm.training.loop import Trainer

_SENTENCES_AT_ONCE = 16  # with four beams each, T5-large's cache for 128 tokens takes 1.6 GB


class Reconstruction:
    """Makes batches for a decoder from the vectors that `encode` gives, and scores what it writes."""

    def __init__(
        self, trainer: Trainer, model: VectorDecoder, encode: Callable[[list[str]], np.ndarray], targets: Targets
    ) -> None:
        self.trainer, self.model, self.encode, self.targets = trainer, model, encode, targets

    def _vectors(self, sentences: list[str]) -> torch.Tensor:
        # A user's own encoder may be a torch model, and must give the vectors in evaluation that it gave in training.
        with torch.autocast(self.trainer.device.type, enabled=False):
            return torch.tensor(self.encode(sentences), device=self.trainer.device)

    def batch(self, sentences: list[str]) -> Batch:
        targets = self.targets.batch(sentences)
        return Batch({"vectors": self._vectors(sentences), "targets": targets}, count=int((targets != PADDING).sum()))

    def loss(self, sentences: Sequence[str], vectors_of: Sequence[str] | None = None) -> float:
        """Nats a token, given each sentence's own vector or that of its counterpart in `vectors_of`."""
        sources = vectors_of or sentences

        def by_sentence(rows: np.ndarray) -> list[tuple[float, int]]:
            targets = self.targets.batch([sentences[row] for row in rows]).to(self.trainer.device)
            losses = self.model.losses(self._vectors([sources[row] for row in rows]), targets)
            return list(zip(losses.tolist(), (targets != PADDING).sum(dim=1).tolist(), strict=True))

        pairs = self.trainer.predict(self.model, len(sentences), by_sentence, _SENTENCES_AT_ONCE)
        losses, tokens = zip(*pairs, strict=True)
        loss = sum(losses) / sum(tokens)
        if not math.isfinite(loss):
            raise FloatingPointError(f"the held-out loss is {loss}, in {self.trainer.precision}.")
        return loss

    def write(self, sentences: Sequence[str], beams: int) -> list[str]:
        """What beam search makes of each sentence's vector."""

        def written(rows: np.ndarray) -> list[str]:
            vectors = self._vectors([sentences[row] for row in rows])
            return self.targets.text(self.model.generate(vectors, beams=beams, max_tokens=self.targets.max_tokens))

        return self.trainer.predict(self.model, len(sentences), written, _SENTENCES_AT_ONCE)

    def scores(
        self, written: Sequence[str], references: Sequence[str], scorer: BertScorer | None
    ) -> tuple[dict[str, float], dict[str, list[float]]]:
        """The metrics, and each sentence's own value of those that are means: all but BLEU."""
        by_sentence = overlap_by_sentence(written, references)
        if scorer is not None:

            def by_pair(rows: np.ndarray) -> list[float]:
                return scorer([written[row] for row in rows], [references[row] for row in rows])

            by_sentence["bertscore"] = self.trainer.predict(scorer.model, len(written), by_pair)
        means = {name: fmean(values) for name, values in by_sentence.items()}
        return {"bleu": bleu(written, references), **means}, by_sentence
