"""What a sweep file may say about a dataset."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from sentlm.data.records import SPLITS, Task
from sentlm.errors import unknown

ROLES = ("sentences", "labels", "text", "premise", "hypothesis", "label", "document", "position", "split")


def _keys_among(kind: str, valid: Sequence[str]) -> AfterValidator:
    def check(given: dict[str, Any]) -> dict[str, Any]:
        for key in given:
            if key not in valid:
                raise ValueError(str(unknown(kind, key, valid)))
        return given

    return AfterValidator(check)


def _layout(name: str) -> str:
    from sentlm.data.layouts import READERS  # which imports this module

    if name != "auto" and name not in READERS:
        raise ValueError(str(unknown("layout", name, ("auto", *READERS))))
    return name


def _web_address(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"{url!r} does not start with http:// or https://. For a file on this machine, use `path`.")
    return url


_ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Name = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
_Names = Annotated[list[_Name], Field(min_length=1), _ONE_OR_MANY]
_Limits = Annotated[
    dict[str, Annotated[int, Field(ge=1)]],
    BeforeValidator(lambda value: value if isinstance(value, dict) else dict.fromkeys(SPLITS, value)),
    _keys_among("split", SPLITS),
]


class Options(BaseModel):
    """How files become records."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    task: Task
    layout: Annotated[str, AfterValidator(_layout)] = "auto"
    columns: Annotated[dict[str, _Names], _keys_among("role of a column", ROLES)] = {}
    """The columns or keys that hold each thing, where they do not have a usual name."""
    resplit: bool = False
    """Whether to pool the splits that the files have and draw new ones."""
    shares: Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=3, max_length=3)] = [0.8, 0.1, 0.1]
    """The relative sizes of train, dev and test, where splits are drawn."""
    seed: int = 0
    """Draws the splits and the samples. It is apart from a run's seed, so all repeats see the same data."""
    limit: _Limits = {}
    """The most documents in each split."""
    max_sentences: Annotated[int, Field(ge=2)] = 64


class Spec(Options):
    """An entry under `datasets:`."""

    base: str | None = None
    """A built-in dataset, whose task and files this entry starts from."""
    path: _Name | None = None
    """A folder, a file or a pattern. `train`, `dev` and `test` start from it, if they are given too."""
    train: _Names | None = None
    dev: _Names | None = None
    test: _Names | None = None
    url: Annotated[list[Annotated[str, AfterValidator(_web_address)]], Field(min_length=1), _ONE_OR_MANY] | None = None
    """Files or archives to download into the dataset's folder when it is absent."""
