"""Takes out of a sweep's results what says who made them and where, so that they can go to a double-blind review.

A folder or a server becomes `<path1>`, and any other such value `<hidden1>`. Equal values get equal numbers, so
entries stay apart and still pair up. Run ids stay as they are.
"""

import getpass
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import orjson

from sentlm.report.results.stored import SummariesOnDemand, SweepResults
from sentlm.sweep.store.manifest import Axis, Block, Manifest
from sentlm.sweep.store.result_index import Setup
from sentlm.sweep.store.results import Result
from sentlm.utils.redaction import flag_before, redacted_data

_PART = r"""[^\s/"'`,;:=()\[\]<>|\\]+"""
_URL = r"""\b[a-z][a-z0-9+]*://(?:<secret[^>]*>|[^\s"'`,;()<>|\\])+"""
_REMOTE_PATH = rf"[\w.-]+@[\w.-]+:[/~]?{_PART}(?:/+{_PART})+/?"
"""As scp takes it: `jdoe@gpu01:/home/jdoe/out`."""
_PATH = re.compile(
    rf"<path\d+>/{_PART}|(?P<url>{_URL})|{_REMOTE_PATH}|(?<![^\s\"'`,;:=(\[|<>])/?{_PART}(?:/+{_PART})+/?"
)
_PATH_WITH_SPACES = re.compile(r"(?:/[^/\s]+(?: [^/\s-][^/\s]*)*)+/[^/\s]+")
_PUBLIC_URL = re.compile(r"hf://|https://huggingface\.co/")
_HOME = re.compile(r"(?:/home|/Users)/([\w.-]+)")
_COMMON_WORDS = frozenset({"root", "user", "admin", "data", "train", "dev", "val", "eval", "test"})
"""A user of such a name is not known by it, and the word means something else wherever it stands."""

_JOB_KEY = re.compile(r"(?:.*[._-])?(?:job_?id|slurm_\w+)", re.IGNORECASE)
_ORIGIN_KEY = re.compile(r"(?:.*[._-])?(?:host|host_?name|node_?name|node_?list|user_?name|git_\w+)", re.IGNORECASE)
_PERSON_KEY = re.compile(
    r"(?<![a-z])(?:user|owner|author|entity|account|team|login|email|by|who)(?![a-z])", re.IGNORECASE
)
"""Only under such a name is a word taken for a user's: elsewhere, `max` is a pooling and `bert` an encoder."""
_COMMIT_KEY = re.compile(r"commit|(?<![a-z])git(?![a-z])", re.IGNORECASE)
_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,40}(?:-dirty)?")
_COMMIT = re.compile(r"\b[0-9a-f]{40}\b")
_COMMIT_IN_VERSION = re.compile(r"\+(?:\w+\.)*g(?:it)?\.?[0-9a-f]{6,}.*")
_NUMBERS = frozenset({int, float, bool, type(None)})
_DECIMAL = re.compile(r"-?\d*\.\d+")


def _users(manifest: Manifest) -> set[str]:
    """The names of the users who may have launched a sweep: this one, and those whose home folders it names."""
    named: list[Any] = [manifest.source, manifest.cwd, manifest.python, manifest.definition]
    named += [[block.params, *(axis.values for axis in block.axes)] for block in manifest.blocks]
    users = set(_HOME.findall(orjson.dumps(named, option=orjson.OPT_NON_STR_KEYS).decode()))
    with suppress(KeyError, OSError):
        users.add(getpass.getuser())
    return users - _COMMON_WORDS


@lru_cache(maxsize=1024)
def _is_job_key(name: str) -> bool:
    return bool(_JOB_KEY.fullmatch(name))


@lru_cache(maxsize=1024)
def _without_commits(setup: Setup) -> Setup:
    versions = tuple((package, _COMMIT_IN_VERSION.sub("", version)) for package, version in setup.versions)
    return setup._replace(versions=versions)


