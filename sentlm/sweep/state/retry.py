"""The retry policy: from a run's history, whether it gets another attempt, and with what resources.

It is a pure function of the history and the table of causes, so every process decides alike.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from sentlm.sweep.state import causes
from sentlm.sweep.store.attempts import Attempt, ending
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.store.settings import Resources

UNMEASURED_SAVES = 100
"""The retries of a stage that saves but reports no steps, so that nobody can tell whether it gets further."""
TIME_LIMITS_BEFORE_MORE_TIME = 2
"""Such a stage may be starting over each time, so it gets more time whenever it has met so many time limits."""
TIME_LIMITS_AT_THE_CAP = 20
"""Its retries once it can be given no more."""


def next_try(
    manifest: Manifest,
    run_id: str,
    history: Sequence[Attempt],
    *,
    block: Block | None = None,
    faulty_nodes: Collection[str] = (),
) -> Resources | None:
    """The resources for the next attempt, or None if the run has failed for good.

    An attempt from before this launch, with other code or on a faulty node still raises the resources, but uses up no
    retry. A worker, whose manifest has no cells, gives the run's `block`.
    """
    block = block or manifest.runs[run_id][0]
    earlier = manifest.earlier_attempts.get(run_id, 0)
    resources = block.resources
    failures: Counter[str] = Counter()
    time_limits, time_was_refused = 0, False
    for attempt in history:
        record = attempt.record or ending("lost", "")
        saved_at_time_limit = record.get("progressed") and record["cause"] == "time"
        if record.get("refused") and saved_at_time_limit:  # it may well finish in jobs of the usual length
            resources, time_was_refused = block.resources, True
            continue
        if record.get("refused"):
            if attempt.number > earlier:
                return None
            resources = block.resources
            continue
        if record.get("progressed") and record.get("steps") is not None:
            failures.clear()
            continue
        cause = causes.of(record)
        if saved_at_time_limit:
            time_limits += 1
        is_too_early = saved_at_time_limit and (time_was_refused or time_limits % TIME_LIMITS_BEFORE_MORE_TIME)
        if cause.escalate and not is_too_early:
            resources, is_better = cause.escalate(resources, block, record)
            if is_better:
                continue
        counted_as, allowed = record["cause"], cause.retries(resources, record)
        if saved_at_time_limit:
            counted_as, allowed = "saved at the time limit", TIME_LIMITS_AT_THE_CAP
        elif record.get("progressed"):
            counted_as, allowed = "saved", UNMEASURED_SAVES
        of_this_launch = attempt.number > earlier and record.get("code", manifest.code) == manifest.code
        if of_this_launch and record.get("node") not in faulty_nodes:
            failures[counted_as] += 1
            if failures[counted_as] > allowed:
                return None
    return resources
