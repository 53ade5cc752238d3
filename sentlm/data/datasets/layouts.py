"""One reader for each layout, and how a file shows which one it has. A new layout is a function and a line here."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sentlm import text
from sentlm.data import benchmark_files
from sentlm.data.datasets import columns, headerless, labelled_lines, parts, prefixed_lines, two_files
from sentlm.data.datasets.discovery import DOCUMENT_FOLDERS, label_files
from sentlm.data.datasets.plain_text import (
    SAMPLE_LINES,
    blocks_of,
    cells_of,
    filled_lines,
    first_lines,
    has_full_stop,
    is_empty,
    most,
)
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Document
from sentlm.data.sentences import EOS, document_sentences, split_sentences
from sentlm.data.task_types import TaskType
from sentlm.text import fault, saved_datasets, tables, workbooks
from sentlm.text.delimited import Header, unquoted
from sentlm.text.lines import check_encoding, detect_encoding, open_bytes
from sentlm.text.tables import ending

_SHORT_NAME = re.compile(r"[\w-]{1,30}( [\w-]{1,12})?")
_OBJECT = re.compile(r'\{\s*["\'].*\}')
_ID_COLUMN = re.compile(r"^(?:[\w.-]{1,40}\t|\d+[,;]\S)|\t[\w-]{1,40}$")
_TWO_CELLS = re.compile(r"[^\s>] *\t\s*[^\s<]")
_PROSE_IN_HEADER = re.compile(r"[.?!]$|\w \w+[.?!][;\t]|<eos>")
_BESIDE_THE_TEXT = "a column of names or numbers stands beside the text. Remove it, or add a header that names `text`."
_IF_LABELS = "If they are labels, `layout: pubmed` reads the sentences without them."


def _cell_delimiter(path: Path, options: Options) -> str:
    """What stands between a line's sentences: a tab, or what a spreadsheet put in its place."""
    lines = first_lines(path, options.encoding)
    if not most(lines, lambda line: "\t" in line):
        for delimiter, pattern in ((";", r'[.?!]"*; ?"*\w'), (",", r'[.?!]"*,"*\w')):
            if most(lines, re.compile(pattern).search):
                return delimiter
    return "\t"


def _refuse_second_column(path: Path, lines: list[tuple[int, str]]) -> None:
    """It would be read as part of the text, and give away the position of the sentence beside it."""
    if most((line for _, line in lines), _TWO_CELLS.search):
        number = next(number for number, line in lines if _TWO_CELLS.search(line))
        raise fault(path, number, f"the lines have a second column, after a tab. Remove it. {_IF_LABELS}")


def _only_column(path: Path, lines: list[tuple[int, str]], options: Options) -> list[tuple[int, str]]:
    """The documents of an `<eos>` file that a spreadsheet saved with more columns, which must be empty."""
    for delimiter in ",;":
        top = [cells_of(line, delimiter) for _, line in lines[:SAMPLE_LINES]]
        with_text = {tuple(bool(EOS.search(cell)) for cell in cells) for cells in top}
        # In a table, every row has the same several cells, and `<eos>` in the same one of them.
        is_table = len(with_text) == 1 and len(top[0]) > 1 and sum(with_text.pop()) == 1
        if is_table and not any(cell[:1] == " " for cells in top for cell in cells):
            table = text.read_rows(path, delimiter, encoding=options.encoding)
            rows = [(number, list(filter(None, cells))) for number, cells in table]
            for number, cells in rows:
                if len(cells) > 1:
                    raise fault(path, number, _BESIDE_THE_TEXT)
            return [(number, cells[0]) for number, cells in rows]
    return [(number, unquoted(line.strip())) for number, line in lines]


