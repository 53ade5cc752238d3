"""The options that say how a dataset's files become records."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from sentlm.data.records import SPLITS
from sentlm.data.spec_types import NUMBER_AS_NAME, Encoding
from sentlm.data.task_types import TASK_TYPES, TaskType
from sentlm.errors import unknown

ROLES = ("sentences", "labels", "text", "premise", "hypothesis", "label", "score", "document", "position", "split")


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


def _column(value: Any) -> str | int:
    if (type(value) is int and value >= 1) or (isinstance(value, str) and value):
        return value
    raise ValueError(f"{value!r} is neither the name of a column nor its position, which counts from 1.")


def _one_way(columns: dict[str, list[str | int]]) -> dict[str, list[str | int]]:
    given = [column for listed in columns.values() for column in listed]
    if len(set(map(type, given))) > 1:
        raise ValueError("give all columns by name, or all by position. Put quotes round a name that is a number.")
    if twice := [column for column in given if isinstance(column, int) and given.count(column) > 1]:
        raise ValueError(f"column {twice[0]} is given twice. Give each column one role.")
    return columns


ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Name = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(min_length=1), ONE_OR_MANY]
_Columns = Annotated[list[Annotated[Any, AfterValidator(_column)]], Field(min_length=1), ONE_OR_MANY]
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
    columns: Annotated[dict[str, _Columns], _keys_among("role of a column", ROLES), AfterValidator(_one_way)] = {}
    """The columns or keys that hold each thing, where they do not have a usual name: by name, or by position from 1."""
    separator: Annotated[str, Field(min_length=1, max_length=10)] | None = None
    """What joins the labels in a cell, for `multilabel`. By default it is detected."""
    as_classes: bool = False
    """Whether each different label is a class, even if the labels look like scores or lists."""
    sheet: Annotated[list[Annotated[Name, NUMBER_AS_NAME]], Field(min_length=1), ONE_OR_MANY] | None = None
    """The sheets of a workbook or the lists of a JSON object to read, where several could hold the data."""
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
    def by_position(self) -> bool:
        """Whether `columns` gives positions, for files without a header."""
        return any(isinstance(column, int) for listed in self.columns.values() for column in listed)

    @property
    def pooled(self) -> bool:
        """Whether the splits that the files have are ignored."""
        return self.resplit or self.folds is not None

    @property
    def task_type(self) -> TaskType:
        return TASK_TYPES[self.task]
