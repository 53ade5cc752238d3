"""Tables without a header: the `columns:` line to suggest for one, and a check that it really has none."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sentlm.data.datasets import columns
from sentlm.data.datasets.plain_text import has_full_stop
from sentlm.data.datasets.reading_options import Options
from sentlm.text import column_key, fault, number
from sentlm.text.delimited import HEADER_WITHIN
from sentlm.text.tables import Rows

_SPACED = "If each line is a label, a space and a text, add `layout: label_space_text`."


def _is_name(cell: str) -> bool:
    """Whether a cell could be the name of a column."""
    return len(cell) <= 40 and not has_full_stop(cell) and any(map(str.isalpha, cell))


def _is_prose(column: Sequence[str]) -> bool:
    """Whether most cells have several words. Labels that are joined by a mark and a space are none."""
    with_words = sum(bool(re.search(r"[^\s,;|] \S|[^\x00-\u2e7f]{4}", cell)) for cell in column)
    return with_words * 2 > len(column) and len(set(column)) * 2 > len(column)


def _likely_roles(rows: list[list[str]], options: Options) -> dict[str, list[int]] | None:
    """The columns that seem to hold the texts and the labels, by their indices."""
    task = options.task_type
    table = list(itertools.zip_longest(*rows, fillvalue=""))
    texts = [index for index, column in enumerate(table) if _is_prose(column)]
    others = [index for index, column in enumerate(table) if index not in texts and len(set(column)) > 1]
    if task.target.cell == "number":
        others = [index for index in others if sum(number(cell) is not None for cell in table[index]) * 2 > len(rows)]
    if not (texts and others) or (task.pair and len(texts) < 2):
        return None
    flags = [index for index in others if set(table[index]) <= {"0", "1"}]
    label = [min(reversed(others), key=lambda index: len(set(table[index])))]
    if task.target.cell == "set":
        return {"text": texts, "labels": flags if len(flags) > 1 else label}
    if task.pair or (task.target.cell == "number" and len(texts) == 2):
        return {"premise": texts[:1], "hypothesis": texts[1:2], "label": label}
    return {"text": texts, "label": label}


def advice(top: list[list[Any]], options: Options) -> str:
    """What to tell the user about a table with these first rows, none of which names the task's columns."""
    task = options.task_type
    if options.columns or task.per_sentence:
        return columns.expected(options)
    rows = [list(map(str, cells)) for cells in top]
    if all(len(cells) == 1 for cells in rows[:HEADER_WITHIN]) and not task.pair:
        in_two = "If the labels are in another file, name both, as in `path: '*.txt'` for texts.txt and labels.txt."
        return f"{_SPACED} {in_two} {columns.expected(options)}"
    names = rows[0]
    has_header = len(rows) > 1 and all(_is_name(name) for name in names if name) and not _is_label(names, rows[1:])
    roles = _likely_roles(rows[has_header:], options)
    if roles is None or (has_header and max(map(max, roles.values())) >= len(names)):
        by_position = "Without a header, give their positions from 1, as in `columns: {text: 2, label: 3}`."
        return f"{columns.expected(options)} {by_position} {'' if task.pair else _SPACED}".rstrip()
    line = columns.as_line(
        {role: [names[index] if has_header else index + 1 for index in indices] for role, indices in roles.items()}
    )
    if has_header:
        return f"{columns.expected(options)} These seem to be the ones: {line}."
    return f"Add a header line or, if these are the positions of the columns, add {line}."


def _is_label(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a cell of the first row is in its column again further down, as a label is and a name is not."""
    return any(cell and cell == lower for cells in others for cell, lower in zip(first, cells, strict=False))


def _is_pandas_header(cells: list[str]) -> bool:
    """pandas numbers the columns that have no names from 0, after an empty cell if it writes the index too."""
    named = cells[1:] if cells[0] == "" else cells
    return named == [str(index) for index in range(len(named))]


def below_any_header(path: Path, rows: Rows, options: Options) -> Rows:
    """The rows of a table that is read by position. A header or a title in it would be taken for an example."""
    table = list(rows)
    used = {role: list(map(str, positions)) for role, positions in options.columns.items()}
    keys = list(itertools.chain(*used.values()))
    if not (table and table[0][1].keys() >= set(keys)):
        return iter(table)  # the reader says which columns there are
    for index, (_, row) in enumerate(table[:HEADER_WITHIN]):
        is_usual = columns.all_usual([column_key(str(row[key])) for key in keys])
        if is_usual or _is_pandas_header(list(map(str, row.values()))):
            return iter([pair for pair in table[index + 1 :] if pair[1] != row])
        if len(_filled(row)) > 1:
            break
    if len(table) > 2:
        _refuse_first_row(path, table, used)
    return iter(table)


def _filled(row: dict[str, Any]) -> list[str]:
    return [str(cell) for cell in row.values() if cell != ""]


def _words(row: dict[str, Any], keys: list[str]) -> set[str]:
    return {word for key in keys for word in re.findall(r"\w+", str(row[key]).casefold())}


def _refuse_first_row(path: Path, table: list[tuple[int | str, dict[str, Any]]], used: dict[str, list[str]]) -> None:
    (where, first), others = table[0], [row for _, row in table[1:]]
    if len(filled := _filled(first)) == 1 and all(len(_filled(row)) > 1 for row in others):
        cause = f"this looks like a title: {filled[0]!r:.60}."
        raise fault(path, where, f"{cause} Remove it or, if it is data, move it down.")
    label_keys = [key for role in (*columns.LABEL_ROLES, "score") for key in used.get(role, ())]
    names = {role: [str(first[key]) for key in keys] for role, keys in used.items()}
    if label_keys and all(map(_is_name, itertools.chain(*names.values()))):
        words = _words(first, label_keys)
        if all(words.isdisjoint(_words(row, label_keys)) for row in others):
            remedy = f"If it is, write {columns.as_line(names)}. If it is data, move it down."
            raise fault(path, where, f"this looks like a header. {remedy}")
