"""One small file that carries a sweep's results elsewhere: a zip of `sweep.json` and `results.jsonl`.

A run's predictions stand in its line, in Base64. Every format has just these two members, so that an earlier release
gets as far as the format's number, and says to upgrade. Only an export that can be rerun has more, which are not read.
Nothing is ever unpacked. A result's place in a store comes from its id, which must be sixteen hex digits.
"""

import base64
import re
import zipfile
import zlib
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter

from sentlm.errors import InputError
from sentlm.report.results import upgrade
from sentlm.report.results.anonymity import Anonymiser
from sentlm.report.results.packed_lines import PackedLines
from sentlm.report.results.stored import SummariesOnDemand, SweepResults, is_large
from sentlm.sweep import tuning
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import ABSENT, Manifest, StoredInput
from sentlm.sweep.store.result_index import Spent, Summary
from sentlm.sweep.store.results import details_of
from sentlm.sweep.store.settings import Resources
from sentlm.utils import atomic

FORMAT = 2
"""Format 1 differs only in the keys of its manifest."""
MAX_BYTES = {"sweep.json": 512 << 20, "results.jsonl": 8 << 30}
"""Unpacked."""
MAX_RESULT_BYTES = 16 << 20
PROJECT = "project"
"""The folder with the user's files, in an export that can be rerun."""
_FOR_RERUNNING = re.compile(rf"README\.md|requirements\.txt|packages-\d+\.txt|{PROJECT}/(?!(.*/)?\.\./).*", re.DOTALL)
AddFiles = Callable[[zipfile.ZipFile], None]
_PREDICTIONS = "predictions_base64"
_ID = re.compile(r"\??[0-9a-f]{16}")


def _portable(manifest: Manifest, report_file: dict[str, Any] | None) -> Manifest:
    """The manifest with its report file inside it, and without this machine's paths, profile and code."""
    definition = {key: value for key, value in manifest.definition.items() if key != "report"}
    return Manifest(
        sweep=manifest.sweep,
        warnings=manifest.warnings,
        accepted=manifest.accepted,
        unchecked=manifest.unchecked,
        salts=manifest.salts,
        blocks=[replace(block, resources=Resources()) for block in manifest.blocks],
        requirements=[
            replace(needed, missing=needed.missing and "an input was missing", revision=None)
            for needed in manifest.requirements
        ],
        inputs=[StoredInput(identity=stored.identity) for stored in manifest.inputs],
        definition=definition | ({} if report_file is None else {"report": report_file}),
        source=Path(manifest.source).name,
        created=manifest.created,
    )


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # dated 1980, so that the same results give the same bytes
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return member


@dataclass
class Exported:
    """What went into an archive, and what was left out."""

    path: Path
    results: int = 0
    shortened: list[str] = field(default_factory=list)
    """Runs whose details or predictions were left out for their size."""
    damaged: list[str] = field(default_factory=list)
    report_is_untried: bool = False
    """Whether it has a report file whose report was not built, since the sweep is too large."""


def _line(record: dict[str, Any], exported: Exported) -> bytes:
    """A result without what would take it past the limit."""
    cuts: tuple[dict[str, Any], ...] = ({}, {"details": {}}, {"details": {}, _PREDICTIONS: None})
    for left_out in cuts:
        line = orjson.dumps(record | left_out, option=orjson.OPT_APPEND_NEWLINE)
        if len(line) <= MAX_RESULT_BYTES:
            if left_out:
                exported.shortened.append(record["id"])
            return line
    raise InputError(
        f"the metrics of run {record['id']} take more than {MAX_RESULT_BYTES >> 20} MB, which an archive cannot hold. "
        "Have the stage write such values to its artifact."
    )


def _records(source: SweepResults, anonymiser: Anonymiser, chosen: Container[str]) -> Iterator[dict[str, Any]]:
    """Each result, less the details that hold a dataset's text, which may not be ours to pass on."""
    left = set(source.summaries)
    for block in source.manifest.blocks:
        text_details = (block.reporting or Reporting()).text_details
        for run_id in block.ids:
            if run_id not in left or not (result := source.read(run_id)):
                continue
            left.remove(run_id)
            for name in text_details:
                details_of(result).pop(name, None)
            record: dict[str, Any] = dict(anonymiser.result(result))
            if run_id in chosen and "predictions" in result and (predictions := source.read_predictions(run_id)):
                record[_PREDICTIONS] = base64.b64encode(predictions).decode()
            yield record


