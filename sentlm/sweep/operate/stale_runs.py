"""What a plan does about results that no longer count: it holds their runs or redoes them, or the user accepts them."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime

from sentlm.sweep.revisions import acceptances, journals, reads
from sentlm.sweep.revisions.acceptances import Acceptance, AcceptedRuns
from sentlm.sweep.revisions.ids import Earlier, Findings
from sentlm.sweep.revisions.judge import Judge, Today
from sentlm.sweep.store.manifest import Manifest, Staleness
from sentlm.sweep.store.results import Origin
from sentlm.utils import atomic
from sentlm.utils.wording import command, counted, some

LOST = "the artifact of an upstream run, which is lost and must be made again"


def staleness(stale: Collection[Earlier]) -> Staleness:
    """The summary of some stale results. Redoing them is taken to cost what they did."""
    spent = [(earlier.done, earlier.done.seconds + earlier.done.earlier_seconds) for earlier in stale if earlier.done]
    return Staleness(
        runs=len(stale),
        changes=sorted({change for earlier in stale for change in earlier.changes}),
        seconds=math.fsum(seconds for _, seconds in spent),
        cpu_hours=sum(done.cpus * seconds for done, seconds in spent) / 3600,
        gpu_hours=sum(done.gpus * seconds for done, seconds in spent) / 3600,
    )


def why_stale(stale: Staleness) -> str:
    """A sentence on how many results are stale, and what has changed."""
    changed = some(stale.changes, 5) or "an upstream run"
    return f"{counted(stale.runs, 'result')} {'is' if stale.runs == 1 else 'are'} stale. What changed: {changed}."


def price(stale: Staleness) -> str:
    """What redoing costs, as a phrase."""
    hours, unit = (stale.gpu_hours, "GPU") if stale.gpu_hours else (stale.cpu_hours, "CPU")
    if hours >= 1:
        return f"{hours:,.{0 if hours >= 10 else 1}f} {unit} hours"
    return f"{hours * 60:.0f} {unit} minutes" if hours >= 2 / 60 else f"{hours * 3600:.1f} {unit} seconds"


def held_in_words(name: str, stale: Staleness) -> str:
    """Why some runs are held, their price, and the three ways out."""
    ways = {
        command("recheck", name): "does a few again, and keeps them all if those come out the same",
        command("accept", name, "--why", "TEXT"): "keeps them",
        command("redo", name, "state=stale"): "does them all again",
    }
    width = max(map(len, ways))
    lines = (f"  {typed:<{width}}  {effect}" for typed, effect in ways.items())
    return "\n".join([f"{why_stale(stale)} Redoing them costs {price(stale)}.", *lines])


def remade(judge: Judge, manifest: Manifest, lost: Iterable[str]) -> set[str]:
    """Those of these runs of which the user has accepted that they make their files again."""
    of_run = ((run_id, judge.accepted(manifest.runs[run_id][0].stage).get(run_id, ())) for run_id in lost)
    return {run_id for run_id, accepted in of_run if any(acceptance.remakes for acceptance, _ in accepted)}


class RevisionRecorder:
    """Puts on record for which code and data some results count."""

    def __init__(self, judge: Judge, manifest: Manifest) -> None:
        self._judge, self._store, self._manifest = judge, judge.store, manifest
        self._saved: set[str] = set()
        self._digests: dict[object, str] = {}

    def revisions(self, todays: Iterable[Today]) -> None:
        """Keep the digests of each revision's parts, from which a later plan says what has changed."""
        for today in todays:
            path = self._store.revision(today.revision.digest)
            record = {"folder": today.revision.program.folder, "parts": today.reach.parts}
            if not atomic.exists(path):
                atomic.create_json(path, record)

    def launch(self, todays: Iterable[Today], findings: Findings) -> None:
        """Record all that a launch's ids rest on.

        A result of unknown origin counts for the project as it is now, so that the next edit makes it stale.
        """
        manifest = self._manifest
        self.revisions(todays)
        for block in manifest.blocks:
            used = (manifest.requirements[index] for index in set(block.requirement_index))
            if any(required.salt and required.revision is None for required in used):
                atomic.create(self._store.salted(block.stage), b"")
        kinds = defaultdict(list)
        for run_id, kept in findings.to_take_up.items():
            kinds[kept.stage, kept.is_unchecked].append((run_id, run_id, kept.today, kept.origin, True))
        for (stage, is_unchecked), runs in kinds.items():
            acceptances.save(self._store, Acceptance(stage=stage, groups=self._groups(runs), is_unchecked=is_unchecked))

    def accept(self, chosen: Mapping[str, Earlier], why: str) -> None:
        """Let what these runs had under other ids count for today's code and data."""
        when = datetime.now(UTC).isoformat()
        kinds: dict[tuple[str, tuple[str, ...]], list[tuple[str, Earlier]]] = defaultdict(list)
        for run_id, earlier in chosen.items():
            if earlier.changes:  # else it counts again once its upstream run does
                kinds[earlier.stage, earlier.changes].append((run_id, earlier))
        for (stage, changes), of_kind in kinds.items():
            runs = [(run_id, one.id, one.today, one.origin, one.done is not None) for run_id, one in of_kind]
            acceptance = Acceptance(
                stage=stage,
                groups=self._groups(runs),
                why=why,
                when=when,
                changes=list(changes),
                remakes=LOST in changes,
            )
            acceptances.save(self._store, acceptance)

    def _groups(self, runs: Iterable[tuple[str, str, Today | None, Origin, bool]]) -> list[AcceptedRuns]:
        """Each run is given as its id in the plan, its stored id, its revision, its origin and whether it finished."""
        by_kind: dict[tuple[Origin, bool, str, str], list[str]] = defaultdict(list)
        for planned_id, stored_id, today, origin, is_finished in runs:
            data = self._data_today(planned_id, today, origin) if today and is_finished else ""
            by_kind[origin, is_finished, today.revision.digest if today else "", data].append(stored_id)
        return [
            AcceptedRuns(
                runs=ids, made_by=origin.code, made_from=origin.reads if is_finished else None, code=code, reads=data
            )
            for (origin, is_finished, code, data), ids in by_kind.items()
        ]

    def _data_today(self, run_id: str, today: Today, origin: Origin) -> str:
        """The digest of today's state of what a result has read, and of what its run is told of."""
        block, cell = self._manifest.runs[run_id]
        revision, params = today.revision, block.arguments_of(cell)
        texts = tuple(journals.named_texts(revision, params))
        cwd = revision.program.folder if revision.program.arguments else self._manifest.cwd
        own = self._judge.reads(origin.reads)
        if origin.code and own is not None:  # it knows which of the named files it read, and which it wrote
            texts = ()
        texts = tuple(text for text in texts if os.path.exists(os.path.join(cwd, text.partition("=")[2] or text)))
        patterns = tuple(journals.filled_for(revision.program, template, params) for template in revision.program.reads)
        key = (today, origin.reads, texts, patterns)
        if key not in self._digests:
            files = self._judge.files
            notes = journals.declared_notes(files, revision, texts, params, cwd)
            notes = (note for note in notes if note.path not in revision.files)
            declared = journals.JournalReader(files, self._store, revision, {}, self._judge.cwd).reads(notes)
            now = {*declared, *(self._judge.as_of_today(read, today) for read in own or ())}
            self._digests[key] = reads.save(self._store, now, self._saved)
        return self._digests[key]
