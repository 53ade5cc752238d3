"""Turns rows with named columns (JSON, CSV, TSV, Parquet) into documents. The names show what a row is."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from sentlm.data.datasets.discovery import SPLIT_WORDS
from sentlm.data.datasets.reading_options import Options
from sentlm.data.datasets.row import ColumnNames, Row, flag
from sentlm.data.records import Document
from sentlm.text import column_key, fault, number
from sentlm.text.cells import names_a_total

RawRows = Iterable[tuple[int | str, Mapping[str, Any]]]

LABEL_ROLES = ("label", "labels")
_USUAL: dict[str, tuple[str, ...]] = {
    "sentences": ("sentences", "origsents", "sents"),
    "labels": ("labels", "label", "tags"),
    "text": ("text", "sentence", "abstract", "story", "paragraph"),
    "premise": ("premise", "context", "sentence1", "sentencea", "text1"),
    "hypothesis": ("hypothesis", "sentence2", "sentenceb", "text2"),
    "label": ("goldlabel", "label", "labels", "target", "category", "class", "sentiment"),
    "document": ("documentid", "docid", "abstractid", "storyid", "document", "doc"),
    "position": ("position", "sentenceid", "sentenceindex", "linenumber"),
    "split": ("split",),
}
_SCORES = ("score", "rating", "stars", "similarity", "similarityscore", "relatednessscore", "label", "labels", "target")
_USUAL_BY_CELL = {
    "class": _USUAL,
    "number": _USUAL | {"label": _SCORES},
    "set": _USUAL | {"labels": (*_USUAL["labels"], "categories", "classes", "topics", "genres", "emotions")},
}
_NUMBERED = {"sentences": re.compile(r"(?:sentence|sent|s)(\d{1,4})"), "labels": re.compile(r"label(\d{1,4})")}
_ID = re.compile(r"|(row|text|doc|document|comment|tweet|sentence|example|pair|u|gu|uu)?id|idx|index|unnamed\d+|split")
_key = lru_cache(maxsize=1024)(column_key)


class HoldsPairs(Exception):
    """A dataset whose task is `regression` has the columns of a pair, and is to be read as `pair_regression`."""


def for_pairs(options: Options) -> Options:
    """The options with which a `regression` of pairs is read."""
    return options.model_copy(update={"task": "pair_regression"})


def _given(options: Options) -> dict[str, list[str | int]]:
    """`columns:`, with the role that the task has for its labels, whichever of the words for it was written."""
    own = {"class": None, "number": "label", "set": "labels"}[options.task_type.target.cell]
    return {own if own and role in (*LABEL_ROLES, "score") else role: at for role, at in options.columns.items()}


def unused(keys: Iterable[str], columns: ColumnNames) -> list[str]:
    """The columns that have no role, and are not ids."""
    used = set(itertools.chain(*columns.values()))
    return [key for key in keys if key not in used and not _ID.fullmatch(key)]


def _match(keys: Collection[str], options: Options, labelled: bool) -> ColumnNames | None:
    task = options.task_type
    left_out = () if labelled else (*LABEL_ROLES, "split")
    given = {
        role: [_key(str(name)) for name in names] for role, names in _given(options).items() if role not in left_out
    }
    if any(key not in keys for names in given.values() for key in names):
        return None
    by_role: ColumnNames = {}
    for role, usual in _USUAL_BY_CELL[task.target.cell].items():
        if present := [name for name in usual if name in keys]:
            by_role[role] = present[:1]
    for role, pattern in _NUMBERED.items():
        hits = sorted(filter(None, map(pattern.fullmatch, keys)), key=lambda hit: (int(hit[1]), hit[0]))
        if len(hits) > 1 and role not in by_role:
            by_role[role] = [hit[0] for hit in hits]
    by_role |= given
    if task.target.cell == "set" and "labels" not in by_role and not options.by_position:
        texts: ColumnNames = {role: by_role[role] for role in ("sentences", "text", "split") if role in by_role}
        if len(one_each := unused(keys, texts)) > 1:
            by_role["labels"] = one_each
    for shape in task.columns:
        optional = ("split", "position") if "document" in shape else ("split",)
        roles = [role for role in (*shape, *optional) if role not in left_out]
        if all(role in by_role or role in left_out for role in shape) and all(role in roles for role in given):
            return {role: by_role[role] for role in roles if role in by_role}
    return None


def match(keys: Collection[str], options: Options, labelled: bool = True) -> ColumnNames | None:
    """Which of a row's columns hold what the task needs, or None if they do not. Unless `labelled`, only the texts."""
    may_be_pairs = options.task == "regression" and ("sentence3" not in keys or "premise" in options.columns)
    of_pairs = _match(keys, for_pairs(options), labelled) if may_be_pairs else None
    return of_pairs or _match(keys, options, labelled)


def is_usual(key: str, roles: Collection[str] = _USUAL) -> bool:
    """Whether a `column_key` is a usual name for one of these roles."""
    return any(key in usual[role] for usual in _USUAL_BY_CELL.values() for role in roles)


