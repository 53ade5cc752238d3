"""What a worker asks of the process that does its runs, and what comes back. Both travel as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from sentlm.sweep.store.attempts import Ending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.resources import Resources


@dataclass(kw_only=True)
class AssignedRun:
    id: str
    attempt: int
    params: dict[str, Any]
    inputs: dict[str, Any]
    """The location of each input."""
    needs: dict[str, str]


@dataclass(kw_only=True)
class Assignment:
    """One run, or siblings that are done together."""

    target: str
    preload: list[str]
    resources: Resources
    runs: list[AssignedRun]

    @classmethod
    def of(cls, manifest: Manifest, claims: dict[str, int], resources: Resources) -> "Assignment":
        """For some runs of one stage, each with the number of its attempt."""
        runs = []
        for run_id, attempt in claims.items():
            block, cell = manifest.runs[run_id]
            link = manifest.links[block.links[cell]]
            inputs = {name: manifest.inputs[place]["location"] for name, place in link.inputs.items()}
            params = block.params_of(cell)
            runs.append(AssignedRun(id=run_id, attempt=attempt, params=params, inputs=inputs, needs=link.needs))
        return cls(target=block.target, preload=manifest.preload, resources=resources, runs=runs)

    def encode(self) -> bytes:
        return orjson.dumps(self)

    @classmethod
    def decode(cls, content: bytes) -> "Assignment":
        fields = orjson.loads(content)
        fields["resources"] = Resources(**fields["resources"])
        fields["runs"] = [AssignedRun(**run) for run in fields["runs"]]
        return cls(**fields)


@dataclass(kw_only=True)
class Output:
    """What one run gave."""

    metrics: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] | None = None
    """As a `Stage` has validated them. None for a function."""


@dataclass(kw_only=True)
class Finished:
    """An output for each run of the assignment, and what they used together."""

    outputs: list[Output]
    seconds: float
    cpu_seconds: float
    startup_seconds: float
    peak_memory_mb: float
    versions: dict[str, str]


@dataclass
class Failed:
    ending: Ending
    died: bool = False
    """Whether the process ended without an answer."""
    needs_new_process: bool = False


@dataclass
class Stopped:
    """It was asked to stop, and did."""

    steps: int | None = None


Answer = Finished | Failed | Stopped


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy and torch
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError


def encode_answer(answer: Answer) -> bytes:
    try:
        return orjson.dumps([type(answer).__name__, answer], default=_plain, option=orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise TypeError(f"the metrics must be numbers, text, lists and dicts. {error}") from None


def decode_answer(content: bytes) -> Answer:
    kind, fields = orjson.loads(content)
    if kind == Finished.__name__:
        fields["outputs"] = [Output(**output) for output in fields["outputs"]]
        return Finished(**fields)
    return Failed(**fields) if kind == Failed.__name__ else Stopped(**fields)
