"""Stage `discourse_encoder`: a GRU trained on the structure of documents. Its output is an encoder."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from sentlm.encoders.shape import Shape
from sentlm.errors import InputError, unknown
from sentlm.runtime import Execution
from sentlm.stages.corpus_stages import CorpusIndex
from sentlm.stages.encoder_choice import Needs
from sentlm.stages.inputs.corpora import corpus_input
from sentlm.stages.inputs.sizes import structured_size
from sentlm.stages.trained import Trained, loss_curve
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.stage import Context
from sentlm.sweep.work import Work
from sentlm.training import feasibility

if TYPE_CHECKING:
    from sentlm.data.corpora.structured_index import StructureIndex

HEADS = {
    "nsp": ("previous", "next"),
    "nl": ("level",),
    "spp": ("sentence_position", "paragraph_position"),
    "sdt": ("section_title", "document_title"),
}
"""What each criterion predicts."""


def _criteria(value: Any) -> str:
    """One spelling for each combination, so that `SPP + NSP` and `[nsp, spp]` are the same run."""
    given = value.split("+") if isinstance(value, str) else value
    if not isinstance(given, list | tuple) or not given:
        raise ValueError(f"give one or more of {', '.join(HEADS)}, as a list or as nsp+spp.")
    names = [str(name).strip().lower() for name in given]
    for name in names:
        if name not in HEADS:
            raise ValueError(str(unknown("criterion", name, HEADS)))
    return "+".join(name for name in HEADS if name in names)


class DiscourseEncoder(Trained):
    """Trains a GRU encoder on the sum of the criteria's losses. `final/` is the encoder after the last step."""

    criteria: Annotated[str, BeforeValidator(_criteria)] = "nsp"
    """Any of `nsp`, `nl`, `spp` and `sdt`, as a list or joined by `+`."""
    dataset: str = "wikitext103"
    documents: int | None = Field(None, ge=1)
    """The size of a random sample of documents to train on. By default, all."""
    held_out: int = Field(20, ge=1)
    """How many documents, or paragraphs, the losses are measured on."""
    held_out_unit: Literal["documents", "paragraphs"] = "documents"
    """Predicting the titles of unseen documents takes very many training titles. A small corpus may use paragraphs."""
    sample_seed: int = Field(0, ge=0)
    vocabulary: int = Field(50_000, ge=1)
    """How many of the commonest training words the encoder knows."""
    max_length: int = Field(200, ge=1)
    """Words of a sentence that are read."""
    embedding_width: int = Field(300, ge=1)
    hidden_width: int = Field(1200, ge=1)
    """Of each direction. Vectors are twice as wide."""
    head_width: int = Field(300, ge=1)
    batch_size: int = Field(64, ge=1)
    lr: float = Field(1e-3, gt=0)

    outside_id: ClassVar[frozenset[str]] = frozenset({"dataset"})
    select = {"metric": "dev_loss", "mode": "min"}
    reporting = Reporting(metrics=("dev_loss", *(f"dev_loss_{name}" for name in HEADS)), correlated_as="never")
    costs = ("dataset", "documents", "criteria", "epochs", "max_steps", "batch_size", "hidden_width", "vocabulary")
    preload = ("sentlm.models.discourse", "sentlm.training.loop")

    def encoder_shape(self, catalogue: Catalogue) -> Shape:
        loader = "sentlm.models.discourse:TrainedEncoder"
        return Shape(width=2 * self.hidden_width, max_length=self.max_length, loader=loader)

    def needs(self, catalogue: Catalogue) -> Needs:
        index = CorpusIndex(
            dataset=self.dataset,
            documents=self.documents,
            held_out=self.held_out,
            held_out_unit=self.held_out_unit,
            vocabulary=self.vocabulary,
            sample_seed=self.sample_seed,
        )
        return {"index": index}

    def check(self, execution: Execution) -> None:
        feasibility.check(execution, self.batch_size)

    def artifact_bytes(self, catalogue: Catalogue) -> int:
        embeddings = (self.vocabulary + 1) * self.embedding_width
        one_gate = self.hidden_width * (self.embedding_width + self.hidden_width + 2)
        return 4 * (embeddings + 6 * one_gate)  # float32, and three gates in each direction

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        """An estimate of the steps, since only the upstream run splits the corpus into sentences."""
        corpus = corpus_input(catalogue, self.dataset, "structured")
        if corpus.missing:
            return None
        size = structured_size(catalogue, corpus)
        held_out_sentences = self.held_out * size["sentences"] / size[self.held_out_unit]
        examples = size["sentences"] - held_out_sentences
        if self.documents is not None:
            examples = min(examples, self.documents * size["sentences"] / size["documents"])
        scored = round(3 * held_out_sentences)  # untrained, trained and shuffled
        return self._training_work(max(round(examples), 1), scored, size_params=("documents",), estimated=True)

    def run(self, context: Context) -> Mapping[str, Any]:
        import numpy as np

        from sentlm.data.corpora.structured_index import StructureIndex
        from sentlm.models.discourse import DiscourseModel, Examples, GruEncoder, held_out_losses
        from sentlm.training.timing import trainer_for

        index = StructureIndex(context.upstream["index"].artifact)
        criteria = self.criteria.split("+")
        for criterion in criteria:
            _require_structure(index, criterion)
        examples = Examples(index, [head for criterion in criteria for head in HEADS[criterion]], self.max_length)
        with trainer_for(context, self.recipe(keep="last"), seed=self.seed) as trainer:
            # The encoder is drawn first, so that under one seed every set of criteria starts from the same one.
            encoder = GruEncoder(len(index.vocabulary), self.embedding_width, self.hidden_width)
            model = DiscourseModel(encoder, examples.heads, self.head_width)
            losses = {"untrained": held_out_losses(trainer, model, examples, index.dev)}
            history = trainer.fit(model, len(index.train), lambda share: examples.batch(index.train[share.indices]))
            losses["trained"] = held_out_losses(trainer, model, examples, index.dev)
            others = np.random.default_rng(self.sample_seed).permutation(index.dev)
            losses["shuffled"] = held_out_losses(trainer, model, examples, others)
            if trainer.is_main:
                encoder.export(context.artifact / "final", index.vocabulary, self.max_length)
        context.details.update(
            data=dict(context.upstream["index"].metrics), dev_losses=losses, loss_curve=loss_curve(history.losses)
        )
        trained = losses["trained"]
        metrics = {"dev_loss": sum(trained.values())}
        for criterion in criteria:
            measured = [trained[head] for head in HEADS[criterion] if head in trained]
            if measured:
                metrics[f"dev_loss_{criterion}"] = sum(measured)
        return metrics


def _require_structure(index: "StructureIndex", criterion: str) -> None:
    if not any(index.rows[head][index.train].any() for head in HEADS[criterion]):
        lacking = {"nl": "section", "sdt": "title"}.get(criterion, "second sentence")
        raise InputError(
            f"no training document has a {lacking}, so {criterion} has nothing to predict. "
            "Leave it out of `criteria`, or check the corpus's headings."
        )
