"""Checks a choice of layer, pooling and the like against its encoder, and gives what enters a run's id."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sentlm.encoders import vocabulary, weights
from sentlm.encoders.pipeline import Pipeline
from sentlm.encoders.poolings import AUTO, POOLINGS, pooling_named
from sentlm.encoders.shape import Role, layer_number, may_be_last, no_cls_token, no_pooler, token_limit, too_narrow
from sentlm.errors import InputError, blaming, install_hint
from sentlm.stages.inputs.caching import remembered
from sentlm.stages.inputs.encoders import EncoderSource
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.utils.stamps import digest_in


class VectorOptions(NamedTuple):
    """The parameters of `EncoderChoice`."""

    encoder: str
    layer: int | str
    pooling: str
    normalize: bool
    max_length: int | None
    dim: int | None = None
    standardize: bool = False
    revision: int | str | None = None


@dataclass(frozen=True)
class Resolved:
    """A choice of vectors that was checked against its encoder, as the inputs that a run needs."""

    source: EncoderSource
    representation: Input
    pipeline: Input | None
    """The model's own modules, for pooling `native`."""
    width: int | None
    """The width of the vectors, where it is known before the encoder runs."""


def resolve_choice(
    catalogue: Catalogue, choice: VectorOptions, source: EncoderSource, roles: Sequence[Role]
) -> Resolved:
    """Check a choice against its encoder, and put it in the one form that enters ids."""
    if choice.pooling == AUTO:
        choice = choice._replace(pooling=_published_pooling(source, choice.layer, roles))
    native = source.transformer and pooling_named(choice.pooling).is_native
    options = _layer_and_pooling(catalogue, choice, source) | {"normalize": choice.normalize}
    width = source.shape.width if source.shape else None
    if native and width:
        width = source.pipeline.width(width)
    # What follows enters an id only where it is used: the ids in released stores have none of it.
    if choice.dim and width and choice.dim > width:
        with blaming("dim"):
            raise too_narrow(choice.dim, width)
    if choice.dim and choice.dim != width:
        options["dim"] = choice.dim
    if choice.standardize:
        options["standardize"] = True
    if source.dtype != "float32":
        options["dtype"] = source.dtype
    own_prompts = source.pipeline.prompts if native else {}
    prompts = {role: source.prompts.get(role, own_prompts.get(role, "")) for role in roles}
    if any(prompts.values()):
        options["prompts"] = prompts
    if not (native or source.ignore_pipeline):
        _warn_of_what_is_left_out(catalogue, choice, source, roles)
    pipeline = _pipeline_input(catalogue, choice.encoder, source) if native else None
    return Resolved(source, Input(options, options), pipeline, choice.dim or width)


def _published_pooling(source: EncoderSource, layer: int | str, roles: Sequence[Role]) -> str:
    """The pooling with which an encoder runs as published. It is the mean wherever that differs only in length."""
    if source.ignore_pipeline:
        return "mean"
    if source.own_pooling:
        pooling, own = source.own_pooling, [f"its own pooling ({source.own_pooling})"]
    else:
        pooling, own = "native", _left_out(source, "mean", roles)
    if not own:
        return "mean"
    if not may_be_last(layer, source.shape):
        with blaming("layer"):
            raise InputError(
                f"with no `pooling` it runs as published, with {' and '.join(own)}, which reads only its last layer, "
                f"not layer {layer!r}. Name a `pooling`, such as `mean`, to compare the layers of its transformer."
            )
    return pooling


