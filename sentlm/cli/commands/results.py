"""The command results."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import DataOption, StoreOption, SweepArgument

if TYPE_CHECKING:
    from sentlm.sweep.store.manifest import Manifest
    from sentlm.sweep.store.results import Result

    Finished = Callable[[Iterable[str]], Iterator[tuple[str, Result]]]


class Format(StrEnum):
    csv = "csv"
    json = "json"


def _opened(sweep: str, folder: Path | None) -> "tuple[Manifest, Finished]":
    """A sweep in the store or an archive, and a way to read those of some runs that have finished."""
    from sentlm.cli.show.console import note
    from sentlm.sweep.store import launches
    from sentlm.sweep.store import results as stored
    from sentlm.sweep.store.paths import Store

    if sweep.lower().endswith(".zip"):
        from sentlm.report.results import archive

        source = archive.read(Path(sweep).expanduser())
        return source.manifest, lambda run_ids: ((each, found) for each in run_ids if (found := source.read(each)))
    store = Store(folder)

    def finished(run_ids: Iterable[str]) -> "Iterator[tuple[str, Result]]":
        for run_id, result in stored.scan(store, run_ids):
            if result is None:
                note(f"warning: {store.result(run_id)} is damaged and left out. `sentlm resume` redoes it.")
            else:
                yield run_id, result

    return launches.latest(store, sweep), finished


def results(
    sweep: SweepArgument,
    format: Annotated[Format, typer.Option(help="The form of the rows.")] = Format.csv,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Print one row for each finished run of the experiments, from the store or an archive."""
    import csv
    import json

    from sentlm.cli.show.console import print_json
    from sentlm.report.escape import csv_cell

    manifest, finished = _opened(sweep, store)
    rows: list[dict[str, Any]] = []
    for block in manifest.experiments:
        cells = {run_id: cell for cell, run_id in reversed(list(enumerate(block.ids)))}
        for run_id, result in finished(dict.fromkeys(block.ids)):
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
