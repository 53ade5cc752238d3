"""The run behind `sentlm doctor --job`: it tries, where a sweep's jobs will run, what they will do."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from sentlm.runtime import Execution
from sentlm.sweep.stage import Context, Stage
from sentlm.training import feasibility


class SelfTest(Stage):
    """It reads no data and no model. Its details hold `findings`, each with `subject`, `good` and `text`."""

    trains = True
    accumulates = False
    preload = ("sentlm.stages.self_checks", "sentlm.training.preload")

    training: bool = True
    """Whether to try training too. Resources that only embed or probe need just their device tried."""
    model_layers: int | None = Field(None, ge=1)
    """Of the sentence-level model whose step is timed. With null, none is."""
    model_width: int = Field(768, ge=1)
    batch_size: int = Field(4, ge=1)
    nonce: str = ""
    """Any text, to give the run a new id."""

    def check(self, execution: Execution) -> None:
        if self.training:
            feasibility.check(execution, execution.processes if self.model_layers is None else self.batch_size)

    def run(self, context: Context) -> Mapping[str, Any]:
        from sentlm.stages.self_checks import Checks

        checks = Checks(context)
        if checks.try_device() and self.training:
            checks.try_training(self.model_layers, self.model_width, self.batch_size)
        context.details["findings"] = checks.findings
        return {"faults": sum(not finding["good"] for finding in checks.findings), **checks.timings}