def _eos(path: Path, options: Options) -> Iterator[Document]:
    # Whatever stuck to each first or last sentence would give its position away.
    with_words = [
        (number, line) for number, line in filled_lines(path, options.encoding) if any(map(str.isalnum, line))
    ]
    lines = _only_column(path, with_words, options)
    for beside in (_ID_COLUMN.search, _TWO_CELLS.search):
        if most((line for _, line in lines), beside):
            raise fault(path, next(number for number, line in lines if beside(line)), _BESIDE_THE_TEXT)
    return (Document(path, number, tuple(EOS.split(line))) for number, line in lines)


def _tabs(path: Path, options: Options) -> Iterator[Document]:
    rows = list(text.read_rows(path, _cell_delimiter(path, options), encoding=options.encoding))
    wide = [(number, cells) for number, cells in rows[:SAMPLE_LINES] if sum(map(bool, cells)) > 1]
    is_name = [[bool(_SHORT_NAME.fullmatch(cell)) for cell in cells if cell] for _, cells in wide]
    only_names = [all(row) for row in is_name]
    if len(wide) > 1 and only_names[0] and not any(only_names[1:]):
        raise fault(path, wide[0][0], f"this looks like a header. {columns.expected(options)}")
    for side, index in (("first", 0), ("last", -1)):
        if len(wide) > 2 and all(row[index] for row in is_name) and not all(only_names):
            cause = f"the {side} column holds names or numbers, not sentences."
            raise fault(path, wide[0][0], f"{cause} Remove it, or add a header. {_IF_LABELS}")
    return (Document(path, number, tuple(cells)) for number, cells in rows)


def _refuse_label_column(documents: list[Document], options: Options) -> list[Document]:
    """Labels or titles of any length, as the first or last cell. A model would learn to put them in their place."""
    rows = list({tuple(filter(None, document.texts)) for document in documents})
    rows = [row for row in rows if len(row) > 1]
    if options.layout != "auto" or len(rows) < 4:
        return documents
    for side, edge, inner in (("first", 0, -1), ("last", -1, 0)):
        cells, others = [row[edge] for row in rows], [row[inner] for row in rows]
        repeats = len(set(cells)) * 2 <= len(set(others)) and all(len(row) == 2 for row in rows)
        unlike_sentences = _share_with_full_stop(cells) <= 0.1 and _share_with_full_stop(others) >= 0.8
        if repeats or unlike_sentences:
            cause = f"the {side} column holds labels or titles, such as {min(cells)!r:.60}, not sentences. Remove it."
            remedy = f"{_IF_LABELS} If they are sentences after all, set `layout: tabs`."
            raise fault(documents[0].path, documents[0].line, f"{cause} {remedy}")
    return documents


def _share_with_full_stop(cells: list[str]) -> float:
    return sum(map(has_full_stop, cells)) / len(cells)


def _paragraphs(path: Path, options: Options) -> Iterator[Document]:
    lines = list(filled_lines(path, options.encoding))
    _refuse_second_column(path, lines)
    for number, line in lines:
        yield Document(path, number, document_sentences(path, number, unquoted(line.strip())))


def _sentence_blocks(path: Path, options: Options) -> Iterator[Document]:
    blocks = list(blocks_of(text.read_lines(path, options.encoding)))
    _refuse_second_column(path, [line for block in blocks for line in block])
    for block in blocks:
        yield Document(path, block[0][0], tuple(line for _, line in block))


def _title_abstract(path: Path, options: Options) -> Iterator[Document]:
    for block in blocks_of(text.read_lines(path, options.encoding)):
        if len(block) > 2:
            raise fault(path, block[2][0], "a title and its abstract must be followed by an empty line. Add one.")
        yield Document(path, block[-1][0], document_sentences(path, *block[-1]))


def _logeswaran(path: Path, options: Options) -> Iterator[Document]:
    root = path.parent.parent
    preferred, other = (root / name for name in DOCUMENT_FOLDERS)
    folder = preferred if preferred.is_dir() else other
    for number, line in filled_lines(path, options.encoding):
        name = line.strip()
        names = [] if "/" in name or len(name) > 200 else [name, f"a{name}.txt", f"{name}.txt"]
        file = next((folder / name for name in names if (folder / name).is_file()), None)
        if file is None:
            raise fault(path, number, f"{folder} has no file for {name!r:.60}. Unpack the whole archive.")
        yield Document(file, 1, tuple(sentence for _, sentence in filled_lines(file, options.encoding)))