def all_usual(keys: Collection[str]) -> bool:
    """Whether a row is a header by the look of it, even if it lacks a column that the task needs."""
    return len(keys) > 1 and all(map(is_usual, keys))


def as_line(columns: Mapping[str, Sequence[str | int]]) -> str:
    """The `columns:` line of a sweep file that gives these columns."""

    def written(name: str | int) -> str:
        is_plain = isinstance(name, int) or re.fullmatch(r"[^\W\d][\w -]*", name)
        return str(name) if is_plain else json.dumps(name, ensure_ascii=False)

    listed = {role: ", ".join(map(written, names)) for role, names in columns.items()}
    roles = (f"{role}: {names}" if len(columns[role]) == 1 else f"{role}: [{names}]" for role, names in listed.items())
    return f"`columns: {{{', '.join(roles)}}}`"


def expected(options: Options) -> str:
    """The sentence that tells a user which columns the task needs."""
    of_pairs = for_pairs(options).task_type.columns if options.task == "regression" else ()
    shapes = "; or ".join(
        " and ".join(f"`{role}`" for role in shape) for shape in (*options.task_type.columns, *of_pairs)
    )
    given = ", ".join(f"{role}: {' '.join(map(str, names))}" for role, names in options.columns.items())
    remedy = f"`columns:` names {given}." if given else "Rename them, or give their names with `columns:`."
    return f"The {options.task} task needs {shapes}. {remedy}"


def _joined(rows: list[Row]) -> Document:
    """The document that rows of one sentence each make."""
    first = rows[0]
    if "position" in first.columns:
        by_position: dict[float, Row] = {}
        for row in rows:
            if by_position.setdefault(row.position(), row) is not row:
                cause = f"document {row.document()!r} has two sentences at position {row.position():g}."
                raise fault(row.path, row.line, f"{cause} Give each document its own name.")
        rows = [by_position[position] for position in sorted(by_position)]
    for row in rows:
        if row.split() != first.split():
            raise fault(row.path, row.line, f"document {row.document()!r} is in two splits. Put it in one.")
    labels = [row.label() for row in rows] if "label" in first.columns else []
    return first.as_document([row.text("text") for row in rows], labels)


def _grouped(rows: list[Row]) -> list[Document]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.document(), []).append(row)
    columns = rows[0].columns
    # An id beside whole documents hardly repeats, or is the same on every row, as CSAbstruct's is.
    if "label" not in columns and "position" not in columns and not 1 < len(groups) <= 0.9 * len(rows):
        return [row.as_document(row.whole("text")) for row in rows]
    if "position" not in columns:
        for name, run in itertools.groupby(rows, Row.document):
            if (row := next(run)) is not groups[name][0]:
                cause = f"document {name!r} starts again here. Keep its rows together, or add a `position` column."
                raise fault(row.path, row.line, cause)
    return [_joined(group) for group in groups.values()]


def _columns(path: Path, line: int | str, names: list[str], options: Options, labelled: bool) -> ColumnNames:
    keys = {_key(name): name for name in names}
    if (columns := match(keys, options, labelled)) is None:
        raise fault(path, line, f"the columns are {', '.join(names[:12]) or 'none'}. {expected(options)}")
    if "premise" in columns and not options.task_type.pair and labelled:
        raise HoldsPairs
    scores = [keys[key] for key in _SCORES if key in keys]
    if labelled and options.task_type.target.cell == "number" and len(scores) > 1 and "label" not in _given(options):
        remedy = f"Name the one to predict, as in {as_line({'label': scores[:1]})}."
        raise fault(path, line, f"{' and '.join(f'`{name}`' for name in scores)} could each be the score. {remedy}")
    order = next((keys[key] for key in ("order", "goldorder", "permutation") if key in keys), None)
    if order and options.task_type.shuffled and not (options.columns or "shuffledsentences" in keys):
        raise fault(
            path,
            line,
            f"`{order}` suggests that the sentences are not in their true order. If they are, name them with "
            f"`columns:`. With one sentence a row, name `{order}` as the `position`.",
        )
    return columns


def _splits_named(so_far: Mapping[str, set[str]], values: Mapping[str, Any]) -> dict[str, set[str]]:
    """After one more row: the columns that hold nothing but names of splits, each with the splits that it has."""
    cells = {key: str(values.get(key)).strip().lower() for key in so_far}
    return {key: so_far[key] | {SPLIT_WORDS[cell]} for key, cell in cells.items() if cell in SPLIT_WORDS}


def _refuse_unread_splits(path: Path, splits_by_column: Mapping[str, set[str]], spelled: Mapping[str, str]) -> None:
    for key, splits in splits_by_column.items():
        if len(splits) > 1:
            name = spelled[key]
            remedy = f"To follow it, write `columns: {{split: {name}}}`. To draw new splits, set `resplit: true`."
            raise fault(path, None, f"`{name}` holds the names of splits, and would be ignored. {remedy}")


