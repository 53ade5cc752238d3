"""What a sweep file may say about a dataset."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from sentlm.data.datasets.layouts import READERS
from sentlm.data.datasets.reading_options import ONE_OR_MANY, Name, Names, Options
from sentlm.data.hub import is_dataset_name
from sentlm.errors import unknown


def _layout(name: str) -> str:
    if name != "auto" and name not in READERS:
        raise ValueError(str(unknown("layout", name, ("auto", *READERS))))
    return name


def _web_address(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"{url!r} does not start with http:// or https://. For a file on this machine, use `path`.")
    try:
        urlsplit(url)
    except ValueError as error:
        raise ValueError(f"{url!r} is not an address ({error}). Mend it.") from None
    return url


class DatasetSpec(Options):
    """An entry under `datasets:`."""

    layout: Annotated[str, AfterValidator(_layout)] = "auto"
    base: str | None = None
    """A built-in dataset, whose task and files this entry starts from."""
    path: Name | None = None
    """A folder, a file or a pattern. `train`, `dev` and `test` start from it, if they are given too."""
    train: Names | None = None
    dev: Names | None = None
    test: Names | None = None
    url: Annotated[list[Annotated[str, AfterValidator(_web_address)]], Field(min_length=1), ONE_OR_MANY] | None = None
    """Files or archives to download into the dataset's folder when it is absent."""
    hub: str | None = None
    """A dataset on the Hugging Face hub. `train`, `dev` and `test` then name its splits."""
    config: Name | None = None
    revision: Name | None = None

    @model_validator(mode="after")
    def _keys_fit_the_task(self) -> Self:
        task = self.task_type
        if self.separator and task.target.cell != "set":
            raise ValueError("`separator` joins the labels of `task: multilabel`. Remove it, or write that task.")
        if self.as_classes and not (task.labelled and task.target.cell == "class"):
            raise ValueError(f"`as_classes` has no effect on the {self.task} task. Remove it.")
        return self

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.hub is None:
            if self.config or self.revision:
                raise ValueError("`config` and `revision` are for a dataset that is named by `hub`. Remove them.")
        elif self.path or self.url:
            raise ValueError("a dataset has one source, and this one has `hub` beside `path` or `url`. Keep one.")
        elif not is_dataset_name(self.hub):
            raise ValueError(f"`hub` is a dataset's owner/name, not {self.hub!r}. Local data goes under `path`.")
        return self
