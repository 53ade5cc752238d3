"""The export that can be rerun: an archive that also holds the sweep file, the user's code and the packages."""

import json
import os
import re
import shlex
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sentlm.api import reporting
from sentlm.api.planning import as_launched
from sentlm.config.ambiguous import Ambiguous
from sentlm.errors import InputError
from sentlm.report.results.archive import PROJECT, Exported
from sentlm.stages.inputs import datasets
from sentlm.sweep.operate import freshness
from sentlm.sweep.revisions.journals import UNSEEN
from sentlm.sweep.revisions.judge import Judge
from sentlm.sweep.store import launches, results
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store
from sentlm.sweep.user_code.reach import MOST_LEVELS_UP, Program, reach, read_file
from sentlm.utils import atomic, shipped
from sentlm.utils.redaction import holds_secret
from sentlm.utils.wording import command

_SETTINGS = (".py", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet")
_MOST_JSON_SETTINGS_BYTES = 16 << 10
"""A JSON file up to this size is taken for settings, and a larger one for data."""
_LIBRARIES = "libraries"


@dataclass
class Package:
    """What went into an export that can be rerun."""

    exported: Exported
    files: list[str]
    """Its members beside the results."""
    left_out: list[str]
    """The data that runs have read and that it does not hold."""


@dataclass
class _Sources:
    """What the reported results were made from, by absolute path."""

    code: set[str] = field(default_factory=set)
    data: set[str] = field(default_factory=set)
    datasets: set[str] = field(default_factory=set)
    """Those of `data` that belong to datasets. However small, they are no settings."""
    roots: set[str] = field(default_factory=set)
    """The folders that its modules are imported from, where Python would not look by itself."""
    versions: dict[str, set[str]] = field(default_factory=dict)
    packages: set[str] = field(default_factory=set)
    commits: set[str] = field(default_factory=set)


class _Dumper(yaml.SafeDumper):
    """Writes a definition so that sentlm reads the same again: text as text, and all else as it was typed."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def as_typed(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), str(text))

    def as_text(self, text: str) -> yaml.ScalarNode:
        is_a_word = re.fullmatch(r"[A-Za-z_][\w./-]*", text)  # YAML itself quotes those, such as `no`, that mean more
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_a_word else '"')


_Dumper.add_representer(str, _Dumper.as_text)
_Dumper.add_multi_representer(Ambiguous, _Dumper.as_typed)
_Dumper.add_representer(float, lambda dumper, number: dumper.as_typed(json.dumps(number)))


def _as_yaml(data: dict[str, Any]) -> bytes:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None).encode()


def _escaped(data: Any) -> Any:
    """A resolved definition in which `${` is text again, except before a secret."""
    if isinstance(data, dict):
        return {key: _escaped(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_escaped(value) for value in data]
    return re.sub(r"\$\{(?!oc\.env:)", r"\\${", data) if type(data) is str else data


def _sources(store: Store, name: str, manifest: Manifest) -> _Sources:
    """Raises `InputError` unless the project, as it is now, is what the results count for."""
    found = freshness.check(store, name, manifest)
    if found.stale or manifest.staleness.runs:
        raise InputError(
            f"some results of {name} are stale, so its code would not give them. "
            f"Redo or accept them first: {command('plan', name)} shows how."
        )
    sources, judge = _Sources(), Judge(store, freshness.relocated(name, manifest).cwd)
    todays = freshness.todays(name, manifest)
    if not all(todays):
        raise InputError(f"the code of {name} is no longer where it was launched. Name its sweep file where it is now.")
    for revision in (today.revision for today in todays if today):
        sources.code.update(revision.files)
        named = {os.path.basename(word) for word in (*revision.program.arguments, *revision.words)}
        scripts = [path for path in revision.files if os.path.basename(path) in named]
        starts = {revision.program.folder, *map(os.path.dirname, scripts)}
        sources.roots.update(set(revision.roots.values()) - starts)
    sources.data.update(path for stored in manifest.inputs for path in stored.files)
    move = freshness.relocation(name, manifest)
    for stored in manifest.inputs:
        for dataset in freshness.checked_parts(stored.location):
            sources.datasets.update(map(move, datasets.files_of(dataset)))
    sources.data |= sources.datasets
    seen = set()
    for run_id, result in results.scan(store, manifest.runs):
        if result is None:
            continue
        for package, version in result["versions"].items():
            sources.versions.setdefault(package, set()).add(version)
        sources.packages.add(result.get("packages", ""))
        sources.commits.add(result.get("commit", ""))
        index = manifest.requirements_of(run_id).revision
        digest = result["revision"]["reads"] if "revision" in result else ""
        if index is not None and (today := todays[index]) and (index, digest) not in seen:
            seen.add((index, digest))
            for read in set(judge.reads(digest) or ()) - {UNSEEN}:
                path = read.elsewhere or read.path_from(judge.start_of(read, today))
                sources.data.update([path] if read.kind == "file" else judge.files.matches(path))
    sources.data = {path for path in sources.data - sources.code if os.path.isfile(path)}
    return sources


def _is_settings(path: str) -> bool:
    return path.endswith(_SETTINGS) or (path.endswith(".json") and os.path.getsize(path) <= _MOST_JSON_SETTINGS_BYTES)


class _Layout:
    """Where each file goes in the package. The project keeps its shape, so that relative paths hold."""

    def __init__(self, manifest: Manifest, sources: _Sources, store: Store) -> None:
        self._is_shipped = not os.path.isabs(manifest.source)
        self.sweep_folder = os.path.realpath(manifest.cwd if self._is_shipped else os.path.dirname(manifest.source))
        self._outside = (f"{store.root}/", f"{shipped.PACKAGE}/")
        near = [path for path in (*sources.code, *sources.data) if self._is_near(path)]
        folders = [folder for folder in (*manifest.folders.values(), manifest.cwd) if self._is_near(f"{folder}/.")]
        self._root = os.path.commonpath(
            [self.sweep_folder, *map(os.path.dirname, near), *map(os.path.realpath, folders)]
        )
        self._roots = sources.roots

    def _is_near(self, path: str) -> bool:
        relative = os.path.relpath(path, self.sweep_folder)
        is_cached = "/." in f"/{relative}".replace("/..", "").removesuffix("/.")
        return (
            relative.split("/").count("..") <= MOST_LEVELS_UP and not is_cached and not path.startswith(self._outside)
        )

    def member(self, path: str) -> str | None:
        """The name of a file or folder in the package. None if it lies outside the project."""
        path = os.path.realpath(path) if os.path.isdir(path) else path
        if os.path.commonpath([self._root, path]) == self._root and self._is_near(path):
            return os.path.normpath(f"{PROJECT}/{os.path.relpath(path, self._root)}")
        root = next((root for root in self._roots if os.path.commonpath([root, path]) == root), None)
        return root and os.path.normpath(f"{PROJECT}/{_LIBRARIES}/{os.path.relpath(path, root)}")


def _sweep_files(manifest: Manifest, layout: _Layout, report: str | None) -> Iterator[tuple[str, bytes]]:
    """The sweep as it was launched, overrides included. An entry whose paths start elsewhere gets a file there."""
    definition = _escaped(
        {key: value for key, value in as_launched(manifest).definition.items() if key not in ("vars", "report")}
    )
    home = layout.member(layout.sweep_folder) or PROJECT
    includes = []
    for section in ("encoders", "datasets", "experiments"):
        entries = {name: given for name, given in definition.pop(section, {}).items() if given is not None}
        folders = {
            name: layout.member(manifest.folders.get(f"{section}.{name}", layout.sweep_folder)) or home
            for name in entries
        }
        if set(folders.values()) <= {home}:
            definition |= {section: entries} if entries else {}
            continue
        for number, (name, given) in enumerate(entries.items(), 1):
            member = f"{folders[name]}/{manifest.sweep}.{section}.{number}.yaml"
            includes.append(os.path.relpath(member, home))
            yield member, _as_yaml({section: {name: given}})
    top = ({"include": includes} if includes else {}) | ({"report": os.path.relpath(report, home)} if report else {})
    yield f"{home}/{Path(manifest.source).stem}.yaml", _as_yaml(top | definition)


def _requirements(store: Store, sources: _Sources) -> Iterator[tuple[str, bytes]]:
    """The main packages, to install, and the whole list of each Python that did a run."""
    lines = []
    for package, versions in sorted(sources.versions.items()):
        *others, last = sorted(version.partition("+")[0] for version in versions)
        also = f"  # some runs had {', '.join(others)}" if others else ""
        lines.append(f"{'# ' * (package in ('python', 'sentlm'))}{package}=={last}{also}\n")
    yield "requirements.txt", "".join(lines).encode()
    for number, digest in enumerate(sorted(sources.packages - {""}), 1):
        if listed := atomic.read_json(store.packages(digest)) if digest.isalnum() else None:
            yield f"packages-{number}.txt", "".join(f"{name}=={version}\n" for name, version in listed.items()).encode()


def _instructions(
    manifest: Manifest, layout: _Layout, sources: _Sources, archive: str, members: list[str], left_out: list[str]
) -> bytes:
    """The package's README."""
    start = layout.member(manifest.cwd) or layout.member(layout.sweep_folder) or PROJECT
    sweep_file = f"{layout.member(layout.sweep_folder)}/{Path(manifest.source).stem}.yaml"
    sweep, up = shlex.quote(os.path.relpath(sweep_file, start)), os.path.relpath(".", start)
    search = sorted(
        {f"$PWD/{os.path.relpath(member, start)}" for root in sources.roots if (member := layout.member(root))}
    )
    setup = [f"cd {shlex.quote(start)}", *([f'export PYTHONPATH="{":".join(search)}"'] if search else [])]
    commits = ", ".join(sorted(sources.commits - {""})) or "none on record"
    lacking = ["", "## Data that is not included", "", "Put these files in place before you run anything.", ""]
    lines = [
        f"# {manifest.sweep}",
        "",
        "This package holds a study's results, with the sweep file and the code that made them.",
        f"The git commit of that code: {commits}.",
        "",
        "## Rebuild the tables",
        "",
        "This needs only sentlm, and runs none of the study's code.",
        "",
        f"    sentlm report {shlex.quote(archive)}",
        "",
        "## Check a few runs",
        "",
        "These steps run the study's code, so read it first. `requirements.txt` also names Python and sentlm.",
        "",
        "    pip install -r requirements.txt",
        *(f"    {line}" for line in setup),
        f"    sentlm import {shlex.quote(f'{up}/{archive}')}",
        f"    sentlm recheck {sweep}",
        "",
        "## Run it all again",
        "",
        "In the same folder, with a store that has none of the results:",
        "",
        f"    sentlm run {sweep} --store fresh-store",
        f"    sentlm report {sweep} --store fresh-store",
        "",
        "## Files",
        "",
        *(f"- {member}" for member in members),
        *([*lacking, *(f"- {name}" for name in left_out)] if left_out else []),
    ]
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


def export(name: str, store: Store, out: Path | None, file: str | None, default: bool, *, with_data: bool) -> Package:
    """Write a sweep's archive with all that is needed to run it again. `with_data` adds the project's data files."""
    from sentlm.report import report_file

    manifest = None if name.lower().endswith(".zip") else freshness.relocated(name, launches.latest(store, name))
    if manifest is None or not manifest.code:
        raise InputError(
            f"{name} came from an archive, which has no code. `sentlm run` its sweep file, and export that."
        )
    sources = _sources(store, name, launches.latest(store, name))
    spec = None if default else report_file.for_sweep(freshness.with_todays_report(name, manifest), file)
    if spec and spec.file.metrics:
        targets = tuple(metric.function for metric in spec.file.metrics.values())
        program = Program(folder=str(spec.places.file.parent), targets=targets)
        sources.code.update(reach(program, (), read_file, lambda top: None).files.values())
    layout = _Layout(manifest, sources, store)
    settings = set(filter(_is_settings, sources.data - sources.datasets))
    wanted = sources.code | (sources.data if with_data else settings)
    copied = {member: path for path in sorted(wanted) if (member := layout.member(path))}
    left_out = sorted(
        layout.member(path) or os.path.basename(path)
        for path in (sources.code | sources.data).difference(copied.values())
        if layout.member(path) or not any(path in stored.files for stored in manifest.inputs)
    )
    for path in copied.values():
        is_text = path in sources.code or path in settings
        if is_text and holds_secret(Path(path).read_text(errors="replace"), is_code=True):
            raise InputError(
                f"{path} holds a token or a password, and would be exported. Read it from the environment."
            )
    written = dict(_requirements(store, sources))
    report = None
    if spec:
        beside = layout.member(str(spec.places.file.parent)) or layout.member(layout.sweep_folder)
        report = f"{beside}/{manifest.sweep}.report.yaml"
        written[report] = _as_yaml(spec.data)
    written |= dict(_sweep_files(manifest, layout, report))
    archive_name = out.name if out else f"{manifest.sweep}.zip"
    members = sorted({*copied, *written})
    written["README.md"] = _instructions(manifest, layout, sources, archive_name, members, left_out)

    def add_files(archive: zipfile.ZipFile) -> None:
        for member in sorted(copied.keys() - written.keys()):
            archive.write(copied[member], member, zipfile.ZIP_DEFLATED)
        for member, content in written.items():
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)

    exported = reporting.export(name, store.root, out, file, default, add_files)
    return Package(exported, ["README.md", *members], left_out)
