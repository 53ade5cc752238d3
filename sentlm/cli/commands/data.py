"""`sentlm data`: what was read from each dataset."""

import json
from typing import Annotated, Any

import typer

from sentlm.cli.options import DataOption, JsonOption, StoreOption
from sentlm.utils.wording import some

NamesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SWEEP | DATASET",
        help="Datasets by name, or a sweep (with any KEY=VALUE) for the datasets that it names.",
        show_default="all built-in datasets",
    ),
]


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from sentlm.api.dataset_summaries import FIGURES

    table = Table("dataset", "task", "", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in ("train", "dev", "test", "max", "mean"):
        table.add_column(title, justify="right")
    table.add_column("read as")
    for row in rows:
        if row["missing"]:
            dashes = ["-"] * len(FIGURES)
            table.add_row(row["name"], row["task"], "here", *dashes, "missing")
        else:
            figures = [*(f"{row[key]:,}" for key in FIGURES[:-1]), f"{row['mean_sentences']:.1f}"]
            drawn = [f"{'/'.join(row['drawn'])} drawn"] if row["drawn"] else []
            table.add_row(row["name"], row["task"], "here", *figures, ", ".join([*row["layouts"], *drawn]))
        if row["paper"]:
            table.add_row("", "", "paper", *(f"{row['paper'][key]:,}" for key in FIGURES), style="dim")
    Console(width=200, markup=False, emoji=False, highlight=False).print(table)


def _print_labels(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        if classes := [f"{name} ({count:,})" for name, count in row.get("class_counts", {}).items()]:
            typer.echo(f"{row['name']} has {len(classes):,} classes, with their counts in train: {some(classes, 24)}")
        if each := row.get("labels_each"):
            counts = f"{each['mean']:.2f} labels on average and {each['most']:,} at most"
            typer.echo(f"{row['name']} gives a training example {counts}. Examples with none: {each['with_none']:,}")
        if scores := row.get("scores"):
            spread = "from {lowest:g} to {highest:g}, with mean {mean:.4g} and standard deviation {deviation:.4g}"
            typer.echo(f"{row['name']} has scores in train {spread.format(**scores)}")


def data(
    names: NamesArgument = None, as_json: JsonOption = False, store: StoreOption = None, data: DataOption = None
) -> None:
    """Show the size of datasets beside the paper's, and what was left out of them."""
    from sentlm.api.dataset_summaries import describe

    rows = describe(names or [], store, data)
    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        _print_table(rows)
        _print_labels(rows)
    else:
        typer.echo("This sweep names no dataset, other than corpora of text.", err=True)
    for row in rows:
        if row["missing"]:
            typer.echo(f"missing: {row['missing']}", err=True)
        for warning in row["warnings"]:
            typer.echo(f"warning: {row['name']} {warning}", err=True)
