"""The reconciling step: it gathers the facts of a sweep, and carries out what `decide` makes of them.

It may be taken at any time and any number of times. `run`, `resume`, `--wait`, the local pool and Slurm's jobs all do.
"""

import time
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from sentlm.cluster.backend import NoRoom, RetryRefused, Scheduler, Step
from sentlm.cluster.decide import Action, Cancel, Close, EndBatch, Enqueue, FailRetries, Submit, SubmitSmall, decide
from sentlm.cluster.facts import BatchEnding, Caller, Demand, Jobs, Launch, Limits, OpenBatch
from sentlm.cluster.outlook import Outlook, look_ahead
from sentlm.errors import InputError
from sentlm.sweep.state import batches, run_order, work_queue
from sentlm.sweep.state.batches import Batch, BatchFolder
from sentlm.sweep.state.handover import Handover, wanted
from sentlm.sweep.state.health import Outcome
from sentlm.sweep.state.outcomes import Outcomes
from sentlm.sweep.state.survey import Surveyor
from sentlm.sweep.state.work_queue import WorkQueue
from sentlm.sweep.store import attempts, launches
from sentlm.sweep.store.attempts import Owner, ending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store


class Reconciler:
    """Takes a sweep's steps. What it has read of results, queues and newer launches serves its next step too."""

    def __init__(self, store: Store, sweep: str, me: Owner, surveyor: Surveyor | None = None) -> None:
        self.store, self.sweep, self.me = store, sweep, me
        self.surveyor = surveyor or Surveyor(store)
        self._queues: dict[str, WorkQueue] = {}
        self._handovers: dict[int, Handover] = {}

    def step(self, scheduler: Scheduler, manifests: Sequence[Manifest], polls: int = 0) -> Step:
        """One step for these launches, newest first. An error is raised only after all else has been done."""
        return _OneStep(self, scheduler, manifests, polls).run()

    def queue(self, name: str) -> WorkQueue:
        if name not in self._queues:
            self._queues[name] = WorkQueue(self.store, self.sweep, name)
        return self._queues[name]

    def handed_over(self, manifest: Manifest) -> set[str]:
        if manifest.number not in self._handovers:
            self._handovers[manifest.number] = Handover(self.store, manifest)
        self._handovers[manifest.number].refresh()
        return self._handovers[manifest.number].runs


