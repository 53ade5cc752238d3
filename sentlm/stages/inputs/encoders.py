"""Turns an encoder's name into what a run needs: a model's files, an upstream run, a function or stored vectors."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentlm.config.schema import validate
from sentlm.encoders import encoder_spec as specs
from sentlm.encoders import hub
from sentlm.encoders.folder import model_files, read_shape, transformer_folder
from sentlm.encoders.shape import Shape
from sentlm.errors import InputError, MissingInput, unknown
from sentlm.stages import BUILT_IN
from sentlm.stamps import stamps_of
from sentlm.sweep import targets
from sentlm.sweep.catalogue import Catalogue, Declaration, Input
from sentlm.sweep.stage import Stage

_TRAINERS = ("simcse", "discourse_encoder")
_NAME_BYTES = 255


@dataclass(frozen=True, kw_only=True)
class EncoderSource:
    """Where an encoder comes from."""

    input: Input
    run: Stage | None = None
    """The upstream run whose artifact holds it."""
    shape: Shape | None = None
    """None for a function, and while it is missing."""
    transformer: bool = True
    """Whether it is a Hugging Face model. Any other encoder has no layers or poolings to choose from."""


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Start an error's message with what it is about."""
    try:
        yield
    except InputError as error:
        error.args = (f"{subject}: {error}",)
        raise
    except OSError as error:
        raise InputError(f"{subject}: cannot read {error.filename}: {error.strerror}. Check the path.") from None


def check_encoders(catalogue: Catalogue) -> None:
    """Validate every entry under `encoders:`, used or not. Reads no model and downloads nothing."""
    for name, entry in catalogue.encoders.items():
        if isinstance(spec := _spec(entry), specs.StageSpec):
            _trainer(spec, entry, catalogue, name)


def _spec(entry: Declaration) -> specs.EncoderSpec:
    with about(entry.where):
        form: Any = specs.form_of(entry.spec)
    return validate(form, dict(entry.spec), entry.where)


def resolve(catalogue: Catalogue, name: str) -> EncoderSource:
    """`name` is an entry of the sweep, a built-in encoder, a hub name with its owner, or a folder."""
    return catalogue.once(("encoder", name), lambda: _resolve(catalogue, name))


def _entry(catalogue: Catalogue, name: str) -> Declaration:
    if name in catalogue.encoders:
        return catalogue.encoders[name]
    if name in specs.BUILT_IN:
        return Declaration(specs.BUILT_IN[name], catalogue.base, f"encoder {name!r}")
    if "/" in name or (name and os.path.isfile(catalogue.base / name / "config.json")):
        return Declaration({"model": name}, catalogue.base, f"encoder {name!r}")
    raise unknown("encoder", name, dict.fromkeys([*catalogue.encoders, *specs.BUILT_IN]))


def _resolve(catalogue: Catalogue, name: str) -> EncoderSource:
    entry = _entry(catalogue, name)
    spec = _spec(entry)
    if isinstance(spec, specs.StageSpec):
        return _trained(_trainer(spec, entry, catalogue, name), spec.step, catalogue)
    with about(entry.where):
        if isinstance(spec, specs.FunctionSpec):
            return _function(spec, entry.base)
        if isinstance(spec, specs.VectorsSpec):
            return _stored(spec, entry.base, catalogue, name)
        return _model(spec, entry.base, catalogue, name)


def _model(spec: specs.ModelSpec, base: Path, catalogue: Catalogue, name: str) -> EncoderSource:
    given = (base / os.path.expanduser(spec.model)).resolve()
    if any(len(os.fsencode(part)) > _NAME_BYTES for part in given.parts):
        raise InputError("File name too long: no folder or hub model can have this name. Correct `model`.")
    if given.is_file():
        raise InputError(f"{given} is a file. Give the folder that holds the model's config.json.")
    origin: dict[str, str] = {}
    try:
        if given.is_dir():
            if spec.revision:
                raise InputError(f"{given} is a folder, so it has no revision. Remove `revision`.")
            folder = transformer_folder(given)
        elif hub.is_hub_name(spec.model):
            snapshot = _from_hub(spec.model, spec.revision or "main", catalogue)
            folder, origin = transformer_folder(snapshot), {"model": spec.model, "revision": snapshot.name}
        else:
            raise MissingInput(f"there is no model folder at {given}. Put it there, or correct `model`.")
    except MissingInput as error:
        return EncoderSource(input=Input(spec.model_dump(), missing=f"encoder {name!r}: {error}"))
    files = stamps_of([folder / each for each in model_files(folder)], catalogue.digest)
    identity: dict[str, Any] = {Path(path).name: stamp[2] for path, stamp in files.items()}
    if spec.lowercase is not None:
        identity["lowercase"] = spec.lowercase
    location = {"folder": str(folder), "files": files, "lowercase": spec.lowercase, "origin": origin}
    return EncoderSource(input=Input(identity, location), shape=read_shape(folder))


