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

    params = [row.params for row in rows]
    metrics = [row.metric_columns for row in rows]
    param_names = list(dict.fromkeys(name for of_row in params for name in of_row))
    metric_names = list(dict.fromkeys(name for of_row in metrics for name in of_row))
    uses = Counter(["id", "experiment", *param_names, *metric_names])
    headings = [f"params.{name}" if uses[name] > 1 else name for name in param_names]
    headings += [f"metrics.{name}" if uses[name] > 1 else name for name in metric_names]
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerow(["id", "experiment", *map(csv_cell, headings)])
    for row, own_params, own_metrics in zip(rows, params, metrics, strict=True):
        values = [row.experiment, *map(own_params.get, param_names), *map(own_metrics.get, metric_names)]
        cells = (json.dumps(value) if isinstance(value, list | dict | bool) else csv_cell(value) for value in values)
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

    listing = result_rows(sweep, store)
    for path in listing.damaged:
        note(f"warning: {path} is damaged and left out. `sentlm resume` redoes it.")
    if format is Format.csv:
        _print_csv(listing.rows)
        return
    print_json(
        [
            {"id": row.id, "experiment": row.experiment, "params": row.params, "metrics": row.metrics}
            for row in listing.rows
        ]
    )
