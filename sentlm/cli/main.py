"""The `sentlm` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

from sentlm.cli.commands import (
    compare,
    data,
    doctor,
    edits,
    export,
    fetch,
    one_run,
    plan,
    predict,
    remove,
    report,
    results,
    run,
    sentences,
    status,
)
from sentlm.errors import InputError, explain
from sentlm.utils.redaction import redacted
from sentlm.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    plan.plan,
    run.time,
    run.run,
    status.status,
    run.resume,
    run.cancel,
    one_run.logs,
    one_run.debug,
    edits.recheck,
    edits.accept,
    remove.redo,
    remove.clean,
    doctor.doctor,
    fetch.fetch,
    results.results,
    report.report,
    report.trace,
    compare.compare,
    predict.predict,
    predict.save,
    export.export,
    export.import_,
    data.data,
    sentences.sentences,
):
    app.command(command.__name__.rstrip("_"))(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sentlm {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Large studies of sentence encoders, from one YAML grid to a paper's tables."""


class _Once(logging.Filter):
    """Gives each warning once. `run` plans before and after it downloads, and would give each twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message not in self._said
        self._said.add(message)
        return is_new


def main() -> None:
    gc.set_threshold(200_000)  # a large sweep is many small objects and hardly a cycle
    atexit.register(gc.freeze)  # Python would look through them all once more before it ends
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    handler.addFilter(_Once())
    logging.getLogger("sentlm").addHandler(handler)
    logging.getLogger("sentlm").propagate = False
    try:
        app(prog_name="sentlm")
    except InputError as error:
        print(f"error: {redacted(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        remedy = "A login node may limit it (see `ulimit -v`): use a compute node, as with `srun sentlm ...`."
        print(f"error: sentlm ran out of memory. {remedy}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        print(f"error: {explain(error)}", file=sys.stderr)
        sys.exit(2)
