"""Keeps a worker job's slots at work: it sends them to the queues that have runs, and waits briefly for more."""

import math
import time
from dataclasses import replace

from sentlm.cluster.outlook import Offer
from sentlm.cluster.slurm.slots import Order, Shape, Slots
from sentlm.cluster.slurm.surveys import Surveys, pause_between
from sentlm.sweep.state.batches import BatchFolder
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store.paths import Store
from sentlm.sweep.worker.claim_loop import Shift
from sentlm.sweep.worker.supervisor import Stop

_SHORT_LINGER_SECONDS = 60
_SURVEY_GB, _SURVEY_GB_A_RUN = 0.1, 1.1e-6
_QUIET_SECONDS = 120
_TICK_SECONDS = 0.1


def linger_seconds(busy_seconds: float, linger_minutes: float) -> float:
    """How long a job may stay idle after working for so long: a tenth of that, from a minute to the profile's limit."""
    return min(max(busy_seconds / 10, _SHORT_LINGER_SECONDS), linger_minutes * 60)


def best_offer(offers: list[Offer], own_queue: str, shape: Shape | None) -> Offer | None:
    """That of the highest priority, and among equals one that needs no other slots, and the batch's own."""
    return max(
        offers, key=lambda one: (one.priority, Shape.of(one.resources) == shape, one.queue == own_queue), default=None
    )


