"""The store: the folder that holds all state. This class owns every path in it."""

import glob
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sentlm.errors import InputError
from sentlm.utils import atomic

FORMAT = 2
"""Of the store as a whole. It rises when an earlier release could misread what this one writes."""
DEFAULT_FOLDER = "sentlm-store"
OUTBOX_SUFFIX = ".outbox"
PROGRAM_CHECKPOINTS = "program"


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]


class Store:
    """Paths that are needed once a run are plain strings, since building a `Path` costs more than using it."""

    def __init__(self, root: atomic.StrPath | None = None) -> None:
        self.root = Path(os.path.expanduser(root or os.environ.get("SENTLM_STORE") or DEFAULT_FOLDER)).resolve()
        self.results = f"{self.root}/results"
        self.attempts = f"{self.root}/attempts"
        self.artifacts = self.root / "artifacts"
        self.scratch = self.root / "scratch"
        self.sweeps = self.root / "sweeps"
        self.codes = self.root / "code"
        self.winners = self.root / "winners"
        self.logs = self.root / "logs"
        self.set_aside = self.root / "set-aside"
        atomic.share_below(self.root)
        self._marker = self.root / "store.json"
        found = atomic.read_json(self._marker)
        self.format = found.get("format") if isinstance(found, dict) else FORMAT
        if self.format not in range(1, FORMAT + 1):
            raise InputError(
                f"the store {self.root} has format {self.format}, and this sentlm reads up to {FORMAT}. "
                "Upgrade sentlm, or choose another store with --store."
            )

    def create(self) -> None:
        """Make the store if it is not there."""
        with self._writing():
            if not atomic.exists(self._marker):
                atomic.create_json(self._marker, {"format": FORMAT})
            atomic.make_folder(self.logs)  # Slurm makes no folder for a job's log

    def raise_format(self) -> None:
        """Give the store today's format, at which every earlier release refuses it. No other file changes."""
        with self._writing():
            atomic.write_json(self._marker, {"format": FORMAT})
        self.format = FORMAT

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot write the store {self.root}: {error.strerror}. "
                "Choose a folder that you can write, with --store or SENTLM_STORE."
            ) from None

    def probe_room(self) -> None:
        """Raise OSError if the store has no room. Only a write shows a quota."""
        path = f"{self.root}/room.{os.getpid()}.tmp"
        atomic.write(path, bytes(1 << 18))
        atomic.remove(path)

    def has_room(self) -> bool:
        try:
            self.probe_room()
        except OSError as error:
            return not atomic.is_disk_full(error)
        return True

    def result(self, run_id: str) -> str:
        return f"{self.results}/{run_id[:2]}/{run_id}.json"

    def predictions(self, run_id: str) -> str:
        """What a run predicted for each test example. Its result holds the file's digest."""
        return f"{self.root}/predictions/{run_id[:2]}/{run_id}.bin"

    def tracking(self, run_id: str) -> Path:
        """Where a run's trackers write. It outlives the run."""
        return self.root / "tracking" / run_id

    def index(self, sweep: str) -> Path:
        """What is known of a sweep's results without opening them. It may be deleted."""
        return self.root / "index" / sweep

    def attempt(self, run_id: str, number: int) -> str:
        return f"{self.attempts}/{run_id[0]}/{run_id}.{number}"

    def scratch_of(self, run_id: str) -> str:
        return f"{self.scratch}/{run_id}"

    def artifact(self, run_id: str) -> Path:
        return self.artifacts / run_id

    def checkpoints(self, run_id: str, attempt: int) -> Path:
        return self.scratch / run_id / f"{attempt}.checkpoints"

    def program_checkpoints(self, run_id: str) -> Path:
        """The `{checkpoints}` of a command, which all its attempts share."""
        return self.scratch / run_id / PROGRAM_CHECKPOINTS

    def staging(self, run_id: str, attempt: int) -> Path:
        """Where an attempt writes its artifact before it is published."""
        return self.scratch / run_id / f"{attempt}.artifact"

    def outbox(self, run_id: str, attempt: int) -> Path:
        """Where a finished attempt gathers all its files, to publish them from."""
        return self.scratch / run_id / f"{attempt}{OUTBOX_SUFFIX}"

    def progress(self, run_id: str) -> str:
        return f"{self.scratch_of(run_id)}/progress.json"

    def exchange(self, run_id: str, attempt: int) -> Path:
        """Where the ranks of an attempt find their assignment and leave their answers."""
        return self.scratch / run_id / f"{attempt}.ranks"

    def log(self, job: str) -> Path:
        return self.logs / f"{job}.log"

    def logs_of(self, job: str) -> list[Path]:
        """A job's log, then those of its further workers."""
        return [self.log(job), *sorted(self.logs.glob(f"{glob.escape(job)}.*.log"))]

    def code(self, fingerprint: str) -> Path:
        return self.codes / fingerprint

    def revision(self, digest: str) -> Path:
        """The digest of each part of one revision of the user's code."""
        return self.root / "revisions" / f"{digest}.json"

    def salted(self, stage: str) -> Path:
        """Says that some runs of a built-in stage have a salt of their own."""
        return self.root / "revisions" / f"{_hashed(stage)}.salted"

    def reads(self, digest: str) -> Path:
        """The list of what some runs have read."""
        return self.root / "reads" / f"{digest}.json"

    def packages(self, digest: str) -> Path:
        """The list of the packages of one Python."""
        return self.root / "packages" / f"{digest}.json"

    def accepted(self, stage: str) -> Path:
        """The edits that were accepted for a stage's results."""
        return self.root / "accepted" / _hashed(stage)

    def journal(self, run_id: str) -> str:
        """Where all the attempts of an unfinished run note what they read."""
        return f"{self.scratch_of(run_id)}/reads"

    def pin(self, key: str) -> Path:
        return self.root / "pins" / f"{_hashed(key)}.json"

    def cache(self, key: str) -> Path:
        return self.root / "cache" / f"{_hashed(key)}.json"

    def winner(self, key: str) -> Path:
        return self.winners / f"{_hashed(key)}.json"

    def launches(self, sweep: str) -> Path:
        return self.sweeps / sweep / "launches"

    def manifest(self, sweep: str, launch: int) -> Path:
        return self.launches(sweep) / f"{launch}.json"

    def closed(self, sweep: str, launch: int) -> Path:
        """Says that nothing more is submitted for a launch, and why."""
        return self.launches(sweep) / f"{launch}.closed"

    def outcomes(self, sweep: str, launch: int) -> Path:
        """The record of where a launch's work succeeds and where it fails."""
        return self.sweeps / sweep / "outcomes" / str(launch)

    def queues(self, sweep: str) -> Path:
        return self.sweeps / sweep / "queues"

    def spent(self, sweep: str) -> Path:
        """What each of a sweep's jobs has spent."""
        return self.sweeps / sweep / "spent"

    def budget(self, sweep: str) -> Path:
        return self.sweeps / sweep / "budget.json"

    def notice(self, sweep: str) -> Path:
        """Why the last unattended submission failed."""
        return self.sweeps / sweep / "notice.json"

    def followers(self, sweep: str) -> Path:
        """What the followers of a sweep note for each other and for `status`."""
        return self.sweeps / sweep / "followers"

    def leases(self, sweep: str) -> Path:
        return self.sweeps / sweep / "leases"

    def batches(self, sweep: str) -> Path:
        return self.sweeps / sweep / "batches"

    def batch(self, sweep: str, number: int) -> Path:
        """The folder of one job array or local worker: what it serves, its marks and its scripts."""
        return self.batches(sweep) / str(number)
