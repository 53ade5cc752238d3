"""The sentence-level model: BERT's layers, randomly initialised, over one frozen vector a sentence.

A batch is packed: its documents lie end to end as [rows, width]. Every linear layer, norm and activation sees real
rows only. Attention alone looks at them by document, through an index.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sentlm.data.task_types import TASK_TYPES
from sentlm.hardware import onednn
from sentlm.models.packing import Packing

EPSILON = 1e-12
INITIAL_STD = 0.02


class Linear(onednn.OneDnnLinear):
    """A linear layer with BERT's initialisation."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=INITIAL_STD)
        nn.init.zeros_(self.bias)


class Embedding(nn.Embedding):
    """An embedding with BERT's initialisation."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=INITIAL_STD)


def head_count(width: int) -> int:
    """As many heads of 64 or more dimensions as divide the width: 12 for 768."""
    most = max(width // 64, 1)
    return max(heads for heads in range(1, most + 1) if width % heads == 0)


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
        query, key, value = (part.transpose(1, 2) for part in slots.unbind(2))  # [documents, heads, longest, size]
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

    def forward(self, rows: Tensor, packing: Packing) -> Tensor:
        for layer in self.layers:
            if self._checkpointing is not None and self.training:
                rows = checkpoint(layer, rows, packing, **self._checkpointing)
            else:
                rows = layer(rows, packing)
        return rows


class SentenceLevel(nn.Module):
    """The model over sentence vectors. It gives a state for each sentence or, with one label a document, for [CLS]."""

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
        has_cls = not task_type.per_sentence
        longest_with_cls = longest + 1 if has_cls else longest
        self.width = width
        self.adapter = Linear(vector_width, width) if always_adapt or vector_width != width else nn.Identity()
        self.cls = Embedding(1, width) if has_cls else None
        self.positions = None if task_type.shuffled else Embedding(longest_with_cls, width)
        self.segments = Embedding(2, width) if task_type.pair and segments else None
        self.norm = nn.LayerNorm(width, eps=EPSILON)
        self.dropout = nn.Dropout(dropout)
        self.encoder = PackedEncoder(layers, width, dropout)

    def forward(
        self,
        vectors: Tensor,
        *,
        sources: Tensor | None = None,
        positions: Tensor | None = None,
        segments: Tensor | None = None,
        read: Tensor | None = None,
        **slots: Any,
    ) -> Tensor:
        """The states, for the arguments that `packing.packed` gives.

        `sources` says what each row holds: 0 for [CLS], or a vector's number from 1. `read` names the rows of [CLS].
        """
        rows = self.adapter(vectors).float()
        if self.cls is not None and sources is not None:
            rows = torch.cat([self.cls(sources[:1]), rows]).index_select(0, sources)
        if self.positions is not None:
            rows = rows + self.positions(positions)
        if self.segments is not None:
            rows = rows + self.segments(segments)
        rows = self.encoder(self.dropout(self.norm(rows)), Packing(**slots))
        return rows if read is None else rows.index_select(0, read)
