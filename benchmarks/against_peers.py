"""sentlm beside exca, Snakemake and Hydra, which are installed in .venv-peers at the versions in peers/.

Method: the same grid (encoders x 10 layers x 5 rates x 4 seeds) and a run that does nothing, on two cores. Each figure
is the CPU time of a whole command's process tree, start-up included, divided by its runs. Planning is measured at
50,000 runs, but Hydra's at 1,000. For running, modes that start a Python process a run get 200 runs, Snakemake 1,000,
and the modes that stay in one process 10,000, so that start-up weighs little on any of them. sentlm and exca's MapInfra
get 50,000.
"""

import shutil
import subprocess
import sys
from importlib.metadata import version

from benchmarks.measure import HERE, folder, least, report, timed

VENV = HERE.parent / ".venv-peers"
PYTHON = VENV / "bin" / "python"
RATES = "1e-5,2e-5,3e-5,4e-5,5e-5"


def install():
    if not (VENV / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-r", HERE / "peers" / "requirements.txt"], check=True)
        (VENV / "installed").touch()


def peer(runs, *arguments, env=None, writes=False):
    """CPU milliseconds a run."""
    with folder() as here:
        shutil.copytree(HERE / "peers", here.path, dirs_exist_ok=True)
        cost = timed([PYTHON, *arguments], here.path, env={"PATH": f"{VENV / 'bin'}:/usr/bin:/bin"} | (env or {}))
        written = [*here.path.glob("out/*/*.json"), *here.path.glob("multirun/**/result.json")]
        assert len(written) == runs * writes
    return cost.cpu / runs * 1000


def exca(mode, runs):
    return peer(runs, "with_exca.py", mode, runs)


def snakemake(runs, kind, *flags, writes=False):
    fastest = ("--cores", 2, "--scheduler", "greedy", "--quiet", "all", "--drop-metadata")
    return peer(runs, "-m", "snakemake", *fastest, *flags, "--config", f"runs={runs}", f"kind={kind}", writes=writes)


def hydra(runs, *flags, **more):
    grid = (f"encoder=range({runs // 200})", "layer=range(10)", f"lr={RATES}", "seed=range(4)")
    return peer(runs, "with_hydra.py", "--multirun", *grid, *flags, **more)


def main():
    install()
    with folder() as here:
        here.grid(50_000)
        our_plan = least(lambda: here.sentlm("plan", "sweep")).cpu / 50
        our_run = here.sentlm("run", "sweep", "--workers", 2).cpu / 50
    plans = {
        "exca": exca("plan", 50_000),
        "Snakemake": snakemake(50_000, "shell", "--dry-run"),
        "Hydra, at 1,000": hydra(1000, env={"PLAN_ONLY": "1"}),
    }
    for name, cost in {f"sentlm {version('sentlm')}": our_plan, **plans}.items():
        report(f"planning: {name}", cost, "CPU ms a run")
    report("planning, against the fastest peer", min(plans.values()) / our_plan, "times as fast", ">= 30")

    report("running: sentlm", our_run, "CPU ms a run")
    submitit = ("hydra/launcher=submitit_local", "hydra.sweeper.max_batch_size=10")
    for name, measure, target in (
        ("exca TaskInfra, a submitit job a run", lambda: exca("processes", 200), ">= 100"),
        ("Hydra, a submitit job a run", lambda: hydra(200, *submitit, writes=True), ">= 100"),
        ("Snakemake, a bare Python a run", lambda: snakemake(1000, "python", writes=True), ">= 100"),
        ("Snakemake, a shell's echo a run", lambda: snakemake(1000, "shell", writes=True), ">= 100"),
        ("exca TaskInfra, in one process", lambda: exca("inline", 10_000), None),
        ("exca MapInfra, which keeps no status for a run", lambda: exca("map", 50_000), None),
    ):
        report(f"running: {name}", cost := measure(), "CPU ms a run")
        report(f"running, against {name}", cost / our_run, "times as fast", target)


if __name__ == "__main__":
    main()
