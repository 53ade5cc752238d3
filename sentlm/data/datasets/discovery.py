"""Finds a dataset's files in a folder, and the split of each from its name."""

import glob
import os
import re
from collections.abc import Collection
from pathlib import Path

from sentlm.errors import InputError
from sentlm.text import workbooks
from sentlm.text.saved_datasets import is_saved
from sentlm.text.tables import ending, is_table

Files = dict[str, list[Path]]
"""By split. The key `all` holds files that belong to no split, and `beside` the unread ones that may be data."""

UNSPLIT = "all"
BESIDE = "beside"
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
DOCUMENT_FOLDERS = ("txt_tokenized", "sentences")
"""Where Logeswaran's archives keep a file for each document, in order of preference."""
_PUBLISHED_NAMES = {"2013le_papers": "train", "2014_papers": "dev", "2015_papers": "test", "TREC_10.label": "test"}
"""The files of well-known datasets whose names do not say their split."""
_ENDINGS = {"", ".txt", ".tsv", ".tab", ".csv", ".jsonl", ".ndjson", ".json", ".parquet", ".lower", ".dat"}
_RARE_ENDINGS = {".train", ".dev", ".valid", ".test", ".all", ".label", ".labels", ".text", ".in"}
"""Those of `stsa.binary.train` and `train_5500.label`. They count where no other file is named after a split."""
_WORDS_FOR_LABELS = {"label", "labels", "y", "target", "targets", "tags", "scores", "gs"}
_WORDS_FOR_TEXTS = {"text", "texts", "sentence", "sentences", "x", "data", "input", "inputs", "seq", "in"}
UNREADABLE_ENDINGS = {".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".pkl", ".feather"}
"""Those of files that often hold data, and that no layout reads."""
_MAY_BE_DATA = {*_ENDINGS, *workbooks.ENDINGS, *UNREADABLE_ENDINGS, *_RARE_ENDINGS, ".arrow"}
_NOT_DATA = re.compile(
    r"[._~].*|(readme|licen[cs]e|notice|copying|citation|changelog|makefile|dataset_(infos?|dict)|state\.json)\b.*",
    re.IGNORECASE,
)
_ROUND = re.compile(r"r\d+", re.IGNORECASE)
_SHARD = re.compile(r"r?\d+|of|part\d*")
_DEPTH = 3


def _words(name: str) -> list[str]:
    """`MyTrain_r2.csv` and `my-trainset-r2.csv` are both my, train, r2 and csv."""
    spaced = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[a-z]+(?<!\br)|r?\d+", re.sub(r"(?<=[a-z])(set|data)\b", "", spaced))


def split_named(name: str) -> str:
    """The one split that the words of a file's or a sheet's name give, or else `UNSPLIT`."""
    named = {SPLIT_WORDS[word] for word in _words(name) if word in SPLIT_WORDS}
    return named.pop() if len(named) == 1 else _PUBLISHED_NAMES.get(name, UNSPLIT)


def meant_for(path: Path) -> str:
    """The split that an unread file seems to belong to, by its name or its folder's. By default it is train."""
    split = split_named(path.name)
    return SPLIT_WORDS.get(path.parent.name.lower(), "train") if split == UNSPLIT else split


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not _NOT_DATA.fullmatch(path.name))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}. Check the path and its permissions.") from None


def _data_files(folder: Path, endings: Collection[str]) -> list[Path]:
    """A split that `datasets` saved is a folder, and counts as one file."""
    if is_saved(folder):
        return [folder]
    # A link that leads nowhere counts, so that reading it fails aloud.
    entries = _entries(folder)
    files = [path for path in entries if (is_saved(path) if path.is_dir() else ending(path) in endings)]
    if endings is not _ENDINGS:
        return files
    rare = [path for path in entries if ending(path) in _RARE_ENDINGS and not path.is_dir()]
    partners = {path for pair in label_files([*files, *rare]).items() if not is_table(pair[0]) for path in pair}
    has_splits = any(split_named(path.name) != UNSPLIT for path in files)
    named = (path for path in rare if not has_splits and (not files or split_named(path.name) != UNSPLIT))
    return sorted({*files, *named, *partners})


def label_files(paths: Collection[Path]) -> dict[Path, Path]:
    """For each of these files that holds only texts, the one with their labels, as their names show it.

    The two names differ only in a word for texts or for labels, as train_text.txt and train_labels.txt do.
    """
    alike: dict[tuple[object, ...], dict[bool, list[Path]]] = {}
    for path in paths:
        words = _words(re.sub(r"(\.(txt|csv|tsv|jsonl|json|parquet|xlsx|dat))?(\.gz)?$", "", path.name))
        rest = (word for word in words if word not in _WORDS_FOR_LABELS | _WORDS_FOR_TEXTS)
        holds_labels = not _WORDS_FOR_LABELS.isdisjoint(words)
        alike.setdefault((path.parent, *rest), {False: [], True: []})[holds_labels].append(path)
    return {both[False][0]: both[True][0] for both in alike.values() if len(both[False]) == len(both[True]) == 1}


