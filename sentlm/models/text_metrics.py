"""How close written sentences are to their references: BLEU, ROUGE and BERTScore, all in percent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer
from sacrebleu.metrics import BLEU

ROUGES = ("rouge1", "rouge2", "rougeL")


def bleu(candidates: Sequence[str], references: Sequence[str]) -> float:
    """The BLEU of the corpus as a whole."""
    # `force`: BookCorpus comes tokenised, which sacrebleu would warn of.
    return BLEU(force=True).corpus_score(list(candidates), [list(references)]).score


def overlap_by_sentence(candidates: Sequence[str], references: Sequence[str]) -> dict[str, list[float]]:
    """For each pair, the F1 of each ROUGE, and 100 or 0 for whether it came back word for word."""
    pairs = list(zip(candidates, references, strict=True))
    rouge = RougeScorer(ROUGES, tokenizer=DefaultTokenizer(use_stemmer=False))
    by_pair = [rouge.score(reference, candidate) for candidate, reference in pairs]
    scores = {name: [100.0 * pair_scores[name].fmeasure for pair_scores in by_pair] for name in ROUGES}
    scores["exact_match"] = [100.0 * (candidate.split() == reference.split()) for candidate, reference in pairs]
    return scores


class _TokenStates(NamedTuple):
    vectors: torch.Tensor
    """Of length 1, [batch, tokens, width]."""
    present: torch.Tensor
    """Where there are tokens, [batch, tokens]."""
    words: torch.Tensor
    """Which of those are the sentence's own, and not special ones."""


class BertScorer:
    """BERTScore F1 (Zhang et al., 2020) on a model's last hidden states, without idf weights or rescaling.

    Load the model with only as many layers as the score should use.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model.eval(), tokenizer
        # To a byte-level tokenizer "dog" and " dog" are different words, and the metric is defined on the second.
        # Other tokenizers ignore the space.
        self.prefix = " " if tokenizer.tokenize(" a") != tokenizer.tokenize("a") else ""

    def __call__(self, candidates: Sequence[str], references: Sequence[str], batch_size: int = 32) -> list[float]:
        """One score a pair, in order. A pair with an empty side scores 0."""
        scores: list[float] = []
        # Scores differ in their third digit, which bf16 does not have.
        with torch.no_grad(), torch.autocast(self.model.device.type, enabled=False):
            for start in range(0, len(references), batch_size):
                part = slice(start, start + batch_size)
                scores += self._match(self._states(candidates[part]), self._states(references[part])).tolist()
        return scores

    def _states(self, sentences: Sequence[str]) -> _TokenStates:
        tokens = self.tokenizer(
            [self.prefix + sentence.strip() if sentence.strip() else "" for sentence in sentences],
            padding=True,
            truncation=True,
            return_special_tokens_mask=True,
            return_tensors="pt",
        ).to(self.model.device)
        states = self.model(input_ids=tokens["input_ids"], attention_mask=tokens["attention_mask"]).last_hidden_state
        present = tokens["attention_mask"].bool()
        words = present & (tokens["special_tokens_mask"] == 0)
        return _TokenStates(torch.nn.functional.normalize(states, dim=-1), present, words)

    @staticmethod
    def _match(candidate: _TokenStates, reference: _TokenStates) -> torch.Tensor:
        """The F1 of matching each word to the other sentence's nearest token, which may be [CLS] or [SEP]."""

        def mean_best(source: _TokenStates, target: _TokenStates) -> torch.Tensor:
            best = (source.vectors @ target.vectors.mT).masked_fill(~target.present[:, None], -1).amax(dim=2)
            return (best * source.words).sum(dim=1) / source.words.sum(dim=1)

        precision, recall = mean_best(candidate, reference), mean_best(reference, candidate)
        both_written = candidate.words.any(dim=1) & reference.words.any(dim=1)
        return torch.where(both_written, 200 * precision * recall / (precision + recall), 0)
