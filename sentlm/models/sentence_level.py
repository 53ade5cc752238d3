"""The sentence-level model: BERT's layers, randomly initialised, over one frozen vector a sentence.

A batch is packed: its documents lie end to end as [rows, width]. Every linear layer, norm and activation sees real
rows only. Attention alone looks at them by document, through an index.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents, places

EPSILON = 1e-12
INITIAL_STD = 0.02


class Linear(nn.Linear):
    """With BERT's initialisation."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=INITIAL_STD)
        nn.init.zeros_(self.bias)


class Embedding(nn.Embedding):
    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=INITIAL_STD)


def head_count(width: int) -> int:
    """As many heads of 64 or more dimensions as divide the width: 12 for 768."""
    most = max(width // 64, 1)
    return max(heads for heads in range(1, most + 1) if width % heads == 0)


class Packing:
    """Moves packed rows to [documents, longest] slots and back."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.documents, self.longest = len(lengths), int(lengths.max())
        self.mask: Tensor | None = None
        if lengths.min() < self.longest:
            real = np.arange(self.longest) < lengths[:, None]
            self.mask = torch.from_numpy(real[:, None, None, :]).to(device)
            # An empty slot repeats its document's last row. The mask hides it, and its output is dropped.
            self._row_of_slot = torch.from_numpy(real.cumsum() - 1).to(device)
            self._slot_of_row = torch.from_numpy(np.flatnonzero(real)).to(device)

    def spread(self, rows: Tensor) -> Tensor:
        return rows if self.mask is None else rows.index_select(0, self._row_of_slot)

    def pack(self, slots: Tensor) -> Tensor:
        return slots if self.mask is None else slots.index_select(0, self._slot_of_row)


class Layer(nn.Module):
    """One BERT layer, with query, key and value in one matrix."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = head_count(width), dropout
        self.query_key_value = Linear(width, 3 * width)
        self.attention_output = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, eps=EPSILON)
        self.expand = Linear(width, 4 * width)
        self.contract = Linear(4 * width, width)
        self.output_norm = nn.LayerNorm(width, eps=EPSILON)

    def forward(self, rows: Tensor, packing: Packing) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        slots = packing.spread(self.query_key_value(rows)).view(packing.documents, packing.longest, 3, self.heads, -1)
        query, key, value = (each.transpose(1, 2) for each in slots.unbind(2))  # [documents, heads, longest, size]
        attended = F.scaled_dot_product_attention(query, key, value, attn_mask=packing.mask, dropout_p=dropout)
        attended = packing.pack(attended.transpose(1, 2).reshape(-1, rows.shape[1]))
        rows = self.attention_norm(rows + F.dropout(self.attention_output(attended), dropout))
        return self.output_norm(rows + F.dropout(self.contract(F.gelu(self.expand(rows))), dropout))


class PackedEncoder(nn.Module):
    """What transformers' `BertEncoder` computes, on packed rows."""

    supports_gradient_checkpointing = True

    def __init__(self, layers: int, width: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(width, dropout) for _ in range(layers))
        self._checkpointing: Mapping[str, Any] | None = None

    def activation_checkpointing_enable(self, options: Mapping[str, Any]) -> None:
        self._checkpointing = options

    def forward(self, rows: Tensor, lengths: np.ndarray) -> Tensor:
        packing = Packing(lengths, rows.device)
        for layer in self.layers:
            if self._checkpointing is not None and self.training:
                rows = checkpoint(layer, rows, packing, **self._checkpointing)
            else:
                rows = layer(rows, packing)
        return rows


class SentenceLevel(nn.Module):
    """Vectors in; out comes a state for each sentence or, where a document has one label, for its [CLS]."""

    def __init__(
        self,
        task: str,
        *,
        vector_width: int,
        longest: int,
        layers: int = 12,
        width: int = 768,
        dropout: float = 0.1,
        segments: bool = True,
        always_adapt: bool = False,
    ) -> None:
        super().__init__()
        task_type = TASK_TYPES[task]
        has_cls = task_type.target == "document"
        longest_with_cls = longest + 1 if has_cls else longest
        self.width = width
        self.adapter = Linear(vector_width, width) if always_adapt or vector_width != width else nn.Identity()
        self.cls = Embedding(1, width) if has_cls else None
        self.positions = None if task_type.target == "order" else Embedding(longest_with_cls, width)
        self.segments = Embedding(2, width) if task_type.pair and segments else None
        self.norm = nn.LayerNorm(width, eps=EPSILON)
        self.dropout = nn.Dropout(dropout)
        self.encoder = PackedEncoder(layers, width, dropout)

    def forward(self, vectors: Tensor, lengths: np.ndarray) -> Tensor:
        """`vectors` is [sum of lengths, vector width]."""
        rows = self.adapter(vectors).float()
        if self.cls is not None:
            lengths = lengths + 1
        place = places(lengths)

        def index(numbers: np.ndarray) -> Tensor:
            return torch.as_tensor(numbers, dtype=torch.long, device=rows.device)

        if self.cls is not None:
            table = torch.cat([self.cls(index(np.zeros(1))), rows])
            rows = table.index_select(0, index((place > 0).cumsum() * (place > 0)))
        if self.positions is not None:
            rows = rows + self.positions(index(place))
        if self.segments is not None:
            rows = rows + self.segments(index(place == np.repeat(lengths - 1, lengths)))
        rows = self.encoder(self.dropout(self.norm(rows)), lengths)
        return rows if self.cls is None else rows.index_select(0, index(np.flatnonzero(place == 0)))


def vector_inputs(vectors: np.ndarray, documents: Documents) -> dict[str, Any]:
    """What `SentenceLevel` takes for these documents, from the array of all vectors."""
    rows = np.asarray(vectors[documents.sentences], dtype=np.float32)
    return {"vectors": torch.from_numpy(rows), "lengths": documents.lengths}
