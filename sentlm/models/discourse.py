"""The discourse-aware encoder of Chen, Chu and Gimpel (2019): a bidirectional GRU, and heads that train it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import rnn

from sentlm.data.corpora.structured_index import UNKNOWN, StructureIndex, words_of
from sentlm.training.batches import Batch
from sentlm.training.checkpoints import write_tensors

if TYPE_CHECKING:  # stages that only embed need not import Accelerate
    from sentlm.training.loop import Trainer

CLASSES = {"level": 8, "sentence_position": 32, "paragraph_position": 64}
"""Heads that predict a position. The last class stands for all later ones. Every other head predicts a bag of words."""


def _padded(texts: Sequence[Sequence[int] | np.ndarray]) -> dict[str, torch.Tensor]:
    """The `words` and `lengths` of a batch of texts. A text without words reads as one unknown word."""
    lengths = [max(len(text), 1) for text in texts]
    words = np.full((len(texts), max(lengths)), UNKNOWN, np.int64)
    for row, text in zip(words, texts, strict=True):
        row[: len(text)] = text
    return {"words": torch.from_numpy(words), "lengths": torch.tensor(lengths)}


class GruEncoder(nn.Module):
    """Word embeddings and a bidirectional GRU, whose mean state is a sentence's vector."""

    def __init__(self, vocabulary: int, embedding_width: int, hidden_width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, embedding_width)
        self.gru = nn.GRU(embedding_width, hidden_width, batch_first=True, bidirectional=True)

    def forward(self, words: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        """The mean of the states [batch, 2 x hidden], from [batch, words]. Neither direction reads padding."""
        # Autocast may hand cuDNN's recurrent kernels fp16 where bf16 was asked for, and nothing scales the loss then.
        with torch.autocast(words.device.type, enabled=False):
            packed = rnn.pack_padded_sequence(self.embed(words), lengths.cpu(), batch_first=True, enforce_sorted=False)
            states, _ = rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)
        return states.sum(dim=1) / lengths[:, None]

    def export(self, folder: Path, vocabulary: Sequence[str], max_length: int) -> None:
        """Write the folder that `TrainedEncoder` reads."""
        write_tensors(folder / "model.safetensors", self.state_dict())
        (folder / "encoder.json").write_text(json.dumps({"max_length": max_length, "vocabulary": vocabulary}))


class DiscourseModel(nn.Module):
    """The encoder, and a two-layer network on its vector for each thing to predict."""

    def __init__(self, encoder: GruEncoder, heads: Sequence[str], head_width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = nn.ModuleDict(
            {
                name: nn.Sequential(
                    nn.Linear(2 * encoder.gru.hidden_size, head_width),
                    nn.ReLU(),
                    nn.Linear(head_width, head_width),
                    nn.ReLU(),
                    nn.Linear(head_width, CLASSES.get(name, encoder.embed.num_embeddings)),
                )
                for name in heads
            }
        )

    def forward(self, words: torch.Tensor, lengths: torch.Tensor, **targets: torch.Tensor) -> torch.Tensor:
        return self.losses(words, lengths, **targets).sum(dim=0)

    def losses(self, words: torch.Tensor, lengths: torch.Tensor, **targets: torch.Tensor) -> torch.Tensor:
        """Cross-entropy [batch, heads]. For a bag of words it is the mean over its known words, or 0 without any."""
        vectors = self.encoder(words, lengths)
        losses = []
        for name, head in self.heads.items():
            surprise = -head(vectors).float().log_softmax(dim=1).gather(1, targets[name])
            counted = _counted(name, targets[name])
            losses.append((surprise * counted).sum(dim=1) / counted.sum(dim=1).clamp(min=1))
        return torch.stack(losses, dim=1)


def _counted(head: str, targets: torch.Tensor) -> torch.Tensor:
    """Which of a head's targets count in its loss: every class, and the known words."""
    return torch.ones_like(targets, dtype=torch.bool) if head in CLASSES else targets != UNKNOWN


class Examples:
    """Rows of an index as the inputs and targets of some heads."""

    def __init__(self, index: StructureIndex, heads: Sequence[str], max_length: int) -> None:
        self.index, self.heads, self.max_length = index, heads, max_length

    def inputs(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        return _padded(self.index.words(self.index.rows["sentence"][rows], self.max_length))

    def targets(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        """For each head, [batch, 1] classes or [batch, words]."""
        table = self.index.rows[rows]
        targets = {}
        for name in self.heads:
            if name in CLASSES:
                classes = np.minimum(table[name], CLASSES[name] - 1).astype(np.int64)
                targets[name] = torch.from_numpy(classes)[:, None]
            else:
                targets[name] = _padded(self.index.words(table[name], self.max_length))["words"]
        return targets

    def batch(self, rows: np.ndarray) -> Batch:
        targets = self.targets(rows)
        return Batch(self.inputs(rows) | targets, count=has_target(targets).sum(dim=0).tolist())


def has_target(targets: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """Whether each example has a target, as [batch, heads]. A first sentence has no previous one, for example."""
    return torch.stack([_counted(name, target).any(dim=1) for name, target in targets.items()], dim=1)


def held_out_losses(
    trainer: "Trainer", model: DiscourseModel, examples: Examples, read: np.ndarray
) -> dict[str, float]:
    """Each head's mean loss on the held-out targets, when the encoder reads the sentences of the rows `read`."""
    dev = examples.index.dev

    def by_sentence(indices: np.ndarray) -> np.ndarray:
        targets = examples.targets(dev[indices])
        losses = model.losses(**trainer.to_device(examples.inputs(read[indices]) | targets))
        return torch.stack([losses.cpu(), has_target(targets).float()], dim=1).double().numpy()

    sums, counts = np.sum(trainer.predict(model, len(dev), by_sentence), axis=0).tolist()
    return {name: total / count for name, total, count in zip(examples.heads, sums, counts, strict=True) if count}


class TrainedEncoder:
    """What `GruEncoder.export` wrote, as a function from sentences to vectors."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        settings = json.loads((folder / "encoder.json").read_text())
        weights = load_file(folder / "model.safetensors")
        self.device, self.max_length = device, settings["max_length"]
        self._numbers = {word: number for number, word in enumerate(settings["vocabulary"])}
        words, embedding_width = weights["embed.weight"].shape
        hidden_width = weights["gru.weight_hh_l0"].shape[1]
        with torch.random.fork_rng(devices=[]):  # opening an encoder must not move the random state of a run
            self._model = GruEncoder(words, embedding_width, hidden_width)
        self._model.load_state_dict(weights)
        self._model.to(device).eval()

    @torch.no_grad()
    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        texts = [words_of(sentence)[: self.max_length] for sentence in sentences]
        inputs = _padded([[self._numbers.get(word, UNKNOWN) for word in text] for text in texts])
        return self._model(**{name: tensor.to(self.device) for name, tensor in inputs.items()}).cpu().numpy()

    def count_truncated(self, sentences: Sequence[str]) -> int:
        return sum(len(words_of(sentence)) > self.max_length for sentence in sentences)
