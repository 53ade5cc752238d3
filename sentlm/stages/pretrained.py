"""What a stage needs to load a Hugging Face model itself."""

from pathlib import Path
from typing import Any

from sentlm.encoders.folder import read_settings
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
    if prompt := _prompt_of(source):
        raise InputError(
            f"encoder {name!r} has the prompt {prompt[:60]!r}, and this stage gives the model the bare text. "
            'Give the stage an entry under `encoders:` whose only prompt is `prompt: ""`.'
        )
    if source.dtype != "float32":
        raise InputError(
            f"encoder {name!r} has `dtype: {source.dtype}`, and this stage holds the model's weights in float32. "
            "Give the stage an entry without `dtype`. The profile's `precision` sets the arithmetic of training."
        )
    return source_needs(source, key)


def _prompt_of(source: EncoderSource) -> str | None:
    """A prompt of the model's entry, or else the one that the model puts before any text unless its entry says not."""
    if given := next(filter(None, source.prompts.values()), None):
        return given
    return None if source.ignore_pipeline or "text" in source.prompts else source.pipeline.prompts.get("text")


def model_shape(catalogue: Catalogue, name: str) -> Shape | None:
    """Layers, width and token limit, or None while the model is missing."""
    return _transformer(catalogue, name).shape


def model_config(catalogue: Catalogue, name: str) -> dict[str, Any]:
    """The content of a model's config.json. It is empty while the model is missing, or is yet to be trained."""

    def read() -> dict[str, Any]:
        folder = (_transformer(catalogue, name).input.location or {}).get("folder")
        return read_settings(Path(folder) / "config.json") if folder else {}

    return catalogue.once(("model config", name), read)


def model_folder(context: Context, key: str = "model") -> Path:
    """The local folder of a model from `model_needs`, for `sentlm.encoders.loading.load_model`."""
    return Path(location_of(context, key)["folder"])


def model_tokenizer(context: Context, key: str = "model") -> Any:
    """The tokenizer of a model from `model_needs`, with its entry's `lowercase`."""
    from sentlm.encoders.loading import load_tokenizer

    return load_tokenizer(model_folder(context, key), lowercase=context.inputs[key].get("lowercase"))
