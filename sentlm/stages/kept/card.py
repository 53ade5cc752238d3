"""A model's card: all that turns a text into a label, but for the weights and the encoder's own files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import orjson

from sentlm.data.task_types import TASK_TYPES, TaskType
from sentlm.errors import InputError

CARD, WEIGHTS = "sentlm.json", "sentlm.safetensors"
"""In a saved folder."""
FORMAT = 1
_OWN_LOADER = "sentlm.models.discourse:TrainedEncoder"
StageName = Literal["probe", "sentence_model", "token_model"]


def require_new_folder(folder: Path) -> None:
    """Raise `InputError` if saving a model in this folder would replace anything."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is there already. Name a new folder, or remove this one first.")


@dataclass(frozen=True, kw_only=True)
class EncoderCard:
    """An encoder and the vectors that are taken from it, as a run's inputs have them."""

    location: dict[str, Any]
    representation: dict[str, Any] | None = None
    """None for an encoder that was fine-tuned."""
    native_modules: dict[str, Any] | None = None
    mean: list[float] | None = None
    scale: list[float] | None = None
    """With `mean`, those of each component on the training split, if the vectors are standardised."""
    sample: tuple[str, list[float]] | None = None
    """For a function, a sentence and the vector that it must give, since its code may have changed."""

    def below(self, folder: Path) -> "EncoderCard":
        """The same, with its relative paths taken from this folder."""

        def moved(location: dict[str, Any]) -> dict[str, Any]:
            return location | {key: str(folder / location[key]) for key in ("folder", "base") if key in location}

        native = self.native_modules and moved(self.native_modules)
        return replace(self, location=moved(self.location), native_modules=native)

    @property
    def runs_code(self) -> bool:
        """Whether opening it runs code that is neither sentlm's nor a library's."""
        location = self.location
        return location["type"] != "model" or "code" in location or location.get("loader") not in (None, _OWN_LOADER)


@dataclass(frozen=True, kw_only=True)
class Card:
    """The description of a trained model."""

    format: int = FORMAT
    stage: StageName
    task: str
    """A key of `TASK_TYPES`."""
    classes: list[str]
    objective: dict[str, Any]
    """The fields of its `Objective`, such as a threshold."""
    encoder: EncoderCard
    network: dict[str, Any]
    """The arguments of the stage's network."""
    max_sentences: int
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The columns that held the training text, by role."""
    run: dict[str, Any] = field(default_factory=dict)
    """Where it comes from: the run's `id`, `sweep`, `name` and `metrics`."""

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.task]

    def write(self, folder: Path) -> None:
        (folder / CARD).write_bytes(orjson.dumps(self, option=orjson.OPT_INDENT_2))

    @classmethod
    def read(cls, folder: Path) -> "Card":
        """The card of a saved folder, with absolute paths."""
        if not (folder / CARD).is_file():
            raise InputError(f"{folder} is no saved model, since it has no {CARD}. Make one with `sentlm save`.")
        try:
            stored = orjson.loads((folder / CARD).read_bytes())
            if stored["format"] > FORMAT or stored["task"] not in TASK_TYPES:
                raise InputError(f"{folder} was saved by a later release of sentlm. Upgrade sentlm to open it.")
            card = msgspec.convert(stored, cls)
        except (orjson.JSONDecodeError, msgspec.ValidationError, LookupError, TypeError) as error:
            raise InputError(f"{folder / CARD} is damaged ({error}). Copy the folder again, or save it anew.") from None
        return replace(card, encoder=card.encoder.below(folder.absolute()))
