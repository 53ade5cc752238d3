"""Gives each run its id: that of a result which counts for it today, or else one that is free.

An id is the run's key with its first half XORed with a salt. The second half, from which the run is seeded, is the
key's own. So an edit moves no seed, and the results that a key has had are found by that half. The salt has two parts:
one follows from the salts of the upstream runs, and the other from the run's revision. It is zero without either.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

from msgspec import Struct

from sentlm.sweep import identity
from sentlm.sweep.revisions import journals, reads
from sentlm.sweep.revisions.judge import Judge, Today, Verdict
from sentlm.sweep.store import launches, upgrade
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.result_index import DoneRun, ResultIndex
from sentlm.sweep.store.results import Origin
from sentlm.utils import atomic

_HALF = identity.LENGTH // 2


def salted(run_id: str, salt: int) -> str:
    """An id with a salt added, or taken out again."""
    return f"{int(run_id[:_HALF], 16) ^ salt:08x}{run_id[_HALF:]}" if salt else run_id


def salt_between(one: str, other: str) -> int:
    """The salt that turns one id of a key into another."""
    return int(one[:_HALF], 16) ^ int(other[:_HALF], 16)


def _salt_of(text: str) -> int:
    return int(hashlib.sha256(os.fsencode(text)).hexdigest()[:_HALF], 16)


def upstream_salt(salts: Mapping[str, int]) -> int:
    """The part of a salt that follows from those of the upstream runs, by their names."""
    return _salt_of(identity.canonical(salts)) if any(salts.values()) else 0


class Earlier(NamedTuple):
    """What a run had under another id: a result, or checkpoints, that cannot be used today."""

    id: str
    stage: str
    today: Today | None
    origin: Origin
    changes: tuple[str, ...]
    """Empty if all that has changed is upstream."""
    done: DoneRun | None = None


class Kept(NamedTuple):
    """A run that counts today, and for which the store has no record of that yet."""

    stage: str
    today: Today
    origin: Origin
    is_unchecked: bool


@dataclass
class Findings:
    """What giving the ids has shown, by the runs' ids."""

    stale: dict[str, Earlier] = field(default_factory=dict)
    """The runs that this sweep had finished, and has not yet been told to do again."""
    restarted: dict[str, Earlier] = field(default_factory=dict)
    """The runs that the last launch had left unfinished under other code."""
    to_take_up: dict[str, Kept] = field(default_factory=dict)
    unchecked: int = 0
    salts: dict[str, list[int]] = field(default_factory=dict)
    """As `Manifest.salts`."""


class _Stored(Struct):
    """A result file that the store has for a key."""

    id: str
    salt: int
    """The whole salt, which turns the key into this id."""
    done: DoneRun | None
    """None if the file is damaged or private."""
    origin: Origin