def _rows(path: Path, rows: RawRows, options: Options, labelled: bool, names: Mapping[str, list[str]]) -> Iterator[Row]:
    """Each row with the columns of the first. In JSON, a later row may have more numbered keys or labels."""
    first: Row | None = None
    for line, raw in rows:
        values = {_key(name): value for name, value in raw.items()}
        if first and (values.keys() <= first.values.keys() or all(len(keys) == 1 for keys in first.columns.values())):
            yield Row(path, line, values, first.columns, names, first.spelled, first.read_from)
            continue
        spelled = {**(first.spelled if first else {}), **{_key(name): name for name in raw}}
        columns = _columns(path, line, list(spelled.values()), options, labelled)
        read_from = {role: [spelled[key] for key in keys] for role, keys in columns.items()}
        row = Row(path, line, values, columns, names, spelled, read_from)
        first = first or row
        yield row


def _are_flags(rows: list[Row]) -> bool:
    """Whether each of several columns stands for a label. Numbered ones, such as `tag1` and `tag2`, may hold names."""
    keys = rows[0].columns["labels"]
    if len(keys) == 1:
        return False
    is_numbered = len({key.rstrip("0123456789") for key in keys}) == 1
    filled = [cell for row in rows for key in keys if (cell := row.values.get(key)) not in (None, "")]
    return not is_numbered or sum(flag(cell) is not None for cell in filled) >= 0.9 * len(filled)


def _texts(row: Row, options: Options) -> Document:
    """The document that one row makes, without its labels."""
    if "premise" in row.columns:
        return row.as_document([row.text("premise"), row.text("hypothesis")])
    if "sentences" in row.columns:
        return row.as_document(row.sentences())
    if options.task_type.labelled:
        return row.as_document([row.text("text")])._replace(whole=True)
    return row.as_document(row.whole("text"))


def _refuse_totals(row: Row, document: Document, above: list[Any]) -> None:
    """Refuse a row "Total" whose label is the sum of those `above`, to which this row's is then added."""
    if "label" not in row.columns:
        return
    label = row.values.get(row.columns["label"][0])
    if len(above) > 2 and document.texts and names_a_total(document.texts[0]) and label not in above:
        total = number(label)
        if total is not None and math.isclose(total, sum(number(cell) or 0 for cell in above), rel_tol=0.01):
            raise fault(row.path, row.line, "this row holds the sum of the others, and is no example. Remove it.")
    above.append(label)


def documents(
    path: Path, raw_rows: RawRows, options: Options, class_names: Mapping[str, list[str]] | None = None
) -> Iterator[Document]:
    """The documents in a file's rows. The first row's columns say what every row must hold."""
    names = {column_key(column): listed for column, listed in (class_names or {}).items()}
    cell = options.task_type.target.cell
    rows: Iterable[Row] = _rows(path, raw_rows, options, True, names)
    as_flags = False
    if cell == "set" and (rows := list(rows)):
        as_flags = _are_flags(rows)
    first: Row | None = None
    splits_by_column: dict[str, set[str]] = {}
    one_a_row = []
    labels_so_far: list[Any] = []
    for row in rows:
        if first is None and "split" not in row.columns and not options.pooled:
            splits_by_column = {key: set() for key in row.values.keys() - itertools.chain(*row.columns.values())}
        first = first or row
        splits_by_column = _splits_named(splits_by_column, row.values)
        if "document" in row.columns:
            one_a_row.append(row)
            continue
        document = _texts(row, options)
        _refuse_totals(row, document, labels_so_far)
        if cell == "set":
            yield row.with_label_set(document, as_flags)
        else:
            labels = [row.score()] if cell == "number" else row.labels(len(document.texts))
            yield document._replace(labels=tuple(labels))
    _refuse_unread_splits(path, splits_by_column, first.spelled if first else {})
    if one_a_row:
        yield from _grouped(one_a_row)


def unlabelled(path: Path, raw_rows: RawRows, options: Options) -> Iterator[tuple[list[Mapping[str, Any]], Document]]:
    """Each document of rows that need have no labels, after the rows that it was made of, in the order of its texts.

    It holds one document at a time, so rows of one sentence each must stand together.
    """
    for_cells, kept = itertools.tee(raw_rows)
    pairs = zip(_rows(path, for_cells, options, False, {}), (raw for _, raw in kept), strict=True)
    numbers = itertools.count()
    for _, run in itertools.groupby(
        pairs, lambda pair: pair[0].document() if "document" in pair[0].columns else next(numbers)
    ):
        group = list(run)
        if "position" in group[0][0].columns:
            group.sort(key=lambda pair: pair[0].position())
        rows = [row for row, _ in group]
        is_whole = "document" not in rows[0].columns or (len(rows) == 1 and not options.task_type.labelled)
        yield [raw for _, raw in group], _texts(rows[0], options) if is_whole else _joined(rows)
