"""The one repeatable step: what the sweep wants, less what is done and what is in flight, is submitted."""

import contextlib
import math
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from sentlm.cluster import lease, meter, profile, slurm_commands, wait_reasons
from sentlm.cluster.arrays import Array, ArraySubmitter, before_retry, jobs_for, worker_request
from sentlm.cluster.chain import Chain
from sentlm.cluster.chain_notes import ChainNotes
from sentlm.cluster.ended_batches import end_batch
from sentlm.cluster.flags import cluster_of
from sentlm.cluster.last_job import Outcome
from sentlm.cluster.queue import Queue
from sentlm.cluster.sbatch import OverLimit, Refused
from sentlm.cluster.site import Site
from sentlm.cluster.sweep_jobs import SweepJobs
from sentlm.errors import InputError
from sentlm.sweep.state import nodes, run_batches, shared_list
from sentlm.sweep.state.handover import alike, wanted
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.state.survey import State, Surveyor
from sentlm.sweep.store import attempts, launches, spending
from sentlm.sweep.store.attempts import Owner, ending
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

MAX_BLIND_POLLS = 200
"""How often followers look again at runs whose owner cannot be asked after."""
_TIGHT_ROOM = 20
"""With fewer free places than this, the submit limit counts as tight."""


@dataclass
class Submission:
    state: State | None = None
    """Of the newest open launch."""
    submitted: list[tuple[str, int]] = field(default_factory=list)
    """Each new array, with its size."""
    stuck: bool = False
    """Work is left, and the submit limit leaves no room for a job that would see to it."""
    no_room: str = ""
    """The site's words, if its submit limit kept every worker out."""


def reconcile(
    store: Store,
    sweep: str,
    me: Owner,
    *,
    surveyor: Surveyor | None = None,
    polls: int = 0,
    leaving: Collection[str] = (),
) -> Submission:
    """`leaving` names the workers, besides this job, that have ended their work. A failure is noted for `status`."""
    try:
        with lease.held(store, sweep, me):
            manifests = [launches.load(store, sweep, each) for each in reversed(launches.open_numbers(store, sweep))]
            on_slurm = [each for each in manifests if each.profile.backend == "slurm"]
            cluster = cluster_of(on_slurm[0].profile) if on_slurm else slurm_commands.cluster()
            with slurm_commands.on_cluster(cluster):
                step = _Step(store, sweep, me, surveyor or Surveyor(store), leaving)
                submission = step.run([each for each in on_slurm if cluster_of(each.profile) == cluster], polls)
    except InputError as error:
        note_failure(store, sweep, me, error)
        raise
    if submission.no_room:
        notice = f"Waiting for room under the site's submit limit: {submission.no_room}."
        atomic.write_json(store.notice(sweep), notice)
    else:
        atomic.remove(store.notice(sweep))
    return submission


def note_failure(store: Store, sweep: str, me: Owner, error: Exception) -> None:
    who = f"Job {me.job}" if me.job else "sentlm"
    with contextlib.suppress(OSError):
        atomic.write_json(store.notice(sweep), f"{who} could not submit: {error}")


