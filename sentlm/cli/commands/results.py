"""The command results."""

import sys
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sentlm.cli.options import DataOption, StoreOption, SweepArgument

if TYPE_CHECKING:
    from sentlm.report.results.by_name import ResultRow


class Format(StrEnum):
    csv = "csv"
    json = "json"


def _print_csv(rows: "Iterable[ResultRow]") -> None:
    """The heading needs every row's names, so the rows wait in a compact form until all are read."""
    import csv
    import json

    import orjson

    from sentlm.report.escape import csv_cell
    from sentlm.report.results.packed_lines import PackedLines

    waiting = PackedLines()
    param_names: dict[str, object] = {}
    metric_names: dict[str, object] = {}
    for row in rows:
        metrics = row.metric_columns
        param_names.update(row.params)
        metric_names.update(metrics)
        waiting.append(orjson.dumps([row.id, row.experiment, row.params, metrics]))
    uses = Counter(["id", "experiment", *param_names, *metric_names])
    headings = [f"params.{name}" if uses[name] > 1 else name for name in param_names]
    headings += [f"metrics.{name}" if uses[name] > 1 else name for name in metric_names]
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerow(["id", "experiment", *map(csv_cell, headings)])
    for run_id, experiment, params, metrics in map(orjson.loads, waiting):
        values = [experiment, *map(params.get, param_names), *map(metrics.get, metric_names)]
        cells = (json.dumps(value) if isinstance(value, list | dict | bool) else csv_cell(value) for value in values)
        writer.writerow([run_id, *cells])


def _print_json(rows: "Iterable[ResultRow]") -> None:
    import orjson

    write = sys.stdout.buffer.write
    write(b"[")
    for number, row in enumerate(rows):
        record = {"id": row.id, "experiment": row.experiment, "params": row.params, "metrics": row.metrics}
        write(b"," * bool(number) + orjson.dumps(record))
    write(b"]\n")
    sys.stdout.flush()


def results(
    sweep: SweepArgument,
    format: Annotated[Format, typer.Option(help="The form of the rows.")] = Format.csv,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Print one row for each finished run of the experiments, from the store or an archive."""
    from sentlm.cli.show.console import note
    from sentlm.report.results.by_name import ResultRows

    listing = ResultRows(sweep, store)
    (_print_csv if format is Format.csv else _print_json)(listing)
    for path in listing.damaged:
        note(f"warning: {path} is damaged and left out. `sentlm resume` redoes it.")
    for warning in listing.warnings:
        note(f"warning: {warning}")
