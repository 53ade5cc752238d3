"""The token-level baseline: a pretrained encoder reads a whole document, and is fine-tuned.

With a prediction for each sentence it sees `[CLS] [SEP] first [SEP] second ...`, and each [SEP] carries that of the
next sentence. With one for the document it sees BERT's usual `[CLS] text [SEP]` or, for a pair,
`[CLS] premise [SEP] hypothesis [SEP]`, and [CLS] carries it.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentlm.data.task_types import TaskType
from sentlm.encoders.folder import read_settings, transformer_folder
from sentlm.encoders.loading import load_model
from sentlm.errors import InputError
from sentlm.hardware import onednn
from sentlm.models.documents import Documents
from sentlm.models.masks import mask_for

_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")


def shortened(sizes: np.ndarray, budget: int) -> np.ndarray:
    """Sentence sizes that fit the budget together: all that exceed one limit, the highest possible, are cut to it.

    The limit depends on the sizes alone and not on their order, so a cut tells nothing of a sentence's position.
    """
    if sizes.sum() <= budget:
        return sizes
    rising = np.sort(sizes)
    # With the k shortest left whole, the others share the rest equally.
    left_whole = rising.cumsum() - rising
    others = np.arange(len(sizes), 0, -1)
    limits = (budget - left_whole) // others
    return np.minimum(sizes, limits.max())


class Tokens:
    """The word pieces of sentences, laid end to end, and batches of documents made from them."""

    def __init__(self, tokenizer: Any, sentences: Sequence[str], max_length: int) -> None:
        self.cls, self.sep = tokenizer.cls_token_id, tokenizer.sep_token_id
        if self.cls is None or self.sep is None:
            raise InputError(
                "token_model needs an encoder with [CLS] and [SEP] tokens, such as BERT or RoBERTa, "
                f"and the tokenizer in {tokenizer.name_or_path} lacks them. Choose another encoder."
            )
        self.pad, self.max_length = tokenizer.pad_token_id or 0, max_length
        pieces = []
        sizes: list[int] = []
        for start in range(0, len(sentences), 4096):
            # A sentence that holds the text "[SEP]" must not be read as two.
            token_ids = tokenizer(
                list(sentences[start : start + 4096]),
                add_special_tokens=False,
                split_special_tokens=True,
                truncation=True,
                max_length=max_length,
                return_attention_mask=False,
                return_token_type_ids=False,
            )["input_ids"]
            pieces.append(np.fromiter(chain.from_iterable(token_ids), np.int32))
            sizes += map(len, token_ids)
        self._pieces, self._sizes = np.concatenate(pieces), np.array(sizes, dtype=np.int64)
        self._starts = self._sizes.cumsum() - self._sizes

    def sizes(self, documents: Documents) -> np.ndarray:
        """The tokens of each document before any is cut, special ones included."""
        starts = documents.lengths.cumsum() - documents.lengths
        words = np.add.reduceat(self._sizes[documents.sentences], starts)
        return words + _special_tokens(documents.task_type, documents.lengths)

    def count_shortened(self, splits: Iterable[Documents]) -> int:
        """The number of documents that do not fit whole. Raises `InputError` for one that cannot be made to fit."""
        count = 0
        for split in splits:
            special = _special_tokens(split.task_type, split.lengths)
            needed = int((special + split.lengths).max())
            if needed > self.max_length:
                raise InputError(
                    f"a document has {split.lengths.max()} sentences, which need at least {needed} tokens, and the "
                    f"model reads {self.max_length}. Raise max_length, or lower the dataset's max_sentences."
                )
            count += int((self.sizes(split) > self.max_length).sum())
        return count

    def inputs(self, documents: Documents) -> dict[str, Tensor]:
        """What `TokenLevel` takes for these documents."""
        task_type = documents.task_type
        rows, hypotheses, read = [], [], []
        for number, sentences in enumerate(np.split(documents.sentences, documents.lengths.cumsum()[:-1])):
            budget = self.max_length - int(_special_tokens(task_type, len(sentences)))
            sizes = shortened(self._sizes[sentences], budget)
            starts = self._starts[sentences]
            texts = [self._pieces[start : start + size] for start, size in zip(starts, sizes, strict=True)]
            if task_type.pair:
                row = np.concatenate([[self.cls], *texts[:-1], [self.sep], texts[-1], [self.sep]])
            elif not task_type.per_sentence:
                row = np.concatenate([[self.cls], *texts, [self.sep]])
            else:
                row = np.concatenate([[self.cls], *chain.from_iterable(([self.sep], text) for text in texts)])
            rows.append(row)
            hypotheses.append(len(row) - sizes[-1] - 1 if task_type.pair else len(row))
            if task_type.per_sentence:
                read += [(number, position) for position in (sizes + 1).cumsum() - sizes]
            else:
                read.append((number, 0))
        lengths = np.array([len(row) for row in rows])
        positions = np.arange(lengths.max())
        real = positions < lengths[:, None]
        ids = np.full(real.shape, self.pad, dtype=np.int64)
        ids[real] = np.concatenate(rows)
        return {
            "input_ids": torch.from_numpy(ids),
            "attention_mask": torch.from_numpy(real).long(),
            "segments": torch.from_numpy(real & (positions >= np.array(hypotheses)[:, None])).long(),
            "read": torch.tensor([number * len(positions) + position for number, position in read]),
        }


def _special_tokens(task_type: TaskType, sentences: Any) -> Any:
    """The number of [CLS] and [SEP] tokens in a document of this many sentences."""
    if task_type.pair:
        return 3
    return sentences + 1 if task_type.per_sentence else 2


class TokenLevel(nn.Module):
    """A pretrained encoder that gives its last layer's states at the positions that carry predictions."""

    def __init__(self, folder: Path, *, layers: int | None = None, dropout: float = 0.1, segments: bool = True) -> None:
        super().__init__()
        settings = read_settings(transformer_folder(folder) / "config.json")
        overrides: dict[str, Any] = {name: dropout for name in _DROPOUTS if name in settings}
        if layers is not None:
            overrides["n_layers" if "n_layers" in settings else "num_hidden_layers"] = layers
        self.encoder = load_model(folder, **overrides)
        onednn.use_in(self.encoder)
        if hasattr(self.encoder, "pooler"):
            self.encoder.pooler = None  # nothing reads it, and DDP stops at a parameter without a gradient
        self.width: int = self.encoder.config.hidden_size
        self.segments = segments and getattr(self.encoder.config, "type_vocab_size", 0) > 1

    def forward(self, input_ids: Tensor, attention_mask: Tensor, segments: Tensor, read: Tensor) -> Tensor:
        """The states at `read`, which counts through the other three, each [documents, tokens], row by row."""
        marked = {"token_type_ids": segments} if self.segments else {}
        mask = mask_for(self.encoder, attention_mask)
        states = self.encoder(input_ids=input_ids, attention_mask=mask, **marked).last_hidden_state
        return states.flatten(0, 1).index_select(0, read)
