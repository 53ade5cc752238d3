"""What sentlm itself costs for each run of a command.

Method: `run` on two local workers, as CPU time of the process tree, for a shell script that only writes its score.
A sweep of one run is subtracted, and so is what the script costs when it is started as often without sentlm.
A run with a file of a fixed name makes a link for each file in and around the project, of which there are 50 here.
"""

import resource
import subprocess

from benchmarks.measure import Folder, folder, report

RUNS = 1000
NEIGHBOURS = 50
SCRIPT = """line='{"dev_f1": 1}'; echo "$line"; echo "$line" > "$1"\n"""
KINDS = {
    "a JSON file": {"command": ["sh", "score.sh", "{metrics}", "{i}"]},
    "options, env, a pattern and progress": {
        "command": ["sh", "score.sh", "{progress}"],
        "options": {"--i": "{i}", "--fast": True},
        "env": {"RUN": "{id}"},
        "metrics_pattern": {"dev_f1": r": (\d)"},
    },
    "a file of a fixed name": {"command": ["sh", "score.sh", "results.json", "{i}"], "metrics_file": "results.json"},
}


def sweep_seconds(experiment, runs):
    with folder() as top:
        (project := top.path / "home" / "code" / "project").mkdir(parents=True)
        here = Folder(project)
        for number in range(NEIGHBOURS):
            (project / f"{number}.txt").touch()
        (here.path / "score.sh").write_text(SCRIPT)
        here.write("sweep.yaml", {"experiments": {"e": experiment | {"grid": {"i": {"range": [0, runs]}}}}})
        seconds = here.sentlm("run", "sweep", "--workers", 2).cpu
        assert len(here.records()) == runs
        return seconds


def script_seconds(runs):
    with folder() as here:
        (here.path / "score.sh").write_text(SCRIPT)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for _ in range(runs):
            subprocess.run(["sh", "score.sh", "out.json"], cwd=here.path, stdout=subprocess.DEVNULL, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    of_script = script_seconds(RUNS)
    for kind, experiment in KINDS.items():
        seconds = sweep_seconds(experiment, RUNS + 1) - sweep_seconds(experiment, 1) - of_script
        report(f"overhead of a command's run, with {kind}", seconds / RUNS * 1000, "CPU ms", "<= 15")


if __name__ == "__main__":
    main()
