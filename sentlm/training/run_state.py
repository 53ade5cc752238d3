"""What a training run has reached, and how that goes into a checkpoint and comes back from one."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

from safetensors.torch import load_file
from torch import nn

from sentlm.runtime import Runtime
from sentlm.training import checkpoints
from sentlm.training.engine import Tensors, load_weights, weights_of
from sentlm.training.process_group import ProcessGroup


@dataclass
class History:
    """What training has done so far. It is the same on every process, and across interruptions."""

    losses: list[float] = field(default_factory=list)
    """The loss of each step's global batch."""
    scores: dict[int, float] = field(default_factory=dict)
    """The validation score after each step that had one."""

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def best_step(self) -> int | None:
        return max(self.scores, key=lambda step: self.scores[step], default=None)

    def validation_line(self, steps: int) -> str:
        """The log's line for the validation just done. Its loss is the mean since the validation before."""
        previous = max((step for step in self.scores if step < self.step), default=0)
        return (
            f"step {self.step:,} of {steps:,}: training loss {fmean(self.losses[previous:]):.4g}, "
            f"validation score {self.scores[self.step]:.4g} (best at step {self.best_step:,})"
        )


class RunState:
    """The history, the best weights, and the weights of the steps that are kept. Only the first process writes."""

    def __init__(self, runtime: Runtime, group: ProcessGroup) -> None:
        self._runtime, self._group = runtime, group
        self.history = History()
        self._fingerprint = ""
        self._best: Tensors = {}
        self._kept: list[Path] = []

    def resume(self, model: nn.Module, fingerprint: str) -> Tensors:
        """Load the furthest checkpoint with this fingerprint, if there is one, and return its optimiser state."""
        runtime = self._runtime
        self._fingerprint = fingerprint
        checkpoint = None
        if self._group.is_main:
            checkpoint = checkpoints.latest([runtime.checkpoints, *runtime.earlier_checkpoints], fingerprint)
        checkpoint = self._group.from_main(checkpoint)
        if checkpoint is None:
            return {}
        scores = {int(step): score for step, score in checkpoint.state["scores"].items()}
        self.history = History(checkpoint.state["losses"], scores)
        load_weights(model, checkpoint.tensors("weights"))
        self._best = {name: tensor.clone() for name, tensor in checkpoint.tensors("best").items()}
        if self._group.is_main:
            self._kept = [runtime.checkpoints / name for name in checkpoint.files if name.startswith("kept-")]
            for path in self._kept:
                checkpoints.link(checkpoint.folder / path.name, path)
        runtime.details["resumed_at"] = self.history.step
        return checkpoint.tensors("moments")

    def save(self, model: nn.Module, moments: Tensors) -> None:
        """Write a checkpoint of the present step. Every process must call it."""
        if self._group.is_main:
            tensors = {"weights": weights_of(model), "moments": moments, "best": self._best}
            folder, history = self._runtime.checkpoints, self.history
            checkpoints.save(folder, history.step, self._fingerprint, asdict(history), tensors, self._kept)
        self._group.wait_for_all()  # no process may end the run while the first is writing

    def note_best(self, model: nn.Module) -> None:
        """Keep a copy of the model's weights on the host, as the best so far."""
        self._best.clear()  # first, so that the host never holds two copies
        for name, tensor in weights_of(model).items():
            self._best[name] = tensor.to("cpu", copy=True)

    def restore_best(self, model: nn.Module) -> None:
        """Give the model the best weights, if any were noted, and let go of their copy."""
        if self._best:
            load_weights(model, self._best)
        self._best = {}

    def keep(self, model: nn.Module) -> None:
        """Write the weights of the present step, for `load_kept`."""
        if self._group.is_main:
            path = self._kept_file(self.history.step)
            self._kept.append(path)
            checkpoints.write_tensors(path, weights_of(model))

    def load_kept(self, model: nn.Module, step: int) -> None:
        """Give the model the weights that `keep` wrote after this step."""
        load_weights(model, load_file(self._kept_file(step)))

    def _kept_file(self, step: int) -> Path:
        return self._runtime.checkpoints / f"kept-{step}.safetensors"
