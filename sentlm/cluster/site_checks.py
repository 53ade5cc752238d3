"""What `doctor` checks of the store and the cluster. Each check gives a finding, or raises with the remedy."""

import math
import os
import shutil
import tempfile
from pathlib import Path

from sentlm import atomic
from sentlm.cluster import slurm_commands
from sentlm.cluster.sbatch import Request
from sentlm.cluster.site import Site
from sentlm.errors import InputError
from sentlm.sweep.store import attempts
from sentlm.sweep.store.paths import Store
from sentlm.sweep.store.resources import Resources


def store_works(store: Store) -> str:
    """Do in the store what jobs do there. A store that does not exist yet is not created."""
    folder = next(each for each in (store.root, *store.root.parents) if each.exists())
    probe = Path(atomic.aside(folder / ".doctor"))
    try:
        atomic.create(probe / "file", bytes(1 << 18))
        attempts.link_exclusively("owner", str(probe / "link"))
    except OSError as error:
        raise InputError(
            f"cannot write {store.root}: {error.strerror}. Choose a folder with room that you can write, "
            "on a file system with hard and symbolic links, with --store or SENTLM_STORE."
        ) from None
    finally:
        atomic.remove_tree(probe)
    return f"{store.root} can be written"


def free_bytes(store: Store) -> int:
    return shutil.disk_usage(next(each for each in (store.root, *store.root.parents) if each.exists())).free


def within_limits(site: Site, resources: Resources) -> str:
    minutes, memory = site.max_minutes(resources), site.max_memory_gb(resources)
    partition = resources.partition or "the default partition"
    if (resources.time_minutes or 0) > minutes:
        raise InputError(
            f"time_minutes is {resources.time_minutes}, and the limit of {partition} is {minutes:g}. "
            f"Set `time_minutes: {minutes:g}` or less; jobs save and requeue at the limit."
        )
    if (resources.memory_gb or 0) > memory:
        raise InputError(f"memory_gb is {resources.memory_gb:g}, and a node of {partition} has {memory:g}. Lower it.")
    submitted = site.max_submitted(resources)
    limits = [f"arrays of {site.max_array:,}"]
    if minutes < math.inf:
        limits.append(f"{minutes:g} minutes")
    if submitted < math.inf:
        limits.append(f"{submitted:,.0f} jobs")
    return f"{partition} allows {', '.join(limits)}"


def accepted(store: Store, site: Site, resources: Resources) -> str:
    """Ask sbatch whether it would take such a job. Nothing is submitted."""
    request = Request(name="sentlm-doctor", command=["true"], cwd=os.getcwd(), resources=site.fit(resources))
    request.flags = ["--test-only"]
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "job.sh")
        script.write_text(request.script(store))
        try:
            slurm_commands.call(*request.sbatch(store, script))
        except slurm_commands.SlurmError as error:
            raise InputError(
                f"sbatch refuses it: {error.said}. Compare the profile's account, qos, constraint, cpus and gpus "
                'with `sinfo -o "%P %c %m %G %f"` and `sacctmgr show assoc user=$USER`.'
            ) from None
    return "sbatch accepts it"
