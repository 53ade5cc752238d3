"""The two upstream stages that prepare a corpus once for many runs."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Literal

from pydantic import Field

from sentlm.errors import InputError, MissingInput, blaming
from sentlm.stages.inputs.corpora import (
    corpus_documents,
    corpus_sentences,
    corpus_size,
    corpus_to_hold_out,
    sentence_form,
)
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.stage import Context, Stage


class CorpusSample(Stage):
    """The sentences that decoders train and are scored on. Its metrics are their counts."""

    dataset: str
    sentences: int = Field(ge=1)
    held_out: int = Field(ge=1)
    sample_seed: int = Field(ge=0)

    outside_id: ClassVar[frozenset[str]] = frozenset({"dataset"})
    costs = ("dataset",)

    @blaming("dataset")
    def needs(self, catalogue: Catalogue) -> Mapping[str, Input]:
        corpus = corpus_to_hold_out(catalogue, self.dataset, "sentences")
        if corpus.missing:
            return {"dataset": corpus}
        dev_and_test = 2 * self.held_out
        size = corpus_size(catalogue, corpus, enough=dev_and_test + 1)
        if size <= dev_and_test:
            raise InputError(
                f"dataset {self.dataset!r} has {size:,} different sentences, which leaves none to train on once "
                f"{self.held_out:,} are held out for validation and as many for the test. "
                "Lower `held_out`, or give a larger corpus."
            )
        return {"dataset": corpus}

    def draw(self, location: Any) -> tuple[Mapping[str, Iterable[str]], int]:
        """The sample's splits, and the size of the corpus."""
        from sentlm.data.corpora.corpus_sample import choose

        read = partial(corpus_sentences, location)
        return choose(
            read, size=self.sentences, held_out=self.held_out, seed=self.sample_seed, form=sentence_form(location)
        )

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.data.corpora.corpus_sample import write_split

        splits, total = self.draw(context.inputs["dataset"])
        return {"corpus": total} | {name: write_split(context.artifact, name, lines) for name, lines in splits.items()}


def sampled_sentences(catalogue: Catalogue, stage: CorpusSample) -> Iterator[str]:
    """The sentences that this run draws, for an encoder whose vectors are computed elsewhere."""
    corpus = stage.needs(catalogue)["dataset"]
    if corpus.missing:
        raise MissingInput(corpus.missing)
    splits, _ = stage.draw(corpus.location)
    return chain.from_iterable(splits.values())


class CorpusIndex(Stage):
    """Structured documents, split into sentences and numbered, for discourse encoders. Its metrics are counts."""

    dataset: str
    documents: int | None = Field(ge=1)
    held_out: int = Field(ge=1)
    held_out_unit: Literal["documents", "paragraphs"]
    vocabulary: int = Field(ge=1)
    sample_seed: int = Field(ge=0)

    outside_id: ClassVar[frozenset[str]] = frozenset({"dataset"})
    costs = ("dataset", "documents")

    @property
    def _held_out_documents(self) -> int:
        return self.held_out if self.held_out_unit == "documents" else 0

    @blaming("dataset")
    def needs(self, catalogue: Catalogue) -> Mapping[str, Input]:
        corpus = corpus_to_hold_out(catalogue, self.dataset, self.held_out_unit)
        if corpus.missing:
            return {"dataset": corpus}
        size = corpus_size(catalogue, corpus, enough=self._held_out_documents + 1)
        if size <= self._held_out_documents:
            raise InputError(
                f"dataset {self.dataset!r} has {size:,} documents, which leaves none to train on once "
                f"{self.held_out:,} are held out. Lower `held_out`, or give a larger corpus. "
                "In text, a line `# Title` or `= Title =` opens a document."
            )
        return {"dataset": corpus}

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.data.corpora.corpus_sample import at, lowest
        from sentlm.data.corpora.structured_index import write_index

        location = context.inputs["dataset"]
        documents = corpus_documents(location)
        if self.documents is not None:
            chosen = lowest(documents, self.documents + self._held_out_documents, self.sample_seed)
            documents = at(corpus_documents(location), chosen)
        return write_index(
            documents,
            context.artifact,
            unit=self.held_out_unit,
            held_out=self.held_out,
            vocabulary=self.vocabulary,
            seed=self.sample_seed,
            without_copies=location.get("without_copies", False),
        )
