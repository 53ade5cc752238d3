"""Pooling `native`: a model's own modules, loaded and run by sentence-transformers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer

from sentlm.encoders.loading import explained
from sentlm.encoders.shape import Role
from sentlm.encoders.transformer import Transformer
from sentlm.hardware import onednn

_TASKS: dict[Role, str | None] = {"text": None, "query": "query", "passage": "document"}
_READ_LAST_STATES = {"Pooling", "Dense", "Normalize", "LayerNorm", "Dropout"}
_SAMPLE = " The Café's 2 owners\ndisagree. "


class NativeModules:
    """A model's own sentence-transformers modules, which compute the pooling `native`.

    Where sentence-transformers would feed the transformer as sentlm does, its later modules are given the states of
    the pass that the other poolings share. Any other model, such as one with a chat template, is run whole.
    """

    def __init__(self, folder: Path, network: Transformer, max_length: int, prompts: Mapping[Role, str]) -> None:
        """`prompts` has every role."""
        self._prompts, self._lowercase = prompts, network.lowercase
        options: dict[str, Any] = {"dtype": network.model.dtype, "use_kernels": False}
        revision = {key: value for key, value in network.code.items() if key == "code_revision"}
        with explained("sentence-transformers model", folder), torch.random.fork_rng(devices=[]):
            self._model = SentenceTransformer(
                str(folder),
                device="cpu",
                local_files_only=True,
                trust_remote_code=network.code["trust_remote_code"],
                model_kwargs=options | revision,
                config_kwargs=dict(revision),
            ).eval()
        self._model.max_seq_length = max_length
        if self._model.tokenizer.pad_token is None:
            self._model.tokenizer.pad_token = self._model.tokenizer.eos_token
        self._later = torch.nn.Sequential(*list(self._model)[1:])
        self._dtype = network.model.dtype
        self._prompt_lengths = {role: self._features(_SAMPLE, role).get("prompt_length") for role in prompts}
        self.shares_pass = self._has_plain_modules() and all(
            self._agrees(network, max_length, role) for role in prompts
        )
        if self.shares_pass:
            del self._model
            self._later.to(network.device)
        else:
            onednn.use_in(self._model.to(network.device))

    def from_states(self, states: torch.Tensor, mask: torch.Tensor, role: Role) -> torch.Tensor:
        """The vectors that the later modules make of the last layer's states."""
        features: dict[str, Any] = {"token_embeddings": states.to(self._dtype), "attention_mask": mask.long()}
        if self._prompt_lengths[role] is not None:
            features["prompt_length"] = self._prompt_lengths[role]
        return self._later(features)["sentence_embedding"]

    def from_sentences(self, sentences: list[str], role: Role) -> torch.Tensor:
        """The vectors that the whole model gives, in a pass of its own."""
        return self._model.encode(
            [self._cased(sentence) for sentence in sentences],
            prompt=self._cased(self._prompts[role]),
            task=_TASKS[role],
            batch_size=len(sentences),
            convert_to_tensor=True,
            show_progress_bar=False,
        )

    def _cased(self, text: str) -> str:
        return text.lower() if self._lowercase else text

    def _features(self, text: str, role: Role) -> dict[str, Any]:
        return self._model.preprocess([self._cased(text)], prompt=self._cased(self._prompts[role]), task=_TASKS[role])

    def _has_plain_modules(self) -> bool:
        own = all(type(module).__module__.startswith("sentence_transformers.") for module in self._model)
        return own and {type(module).__name__ for module in self._later} <= _READ_LAST_STATES

    @torch.inference_mode()
    def _agrees(self, network: Transformer, max_length: int, role: Role) -> bool:
        """Whether both ways give the same tokens, also for a text that is too long, and the same vector."""
        for text in (_SAMPLE + "word " * max_length, _SAMPLE):
            tokens = network.tokenize([self._prompts[role] + text], max_length)
            if tokens != self._features(text, role)["input_ids"].tolist():
                return False
        ids, last = torch.tensor(tokens, device=network.device), network.shape.layers
        mask = torch.ones_like(ids, dtype=torch.bool)
        ours = self.from_states(network.states(ids, mask, [last])[last].cpu(), mask.cpu(), role).float()
        theirs = self.from_sentences([_SAMPLE], role).float()
        tolerance = 1e-3 if self._dtype == torch.float32 else 5e-2
        return ours.shape == theirs.shape and bool((ours - theirs).norm() <= tolerance * theirs.norm())