@lru_cache(maxsize=4096)
def _own_names(host: str, job: str) -> re.Pattern[str]:
    """Matches any git commit, and a run's host and job, where they stand in a text as words."""
    host = host.partition(".")[0]
    names = [rf"{re.escape(host)}(?:\.[\w-]+)*"] if len(host) > 1 and host not in ("cpu", "gpu") else []
    names += [re.escape(name) for name in (job, job.partition("_")[0]) if len(name) > 3]
    return re.compile("|".join([_COMMIT.pattern, *(rf"(?<![^\W_]){name}(?![^\W_])" for name in names)]))


class Anonymiser:
    """Replaces what identifies a sweep's author, and remembers each replacement."""

    def __init__(self, users: Collection[str]) -> None:
        names = "|".join(map(re.escape, users)) or "(?!)"
        self._user = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])")
        self._aliases: dict[str, dict[str, str]] = {"path": {}, "hidden": {}}
        self._replaced: dict[str, Any] = {}
        self._harmless_keys: set[str] = set()

    @classmethod
    def of(cls, manifest: Manifest) -> "Anonymiser":
        return cls(_users(manifest))

    def _alias(self, kind: str, value: str) -> str:
        aliases = self._aliases[kind]
        return aliases.setdefault(value, f"<{kind}{len(aliases) + 1}>")

    def _path(self, path: str) -> str:
        """A path or a URL with only its last part, and without that too where it may be a user or a server."""
        is_url = "://" in path
        is_private = not _PUBLIC_URL.match(path) if is_url else re.match(rf"/|~\w|{_REMOTE_PATH}", path)
        if not (is_private or self._user.search(path)):
            return path
        folder, _, name = path.rstrip("/").rpartition("/")
        is_at_the_top = folder.endswith(":/") or (folder.startswith("/") and folder.count("/") == 1)
        if is_at_the_top or not folder or self._user.search(name):
            return self._alias("path", path)
        return f"{self._alias('path', folder)}/{name}"

    def text(self, text: str, *, keep_urls: bool = False) -> str:
        """A text without absolute paths, servers, and relative paths that name a user."""
        if "/" not in text:
            return text
        if " " in text and _PATH_WITH_SPACES.fullmatch(text):
            return self._path(text)
        return _PATH.sub(lambda match: match[0] if keep_urls and match["url"] else self._path(match[0]), text)

    def _value(self, text: str, name: str, own_names: re.Pattern[str] | None) -> str:
        if not text or text.startswith("<hidden") or _DECIMAL.fullmatch(text):
            return text
        is_commit = _COMMIT_KEY.search(name) and _SHORT_COMMIT.fullmatch(text)
        is_user = _PERSON_KEY.search(name) and self._user.search(text)
        if is_commit or is_user or _ORIGIN_KEY.fullmatch(name) or _is_job_key(name):
            return self._alias("hidden", text)
        text = self.text(text)
        if own_names and "revision" not in name:  # that of a public model or dataset
            text = own_names.sub(lambda match: self._alias("hidden", match[0]), text)
        return text

    def _walk(self, data: Any, name: str, own_names: re.Pattern[str] | None) -> Any:
        if isinstance(data, str):
            return self._value(data, name, own_names)
        if isinstance(data, dict):
            return {
                self.text(key) if isinstance(key, str) else key: self._walk(value, str(key), own_names)
                for key, value in data.items()
                if not (own_names and _is_job_key(str(key)))
            }
        if isinstance(data, list):
            return [self._walk(item, flag_before(data, at) or name, own_names) for at, item in enumerate(data)]
        return self._alias("hidden", str(data)) if type(data) is int and _is_job_key(name) else data

    def _data(self, data: Any, name: str = "") -> Any:
        """JSON data without secrets and without what identifies. `name` is the key that it stands under."""
        return self._walk(redacted_data(data, name), name, None)

    def _parameter(self, value: Any, name: str) -> Any:
        """As `_data`, for a value by which a report file may name entries."""
        hidden = self._data(value, name)
        if isinstance(value, str) and hidden != value:
            self._replaced[value] = hidden
        return hidden

    def _axis(self, axis: Axis) -> Axis:
        values = [self._parameter(value, axis.name) for value in axis.values]
        for at, (given, hidden) in enumerate(zip(axis.values, values, strict=True)):
            if hidden != given and hidden in values[:at]:  # they differ only in a secret
                values[at] = self._replaced[str(given)] = self._alias("hidden", str(given))
        return replace(axis, values=values)

    def _block(self, block: Block) -> Block:
        return replace(
            block,
            axes=[self._axis(axis) for axis in block.axes],
            params={name: self._parameter(value, name) for name, value in block.params.items()},
            stage=self.text(block.stage),
            target=self.text(block.target),
            protocol_facts=self._data(block.protocol_facts),
        )

    def manifest(self, manifest: Manifest) -> Manifest:
        """A manifest whose parameters, inputs, definition and warnings identify nobody.

        `vars` and overrides are already resolved in the definition. They go, with what it asked of the cluster.
        """
        blocks = [self._block(block) for block in manifest.blocks]
        definition = {key: value for key, value in manifest.definition.items() if key not in ("vars", "include")}
        if isinstance(definition.get("experiments"), dict):
            definition["experiments"] = dict(_without_resources(definition["experiments"]))
        definition.pop("report", None)
        return replace(
            manifest,
            blocks=blocks,
            inputs=[replace(stored, identity=self._data(stored.identity)) for stored in manifest.inputs],
            definition=self._data(definition),
            overrides=[],
            warnings=self._data(manifest.warnings),
            accepted=[
                replace(edit, changes=self._data(edit.changes), why=self._data(edit.why)) for edit in manifest.accepted
            ],
        )

    def results(self, source: SweepResults) -> SweepResults:
        """A sweep's results as a report may show them. Whole results that are to be passed on go through `result`."""
        manifest, foreign = self.manifest(source.manifest), self._data(source.foreign)
        if isinstance(source.summaries, SummariesOnDemand):  # no report shows them
            return replace(source, manifest=manifest, foreign=foreign)
        summaries = dict(source.summaries)
        for run_id, summary in source.summaries.items():
            setup = _without_commits(summary.setup)
            if setup != summary.setup or any(map(_is_job_key, summary.metrics)):
                scores = {name: value for name, value in summary.metrics.items() if not _is_job_key(name)}
                summaries[run_id] = summary._replace(metrics=scores, setup=setup)
        return replace(source, manifest=manifest, summaries=summaries, foreign=foreign)

    def report_file(self, data: Any) -> Any:
        """A report file that names entries as `results` has renamed them. The URLs that it cites stay."""
        if isinstance(data, str):
            return self._replaced.get(data) or self.text(redacted_data(data), keep_urls=True)
        if isinstance(data, dict):
            return {self.report_file(key): self.report_file(value) for key, value in data.items()}
        return [self.report_file(item) for item in data] if isinstance(data, list) else data

    def _part_of_result(self, data: Any, own_names: re.Pattern[str] | None) -> Any:
        """Most parts are numbers under names that have been seen before, and are spared the search."""
        has_only_numbers = type(data) is dict and _NUMBERS.issuperset(map(type, data.values()))
        if has_only_numbers and self._harmless_keys.issuperset(data):
            return data
        hidden = self._walk(redacted_data(data), "", own_names)
        if has_only_numbers and hidden == data:
            self._harmless_keys.update(key for key in data if not _is_job_key(key))
        return hidden

    def result(self, result: Result) -> Result:
        """A run's record without its commit, and without its host, job and log, wherever in it they stand."""
        own_names = _own_names(str(result["host"]), str(result["job"]))
        record: dict[str, Any] = {**result, "host": "", "job": "", "log": ""}
        record.pop("commit", None)
        record |= {key: self._part_of_result(record[key], None) for key in ("stage", "params", "inputs")}
        record |= {key: self._part_of_result(record[key], own_names) for key in ("metrics", "details")}
        if isinstance(result["versions"], dict):
            versions = result["versions"].items()
            record["versions"] = {package: _COMMIT_IN_VERSION.sub("", str(version)) for package, version in versions}
        return cast(Result, record)


def _without_resources(experiments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, experiment in experiments.items():
        if isinstance(experiment, dict):
            yield name, {key: value for key, value in experiment.items() if key != "resources"}
