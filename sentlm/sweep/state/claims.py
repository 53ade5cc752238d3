"""What becomes of a claim whose attempt was cut short, whose owner has died, or whose run is done."""

import os
from typing import Protocol

from sentlm.sweep.state import causes
from sentlm.sweep.store import attempts
from sentlm.sweep.store.attempts import Attempt, Ending, Owner
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic


class Liveness(Protocol):
    """Says whether the owners of some claims are alive. It must be made after those claims were read."""

    def alive(self, owner: Owner) -> bool | None:
        """None if it cannot be known from here."""

    def explain(self, owner: Owner) -> Ending:
        """The record for an attempt whose owner died without writing one."""


def with_progress(store: Store, run_id: str, number: int, record: Ending) -> Ending:
    """The record of an attempt, marked as progress if it saved at a step that no earlier attempt stopped at."""
    if not causes.of(record).cuts_short or not attempts.has_saved(store, run_id, number):
        return record
    steps = record.get("steps")
    if not steps:
        reported = atomic.read_json(store.progress(run_id))
        steps = reported[0] if reported else None
    if steps is None:
        progressed = record["cause"] != "lost"  # a stage that reports no steps is trusted if it stopped when asked
    else:
        earlier = (attempt.record for attempt in attempts.history(store, run_id))
        progressed = all(other.get("steps") != steps for other in earlier if other)
    if progressed:
        may_lack_time = steps is None and record["cause"] == "time"  # nobody can tell whether it gets any further
        return {**record, "cause": "time" if may_lack_time else "interrupted", "steps": steps, "progressed": True}
    return {**record, "steps": steps}


def ending_of_dead(store: Store, run_id: str, claim: Attempt, liveness: Liveness) -> Ending | None:
    """The record for a claim whose owner is dead: the one that it left at the last moment, or an explanation.

    None if the owner gave the claim back before it ended.
    """
    assert claim.owner
    now = attempts.read(store, run_id, claim.number)
    if now != claim:
        return now.record if now else None
    return with_progress(store, run_id, claim.number, liveness.explain(claim.owner))


def close_dead(store: Store, run_id: str, claim: Attempt, record: Ending) -> None:
    """Put the record in the place of a dead owner's claim, unless another process has done so."""
    if attempts.read(store, run_id, claim.number) == claim:
        attempts.end(store, run_id, claim.number, record)


def tidy(store: Store, run_id: str, last_attempt: int) -> None:
    """Remove the attempts and the checkpoints of a run that is done."""
    scratch = store.scratch_of(run_id)
    if os.path.isdir(scratch):
        atomic.remove_tree(scratch)
    attempts.clear(store, run_id, last_attempt)
