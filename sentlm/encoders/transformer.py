"""A frozen Hugging Face model and its tokenizer: token ids in, hidden states out."""

import contextlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from sentlm.encoders.folder import STACKS, read_shape
from sentlm.encoders.loading import NO_CODE, load_model, load_tokenizer, pooler_fault
from sentlm.encoders.poolings import pooling_named
from sentlm.encoders.precision import choose_precision
from sentlm.encoders.shape import no_cls_token, no_pooler
from sentlm.encoders.vocabulary import too_many_tokens
from sentlm.errors import InputError
from sentlm.hardware import onednn

POOLER = "pooler"


class _DeepEnough(Exception):
    """Ends a forward pass."""


class Transformer:
    """A frozen Hugging Face model with its tokenizer, which gives hidden states."""

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        *,
        lowercase: bool | None = None,
        dtype: str = "float32",
        code: Mapping[str, Any] | None = None,
        allowed_precision: str = "fp32",
    ) -> None:
        self.device, self.shape = device, read_shape(folder)
        self.lowercase, self.code = lowercase, code or NO_CODE
        self.tokenizer = load_tokenizer(folder, lowercase=lowercase, code=self.code)
        self.model = load_model(folder, dtype=dtype, code=self.code).requires_grad_(False).to(device)
        self.model.config.use_cache = False  # a decoder would keep its keys and values, for tokens that never come
        self._own_code = not type(self.model).__module__.startswith("transformers.")
        path = None if self._own_code else STACKS.get(self.model.config.model_type)
        self._stack: torch.nn.ModuleList = self.model.get_submodule(path) if path else torch.nn.ModuleList()
        self.precision = choose_precision(allowed_precision, device, self.model.dtype)
        # The layers of these models never read a linear layer's weight themselves.
        onednn.pack_frozen(self._stack, torch.bfloat16 if self.precision == "bf16" else torch.float32)
        onednn.use_in(self.model)
        self._folder = folder
        self._model_vocab_size = getattr(self.model.config, "vocab_size", None) or len(self.tokenizer)
        if self.tokenizer.vocab_size > self._model_vocab_size:
            raise too_many_tokens(folder, len(self.tokenizer), self._model_vocab_size)
        self._pad_id = self.tokenizer.pad_token_id or 0

    def check(self, name: str) -> None:
        """Raise InputError if this model cannot be pooled that way."""
        pooling = pooling_named(name)
        if pooling.reads_pooler and (fault := pooler_fault(self.model)):
            raise no_pooler(fault)
        starts_with_special_token = self.tokenizer("a", return_special_tokens_mask=True).special_tokens_mask[0]
        if pooling.needs_cls_token and not starts_with_special_token:
            raise no_cls_token(name)

    def tokenize(self, sentences: list[str], max_length: int) -> list[list[int]]:
        """The token ids of each sentence, cut to `max_length`."""
        tokens = self.tokenizer(
            sentences, truncation=True, max_length=max_length, return_attention_mask=False, return_token_type_ids=False
        )
        # A tokenizer that adds no special tokens makes nothing of an empty sentence.
        rows = [ids or [self.tokenizer.eos_token_id or 0] for ids in tokens["input_ids"]]
        if max(map(max, rows)) >= self._model_vocab_size:
            raise too_many_tokens(self._folder, len(self.tokenizer), self._model_vocab_size)
        return rows

    def states(self, ids: torch.Tensor, mask: torch.Tensor, layers: Collection[int]) -> dict[int | str, torch.Tensor]:
        """At least these hidden states, each [batch, tokens, width]. With the last comes any pooler's output."""
        inputs = {"input_ids": ids.masked_fill(~mask, self._pad_id), "attention_mask": mask.long()}
        if max(layers) < len(self._stack):
            return dict(enumerate(self._first_states(inputs, max(layers))))
        last = self.shape.layers
        states: dict[int | str, torch.Tensor] = {}
        if self._own_code and min(layers) == last:  # many such models give no other state, and take no such option
            output = self.model(**inputs)
        else:
            output = self.model(**inputs, output_hidden_states=True, return_dict=True)
            if len(getattr(output, "hidden_states", None) or ()) != last + 1:
                raise InputError(
                    "this model does not give one hidden state for each layer. Bring it in with `function:`."
                )
            states.update(enumerate(output.hidden_states))
        if self._own_code:
            states[last] = output[0]
        if getattr(output, "pooler_output", None) is not None:
            states[POOLER] = output.pooler_output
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
