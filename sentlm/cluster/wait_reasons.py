"""What the reason that Slurm gives for a waiting job means, and what to do about it."""

import re

from sentlm.cluster.queue import Job

_FAILED_LAUNCH = re.compile(r"requeued.held|requeued.in.held.state|JobHoldMaxRequeue")
_PASSING = {
    "Priority": "other jobs are ahead",
    "Resources": "waiting for free nodes",
    "BeginTime": "requeued, starting soon",
    "None": "just submitted",
    "JobHeldUser": "held; `scontrol release` frees them",
    "JobHeldAdmin": "held by an administrator",
    "PartitionDown": "the partition is down",
}
_LASTING = [
    (r"QOSMinGRES", "the QOS demands more GPUs: set `gpus`, or another `qos`"),
    (r"QOSMin.*", "the QOS demands a larger job: raise `cpus`, `memory_gb` or `nodes`, or set another `qos`"),
    (r"PartitionTimeLimit", "time_minutes is above the partition's limit"),
    (r"\w+Max(WallDuration|\w+Minutes)PerJob\w*", "the job is longer than the site allows: lower `time_minutes`"),
    (r"\w+MaxCpuPer(Job|Node)\w*", "the job has more CPUs than the site allows: lower `cpus`"),
    (r"\w+MaxMem\w*Per(Job|Node)|MaxMemPerLimit", "the job has more memory than the site allows: lower `memory_gb`"),
    (r"\w+MaxGRESPer(Job|Node)", "the job has more GPUs than the site allows: lower `gpus`"),
    (r"\w+MaxNodePerJobLimit|PartitionNodeLimit", "the site does not allow this number of `nodes`"),
    (r"(QOS|Assoc)Max\w+Per(Job|Node)", "the job is larger than the site allows: ask for less"),
    (r"Invalid(Account|QOS)|(Account|QOS)NotAllowed|Job's.(account|QOS).not.*", "set another `account` or `qos`"),
    (r"BadConstraints|PartitionConfig", "no node of the partition can run such a job: check `constraint` and sizes"),
]


def failed_to_launch(job: Job) -> bool:
    """Slurm holds such a job for ever, as after a failed prolog or a restart of the controller."""
    return not job.started and (
        job.state in ("REQUEUE_HOLD", "SPECIAL_EXIT") or bool(_FAILED_LAUNCH.search(job.reason))
    )


def _remedy(job: Job) -> str | None:
    return next((remedy for pattern, remedy in _LASTING if re.fullmatch(pattern, job.reason)), None)


def never_starts(job: Job) -> bool:
    """Whether the job breaks a rule of the site. With several partitions, the reason may hold for only one of them."""
    return not job.started and "," not in job.partition and _remedy(job) is not None


def explained(job: Job) -> str:
    """Slurm's reason, with its meaning where that is known."""
    meaning = _PASSING.get(job.reason) or _remedy(job)
    if failed_to_launch(job):
        meaning = "it could not be launched, and sentlm's next step replaces it"
    return f"{job.reason}: {meaning}" if meaning else job.reason
