"""Opens the model of a sweep's chosen run, after training it again if its weights were not kept."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sentlm.api.predicting import retraining
from sentlm.api.predicting.chosen_run import chosen_run
from sentlm.api.predicting.model import Model
from sentlm.api.predicting.new_text import Form
from sentlm.api.reporting import open_results
from sentlm.data.datasets.columns import LABEL_ROLES
from sentlm.errors import InputError
from sentlm.report.analysis.marks import Mark
from sentlm.stages.embed import training_sentences
from sentlm.stages.encoder_choice import inputs_of, location_of
from sentlm.stages.inputs.datasets import load_dataset
from sentlm.stages.kept import artifact
from sentlm.stages.kept.card import Card, EncoderCard
from sentlm.sweep.context import Context
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Result
from sentlm.utils import atomic
from sentlm.utils.redaction import revealed
from sentlm.utils.wording import command, pairs

log = logging.getLogger(__name__)
Tell = Callable[[str], None]
_STANDARDIZER = "standardizer.json"
_NOT_TEXT_ROLES = (*LABEL_ROLES, "score", "split")


@dataclass(frozen=True, kw_only=True)
class StoredRun:
    """A finished run whose model is wanted. Finding it is quick, and loads no model."""

    sweep: str
    store: Store
    manifest: Manifest
    result: Result
    name: str
    """Its experiment, axes, chosen setting and seed, in words."""

    @classmethod
    def find(cls, sweep: str, store: Store, terms: Mapping[str, Any]) -> "StoredRun":
        """The run of the entry that the terms match."""
        source = open_results(sweep, store.root)
        if source.archive:
            raise InputError(f"{sweep} is an archive, which holds no data or weights. Name the sweep in its store.")
        for warning in source.manifest.warnings:  # such as that its results are stale, and so left out
            log.warning(warning)
        entry, run_id = chosen_run(source, terms)
        result = source.read(run_id)
        if result is None:
            raise InputError(f"the result of run {run_id} cannot be read. {command('resume', sweep)} does it again.")
        manifest = source.manifest
        if any(manifest.inputs[index].location is None for index in manifest.requirements_of(run_id).inputs.values()):
            raise InputError(f"{sweep} was imported, without its data and models. Run its sweep file here first.")
        if Mark.TUNING in entry.marks:
            log.warning("not every setting of this entry has finished, so a later one may prove better.")
        named = {"experiment": entry.experiment.name, **entry.axes, **entry.setting, "seed": result["params"]["seed"]}
        return cls(sweep=sweep, store=store, manifest=manifest, result=result, name=pairs(named))

    @property
    def id(self) -> str:
        return self.result["id"]

    @property
    def _stage(self) -> Any:
        return self.manifest.runs[self.id][0].stage

    def _context(self, run_id: str) -> Context:
        return retraining.stored_context(self.store, self.manifest, run_id)

    @property
    def _dataset(self) -> dict[str, Any]:
        """The location of the dataset that it was trained on."""
        inputs = self._context(self.id).inputs
        return inputs["task"]["dataset"] if self._stage == "probe" else inputs["dataset"]

    @property
    def form(self) -> Form:
        """What a file of new text must hold."""
        dataset = self._dataset
        given = dataset.get("columns") or dataset["source"]["options"].get("columns", {})
        columns = {role: list(map(str, names)) for role, names in given.items() if role not in _NOT_TEXT_ROLES}
        return Form(load_dataset(revealed(dataset)).task, columns)

    def open(self, *, force: bool = False, tell: Tell = log.info) -> Model:
        """Its model. With `force`, also one whose second training was far from the record."""
        from safetensors.torch import load_file

        from sentlm.stages.kept.networks import NETWORKS

        folder, encoder = self.store.artifact(self.id), self._encoder()
        tell(f"Run {self.id}: {self.name}")
        kept = artifact.read_description(folder)
        is_new = kept is None
        if kept is None:
            tell(
                f"Its weights were not kept, so it is trained again. That took {self.result['seconds']:,.0f} s before."
            )
            retraining.retrain(self.store, self.manifest, self.id)
            kept = artifact.read_description(folder)
            assert kept is not None
        metrics = self.result["metrics"]
        if retrained := atomic.read_json(folder / retraining.RETRAINED):
            self._check(kept["task"], retrained, force=force, tell=tell if is_new else log.debug)
            metrics = retrained
        dataset = self._dataset
        card = Card(
            stage=self._stage,
            task=kept["task"],
            classes=dataset.get("spellings") or kept["classes"],
            objective=kept.get("objective", {}),
            encoder=self._as_in_training(encoder, kept),
            network=self._network(kept),
            max_sentences=dataset["source"]["options"]["max_sentences"],
            columns=self.form.columns,
            run={"id": self.id, "sweep": self.manifest.sweep, "name": self.name, "metrics": metrics},
        )
        modules = [Path(base, name) for name, base in self.manifest.modules.items()]
        modules = [path if path.is_dir() else path.with_suffix(".py") for path in modules]
        return Model(NETWORKS[card.stage](card, load_file(folder / artifact.WEIGHTS)), modules)

    def _check(self, task: str, retrained: Mapping[str, Any], *, force: bool, tell: Tell) -> None:
        gap, scores = retraining.differences(task, self.result["metrics"], retrained)
        if gap < 0.005:
            tell(f"It has {scores}. Its weights are now kept.")
        elif gap <= retraining.TOLERANCE or force:
            log.warning("trained again, run %s has %s. Other hardware or libraries round differently.", self.id, scores)
        else:
            raise InputError(
                f"trained again, run {self.id} has {scores}, so it is not the model that was reported. Other hardware "
                "or libraries can cause that. To use it all the same, add --force, or in Python `force=True`. "
                "To report a model that is kept, run the sweep with `keep_weights: true`, and then "
                f"{command('redo', self.sweep, self.id)}."
            )

    @property
    def _embedding(self) -> Context:
        """The context of the run that embedded its text."""
        return self._context(self.manifest.requirements_of(self.id).needs["vectors"])

    def _encoder(self) -> EncoderCard:
        is_frozen = self._stage != "token_model"
        context = self._embedding if is_frozen else self._context(self.id)
        location = location_of(context, "encoder" if is_frozen else "model")
        if location["type"] == "vectors":
            raise InputError(
                "this run's encoder is a file of vectors that were computed elsewhere, so it cannot embed new text. "
                "Bring the encoder in with `function:`, and run the sweep again."
            )
        if location["type"] == "trained":
            location |= {"type": "model", "content": location["folder"].removeprefix(str(self.store.root))}
        inputs = inputs_of(context)
        return EncoderCard(
            location=location, representation=inputs.get("representation"), native_modules=inputs.get("native_modules")
        )

    def _as_in_training(self, encoder: EncoderCard, kept: Mapping[str, Any]) -> EncoderCard:
        """A frozen encoder with the standardisation of the training split, and with the check of a function."""
        from sentlm.stages.kept.networks import open_encoder

        if encoder.representation is None:
            return encoder
        if encoder.location["type"] == "function" and "first_vector" in kept:
            encoder = replace(encoder, sample=(next(iter(self._training_sentences())), kept["first_vector"]))
        if not encoder.representation or not encoder.representation.get("standardize"):
            return encoder
        path = self.store.artifact(self.id) / _STANDARDIZER
        fitted = atomic.read_json(path)
        if not fitted:  # the stored vectors are standardised already, so they cannot tell
            standardizer = open_encoder(encoder, self._training_sentences()).standardizer
            assert standardizer is not None
            fitted = {"mean": standardizer.mean.tolist(), "scale": standardizer.scale.tolist()}
            with contextlib.suppress(OSError):  # the store may be another user's
                atomic.write_json(path, fitted)
        return replace(encoder, **fitted)

    def _training_sentences(self) -> Iterable[str]:
        kind = "task" if self._stage == "probe" else "dataset"
        return training_sentences(kind, revealed(self._context(self.id).inputs[kind]))

    def _network(self, kept: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of its network."""
        if self._stage == "probe":
            return {"features": kept["features"]}
        shape = {"layers": kept["params"]["model_layers"], "segments": kept["params"]["segments"]}
        return shape | ({"max_length": self.result["details"]["max_length"]} if self._stage == "token_model" else {})
