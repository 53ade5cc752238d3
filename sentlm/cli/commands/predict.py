"""The commands predict and save."""

from pathlib import Path
from typing import Annotated

import typer

from sentlm.cli.options import DataOption, StoreOption, SweepArgument
from sentlm.errors import InputError

TermsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[AXIS=VALUE]...", help="One entry. Also experiment= and seed=.", show_default=False),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Use a model that was trained again even if its score is not the recorded one.")
]


def _terms(words: list[str] | None) -> dict[str, str]:
    from sentlm.report.analysis import systems

    for word in words or []:
        if "=" not in word:
            raise InputError(f"{word!r} names no entry. Write AXIS=VALUE terms, such as encoder=bert.")
    return systems.parse(",".join(words)) if words else {}


def _columns(words: list[str] | None) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for word in words or []:
        role, equals, name = word.partition("=")
        columns.setdefault(role if equals else "text", []).append(name if equals else word)
    return columns


def predict(
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="A sweep, or a folder from `sentlm save`.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, or a .txt file with one text a line.")],
    terms: TermsArgument = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv or .jsonl file to write.", show_default="CSV to standard output")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=NAME", help="Where the text is, as text=body or text=2.", show_default=False),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding.", show_default="detected")] = None,
    force: ForceOption = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Run the code that a saved folder holds.")] = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Label a file's rows with the model of an entry's chosen setting, which is trained again if it was not kept."""
    from sentlm.api.predicting import commands
    from sentlm.cli.show.console import note

    commands.predict(
        sweep,
        file,
        _terms(terms),
        out,
        store=store,
        columns=_columns(column),
        encoding=encoding,
        force=force,
        trust_code=trust_code,
        tell=note,
    )
    if out:
        note(f"Wrote {out}.")


def save(
    sweep: SweepArgument,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")],
    terms: TermsArgument = None,
    force: ForceOption = False,
    store: StoreOption = None,
    data: DataOption = None,
) -> None:
    """Save the model of an entry's chosen setting as a folder that works without the store."""
    from sentlm.api.predicting import commands
    from sentlm.cli.show.console import note

    opener = commands.save(sweep, folder, _terms(terms), store=store, force=force, tell=note)
    note(f"Saved it in {folder}." + (f" It also opens with {opener}." if opener else ""))