def _vist(path: Path, content: Any, options: Options) -> Iterator[Document]:
    annotations = content.get("annotations") if isinstance(content, dict) else None
    if not isinstance(annotations, list):
        raise fault(path, None, "a VIST story-in-sequence file must have a list of `annotations`.")
    names = {"text": ["original_text"], "document": ["story_id"], "position": ["worker_arranged_photo_order"]}
    rows = (row[0] if isinstance(row, list) and len(row) == 1 else row for row in annotations)
    options = options.model_copy(update={"columns": names | options.columns})
    return _documents_in(path, options, tables.json_table(path, list(rows), _table_options(options), "annotation"))


def _json(path: Path, options: Options) -> Iterator[Document]:
    content = text.read_json(path, options.encoding)
    if options.layout == "vist" or (isinstance(content, dict) and "annotations" in content):
        return _vist(path, content, options)
    return parts.of_json(path, content, _table_options(options), partial(_documents_in, path, options), options)


def _table_options(options: Options) -> tables.TableOptions:
    return tables.TableOptions(
        is_header=lambda keys: columns.match(keys, options) is not None,
        remedy=partial(headerless.advice, options=options),
        by_position=options.by_position,
        encoding=options.encoding,
    )


def _documents_in(path: Path, options: Options, table: tables.Table) -> Iterator[Document]:
    rows = headerless.below_any_header(path, table.rows, options) if options.by_position else table.rows
    return columns.documents(path, rows, options, table.class_names)


def _table(file_format: str, path: Path, options: Options) -> Iterator[Document]:
    return _documents_in(path, options, tables.read_table(path, _table_options(options), file_format))


def _sts_benchmark(path: Path, options: Options) -> Iterator[Document]:
    return columns.documents(path, benchmark_files.read_sts_benchmark(path, options.encoding), options)


def _workbook(path: Path, options: Options) -> Iterator[Document]:
    return parts.of_workbook(path, _table_options(options), partial(_documents_in, path, options), options)


def _header(path: Path, options: Options) -> Header | None:
    header = text.find_header(path, _table_options(options).is_header, options.encoding)
    if header is None or options.task_type.labelled or options.columns:
        return header
    # One word makes a header for ordering, and prose has such words too: "speech, text, and images".
    prose = any(len(name) > 60 or _PROSE_IN_HEADER.search(name) for name in header.names)
    below_prose = len(header.names) == 1 and any(has_full_stop(line) or "<eos>" in line for _, line in header.above)
    return None if prose or below_prose else header


class Reader(NamedTuple):
    """How the files of one layout become documents."""

    read: Callable[[Path, Options], Iterator[Document]]
    holds: Callable[[TaskType], bool] = lambda task: not task.labelled
    """Whether the layout can hold a task. By default it has no place for labels."""
    together: Callable[[list[Document], Options], list[Document]] | None = None
    """A last step for what one file cannot show. It gets all the documents of this layout, and returns each."""


def _any_task(task: TaskType) -> bool:
    return True


def _one_text(task: TaskType) -> bool:
    return not (task.per_sentence or task.pair)


_CONTAINERS = ("datasets", "xlsx", "parquet", "logeswaran")