class Dispatcher:
    """The main loop of a worker job."""

    def __init__(
        self,
        store: Store,
        folder: BatchFolder,
        own: Offer,
        slots: Slots,
        surveys: Surveys,
        stop: Stop,
        *,
        job: str,
        linger_minutes: float,
        memory_gb: float | None,
    ) -> None:
        """`own` is the queue that the job was submitted for."""
        self._store, self._folder, self._own, self._slots, self._surveys = store, folder, own, slots, surveys
        self._stop, self._job, self._linger_minutes, self._memory_gb = stop, job, linger_minutes, memory_gb
        self._started = self._last_busy = time.monotonic()
        self._idle_seconds = 0.0
        """Those before `_last_busy`."""
        self._sent_at = self._started
        self._next_look = 0.0
        self._sent_for: dict[str, str | None] = {}
        """For each queue, the free range that the slots were last sent to. They are not sent twice for one."""
        self._too_long: set[str] = set()
        """The queues whose next run does not fit in the job's time."""
        self._closed: set[str] = set()
        """Those of which the slots have made a closing pass, since the last run that they attempted."""
        self._has_asked = False
        """Whether it has asked for a survey since then."""
        self._was_surveying = False
        self.shifts = Shift()
        """What has come of all the slots' orders together."""

    @property
    def has_work_left(self) -> bool:
        """Whether the job ends with runs left that it could have done."""
        return bool(self.shifts.was_cut_short or self._too_long or self._with_free_runs())

    def run(self) -> None:
        """Until the job has nothing more to do or to wait for, or must end."""
        if self._must_end():
            return
        self._dispatch()
        while True:
            ended = self._slots.wait(_TICK_SECONDS)
            for order, shift in ended:
                self._note(order, shift)
            if self._must_end():
                if not self._slots.orders:
                    return
                continue
            try:
                has_surveyed = self._was_surveying and not self._surveys.is_surveying
                if (ended or has_surveyed or time.monotonic() >= self._next_look) and not self._look():
                    return
            except OSError:  # a disk that does not answer must not cost the runs that are under way
                if not self._slots.orders:
                    raise

    def _must_end(self) -> bool:
        has_no_slot = self._slots.shape is not None and not self._slots
        return bool(self._stop or self.shifts.was_cancelled or has_no_slot)

    def _note(self, order: Order, shift: Shift) -> None:
        self.shifts |= shift
        if shift.lacked_time:
            self._too_long.add(order.queue)
        if shift.attempted:
            self._idle_seconds += max(self._sent_at - self._last_busy, 0)
            self._last_busy, self._has_asked = time.monotonic(), False
            self._closed.clear()
        if shift.attempted or shift.yielded:
            self._sent_for.pop(order.queue, None)

    def _look(self) -> bool:
        """Find work for idle slots, and keep the outlook fresh. False if the job should leave."""
        slots, surveys = self._slots, self._surveys
        has_sent = self._dispatch()
        has_idle_slot = len(slots.orders) < len(slots) or not slots.orders
        is_winding_down = self.shifts.node_is_suspect or slots.has_lost_one  # a survey would count on this job
        if has_idle_slot and not (self._has_asked or is_winding_down):
            self._has_asked = True
            surveys.ask()
        elif not (surveys.is_awaited or is_winding_down) and self._is_survey_due():
            surveys.ask()
        outlook = surveys.outlook
        surveys.refresh(may_survey=self._has_memory_to_survey())
        self._was_surveying = surveys.is_surveying
        if surveys.outlook is not outlook:
            has_sent |= self._dispatch()
        pause = min(max(pause_between(surveys.outlook) / 4, 0.5), 5)
        is_waiting = has_idle_slot and (not slots.orders or surveys.is_awaited)
        if not is_waiting:  # with no news to expect, it looks only for a relaunch
            pause = max(pause, self._survey_period() / 4 if surveys.outlook.may_change else _QUIET_SECONDS)
        self._next_look = time.monotonic() + pause
        if has_sent or slots.orders or surveys.is_surveying:
            return True
        return (not is_winding_down and self._stays_idle()) or self._send_closing_pass()

    def _stays_idle(self) -> bool:
        surveys, idle = self._surveys, time.monotonic() - self._last_busy
        if surveys.is_awaited:
            return idle < _SHORT_LINGER_SECONDS + 4 * surveys.outlook.survey_seconds
        if surveys.has_failed or self._too_long or self._job not in surveys.outlook.lingering:
            return False
        return idle < linger_seconds(self._last_busy - self._started - self._idle_seconds, self._linger_minutes)

    def _survey_period(self) -> float:
        """The seconds between surveys while no job asks for one. They grow with the job's age."""
        age = time.monotonic() - self._started
        return max(min(max(age / 10, 20), 300), 50 * self._surveys.outlook.survey_seconds)

    def _is_survey_due(self) -> bool:
        surveys = self._surveys
        if not surveys.outlook.may_change or (self._slots.orders and not self._has_memory_to_survey()):
            return False
        period = self._survey_period()
        return surveys.is_older_than(period) and time.monotonic() - surveys.last_asked > period

    def _has_memory_to_survey(self) -> bool:
        """Beside runs, a survey may take only a tenth of the job's memory and the share of its idle slots."""
        if not (self._slots.orders and self._memory_gb):
            return True
        spare = 0.1 + 1 - len(self._slots.orders) / len(self._slots)
        return _SURVEY_GB + _SURVEY_GB_A_RUN * self._surveys.outlook.runs <= self._memory_gb * spare

    def _offers(self) -> list[Offer]:
        """The queues that this job can serve. Its own comes last if the outlook has no ready run in it."""
        outlook = self._surveys.outlook
        fitting = outlook.fitting.get(str(self._folder.number), ())
        offers = [offer for offer in outlook.offers if offer.queue in fitting]
        return offers if self._own.queue in fitting else [*offers, replace(self._own, priority=-math.inf)]

    def _with_free_runs(self) -> dict[str, str]:
        """For each queue that the slots have not tried as it stands, a range that nobody has taken."""
        names = (offer.queue for offer in self._offers() if offer.queue not in self._too_long)
        ranges = {name: WorkQueue(self._store, self._folder.sweep, name).free_range() for name in names}
        return {name: free for name, free in ranges.items() if free and free != self._sent_for.get(name)}

    def _dispatch(self) -> bool:
        """Send the idle slots to the best queue, and call the others away from a worse one. True if any was sent."""
        slots, offers = self._slots, self._offers()
        priority = {offer.queue: offer.priority for offer in offers}
        lowest = min((priority.get(order.queue, -math.inf) for order in slots.orders), default=-math.inf)
        if slots.orders and len(slots.orders) == len(slots) and lowest >= max(priority.values()):
            return False
        free = self._with_free_runs()
        best = best_offer([offer for offer in offers if offer.queue in free], self._own.queue, slots.shape)
        if best is None:
            return False
        slots.ask_to_yield(lambda order: priority.get(order.queue, -math.inf) < best.priority)
        if slots.orders and (Shape.of(best.resources) != slots.shape or len(slots.orders) == len(slots)):
            return False
        self._sent_for[best.queue] = free[best.queue]
        self._send(best, closing_pass=False)
        return True

    def _send_closing_pass(self) -> bool:
        """Without a survey, the slots look for themselves for what others have left. True if they were sent."""
        if self._surveys.has_failed or self._surveys.is_awaited:
            for offer in self._offers():
                if offer.queue not in self._closed | self._too_long:
                    self._closed.add(offer.queue)
                    self._send(offer, closing_pass=True)
                    return True
        return False

    def _send(self, offer: Offer, *, closing_pass: bool) -> None:
        self._sent_at = self._last_busy if self._slots.orders else time.monotonic()
        order = Order(
            queue=offer.queue,
            resources=offer.resources,
            closing_pass=closing_pass,
            job_has_worked=self.shifts.attempted,
            run_seconds=self._surveys.outlook.run_seconds,
        )
        self._slots.send(order)
