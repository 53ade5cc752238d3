"""A sweep file, with its includes merged, its overrides applied and its `${...}` resolved."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import AfterValidator, BaseModel, Field, create_model

from sentlm.config import ambiguous, document, secrets
from sentlm.config.ambiguous import Ambiguous
from sentlm.config.document import Key, Places
from sentlm.config.schema import Section, validate
from sentlm.errors import InputError, unknown
from sentlm.sweep import tuning
from sentlm.sweep.catalogue import Declaration
from sentlm.sweep.plan.expansion import check_size
from sentlm.sweep.plan.overrides import Override, check_effect
from sentlm.utils import shipped
from sentlm.utils.redaction import concealed_environment, revealed

MAX_RUNS = 5_000_000
REDO_MINUTES = 10
AXIS_FORMS = ("range", "uniform", "log_uniform", "int_uniform", "int_log_uniform")
_MARK = "\ufdd0"  # Unicode keeps it out of all text
_MARKED = re.compile(f"{_MARK}([^{_MARK}]+){_MARK}")
_NAMED = ("encoders", "datasets", "experiments")
_SECRET_REMEDY = (
    "Export it under a name such as MY_API_KEY or MY_PASSWORD, write ${oc.env:MY_API_KEY} in its place, and use "
    "`sentlm run`. If it is no secret, rename the key or the variable that holds it."
)


class Select(Section):
    """The validation metric by which an entry's setting is chosen."""

    metric: str
    mode: Literal["max", "min"] | None = None
    on_test: bool | None = None
    """Says that choosing by a test metric is meant, as for an oracle's upper bound."""


class Experiment(Section):
    """The keys of an experiment, but for those that tuning protocols declare. docs/sweeps.md explains them."""

    stage: str | None = None
    command: Any = None
    """In place of `stage`. Its adapter checks it, since its usual mistakes need remedies of their own."""
    options: dict[str, Any] | None = None
    env: dict[str, Any] | None = None
    files: list[str] = Field(default_factory=list)
    reads: list[str] = Field(default_factory=list)
    metrics_file: str | None = None
    metrics_row: Literal["last", "best"] | None = None
    metrics_pattern: str | dict[str, str] | None = None
    version: int | None = None
    own_seed: bool | None = None
    """Says that the command draws a seed for itself, so that its repeats differ without `{seed}`."""
    needs: list[str] = Field(default_factory=list)
    gathers: list[str] = Field(default_factory=list)
    resumes_in_output: bool | None = None
    renamed: dict[str, str] = Field(default_factory=dict)
    added: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    exclude: list[dict[str, Any]] = Field(default_factory=list)
    tune: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    select: Select | None = None
    samples: int | None = Field(default=None, ge=1)
    repeats: int | None = Field(default=None, ge=1)
    protocol: str = "full"
    params: dict[str, Any] = Field(default_factory=dict)
    resources: dict[str, Any] = Field(default_factory=dict)
    priority: int = 0

    @property
    def protocol_options(self) -> dict[str, Any]:
        """What is given under the name of its protocol.

        Where `protocol` is given, the options of others are checked and passed over, so that one override changes it.
        """
        return getattr(self, self.protocol, {}) if self.protocol in tuning.PROTOCOLS else {}


class _File(Section):
    include: list[str] = Field(default_factory=list)
    vars: dict[str, Any] = Field(default_factory=dict)
    encoders: dict[str, dict[str, Any]] = Field(default_factory=dict)
    datasets: dict[str, dict[str, Any]] = Field(default_factory=dict)
    experiments: dict[str, Experiment | None]
    report: str | None = None
    max_runs: int = Field(default=MAX_RUNS, ge=1)
    redo_minutes: float = Field(default=REDO_MINUTES, ge=0)


def _given_keys(section: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in section if name in section.model_fields_set}


@cache
def _file_schema(protocols: tuple[tuning.TuningProtocol, ...]) -> type[_File]:
    """The schema of a sweep file, in which an experiment has a key for each protocol that has options."""
    sections: dict[str, Any] = {}
    for protocol in protocols:
        if protocol.options:
            keys: dict[str, Any] = {name: (annotation, None) for name, annotation in protocol.options.items()}
            options = create_model("Options", __base__=Section, **keys)
            sections[protocol.name] = (Annotated[options, AfterValidator(_given_keys)], {})
    experiment: Any = create_model("Experiment", __base__=Experiment, **sections)
    return create_model("File", __base__=_File, experiments=(dict[str, experiment | None], ...))


