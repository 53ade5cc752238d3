"""T5's decoder, without its encoder stack, writing a sentence back from one vector."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from transformers import GenerationConfig
from transformers.modeling_outputs import BaseModelOutput

from sentlm.hardware import onednn

PADDING = -100


class VectorDecoder(nn.Module):
    """T5's decoder, whose cross-attention sees only the vector, after a linear layer and a layer norm."""

    def __init__(self, t5: Any, width: int) -> None:
        super().__init__()
        # Deleted, because generation cannot do with None, and DDP cannot do with weights that get no gradient.
        del t5.encoder
        t5.config.num_layers = t5.config.num_decoder_layers  # generation sizes its cache by the encoder's depth
        onednn.use_in(t5)
        self.t5 = t5
        self.project = nn.Linear(width, t5.config.d_model, bias=False)
        self.norm = nn.LayerNorm(t5.config.d_model)
        # Not the checkpoint's own settings, which may ask for sampling or forbid repeated words.
        t5.generation_config = GenerationConfig(
            decoder_start_token_id=t5.config.pad_token_id,
            pad_token_id=t5.config.pad_token_id,
            eos_token_id=t5.config.eos_token_id,
        )

    def _memory(self, vectors: torch.Tensor) -> BaseModelOutput:
        states = self.norm(self.project(vectors))
        return BaseModelOutput(last_hidden_state=states[:, None])

    def forward(self, vectors: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self.losses(vectors, targets).sum()

    def losses(self, vectors: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The loss of each sentence [batch], summed over its tokens, from [batch, width] and [batch, tokens]."""
        start = self.t5.generation_config.decoder_start_token_id
        # Padding is on the right, so the causal mask already hides it from every real token.
        previous = nn.functional.pad(targets[:, :-1], (1, 0), value=start).clamp(min=0)
        logits = self.t5(encoder_outputs=self._memory(vectors), decoder_input_ids=previous, use_cache=False).logits
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), ignore_index=PADDING, reduction="none"
        )
        return losses.view_as(targets).sum(dim=1)

    @torch.no_grad()
    def generate(self, vectors: torch.Tensor, *, beams: int, max_tokens: int) -> list[list[int]]:
        """Token ids by beam search."""
        # Each process has the whole model and sentences of its own, so none may wait for another.
        options = {"num_beams": beams, "max_new_tokens": max_tokens, "use_cache": True, "synced_gpus": False}
        return self.t5.generate(encoder_outputs=self._memory(vectors), **options).tolist()


class Targets:
    """Sentences as T5's tokens, and back."""

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self.tokenizer, self.max_tokens = tokenizer, max_tokens

    def ids(self, sentences: Sequence[str]) -> list[list[int]]:
        """Each sentence's tokens, cut to the limit, with the end token last."""
        return self.tokenizer(list(sentences), truncation=True, max_length=self.max_tokens)["input_ids"]

    def batch(self, sentences: Sequence[str]) -> torch.Tensor:
        """The tokens as [sentences, tokens], filled up with `PADDING`."""
        rows = [torch.tensor(ids) for ids in self.ids(sentences)]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)

    def text(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """The sentences that these tokens spell."""
        # T5 has more output rows than its tokenizer has tokens, and a weak model may choose one of them.
        size = len(self.tokenizer)
        known = [[token for token in row if token < size] for row in ids]
        written = self.tokenizer.batch_decode(known, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [" ".join(text.split()) for text in written]

    def round_trip(self, sentences: Sequence[str]) -> list[str]:
        """What a decoder that made no mistake would write."""
        return self.text(self.ids(sentences))

    def count_cut(self, sentences: Sequence[str]) -> int:
        """How many of the sentences have more tokens than the limit."""
        longer = self.tokenizer(list(sentences), truncation=True, max_length=self.max_tokens + 1)["input_ids"]
        return sum(len(ids) > self.max_tokens for ids in longer)
