"""The parameters that choose an encoder's vectors, and what they resolve to."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from sentlm.encoders.poolings import pooling_named
from sentlm.encoders.shape import LAYER_NAMES, View, layer_number, no_pooler, token_limit
from sentlm.encoders.weights import pooler_fault
from sentlm.errors import InputError, blaming, unknown
from sentlm.stages.inputs.encoders import EncoderSource, about, resolve
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.stage import Context, Stage

if TYPE_CHECKING:
    from sentlm.encoders.encoder import Encoder, SentenceEncoder


Needs = dict[str, Stage | Input]


def _layer(value: Any) -> Any:
    if value in LAYER_NAMES or (type(value) is int and value >= 0):
        return value
    raise ValueError(f"{unknown('layer', value, LAYER_NAMES)} Or give a number; 0 is the embedding layer.")


def _pooling(value: Any) -> Any:
    try:
        pooling_named(value)
    except InputError as error:
        raise ValueError(str(error)) from None
    return value


class EncoderChoice(Stage):
    """An encoder, a layer and a pooling. What they resolve to enters the id through `needs`; their names do not."""

    encoder: str
    """A name under `encoders:` or in the catalogue, a hub name such as `owner/model`, or a folder."""
    layer: Annotated[int | str, BeforeValidator(_layer)] = "last"
    """`first`, `last`, a number (0 is the embeddings), or `mean` for the mean of all hidden states."""
    pooling: Annotated[str, BeforeValidator(_pooling)] = "mean"
    """`mean`, `max`, `cls` (the pooler's output) or `cls_before_pooler`."""
    normalize: StrictBool = False
    """Whether vectors are scaled to length 1."""
    max_length: StrictInt | None = Field(None, ge=3)
    """Tokens of a sentence that are read, special ones included. By default, the encoder's own limit."""

    outside_id: ClassVar[frozenset[str]] = frozenset({"encoder", "layer", "pooling", "normalize", "max_length"})

    def encoder_needs(self, catalogue: Catalogue) -> Needs:
        """What `open_encoder` needs, under the keys `encoder`, `encoder_run` and `representation`."""
        key = ("representation", self.encoder, self.layer, self.pooling, self.normalize, self.max_length)
        return dict(catalogue.once(key, lambda: self._encoder_needs(catalogue)))

    def _encoder_needs(self, catalogue: Catalogue) -> Needs:
        with blaming("encoder"):
            source = resolve(catalogue, self.encoder)
        with about(f"encoder {self.encoder!r}"), blaming("pooling"):
            resolved = self._resolved(source, catalogue)
        return source_needs(source, "encoder") | {"representation": Input(resolved, resolved)}

    def _resolved(self, source: EncoderSource, catalogue: Catalogue) -> dict[str, Any]:
        resolved = {"layer": 0, "pooling": self.pooling, "normalize": self.normalize, "max_length": None}
        if not source.transformer:
            if (self.layer, self.pooling, self.max_length) != ("last", "mean", None):
                raise InputError(
                    "it gives one vector a sentence, so it has no layer, pooling or max_length to choose. "
                    "Leave them at `last`, `mean` and null for this encoder, with a sub-grid or `exclude`."
                )
            return resolved
        layer = layer_number(self.layer, self.pooling, source.shape)
        folder = (source.input.location or {}).get("folder")
        if folder and pooling_named(self.pooling).reads_pooler:
            fault = catalogue.once(("pooler", folder), lambda: pooler_fault(Path(folder)))
            if fault:
                raise no_pooler(fault)
        return resolved | {"layer": layer, "max_length": token_limit(self.max_length, source.shape)}

    def open_encoder(self, context: Context) -> "SentenceEncoder":
        """An object with `width`, `encode(sentences)`, and `truncated`, the count of sentences cut short so far."""
        from sentlm.encoders.encoder import SentenceEncoder

        return SentenceEncoder(encoder_of(context, [self.pooling]), view_of(context))


def view_of(context: Context) -> View:
    resolved = context.inputs["representation"]
    return View(layer=resolved["layer"], pooling=resolved["pooling"], normalize=resolved["normalize"])


def encoder_of(context: Context, poolings: Iterable[str]) -> "Encoder":
    from sentlm.encoders.opening import open_location

    max_length = context.inputs["representation"]["max_length"]
    return open_location(location_of(context, "encoder"), context.execution, max_length=max_length, poolings=poolings)


def source_needs(source: EncoderSource, key: str) -> Needs:
    needs: Needs = {key: source.input}
    if source.run:
        needs[f"{key}_run"] = source.run
    return needs


def location_of(context: Context, key: str) -> dict[str, Any]:
    location = dict(context.inputs[key])
    if "part" in location:
        location["folder"] = str(context.upstream[f"{key}_run"].artifact / location["part"])
    return location
