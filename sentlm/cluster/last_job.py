"""The job that ends a launch: it writes the report, and Slurm mails its name and its exit status to the user."""

import os
import subprocess
import sys
from typing import Literal, TypedDict

from sentlm.cluster import queue, sbatch, slurm_commands
from sentlm.cluster.flags import cluster_of
from sentlm.sweep.store import logs
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.utils import atomic

Outcome = Literal["finished", "incomplete", "out-of-budget", "stopped"]
"""Every run is done; all are, but those that failed or are blocked; the budget is spent; the launch cannot go on."""


class Note(TypedDict):
    """What a last job leaves once it has done its work."""

    report: str | None
    """The report's folder, if one was asked for."""
    written: bool


def report_folder(manifest: Manifest) -> str | None:
    asked = manifest.profile.report
    if not asked or manifest.trial:
        return None
    folder = os.path.join("sentlm-report", manifest.sweep) if asked is True else os.path.expanduser(asked)
    return os.path.join(manifest.cwd, folder)


def mail_flags(manifest: Manifest) -> list[str]:
    address = manifest.profile.mail
    if not address:
        return []
    return ["--mail-type=END,FAIL"] if address is True else ["--mail-type=END,FAIL", f"--mail-user={address}"]


def is_wanted(manifest: Manifest, outcome: Outcome) -> bool:
    return bool(mail_flags(manifest) or (report_folder(manifest) and outcome != "stopped"))


def note_of(store: Store, sweep: str, job: str) -> Note | None:
    return atomic.read_json(store.chain(sweep) / f"last-{job}.json")


def run(store: Store, manifest: Manifest, job: str, outcome: str) -> int:
    """The exit status is 0 only if every run is done and the report, if any, is written."""
    folder = report_folder(manifest) if outcome != "stopped" else None
    written = False
    if folder:
        # The installed sentlm, since the frozen copy has no templates and no shipped report files.
        command = [sys.executable, "-m", "sentlm", "report", "--store", str(store.root), "--out", folder]
        written = subprocess.run([*command, "--", manifest.source], stdin=subprocess.DEVNULL).returncode == 0
    if not folder or outcome == "out-of-budget":
        logs.say(f"sentlm: the launch has ended: {outcome}")
    atomic.write_json(store.chain(manifest.sweep) / f"last-{job}.json", Note(report=folder, written=written))
    with slurm_commands.on_cluster(cluster_of(manifest.profile)):
        _cancel_idle_watchdog(store, manifest.sweep)
    return 0 if outcome == "finished" and (written or not folder) else 1


def _cancel_idle_watchdog(store: Store, sweep: str) -> None:
    """Unless a newer launch has jobs by now."""
    prefix, watchdog = sbatch.prefix(store, sweep), sbatch.watchdog_name(store, sweep)
    try:
        mine = queue.of_users(())
    except slurm_commands.SlurmError:
        return
    if not any(job.name.startswith(prefix) and not job.started for job in mine):
        for job in mine:
            if job.name == watchdog:
                slurm_commands.try_call("scancel", "--state=PENDING", job.id)
