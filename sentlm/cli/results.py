"""The command results."""

import sys
from collections import Counter
from enum import StrEnum
from typing import Annotated, Any

import typer

from sentlm.cli.options import DataOption, StoreOption, SweepArgument


class Format(StrEnum):
    csv = "csv"
    json = "json"


def results(
    sweep: SweepArgument,
    format: Annotated[Format, typer.Option(help="The form of the rows.")] = Format.csv,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Print one row for each finished run of the experiments."""
    import csv
    import json

    from sentlm.cli.console import note, print_json
    from sentlm.report.escape import csv_cell
    from sentlm.sweep import launches
    from sentlm.sweep import results as stored
    from sentlm.sweep.store import Store

    opened = Store(store)
    manifest = launches.latest(opened, sweep)
    rows: list[dict[str, Any]] = []
    for block in manifest.experiments:
        cells = {run_id: cell for cell, run_id in reversed(list(enumerate(block.ids)))}
        for run_id, result in stored.scan(opened, dict.fromkeys(block.ids)):
            if result is None:
                note(f"warning: {opened.result(run_id)} is damaged and left out. `sentlm resume` redoes it.")
                continue
            params = block.params_of(cells[run_id])
            rows.append({"id": run_id, "experiment": block.experiment, "params": params, "metrics": result["metrics"]})
    if format is Format.json:
        print_json(rows)
        return
    columns = [(part, name) for part in ("params", "metrics") for name in {n: 0 for row in rows for n in row[part]}]
    uses = Counter(["id", "experiment", *(name for _, name in columns)])
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerow(["id", "experiment", *(csv_cell(f"{p}.{name}" if uses[name] > 1 else name) for p, name in columns)])
    for row in rows:
        values = (row["experiment"], *(row[part].get(name) for part, name in columns))
        cells_out = (json.dumps(each) if isinstance(each, list | dict | bool) else csv_cell(each) for each in values)
        writer.writerow([row["id"], *cells_out])