READERS = {
    "eos": Reader(_eos),
    "tabs": Reader(_tabs, together=_refuse_label_column),
    "paragraphs": Reader(_paragraphs),
    "blocks": Reader(_sentence_blocks),
    "title_abstract": Reader(_title_abstract),
    "logeswaran": Reader(_logeswaran),
    "vist": Reader(_json),
    "rebart": Reader(partial(_table, "jsonl")),
    "rocstories": Reader(partial(_table, "table")),
    "pubmed": Reader(labelled_lines.read, lambda task: task.per_sentence, labelled_lines.find_labels),
    "lines": Reader(labelled_lines.read_each, lambda task: not task.per_sentence, labelled_lines.find_labels),
    "label_space_text": Reader(prefixed_lines.read, _one_text, prefixed_lines.refuse_numbered_lines),
    "fasttext": Reader(prefixed_lines.read_fasttext, _one_text),
    "sts_benchmark": Reader(_sts_benchmark, lambda task: task.target.cell == "number"),
    "jsonl": Reader(partial(_table, "jsonl"), _any_task),
    "json": Reader(_json, _any_task),
    "csv": Reader(partial(_table, "table"), _any_task),
    "tsv": Reader(partial(_table, "table"), _any_task),
    "parquet": Reader(partial(_table, "parquet"), _any_task),
    "xlsx": Reader(_workbook, _any_task),
    "datasets": Reader(partial(_table, "arrow"), _any_task),
}


def is_document_list(path: Path) -> bool:
    """Whether a file is one of the lists in Logeswaran's archive, which name other files."""
    root = path.parent.parent
    return path.parent.name == "split" and any((root / name).is_dir() for name in DOCUMENT_FOLDERS)


def _prose_layout(path: Path, sample: list[tuple[int, str]]) -> str:
    """Tells apart the layouts without any marks, by which of their lines hold several sentences."""
    # For each line of each block, whether it holds several sentences.
    blocks = [[len(split_sentences(line[:2000])) > 1 for _, line in block] for block in blocks_of(iter(sample))]
    pairs = [block for block in blocks if len(block) == 2]
    if len(pairs) > len(blocks) / 2 and pairs.count([False, True]) > len(pairs) / 2:
        return "title_abstract"
    lines = sum(map(len, blocks))
    with_several = sum(block.count(True) for block in blocks)
    with_full_stop = sum(has_full_stop(line) for _, line in sample)
    if with_several >= lines / 2 and with_full_stop >= lines / 2:
        return "paragraphs"
    if with_several <= lines / 4 and with_full_stop >= 0.75 * lines and sum(len(block) > 1 for block in blocks) > 1:
        return "blocks"
    raise fault(
        path,
        next(number for number, line in sample if line.strip()),
        "cannot tell where documents and sentences end. Join each document's sentences with ` <eos> ` or tabs, "
        "or name the layout: `layout: paragraphs` (a document a line), `blocks` (a sentence a line, an empty line "
        "after each document) or `title_abstract`.",
    )


def _layout_of_container(path: Path) -> str | None:
    """The layout of a path that is not itself a text of documents: a binary table, or a list of other files."""
    if saved_datasets.is_saved(path) or ending(path) == ".arrow":
        return "datasets"
    if ending(path) in workbooks.ENDINGS:
        return "xlsx"
    with open_bytes(path) as stream:
        if stream.read(4) == b"PAR1" or ending(path) == ".parquet":
            return "parquet"
    return "logeswaran" if is_document_list(path) else None