def _from_hub(model: str, revision: str, catalogue: Catalogue) -> Path:
    key = f"model {model}@{revision}"
    pinned = catalogue.pinned(key)
    snapshot = hub.cached(model, pinned or revision)
    if not catalogue.download or (pinned and snapshot):
        if snapshot is None:
            raise MissingInput(f"{model} is not downloaded yet. `sentlm fetch` gets it.")
        return snapshot
    try:
        # A copy that another program cached may lack the settings of sentence-transformers, so it is completed.
        snapshot = hub.download(model, snapshot.name if snapshot else pinned or revision)
    except MissingInput as error:
        if snapshot is None:
            remedy = "Try again, or give a folder that holds it: `encoders: {NAME: {model: FOLDER}}`."
            raise MissingInput(f"cannot download {model} ({error}). {remedy}") from None
    model_files(transformer_folder(snapshot))
    if catalogue.pin(key, snapshot.name) != snapshot.name:  # another launch pinned another commit first
        return _from_hub(model, revision, catalogue)
    return snapshot


def _trainer(spec: specs.StageSpec, entry: Declaration, catalogue: Catalogue, name: str) -> Any:
    with about(entry.where):
        if spec.stage not in _TRAINERS:
            raise unknown("stage for an encoder", spec.stage, _TRAINERS)
        _refuse_circle(catalogue, name)
    run = validate(targets.load(BUILT_IN[spec.stage]), spec.params, f"{entry.where}.params")
    if spec.step is not None and spec.step not in getattr(run, "save_steps", ()):
        raise InputError(f"{entry.where}.step: that run keeps no step {spec.step}. Add it to `save_steps` in `params`.")
    return run


def _refuse_circle(catalogue: Catalogue, name: str) -> None:
    chain = [name]
    while "stage" in (spec := _entry(catalogue, chain[-1]).spec):
        params = spec.get("params")
        start = params.get("encoder", "bert") if isinstance(params, Mapping) else None
        if not isinstance(start, str):
            return
        if start in chain:
            raise InputError(f"it is trained from itself ({' <- '.join([*chain, start])}). Start from another encoder.")
        chain.append(start)


def _trained(run: Any, step: int | None, catalogue: Catalogue) -> EncoderSource:
    shape = run.encoder_shape(catalogue)
    part = "final" if step is None else f"step-{step}"
    loader = shape.loader if shape else None
    return EncoderSource(
        input=Input(part, {"part": part, "loader": loader}), run=run, shape=shape, transformer=not loader
    )


def _function(spec: specs.FunctionSpec, base: Path) -> EncoderSource:
    module = spec.function.partition(":")[0]
    top = module.partition(".")[0]
    if str(base) not in sys.path:
        sys.path.insert(0, str(base))
    # Importing it could load torch or TensorFlow on the login node.
    if not importlib.util.find_spec(top):
        beside = [path.stem for path in sorted(base.glob("*.py"))]
        raise InputError(f"{unknown('module', top, beside)} Put it beside the sweep file, or install it.")
    location = {"function": spec.function, "params": spec.params, "base": str(base)}
    return EncoderSource(input=Input(spec.model_dump(), location, code=(module,)), transformer=False)


def _stored(spec: specs.VectorsSpec, base: Path, catalogue: Catalogue, name: str) -> EncoderSource:
    from sentlm.encoders.outside import checked_width

    vectors = (base / os.path.expanduser(spec.vectors)).resolve()
    sentences = (base / os.path.expanduser(spec.sentences)).resolve()
    paths = [vectors, sentences]
    if absent := [str(path) for path in paths if not path.is_file()]:
        missing = (
            f"encoder {name!r}: there is no {' or '.join(absent)}. Export the list with `sentlm sentences SWEEP "
            f"--out {sentences}`, embed it in that order, and save the array with numpy.save."
        )
        return EncoderSource(input=Input(spec.model_dump(), missing=missing), transformer=False)
    files = stamps_of(paths, catalogue.digest)
    identity = {"vectors": files[str(vectors)][2], "sentences": files[str(sentences)][2]}
    width = catalogue.cached(f"stored vectors {identity}", lambda: checked_width(vectors, sentences))
    location = {"vectors": str(vectors), "sentences": str(sentences), "files": files}
    return EncoderSource(input=Input(identity, location), shape=Shape(width=width), transformer=False)