def export(
    source: SweepResults,
    report_file: dict[str, Any] | None,
    path: Path,
    anonymiser: Anonymiser,
    chosen: Container[str] = (),
    check: Callable[[SweepResults], object] = lambda _: None,
    add_files: AddFiles | None = None,
) -> Exported:
    """Write an archive, which appears only once it is read back and checked.

    `source` and `report_file` have been through `anonymiser`. The runs in `chosen` take their predictions along.
    """
    manifest = replace(_portable(source.manifest, report_file), sweep=_safe_name(source.manifest.sweep))
    head = {
        "format": FORMAT,
        "manifest": manifest.to_json(),
        "winners": {label: choices.winners for label, choices in source.choices.items()},
        "shortlists": {label: choices.shortlisted for label, choices in source.choices.items()},
        "picked_from": sorted(source.picked_from or ()),
        "damaged": source.damaged,
        "foreign": source.foreign,
        "failed_attempts": {label: tuple(spent) for label, spent in source.failed_attempts.items()},
    }
    exported = Exported(path, damaged=source.damaged, report_is_untried=bool(report_file) and is_large(manifest))
    try:
        with atomic.writing(path) as temporary:
            with zipfile.ZipFile(temporary, "w") as archive:
                archive.writestr(_member("sweep.json"), orjson.dumps(head, option=orjson.OPT_NON_STR_KEYS))
                with archive.open(_member("results.jsonl"), "w", force_zip64=True) as stream:
                    for record in _records(source, anonymiser, chosen):
                        stream.write(_line(record, exported))
                        exported.results += 1
                if add_files:
                    add_files(archive)
            with zipfile.ZipFile(temporary) as archive:
                check(_read(archive, passing_on=True, with_predictions=not is_large(manifest)))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another file with --out.") from None
    except (ValueError, orjson.JSONEncodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not written, since `sentlm report` would refuse it: {cause}.") from None
    return exported


def _safe_name(name: str) -> str:
    """The nearest name that an archive's sweep may have. A sweep's file may have any, such as `.draft.yaml`."""
    if is_safe_name(name):
        return name
    return re.sub(r"[/\\\0]", "-", name).lstrip(".").encode()[:150].decode(errors="ignore") or "sweep"


def is_safe_name(name: str) -> bool:
    """Whether a sweep's name can name a folder of the store, and no other."""
    return 0 < len(name.encode()) < 200 and not name.startswith(".") and not re.search(r"[/\\\0]", name)


def _check(manifest: Manifest) -> None:
    """Raise ValueError unless every name is harmless and every index points at something."""
    if not is_safe_name(manifest.sweep):
        raise ValueError(f"{manifest.sweep!r} cannot name a sweep")
    for block in manifest.blocks:
        for run_id in block.ids:
            if not _ID.fullmatch(run_id):
                raise ValueError(f"{run_id[:40]!r} is not a run id")
        columns = [
            (block.requirement_index, 0, manifest.requirements),
            *((axis.index, ABSENT, axis.values) for axis in block.axes),
        ]
        for index, least, values in columns:
            if len(index) != len(block.ids) or (index and not least <= min(index) <= max(index) < len(values)):
                raise ValueError(f"the axes of {block.label} do not fit its runs")
        if block.select and not {"metric", "mode"} <= block.select.keys():
            raise ValueError(f"the `select` of {block.label} is incomplete")
        tuning.of(block).check_stored(block, manifest)
    for requirements in manifest.requirements:
        has_runs = all(run_id in manifest.runs for run_id in requirements.needs.values())
        has_inputs = all(0 <= index < len(manifest.inputs) for index in requirements.inputs.values())
        if not (has_runs and has_inputs):
            raise ValueError("a run needs something that the sweep lacks")
        for needed in requirements.needs.values():
            list(manifest.upstream(needed))  # a cycle ends in RecursionError


def _lines(archive: zipfile.ZipFile) -> Iterator[bytes]:
    with archive.open("results.jsonl") as stream:
        while line := stream.readline(MAX_RESULT_BYTES + 1):
            if len(line) > MAX_RESULT_BYTES:
                raise ValueError(f"a result is larger than {MAX_RESULT_BYTES >> 20} MB")
            yield line


class _Results:
    """The lines of an archive's results, each checked as it is added."""

    def __init__(self, manifest: Manifest, keeps_predictions: bool) -> None:
        self._keeps_predictions = keeps_predictions
        self._lines = PackedLines()
        self._predictions: dict[str, bytes] = {}
        self._awaited = {run_id: run_id for block in manifest.blocks for run_id in block.ids}
        self.numbers: dict[str, int] = {}
        """The line of each finished run. Its keys are the manifest's own texts, which saves a copy of each."""

    def add(self, line: bytes) -> results.Result:
        record = orjson.loads(line)
        run_id = self._awaited.get(record["id"], "?")
        if _PREDICTIONS in record:
            predictions = base64.b64decode(record.pop(_PREDICTIONS) or "", validate=True)
            if self._keeps_predictions:
                self._predictions[run_id] = predictions
            line = orjson.dumps(record)
        result = results.parse(line, run_id)
        if run_id.startswith("?") or not result:
            raise ValueError(f"line {len(self._lines) + 1} of results.jsonl is not a result of its sweep")
        self.numbers[run_id] = len(self._lines)
        self._lines.append(line)
        return result

    def read(self, run_id: str) -> results.Result | None:
        return results.parse(self._lines[self.numbers[run_id]], run_id) if run_id in self.numbers else None

    def read_predictions(self, run_id: str) -> bytes | None:
        return self._predictions.get(run_id)


def _read(archive: zipfile.ZipFile, *, passing_on: bool, with_predictions: bool) -> SweepResults:
    if sorted(name for name in archive.namelist() if not _FOR_RERUNNING.fullmatch(name)) != sorted(MAX_BYTES):
        raise ValueError(f"it should hold just {' and '.join(MAX_BYTES)}")
    for name, limit in MAX_BYTES.items():
        if archive.getinfo(name).file_size > limit:
            raise ValueError(f"its {name} unpacks to more than {limit >> 20:,} MB")
    head = upgrade.archive_head(orjson.loads(archive.read("sweep.json")))
    if head["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{archive.filename} has format {head['format']}, and this sentlm reads up to {FORMAT}. Upgrade sentlm."
        )
    given = Manifest.from_json(head.pop("manifest"))
    manifest = _portable(given, None)
    if isinstance(given.definition.get("report"), dict):
        manifest.definition["report"] = given.definition["report"]
    _check(replace(manifest))  # a copy, so that its table of runs is not kept
    stored = _Results(manifest, with_predictions)
    summaries: Mapping[str, Summary]
    if passing_on and is_large(manifest):
        for line in _lines(archive):
            stored.add(line)
        summaries = SummariesOnDemand(stored.numbers, stored.read)
    else:
        summaries = {result["id"]: Summary.of(result) for result in map(stored.add, _lines(archive))}
    runs_by_label = TypeAdapter(dict[str, list[str]]).validate_python
    winners, shortlists = runs_by_label(head["winners"]), runs_by_label(head["shortlists"])
    return SweepResults(
        manifest=manifest,
        summaries=summaries,
        read=stored.read,
        read_predictions=stored.read_predictions,
        failed_attempts=TypeAdapter(dict[str, Spent]).validate_python(head["failed_attempts"]),
        choices={label: tuning.Choices(chosen, shortlists.get(label, [])) for label, chosen in winners.items()},
        picked_from=TypeAdapter(set[str] | None).validate_python(head["picked_from"]),
        damaged=list(map(str, head["damaged"])),
        foreign=list(map(str, head["foreign"])),
        archive=Path(archive.filename or "").name,
    )


def read(path: Path, *, passing_on: bool = False, with_predictions: bool = True) -> SweepResults:
    """The archive, checked from end to end. `passing_on` says that no report of all its results will be made."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, passing_on=passing_on, with_predictions=with_predictions)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Give a file that `sentlm export` wrote.") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
    except (LookupError, TypeError, AttributeError):
        cause = "its contents have another form"
    raise InputError(f"{path} is damaged, or is no archive of sentlm's: {cause}. Make it again with `sentlm export`.")
