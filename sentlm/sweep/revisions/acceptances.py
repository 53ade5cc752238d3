"""The records by which some results count for code or data that did not make them."""

import hashlib
from dataclasses import dataclass, field

import msgspec

from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic


@dataclass(frozen=True, kw_only=True)
class AcceptedRuns:
    """Runs that have one origin, and the code and data for which they count from now on."""

    runs: list[str]
    made_by: str
    """The digest of their own revision. It is empty for an earlier release."""
    made_from: str | None
    """That of their own reads. None for runs that had not finished."""
    code: str
    reads: str
    """The digests of the revision that they count for, and of the reads that replace or add to their own."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Acceptance:
    """One `accept`, for one stage. Or, without a reason, the state in which results of unknown origin were taken up."""

    stage: str
    groups: list[AcceptedRuns]
    why: str = ""
    when: str = ""
    changes: list[str] = field(default_factory=list)
    is_unchecked: bool = False
    """Whether the results were taken up without their code or their list of reads."""
    remakes: bool = False
    """Whether these runs may make their lost artifacts again, beside the results that rest on the lost ones."""


def save(store: Store, acceptance: Acceptance) -> None:
    """Put an acceptance on record. Results are never rewritten."""
    content = msgspec.json.encode(acceptance)
    atomic.create(store.accepted(acceptance.stage) / f"{hashlib.sha256(content).hexdigest()[:16]}.json", content)


def of_stage(store: Store, stage: str) -> list[Acceptance]:
    """A stage's acceptances, oldest first. One that is damaged accepts nothing."""
    folder, acceptances = store.accepted(stage), []
    for name in atomic.names(folder):
        if name.endswith(".json"):
            try:
                acceptances.append(msgspec.json.decode(atomic.read(folder / name) or b"", type=Acceptance))
            except msgspec.DecodeError:
                continue
    return sorted(acceptances, key=lambda acceptance: acceptance.when)
