"""A frozen Hugging Face model and its tokenizer: token ids in, hidden states out."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from sentlm.encoders.folder import read_shape
from sentlm.encoders.loading import load_model, load_tokenizer, pooler_fault
from sentlm.encoders.poolings import pooling_named
from sentlm.encoders.shape import no_pooler
from sentlm.errors import InputError

STACKS = {
    "bert": "encoder.layer",
    "camembert": "encoder.layer",
    "distilbert": "transformer.layer",
    "electra": "encoder.layer",
    "mpnet": "encoder.layer",
    "roberta": "encoder.layer",
    "xlm-roberta": "encoder.layer",
}
"""Where the layers are, in models whose hidden state k is the input of their layer k + 1. Others always run whole."""


class _DeepEnough(Exception):
    """Ends a forward pass."""


class Transformer:
    def __init__(self, folder: Path, device: torch.device, *, lowercase: bool | None = None) -> None:
        self.device, self.shape = device, read_shape(folder)
        self.tokenizer = load_tokenizer(folder, lowercase=lowercase)
        self.model = load_model(folder).requires_grad_(False).to(device)
        path = STACKS.get(self.model.config.model_type)
        self._stack = self.model.get_submodule(path) if path else []
        known = self.model.get_input_embeddings().num_embeddings
        if self.tokenizer.vocab_size > known:
            raise InputError(
                f"the tokenizer in {folder} has {self.tokenizer.vocab_size} tokens, and the model knows {known}. "
                "Use the vocabulary that the model was trained with."
            )

    def check(self, name: str) -> None:
        """Raise InputError if this model cannot be pooled that way."""
        pooling = pooling_named(name)
        if pooling.reads_pooler and (fault := pooler_fault(self.model)):
            raise no_pooler(fault)
        starts_with_special_token = self.tokenizer("a", return_special_tokens_mask=True).special_tokens_mask[0]
        if pooling.needs_cls_token and not starts_with_special_token:
            raise InputError(f"pooling {name!r} needs a [CLS] token, and this model has none. Use 'mean'.")

    def tokenize(self, sentences: list[str], max_length: int) -> list[list[int]]:
        tokens = self.tokenizer(
            sentences, truncation=True, max_length=max_length, return_attention_mask=False, return_token_type_ids=False
        )
        # A tokenizer that adds no special tokens makes nothing of an empty sentence.
        return [ids or [self.tokenizer.eos_token_id or 0] for ids in tokens["input_ids"]]

    def states(self, ids: torch.Tensor, mask: torch.Tensor, depth: int) -> Sequence[torch.Tensor]:
        """Hidden states 0 to at least `depth`, each [batch, tokens, width]. The pooler's output follows the last."""
        inputs = {"input_ids": ids.masked_fill(~mask, self.tokenizer.pad_token_id or 0), "attention_mask": mask.long()}
        if depth < len(self._stack):
            return self._first_states(inputs, depth)
        output = self.model(**inputs, output_hidden_states=True, return_dict=True)
        if len(output.hidden_states) != self.shape.layers + 1:
            raise InputError("this model does not have one hidden state for each layer. Bring it in with `function:`.")
        states = list(output.hidden_states)
        if output.get("pooler_output") is not None:
            states.append(output.pooler_output)
        return states

    def _first_states(self, inputs: dict[str, torch.Tensor], depth: int) -> list[torch.Tensor]:
        states: list[torch.Tensor] = []

        def keep(layer: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
            states.append(arguments[0])
            if len(states) > depth:
                raise _DeepEnough

        with contextlib.ExitStack() as hooks, contextlib.suppress(_DeepEnough):
            for layer in self._stack:
                hooks.enter_context(layer.register_forward_pre_hook(keep))
            self.model(**inputs)
        return states
