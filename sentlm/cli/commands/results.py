"""The command results."""

import sys
from collections import Counter
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import DataOption, StoreOption, SweepArgument

if TYPE_CHECKING:
    from sentlm.report.results.by_name import ResultRow


class Format(StrEnum):
    csv = "csv"
    json = "json"


def _print_csv(rows: "list[ResultRow]") -> None:
    import csv
    import json

    from sentlm.report.escape import csv_cell

    parts = {"params": [row.params for row in rows], "metrics": [row.metric_columns for row in rows]}
    columns = [(part, name) for part, found in parts.items() for name in {name: 0 for each in found for name in each}]
    uses = Counter(["id", "experiment", *(name for _, name in columns)])
    heads = [f"{part}.{name}" if uses[name] > 1 else name for part, name in columns]
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerow(["id", "experiment", *map(csv_cell, heads)])
    for number, row in enumerate(rows):
        values = (row.experiment, *(parts[part][number].get(name) for part, name in columns))
        cells = (json.dumps(each) if isinstance(each, list | dict | bool) else csv_cell(each) for each in values)
        writer.writerow([row.id, *cells])


def results(
    sweep: SweepArgument,
    format: Annotated[Format, typer.Option(help="The form of the rows.")] = Format.csv,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Print one row for each finished run of the experiments, from the store or an archive."""
    from sentlm.cli.show.console import note, print_json
    from sentlm.report.results.by_name import result_rows

    found = result_rows(sweep, store)
    for path in found.damaged:
        note(f"warning: {path} is damaged and left out. `sentlm resume` redoes it.")
    if format is Format.csv:
        _print_csv(found.rows)
        return
    print_json(
        [
            {"id": row.id, "experiment": row.experiment, "params": row.params, "metrics": row.metrics}
            for row in found.rows
        ]
    )
