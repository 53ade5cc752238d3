"""The decisions of a launch, from facts alone: no Slurm runs, and no store is touched."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sentlm
from sentlm.cluster import reconcile
from sentlm.cluster.decide import (
    MAX_BLIND_POLLS,
    Cancel,
    Close,
    EndBatch,
    Enqueue,
    FailRetries,
    Submit,
    SubmitSmall,
    decide,
)
from sentlm.cluster.facts import BatchEnding, Caller, Job, Jobs, Launch, Limits, OpenBatch, Phase, Result, Role
from sentlm.cluster.outlook import look_ahead
from sentlm.sweep.state.batches import Batch
from sentlm.sweep.state.health import Outcome, judge
from sentlm.sweep.state.survey import State
from sentlm.sweep.state.work_queue import name_for
from sentlm.sweep.store.attempts import Owner, ending
from sentlm.sweep.store.manifest import Block, Manifest, Requirements
from sentlm.sweep.store.settings import Profile, Resources
from sentlm.sweep.store.spending import Hours
from tests.lab import Lab

KINDS = {
    "a": Resources(memory_gb=1.0),
    "b": Resources(memory_gb=1.0, gpus=1),
    "shared": Resources(memory_gb=1.0, workers_per_job=4),
    "retry": Resources(memory_gb=2.0),
    "wide": Resources(memory_gb=1.0, cpus=8),
    "placed": Resources.in_any_of([Resources(partition="p"), Resources(partition="q")]),
    "backfill": Resources(time_minutes=600, min_time_minutes=10),
}
WORKING = [Outcome(kind="worked", node="good", block=0)]
BAD = [*WORKING, Outcome(kind="died", node="bad", subject="9", message="no mount")]
IDLE = [Outcome(kind="idle", subject="0")]
SPENT = {"budget_left": Hours()}
LOCAL = {"jobs_can_wait": False, "idle_batches": 3}


def finished(seconds):
    return SimpleNamespace(seconds=seconds, earlier_seconds=0)


def launch(number=1, *, code="x", running=(), done=0, failed=0, outcomes=(), profile=None, siblings=None, **ready):
    """A launch with so many ready runs of each kind, and a running one for each job that `running` names.

    `later` and `priority` give a number for some kinds, and `took` the seconds of a run of that kind that is done.
    """
    later, priority, took = (ready.pop(key, {}) for key in ("later", "priority", "took"))
    is_trial = ready.pop("trial", False)
    ids = {kind: [f"{kind}{index}" for index in range(count)] for kind, count in ready.items()}
    state = State(None, health=judge(outcomes))
    state.ready = {run_id: KINDS[kind] for kind in ids for run_id in ids[kind]}
    state.running = {f"held by {job}": Owner(job, 0, 0, 0, 0, "host") for job in running}
    state.done = {f"done{index}": finished(0) for index in range(done)}
    state.failed = {f"failed{index}": ending("exception", "") for index in range(failed)}
    ids["a"] = [*ids.get("a", ()), *state.running, *state.done, *state.failed]
    for kind, count in later.items():
        state.waiting.update(own := [f"later {kind}{index}" for index in range(count)])
        ids[kind] = [*ids.get(kind, ()), *own]
    for kind, seconds in took.items():
        state.done[f"timed {kind}"] = finished(seconds)
        ids[kind].append(f"timed {kind}")
    blocks = [
        Block(
            experiment=kind,
            stage="s",
            target="s",
            params={},
            axes=[],
            ids=own,
            requirement_index=[0] * len(own),
            resources=KINDS["a" if kind == "retry" else kind],
            priority=priority.get(kind, 0),
        )
        for kind, own in ids.items()
    ]
    state.manifest = Manifest(
        sweep="s",
        blocks=blocks,
        requirements=[Requirements(siblings=siblings)],
        number=number,
        code=code,
        trial=is_trial,
        profile=Profile(**profile or {}),
    )
    return Launch(state)


class World:
    """A scheduler in memory, which does as `decide` says."""

    def __init__(self, *launches, room=None, max_jobs=100, caller=None, refuses=False, reported=(), **limits):
        self.launches, self.room, self.max_jobs, self.limits = list(launches), room, max_jobs, limits
        self.caller, self.refuses, self.reported = caller or Caller(), refuses, frozenset(reported)
        self.jobs, self.batches, self.endings, self.queued = [], {}, {}, {}
        self.drained = set()
        self._ids = itertools.count(100)
        taken = set()
        for index, one in enumerate(self.launches):
            self.launches[index] = replace(one, passed_on=frozenset(taken))
            taken |= one.manifest.runs.keys()

    def batch(self, *phases, kind="a", of=1, follower=True, listed=None, ending=None):
        """Add a batch with a job in each of these phases. Its jobs are named `NUMBER_INDEX`."""
        number, queue = len(self.batches) + 1, name_for(of, KINDS[kind])
        owner = next((one for one in self.launches if one.number == of), None)
        runs = [run for run, needs in owner.state.ready.items() if needs is KINDS[kind]] if owner else []
        before = KINDS["a"] if kind == "retry" else None
        last = runs[-1] if runs else ""
        self.batches[number] = Batch(
            launch=of, queue=queue, resources=KINDS[kind].placed()[0], last_run=last, before_retry=before
        )
        self.queued[queue] = frozenset(runs if listed is None else listed)
        self.jobs += [
            Job(id=f"{number}_{at}", phase=phase, batch=number, reason="Cap") for at, phase in enumerate(phases)
        ]
        if ending:
            self.endings[number] = replace(ending, id=str(number), complaint="no work")
        return self.small(Role.FOLLOWER, number) if follower and phases else self

    def drain(self):
        """Let workers have gone through every queue."""
        self.drained.update(self.queued)
        return self

    def small(self, role, batch=None, result=None):
        job_id = f"{role.name.lower()}{batch or ''}"
        self.jobs.append(Job(id=job_id, role=role, phase=Phase.WAITING, batch=batch, name=f"s.{result}"))
        return self

    def facts(self, tried):
        batches = []
        for number, batch in self.batches.items():
            is_live = any(job.is_worker and job.batch == number for job in self.jobs)
            ending = None if is_live else self.endings.get(number, BatchEnding(did_work=False))
            batches.append(OpenBatch(number=number, batch=batch, queued=self.queued[batch.queue], ending=ending))
        jobs = Jobs(
            live=list(self.jobs),
            batches=batches,
            on_offer=self.queued | dict.fromkeys(self.drained, frozenset()),
            reported=self.reported,
            caller=self.caller,
            tried=list(tried),
            was_refused=self.refuses and any(isinstance(action, Submit) for action in tried),
        )
        queues = [
            name_for(one.number, resources)
            for one in self.launches
            for kind in KINDS.values()
            for resources in kind.placed()
        ]
        room = {} if self.room is None else dict.fromkeys(queues, self.room - len(self.jobs))
        max_jobs = {one.number: self.max_jobs for one in self.launches}
        return self.launches, jobs, Limits(room=room, max_jobs=max_jobs, **self.limits)

    def step(self):
        """Every action of one step."""
        tried = []
        while actions := decide(*self.facts(tried)):
            for action in actions:
                tried.append(action)
                self.take(action)
            assert len(tried) < 200, "the step does not end"
        return tried

    def _change(self, number, change):
        self.launches = [change(one) if one.number == number else one for one in self.launches]

    def take(self, action):
        match action:
            case Cancel(job_ids):
                assert not any(job.started for job in self.jobs if job.id in job_ids)
                self.jobs = [job for job in self.jobs if job.id not in job_ids]
            case EndBatch(number, verdict):
                assert not any(job.is_worker and job.batch == number for job in self.jobs)
                of = self.batches.pop(number).launch
                for one in self.launches:
                    if one.number == of and verdict in ("idle", "worked"):
                        idle = one.state.health.idle_batches + 1 if verdict == "idle" else 0
                        one.state.health = replace(one.state.health, idle_batches=idle)
            case Close(number, why):
                self._change(number, lambda one: replace(one, closed=why))
            case FailRetries(demand):
                self._change(demand.launch, lambda one: self._failing(one, demand.runs))
            case Enqueue(demand):
                self.queued[demand.queue] = frozenset(demand.runs)
                self.drained.discard(demand.queue)
            case Submit(demand, jobs) if not self.refuses:
                assert self.queued[demand.queue] >= set(demand.runs), "its workers would find no list"
                number = next(self._ids)
                self.batches[number] = Batch(launch=demand.launch, queue=demand.queue, resources=action.resources)
                can_wait = self.limits.get("jobs_can_wait", True)
                phase = Phase.WAITING if can_wait else Phase.STARTED
                self.jobs += [Job(id=f"{number}_{index}", phase=phase, batch=number) for index in range(jobs)]
                if can_wait and self.launches[0].manifest.profile.followers:
                    self.small(Role.FOLLOWER, number)
            case SubmitSmall():
                self.small(action.role, action.batch, action.result)

    @staticmethod
    def _failing(one, run_ids):
        ready = {run_id: needs for run_id, needs in one.state.ready.items() if run_id not in run_ids}
        failed = one.state.failed | dict.fromkeys(run_ids, ending("memory", ""))
        return replace(one, state=replace(one.state, ready=ready, failed=failed))


def in_words(actions):
    """The actions as the tables have them. A queue that is published for a `Submit` goes without saying."""
    words = []
    for action, following in zip(actions, [*actions[1:], None], strict=False):
        kind = isinstance(action, Enqueue | Submit | FailRetries) and action.demand.runs[0].rstrip("0123456789")
        match action:
            case Cancel(job_ids):
                words.append(f"cancel {' '.join(job_ids)}")
            case EndBatch(number, verdict):
                words.append(f"end {number} {verdict or ''}".strip())
            case Close(number, why):
                words.append(f"close {number} {why}")
            case FailRetries(_, said):
                words.append(f"fail {kind}: {said}")
            case Enqueue() if not isinstance(following, Submit):
                words.append(f"enqueue {kind}")
            case Submit(demand, jobs, _, avoid, resources):
                of = f" of {demand.launch}" if demand.launch > 1 else ""
                of += f" in {resources.partition}" if resources.partition else ""
                of += f" for at least {resources.min_time_minutes}" if resources.min_time_minutes else ""
                words.append(f"submit {jobs} {kind}{of}" + "".join(f" not on {node}" for node in avoid))
            case SubmitSmall():
                words.append(f"{action.role.name.lower()} {action.batch or action.result or ''}".strip())
    return ", ".join(words)


WAITING, STARTED, HELD, NEVER = Phase.WAITING, Phase.STARTED, Phase.HELD, Phase.NEVER_STARTS
NO_WORK, WORKED = BatchEnding(did_work=False), BatchEnding(did_work=True)
ON_BAD = BatchEnding(did_work=False, nodes=frozenset(["bad"]))
MAIL = {"mail": True}

WHAT_TO_SUBMIT = {
    "a job for each run": (World(launch(a=3)), "submit 3 a, watchdog"),
    "no more than max_jobs": (World(launch(a=50), max_jobs=8), "submit 8 a, watchdog"),
    "workers that share a job": (World(launch(shared=9)), "submit 3 shared, watchdog"),
    "siblings are one unit": (World(launch(a=9, siblings="all")), "submit 1 a, watchdog"),
    "kinds share max_jobs": (World(launch(a=50, b=50), max_jobs=9), "submit 5 a, submit 4 b, watchdog"),
    "a small need leaves the rest": (World(launch(a=50, b=1), max_jobs=9), "submit 1 b, submit 8 a, watchdog"),
    "the follower takes a place": (World(launch(a=50), room=7), "submit 6 a, watchdog"),
    "kinds share the site's room": (World(launch(a=50, b=50), room=8), "submit 3 a, submit 3 b, watchdog"),
    "without followers": (World(launch(a=50, profile={"followers": False}), room=7), "submit 7 a"),
    "with no room, Slurm is asked": (World(launch(a=50), room=0), "submit 1 a, watchdog"),
    "waiting jobs cover their runs": (World(launch(a=2)).batch(WAITING, WAITING), "watchdog"),
    "busy jobs cover none": (World(launch(a=2, running=["1_0"])).batch(STARTED), "submit 2 a, watchdog"),
    "a worker between runs covers one": (World(launch(a=2)).batch(STARTED), "submit 1 a, watchdog"),
    "new runs reach the workers that are there": (
        World(launch(a=2, running=["1_0"]), max_jobs=1).batch(STARTED, listed=["a0"]),
        "enqueue a, watchdog",
    ),
    "an earlier launch keeps its other runs": (
        World(launch(2, a=2), launch(1, a=5)),
        "submit 2 a of 2, submit 3 a, watchdog",
    ),
    "an earlier launch's jobs serve one that is alike": (
        World(launch(2, a=3), launch(1, a=2)).batch(WAITING, WAITING),
        "submit 1 a of 2, watchdog",
    ),
    "jobs for other runs do not count against max_jobs": (
        World(launch(2, b=5), launch(1, a=2), max_jobs=2).batch(WAITING, WAITING),
        "submit 2 b of 2, watchdog",
    ),
    "bad nodes are avoided": (World(launch(a=1, outcomes=BAD)), "submit 1 a not on bad, watchdog"),
    "a follower that is gone": (World(launch(a=1)).batch(WAITING, follower=False), "follower 1, watchdog"),
    "runs that another sweep holds": (World(launch(running=["other"])), "poll, watchdog"),
    "no watchdog if the profile says so": (World(launch(a=1, profile={"watchdog_minutes": 0})), "submit 1 a"),
    "a tight limit is left to the follower": (
        World(launch(a=5), room=5, caller=Caller(is_a_job=True, batch=1)).batch(STARTED),
        "watchdog",
    ),
    "local workers are not packed": (World(launch(shared=9), room=6, **LOCAL), "submit 6 shared"),
}
WHAT_TO_CANCEL = {
    "a held job is replaced": (
        World(launch(a=1)).batch(HELD),
        "cancel 1_0, end 1 idle, submit 1 a, cancel follower1, watchdog",
    ),
    "waiting jobs with the old code": (
        World(launch(2, code="fixed", a=2, running=["1_0"]), launch(1, a=2)).batch(STARTED, WAITING),
        "cancel 1_1, submit 2 a of 2, watchdog",
    ),
    "but not while they have runs of their own": (
        World(launch(2, code="fixed", a=1), launch(1, a=2)).batch(WAITING),
        "submit 1 a of 2, watchdog",
    ),
    "a retry that the site never starts": (
        World(launch(retry=1)).batch(NEVER, kind="retry"),
        "cancel 1_0, fail retry: Cap, end 1 worked, cancel follower1",
    ),
    "a first try that never starts stays, and the user is told": (
        World(launch(a=1, profile=MAIL)).batch(NEVER),
        "last stopped, watchdog",
    ),
    "small jobs, once all is done": (
        World(launch(done=1)).small(Role.POLL).small(Role.WATCHDOG),
        "cancel poll, cancel watchdog",
    ),
    "small jobs, with no launch open": (
        World().small(Role.FOLLOWER, 1).small(Role.WATCHDOG),
        "cancel follower1, cancel watchdog",
    ),
    "waiting jobs, when the budget is spent": (
        World(launch(a=5, running=["1_0"]), **SPENT).batch(STARTED, WAITING),
        "cancel 1_1, watchdog",
    ),
    "no follower, after a job's submit was refused": (
        World(launch(a=1), refuses=True, caller=Caller(is_a_job=True)).small(Role.FOLLOWER, 7),
        "submit 1 a, watchdog",
    ),
}
WHEN_TO_CLOSE = {
    "one idle batch is forgiven": (World(launch(a=1)).batch(ending=NO_WORK), "end 1 idle, submit 1 a, watchdog"),
    "two in a row are not": (
        World(launch(a=1, outcomes=IDLE, profile=MAIL)).batch(ending=NO_WORK),
        "close 1 no-progress, end 1 idle, last stopped, watchdog",
    ),
    "work between them": (
        World(launch(a=1, outcomes=IDLE)).batch(ending=WORKED).batch(ending=NO_WORK),
        "end 1 worked, end 2 idle, submit 1 a, watchdog",
    ),
    "a batch whose runs others did": (
        World(launch(b=1, outcomes=IDLE)).batch(ending=NO_WORK),
        "end 1 worked, submit 1 b, watchdog",
    ),
    "a bad node is an excuse": (
        World(launch(a=1, outcomes=BAD + IDLE)).batch(ending=ON_BAD),
        "end 1 excused, submit 1 a not on bad, watchdog",
    ),
    "but only once": (
        World(launch(a=1, outcomes=[*BAD, *IDLE, Outcome(kind="excused", node="bad")])).batch(ending=ON_BAD),
        "close 1 no-progress, end 1 idle",
    ),
    "scancel stops the launch, with no mail": (
        World(launch(a=1, profile=MAIL)).batch(ending=replace(WORKED, was_cancelled=True)),
        "close 1 cancelled, end 1",
    ),
    "the budget, once no worker is left": (
        World(launch(a=1, profile=MAIL), **SPENT).batch(ending=NO_WORK),
        "end 1, close 1 out-of-budget, last out-of-budget, watchdog",
    ),
    "finished": (World(launch(done=2, profile={"report": True})), "last finished, watchdog"),
    "incomplete": (World(launch(done=1, failed=1, profile=MAIL)), "last incomplete, watchdog"),
    "the end is told once": (World(launch(done=2, profile=MAIL), reported=[Result.FINISHED]), ""),
    "a user who is there sees a refusal": (World(launch(a=1, profile=MAIL), refuses=True), "submit 1 a"),
    "a job mails it": (
        World(launch(a=1, profile=MAIL), refuses=True, caller=Caller(is_a_job=True)),
        "submit 1 a, last stopped, watchdog",
    ),
    "a stopped launch writes no report": (
        World(launch(a=1, outcomes=IDLE, profile={"report": True})).batch(ending=NO_WORK),
        "close 1 no-progress, end 1 idle",
    ),
    "a second idle local worker": (
        World(launch(a=1, outcomes=IDLE), **LOCAL).batch(ending=NO_WORK),
        "end 1 idle, submit 1 a",
    ),
    "and a third": (
        World(launch(a=1, outcomes=[*IDLE, Outcome(kind="idle", subject="7")]), **LOCAL).batch(ending=NO_WORK),
        "close 1 no-progress, end 1 idle",
    ),
    "a local worker whose GPU failed is not idle": (
        World(launch(a=1, outcomes=[Outcome(kind="device", subject="1")]), **LOCAL).batch(ending=NO_WORK),
        "end 1 excused, submit 1 a",
    ),
    "a machine with no usable GPU": (World(launch(b=1), room=0, **LOCAL), "close 1 no-progress"),
}
WORKER = Caller(is_a_job=True, batch=1, stays=True)
ACROSS_STAGES = {
    "a job that fits takes runs with other slots": (
        World(launch(shared=4)).batch(STARTED),
        "enqueue shared, watchdog",
    ),
    "and one that waits keeps its place for them": (
        World(launch(shared=9)).batch(WAITING, WAITING),
        "submit 1 shared, watchdog",
    ),
    "a free job counts for one demand": (World(launch(a=1, shared=4)).batch(WAITING), "submit 1 shared, watchdog"),
    "a job without a GPU does not fit": (World(launch(b=1)).batch(STARTED), "submit 1 b, watchdog"),
    "nor does one whose CPUs would stand idle": (
        World(launch(a=1)).batch(STARTED, kind="wide"),
        "submit 1 a, watchdog",
    ),
    "nor one with too little memory": (World(launch(retry=1)).batch(STARTED), "submit 1 retry, watchdog"),
    "nor one with other code": (
        World(launch(2, code="fixed", a=1), launch(1, a=1)).batch(STARTED),
        "submit 1 a of 2, watchdog",
    ),
    "nor a local worker": (World(launch(shared=1), **LOCAL).batch(STARTED, follower=False), "submit 1 shared"),
    "runs that a dead worker took are queued again": (World(launch(a=1)).batch(STARTED).drain(), "enqueue a, watchdog"),
    "waiting jobs that no run can use": (
        World(launch(running=["1_0"], later={"b": 5})).batch(STARTED, WAITING),
        "cancel 1_1, watchdog",
    ),
    "as many stay as later runs can use": (
        World(launch(running=["1_0"], later={"shared": 5})).batch(STARTED, WAITING, WAITING, WAITING),
        "cancel 1_3, watchdog",
    ),
    "unless they keep out the jobs of ready runs": (
        World(launch(b=1, running=["1_0"], later={"a": 5}), max_jobs=2).batch(STARTED, WAITING),
        "cancel 1_1, submit 1 b, watchdog",
    ),
    "a worker that stays submits under a tight limit": (
        World(launch(b=1), room=5, caller=WORKER).batch(STARTED),
        "submit 1 b, watchdog",
    ),
    "where nodes may not submit, it only queues": (
        World(launch(shared=9, b=1, profile={"followers": False}), caller=WORKER).batch(STARTED, follower=False),
        "enqueue shared",
    ),
}
HOW_TO_ASK = {
    "each placement queues for all the runs": (
        World(launch(placed=2)),
        "submit 2 placed in p, submit 2 placed in q, watchdog",
    ),
    "they share max_jobs": (
        World(launch(placed=50), max_jobs=5),
        "submit 3 placed in p, submit 2 placed in q, watchdog",
    ),
    "a job that waits counts in its own": (
        World(launch(placed=1)).batch(WAITING, kind="placed"),
        "submit 1 placed in q, watchdog",
    ),
    "one that has started counts in all": (World(launch(placed=1)).batch(STARTED, kind="placed"), "watchdog"),
    "a least time": (World(launch(backfill=1)), "submit 1 backfill for at least 10, watchdog"),
    "is raised for runs that take longer": (
        World(launch(backfill=1, took={"backfill": 3000})),
        "submit 1 backfill for at least 61, watchdog",
    ),
    "a higher priority has the places first": (
        World(launch(a=50, b=7, priority={"b": 1}), max_jobs=9),
        "submit 7 b, submit 2 a, watchdog",
    ),
    "a small budget starts one job": (World(launch(b=40), budget_left=Hours(9, 0.03)), "submit 1 b, watchdog"),
    "and more once they can each finish a run": (
        World(launch(b=40, took={"b": 36}, running=["1_0"]), budget_left=Hours(9, 0.035)).batch(STARTED, kind="b"),
        "submit 2 b, watchdog",
    ),
    "a large one holds none back": (World(launch(b=40), budget_left=Hours(999, 40)), "submit 40 b, watchdog"),
    "the report of a launch beside a trial": (
        World(launch(2, trial=True, done=1, profile={"report": True}), launch(1, done=3, profile={"report": True})),
        "last finished, watchdog",
    ),
    "the failures of an earlier launch count in the mail": (
        World(launch(2, done=1, profile=MAIL), launch(1, failed=1, profile=MAIL)),
        "last incomplete, watchdog",
    ),
}
CASES = ACROSS_STAGES | HOW_TO_ASK | WHAT_TO_SUBMIT | WHAT_TO_CANCEL | WHEN_TO_CLOSE


@pytest.mark.parametrize("case", CASES)
def test_a_step(case):
    world, expected = CASES[case]
    assert in_words(world.step()) == expected


@pytest.mark.parametrize(
    ("runs", "lingering"),
    [
        (launch(running=["1_0"]), []),
        (launch(running=["1_0"], later={"a": 1}), []),
        (launch(running=["1_0"], later={"a": 2}), ["1_1"]),
        (launch(running=["1_0"], later={"a": 50}), ["1_1", "1_2"]),
        (launch(running=["1_0"], later={"shared": 8}), ["1_1"]),
        (launch(running=["1_0"], later={"b": 50}), []),
        (launch(b=1, later={"a": 50}), []),
    ],
)
def test_idle_jobs_linger_only_for_runs_that_are_coming_and_that_busy_jobs_leave_over(runs, lingering):
    assert look_ahead(*World(runs).batch(STARTED, STARTED, STARTED).facts([])).lingering == lingering


def test_the_outlook_offers_each_batch_the_queues_that_fit_it():
    world = World(launch(a=1, b=1, shared=1, wide=1)).batch(STARTED).batch(STARTED, kind="b")
    outlook = look_ahead(*world.facts([]))
    a, b, shared = (name_for(1, KINDS[kind]) for kind in ("a", "b", "shared"))
    assert outlook.fitting == {"1": [a, shared], "2": [b]}
    assert outlook.queues == {a, b, shared}


@pytest.mark.parametrize(("polls", "expected"), [(MAX_BLIND_POLLS - 1, "poll, watchdog"), (MAX_BLIND_POLLS, "")])
def test_polls_for_an_owner_that_cannot_be_asked_after_come_to_an_end(polls, expected):
    blind = launch(running=["elsewhere"])
    blind.state.unsure = set(blind.state.running)
    assert in_words(World(blind, caller=Caller(is_a_job=True, polls=polls)).step()) == expected


@st.composite
def worlds(draw):
    is_local = draw(st.booleans())
    profile = {"followers": draw(st.booleans()), "mail": True}
    launches = [
        launch(
            number,
            code=draw(st.sampled_from("xy")),
            running=draw(st.lists(st.sampled_from(["1_0", "2_0", "other"]), unique=True)),
            outcomes=draw(st.sampled_from([(), BAD, IDLE, BAD + IDLE])),
            profile=profile,
            later=draw(st.dictionaries(st.sampled_from(["a", "b", "shared"]), st.integers(1, 9))),
            priority=draw(st.dictionaries(st.sampled_from(list(KINDS)), st.integers(-1, 1))),
            **{kind: draw(st.sampled_from([0, 0, 1, 3, 30])) for kind in KINDS},
        )
        for number in range(1 if is_local else draw(st.integers(1, 3)), 0, -1)
    ]
    world = World(
        *launches,
        room=draw(st.none() | st.integers(0, 30)),
        max_jobs=draw(st.integers(1, 12)),
        caller=Caller(is_a_job=not is_local and draw(st.booleans())),
        budget_left=draw(st.sampled_from([Hours(), Hours(3, 3), *[Limits.budget_left] * 4])),
        **(LOCAL if is_local else {}),
    )
    for _ in range(draw(st.integers(0, 4))):
        world.batch(
            *draw(st.lists(st.sampled_from([STARTED] if is_local else list(Phase)), max_size=3)),
            kind=draw(st.sampled_from(list(KINDS))),
            of=draw(st.integers(1, len(launches))),
            follower=not is_local and draw(st.booleans()),
            ending=draw(st.sampled_from([NO_WORK, WORKED, ON_BAD, replace(WORKED, was_cancelled=True)])),
        )
    return world


class TestAnyStep:
    """`World.take` also checks that no started job is cancelled, and that no batch with a job is ended."""

    @given(worlds())
    @settings(max_examples=300)
    def test_it_submits_only_what_is_wanted_and_allowed(self, world):
        tried = []
        while actions := decide(*(facts := world.facts(tried))):
            assert decide(*facts) == actions
            for action in actions:
                tried.append(action)
                if isinstance(action, Submit):
                    [own] = [one for one in world.launches if one.number == action.demand.launch]
                    workers = [job for job in world.jobs if job.is_worker]
                    own_workers = [job for job in workers if world.batches[job.batch].launch == own.number]
                    assert not own.closed
                    assert not facts[2].out_of_budget
                    assert 1 <= action.jobs <= min(action.demand.units, world.max_jobs - len(own_workers))
                    assert set(action.demand.runs) <= own.state.ready.keys() - own.passed_on
                    assert set(action.avoid) == own.state.health.bad_nodes.keys()
                    if world.room is not None and (workers or "jobs_can_wait" in world.limits):
                        assert len(world.jobs) + action.jobs <= world.room
                world.take(action)

    @given(worlds())
    @settings(max_examples=300)
    def test_it_leaves_no_launch_without_a_way_on_or_word_of_its_end(self, world):
        world.step()
        roles = {job.role for job in world.jobs}
        unfinished = [one for one in world.launches if one.has_work_left]
        assert Phase.HELD not in {job.phase for job in world.jobs}
        assert world.batches.keys() == {job.batch for job in world.jobs if job.is_worker}
        if "jobs_can_wait" in world.limits:
            assert roles <= {Role.WORKER}
            assert Role.WORKER in roles or not any(one.demands for one in unfinished)
        elif not unfinished:
            assert (Role.LAST in roles) == (world.launches[0].closed != "cancelled")
        elif world.launches[0].manifest.profile.followers:
            assert {job.batch for job in world.jobs if job.role is Role.FOLLOWER} == world.batches.keys()
            assert roles & {Role.FOLLOWER, Role.POLL}

    @given(worlds())
    @settings(max_examples=300)
    def test_steps_come_to_rest_while_no_job_moves(self, world):
        """A second step may still hand out room that a smaller need has left over."""
        for _ in range(len(KINDS)):
            world.step()
        assert world.step() == []


def test_a_local_launch_is_decided_by_the_same_function(tmp_path, monkeypatch):
    lab, decided = Lab(tmp_path), []
    lab.sweep("Reader", 2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reconcile, "decide", lambda *facts: decided.extend(actions := decide(*facts)) or actions)
    assert sentlm.Sweep("sweep.yaml", store=lab.store).run(workers=1).done == 4
    submitted = sum(action.jobs for action in decided if isinstance(action, Submit))
    assert submitted == len(list(lab.store.glob("logs/*"))) > 0
    assert sum(isinstance(action, EndBatch) for action in decided) == submitted
