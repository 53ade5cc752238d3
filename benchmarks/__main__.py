"""Runs every benchmark, or those named, one after the other, and prints a Markdown table. Keep the machine idle."""

import json
import subprocess
import sys

from benchmarks.measure import HERE

names = sys.argv[1:] or sorted({path.stem for path in HERE.glob("[a-z]*.py")} - {"measure"})
broken = []
print("| Benchmark | Measure | Result | Target | Met |\n|---|---|---|---|---|")
for name in names:
    with subprocess.Popen([sys.executable, "-m", f"benchmarks.{name}"], stdout=subprocess.PIPE, text=True) as process:
        for line in (json.loads(line) for line in process.stdout if line.startswith("{")):
            met = {True: "yes", False: "**no**", None: ""}[line["met"]]
            print(
                f"| {name} | {line['name']} | {line['value']} {line['unit']} | {line['target'] or ''} | {met} |",
                flush=True,
            )
    if process.returncode:
        broken.append(name)
sys.exit(f"These did not run to their end: {', '.join(broken)}" if broken else 0)
