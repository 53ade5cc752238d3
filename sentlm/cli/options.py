"""The arguments that commands share. Every command takes --store and --data."""

from pathlib import Path
from typing import Annotated

import typer

SweepArgument = Annotated[str, typer.Argument(metavar="SWEEP", help="A sweep file, or the name of a shipped one.")]
OverridesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the sweep file.", show_default=False)
]
StoreOption = Annotated[
    Path | None,
    typer.Option("--store", envvar="SENTLM_STORE", help="The store's folder.", show_default="./sentlm-store"),
]
DataOption = Annotated[
    Path | None,
    typer.Option("--data", envvar="SENTLM_DATA", help="One sub-folder a dataset.", show_default="data/ in the store"),
]
SelectorArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID|AXIS=VALUE]...", help="Also experiment=, stage= and state=.", show_default=False),
]
ClusterOption = Annotated[
    str | None, typer.Option("--cluster", metavar="PROFILE", help="A profile file, or the name of a shipped one.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
