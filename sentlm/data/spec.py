"""What a sweep file may say about a dataset."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from sentlm.data.records import SPLITS, Split, Task

Layout = Literal[
    "auto",
    *("eos", "tabs", "paragraphs", "blocks", "title_abstract", "logeswaran", "vist", "pubmed"),
    *("jsonl", "json", "csv", "tsv", "parquet", "rebart", "rocstories"),
]
Role = Literal["sentences", "labels", "text", "premise", "hypothesis", "label", "document", "position", "split"]

_Names = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
_Limits = Annotated[
    dict[Split, Annotated[int, Field(ge=1)]],
    BeforeValidator(lambda value: value if isinstance(value, dict) else dict.fromkeys(SPLITS, value)),
]


class Options(BaseModel):
    """How files become records."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    task: Task
    layout: Layout = "auto"
    columns: dict[Role, _Names] = {}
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
    path: Annotated[str, Field(min_length=1)] | None = None
    """A folder, a file or a pattern. `train`, `dev` and `test` start from it, if they are given too."""
    train: _Names | None = None
    dev: _Names | None = None
    test: _Names | None = None
    url: _Names | None = None
    """Files or archives to download into the dataset's folder when it is absent."""
