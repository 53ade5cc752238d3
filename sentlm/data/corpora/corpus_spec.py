"""What a sweep file may say about a corpus, and the built-in ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sentlm.data.hub import is_dataset_name
from sentlm.data.spec_types import Encoding

CorpusTask = Literal["sentences", "triples", "sts", "structured"]


class CorpusSpec(BaseModel):
    """An entry under `datasets:`. With neither `path` nor `hub`, it is the folder of that name in the data folder."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    task: CorpusTask
    path: str | None = Field(default=None, min_length=1)
    """A file or a folder, from the sweep file."""
    hub: str | None = None
    """A dataset on the Hugging Face hub."""
    revision: str | None = Field(default=None, min_length=1)
    files: str | None = Field(default=None, min_length=1)
    """A pattern that chooses among the files of the folder or the hub dataset. `*` also matches `/`."""
    column: str | None = Field(default=None, min_length=1)
    """Where the sentences are in a table, JSON Lines or Parquet. By default `text`, or else `sentence`."""
    layout: Literal["markdown", "wikitext"] | None = None
    """How headings are written. By default the file's ending or its first heading decides."""
    encoding: Encoding | None = None
    """The encoding of its text files. By default a large file is UTF-8, and that of any other is detected."""
    as_published: bool = False
    """Whether copies of what is held out stay in train. Only a sentence that is repeated exactly never does."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path and self.hub:
            raise ValueError("a corpus has one source, and this one has `path` and `hub`. Keep one.")
        if self.hub is not None and not is_dataset_name(self.hub):
            raise ValueError(f"`hub` is a dataset's owner/name, not {self.hub!r}. A local corpus goes under `path`.")
        if self.revision and not self.hub:
            raise ValueError("only a `hub` dataset has a revision. Remove `revision`.")
        if self.as_published and self.task not in ("sentences", "structured"):
            raise ValueError(f"`as_published` has no effect on the task {self.task}. Remove it.")
        for key, task in (("column", "sentences"), ("layout", "structured")):
            if getattr(self, key) and self.task != task:
                raise ValueError(f"`{key}` is for the task {task}, not {self.task}. Remove it.")
        return self


@dataclass(frozen=True)
class KnownCorpus:
    """A built-in corpus: where it is in the data folder, and where else to get it."""

    task: CorpusTask
    paths: tuple[str, ...]
    """Files or folders in the data folder. The first that holds data is taken."""
    what: str
    hub: str | None = None
    revision: str | None = None
    files: str | None = None


KNOWN = {
    "bookcorpus": KnownCorpus(
        "sentences",
        ("bookcorpus",),
        "BookCorpus, one sentence a line (its authors have withdrawn it, so the hub's copy may be gone)",
        hub="bookcorpus/bookcorpus",
        revision="refs/convert/parquet",
    ),
    "books": KnownCorpus(
        "sentences",
        ("books/sentences.txt", "books/derived/sentences.txt"),
        "the sentences of any novels, one a line, as a stand-in for BookCorpus",
    ),
    "nli_for_simcse": KnownCorpus(
        "triples",
        ("nli_for_simcse",),
        "SimCSE's nli_for_simcse.csv",
        hub="princeton-nlp/datasets-for-simcse",
        files="nli_for_simcse.csv",
    ),
    "nli_triples": KnownCorpus("triples", ("nli_triples",), "any CSV file with the header sent0,sent1,hard_neg"),
    "stsb": KnownCorpus(
        "sts",
        ("stsbenchmark/sts-dev.csv", "mteb/stsbenchmark/sts-dev.csv", "stsb"),
        "the development set of the STS benchmark",
        hub="mteb/stsbenchmark-sts",
        files="*validation*",
    ),
    "wikitext2": KnownCorpus(
        "structured", ("wikitext2",), "WikiText-2", hub="Salesforce/wikitext", files="wikitext-2-raw-v1/train*"
    ),
    "wikitext103": KnownCorpus(
        "structured", ("wikitext103",), "WikiText-103", hub="Salesforce/wikitext", files="wikitext-103-raw-v1/train*"
    ),
}


def is_built_in(name: str, entry: Mapping[str, Any]) -> bool:
    """Whether an entry under `datasets:` means a built-in corpus, of which it says only `as_published`."""
    return name in KNOWN and set(entry) == {"as_published"}


def with_task(name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry under `datasets:`, with the task of the built-in corpus if it means one."""
    return {"task": KNOWN[name].task, **entry} if is_built_in(name, entry) else dict(entry)
