"""Turns an encoder's name into what a run needs: a model's files, an upstream run, a function or stored vectors."""

import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sentlm.config.schema import validate
from sentlm.encoders import encoder_spec as specs
from sentlm.encoders import hub, own_code
from sentlm.encoders.folder import model_files, read_shape, transformer_folder
from sentlm.encoders.pipeline import Pipeline, read_pipeline
from sentlm.encoders.shape import Role, Shape
from sentlm.encoders.vocabulary import check_vocabulary
from sentlm.errors import InputError, MissingInput, blaming, unknown
from sentlm.stages import BUILT_IN as BUILT_IN_STAGES
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.hub_models import code_snapshot, model_snapshot
from sentlm.sweep import targets
from sentlm.sweep.catalogue import Catalogue, Declaration, Input
from sentlm.sweep.stage import EarlierStep, Stage
from sentlm.utils.stamps import digest_in

_TRAINERS = ("simcse", "discourse_encoder", "token_model")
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
    root: Path | None = None
    """The folder of a model that is on this machine. Its transformer may be in a sub-folder."""
    pipeline: Pipeline = field(default_factory=Pipeline)
    own_pooling: str | None = None
    """The pooling that it was trained for, where that is known and no pipeline says it."""
    ignore_pipeline: bool = False
    prompts: Mapping[Role, str] = field(default_factory=dict)
    """The prompts that its entry gives."""
    dtype: str = "float32"
    is_read_late: bool = False
    """Whether it is a transformer that another experiment has yet to make, so that nothing is known of it."""


def check_encoders(catalogue: Catalogue) -> None:
    """Validate every entry under `encoders:`, used or not. Reads no model and downloads nothing."""
    for name, entry in catalogue.encoders.items():
        spec = _spec(entry)
        if isinstance(spec, specs.StageSpec):
            _trainer(spec, entry, catalogue, name)
        elif isinstance(spec, specs.OutputSpec):
            _from_experiment(spec, entry, catalogue)


def _spec(entry: Declaration) -> specs.EncoderSpec:
    with about(entry.where):
        form: Any = specs.form_of(entry.spec)
    return validate(form, dict(entry.spec), entry.where)


def resolve(catalogue: Catalogue, name: str, revision: int | str | None = None) -> EncoderSource:
    """The source of an entry of the sweep, a built-in encoder, a hub name with its owner, or a folder.

    The name may end in `@REVISION`. Either that or `revision` takes the place of the entry's own revision or step.
    """
    return catalogue.once(("encoder", name, revision), lambda: _resolve(catalogue, name, revision))


def _split_revision(catalogue: Catalogue, name: str) -> tuple[str, str | None]:
    stem, _, revision = name.rpartition("@")
    is_whole_name = name in catalogue.encoders or os.path.exists(catalogue.base / os.path.expanduser(name))
    has_revisions = stem in catalogue.encoders or (stem and hub.is_hub_name(stem))
    if is_whole_name or not has_revisions or not re.fullmatch(specs.REVISION, revision):
        return name, None
    return stem, revision


def _entry(catalogue: Catalogue, name: str) -> Declaration:
    if name in catalogue.encoders:
        return catalogue.encoders[name]
    if name in specs.BUILT_IN:
        return Declaration(specs.BUILT_IN[name], catalogue.base, f"encoder {name!r}")
    if "/" in name or (name and os.path.isfile(catalogue.base / name / "config.json")):
        return Declaration({"model": name}, catalogue.base, f"encoder {name!r}")
    raise unknown("encoder", name, dict.fromkeys([*catalogue.encoders, *specs.BUILT_IN]))


