"""The parameters that choose an encoder's vectors, and what they resolve to."""

import inspect
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, get_args

from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from sentlm.encoders.encoder_spec import REVISION
from sentlm.encoders.poolings import AUTO, POOLINGS
from sentlm.encoders.shape import LAYER_NAMES, Role, View, share_of_depth
from sentlm.errors import InputError, blaming, unknown
from sentlm.runtime import Execution
from sentlm.stages.inputs import late_encoders
from sentlm.stages.inputs.encoders import EncoderSource, resolve
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.locations import type_of
from sentlm.stages.inputs.representations import Resolved, VectorOptions, resolve_choice
from sentlm.stages.inputs.sizes import encoder_shape
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.stage import Context, Stage

if TYPE_CHECKING:
    from sentlm.encoders.encoder import Encoder, SentenceEncoder


Needs = dict[str, Stage | Input]
S = TypeVar("S", bound=Stage)
T = TypeVar("T")

_RESERVED_FIELDS = frozenset({"dim", "standardize", "revision"})
"""Names that a user's stage might give to fields of its own, which would then silently leave its id."""


def _layer(value: Any) -> Any:
    if value in LAYER_NAMES or type(value) is int or share_of_depth(value) is not None:
        return value
    raise ValueError(
        f"{unknown('layer', value, LAYER_NAMES)} Or give a number (0 is the embedding layer, and -1 the last), "
        "or a share of the depth, from 0% to 100%."
    )


def _pooling(value: Any) -> Any:
    if isinstance(value, str) and (value == AUTO or value in POOLINGS):
        return value
    raise ValueError(str(unknown("pooling", value, [*POOLINGS, AUTO])))


def _revision(value: Any) -> Any:
    if value is None or type(value) is int or (isinstance(value, str) and re.fullmatch(REVISION, value)):
        return value
    raise ValueError(f"got {value!r}; give a branch, tag or commit, in quotes if it looks like a number.")


class EncoderChoice(Stage):
    """An encoder, a layer and a pooling. What they resolve to enters the id through `needs`; their names do not."""

    encoder: str
    """A name under `encoders:` or in the catalogue, a hub name such as `owner/model`, or a folder."""
    layer: Annotated[int | str, BeforeValidator(_layer)] = "last"
    """`first`, `last`, a number (0 is the embeddings, -1 the last), a share of the depth such as `50%`, or `mean` for
    the mean of all hidden states."""
    pooling: Annotated[str, BeforeValidator(_pooling)] = AUTO
    """`mean`, `max`, `cls` (the pooler's output), `cls_before_pooler`, `last_token` or `native`. By default, the one
    with which the encoder runs as published."""
    normalize: StrictBool = False
    """Whether vectors are scaled to length 1."""
    max_length: StrictInt | None = Field(None, ge=3)
    """Tokens of a sentence that are read, special ones included. By default, the encoder's own limit."""
    dim: StrictInt | None = Field(None, ge=1)
    """Keeps only the first components of each vector."""
    standardize: StrictBool = False
    """Whether each component is given mean 0 and variance 1, as measured on the training split."""
    revision: Annotated[int | str | None, BeforeValidator(_revision)] = None
    """A branch, tag or commit of a hub model, or a kept step of a trained encoder, in place of its entry's."""

    outside_id: ClassVar[frozenset[str]] = frozenset(VectorOptions._fields)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Refuse a field that would be mistaken for the encoder's, and keep the encoder's out of the id."""
        super().__pydantic_init_subclass__(**options)
        others = (base for base in cls.__mro__ if base is not EncoderChoice)
        declared_by_others = {name for base in others for name in inspect.get_annotations(base)}
        if taken := sorted(_RESERVED_FIELDS & declared_by_others):
            raise InputError(
                f"{cls.__name__} declares `{taken[0]}`, which is a parameter of the encoder. If it means that, remove "
                "the field and set it in the sweep file. Otherwise rename it"
            )
        cls.outside_id |= _RESERVED_FIELDS

    def _choice(self) -> VectorOptions:
        return VectorOptions(**{name: getattr(self, name) for name in VectorOptions._fields})

    def _resolved(self, catalogue: Catalogue, roles: tuple[Role, ...] = ("text",)) -> Resolved:
        choice = self._choice()

        def resolved() -> Resolved:
            with blaming("encoder"):
                source = resolve(catalogue, choice.encoder, choice.revision)
            with about(f"encoder {choice.encoder!r}"):
                if source.is_read_late:
                    return late_encoders.as_given(choice, source, roles)
                return resolve_choice(catalogue, choice, source, roles)

        return catalogue.once(("representation", choice, roles), resolved)

    def vector_width(self, catalogue: Catalogue) -> int | None:
        """The vectors' width, where it is known before the encoder runs. An absent built-in has its published one."""
        if width := self._resolved(catalogue).width:
            return width
        choice = self._choice()
        shape = encoder_shape(catalogue, choice.encoder, choice.revision)
        return shape.width if shape else None

    def encoder_needs(self, catalogue: Catalogue, roles: tuple[Role, ...] = ("text",)) -> Needs:
        """What `open_encoder` needs, under the keys `encoder`, `encoder_run`, `representation` and `native_modules`.

        `roles` are those that the stage will give to `encode`.
        """
        resolved = self._resolved(catalogue, roles)
        needs = source_needs(resolved.source, "encoder") | {"representation": resolved.representation}
        if resolved.pipeline:
            needs["native_modules"] = resolved.pipeline
        return needs

    def open_encoder(self, context: Context, train: Callable[[], Iterable[str]] | None = None) -> "SentenceEncoder":
        """An object with `width`, `encode(sentences)`, and `truncated`, the count of sentences cut short so far.

        `train` gives the sentences on which `standardize` is fitted, and is called only for that.
        """
        from sentlm.encoders.encoder import SentenceEncoder

        view = view_of(context)
        if view.standardize and train is None:
            raise InputError("`standardize` needs a training split, and this stage gives `open_encoder` no `train`.")
        encoder = encoder_of([context])
        fitted_on = train() if train and view.standardize else ()
        opened = SentenceEncoder(encoder, view, fitted_on)
        opened.details = encoder_details(context, encoder)
        return opened


