"""Writing to a terminal or a pipe."""

import io
import sys
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from sentlm.cli.show import units


def console(*, stderr: bool = False) -> Console:
    """Plain and unwrapped when piped."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False, width=10_000 if piped else None)


def report_console() -> Console:
    """For a report's tables. Not every login node's locale has ± and rho, so what it lacks is replaced."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return Console(highlight=False)


def warning_console() -> Console:
    """For what is said about a report, on standard error."""
    return Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    console(stderr=True).print(units.printable(text))


def table(*columns: str, left: int = 1) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for place, name in enumerate(columns):
        made.add_column(name, justify="left" if place < left else "right", overflow="fold", no_wrap=place >= left)
    return made


def indented(text: str, style: str = "") -> RenderableType:
    return Padding(Text(units.printable(text), style), (0, 0, 0, 2), expand=False)


def print_json(value: Any) -> None:
    import orjson

    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()
