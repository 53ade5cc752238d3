"""The slots of a worker job: the processes that do its runs side by side, each on the queue that it is sent to.

A slot keeps its warm child while it waits for its next order, so that runs which become ready late load nothing anew.
"""

import contextlib
import os
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from typing import NamedTuple

from sentlm.cluster import job
from sentlm.sweep.state.batches import BatchFolder
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.sweep.worker.claim_loop import Shift, Worker
from sentlm.sweep.worker.guard import die_with_parent
from sentlm.sweep.worker.lookahead import Lookahead
from sentlm.sweep.worker.supervisor import Host, Stop, Supervisor

_YIELD, _END = "yield", "end"


class Shape(NamedTuple):
    """How a job is divided. Runs of another shape need other slots."""

    workers: int
    processes: int
    cpus: int

    @classmethod
    def of(cls, resources: Resources) -> "Shape":
        return cls(resources.workers_per_job, resources.processes, resources.cpus)


@dataclass(frozen=True, kw_only=True)
class Order:
    """Tells a slot to work through a queue."""

    queue: str
    resources: Resources
    closing_pass: bool = False
    job_has_worked: bool = False
    run_seconds: Mapping[str, float] = field(default_factory=dict)


@dataclass
class _Slot:
    pid: int
    line: Connection
    order: Order | None = None
    """What it is at, if anything."""
    was_told_to_yield: bool = False


class Slots:
    """A job's slots, as its main process sees them."""

    def __init__(
        self, store: Store, folder: BatchFolder, stop: Stop, host_of: Callable[[int, Resources], Host]
    ) -> None:
        """`host_of` is called in each new slot, with its number."""
        self._store, self._folder, self._stop, self._host_of = store, folder, stop, host_of
        self._slots: list[_Slot] = []
        self._passed_on = 0
        self.shape: Shape | None = None
        self.has_lost_one = False
        """Whether a slot has raised or was killed."""

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def orders(self) -> list[Order]:
        """Those that are being carried out."""
        return [slot.order for slot in self._slots if slot.order]

    def send(self, order: Order) -> None:
        """Give an order to every idle slot. For one of another shape all must be idle, since they are replaced."""
        if Shape.of(order.resources) != self.shape:
            self.close()
            self.shape = Shape.of(order.resources)
            for number in range(self.shape.workers):
                self._slots.append(self._start(number, order.resources))
        for slot in self._slots:
            if slot.order is None:
                slot.order, slot.was_told_to_yield = order, False
                _tell(slot, order)

    def ask_to_yield(self, is_outranked: Callable[[Order], bool]) -> None:
        """Have the slots with such an order come back once they have finished the run that they are at."""
        for slot in self._slots:
            if slot.order and not slot.was_told_to_yield and is_outranked(slot.order):
                slot.was_told_to_yield = True
                _tell(slot, _YIELD)

    def wait(self, seconds: float) -> list[tuple[Order, Shift]]:
        """The orders that end within this time, and what came of each. It passes the job's signals on."""
        if self._stop.signal != self._passed_on:
            self._passed_on = self._stop.signal
            for slot in self._slots:
                os.kill(slot.pid, self._passed_on)
        ended = []
        has_news = wait([slot.line for slot in self._slots], seconds)
        for slot in list(self._slots):
            shift = None
            if slot.line in has_news:
                with contextlib.suppress(EOFError, OSError):
                    shift = slot.line.recv()
            if shift and slot.order:
                ended.append((slot.order, shift))
                slot.order = None
                if shift.unfit:
                    self._end(slot)
            elif os.waitpid(slot.pid, 0 if slot.line in has_news else os.WNOHANG)[0]:
                self.has_lost_one = True
                self._slots.remove(slot)
        return ended

    def close(self) -> None:
        for slot in list(self._slots):
            self._end(slot)

    def _end(self, slot: _Slot) -> None:
        _tell(slot, _END)
        os.waitpid(slot.pid, 0)
        slot.line.close()
        self._slots.remove(slot)

    def _start(self, number: int, resources: Resources) -> _Slot:
        line, slots_line = Pipe()
        parent = os.getpid()
        if (pid := os.fork()) == 0:
            code = job.BROKEN
            try:
                die_with_parent(parent)
                devices = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
                if devices and resources.workers_per_job > 1:
                    os.environ["CUDA_VISIBLE_DEVICES"] = devices[number % len(devices)]
                job.set_threads(resources)
                self._serve(slots_line, self._host_of(number, resources))
                code = 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(code)
        slots_line.close()
        return _Slot(pid, line)

    def _serve(self, line: Connection, host: Host) -> None:
        """Be a slot."""
        store, folder = self._store, self._folder
        supervisor, lookahead = Supervisor(store, host, self._stop), Lookahead(host)
        workers: dict[str, Worker] = {}
        with contextlib.closing(supervisor):
            while (order := line.recv()) != _END:
                if order == _YIELD:
                    continue
                if order.queue not in workers and (outline := WorkQueue(store, folder.sweep, order.queue).outline()):
                    workers[order.queue] = Worker(
                        store, outline, folder, order.queue, order.resources, supervisor, lookahead
                    )
                lookahead.job_has_worked |= order.job_has_worked
                lookahead.run_times.from_survey = order.run_seconds
                worker = workers.get(order.queue)
                line.send(worker.run(closing_pass=order.closing_pass, should_yield=line.poll) if worker else Shift())


def _tell(slot: _Slot, message: Order | str) -> None:
    with contextlib.suppress(OSError):  # `wait` then finds that it has died
        slot.line.send(message)
