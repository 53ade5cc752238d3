"""A lease that lets one process at a time submit for a sweep. It needs neither flock nor clocks that agree."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from sentlm.cluster.slurm.commands import Slurm
from sentlm.cluster.slurm.liveness import JobLiveness
from sentlm.sweep.store import attempts
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

_WAIT_FOR_LIVING_SECONDS = 900
_WAIT_FOR_UNKNOWN_SECONDS = 90
"""How long a holder is waited for that is alive, or that cannot be asked after. Two submitters only waste jobs."""
_ASK_SECONDS = 20
"""Between questions to Slurm about one holder. Under a rate limit, more of them would slow the holder down."""


class Turn(NamedTuple):
    """The state of the lease. Its number goes up whenever it is taken or given back."""

    number: int
    holder: Owner | None


def latest(store: Store, sweep: str) -> Turn:
    folder = store.leases(sweep)
    last = max(atomic.numbers(folder), default=0)
    return Turn(last, Owner.parse(attempts.link_text(f"{folder}/{last}") or ""))


def take_after(store: Store, sweep: str, me: Owner, turn: Turn) -> bool:
    """Take the lease, unless somebody else has since this turn. `held` then lets `me` in at once."""
    folder, number = store.leases(sweep), turn.number + 1
    return attempts.link_exclusively(str(me), f"{folder}/{number}") and atomic.numbers(folder)[-1] == number


def give_back(store: Store, sweep: str, held_as: int) -> None:
    """Free the lease, unless it has been taken over since it had this number."""
    folder = store.leases(sweep)
    with contextlib.suppress(OSError):
        (folder / str(held_as + 1)).touch(exist_ok=False)
        for number in atomic.numbers(folder):
            if number <= held_as:
                atomic.remove(folder / str(number))


@contextlib.contextmanager
def held(store: Store, sweep: str, me: Owner, slurm: Slurm) -> Iterator[None]:
    """Hold the lease. The highest-numbered link names the holder, and taking it or giving it back makes the next."""
    watched = -1
    watched_since = next_question = 0.0
    pause = 0.1
    alive: bool | None = False
    while True:
        last, holder = turn = latest(store, sweep)
        if last != watched:
            watched = last
            watched_since = time.monotonic()
            next_question = 0
        if holder is None or holder == me:
            alive = False
        elif not holder.job or time.monotonic() >= next_question:
            alive = JobLiveness(store, [holder], slurm).alive(holder)
            next_question = time.monotonic() + _ASK_SECONDS
        patience = _WAIT_FOR_LIVING_SECONDS if alive else _WAIT_FOR_UNKNOWN_SECONDS
        if alive is False or time.monotonic() - watched_since > patience:
            if take_after(store, sweep, me, turn):
                break
        else:
            pause = min(pause * 1.5, 2)
            time.sleep(pause)
    try:
        yield
    finally:
        give_back(store, sweep, last + 1)
