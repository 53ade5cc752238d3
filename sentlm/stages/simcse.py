"""Stage `simcse`: supervised SimCSE from a BERT checkpoint. Its output is an encoder."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, PositiveInt

from sentlm.encoders.folder import read_shape
from sentlm.encoders.shape import Shape, token_limit
from sentlm.errors import InputError, blaming
from sentlm.runtime import Execution
from sentlm.stages.encoder_choice import Needs
from sentlm.stages.inputs.corpora import corpus_input, corpus_pairs, corpus_size, corpus_triples
from sentlm.stages.inputs.encoders import resolve
from sentlm.stages.inputs.error_subject import about
from sentlm.stages.inputs.sizes import corpus_rows, encoder_shape, shape_in_words, weight_bytes
from sentlm.stages.pretrained import model_folder, model_needs, model_shape, model_tokenizer
from sentlm.stages.trained import Trained, loss_curve, require_type
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.stage import Context
from sentlm.sweep.work import Work
from sentlm.training import feasibility
from sentlm.training.recipe import Schedule

_WITH_POOLER = ("bert", "roberta", "xlm-roberta", "camembert", "mpnet", "albert")


class SimCSE(Trained):
    """Fine-tunes an encoder by supervised SimCSE. `final/` is the checkpoint that is best on `sts`.

    The defaults are those of the official script on its four GPUs.
    """

    encoder: str = "bert"
    """The checkpoint to start from."""
    dataset: str = "nli_for_simcse"
    sts: str = "stsb"
    """Scored pairs that choose the checkpoint."""
    epochs: int = Field(3, ge=1)
    batch_size: int = Field(512, ge=1)
    """Triples a step, over all processes together. Each premise has twice as many candidates."""
    lr: float = Field(5e-5, gt=0)
    schedule: Schedule = "linear"
    clip: float | None = Field(1.0, gt=0)
    temperature: float = Field(0.05, gt=0)
    max_length: int = Field(32, ge=3)
    """Tokens of a training sentence that are read."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """By default, the checkpoint's own."""
    validate_every: int = Field(125, ge=1)
    save_steps: Annotated[tuple[PositiveInt, ...], AfterValidator(lambda steps: tuple(sorted(set(steps))))] = ()
    """Steps after which the model is also kept, as `step-N/`."""

    outside_id: ClassVar[frozenset[str]] = frozenset({"encoder", "dataset", "sts"})
    select = {"metric": "dev_spearman", "mode": "max"}
    reporting = Reporting(metrics=("dev_spearman",), correlated_as="never")
    accumulates = False
    trained_pooling = "cls"
    costs = ("dataset", "epochs", "max_steps", "batch_size", "max_length")
    preload = ("sentlm.models.contrastive", "sentlm.encoders.loading")

    def encoder_shape(self, catalogue: Catalogue) -> Shape | None:
        return model_shape(catalogue, self.encoder)

    def needs(self, catalogue: Catalogue) -> Needs:
        with blaming("encoder"):
            base = model_needs(catalogue, self.encoder)
            require_type(catalogue, self.encoder, _WITH_POOLER, "SimCSE trains a pooler over [CLS]")
        with blaming("max_length"), about(f"encoder {self.encoder!r}"):
            token_limit(self.max_length, self.encoder_shape(catalogue))
        with blaming("dataset"):
            triples = corpus_input(catalogue, self.dataset, "triples")
        with blaming("sts"):
            pairs = corpus_input(catalogue, self.sts, "sts")
        if self.save_steps and not triples.missing:
            count = corpus_size(catalogue, triples, 1)
            with blaming("save_steps"):
                self._require_saved_steps(count)
        return base | {"dataset": triples, "sts": pairs}

    def _require_saved_steps(self, count: int) -> None:
        steps = self.recipe().steps(count)
        if self.save_steps[-1] > steps:
            raise InputError(
                f"save_steps has {self.save_steps[-1]}, and training on the {count:,} triples of {self.dataset!r} "
                f"takes {steps:,} steps. Choose earlier steps, more epochs or a smaller batch."
            )

    def check(self, execution: Execution) -> None:
        feasibility.check(execution, self.batch_size, accumulates=False)

    def artifact_bytes(self, catalogue: Catalogue) -> int | None:
        copies = 1 + len(self.save_steps)
        if files := resolve(catalogue, self.encoder).input.files:
            return copies * sum(size for size, *_ in files.values())
        shape = encoder_shape(catalogue, self.encoder)
        return copies * weight_bytes(shape) if shape else None

    def amount_of_work(self, catalogue: Catalogue) -> Work | None:
        triples = corpus_rows(catalogue, self.dataset, "triples")
        pairs = corpus_rows(catalogue, self.sts, "sts")
        if triples is None or pairs is None:
            return None
        steps = self.recipe().steps(triples.rows)
        validations = 1 + math.ceil(steps / self.validate_every)  # one comes before training
        estimated = triples.published or pairs.published
        # A triple is cut at `max_length`, so the time of a step hardly depends on the dataset.
        work = self._training_work(
            triples.rows, validations * pairs.rows, size_params=("dataset",), estimated=estimated
        )
        shape = encoder_shape(catalogue, self.encoder)
        if shape is None:
            return work
        return replace(work, pace={**work.pace, "encoder_shape": shape_in_words(shape)})

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.encoders.loading import load_model
        from sentlm.models.contrastive import ContrastiveEncoder, collate, sts_score
        from sentlm.training.timing import trainer_for

        self.check(context.execution)
        triples, left_out = corpus_triples(context.inputs["dataset"])
        pairs, unscored = corpus_pairs(context.inputs["sts"])
        tokenizer = model_tokenizer(context)
        rates: dict[str, Any] = {}
        if self.dropout is not None:
            rates = {"hidden_dropout_prob": self.dropout, "attention_probs_dropout_prob": self.dropout}
        bert = load_model(model_folder(context), **rates)
        shape = read_shape(model_folder(context))
        context.details["encoder_shape"] = shape_in_words(shape)
        with trainer_for(context, self.recipe(validate_every=self.validate_every), seed=self.seed) as trainer:
            model = ContrastiveEncoder(bert, self.temperature)
            score = partial(sts_score, trainer, pairs, tokenizer)
            untrained = score(model)
            batch = partial(collate, triples, tokenizer, self.max_length)
            history = trainer.fit(model, len(triples), batch, validate=score, keep_steps=self.save_steps)
            if trainer.is_main:
                # A tokenizer that has been called would save its last padding and length.
                fresh_tokenizer = model_tokenizer(context)
                model.export(context.artifact / "final", fresh_tokenizer)
                for step in self.save_steps:
                    trainer.load_kept(model, step)
                    model.export(context.artifact / f"step-{step}", fresh_tokenizer)
        context.details.update(
            data={"train": len(triples), "incomplete": left_out, "dev": len(pairs)},
            unscored_pairs=unscored,
            dev_curve={str(step): value for step, value in {0: untrained, **history.scores}.items()},
            loss_curve=loss_curve(history.losses),
        )
        return {"dev_spearman": max(history.scores.values())}