def _resolve(catalogue: Catalogue, given: str, revision: int | str | None) -> EncoderSource:
    name, in_name = _split_revision(catalogue, given)
    entry = _entry(catalogue, name)
    spec = _spec(entry)
    with about(f"encoder {given!r}"):
        if in_name is not None and revision is not None:
            raise InputError("its name has a revision, and so has the parameter `revision`. Keep one.")
        if in_name is not None:
            spec = _at_revision(spec, in_name)
        elif revision is not None:
            with blaming("revision"):
                spec = _at_revision(spec, str(revision))
    if isinstance(spec, specs.StageSpec):
        source = _trained(_trainer(spec, entry, catalogue, name), spec.step, catalogue)
        is_read_late = source.shape is None and catalogue.experiment_behind(name) is not None
        return replace(source, prompts=spec.prompts(), is_read_late=is_read_late)
    if isinstance(spec, specs.OutputSpec):
        return _from_experiment(spec, entry, catalogue)
    with about(entry.where):
        if isinstance(spec, specs.VectorsSpec):
            return _stored(spec, entry.base, catalogue, name)
        if isinstance(spec, specs.FunctionSpec):
            return replace(_function(spec, entry.base), prompts=spec.prompts())
        source = _model(spec, entry.base, catalogue, name)
    return replace(
        source,
        own_pooling=specs.PUBLISHED_POOLINGS.get(spec.model),
        ignore_pipeline=spec.ignore_pipeline,
        prompts=spec.prompts(),
        dtype=spec.dtype,
    )


def _at_revision(spec: specs.EncoderSpec, revision: str) -> specs.EncoderSpec:
    if isinstance(spec, specs.ModelSpec):
        return spec.model_copy(update={"revision": revision})
    if not isinstance(spec, specs.StageSpec):
        raise InputError("only a hub model or a trained encoder has revisions. Leave `revision` out for this one.")
    if revision != "final" and not revision.isdecimal():
        raise InputError(f"it is trained here, so its revision is a step or `final`, not {revision!r}.")
    return spec.model_copy(update={"step": None if revision == "final" else int(revision)})


def _model(spec: specs.ModelSpec, base: Path, catalogue: Catalogue, name: str) -> EncoderSource:
    try:
        root, origin = _model_root(spec, base, catalogue)
        folder = transformer_folder(root)
        paths = [folder / file for file in model_files(folder)]
        elsewhere = own_code.code_elsewhere(folder) if spec.trust_remote_code else None
        code_folder = code_snapshot(catalogue, *elsewhere) if elsewhere else None
    except MissingInput as error:
        stand_in = spec.model_dump(include={"model", "revision", "lowercase"})
        return EncoderSource(input=Input(stand_in, missing=f"encoder {name!r}: {error}"))
    if not spec.trust_remote_code and own_code.needs_own_code(folder):
        raise InputError(
            "this model needs code of its own, which sentlm does not run unasked. "
            "If you trust that code, add `trust_remote_code: true` to its entry under `encoders:`."
        )
    files = catalogue.stamps(paths)
    identity: dict[str, Any] = {path.name: digest_in(files, path) for path in paths}
    catalogue.cached(f"vocabulary fits {identity}", lambda: check_vocabulary(folder))
    if spec.lowercase is not None:
        identity["lowercase"] = spec.lowercase
    location: dict[str, Any] = {"type": "model", "folder": str(folder), "lowercase": spec.lowercase, "origin": origin}
    if spec.trust_remote_code:
        code = catalogue.stamps(own_code.code_files(root, folder, code_folder or folder))
        identity["code"] = sorted([Path(path).name, digest] for path, (_, _, digest) in code.items())
        options = {"trust_remote_code": True} | ({"code_revision": code_folder.name} if code_folder else {})
        location |= {"code": options, "origin": origin | options}
        files |= code
    location["content"] = identity  # so that a process never reuses a loaded model whose files were replaced
    model = Input(identity, location, files=files)
    return EncoderSource(input=model, shape=read_shape(folder), root=root, pipeline=read_pipeline(root))


def _model_root(spec: specs.ModelSpec, base: Path, catalogue: Catalogue) -> tuple[Path, dict[str, Any]]:
    """The model's folder and, if it is from the hub, its name and commit."""
    given = (base / os.path.expanduser(spec.model)).resolve()
    if any(len(os.fsencode(part)) > _NAME_BYTES for part in given.parts):
        raise InputError("File name too long: no folder or hub model can have this name. Correct `model`.")
    if given.is_file():
        raise InputError(f"{given} is a file. Give the folder that holds the model's config.json.")
    if given.is_dir():
        if spec.revision:
            raise InputError(f"{given} is a folder, so it has no revision. Remove `revision`.")
        return given, {}
    if not hub.is_hub_name(spec.model):
        raise MissingInput(f"there is no model folder at {given}. Put it there, or correct `model`.")
    snapshot = model_snapshot(catalogue, spec.model, spec.revision or "main", with_code=spec.trust_remote_code)
    return snapshot, {"model": spec.model, "revision": snapshot.name}


