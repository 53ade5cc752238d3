"""What a worker asks of the process that does its runs, and what comes back. Both travel as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson

from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.store.attempts import Ending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.results import Result
from sentlm.sweep.store.settings import Resources
from sentlm.utils.stamps import Stamps


@lru_cache(maxsize=1)
def _resources(encoded: bytes) -> Resources:
    """They are the same for run after run, and slow to build."""
    return Resources(**orjson.loads(encoded))


@dataclass(kw_only=True)
class UpstreamRun:
    id: str
    metrics: dict[str, Any]
    details: dict[str, Any]


@dataclass(kw_only=True)
class AssignedRun:
    id: str
    attempt: int
    params: dict[str, Any]
    inputs: dict[str, Any]
    """The location of each input."""
    files: Stamps
    """The files behind its inputs, as they were at launch."""
    upstream: dict[str, UpstreamRun]

    @classmethod
    def of(cls, manifest: Manifest, run: PlannedRun, attempt: int, upstream: Mapping[str, Result]) -> "AssignedRun":
        inputs = {name: manifest.inputs[place] for name, place in run.requirements.inputs.items()}
        return cls(
            id=run.id,
            attempt=attempt,
            params=run.params,
            inputs={name: each.location for name, each in inputs.items()},
            files={path: stamp for each in inputs.values() for path, stamp in each.files.items()},
            upstream={
                name: UpstreamRun(id=result["id"], metrics=result["metrics"], details=result["details"])
                for name, result in upstream.items()
            },
        )


@dataclass(kw_only=True)
class Assignment:
    """One run, or siblings that are done together."""

    target: str
    preload: list[str]
    own_modules: list[str]
    """The user's top-level modules."""
    resources: Resources
    runs: list[AssignedRun]

    @classmethod
    def of(cls, manifest: Manifest, target: str, runs: list[AssignedRun], resources: Resources) -> "Assignment":
        modules = list(manifest.modules)
        return cls(target=target, preload=manifest.preload, own_modules=modules, resources=resources, runs=runs)

    def encode(self) -> bytes:
        return orjson.dumps(self)

    @classmethod
    def decode(cls, content: bytes) -> "Assignment":
        fields = orjson.loads(content)
        fields["resources"] = _resources(orjson.dumps(fields["resources"]))
        for run in fields["runs"]:
            run["upstream"] = {name: UpstreamRun(**each) for name, each in run["upstream"].items()}
        fields["runs"] = [AssignedRun(**run) for run in fields["runs"]]
        return cls(**fields)


@dataclass(kw_only=True)
class Output:
    """What one run gave."""

    metrics: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] | None = None
    """As a `Stage` has validated them. None for a function."""
    predictions: str | None = None
    """In base64."""
    timings: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(kw_only=True)
class Finished:
    """An output for each run of the assignment, and what they used together."""

    outputs: list[Output]
    seconds: float
    cpu_seconds: float
    startup_seconds: float
    peak_memory_mb: float
    versions: dict[str, str]
    device: str | None
    """What the process was seen to compute on, for a stage that does not say."""
    needs_new_process: bool = False


@dataclass
class Failed:
    ending: Ending
    died: bool = False
    """Whether the process ended without an answer."""
    needs_new_process: bool = False
    doubts_gpu: bool = False
    """Whether the error came from a GPU, and so may be the GPU's fault as well as the run's."""


@dataclass
class OneByOne:
    """These siblings must be done apart: their stage has no pass for them all, or one that changes their results."""

    needs_new_process: bool = False


@dataclass
class Stopped:
    """It was asked to stop, and did."""

    steps: int | None = None
    needs_new_process: bool = False


Answer = Finished | Failed | OneByOne | Stopped
_ANSWERS: dict[str, type[Answer]] = {kind.__name__: kind for kind in (Finished, Failed, OneByOne, Stopped)}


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
    return _ANSWERS[kind](**fields)
