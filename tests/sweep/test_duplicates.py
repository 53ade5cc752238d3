"""Two workers finish one run at once, as when one took the other for dead. Its files must be those of its result."""

import itertools
import os
import random
import threading

import pytest

from sentlm.sweep.operate import cleanup
from sentlm.sweep.store import results
from sentlm.sweep.store.attempts import Attempt, Owner, ending
from sentlm.sweep.worker.messages import Finished, Output
from sentlm.sweep.worker.recorder import Claim, Recorder
from sentlm.sweep.worker.supervisor import Host
from tests.lab import Lab
from tests.sweep.workers import Launch

TO_THE_END = 1000


class Duplicate(threading.Thread):
    """Records one attempt, and waits to be let through each step that changes or looks at the store."""

    def __init__(self, launch, attempt):
        super().__init__(daemon=True)
        self.launch, self.attempt, self.steps, self.error = launch, attempt, 0, None
        self.may_go, self.has_stopped, self.over = threading.Semaphore(0), threading.Semaphore(0), False
        staging = launch.store.staging(launch.ids[0], attempt)
        staging.mkdir(parents=True)
        (staging / "weights").write_text(str(attempt))
        self.start()
        self.has_stopped.acquire()

    def run(self):
        launch = self.launch
        host = Host(owner=Owner.me(), log=launch.store.log("worker"), liveness=None, rank_command=())
        recorder = Recorder(launch.store, launch.manifest, launch.manifest.blocks[0].resources, host, lambda: False)
        earlier = [Attempt(1, record=ending("lost", "taken for dead"))] * (self.attempt - 1)
        output = Output({"by": self.attempt}, params={}, predictions=b"%d" % self.attempt)
        answer = Finished(
            outputs=[output], seconds=1, cpu_seconds=1, startup_seconds=0, peak_memory_mb=1, versions={}, device="cpu"
        )
        try:
            recorder.succeeded([Claim(launch.queue.work.unit(0, launch.manifest)[0], earlier)], answer)
        except Exception as error:
            self.error = error
        self.over = True
        self.has_stopped.release()

    def pause(self):
        if not self.steps:
            self.has_stopped.release()
            self.may_go.acquire()
        self.steps -= 1

    def go(self, steps):
        if steps and not self.over:
            self.steps = steps
            self.may_go.release()
            self.has_stopped.acquire()


@pytest.fixture
def launch(tmp_path, monkeypatch):
    launch = Launch(Lab(tmp_path), "Predicts", {"i": [0]})
    launch.batch()
    launch.queue.refresh()

    def in_steps(operation):
        def step(*arguments, **options):
            if isinstance(threading.current_thread(), Duplicate):
                threading.current_thread().pause()
            return operation(*arguments, **options)

        return step

    for name in ("rename", "replace", "link", "listdir", "stat"):
        monkeypatch.setattr(os, name, in_steps(getattr(os, name)))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return launch


def makers(launch):
    """The attempts that made the result, the predictions and the artifact."""
    [result], store = launch.results(), launch.store
    predictions = results.read_predictions(store, result)
    return result["metrics"]["by"], int(predictions or 0), int((store.artifact(result["id"]) / "weights").read_text())


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_duplicate_that_overtakes_at_any_step_leaves_one_whole_run(launch, order):
    winners = set()
    for steps in itertools.count():
        slow, quick = (Duplicate(launch, attempt) for attempt in order)
        slow.go(steps)
        was_overtaken = not slow.over
        quick.go(TO_THE_END)
        slow.go(TO_THE_END)
        assert (slow.error, quick.error) == (None, None)
        [winner] = set(makers(launch))
        winners.add(winner)
        assert os.listdir(launch.store.scratch) == []
        cleanup.forget(launch.store, launch.ids[0])
        if not was_overtaken:
            break
    assert winners == {1, 2}


def test_however_two_take_turns_their_files_are_never_mixed(launch):
    chance, finished = random.Random(0), 0
    for _ in range(60):
        both = [Duplicate(launch, attempt) for attempt in (1, 2)]
        while not all(duplicate.over for duplicate in both):
            chance.choice(both).go(chance.randint(1, 12))
        assert [duplicate.error for duplicate in both] == [None, None]
        if launch.results() != [None]:  # else each shut the other out, and the run is done again
            assert len(set(makers(launch))) == 1
            finished += 1
        cleanup.forget(launch.store, launch.ids[0])
    assert finished > 50
