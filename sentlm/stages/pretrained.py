"""What a stage needs to load a Hugging Face model itself."""

from pathlib import Path
from typing import Any

from sentlm.encoders.shape import Shape
from sentlm.errors import InputError
from sentlm.stages.encoder_choice import Needs, location_of, source_needs
from sentlm.stages.inputs.encoders import EncoderSource, resolve
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.stage import Context


def _transformer(catalogue: Catalogue, name: str) -> EncoderSource:
    source = resolve(catalogue, name)
    if not source.transformer:
        raise InputError(f"encoder {name!r} is not a Hugging Face model, and this stage loads the model itself.")
    if "code" in (source.input.location or {}):
        raise InputError(f"encoder {name!r} has `trust_remote_code`, and this stage never runs a model's own code.")
    return source


def model_needs(catalogue: Catalogue, name: str, key: str = "model") -> Needs:
    """What a stage needs to load a Hugging Face model itself. A stage with several models gives each a `key`."""
    source = _transformer(catalogue, name)
    if any(source.prompts.values()) or source.dtype != "float32":
        catalogue.warn(
            f"encoder {name!r}: a stage that loads the model itself, to train it for instance, "
            "applies neither its prompts nor its `dtype`. Give that stage an entry without them."
        )
    return source_needs(source, key)


def model_shape(catalogue: Catalogue, name: str) -> Shape | None:
    """Layers, width and token limit, or None while the model is missing."""
    return _transformer(catalogue, name).shape


def model_folder(context: Context, key: str = "model") -> Path:
    """The local folder of a model from `model_needs`, for `sentlm.encoders.loading.load_model`."""
    return Path(location_of(context, key)["folder"])


def model_tokenizer(context: Context, key: str = "model") -> Any:
    """The tokenizer of a model from `model_needs`, with its entry's `lowercase`."""
    from sentlm.encoders.loading import load_tokenizer

    return load_tokenizer(model_folder(context, key), lowercase=context.inputs[key].get("lowercase"))
