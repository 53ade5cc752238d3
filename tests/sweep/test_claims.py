"""Claims between real processes, which are killed at random."""

import contextlib
import random
import time

import psutil
import pytest

from sentlm.sweep.store import attempts
from sentlm.sweep.store.attempts import Owner
from sentlm.sweep.store.paths import Store
from tests.lab import Lab
from tests.support import wait_for


def test_an_attempt_has_one_owner(tmp_path):
    store, me = Store(tmp_path), Owner.me()
    other = me._replace(host="a host", job="12_3")
    assert attempts.claim(store, "ab", 1, other)
    assert not attempts.claim(store, "ab", 1, me)
    assert [each.owner for each in attempts.history(store, "ab")] == [other]


def test_a_reused_pid_is_not_taken_for_the_owner():
    me = Owner.me()
    assert me.process_alive() is True
    assert me._replace(started=me.started - 1000).process_alive() is False
    assert me._replace(host="elsewhere").process_alive() is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_random_kills_lose_no_run_and_redo_no_finished_one(tmp_path, seed):
    lab, chance = Lab(tmp_path), random.Random(seed)
    lab.sweep("plain", 150, seconds=0.01)
    kills = 0
    for _ in range(3):
        before = lab.calls()
        finished = {str(record["params"]["i"]) for record in lab.records().values()}
        with lab.start("run", "sweep", "--workers", 3) as pool:
            wait_for(lambda: lab.calls() != before or pool.poll() is not None, every=0.01)  # noqa: B023
            below = []
            with contextlib.suppress(psutil.NoSuchProcess):
                for _ in range(2):
                    time.sleep(chance.uniform(0, 0.05))
                    if below := psutil.Process(pool.pid).children(recursive=True):
                        kills += 1
                        chance.choice(below).kill()
            pool.kill()
            kills += 3
            pool.communicate()  # the workers hold its pipes until they are gone too
        assert all(lab.calls()[name] == before[name] for name in finished)
    lab.sentlm("resume", "sweep")
    lab.assert_as_undisturbed()
    assert 150 <= lab.calls().total() <= 150 + kills
