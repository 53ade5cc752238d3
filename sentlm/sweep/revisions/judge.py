"""Says whether a stored result counts for the code and data of today, and if not, what has changed."""

import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sentlm.sweep.revisions import acceptances, reads
from sentlm.sweep.revisions.acceptances import Acceptance, AcceptedRuns
from sentlm.sweep.revisions.journals import UNSEEN
from sentlm.sweep.revisions.reads import Files, Read
from sentlm.sweep.store import frozen_code
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.results import Origin
from sentlm.sweep.user_code.reach import Reach, reach, read_file
from sentlm.utils import atomic

UNKNOWN_CHANGE = "the code"


@dataclass(frozen=True, eq=False)
class Today:
    """A revision as it is in the project now, with the code that it reaches."""

    revision: Revision
    reach: Reach
    listed_files: tuple[str, ...] = ()


class Verdict(NamedTuple):
    """How a result stands to today's code and data."""

    changes: tuple[str, ...] = ()
    """What has changed since it was made. It counts if nothing has."""
    accepted: tuple[Acceptance, ...] = ()
    """The accepted edits through which it counts."""
    is_unchecked: bool = False
    """Whether the code or the data that made it is not known."""
    lacks_a_record: bool = False
    """Whether the store does not say yet for which state of the project it was taken to count."""


def changed_parts(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[str, ...]:
    """The names of the parts in which two revisions differ. Those that only one has follow from the others."""
    differing = [name for name in new if old.get(name, new[name]) != new[name]]
    return tuple(sorted(differing or old.keys() ^ new.keys()))


class Judge:
    """Judges the results of one store. It looks at each file, and judges each origin, once."""

    def __init__(self, store: Store, cwd: str) -> None:
        """`cwd` is the folder in which functions and classes run."""
        self.store, self.files, self.cwd = store, Files(store), cwd
        self._accepted: dict[str, dict[str, list[tuple[Acceptance, int]]]] = {}
        self._verdicts: dict[object, Verdict] = {}
        self._reads: dict[str, list[Read] | None] = {}
        self._today: dict[tuple[Read, str], Read] = {}

    def accepted(self, stage: str) -> Mapping[str, list[tuple[Acceptance, int]]]:
        """For each run of a stage that has any, its acceptances, each with the index of the run's group."""
        if stage not in self._accepted:
            by_run = self._accepted[stage] = {}
            for acceptance in acceptances.of_stage(self.store, stage):
                for index, group in enumerate(acceptance.groups):
                    for run_id in group.runs:
                        by_run.setdefault(run_id, []).append((acceptance, index))
        return self._accepted[stage]

    def verdict(self, stage: str, today: Today | None, run_id: str, origin: Origin, frozen_as: str) -> Verdict:
        """The verdict on a run with this origin. `today` is None for a run without code of the user's.

        `frozen_as` is the fingerprint of its launch's code, by which a result of an earlier release is judged.
        """
        key = (today, origin, "" if origin.code else frozen_as, *self.accepted(stage).get(run_id, ()))
        if key not in self._verdicts:
            groups = [
                (acceptance, acceptance.groups[index]) for acceptance, index in self.accepted(stage).get(run_id, ())
            ]
            of_this_result = [
                (acceptance, group)
                for acceptance, group in groups
                if group.made_by == origin.code and group.made_from in (None, origin.reads)
            ]
            self._verdicts[key] = self._judged(today, origin, frozen_as, of_this_result)
        return self._verdicts[key]

    def _judged(
        self, today: Today | None, origin: Origin, frozen_as: str, groups: list[tuple[Acceptance, AcceptedRuns]]
    ) -> Verdict:
        code = today.revision.digest if today else ""
        own_reads = self.reads(origin.reads)
        was_taken_up = any(not acceptance.why for acceptance, _ in groups)
        own = None if was_taken_up else self._by_own_origin(today, origin, frozen_as, own_reads)
        if own and not own.changes:
            return own
        is_unchecked = any(acceptance.is_unchecked for acceptance, _ in groups)
        nearest = own.changes if own else ()
        for count, (_, group) in enumerate(groups, 1):
            data = {read[:-1]: read for read in [*(own_reads or ()), *(self.reads(group.reads) or ())]}
            nearest = self._code_changes(group.code, code, today) + self.data_changes(data.values(), today)
            if not nearest:
                edits = tuple(acceptance for acceptance, _ in groups[:count] if acceptance.why)
                return Verdict(accepted=edits, is_unchecked=is_unchecked)
        return Verdict(nearest)

    def _by_own_origin(
        self, today: Today | None, origin: Origin, frozen_as: str, own_reads: list[Read] | None
    ) -> Verdict:
        if origin.fault:
            return Verdict((origin.fault,))
        if today is None:
            return Verdict()
        if not origin.code:
            return self._by_frozen_code(today, frozen_as)
        changes = self._code_changes(origin.code, today.revision.digest, today) + self.data_changes(
            own_reads or (), today
        )
        return Verdict(changes, is_unchecked=own_reads is None or UNSEEN in own_reads, lacks_a_record=own_reads is None)

    def reads(self, digest: str) -> list[Read] | None:
        """As `reads.load`."""
        if digest not in self._reads:
            self._reads[digest] = reads.load(self.store, digest)
        return self._reads[digest]

    def start_of(self, read: Read, today: Today) -> str:
        """The folder from which a read's path starts today."""
        return self.cwd if read.start == "launch" else today.revision.program.folder

    def as_of_today(self, read: Read, today: Today) -> Read:
        """As `Files.today`."""
        key = (read, self.start_of(read, today))
        if key not in self._today:
            self._today[key] = self.files.today(*key)
        return self._today[key]

    def data_changes(self, data: Iterable[Read], today: Today | None) -> tuple[str, ...]:
        """The paths of those of these reads that would be different today."""
        changed = [read for read in data if today and self.as_of_today(read, today) != read]
        return tuple(
            dict.fromkeys((read.elsewhere or read.path).removesuffix("*").removesuffix("*") or "." for read in changed)
        )

    def _code_changes(self, digest: str, todays: str, today: Today | None) -> tuple[str, ...]:
        if digest == todays:
            return ()
        record = atomic.read_json(self.store.revision(digest)) if digest.isalnum() else None
        return (record and today and changed_parts(record["parts"], today.reach.parts)) or (UNKNOWN_CHANGE,)

    def _by_frozen_code(self, today: Today, frozen_as: str) -> Verdict:
        """The verdict on a result of an earlier release, which froze some of the code and noted no reads."""
        try:
            with zipfile.ZipFile(frozen_code.archive(self.store, os.path.basename(frozen_as))) as zipped:
                members = {
                    name: zipped.read(name) for name in zipped.namelist() if name.startswith(("user/", "files/"))
                }
        except (OSError, zipfile.BadZipFile):
            members = {}
        program, then = today.revision.program, {}
        for name, path in today.reach.files.items():
            ending = "/" + os.path.relpath(path, program.folder).replace("../", "")
            copies = {content for member, content in members.items() if member[0] == "f" and member.endswith(ending)}
            if f"user/{name}" in members and not program.arguments:
                then[path] = members[f"user/{name}"]
            elif len(copies) > 1:  # two scripts of one name shared their results
                return Verdict((name,))
            elif copies:
                then[path] = copies.pop()
        old = reach(program, today.listed_files, lambda path: then.get(path, read_file(path)), today.revision.roots.get)
        is_unchecked = len(then) < len(today.reach.files)
        return Verdict(changed_parts(old.parts, today.reach.parts), is_unchecked=is_unchecked, lacks_a_record=True)
