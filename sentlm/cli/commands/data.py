"""`sentlm data`: each dataset's size beside the paper's Table 3, and whatever a user should know before training."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sentlm.cli.options import DataOption, JsonOption, StoreOption

if TYPE_CHECKING:
    from sentlm.sweep.catalogue import Catalogue

_SIZES = ("train", "dev", "test")
_FIGURES = (*_SIZES, "max_sentences", "mean_sentences")

NamesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SWEEP | DATASET",
        help="Datasets by name, or a sweep (with any KEY=VALUE) for the datasets that it names.",
        show_default="all built-in datasets",
    ),
]


def _words(value: Any) -> Iterator[str]:
    """Every text in a sweep's experiments. A task such as `corpus/SP/nips` names a dataset by its end."""
    if isinstance(value, str):
        yield value.rpartition("/")[2] if value.startswith("corpus/") else value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _words(each)


def _chosen(arguments: list[str], store: Path | None, data: Path | None) -> "tuple[Catalogue, list[str]]":
    from sentlm import shipped
    from sentlm.api.planning import data_folder, open_sweep
    from sentlm.data.datasets.known import KNOWN
    from sentlm.errors import InputError, unknown
    from sentlm.stages.inputs.datasets import dataset_names
    from sentlm.sweep.catalogue import Catalogue
    from sentlm.sweep.store.paths import Store

    overrides = [each for each in arguments if "=" in each]
    names = [each for each in arguments if "=" not in each]
    if not overrides and (not names or names[0] in KNOWN):
        opened = Store(store)
        return Catalogue(store=opened, base=Path.cwd(), data=data_folder(opened.root, data)), names or list(KNOWN)
    try:
        shipped.find("sweeps", names[0] if names else "")
    except InputError as error:
        if not names or names[0] in KNOWN:
            raise InputError(f"an override needs a sweep: sentlm data paper {' '.join([*overrides, *names])}") from None
        if Path(names[0]).suffix or "/" in names[0]:
            raise error from None
        raise unknown("dataset or sweep", names[0], dict.fromkeys([*KNOWN, *shipped.names("sweeps")])) from None
    sweep, catalogue = open_sweep(names[0], overrides, store, data)
    used = {*_words(sweep.definition["experiments"]), *catalogue.datasets}
    return catalogue, names[1:] or [name for name in dataset_names(catalogue) if name in used]


def _warnings(summary: dict[str, Any], paper: dict[str, int] | None) -> Iterator[str]:
    if paper and any(summary[split] != paper[split] for split in _SIZES):
        here, there = (" / ".join(f"{sizes[split]:,}" for split in _SIZES) for sizes in (summary, paper))
        yield f"has {here} examples, and the paper {there}: scores will not compare exactly."
    for pair, count in summary["overlap"].items():
        later, _, earlier = pair.partition(" in ")
        yield f"has {count:,} of its {summary[later]:,} {later} examples in {earlier} too."


def _describe(catalogue: "Catalogue", name: str) -> dict[str, Any]:
    from sentlm.data.datasets.known import KNOWN
    from sentlm.stages.inputs.datasets import dataset_base, dataset_input, dataset_summary, dataset_task

    known = KNOWN.get(dataset_base(catalogue, name))
    paper = dict(zip(_FIGURES, known.paper, strict=True)) if known and known.paper else None
    summary = dataset_summary(catalogue, name)
    return {
        "name": name,
        "task": dataset_task(catalogue, name),
        **(summary or {}),
        "paper": paper,
        "missing": dataset_input(catalogue, name).missing,
        "warnings": list(_warnings(summary, paper)) if summary else [],
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table("dataset", "task", "", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in (*_SIZES, "max", "mean"):
        table.add_column(title, justify="right")
    table.add_column("read as")
    for row in rows:
        if row["missing"]:
            table.add_row(row["name"], row["task"], "here", *"-" * len(_FIGURES), "missing")
        else:
            figures = [*(f"{row[key]:,}" for key in _FIGURES[:-1]), f"{row['mean_sentences']:.1f}"]
            drawn = [f"{'/'.join(row['drawn'])} drawn"] if row["drawn"] else []
            table.add_row(row["name"], row["task"], "here", *figures, ", ".join([*row["layouts"], *drawn]))
        if row["paper"]:
            table.add_row("", "", "paper", *(f"{row['paper'][key]:,}" for key in _FIGURES), style="dim")
    Console(width=200, markup=False, emoji=False, highlight=False).print(table)


def data(
    names: NamesArgument = None, as_json: JsonOption = False, store: StoreOption = None, data: DataOption = None
) -> None:
    """Show the size of datasets beside the paper's, and warn of other counts and of overlap between splits."""
    catalogue, chosen = _chosen(names or [], store, data)
    rows = [_describe(catalogue, name) for name in dict.fromkeys(chosen)]
    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        _print_table(rows)
    else:
        typer.echo("This sweep names no dataset for ordering, labelling or NLI.", err=True)
    for row in rows:
        if row["missing"]:
            typer.echo(f"missing: {row['missing']}", err=True)
        for warning in row["warnings"]:
            typer.echo(f"warning: {row['name']} {warning}", err=True)