@dataclass
class SweepFile:
    """A sweep's checked definition, and where each part of it was written."""

    definition: dict[str, Any]
    places: Places
    folders: dict[str, str]
    """As `Manifest.folders`."""
    overrides: list[str]
    environment: dict[str, str | None] = field(default_factory=dict)
    """The variables that it reads with `${oc.env:NAME}`, a secret by its placeholder."""
    written: str = ""
    """As `Manifest.written`."""

    def __post_init__(self) -> None:
        secrets.refuse_in_settings(self.definition, (), self.places, _SECRET_REMEDY)
        with self.places.blaming(()):
            revealed(self.definition)  # jobs inherit this environment, so it must have what they will need
        file = validate(_file_schema(tuple(tuning.PROTOCOLS.values())), self.definition, self.places.where, final=False)
        self.experiments = {name: given for name, given in file.experiments.items() if given is not None}
        for name, experiment in self.experiments.items():
            if experiment.stage is None and experiment.command is None:
                raise self.places.error(("experiments", name), "the key 'stage' is required. Add it, or a `command`.")
            if experiment.stage is not None and experiment.command is not None:
                raise self.places.error(
                    ("experiments", name, "command"), "there is a `stage` too. Keep one of the two."
                )
            if "protocol" not in experiment.model_fields_set:
                for protocol in sorted(experiment.model_fields_set.intersection(tuning.PROTOCOLS)):
                    remedy = f"Add `protocol: {protocol}`, or remove it."
                    raise self.places.error(("experiments", name, protocol), f"this would change nothing. {remedy}")
        self.max_runs = file.max_runs
        self.redo_minutes = file.redo_minutes
        self.report = file.report
        if not self.experiments:
            raise self.places.error(("experiments",), "there is no experiment. Add one, with a `stage` and a `grid`.")

    @property
    def path(self) -> Path:
        return self.places.file

    def folder(self, section: str, name: str) -> Path:
        """The folder of the file that declares an encoder, a dataset or an experiment's stage."""
        return Path(self.folders.get(f"{section}.{name}", self.folders[""]))

    def entries(self, section: str) -> dict[str, Declaration]:
        """What is declared under `encoders` or `datasets`, by name."""
        return {
            name: Declaration(spec, self.folder(section, name), self.places.where((section, name)))
            for name, spec in self.definition.get(section, {}).items()
        }


def _merge(into: dict[str, Any], new: dict[str, Any], key: Key = ()) -> None:
    """Merge `new` into `into`. A list, an axis, an encoder, a dataset or a variable is replaced whole."""
    whole = key in (("encoders",), ("datasets",), ("vars",)) or len(key) >= 3
    for name, value in new.items():
        if not whole and isinstance(value, dict) and isinstance(into.get(name), dict):
            _merge(into[name], value, (*key, name))
        else:
            into[name] = value


def _in_command(key: Key) -> bool:
    return key[:1] == ("experiments",) and key[2:3] == ("command",) and len(key) == 4


def _check_dropped(own: dict[str, Any], included: dict[str, Any], places: Places) -> None:
    """Raise `InputError` if a file sets an experiment to null that none of the files before it has."""
    experiments, known = own.get("experiments"), included.get("experiments")
    if isinstance(experiments, dict) and isinstance(known, dict):
        for name, experiment in experiments.items():
            if experiment is None and name not in known:
                raise places.error(("experiments", name), f"this drops nothing: {unknown('experiment', name, known)}")