def _is_ambiguous(split: str, paths: list[Path]) -> bool:
    """Whether these may be alternatives, and not the parts of one whole."""
    with_labels = label_files(paths).values()
    paths = [path for path in paths if path not in with_labels]
    if len(paths) == 1:
        return False
    if ending(paths[0]) == ".label":  # TREC's train_1000.label is the start of its train_5500.label
        return True
    if any(re.search(r"\(\d+\)", path.name) for path in paths):  # a copy, such as train (1).csv
        return True
    if split == UNSPLIT:
        return paths[0].is_dir() or len({ending(path) for path in paths}) > 1
    unnumbered = {tuple(word for word in _words(path.name) if not _SHARD.fullmatch(word)) for path in paths}
    return len(unnumbered) > 1


def _by_name(folder: Path, given: Collection[str], endings: Collection[str]) -> Files:
    if is_saved(folder):
        return {UNSPLIT: [folder]}
    by_split: Files = {}
    for path in _data_files(folder, endings):
        by_split.setdefault(split_named(path.name), []).append(path)
    if len(by_split) > 1:
        by_split.pop(UNSPLIT, None)
    for split, paths in by_split.items():
        if split not in given and _is_ambiguous(split, paths):
            what, key = ("the data", "path") if split == UNSPLIT else (f"the {split} split", split)
            names = ", ".join(path.name for path in paths[:8])
            raise InputError(f"{folder}: several files could be {what} ({names}). Name the right ones with `{key}:`.")
    return by_split


def _with_those_beside(files: Files, folder: Path, inner: list[Path]) -> Files:
    """The files, and under `BESIDE` the others in `folder` and its sub-folders `inner` that may be data."""
    read = {path for paths in files.values() for path in paths}
    nearby = dict.fromkeys(path for place in (folder, *inner) for path in _data_files(place, _MAY_BE_DATA))
    unread = [path for path in nearby if path not in read]
    return files | {BESIDE: unread} if files and unread else files


def _in_folder(folder: Path, given: Collection[str], endings: Collection[str], depth: int = _DEPTH) -> Files:
    """The data in a folder: its own files, its sub-folders named as splits or rounds, or its one sub-folder's."""
    inner = [path for path in _entries(folder) if path.is_dir()]
    if (folder / "split").is_dir() and any(path.name in DOCUMENT_FOLDERS for path in inner):
        return _by_name(folder / "split", given, endings)
    own = _by_name(folder, given, endings)
    if own and UNSPLIT not in own:
        return _with_those_beside(own, folder, [path for path in inner if path.name.lower() in SPLIT_WORDS])
    parts: Files = {}
    for path in inner:
        if split := SPLIT_WORDS.get(path.name.lower()):
            parts.setdefault(split, []).extend(_data_files(path, endings))
        elif _ROUND.fullmatch(path.name):
            for split, paths in _by_name(path, given, endings).items():
                parts.setdefault(split, []).extend(paths)
    by_split = {split: paths for split, paths in parts.items() if paths} or own
    if by_split or depth == 0:
        return _with_those_beside(by_split, folder, [] if UNSPLIT in by_split else inner)
    searched = {path.name: _in_folder(path, given, endings, depth - 1) for path in inner}
    below = {name: files for name, files in searched.items() if files}
    if len(below) > 1:
        raise InputError(f"{folder}: several folders hold data ({', '.join(below)}). Name the right one with `path:`.")
    return next(iter(below.values()), {})


def _matching(pattern: str, base: Path) -> list[Path]:
    """What a path, or a pattern with `*`, `?` or `[...]`, names from `base`."""
    relative = Path(os.path.expanduser(pattern.replace("\\", "/")))
    if (base / relative).exists():
        return [base / relative]
    return [base / name for name in sorted(glob.glob(str(relative), root_dir=base))]


def find(pattern: str, base: Path, given: Collection[str]) -> Files:
    """The data that a folder, a file or a pattern holds. A single file is a whole dataset, whatever its name.

    The user has named the files of the `given` splits, so those may be ambiguous here.
    """
    paths = _matching(pattern, base)
    if len(paths) == 1 and paths[0].is_dir():
        # A workbook beside other files is usually what they were saved from.
        return _in_folder(paths[0], given, _ENDINGS) or _in_folder(paths[0], given, workbooks.ENDINGS)
    by_split: Files = {}
    for path in paths:
        if not path.is_dir() or is_saved(path):
            by_split.setdefault(split_named(path.name) if len(paths) > 1 else UNSPLIT, []).append(path)
    return by_split


def named(pattern: str, base: Path) -> list[Path]:
    """The files that a pattern names for one split. A folder stands for the data files in it."""
    files = []
    for path in _matching(pattern, base):
        files += (_data_files(path, _ENDINGS) or _data_files(path, workbooks.ENDINGS)) if path.is_dir() else [path]
    return files
