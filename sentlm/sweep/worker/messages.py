"""What a worker asks of the process that does its runs, and what comes back. Both travel as one line of JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import orjson
from msgspec import Struct

from sentlm.sweep.state.work_list import PlannedRun
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.results import Result
from sentlm.sweep.store.settings import Resources
from sentlm.utils.stamps import Stamps


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The part of an assignment that is the same for run after run, and so is encoded and decoded only once."""

    target: str
    resources: Resources
    preload: tuple[str, ...] = ()
    own_modules: tuple[str, ...] = ()
    """The user's top-level modules."""

    @classmethod
    def of(cls, manifest: Manifest, target: str, resources: Resources) -> "Setup":
        return cls(target=target, resources=resources, preload=(*manifest.preload,), own_modules=(*manifest.modules,))

    @cached_property
    def encoded(self) -> bytes:
        return msgspec.json.encode(self)


@lru_cache(maxsize=1)
def _decode_setup(encoded: bytes) -> Setup:
    return msgspec.json.decode(encoded, type=Setup)


class UpstreamRun(Struct):
    id: str
    metrics: dict[str, Any]
    details: Any


class AssignedRun(Struct, omit_defaults=True):
    id: str
    attempt: int
    params: dict[str, Any] = {}
    inputs: dict[str, Any] = {}
    """The location of each input."""
    files: Stamps = {}
    """The files behind its inputs, as they were at launch."""
    upstream: dict[str, UpstreamRun] = {}
    revision: int | None = None

    @classmethod
    def of(cls, manifest: Manifest, run: PlannedRun, attempt: int, upstream: Mapping[str, Result]) -> "AssignedRun":
        assigned = cls(run.id, attempt, run.params, revision=run.requirements.revision)
        for name, index in run.requirements.inputs.items():
            assigned.inputs[name] = manifest.inputs[index].location
            assigned.files.update(manifest.inputs[index].files)
        for name, result in upstream.items():
            assigned.upstream[name] = UpstreamRun(result["id"], result["metrics"], result["details"])
        return assigned


_RUNS = msgspec.json.Decoder(list[AssignedRun])


class Assignment(Struct):
    """One run, or siblings that are done together."""

    setup: Setup
    runs: list[AssignedRun]

    def encode(self) -> bytes:
        return b"%b\t%b" % (self.setup.encoded, msgspec.json.encode(self.runs))

    @classmethod
    def decode(cls, content: bytes) -> "Assignment":
        setup, _, runs = content.partition(b"\t")
        return cls(_decode_setup(setup), _RUNS.decode(runs))


class Output(Struct, omit_defaults=True):
    """What one run gave. The values that come from the stage have been through `as_json`."""

    metrics: dict[str, Any] = {}
    details: dict[str, Any] = {}
    params: dict[str, Any] | None = None
    """As a `Stage` has validated them. None for a function."""
    predictions: bytes | None = None
    timings: dict[str, Any] = {}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy and torch
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError


def as_json(values: Mapping[Any, Any]) -> dict[str, Any]:
    """A stage's metrics or details as a result will hold them."""
    try:
        plain: dict[str, Any] = orjson.loads(orjson.dumps(values, default=_plain, option=orjson.OPT_NON_STR_KEYS))
    except TypeError as error:
        raise TypeError(f"the metrics must be numbers, text, lists and dicts. {error}") from None
    return plain


class Finished(Struct, tag=True, array_like=True):
    """An output for each run of the assignment, and what they used together."""

    outputs: list[Output]
    seconds: float
    cpu_seconds: float
    startup_seconds: float
    peak_memory_mb: float
    versions: dict[str, str]
    device: str | None
    """What the process was seen to compute on, for a stage that does not say."""
    reads: str = ""
    packages: str = ""
    """The digests of the lists of what the runs have read, and of the packages that they had."""
    needs_new_process: bool = False


class Failed(Struct, tag=True, array_like=True):
    ending: Any
    """An `Ending`."""
    died: bool = False
    """Whether the process ended without an answer."""
    needs_new_process: bool = False
    doubts_gpu: bool = False
    """Whether the error came from a GPU, and so may be the GPU's fault as well as the run's."""


class OneByOne(Struct, tag=True, array_like=True):
    """These siblings must be done apart: their stage has no pass for them all, or one that changes their results."""

    needs_new_process: bool = False


class Stopped(Struct, tag=True, array_like=True):
    """It was asked to stop, and did."""

    steps: Any = None
    needs_new_process: bool = False


Answer = Finished | Failed | OneByOne | Stopped
encode_answer = msgspec.json.Encoder(enc_hook=_plain).encode
decode_answer = msgspec.json.Decoder(Answer).decode
