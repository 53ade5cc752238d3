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
OnlyOption = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="EXPERIMENT", help="Skip the other experiments. May be repeated."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WaitOption = Annotated[bool, typer.Option("--wait", help="On Slurm, stay until the sweep ends, and keep it going.")]
WorkersOption = Annotated[int | None, typer.Option(min=1, help="The most jobs at once.", show_default=False)]
ResultsArgument = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A sweep, or a .zip archive from `sentlm export`.")
]
FileOption = Annotated[
    str | None,
    typer.Option("--file", help="A report file, or the name of a shipped one.", show_default="the sweep's own"),
]
DefaultOption = Annotated[bool, typer.Option("--default", help="Use no report file, even if the sweep names one.")]