class _OneStep:
    def __init__(self, reconciler: Reconciler, scheduler: Scheduler, manifests: Sequence[Manifest], polls: int) -> None:
        self._reconciler, self._scheduler = reconciler, scheduler
        self._store, self._sweep, self._me = reconciler.store, reconciler.sweep, reconciler.me
        self._manifests = {manifest.number: manifest for manifest in manifests}
        self._launches: dict[int, Launch] = {}
        """Those that have been surveyed since their runs last changed."""
        # The batches are read before the scheduler is asked, so that one that it omits has truly ended.
        listed = batches.open_batches(self._store, self._sweep)
        self._open = {folder.number: (folder, batch) for folder, batch in listed if self._is_ours(folder, batch)}
        self._endings: dict[int, BatchEnding] = {}
        self._leaving = set[str]().union(*(folder.leaving for folder, _ in self._open.values()))
        my_array = self._me.job.partition("_")[0]
        my_batch = next(
            (number for number, (folder, _) in self._open.items() if my_array and folder.job == my_array), None
        )
        stays = my_batch is not None and self._me.job not in self._leaving
        if not stays:
            self._leaving.add(self._me.job)
        self._caller = Caller(is_a_job=bool(self._me.job), batch=my_batch, stays=stays, polls=polls)
        self._survey_seconds = 0.0
        self._published: set[str] = set()
        self._tried: list[Action] = []
        self._errors: list[InputError] = []
        self._refused_retries: Counter[str] = Counter()
        self._no_room = ""
        self._step = Step()

    def _is_ours(self, folder: BatchFolder, batch: Batch) -> bool:
        """Whether this step answers for a batch. An open launch on another backend or cluster has steps of its own."""
        is_served = batch.launch in self._manifests or launches.closure(self._store, self._sweep, batch.launch)
        return bool(is_served) and self._scheduler.can_see(folder)

    def run(self) -> Step:
        while True:
            jobs = self._jobs()
            runs = [self._launch(number) for number in self._manifests]
            limits = self._scheduler.limits(runs, jobs.batches)
            jobs = replace(jobs, on_offer=self._on_offer(runs, limits))
            actions = decide(runs, jobs, limits)
            if not actions or not all(map(self._take, actions)):
                break
        if limits.jobs_can_wait:
            outlook = look_ahead(runs, jobs, limits)
            self._scheduler.announce(replace(outlook, survey_seconds=self._survey_seconds, time=time.time()))
        if any(isinstance(action, EndBatch | Submit) for action in self._tried):
            work_queue.remove_unused(self._store, self._sweep, Outlook.read(self._store, self._sweep).queues)
        step = self._step
        step.state = runs[0].state if runs else None
        if not any(job.is_worker for job in jobs.live) and (step.stuck or any(run.has_work_left for run in runs)):
            step.no_room = self._no_room
        if self._errors:
            error = self._errors[0]
            if step.submitted:
                error.args = (
                    f"{error} What was submitted goes on: job {', '.join(job for job, _ in step.submitted)}.",
                )
            raise error
        return step

    # The facts

    def _jobs(self) -> Jobs:
        live = [job for job in self._scheduler.jobs() if not (job.started and job.id in self._leaving)]
        with_workers = {job.batch for job in live if job.is_worker}
        open_batches = []
        for number, (folder, batch) in self._open.items():
            queue = self._reconciler.queue(batch.queue)
            queue.refresh()
            has_ended = number not in with_workers
            ending = self._ending_of(folder, batch) if has_ended else None
            open_batches.append(OpenBatch(number=number, batch=batch, queued=queue.work.run_ids, ending=ending))
        return Jobs(
            live=live,
            batches=open_batches,
            reported=self._scheduler.reported(),
            caller=self._caller,
            tried=self._tried,
            was_refused=bool(self._errors),
        )

    def _on_offer(self, runs: Sequence[Launch], limits: Limits) -> dict[str, Set[str]]:
        """A local worker finds what is left of a drained queue by itself, in its closing pass."""
        on_offer: dict[str, Set[str]] = {}
        for name in (demand.queue for launch in runs for demand in launch.demands):
            queue = self._reconciler.queue(name)
            if queue.refresh() or name in self._published or not limits.jobs_can_wait:
                on_offer[name] = queue.work.run_ids
        return on_offer

    def _ending_of(self, folder: BatchFolder, batch: Batch) -> BatchEnding:
        """Its dead jobs go on record at once, since the runs that failed on their nodes then get another try."""
        if folder.number not in self._endings:
            self._endings[folder.number] = self._scheduler.explain(folder, batch)
            if batch.launch in self._manifests:
                for job, (node, last_words) in self._endings[folder.number].dead_jobs.items():
                    self._outcomes(batch.launch).add(Outcome(kind="died", node=node, subject=job, message=last_words))
                    self._launches.pop(batch.launch, None)
        return self._endings[folder.number]

    def _launch(self, number: int) -> Launch:
        if number not in self._launches:
            manifest = self._manifests[number]
            before = time.monotonic()
            state = self._reconciler.surveyor.settle(manifest, self._scheduler.liveness)
            self._survey_seconds += time.monotonic() - before
            newer = (wanted(other) for other in self._manifests.values() if other.number > number)
            passed_on = self._reconciler.handed_over(manifest).union(*newer)
            # A launch that is served though it is superseded is a local one, whose pool goes on with its other runs.
            why = (launches.closure(self._store, self._sweep, number) or {}).get("why")
            self._launches[number] = Launch(state, passed_on, closed=None if why == "superseded" else why)
        return self._launches[number]

    def _outcomes(self, launch: int) -> Outcomes:
        return Outcomes(self._store, self._manifests[launch])

    # The actions

    def _take(self, action: Action) -> bool:
        """Carry out an action. False if the step cannot go on."""
        self._tried.append(action)
        match action:
            case Cancel(job_ids):
                self._scheduler.cancel(job_ids)
            case EndBatch():
                self._end_batch(action)
            case Close(launch, why, message):
                launches.close(self._store, self._sweep, launch, why, message)
                self._launches[launch] = replace(self._launch(launch), closed=why)
            case FailRetries(demand, said):
                self._fail_retries(demand, said)
            case Enqueue(demand):
                state = self._launch(demand.launch).state
                units = run_order.ordered_units(state, demand.resources, demand.runs)
                self._reconciler.queue(demand.queue).publish(state.manifest, units)
                self._published.add(demand.queue)
            case Submit():
                self._submit(action)
            case SubmitSmall():
                return self._submit_small(action)
        return True

    def _end_batch(self, action: EndBatch) -> None:
        folder, batch = self._open.pop(action.batch)
        if action.verdict:
            outcomes = self._outcomes(batch.launch)
            if action.verdict == "idle":
                outcomes.add(Outcome(kind="idle", subject=str(action.batch)))
            elif action.verdict == "worked":
                outcomes.batch_worked()
            else:
                for node in self._endings[action.batch].nodes:
                    outcomes.add(Outcome(kind="excused", node=node))
            self._launch(batch.launch).state.health = outcomes.health()
        folder.end()

    def _fail_retries(self, demand: Demand, said: str) -> None:
        asked = demand.resources
        assert demand.before_retry
        if asked.memory_gb != demand.before_retry.memory_gb:
            record = ending("memory", "out of memory", f"the site refuses a retry with {asked.memory_gb:g} GB: {said}")
        else:
            record = ending("time", "out of time", f"the site refuses a retry of {asked.time_minutes} minutes: {said}")
        histories = self._launch(demand.launch).state.histories
        for run_id in demand.runs:
            history = histories.get(run_id, [])
            last = (history[-1].record if history else None) or record
            if attempts.claim(self._store, run_id, len(history) + 1, self._me):
                attempts.end(self._store, run_id, len(history) + 1, {**last, **record, "refused": True})
        del self._launches[demand.launch]

    def _submit(self, action: Submit) -> None:
        demand = action.demand
        batch = Batch(
            launch=demand.launch,
            queue=demand.queue,
            resources=action.resources,
            needed=demand.resources,
            jobs=action.jobs,
            last_run=demand.runs[-1],
            before_retry=demand.before_retry,
        )
        try:
            for folder, submitted in self._scheduler.submit(self._manifests[demand.launch], batch, action):
                self._open[folder.number] = (folder, submitted)
                self._step.submitted.append((folder.job or "", submitted.jobs))
        except NoRoom as error:
            self._no_room = error.said
        except RetryRefused as error:
            self._refused_retries[demand.queue] += 1
            if self._refused_retries[demand.queue] == len(demand.resources.placed()):  # no placement takes it
                self._fail_retries(demand, error.said)
        except InputError as error:
            self._errors.append(error)

    def _submit_small(self, action: SubmitSmall) -> bool:
        try:
            self._scheduler.submit_small(self._manifests[action.launch], action)
        except NoRoom as error:
            self._step.stuck, self._no_room = True, error.said
            return False
        except InputError as error:
            self._errors.append(error)
            return False
        return True
