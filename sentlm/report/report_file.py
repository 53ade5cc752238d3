"""The report file: its sections, the kind of exhibit that each one gives, and how it is loaded."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sentlm.config import document
from sentlm.config.document import Key, Places
from sentlm.config.schema import validate
from sentlm.report import report_paths
from sentlm.report.analysis.queries import Definitions, Number
from sentlm.report.analysis.verdicts import Finding
from sentlm.report.exhibits import appendix, comparisons, correlations, findings, pivot, stability
from sentlm.report.exhibits.context import Context, Exhibit
from sentlm.report.exhibits.findings import SCORECARD
from sentlm.report.exhibits.pivot import Pivot
from sentlm.report.exhibits.stability import Stability
from sentlm.report.score_files import read_table
from sentlm.sweep.store.manifest import Manifest
from sentlm.utils import shipped

KINDS: dict[str, Callable[[Any, Context], Iterable[Exhibit]]] = {
    "correlations": correlations.exhibits,
    "comparisons": comparisons.exhibits,
    "tables": pivot.tables,
    "figures": pivot.figures,
    "stability": stability.exhibits,
    "findings": findings.exhibits,
    "appendix": appendix.exhibits,
}
"""The kinds of exhibit, in the order of making: a section of `ReportFile`, and the function that is given it."""


class ReportFile(Definitions):
    """All the keys of a report file. Each kind of exhibit declares its own, in its module."""

    extends: None = None
    """Another report file. `load` resolves it, so a checked file has none."""
    title: str = ""
    tables: dict[str, Pivot] = {}
    figures: dict[str, Pivot] = {}
    stability: dict[str, Stability] = {}
    numbers: dict[str, Number] = {}
    findings: list[Finding] = []
    appendix: bool = True
    bare: bool = False
    """Whether each table's LaTeX is the tabular alone, without a float or a caption."""


class ReportSpec:
    """A checked report file. `data` stands alone: the rows of outside tables are in it."""

    def __init__(self, data: dict[str, Any], places: Places) -> None:
        self.data, self.places = data, places
        self.file = validate(ReportFile, data, places.where)
        self._check_names()

    @property
    def exhibits(self) -> list[tuple[str, str]]:
        """The section and the name of each exhibit that the file names, in its order."""
        sections = {section: getattr(self.file, section) for section in self.data if section in KINDS}
        return [(section, name) for section, items in sections.items() if isinstance(items, dict) for name in items]

    def _check_names(self) -> None:
        taken = {SCORECARD: "the scorecard"}
        sources = [(section, name) for section in ("outside", "scores") for name in getattr(self.file, section)]
        for section, name in (*sources, *self.exhibits):
            if section in KINDS and not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,99}", name):
                raise self.places.error((section, name), "this names a file. Use letters, digits, - and _ only.")
            if section in KINDS and name.lower().endswith(".shown"):
                raise self.places.error((section, name), "that is how another table's CSV is named. Rename it.")
            if name.lower() in taken:
                raise self.places.error((section, name), f"the name is taken by {taken[name.lower()]}. Rename one.")
            taken[name.lower()] = f"{section}.{name}"
        for name in self.file.numbers:
            if not re.fullmatch("[A-Za-z]+", name) or name.startswith("end") or name == "sentlm":
                raise self.places.error(
                    ("numbers", name), "this names a LaTeX macro. Use letters only, as in BestScore."
                )


def _extended(base: dict[str, Any], own: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    """A section gains or replaces whole items by name, and null drops one. Labels merge down to a single value.

    `depth` is how many levels of mappings are merged. Below those, `own` replaces `base`.
    """
    merged = dict(base)
    for name, value in own.items():
        if value is None and name in base:
            del merged[name]
        elif depth > 1 and isinstance(value, dict) and isinstance(base.get(name), dict):
            merged[name] = _extended(base[name], value, depth if name == "labels" else depth - 1)
        else:
            merged[name] = value
    return merged


def _read(path: Path, above: tuple[Path, ...]) -> tuple[dict[str, Any], Places]:
    """A file on top of the one that it extends, whose findings come before its own."""
    own, places = document.load(path)
    name = own.pop("extends", None)
    if name is None:
        return own, places
    base = load(report_paths.extended_by(path, name, places, above), (*above, path))
    merged, lines = _extended(base.data, own), dict(base.places.lines)
    if isinstance(own.get("findings"), list):
        merged["findings"] = [*base.data.get("findings", []), *own["findings"]]
    for key, line in places.lines.items():
        if key[0] == "findings" and len(key) > 1 and isinstance(key[1], int):
            number = len(base.file.findings) + int(key[1])
            lines[("findings", number, *key[2:])] = line
        else:
            lines[key] = line
    return merged, Places(path, lines)


def load(path: Path, above: tuple[Path, ...] = ()) -> ReportSpec:
    """The report file at a path, with its outside tables read in. `above` are the files that extend it."""
    data, places = _read(path, above)
    for name, outside in ReportSpec(data, places).file.outside.items():
        key: Key = ("outside", name)
        has_path, has_rows = outside.path is not None, bool(outside.rows)
        if has_path == has_rows:
            raise places.error(key, "give either `path` or `rows`.")
        if outside.path is not None:
            table = path.parent / os.path.expanduser(outside.path)
            if not table.is_file():
                raise places.error((*key, "path"), f"there is no file {table}. The path starts at the report file.")
            read = read_table(table, outside.axes)
            data["outside"][name] = {"source": outside.source, "axes": outside.axes, "rows": read.rows}
            if read.unread:
                data["outside"][name]["unread"] = read.unread
    return ReportSpec(data, places)


def for_sweep(manifest: Manifest, chosen: str | None = None) -> ReportSpec | None:
    """The report file that the user chose, else the one that came in an archive, else the one that the sweep names."""
    if chosen:
        return load(shipped.find("analysis", chosen))
    if isinstance(carried := manifest.definition.get("report"), dict):
        return ReportSpec(carried, Places(Path("the archive's report file")))
    return None if manifest.report is None else load(report_paths.of_sweep(manifest.report))
