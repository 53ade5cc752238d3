"""Stage `mteb`: a score on one MTEB task. The representations of an encoder share one forward pass."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

from sentlm.encoders.poolings import AUTO
from sentlm.errors import InputError, blaming
from sentlm.stages.encoder_choice import encoder_details, encoder_of, in_shared_passes, view_of
from sentlm.stages.inputs.encoders import EncoderSource
from sentlm.stages.inputs.locations import type_of
from sentlm.stages.inputs.mteb import has_training_split, mteb_input, mteb_source, task_roles
from sentlm.stages.representation import SUBJECT, SUBJECT_IF_VARIED, Representation
from sentlm.sweep.catalogue import Catalogue, Input
from sentlm.sweep.reporting import Caveat, Reporting, Suite
from sentlm.sweep.stage import Context, Stage


class Mteb(Representation):
    """The task's main score, by the `mteb` package's own evaluators."""

    task: str
    """A task's name in the `mteb` package."""
    path: str | None = None
    """A folder of files to score by this task's protocol, from the sweep file. By default <data>/mteb/<task>."""

    outside_id = Representation.outside_id | {"path"}
    saves = True
    costs = ("task", "path", "encoder", "layer")
    preload = ("sentlm.probes.mteb.scoring", "sentlm.encoders.transformer")
    reporting: ClassVar[Reporting] = Reporting(
        metrics=("score",),
        headline=("score",),
        # The paper keeps 41 tasks as stable.
        suites=(Suite(name="mteb", title="MTEB", groups="task_type", into="probe", size=41),),
        caveats=(
            Caveat(
                detail="source",
                equals="local",
                says="MTEB tasks read from local files compare with published scores only if those are whole.",
            ),
        ),
        correlated_as="predictor",
        subject=SUBJECT,
        subject_if_varied=SUBJECT_IF_VARIED,
    )

    def needs(self, catalogue: Catalogue) -> Mapping[str, Stage | Input]:
        data = mteb_input(catalogue, self.task, self.path)
        if self.standardize and not has_training_split(catalogue, self.task):
            with blaming("standardize"):
                raise InputError(
                    f"`standardize` is fitted on a training split, and the MTEB task {self.task} has none. "
                    "Leave it false there, with a sub-grid or `exclude`."
                )
        roles = task_roles(catalogue, self.task)
        if self.pooling == AUTO and "query" in roles:
            self._require_cosine(self._resolved(catalogue, roles).source)
        return {"data": data, **self.encoder_needs(catalogue, roles)}

    def _require_cosine(self, source: EncoderSource) -> None:
        """Refuse to search with a model as published, if its authors rank documents by another measure."""
        if source.pipeline.similarity != "cosine" and not (source.ignore_pipeline or self.normalize):
            with blaming("encoder"):
                raise InputError(
                    f"encoder {self.encoder!r} is published for the similarity {source.pipeline.similarity!r}, and "
                    f"sentlm ranks by cosine, so its score on {self.task} would not be the published model's. "
                    "To rank its vectors by cosine all the same, name a pooling, such as `pooling: native`."
                )

    def siblings(self) -> Hashable:
        return self.encoder, self.revision, self.max_length, self.task, self.path

    def run(self, context: Context) -> Mapping[str, Any]:
        return self.run_together([(self, context)])[0]

    @classmethod
    def run_together(cls, runs: Sequence[tuple[Self, Context]]) -> Sequence[Mapping[str, Any]]:
        return [{"score": score} for score in in_shared_passes(runs, _one_pass)]


def _one_pass(stage: Mteb, contexts: Sequence[Context]) -> list[float]:
    data = contexts[0].inputs["data"]
    source = mteb_source(data)
    from sentlm.encoders.writing import Target
    from sentlm.hardware.devices import choose_device
    from sentlm.probes.mteb.scoring import score

    device = choose_device(contexts[0].execution)
    encoder = encoder_of(contexts)
    targets = [Target(view_of(context), context.artifact, context) for context in contexts]
    origin = "hub" if type_of(data) == "mteb copy" else "local"
    scores = score(stage.task, source, encoder, targets, device)
    for context, (_, facts) in zip(contexts, scores, strict=True):
        context.details.update(encoder_details(context, encoder) | facts)
        context.details.update(suite="mteb", group=facts["task_type"], source=origin)
        if "unscored" in data:
            context.details["unscored"] = data["unscored"]
    return [value for value, _ in scores]