@blaming("pooling")
def _layer_and_pooling(catalogue: Catalogue, choice: VectorOptions, source: EncoderSource) -> dict[str, Any]:
    if not source.transformer:
        # Such an encoder is always run as it was published, so `native` is the same run as the default.
        if choice.layer not in ("last", -1) or choice.pooling not in ("mean", "native") or choice.max_length:
            raise InputError(
                "it gives one vector a sentence, so it has no layer, pooling or max_length to choose. "
                "Leave them at `last`, `auto` and null for this encoder, with a sub-grid or `exclude`."
            )
        return {"layer": 0, "pooling": "mean", "max_length": None}
    layer = layer_number(choice.layer, choice.pooling, source.shape)
    pooling = pooling_named(choice.pooling)
    folder = (source.input.location or {}).get("folder")
    if folder and pooling.reads_pooler:
        fault = remembered(
            catalogue, f"pooler's fault {source.input.identity}", lambda: weights.pooler_fault(Path(folder))
        )
        if fault:
            raise no_pooler(fault)
    if folder and pooling.needs_cls_token:
        key = f"has a [CLS] token {source.input.identity}"
        if not remembered(catalogue, key, lambda: vocabulary.has_cls_token(Path(folder))):
            raise no_cls_token(choice.pooling)
    return {"layer": layer, "pooling": choice.pooling, "max_length": token_limit(choice.max_length, source.shape)}


def _left_out(source: EncoderSource, pooling: str, roles: Sequence[Role]) -> list[str]:
    """The parts of a model's pipeline that a pooling of its bare transformer does not apply, in words."""
    pipeline = source.pipeline
    left_out = [f"its {kind} module" for kind in dict.fromkeys(pipeline.modules)]
    if pipeline.needs_own_code:
        left_out.append("the modules that come with it")
    if pipeline.absent:
        left_out.append("the modules whose files are absent")
    if pipeline.prepares_text:
        left_out.append("its own preparation of the text")
    if pipeline.truncate_dim:
        left_out.append(f"its cut to {pipeline.truncate_dim} components")
    if _pools_otherwise(pipeline, pooling):
        left_out.append(f"its own pooling ({' and '.join(pipeline.poolings)})")
    if not pipeline.pools_prompt and any(source.prompts.get(role) for role in roles):
        left_out.append("its rule of pooling without the prompt's tokens")
    unused = [pipeline.prompts[role] for role in roles if role in pipeline.prompts and role not in source.prompts]
    return left_out + [f"its prompt {prompt[:60]!r}" for prompt in dict.fromkeys(unused)]


def _warn_of_what_is_left_out(
    catalogue: Catalogue, choice: VectorOptions, source: EncoderSource, roles: Sequence[Role]
) -> None:
    if left_out := _left_out(source, choice.pooling, roles):
        catalogue.warn(
            f"encoder {choice.encoder!r} is not run as published: pooling {choice.pooling!r} does not apply "
            f"{' or '.join(left_out)}. Leave `pooling` out, or add `ignore_pipeline: true` to its entry under "
            "`encoders:` if you mean it."
        )


def _pools_otherwise(pipeline: Pipeline, pooling: str) -> bool:
    """Whether a model was published with another pooling. The mean is the usual one, so it is left on purpose."""
    return pipeline.poolings not in ([], ["mean"], [POOLINGS[pooling].published_as])


@blaming("pooling")
def _pipeline_input(catalogue: Catalogue, name: str, source: EncoderSource) -> Input:
    pipeline = source.pipeline
    if pipeline.needs_own_code and "code" not in source.input.location:
        raise InputError(
            "as published, it runs a module that comes with the model. "
            "If you trust its code, add `trust_remote_code: true` to its entry under `encoders:`."
        )
    if pipeline.absent:
        remedy = "`sentlm fetch` gets it for a hub model; a folder must be saved whole."
        return Input({}, missing=f"encoder {name!r} needs {pipeline.absent[0]} to run as published. {remedy}")
    if not importlib.util.find_spec("sentence_transformers"):
        remedy = install_hint("native")
        return Input({}, missing=f"encoder {name!r} needs sentence-transformers to run as published. {remedy}")
    if source.root is None:
        return Input({}, {})
    files = catalogue.stamps(pipeline.files)
    identity = {str(path.relative_to(source.root)): digest_in(files, path) for path in pipeline.files}
    return Input(identity, {"folder": str(source.root), "content": identity}, files=files)
