"""The run of `sentlm time`: the first moments of another stage's run. It leaves timings, and no metrics or files."""

import contextlib
from collections.abc import Mapping
from typing import Any

from sentlm.runtime import TimedEnough
from sentlm.sweep import targets
from sentlm.sweep.stage import Context, Stage


class Timing(Stage):
    stage: str
    stage_version: Any
    target: str
    params: dict[str, Any]
    """Those of the run that it stands for."""
    like: dict[str, Any]
    """That run's `Work.like`. The details start with it."""

    def run(self, context: Context) -> Mapping[str, Any]:
        context.timing_only = True
        context.details.update(self.like)
        with contextlib.suppress(TimedEnough):
            targets.load(self.target)(**self.params).run(context)
        return {}
