"""One small file that carries a sweep's results elsewhere: a zip of `sweep.json` and `results.jsonl`.

Nothing is ever unpacked. A result's place in a store comes from its id, which must be sixteen hex digits.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import orjson
from pydantic import TypeAdapter

from sentlm import atomic
from sentlm.errors import InputError
from sentlm.report.report_file import ReportSpec
from sentlm.report.results.stored import SweepResults, details_of, summarise
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store import results
from sentlm.sweep.store.manifest import ABSENT, Manifest
from sentlm.sweep.store.resources import Resources

FORMAT = 1
MAX_BYTES = {"sweep.json": 512 << 20, "results.jsonl": 8 << 30}
"""Unpacked."""
MAX_RESULT_BYTES = 16 << 20
_ID = re.compile(r"\??[0-9a-f]{16}")


def _portable(manifest: Manifest, spec: ReportSpec | None) -> Manifest:
    """The manifest with its report file inside it, and without this machine's paths, profile and code."""
    definition = {key: value for key, value in manifest.definition.items() if key != "report"}
    return Manifest(
        sweep=manifest.sweep,
        blocks=[replace(block, resources=Resources()) for block in manifest.blocks],
        links=[replace(link, missing=link.missing and "an input was missing") for link in manifest.links],
        inputs=[{"identity": each["identity"], "location": None, "missing": None} for each in manifest.inputs],
        definition=definition | ({"report": spec.data} if spec else {}),
        source=Path(manifest.source).name,
        overrides=manifest.overrides,
        created=manifest.created,
    )


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # dated 1980, so that the same results give the same bytes
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return member


def _without_text(source: SweepResults) -> Iterator[results.Result]:
    """Each result, less the details that hold a dataset's text, which may not be ours to pass on."""
    for run_id in source.summaries:
        result = source.read(run_id)
        if result:
            block, _ = source.manifest.runs[run_id]
            for name in (block.reporting or Reporting()).text_details:
                details_of(result).pop(name, None)
            yield result


def export(source: SweepResults, spec: ReportSpec | None, path: Path) -> int:
    """Returns the number of results written."""
    head = {"format": FORMAT, "manifest": _portable(source.manifest, spec).to_json(), "winners": source.winners}
    head |= {"damaged": source.damaged, "foreign": source.foreign}
    count = 0
    try:
        with atomic.writing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_member("sweep.json"), orjson.dumps(head))
            with archive.open(_member("results.jsonl"), "w", force_zip64=True) as stream:
                for result in _without_text(source):
                    stream.write(orjson.dumps(result, option=orjson.OPT_APPEND_NEWLINE))
                    count += 1
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another file with --out.") from None
    return count


def is_safe_name(name: str) -> bool:
    return 0 < len(name.encode()) < 200 and not name.startswith(".") and not re.search(r"[/\\\0]", name)


def _check(manifest: Manifest) -> None:
    """Raise ValueError unless every name is harmless and every index points at something."""
    if not is_safe_name(manifest.sweep):
        raise ValueError(f"{manifest.sweep!r} cannot name a sweep")
    for block in manifest.blocks:
        for run_id in block.ids:
            if not _ID.fullmatch(run_id):
                raise ValueError(f"{run_id[:40]!r} is not a run id")
        columns = [(block.links, 0, manifest.links), *((axis.index, ABSENT, axis.values) for axis in block.axes)]
        for index, least, values in columns:
            if len(index) != len(block.ids) or (index and not least <= min(index) <= max(index) < len(values)):
                raise ValueError(f"the axes of {block.label} do not fit its runs")
        if block.select and not {"metric", "mode"} <= block.select.keys():
            raise ValueError(f"the `select` of {block.label} is incomplete")
    for link in manifest.links:
        if not all(run_id in manifest.runs for run_id in link.needs.values()) or not all(
            0 <= place < len(manifest.inputs) and "identity" in manifest.inputs[place] for place in link.inputs.values()
        ):
            raise ValueError("a run needs something that the sweep lacks")
        for needed in link.needs.values():
            list(manifest.upstream(needed))  # a cycle ends in RecursionError


def _lines(archive: zipfile.ZipFile) -> Iterator[bytes]:
    with archive.open("results.jsonl") as stream:
        while line := stream.readline(MAX_RESULT_BYTES + 1):
            if len(line) > MAX_RESULT_BYTES:
                raise ValueError(f"a result is larger than {MAX_RESULT_BYTES >> 20} MB")
            yield line


def _read(archive: zipfile.ZipFile) -> SweepResults:
    if sorted(archive.namelist()) != sorted(MAX_BYTES):
        raise ValueError(f"it should hold just {' and '.join(MAX_BYTES)}")
    for name, limit in MAX_BYTES.items():
        if archive.getinfo(name).file_size > limit:
            raise ValueError(f"its {name} unpacks to more than {limit >> 20:,} MB")
    head = orjson.loads(archive.read("sweep.json"))
    if head["format"] != FORMAT:
        raise InputError(
            f"{archive.filename} has format {head['format']}, and this sentlm reads {FORMAT}. Upgrade sentlm."
        )
    plain = orjson.loads(orjson.dumps(vars(Manifest.from_json(head["manifest"]))))
    given = TypeAdapter(Manifest).validate_python(plain)  # an archive comes from elsewhere, so its types are checked
    manifest = _portable(given, None)
    if isinstance(given.definition.get("report"), dict):
        manifest.definition["report"] = given.definition["report"]
    _check(manifest)
    lines, summaries = {}, {}
    for number, line in enumerate(_lines(archive), 1):
        run_id = orjson.loads(line)["id"]
        if run_id.startswith("?") or run_id not in manifest.runs or not (result := results.parse(line, run_id)):
            raise ValueError(f"line {number} of results.jsonl is not a result of its sweep")
        lines[run_id], summaries[run_id] = line, summarise(result)
    return SweepResults(
        manifest=manifest,
        summaries=summaries,
        read=lambda run_id: results.parse(lines.get(run_id, b""), run_id),
        winners=TypeAdapter(dict[str, list[str]]).validate_python(head["winners"]),
        damaged=list(map(str, head["damaged"])),
        foreign=list(map(str, head["foreign"])),
        archive=Path(archive.filename or "").name,
    )


def read(path: Path) -> SweepResults:
    """The archive, checked from end to end."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Give a file that `sentlm export` wrote.") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
    except (LookupError, TypeError, AttributeError):
        cause = "its contents have another form"
    raise InputError(f"{path} is damaged, or is no archive of sentlm's: {cause}. Make it again with `sentlm export`.")
