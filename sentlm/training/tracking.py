"""Writes a run's curves to TensorBoard or W&B, through Accelerate's trackers. A tracker that fails ends no run."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from accelerate.tracking import TensorBoardTracker, WandBTracker

from sentlm.runtime import Runtime
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted

log = logging.getLogger(__name__)


class Trackers:
    """The trackers that the profile names. Only the first process opens them."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: dict[str, Any] = {}

    def start(self, step: int) -> None:
        """Open the trackers for an attempt that begins after `step`."""
        folder = self._runtime.tracking
        if folder is None:
            return
        params = {
            name: value if isinstance(value, bool | int | float | str) else str(value)
            for name, value in self._runtime.params.items()
        }
        for name in self._runtime.execution.trackers:
            with self._surviving(name):
                atomic.make_folder(folder)
                tracker = _TRACKERS[name](folder, step)
                tracker.start()
                self._open[name] = tracker
                tracker.store_init_configuration(params)

    def log(self, values: Mapping[str, float], step: int) -> None:
        for name, tracker in list(self._open.items()):
            with self._surviving(name):
                tracker.log(dict(values), step=step)

    def close(self) -> None:
        for name in list(self._open):
            with self._surviving(name):
                self._open.pop(name).finish()

    @contextlib.contextmanager
    def _surviving(self, name: str) -> Iterator[None]:
        """Drop this tracker if it raises, and note the reason in the details."""
        try:
            yield
        except Exception as error:
            reason = redacted(f"{type(error).__name__}: {error}").partition("\n")[0]
            log.warning("going on without %s: %s", name, reason)
            self._runtime.details.setdefault("tracker_failures", {})[name] = reason
            tracker = self._open.pop(name, None)
            if tracker is not None:
                with contextlib.suppress(Exception):
                    tracker.finish()


def _tensorboard(folder: Path, step: int) -> Any:
    # What an earlier attempt wrote after its last checkpoint is done again, so it is hidden.
    return TensorBoardTracker(folder.name, folder.parent, purge_step=step + 1)


class _EndingWandB(WandBTracker):
    def finish(self) -> None:
        import wandb

        super().finish()
        wandb.teardown()  # its service is a process, and a run must leave none behind


def _wandb(folder: Path, step: int) -> Any:
    # W&B drops a step that it has seen, so each attempt is a run of its own there, in the group of the run's id.
    project = os.environ.get("WANDB_PROJECT", "sentlm")
    return _EndingWandB(project, name=folder.name, group=folder.name, dir=str(folder))


_TRACKERS = {"tensorboard": _tensorboard, "wandb": _wandb}
