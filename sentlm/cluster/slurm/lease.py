"""A lease that lets one process at a time submit for a sweep. It needs neither flock nor clocks that agree."""

import contextlib
import time
from collections.abc import Iterator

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


@contextlib.contextmanager
def held(store: Store, sweep: str, me: Owner, slurm: Slurm) -> Iterator[None]:
    """Hold the lease. The highest-numbered link names the holder, and taking it or giving it back makes the next."""
    folder = store.leases(sweep)
    watched = -1
    watched_since = next_question = 0.0
    pause = 0.1
    alive: bool | None = False
    while True:
        last = max(atomic.numbers(folder), default=0)
        if last != watched:
            watched = last
            watched_since = time.monotonic()
            next_question = 0
        holder = Owner.parse(attempts.link_text(f"{folder}/{last}") or "")
        if holder is None or holder == me:
            alive = False
        elif not holder.job or time.monotonic() >= next_question:
            alive = JobLiveness(store, [holder], slurm).alive(holder)
            next_question = time.monotonic() + _ASK_SECONDS
        patience = _WAIT_FOR_LIVING_SECONDS if alive else _WAIT_FOR_UNKNOWN_SECONDS
        if alive is False or time.monotonic() - watched_since > patience:
            if attempts.link_exclusively(str(me), f"{folder}/{last + 1}") and atomic.numbers(folder)[-1] == last + 1:
                break
        else:
            pause = min(pause * 1.5, 2)
            time.sleep(pause)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / str(last + 2)).touch(exist_ok=False)
            for number in atomic.numbers(folder):
                if number <= last + 1:
                    atomic.remove(folder / str(number))
