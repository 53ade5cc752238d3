"""The choice of vectors for an encoder that another experiment has yet to make, so that planning cannot read it.

The choice enters a run's id as it was given. When the run starts, it is resolved as that of any model's folder is.
"""

import functools
import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentlm.encoders.poolings import AUTO
from sentlm.encoders.shape import Role, layer_number
from sentlm.errors import InputError, MissingInput
from sentlm.stages.inputs.encoders import EncoderSource, resolve
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.representations import Resolved, VectorOptions, resolve_choice
from sentlm.sweep.catalogue import Catalogue, Declaration, Input
from sentlm.sweep.store.paths import Store

log = logging.getLogger(__name__)
_LATE = "resolved_late"


def as_given(choice: VectorOptions, source: EncoderSource, roles: Sequence[Role]) -> Resolved:
    """What stands for a choice in a plan. All that can be checked without the model is."""
    layer = layer_number(choice.layer, "mean" if choice.pooling == AUTO else choice.pooling, None)
    options = choice._replace(layer="last" if layer == -1 else layer)._asdict()
    del options["encoder"], options["revision"]
    identity = options | {"prompts": {role: source.prompts[role] for role in roles if role in source.prompts}}
    identity["ignore_pipeline"] = source.ignore_pipeline
    late = {"encoder": choice.encoder, "options": options, "roles": list(roles), "own_pooling": source.own_pooling}
    return Resolved(source, Input(identity, identity | {_LATE: late}), None, choice.dim)


def is_late(representation: Mapping[str, Any]) -> bool:
    """Whether a run's input `representation` is from `as_given`."""
    return _LATE in representation


def resolved_now(representation: Mapping[str, Any], location: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs `encoder`, `representation` and `native_modules` of a run whose model is at this location by now."""
    return _resolved(json.dumps([representation, location]))


@functools.lru_cache(maxsize=256)
def _resolved(arguments: str) -> dict[str, Any]:
    representation, location = json.loads(arguments)
    late, folder = representation[_LATE], Path(location["folder"])
    name = late["encoder"]
    with about(f"encoder {name!r}"), tempfile.TemporaryDirectory() as cache:
        encoders = {"model": _entry(folder, location.get("lowercase"))}
        catalogue = Catalogue(store=Store(cache), base=folder, data=folder, encoders=encoders)
        source = replace(
            resolve(catalogue, "model"),
            own_pooling=late["own_pooling"],
            prompts=representation["prompts"],
            ignore_pipeline=representation["ignore_pipeline"],
        )
        resolved = resolve_choice(catalogue, VectorOptions(encoder=name, **late["options"]), source, late["roles"])
        inputs = {"encoder": source.input, "representation": resolved.representation}
        inputs |= {"native_modules": resolved.pipeline} if resolved.pipeline else {}
        for needed in inputs.values():
            if needed.missing:
                raise MissingInput(needed.missing)
    for text in catalogue.warnings:
        log.warning(text)
    return {key: needed.location for key, needed in inputs.items()}


def _entry(folder: Path, lowercase: bool | None) -> Declaration:
    if not (folder / "config.json").is_file() and not (folder / "modules.json").is_file():
        saved = sorted(path.parent.name for path in folder.glob("*/config.json"))
        remedy = f"Add `folder: {saved[-1]}` to its entry." if saved else "Save it there with save_pretrained."
        raise InputError(f"the earlier step left no model in {folder}. {remedy}")
    return Declaration({"model": str(folder), "lowercase": lowercase}, folder, "the earlier step's output")