def _layout_of_text(path: Path, options: Options) -> str:
    """A text file's layout, from its content: `.tsv` files often hold no tabs, and `.json` ones JSON Lines."""
    sample = list(
        itertools.islice(itertools.dropwhile(is_empty, text.read_lines(path, options.encoding)), SAMPLE_LINES)
    )
    lines = [line.strip() for _, line in sample if line.strip()]
    if not lines:
        raise fault(path, None, "the file is empty. Copy it again, or remove it.")
    if re.match(r"\[\s*(\{|$)|\{$", lines[0]) or (ending(path) == ".json" and not most(lines[1:], _OBJECT.fullmatch)):
        return "json"
    if ending(path) in (".json", ".jsonl", ".ndjson") or most(lines, _OBJECT.fullmatch):
        return "jsonl"
    if options.task_type.per_sentence and labelled_lines.has_marks(lines):
        return "pubmed"
    if not options.by_position and _header(path, options):
        return "csv"
    if _one_text(options.task_type) and (prefixed := prefixed_lines.layout_of(lines)):
        return prefixed
    if options.columns:
        return "csv"
    if lines[0].startswith("main-") and benchmark_files.is_sts_benchmark(path, options.encoding):
        return "sts_benchmark"
    if options.task_type.labelled:
        has_header = text.find_header(path, columns.all_usual, options.encoding) is not None
        if has_header or options.task_type.pair or not labelled_lines.has_two_cells(lines):
            return "csv"
        return "pubmed" if options.task_type.per_sentence else "lines"
    if most(lines, EOS.search):
        return "eos"
    if most(lines, lambda line: "\t" in line) or _cell_delimiter(path, options) != "\t":
        return "tabs"
    if any(map(EOS.search, lines)):
        return "eos"
    if ending(path) == ".csv":
        raise tables.no_header(path, tables.first_cells(path, options.encoding), _table_options(options))
    return _prose_layout(path, sample)


class FileContent(NamedTuple):
    """The documents of one file, and how it was read."""

    documents: list[Document]
    layout: str
    encoding: str | None
    """None for a container, unless the dataset names one."""


def _encoding(path: Path, options: Options) -> str:
    if options.encoding:
        check_encoding(path, options.encoding)
    return options.encoding or detect_encoding(path)


def open_documents(path: Path, options: Options) -> tuple[Iterator[Document], str, str | None]:
    """A file's documents, which may be read only as they are taken, with its layout and its encoding."""
    layout = _layout_of_container(path) if options.layout == "auto" else options.layout
    if layout not in _CONTAINERS:
        options = options.model_copy(update={"encoding": _encoding(path, options)})
    layout = layout or _layout_of_text(path, options)
    if not READERS[layout].holds(options.task_type):
        fitting = ", ".join(name for name, reader in READERS.items() if reader.holds(options.task_type))
        raise fault(path, None, f"the {layout} layout cannot hold the {options.task} task. These can: {fitting}.")
    shown = "tsv" if layout == "csv" and ending(path) == ".tsv" else layout
    return READERS[layout].read(path, options), shown, options.encoding


def _read_file(path: Path, options: Options) -> FileContent:
    opened, layout, encoding = open_documents(path, options)
    documents = list(opened)
    if not documents:
        raise fault(path, None, "the file holds no documents. Copy it again, or remove it.")
    return FileContent(documents, layout, encoding)


def _read_two_files(path: Path, labels: Path, options: Options) -> dict[Path, FileContent]:
    """The file of texts gets the documents, and that of labels none."""
    encodings = {file: _encoding(file, options) for file in (path, labels) if not _layout_of_container(file)}
    documents = list(two_files.read(path, labels, options))
    if not documents:
        raise fault(path, None, "the file holds no documents. Copy it again, or remove it.")
    return {
        path: FileContent(documents, "two files", encodings.get(path)),
        labels: FileContent([], "two files", encodings.get(labels)),
    }


def read(paths: Iterable[Path], options: Options) -> dict[Path, FileContent]:
    """The content of each of a dataset's files."""
    files = list(dict.fromkeys(paths))
    labels_of = label_files(files)
    contents: dict[Path, FileContent] = {}
    for path in files:
        if path in labels_of:
            contents |= _read_two_files(path, labels_of[path], options)
        elif path not in labels_of.values():
            contents[path] = _read_file(path, options)
    for layout, reader in READERS.items():
        alike = {path: content for path, content in contents.items() if content.layout == layout}
        if not (alike and reader.together):
            continue
        documents = [document for content in alike.values() for document in content.documents]
        finished = iter(reader.together(documents, options))
        for path, content in alike.items():
            contents[path] = content._replace(documents=list(itertools.islice(finished, len(content.documents))))
    return contents