def _gather(path: Path, into: dict[str, Any], places: Places, seen: set[Path], above: tuple[Path, ...]) -> None:
    """Merge a file into `into`, after those that it includes. `above` are the files that include it."""
    own, own_places = document.load(path, _in_command)
    seen.add(path)
    included = own.pop("include", [])
    if not isinstance(included, list) or not all(isinstance(name, str) for name in included):
        raise own_places.error(("include",), "expected a list of sweep files, such as [common.yaml].")
    for name in included:
        try:
            other = shipped.find("sweeps", name, path.parent)
            if other == path and name in shipped.names("sweeps"):
                other = shipped.folder("sweeps") / f"{name}.yaml"  # a user's paper.yaml may extend the shipped one
        except InputError as error:
            other = shipped.folder("sweeps") / name
            if not other.is_file():
                raise own_places.error(("include",), error) from None
        if other in (*above, path):
            raise own_places.error(("include",), f"{name!r} includes this file in turn. Remove one of the two.")
        if other not in seen:
            _gather(other, into, places, seen, (*above, path))
    _check_dropped(own, into, own_places)
    into.pop("report", None)  # an included file's report knows only that file's experiments
    _merge(into, own)
    places.lines |= own_places.lines


def _parse_override(override: str, places: Places) -> Override:
    """An override from its text, `key=value`."""
    name, equals, text = override.partition("=")
    as_setting = {name.rpartition(".")[2]: text} if equals else override
    secrets.refuse_in_settings(as_setting, (), Places(Path("an override")), _SECRET_REMEDY)
    if not equals or not name:
        raise InputError(f"{override!r} is not an override. Write key=value, such as experiments.NAME.repeats=2.")
    parts = name.split(".")
    here = Places(Path(f"override {override!r}"))
    if parts[0] not in _File.model_fields or parts[0] == "include":
        valid = [key for key in _File.model_fields if key != "include"]
        raise here.error((), f"{unknown('key', parts[0], valid)} Give the whole key: experiments.NAME.params.{name}.")
    if len(parts) > 2:  # an error must not point at a line whose value was replaced
        replaced = [key for key in places.lines if key[: len(parts)] == tuple(parts)]
        for key in replaced:
            del places.lines[key]
    return Override(name, document.parse_argument(text, here, lambda key: _in_command((*parts, *key))), here)


def _marked(data: Any) -> Any:
    """A copy with each ambiguous value between two marks, since OmegaConf knows only plain text."""
    return ambiguous.replaced(data, lambda each: f"{_MARK}{each}{_MARK}")


def _unmarked(data: Any, *, as_typed: bool) -> Any:
    """A copy without marks. Unless it is `as_typed`, its numbers lose their spelling, also inside a longer text."""

    def reading(typed: Ambiguous) -> Any:
        return typed.value if typed.is_number and not as_typed else typed

    if isinstance(data, dict):
        return {name: _unmarked(each, as_typed=as_typed) for name, each in data.items()}
    if isinstance(data, list):
        return [_unmarked(each, as_typed=as_typed) for each in data]
    if isinstance(data, Ambiguous):
        return reading(data)
    if not isinstance(data, str) or _MARK not in data:
        return data
    if whole := _MARKED.fullmatch(data):
        return reading(Ambiguous(whole[1]))
    return _MARKED.sub(lambda part: str(reading(Ambiguous(part[1]))), data).replace(_MARK, "")


def _with_spellings_for_commands(definition: dict[str, Any]) -> dict[str, Any]:
    """The definition without marks, in which only the numbers that a command may be given are still as typed."""
    plain: dict[str, Any] = _unmarked(definition, as_typed=False)
    experiments = definition.get("experiments")
    for name, given in experiments.items() if isinstance(experiments, dict) else ():
        if isinstance(given, dict) and "command" in given:
            for key in given.keys() - {"resources"}:
                plain["experiments"][name][key] = _unmarked(given[key], as_typed=True)
    return plain


def _dotted_axis(name: str) -> tuple[str, str] | None:
    """For an override of an axis such as `optimizer.lr`: the key of its grid, and the axis."""
    parts = name.split(".")
    if parts[0] != "experiments" or len(parts) < 5 or parts[2] not in ("grid", "tune"):
        return None
    if any(part.isdecimal() or part in ("zip", *AXIS_FORMS) for part in parts[3:]):
        return None
    return ".".join(parts[:3]), ".".join(parts[3:])