def _trainer(spec: specs.StageSpec, entry: Declaration, catalogue: Catalogue, name: str) -> Any:
    with about(entry.where):
        if spec.stage not in _TRAINERS:
            raise unknown("stage for an encoder", spec.stage, _TRAINERS)
        _refuse_circle(catalogue, name)
    params = spec.params | ({"keep_encoder": True} if spec.stage == "token_model" else {})
    run = validate(targets.load(BUILT_IN_STAGES[spec.stage]), params, f"{entry.where}.params")
    if spec.step is not None and spec.step not in getattr(run, "save_steps", ()):
        raise InputError(f"{entry.where}.step: that run keeps no step {spec.step}. Add it to `save_steps` in `params`.")
    return run


def _refuse_circle(catalogue: Catalogue, name: str) -> None:
    """Refuse an encoder that is trained from itself. Those that start from another do so from `bert` by default."""
    chain = [name]
    while True:
        without_revision, _ = _split_revision(catalogue, chain[-1])
        spec = _entry(catalogue, without_revision).spec
        if spec.get("stage") not in ("simcse", "token_model"):
            return
        params = spec.get("params", {})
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
    location = {"type": "trained", "part": part, "loader": loader}
    return EncoderSource(
        input=Input(part, location), run=run, shape=shape, transformer=not loader, own_pooling=run.trained_pooling
    )


def _from_experiment(spec: specs.OutputSpec, entry: Declaration, catalogue: Catalogue) -> EncoderSource:
    """The encoder that an experiment leaves. Which of its runs that is depends on the cell that reads it."""
    with about(entry.where):
        if spec.experiment not in catalogue.experiments:
            raise unknown("experiment", spec.experiment, catalogue.experiments)
        experiment = catalogue.experiments[spec.experiment].spec
        stage, part, loader, own_pooling = experiment.get("stage"), spec.folder or ".", None, None
        if stage in BUILT_IN_STAGES:
            if stage not in _TRAINERS:
                raise InputError(f"{spec.experiment} has the stage {stage}, which trains no encoder. Name another.")
            if stage == "token_model" and (experiment.get("params") or {}).get("keep_encoder") is not True:
                raise InputError(f"{spec.experiment} keeps no encoder. Add `keep_encoder: true` to its `params`.")
            trainer = targets.load(BUILT_IN_STAGES[stage])
            part, own_pooling = spec.folder or "final", trainer.trained_pooling
            loader = trainer().encoder_shape(catalogue).loader if stage == "discourse_encoder" else None
    identity = part if spec.lowercase is None else {"part": part, "lowercase": spec.lowercase}
    return EncoderSource(
        input=Input(identity, {"type": "trained", "part": part, "loader": loader, "lowercase": spec.lowercase}),
        run=EarlierStep(experiment=spec.experiment),
        transformer=not loader,
        own_pooling=own_pooling,
        ignore_pipeline=spec.ignore_pipeline,
        prompts=spec.prompts(),
        is_read_late=not loader,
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
    role = {"takes_role": True} if spec.takes_role else {}
    identity = spec.model_dump(include={"function", "params", "version"}) | role
    location = {"type": "function", "function": spec.function, "params": spec.params, "base": str(base)} | role
    return EncoderSource(input=Input(identity, location, code=(spec.function,)), transformer=False)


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
    files = catalogue.stamps(paths)
    identity = {"vectors": digest_in(files, vectors), "sentences": digest_in(files, sentences)}
    width = catalogue.cached(f"stored vectors {identity}", lambda: checked_width(vectors, sentences))
    location = {"type": "vectors", "vectors": str(vectors), "sentences": str(sentences)}
    return EncoderSource(input=Input(identity, location, files=files), shape=Shape(width=width), transformer=False)
