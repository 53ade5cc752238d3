"""Stage `mteb`: one MTEB task on one representation. Its vectors are streamed, never stored."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sentlm.stages.inputs.mteb import mteb_input, mteb_source
from sentlm.stages.representation import Representation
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
        subject=("encoder", "layer", "pooling"),
        subject_if_varied=("normalize", "max_length"),
    )

    def needs(self, catalogue: Catalogue) -> Mapping[str, Stage | Input]:
        return {"data": mteb_input(catalogue, self.task, self.path), **self.encoder_needs(catalogue)}

    def run(self, context: Context) -> Mapping[str, Any]:
        data = context.inputs["data"]
        source = mteb_source(data)
        from sentlm.probes.mteb.scoring import score

        encoder = self.open_encoder(context)
        value, facts = score(self.task, source, encoder.encode, context.progress)
        context.details.update(
            facts,
            suite="mteb",
            group=facts["task_type"],
            source="hub" if "hub" in data else "local",
            truncated=encoder.truncated,
        )
        return {"score": value}
