"""Stage `decoder`: how much of a sentence T5's decoder can write back from its vector."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from sentlm.errors import InputError, blaming
from sentlm.runtime import Execution
from sentlm.stages.corpus_stages import CorpusSample
from sentlm.stages.encoder_choice import Needs
from sentlm.stages.inputs.corpora import corpus_input
from sentlm.stages.inputs.sizes import corpus_lines
from sentlm.stages.pretrained import model_folder, model_needs, model_shape, model_tokenizer
from sentlm.stages.representation import SUBJECT, SUBJECT_IF_VARIED, Representation
from sentlm.stages.trained import Trained, loss_curve, require_type
from sentlm.stages.unused_parameters import refuse_if_changed
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.stage import Context
from sentlm.sweep.work import Work
from sentlm.training import feasibility

_SCORES = ("bleu", "rouge1", "rouge2", "rougeL", "exact_match", "bertscore")


class Decoder(Trained, Representation):
    """Trains T5's decoder to write sentences back from their vectors. The defaults are the paper's.

    The encoder is frozen, and encodes each batch as it comes.
    """

    model: str = "google-t5/t5-large"
    """The T5 checkpoint whose decoder is trained."""
    dataset: str = "bookcorpus"
    sentences: int = Field(2_000_000, ge=1)
    """The size of the training sample. A smaller corpus is used whole."""
    held_out: int = Field(5000, ge=2)
    """Sentences for validation, and as many for the test."""
    sample_seed: int = Field(0, ge=0)
    """Settles the sample. It is apart from `seed`, so that repeats are scored on the same sentences."""
    batch_size: int = Field(32, ge=1)
    lr: float = Field(1e-5, gt=0)
    dropout: float | None = Field(None, ge=0, lt=1)
    """By default, the checkpoint's own."""
    max_tokens: int = Field(128, ge=2)
    """T5's tokens that are learnt and written of a sentence, its end included."""
    beams: int = Field(4, ge=1)
    bertscore_model: str | None = "FacebookAI/roberta-large"
    """With null there is no BERTScore."""
    bertscore_layer: int = Field(17, ge=1)
    samples: int = Field(20, ge=0)
    """Reconstructions to keep in the result."""
    keep_weights: bool = False

    outside_id: ClassVar[frozenset[str]] = Representation.outside_id | {"model", "dataset", "bertscore_model"}
    select = {"metric": "dev_loss", "mode": "min"}
    reporting = Reporting(
        metrics=("dev_loss", "test_loss", "shuffled_loss", *_SCORES, *(f"ceiling_{name}" for name in _SCORES)),
        headline=("bleu", "rouge1", "rouge2", "rougeL", "bertscore"),
        terms={"bleu": "BLEU, from 0 to 100"},
        correlated_as="predictor",
        subject=SUBJECT,
        subject_if_varied=SUBJECT_IF_VARIED,
    )
    costs = (
        "model",
        "dataset",
        "sentences",
        "held_out",
        "epochs",
        "max_steps",
        "batch_size",
        "keep_weights",
        "max_tokens",
        "beams",
    )
    preload = ("sentlm.models.reconstruction", "sentlm.encoders.transformer")

    def sample(self) -> CorpusSample:
        """The upstream run that draws the training, validation and test sentences."""
        return CorpusSample(
            dataset=self.dataset, sentences=self.sentences, held_out=self.held_out, sample_seed=self.sample_seed
        )

    def needs(self, catalogue: Catalogue) -> Needs:
        needs = self.encoder_needs(catalogue)
        with blaming("model"):
            needs |= model_needs(catalogue, self.model)
            require_type(catalogue, self.model, ("t5",), "the decoder is T5's")
        needs["sample"] = self.sample()
        if self.bertscore_model is None:
            refuse_if_changed(self, "bertscore_layer", "`bertscore_model` is null")
            return needs
        with blaming("bertscore_model"):
            needs |= model_needs(catalogue, self.bertscore_model, "bertscore")
        shape = model_shape(catalogue, self.bertscore_model)
        with blaming("bertscore_layer"):
            if shape and self.bertscore_layer > shape.layers:
                raise InputError(
                    f"bertscore_layer is {self.bertscore_layer}, and {self.bertscore_model!r} has {shape.layers} "
                    "layers. Set it to the layer that suits that model, such as 9 for bert-base."
                )
        return needs

    def check(self, execution: Execution) -> None:
        feasibility.check(execution, self.batch_size, fp16=False)

    def amount_of_work(self, catalogue: Catalogue) -> Work:
        """The steps and the scoring. A corpus that is absent is taken to have the `sentences` that are asked for."""
        corpus = corpus_input(catalogue, self.dataset, "sentences")
        examples = self.sentences
        if not corpus.missing:
            dev_and_test = 2 * self.held_out
            examples = corpus_lines(catalogue, corpus, self.sentences + dev_and_test) - dev_and_test
        scorings = 4  # three losses, and the beam search
        if self.bertscore_model:
            scorings += 2  # BERTScore, and its ceiling
        size_params = ("sentences", "held_out", "keep_weights")
        work = self._training_work(
            examples, scorings * self.held_out, size_params=size_params, estimated=bool(corpus.missing)
        )
        return replace(work, leaves_artifact=self.keep_weights)

    def run(self, context: Context) -> Mapping[str, Any]:
        from transformers import T5ForConditionalGeneration

        from sentlm.data.corpora.corpus_sample import Sample
        from sentlm.encoders.loading import load_model
        from sentlm.encoders.standardizing import evenly_spaced
        from sentlm.models.reconstruction import Reconstruction
        from sentlm.models.t5_decoder import Targets, VectorDecoder
        from sentlm.models.text_metrics import BertScorer
        from sentlm.predictions import Predictions
        from sentlm.training.checkpoints import write_tensors
        from sentlm.training.engine import weights_of
        from sentlm.training.timing import trainer_for

        self.check(context.execution)
        sample = context.upstream["sample"]
        train, dev, test = (Sample(sample.artifact, split) for split in ("train", "dev", "test"))
        references = test.take(range(len(test)))
        # Everything is opened first: a broken file must not show after hours of training, and what an encoder draws
        # from the random state must not reach the decoder's new weights.
        encoder = self.open_encoder(context, train=lambda: train.take(evenly_spaced(len(train))))
        width = encoder.width
        targets = Targets(model_tokenizer(context), self.max_tokens)
        overrides: dict[str, Any] = {} if self.dropout is None else {"dropout_rate": self.dropout}
        t5 = load_model(model_folder(context), T5ForConditionalGeneration, **overrides)
        scorer = None
        if self.bertscore_model is not None:
            scoring_model = load_model(model_folder(context, "bertscore"), num_hidden_layers=self.bertscore_layer)
            scorer = BertScorer(scoring_model, model_tokenizer(context, "bertscore"))

        with trainer_for(context, self.recipe(keep="last"), seed=self.seed) as trainer:
            model = VectorDecoder(t5, width)
            task = Reconstruction(trainer, model, encoder.encode, targets)
            history = trainer.fit(model, len(train), lambda share: task.batch(train.take(share.indices)))
            metrics = {
                "dev_loss": task.loss(dev.take(range(len(dev)))),
                "test_loss": task.loss(references),
                "shuffled_loss": task.loss(references, vectors_of=[*references[1:], references[0]]),
            }
            written = task.write(references, self.beams)
            scores, by_sentence = task.scores(written, references, scorer)
            metrics |= scores
            ceiling, _ = task.scores(targets.round_trip(references), references, scorer)
            if self.keep_weights and trainer.is_main:
                write_tensors(context.artifact / "model.safetensors", weights_of(model))
        context.predictions = Predictions.of_scores(by_sentence).encode()
        shown = zip(references[: self.samples], written, strict=False)
        context.details.update(
            data=dict(sample.metrics),
            encoder=encoder.details,
            targets_cut=targets.count_cut(references),
            loss_curve=loss_curve(history.losses),
            samples=[{"reference": reference, "written": text} for reference, text in shown],
        )
        return metrics | {f"ceiling_{name}": value for name, value in ceiling.items()}