class _Step:
    def __init__(self, store: Store, sweep: str, me: Owner, surveyor: Surveyor, leaving: Collection[str]) -> None:
        self._store, self._sweep, self._me, self._surveyor = store, sweep, me, surveyor
        self._site = Site()
        # Before the queue is read, so that a batch that it omits has truly ended.
        self._open = [(folder, batch) for folder in run_batches.open_folders(store, sweep) if (batch := folder.load())]
        self._jobs = SweepJobs(store, sweep, self._site, {me.job, *leaving})
        self._live: list[Array] = []
        self._manifests: dict[int, Manifest] = {}
        self._submission = Submission()
        self._errors: list[InputError] = []
        self._is_out_of_budget = spending.is_used_up(store, sweep)

    def run(self, manifests: list[Manifest], polls: int) -> Submission:
        """`manifests` are the open launches, newest first."""
        store, sweep = self._store, self._sweep
        self._manifests = {each.number: each for each in manifests}
        self._jobs.cancel(filter(wait_reasons.failed_to_launch, self._jobs.every()))
        notes = ChainNotes.read(store, sweep)
        if manifests:
            notes = notes.for_launch(manifests[0].number)
            if self._leaves_it_to_the_follower(manifests[0], notes):
                return self._submission
        states = [self._survey(each) for each in manifests]
        self._keep_or_end_batches({state.manifest.number: state for state in states}, notes)
        if not manifests:
            self._jobs.cancel([*self._jobs.followers(), *self._jobs.watchdogs()])
            return self._submission
        self._bad_nodes = {each.number: list(nodes.bad_nodes(store, each)) for each in manifests}
        self._chain = Chain(store, self._site, self._jobs, notes, self._bad_nodes[manifests[0].number])
        self._arrays = ArraySubmitter(store, self._site, self._jobs, self._chain)
        try:
            still_open = [state for state in states if not launches.closure(store, sweep, state.manifest.number)]
            unfinished = self._submit_all(still_open)
            if self._is_out_of_budget:
                unfinished = self._wind_down(unfinished)
            self._carry_on(states[0].manifest, unfinished, polls)
        finally:
            waiting = {job.id for job in (*self._jobs.followers(), *self._jobs.watchdogs())}
            notes.followers = [job for job in notes.followers if job in waiting]
            notes.write(store, sweep)
        if self._errors:
            error = self._errors[0]
            if arrays := [job for job, _ in self._submission.submitted]:
                error.args = (f"{error} What was submitted goes on: job {', '.join(arrays)}.",)
            raise error
        return self._submission

    def _leaves_it_to_the_follower(self, newest: Manifest, notes: ChainNotes) -> bool:
        """Under a tight submit limit, a worker's step would find less room than its follower's will."""
        for folder, batch in self._open:
            is_my_batch = self._me.job and folder.job == self._me.job.partition("_")[0]
            if (
                is_my_batch
                and self._jobs.waiting(f"{folder.number}.next")
                and self._jobs.room(batch.resources) < _TIGHT_ROOM
            ):
                exclude = nodes.bad_nodes(self._store, newest)
                Chain(self._store, self._site, self._jobs, notes, exclude).keep_watchdog(newest, batch.resources)
                notes.write(self._store, self._sweep)
                return True
        return False

    def _survey(self, manifest: Manifest) -> State:
        def liveness(owners: set[Owner]) -> Queue:
            found = Queue(self._store, owners)
            if found.error:
                raise found.error
            return found

        return self._surveyor.survey(manifest, liveness, settle=True)

    def _keep_or_end_batches(self, states: dict[int, State], notes: ChainNotes) -> None:
        """Keep those that have jobs, and end the others. Nothing is known of those of a user whose jobs are hidden."""
        for folder, batch in self._open:
            if jobs := self._jobs.named(folder.number):
                self._live.append(Array(folder, batch, folder.job or jobs[0].array))
            elif self._is_hidden(folder):
                continue
            elif self._is_out_of_budget:  # which is why its jobs may have done nothing
                folder.end()
            elif batch.launch in states or launches.closure(self._store, self._sweep, batch.launch):
                end_batch(self._store, folder, batch, states.get(batch.launch), notes)
        shared_list.remove_unused(self._store, self._sweep)

    def _is_hidden(self, folder: BatchFolder) -> bool:
        return bool(self._jobs.hidden_users) and os.stat(folder.path).st_uid in self._jobs.hidden_users

    def _submit_all(self, states: list[State]) -> list[State]:
        """Returns the launches that have work left. A run belongs to the newest launch that wants it."""
        taken: set[str] = set()
        unfinished = []
        for state in states:
            manifest, is_newest = state.manifest, state is states[0]
            if is_newest:
                self._cancel_superseded_jobs(manifest)
            failed_before = len(state.failed)
            self._drop_retries_that_never_start(state)
            if state.bad_nodes.keys() != set(self._bad_nodes[manifest.number]):
                state = self._survey(manifest)  # the runs that failed on a node just found bad get another try
            if not self._is_out_of_budget:
                self._submit(state, [run_id for run_id in state.ready if run_id not in taken])
            if len(state.failed) > failed_before:
                state = self._survey(manifest)  # which may block others
            if is_newest:
                self._submission.state = state
            if state.running or not taken.issuperset(state.ready):
                unfinished.append(state)
            if len(states) > 1:
                taken.update(wanted(manifest))
        return unfinished

    def _wind_down(self, unfinished: list[State]) -> list[State]:
        """Cancel the waiting workers. Once the others have saved and ended, close these launches and return none."""
        self._jobs.cancel(job for array in self._live for job in self._jobs.waiting(array.folder.number))
        if any(self._jobs.named(array.folder.number) for array in self._live):
            return unfinished
        for state in unfinished:
            meter.close_launch(self._store, self._sweep, state.manifest.number)
        return []

    def _cancel_superseded_jobs(self, newest: Manifest) -> None:
        """Cancel the waiting jobs whose every run has passed to a launch with other code or resources."""
        taken = wanted(newest)
        for folder, batch, _ in self._live:
            if all(run_id in taken for run_id in batch.runs()) and not alike(self._manifests.get(batch.launch), newest):
                self._jobs.cancel(self._jobs.waiting(folder.number))

    def _drop_retries_that_never_start(self, state: State) -> None:
        """A cap that could not be read shows only in the reason for which the jobs wait."""
        for folder, batch, _ in self._live:
            jobs = self._jobs.named(folder.number)
            if batch.launch != state.manifest.number or not jobs or not all(map(wait_reasons.never_starts, jobs)):
                continue
            if before := before_retry(state.manifest, batch):
                self._jobs.cancel(jobs)
                self._fail_retries(state, batch, before, jobs[0].reason)

    def _fail_retries(self, state: State, batch: RunBatch, before: Resources, said: str) -> None:
        """The site gives these runs no more memory or time, so they have failed, and the launch goes on."""
        asked = batch.resources
        if asked.memory_gb != before.memory_gb:
            record = ending("memory", "out of memory", f"the site refuses a retry with {asked.memory_gb:g} GB: {said}")
        else:
            record = ending("time", "out of time", f"the site refuses a retry of {asked.time_minutes} minutes: {said}")
        for run_id in batch.runs() & state.ready.keys():
            history = state.histories.get(run_id, [])
            last = (history[-1].record if history else None) or record
            if attempts.claim(self._store, run_id, len(history) + 1, self._me):
                attempts.end(self._store, run_id, len(history) + 1, {**last, **record, "refused": True})
            state.failed[run_id] = record
            del state.ready[run_id]

    def _jobs_wanted(self, state: State, ready: list[str]) -> list[tuple[RunBatch, int]]:
        """The batches that need more jobs than they have, each with how many, smallest first.

        Their shared lists are renewed, so that the workers that are there take up the new runs even if no job is added.
        """
        wants = []
        for batch in run_batches.group(state, ready):
            covered: set[str] = set()
            serving = 0
            for folder, other, _ in self._live:
                jobs = len(self._jobs.named(folder.number))
                same_launch = alike(self._manifests.get(other.launch), state.manifest)
                if jobs and same_launch and other.resources == batch.resources:
                    covered |= other.untouched(state)
                    serving += jobs
            fresh = replace(batch, units=[unit for unit in batch.units if not covered.issuperset(unit)])
            if serving and jobs_for(batch) > 2 * serving:  # a long backlog takes more jobs as room comes free
                wants.append((batch, jobs_for(batch) - serving))
            elif fresh.units:
                wants.append((fresh, jobs_for(fresh)))
            else:
                continue
            shared_list.publish(self._store, state, batch)
        return sorted(wants, key=lambda each: each[1])

    def _submit(self, state: State, ready: list[str]) -> None:
        manifest = state.manifest
        wants = self._jobs_wanted(state, ready)
        for place, (batch, want) in enumerate(wants):
            room = profile.max_jobs(manifest.profile)
            for folder, other, _ in self._live:  # an earlier launch of other runs does not hold this one up
                if other.launch == manifest.number or not other.runs().isdisjoint(manifest.runs):
                    room -= len(self._jobs.named(folder.number))
            kinds_left = len(wants) - place
            earlier = len(self._arrays.submitted)
            share = min(want, math.ceil(room / kinds_left))
            try:
                self._arrays.submit(manifest, batch, share, kinds_left, self._bad_nodes[manifest.number])
            except InputError as error:
                before = before_retry(manifest, batch)
                nothing_went_in = len(self._arrays.submitted) == earlier
                if (
                    before
                    and nothing_went_in
                    and isinstance(error, Refused)
                    and self._site_accepts(manifest, batch, before)
                ):
                    self._fail_retries(state, batch, before, error.said)
                else:
                    self._errors.append(error)
            for array in self._arrays.submitted[earlier:]:
                self._live.append(array)
                self._submission.submitted.append((array.job, array.batch.jobs))

    def _site_accepts(self, manifest: Manifest, batch: RunBatch, resources: Resources) -> bool:
        """Whether the site would take the batch with these resources. If not, a refusal is no matter of its size."""
        usual = replace(batch, resources=self._site.as_asked(resources))
        return worker_request(self._store, manifest, usual, 0, array=False).refusal(self._store) is None

    def _carry_on(self, newest: Manifest, unfinished: list[State], polls: int) -> None:
        """See to it that some job will take this step again or, if none can usefully, that the user hears of it."""
        manifest = unfinished[0].manifest if unfinished else newest
        live = [array for array in self._live if self._jobs.named(array.folder.number)]
        workers = [job for array in live for job in self._jobs.named(array.folder.number)]
        worker_resources = live[0].batch.resources if live else manifest.blocks[0].resources
        with_followers = manifest.profile.followers
        if unfinished and not workers and self._arrays.over_limit:
            self._submission.no_room = self._arrays.over_limit.said
        wanted_followers = {job.id for array in live for job in self._jobs.waiting(f"{array.folder.number}.next")}
        if not self._errors or not self._me.job:  # else they may fare better than this job
            needless = [job for job in self._jobs.followers() if job.id not in wanted_followers]
            self._jobs.cancel(job for job in needless if job.name.endswith(".next") or not unfinished)
        try:
            goes_on = bool(unfinished) and not all(map(wait_reasons.never_starts, workers))
            if unfinished and with_followers:
                for folder, batch, job in live:
                    if not self._jobs.waiting(f"{folder.number}.next"):
                        self._chain.follow(manifest, folder, job, batch.resources)
                if not self._jobs.followers() and self._is_worth_polling(unfinished[0], polls):
                    self._chain.poll(manifest, worker_resources, polls)
            if unfinished and not workers:
                goes_on = bool(self._jobs.followers()) or not (with_followers or self._errors)
            if not goes_on and (outcome := self._outcome_of(newest, bool(unfinished))):
                goes_on = self._chain.end(newest, worker_resources, outcome)
            if goes_on and with_followers:
                self._chain.keep_watchdog(manifest, worker_resources)
            else:
                self._jobs.cancel(self._jobs.watchdogs())
        except OverLimit as error:
            self._submission.stuck = True
            if not workers:
                self._submission.no_room = error.said
        except InputError as error:
            self._errors.append(error)

    def _is_worth_polling(self, state: State, polls: int) -> bool:
        """Another sweep's job may hold runs that this one needs, or there was no room."""
        only_unknown_owners = not state.ready and state.unsure == state.running.keys()
        return not self._errors and not (only_unknown_owners and polls >= MAX_BLIND_POLLS)

    def _outcome_of(self, newest: Manifest, unfinished: bool) -> Outcome | None:
        """None if the user needs no telling, having cancelled the launch or being there to see its error."""
        state = self._submission.state
        if launches.cancelled(self._store, newest) or (self._errors and not self._me.job):
            return None
        if unfinished or state is None or state.manifest is not newest:
            return "stopped"
        if self._is_out_of_budget and not state.settled:
            return "out-of-budget"
        return "finished" if len(state.done) == state.counts()["total"] else "incomplete"
