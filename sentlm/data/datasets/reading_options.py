"""The options that say how a dataset's files become records."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from sentlm.data.records import SPLITS
from sentlm.data.spec_types import NUMBER_AS_NAME, Encoding
from sentlm.data.task_types import TASK_TYPES, TaskType
from sentlm.errors import unknown

ROLES = ("sentences", "labels", "text", "premise", "hypothesis", "label", "document", "position", "split")


def _keys_among(kind: str, valid: Sequence[str]) -> AfterValidator:
    def check(given: dict[str, Any]) -> dict[str, Any]:
        for key in given:
            if key not in valid:
                raise ValueError(str(unknown(kind, key, valid)))
        return given

    return AfterValidator(check)


def _task(name: str) -> str:
    if name not in TASK_TYPES:
        raise ValueError(str(unknown("task", name, TASK_TYPES)))
    return name


ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Name = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(min_length=1), ONE_OR_MANY]
_Limits = Annotated[
    dict[str, Annotated[int, Field(ge=1)]],
    BeforeValidator(lambda value: value if isinstance(value, dict) else dict.fromkeys(SPLITS, value)),
    _keys_among("split", SPLITS),
]


class Options(BaseModel):
    """How files become records."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    task: Annotated[str, AfterValidator(_task)]
    layout: str = "auto"
    columns: Annotated[dict[str, Names], _keys_among("role of a column", ROLES)] = {}
    """The columns or keys that hold each thing, where they do not have a usual name."""
    sheet: Annotated[list[Annotated[Name, NUMBER_AS_NAME]], Field(min_length=1), ONE_OR_MANY] | None = None
    """The sheet or sheets of a workbook to read, where several could hold the data."""
    encoding: Encoding | None = None
    """The encoding of its text files. By default each file's is detected."""
    resplit: bool = False
    """Whether to pool the splits that the files have and draw new ones."""
    folds: Annotated[int, Field(ge=2, le=50)] | None = None
    """The number of folds into which the pooled splits are divided, for cross-validation."""
    shares: Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=3, max_length=3)] = [0.8, 0.1, 0.1]
    """The relative sizes of train, dev and test, where splits are drawn."""
    seed: int = 0
    """Draws the splits and the samples. It is apart from a run's seed, so all repeats see the same data."""
    limit: _Limits = {}
    """The most documents in each split."""
    as_published: bool = False
    """Whether to keep the training examples that are in dev or test too, and the dev examples that are in test."""
    max_sentences: Annotated[int, Field(ge=2)] = 64

    @property
    def pooled(self) -> bool:
        """Whether the splits that the files have are ignored."""
        return self.resplit or self.folds is not None

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.task]