class RunIds:
    """Gives the ids of one plan. It reads the store only for runs whose id may differ from their key."""

    def __init__(self, judge: Judge, sweep: str, index: ResultIndex, refused: Mapping[str, str] | None = None) -> None:
        """`refused` has ids that are not to be given, each with what has changed about it."""
        self._judge, self._store, self._sweep, self._refused = judge, judge.store, sweep, refused or {}
        self._index = index
        self._findings = Findings()
        self._used: dict[str, dict[int, None]] = defaultdict(dict)
        self._salts: dict[tuple[Today | None, int], int] = {}
        self._has_salts: dict[str, bool] = {}
        self._plain: set[str] = set()

    @cached_property
    def _previous(self) -> Manifest | None:
        numbers = launches.numbers(self._store, self._sweep)
        return launches.load(self._store, self._sweep, numbers[-1]) if numbers else None

    @cached_property
    def _launched(self) -> set[str]:
        """The runs of the last launch."""
        return set().union(*(block.ids for block in self._previous.blocks)) if self._previous else set()

    @cached_property
    def _left_unfinished(self) -> dict[str, list[str]]:
        """Those of them that have no result, by their second half."""
        blocks, listed = self._previous.blocks if self._previous else (), self._listed
        return _by_second_half(dict.fromkeys(one for block in blocks for one in block.ids if one not in listed))

    @cached_property
    def _history(self) -> dict[str, dict[int, int]]:
        """For each stage, the salts that the sweep has had, each with its place in time."""
        previous = self._previous
        if previous is None:
            return {}
        salts = {block.stage: [0] for block in previous.blocks} | previous.salts
        return {stage: {salt: place for place, salt in enumerate(of_stage)} for stage, of_stage in salts.items()}

    @cached_property
    def _released(self) -> Collection[str]:
        """The runs that the last launch was to do. Whoever asked for that is not asked again."""
        previous = self._previous
        if previous is None or previous.trial:
            return ()
        return self._launched.difference(*previous.withheld.values())

    @cached_property
    def _listed(self) -> dict[str, int]:
        return self._index.list_for_rows()

    @cached_property
    def _results(self) -> dict[str, list[str]]:
        return _by_second_half(self._listed)

    @cached_property
    def _with_scratch(self) -> frozenset[str]:
        return frozenset(atomic.names(self._store.scratch))

    def is_plain(self, stage: str, today: Today | None) -> bool:
        """Whether a stage's runs whose upstream runs have no salt have none either. Ask only for such runs."""
        if stage not in self._has_salts:
            has_history = atomic.exists(self._store.salted(stage)) or stage in upgrade.STAGES_WITH_FAULTS
            self._has_salts[stage] = has_history or bool(self._refused)
        if today or self._has_salts[stage]:
            return False
        self._plain.add(stage)
        return True

    def place(self, stage: str, today: Today | None, key: str, upstream: int) -> tuple[str, int]:
        """A run's id, and the part of its salt that is its own."""
        half, base = key[_HALF:], salted(key, upstream)
        passed_over = []
        for stored in self._stored(key, base) if half in self._results else ():
            if stored.origin.salt == stored.salt ^ upstream and self._counts(stage, today, stored):
                self._used[stage][stored.salt] = None
                return stored.id, stored.origin.salt
            passed_over.append(stored)
        unfinished = self._launched_as(base) if today and half in self._left_unfinished else {}
        continued = self._continued(stage, today, unfinished) if unfinished else None
        run_id, salt = continued or self._free(today, base, passed_over)
        if passed_over or unfinished:
            self._note_earlier(run_id, stage, today, passed_over, unfinished)
        self._used[stage][salt ^ upstream] = None
        return run_id, salt

    def _verdict(self, stage: str, today: Today | None, run_id: str, origin: Origin, frozen_as: str) -> Verdict:
        if run_id in self._refused:
            return Verdict((self._refused[run_id],))
        return self._judge.verdict(stage, today, run_id, origin, frozen_as)

    def _stored(self, key: str, base: str) -> Iterator[_Stored]:
        """The results that a key has. That of the last launch goes first, and each is read only when it is reached."""
        run_ids = self._results[key[_HALF:]]
        if len(run_ids) > 1:
            run_ids = sorted(run_ids, key=lambda run_id: (run_id not in self._launched, run_id != base, run_id))
        for run_id in run_ids:
            done = self._index.row(run_id, self._listed[run_id])
            yield _Stored(run_id, salt_between(run_id, key), done, Origin.parse(done.origin if done else ""))

    def _counts(self, stage: str, today: Today | None, stored: _Stored) -> bool:
        """Whether a result counts today. If so, what is not known of it goes into the findings."""
        if stored.done is None:
            return False
        verdict = self._verdict(stage, today, stored.id, stored.origin, stored.done.code)
        is_a_guess = verdict.is_unchecked and verdict.lacks_a_record and not stored.origin.code
        if verdict.changes or (is_a_guess and 0 not in self._history.get(stage, ())):
            return False
        self._findings.unchecked += verdict.is_unchecked
        if today and verdict.lacks_a_record:
            self._findings.to_take_up[stored.id] = Kept(stage, today, stored.origin, verdict.is_unchecked)
        return True

    def _launched_as(self, base: str) -> dict[str, Origin]:
        """The id and the origin that the last launch gave this run, if it has no result."""
        previous, origins = self._previous, {}
        assert previous is not None
        for run_id in self._left_unfinished[base[_HALF:]]:
            required = previous.requirements_of(run_id)
            if salted(base, required.salt) == run_id:
                code = "" if required.revision is None else previous.revisions[required.revision].digest
                origins[run_id] = Origin(required.salt, code)
        return origins

    def _continued(self, stage: str, today: Today | None, unfinished: Mapping[str, Origin]) -> tuple[str, int] | None:
        """The id and the salt under which the last launch had this run, if what it has done so far counts."""
        assert self._previous is not None
        for run_id, origin in unfinished.items():
            if not origin.code and run_id not in self._with_scratch:
                continue
            verdict = self._verdict(stage, today, run_id, origin, self._previous.code)
            if not verdict.changes and not self._changed_reads(run_id, today):
                return run_id, origin.salt
        return None

    def _changed_reads(self, run_id: str, today: Today | None) -> tuple[str, ...]:
        """What an unfinished run has read, and is different now. Its checkpoints may rest on that."""
        if today is None or run_id not in self._with_scratch:
            return ()
        reader = journals.JournalReader(self._judge.files, self._store, today.revision, {}, self._judge.cwd)
        notes = [
            note for note in journals.notes_in(self._store.journal(run_id)) if note.path not in today.revision.files
        ]
        return tuple(read.path for read in reader.reads(notes, is_over=False) if read.state == reads.CHANGING)

    def _salt(self, today: Today | None, number: int) -> int:
        """One of the salts that a revision may take. They are tried from 0 up.

        Its first project has them to itself. Two projects with the same code may read different data, and which data
        a run reads is known only when it ends. They share finished results all the same.
        """
        salt = self._salts.get((today, number))
        if salt is None:
            salt = _salt_of(f"{self._salt_text(today)} {number}") if today or number else 0
            self._salts[today, number] = salt
        return salt

    def _salt_text(self, today: Today | None) -> str:
        if today is None:
            return ""
        digest, folder = today.revision.digest, today.revision.program.folder
        record = atomic.read_json(self._store.revision(digest))
        is_anothers = record and record["folder"] != folder and _may_exist(record["folder"])
        return f"{digest} {folder}" if is_anothers else digest

    def _free(self, today: Today | None, base: str, passed_over: Sequence[_Stored]) -> tuple[str, int]:
        """The first id that holds nothing of other code or data, and its salt."""
        taken = [stored.id for stored in passed_over if stored.done]
        for number in count():
            salt = self._salt(today, number)
            run_id = salted(base, salt)
            if run_id not in taken and run_id not in self._refused and not self._changed_reads(run_id, today):
                return run_id, salt
        raise AssertionError

    def _note_earlier(
        self,
        run_id: str,
        stage: str,
        today: Today | None,
        passed_over: Sequence[_Stored],
        unfinished: Mapping[str, Origin],
    ) -> None:
        """Note the newest result that the sweep had for a run that is to be done, or else its unfinished attempt."""
        history = self._history.get(stage, {})
        had = [stored for stored in passed_over if stored.salt in history]
        if had and run_id not in self._released:
            last = max(had, key=lambda one: (one.id in self._launched, history[one.salt])) if had[1:] else had[0]
            if last.done:
                changes = self._verdict(stage, today, last.id, last.origin, last.done.code).changes
                self._findings.stale[run_id] = Earlier(last.id, stage, today, last.origin, changes, last.done)
            return
        for earlier, origin in unfinished.items():
            assert self._previous is not None
            if earlier != run_id:
                changes = self._verdict(stage, today, earlier, origin, self._previous.code).changes
                self._findings.restarted[run_id] = Earlier(earlier, stage, today, origin, changes)

    def findings(self) -> Findings:
        """What was found, once all ids are given."""
        if self._used:
            for stage, history in self._history.items():
                self._findings.salts[stage] = [salt for salt in history if salt not in self._used.get(stage, ())]
            for stage, used in self._used.items():
                plain = [0] if stage in self._plain else []
                self._findings.salts[stage] = list(dict.fromkeys([*plain, *self._findings.salts.get(stage, ()), *used]))
        return self._findings


def _by_second_half(run_ids: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for run_id in run_ids:
        if len(run_id) == identity.LENGTH:
            groups.setdefault(run_id[_HALF:], []).append(run_id)
    return groups


def _may_exist(folder: str) -> bool:
    try:
        return atomic.exists(folder)
    except PermissionError:
        return True