def _resolve(definition: dict[str, Any], overrides: Sequence[str], places: Places) -> dict[str, Any]:
    """The definition with the overrides applied and every `${...}` filled in, a secret by its placeholder."""
    if not overrides and b"${" not in orjson.dumps(definition):
        return _with_spellings_for_commands(definition)
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    changes = [_parse_override(override, places) for override in overrides]
    check_effect(changes, definition)
    try:
        config = OmegaConf.create(_marked(definition))
        for name, value, _ in changes:
            if dotted := _dotted_axis(name):
                grid, axis = dotted
                OmegaConf.update(config, grid, {})
                OmegaConf.select(config, grid)[axis] = _marked(value)
            else:
                OmegaConf.update(config, name, _marked(value), merge=False)
        check_size(_unmarked(OmegaConf.to_container(config), as_typed=False), places)
        with concealed_environment():
            marked: Any = OmegaConf.to_container(config, resolve=True)
        resolved = _with_spellings_for_commands(marked)
    except (OmegaConfBaseException, ValueError, TypeError, IndexError) as error:
        full_key = str(getattr(error, "full_key", None) or "")  # such as `a.b[0]`
        key = tuple(full_key.replace("[", ".").replace("]", "").split("."))
        first_line = str(error).split("\n")[0]
        raise places.error(key if key[0] else (), f"{first_line}. Write \\${{ for a literal ${{.") from None
    secrets.refuse_doubtful_variables(resolved, places)
    return resolved


def _environment_read_by(data: Any) -> dict[str, str | None]:
    names = re.findall(r"oc\.env:\W*(\w+)", orjson.dumps(data).decode())
    with concealed_environment():
        return {name: os.environ.get(name) for name in names}


def _digest_of_runs(definition: dict[str, Any]) -> str:
    """A digest of a definition, less the keys that say how its runs are done and reported."""
    about_runs = {key: value for key, value in definition.items() if key not in ("report", "max_runs", "redo_minutes")}
    if isinstance(experiments := definition.get("experiments"), dict):
        about_runs["experiments"] = {
            name: {key: value for key, value in given.items() if key not in ("resources", "priority")}
            for name, given in experiments.items()
            if isinstance(given, dict)
        }
    return hashlib.sha256(orjson.dumps(about_runs, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def written_in(path: Path) -> str:
    """`Manifest.written` for a sweep file as it is now. Empty if it cannot be read."""
    definition: dict[str, Any] = {}
    try:
        _gather(path, definition, Places(path), set(), ())
    except (InputError, OSError):
        return ""
    return _digest_of_runs(definition)


def report_key_in(path: Path) -> Any:
    """The key `report` of a sweep file as it is written now. No included file gives it."""
    return document.load(path, _in_command)[0].get("report")


def find_report(name: str, folder: Path, sweep: str) -> str:
    """`Manifest.report` for the report file that the sweep of this name and folder calls `name`."""
    path = shipped.find("analysis", name, folder)
    if path.parent == folder and path.stem == sweep == name:
        path = shipped.find("analysis", name, shipped.folder("analysis"))  # not the sweep file itself
    return path.stem if path.parent == shipped.folder("analysis") else str(path)


def load(name: str, overrides: Sequence[str] = ()) -> SweepFile:
    """The sweep that a path or a shipped name means."""
    path = shipped.find("sweeps", name)
    definition: dict[str, Any] = {}
    places = Places(path)
    _gather(path, definition, places, set(), ())
    environment = _environment_read_by([definition, [ascii(override) for override in overrides]])
    written = _digest_of_runs(definition)
    definition = _resolve(definition, overrides, places)
    for section in ("vars", "encoders", "datasets"):
        if definition.get(section, {}) is None:
            del definition[section]
    folders = {"": str(path.parent)}
    for section in _NAMED:
        if not isinstance(definition.get(section), dict):
            continue
        for entry in definition[section]:
            named_by = "command" if (section, entry, "command") in places.lines else "stage"
            file, _ = places.nearest((section, entry, named_by))
            if section == "datasets" and file.is_relative_to(shipped.folder("sweeps")):
                file = path  # no data comes with sentlm, so a path in such an entry is the user's own
            folders[f"{section}.{entry}"] = str(file.parent)
    return SweepFile(definition, places, folders, list(overrides), environment, written)