def in_shared_passes(
    runs: Sequence[tuple[S, Context]], one_pass: Callable[[S, Sequence[Context]], Sequence[T]]
) -> list[T]:
    """Each run's answer, in order. Siblings that put the same prompts before the text share a forward pass.

    `one_pass` is given the first stage of such a group and the contexts of all, and answers for each.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, (stage, context) in enumerate(runs):
        groups.setdefault((stage.siblings(), repr(_prompts(context))), []).append(index)
    answers: dict[int, T] = {}
    for indexes in groups.values():
        first_stage = runs[indexes[0]][0]
        contexts = [runs[index][1] for index in indexes]
        answers.update(zip(indexes, one_pass(first_stage, contexts), strict=True))
    return [answers[index] for index in range(len(runs))]


def inputs_of(context: Context) -> Mapping[str, Any]:
    """A run's inputs, with those of an encoder that an earlier step has made resolved against its files."""
    representation = context.inputs.get("representation", {})
    if not late_encoders.is_late(representation):
        return context.inputs
    return {
        **context.inputs,
        **late_encoders.resolved_now(representation, _located(context, context.inputs, "encoder")),
    }


def view_of(context: Context) -> View:
    """The layer, pooling and the like that a run asks of its encoder."""
    return view_from(inputs_of(context)["representation"])


def view_from(resolved: Mapping[str, Any]) -> View:
    """The view that a run's input `representation` describes."""
    return View(
        layer=resolved["layer"],
        pooling=resolved["pooling"],
        dim=resolved.get("dim"),
        standardize=resolved.get("standardize", False),
        normalize=resolved.get("normalize", False),
    )


def _prompts(context: Context) -> dict[Role, str]:
    return inputs_of(context)["representation"].get("prompts", {})


def encoder_of(contexts: Sequence[Context]) -> "Encoder":
    """The encoder of runs that share a pass."""
    of_runs = [inputs_of(context) for context in contexts]
    representations = [inputs["representation"] for inputs in of_runs]
    pipeline = next((inputs["native_modules"] for inputs in of_runs if "native_modules" in inputs), None)
    return encoder_at(location_of(contexts[0], "encoder"), representations, pipeline, contexts[0].execution)


def encoder_at(
    location: Mapping[str, Any],
    representations: Sequence[Mapping[str, Any]],
    pipeline: Mapping[str, Any] | None,
    execution: Execution,
) -> "Encoder":
    """The encoder at a location, for representations that share a pass. `pipeline` is an input `native_modules`."""
    from sentlm.encoders.opening import open_location

    resolved = representations[0]
    return open_location(
        location,
        execution,
        max_length=resolved["max_length"],
        poolings={each["pooling"] for each in representations},
        prompts=dict.fromkeys(get_args(Role), "") | resolved.get("prompts", {}),
        dtype=resolved.get("dtype", "float32"),
        pipeline=pipeline,
    )


def encoder_details(context: Context, encoder: "Encoder") -> dict[str, Any]:
    """What a result records of its vectors."""
    inputs = inputs_of(context)
    return {**inputs["representation"], **inputs["encoder"].get("origin", {}), **encoder.details}


def source_needs(source: EncoderSource, key: str) -> Needs:
    """An encoder's input under `key`, and the run that trains it, if any, under `key` and `_run`."""
    needs: Needs = {key: source.input}
    if source.run:
        needs[f"{key}_run"] = source.run
    return needs


def location_of(context: Context, key: str) -> dict[str, Any]:
    """An encoder's location in a run. That of a trained one gets the `folder` in which its run left it."""
    return _located(context, inputs_of(context), key)


def _located(context: Context, inputs: Mapping[str, Any], key: str) -> dict[str, Any]:
    location = dict(inputs[key], type=type_of(inputs[key]))
    if location["type"] == "trained":
        location["folder"] = str(context.upstream[f"{key}_run"].artifact / location["part"])
    return location
