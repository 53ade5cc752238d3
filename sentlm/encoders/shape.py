"""What is known of an encoder before it is loaded, and the choice of a layer and a pooling. No torch here."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from sentlm.encoders.poolings import pooling_named
from sentlm.errors import InputError, blaming

LAYER_NAMES = ("first", "last", "mean")

Role = Literal["text", "query", "passage"]
"""What a sentence is encoded as. Retrieval has queries and passages, and everything else is text."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    """An encoder's width, depth and token limit."""

    width: int
    layers: int = 0
    """Hidden states are numbered 0, the embeddings, to `layers`."""
    max_length: int = 512
    """Tokens of a sentence that are read unless the sweep says otherwise, special ones included."""
    positions: int | None = None
    """The most tokens that the model can read, if it has such a limit."""
    runs_whole: bool = False
    """Whether a forward pass goes through all the layers, even when only an early one is read."""
    loader: str | None = None
    """For a trained encoder that is not a Hugging Face model, and gives one vector a sentence: `module:name` of a
    function from its folder and a device to an object with `encode(sentences)` and, if it cuts sentences short,
    `count_truncated(sentences)`."""


@dataclass(frozen=True, kw_only=True)
class View:
    """One way to make a vector of an encoder's hidden states."""

    layer: int | Literal["mean"]
    """A number, or the mean of all hidden states, the embeddings included."""
    pooling: str
    dim: int | None = None
    standardize: bool = False
    normalize: bool = False
    """These three are applied in this order."""


def share_of_depth(layer: object) -> Fraction | None:
    """The fraction that a layer such as `50%` stands for, or None if it is not such a percentage."""
    if not (isinstance(layer, str) and re.fullmatch(r"\d{1,3}(\.\d{1,9})?%", layer, re.ASCII)):
        return None
    share = Fraction(layer[:-1]) / 100
    return share if share <= 1 else None


@blaming("layer")
def layer_number(layer: int | str, pooling: str, shape: Shape | None) -> int | str:
    """`layer` as a number, or `mean`. While the model is missing, one that depends on its depth stays as it is."""
    number = 1 if layer == "first" else layer
    if shape:
        number = _counted(number, shape.layers)
        if isinstance(number, int) and not 0 <= number <= shape.layers:
            raise InputError(f"it has no layer {layer}. Its layers are 0, the embeddings, to {shape.layers}.")
    if pooling_named(pooling).reads_pooler and not may_be_last(layer, shape):
        raise InputError(
            f"pooling 'cls' is the output of the pooler, which reads only the last layer, not layer {layer!r}. "
            f"Use 'cls_before_pooler', or exclude {{layer: {layer}, pooling: cls}}."
        )
    if pooling_named(pooling).is_native and not may_be_last(layer, shape):
        raise InputError(
            f"pooling {pooling!r} is the model as published, which reads only the last layer, not layer {layer!r}. "
            f"Exclude {{layer: {layer}, pooling: {pooling}}}."
        )
    return number


def may_be_last(layer: int | str, shape: Shape | None) -> bool:
    """Whether this is the last layer or, while the model is missing, whether it could be."""
    if shape is None:
        return layer not in ("first", "mean", 0)
    return _counted(1 if layer == "first" else layer, shape.layers) == shape.layers


def _counted(layer: int | str, layers: int) -> int | str:
    if layer == "last":
        return layers
    if isinstance(layer, int) and layer < 0:
        return layers + 1 + layer
    share = share_of_depth(layer)
    return layer if share is None else math.floor(share * layers + Fraction(1, 2))


@blaming("max_length")
def token_limit(max_length: int | None, shape: Shape | None) -> int | None:
    """The number of tokens of a sentence that are read."""
    if shape is None:
        return max_length
    if max_length and shape.positions and max_length > shape.positions:
        raise InputError(
            f"max_length is {max_length}, and it reads at most {shape.positions} tokens. Lower max_length."
        )
    return max_length or shape.max_length


def too_narrow(dim: int, width: int) -> InputError:
    """The error for a `dim` that is larger than the vectors."""
    return InputError(f"dim is {dim}, and the vectors have {width} components. Lower dim.")


def no_cls_token(pooling: str) -> InputError:
    """The error for a pooling that needs a [CLS] token, on a model without one."""
    return InputError(
        f"pooling {pooling!r} needs a [CLS] token that sees the whole sentence, and this model has none. "
        "Use 'mean' or, for a decoder, 'last_token'."
    )


def no_pooler(reason: str) -> InputError:
    """The error for the pooling `cls` on a model whose pooler is absent or untrained."""
    return InputError(
        f"pooling 'cls' is the output of the pooler, and this model's pooler is {reason}. "
        "Use 'cls_before_pooler' or 'mean', or exclude 'cls' for this encoder."
    )
