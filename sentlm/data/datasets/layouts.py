"""One reader for each layout, and how a file shows which one it has. A new layout is a function and a line here."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sentlm import text
from sentlm.data.datasets import columns
from sentlm.data.datasets.discovery import ending
from sentlm.data.datasets.options import Options
from sentlm.data.records import Document
from sentlm.data.sentences import split_sentences
from sentlm.text import fault
from sentlm.text.delimited import Header, unquoted
from sentlm.text.lines import open_bytes

_SAMPLE_LINES = 400
_NAME = re.compile(r"[\w-]{1,30}( [\w-]{1,12})?")
_LABEL = re.compile(r"\S{1,40}( \S{1,40}){0,2}")
_OBJECT = re.compile(r'\{\s*["\'].*\}')
_ID_COLUMN = re.compile(r"^(?:[\w.-]{1,40}\t|\d+[,;]\S)|\t[\w-]{1,40}$")
_AFTER_SENTENCE = r"[.?!]"
_AFTER_LABEL = r'^"?[\w -]{1,40}'
_PUBMED_LINE = re.compile(rf'"?###|{_AFTER_LABEL}"?[;,]\S|.*\t')


def _is_empty(line: tuple[int, str]) -> bool:
    return not line[1].strip()


def _ended(line: str) -> bool:
    return line.rstrip().rstrip(" \"')]”").endswith((".", "?", "!"))


def _filled(path: Path) -> Iterator[tuple[int, str]]:
    return itertools.filterfalse(_is_empty, text.read_lines(path))


def _blocks(lines: Iterator[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    return (list(block) for empty, block in itertools.groupby(lines, _is_empty) if not empty)


def _most(lines: Iterable[str], holds: Callable[[str], object]) -> bool:
    answers = [bool(holds(line)) for line in itertools.islice(lines, _SAMPLE_LINES)]
    return any(answers) and sum(answers) * 2 >= len(answers)


def _delimiter(path: Path, before: str) -> str:
    """A tab, unless a spreadsheet saved the file with semicolons or commas, which then follow the pattern `before`."""
    lines = [line for _, line in itertools.islice(_filled(path), _SAMPLE_LINES)]
    if not _most(lines, lambda line: "\t" in line):
        for delimiter in ";,":
            if _most(lines, re.compile(rf'{before}"*{delimiter}"*\w').search):
                return delimiter
    return "\t"


def _eos(path: Path, options: Options) -> Iterator[Document]:
    # Whatever stuck to each first or last sentence would give its position away.
    lines = [(number, unquoted(line.strip())) for number, line in _filled(path) if any(map(str.isalnum, line))]
    if _most((line for _, line in lines), _ID_COLUMN.search):
        cause = "a column of names or numbers stands beside the text. Remove it, or add a header that names `text`."
        raise fault(path, next(number for number, line in lines if _ID_COLUMN.search(line)), cause)
    return (Document(path, number, tuple(columns.EOS.split(line))) for number, line in lines)


def _tabs(path: Path, options: Options) -> Iterator[Document]:
    rows = list(text.read_rows(path, _delimiter(path, _AFTER_SENTENCE)))
    wide = [row for row in rows[:_SAMPLE_LINES] if sum(map(bool, row[1])) > 1]
    names = [[bool(_NAME.fullmatch(cell)) for cell in cells if cell] for _, cells in wide]
    if len(wide) > 1 and all(names[0]) and not any(map(all, names[1:])):
        raise fault(path, wide[0][0], f"this looks like a header. {columns.expected(options)}")
    for index in (0, -1):
        if len(wide) > 2 and all(row[index] for row in names) and not all(map(all, names)):
            cause = f"the {'last' if index else 'first'} column holds names or numbers, not sentences."
            raise fault(path, wide[0][0], f"{cause} Remove it, or add a header. {columns.expected(options)}")
    return (Document(path, number, tuple(cells)) for number, cells in rows)


def _paragraphs(path: Path, options: Options) -> Iterator[Document]:
    for number, line in _filled(path):
        yield Document(path, number, columns.document_sentences(path, number, unquoted(line.strip())))


def _sentence_blocks(path: Path, options: Options) -> Iterator[Document]:
    for block in _blocks(text.read_lines(path)):
        yield Document(path, block[0][0], tuple(line for _, line in block))


def _title_abstract(path: Path, options: Options) -> Iterator[Document]:
    for block in _blocks(text.read_lines(path)):
        if len(block) > 2:
            raise fault(path, block[2][0], "a title and its abstract must be followed by an empty line. Add one.")
        yield Document(path, block[-1][0], columns.document_sentences(path, *block[-1]))


def _logeswaran(path: Path, options: Options) -> Iterator[Document]:
    root = path.parent.parent
    folder = root / ("txt_tokenized" if (root / "txt_tokenized").is_dir() else "sentences")
    for number, line in _filled(path):
        name = line.strip()
        names = [] if "/" in name or len(name) > 200 else [name, f"a{name}.txt", f"{name}.txt"]
        found = next((folder / each for each in names if (folder / each).is_file()), None)
        if found is None:
            raise fault(path, number, f"{folder} has no file for {name!r:.60}. Unpack the whole archive.")
        yield Document(found, 1, tuple(sentence for _, sentence in _filled(found)))


def _pubmed(path: Path, options: Options) -> Iterator[Document]:
    rows = list(text.read_rows(path, _delimiter(path, _AFTER_LABEL)))
    # Where `###` opens documents, empty lines say nothing. Where it does not, they end documents.
    marked = any(cells[0].startswith("###") for _, cells in rows)
    documents: list[list[tuple[int, str, str]]] = [] if marked else [[]]
    previous = 0
    for number, cells in rows:
        filled = [cell for cell in cells if cell]
        opens = cells[0].startswith("###")
        if opens or (not marked and number > previous + 1):
            documents.append([])
        previous = number
        if opens or not (documents or (len(filled) == 2 and filled[1].endswith((".", "?", "!")))):
            continue  # a mark, or a title above the first
        if len(filled) != 2 or not documents or not _LABEL.fullmatch(filled[0]):
            raise fault(path, number, "expected `###id`, or below it a label, a tab and a sentence. Mend the line.")
        documents[-1].append((number, *filled))  # type: ignore[arg-type]
    for document in filter(None, documents):
        numbers, labels, sentences = zip(*document, strict=True)
        yield Document(path, numbers[0], sentences, labels if options.task_type.target == "sentence" else ())


def _vist(path: Path, content: Any, options: Options) -> Iterator[Document]:
    annotations = content.get("annotations") if isinstance(content, dict) else None
    if not isinstance(annotations, list):
        raise fault(path, None, "a VIST story-in-sequence file must have a list of `annotations`.")
    names = {"text": ["original_text"], "document": ["story_id"], "position": ["worker_arranged_photo_order"]}
    rows = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in annotations)
    options = options.model_copy(update={"columns": names | options.columns})
    return columns.documents(path, _objects(path, rows, "annotation"), options)


def _objects(path: Path, values: Any, noun: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict):
            raise fault(path, f"{noun} {number}", "this must be a JSON object. Mend or remove it.")
        yield f"{noun} {number}", value


def _json(path: Path, options: Options) -> Iterator[Document]:
    content = text.read_json(path)
    if options.layout == "vist" or (isinstance(content, dict) and "annotations" in content):
        return _vist(path, content, options)
    return columns.documents(path, _objects(path, content if isinstance(content, list) else [content], "item"), options)


def _jsonl(path: Path, options: Options) -> Iterator[Document]:
    return columns.documents(path, text.read_jsonl(path), options)


def _parquet(path: Path, options: Options) -> Iterator[Document]:
    rows = ((f"row {number}", row) for number, row in text.read_parquet(path))
    return columns.documents(path, rows, options, text.parquet_label_names(path))


def _header(path: Path, options: Options) -> Header | None:
    header = text.find_header(path, lambda keys: columns.match(keys, options) is not None)
    if header is None or options.task_type.target != "order" or options.columns or options.layout != "auto":
        return header
    # One word makes a header for ordering, and prose has such words too: "speech, text, and images".
    prose = any(len(name) > 60 or name.endswith((".", "?", "!")) or "<eos>" in name for name in header.names)
    below_prose = len(header.names) == 1 and any(_ended(line) or "<eos>" in line for _, line in header.above)
    return None if prose or below_prose else header


def _table(path: Path, options: Options) -> Iterator[Document]:
    if (header := _header(path, options)) is None:
        number, line = next(_filled(path), (1, ""))
        raise fault(path, number, f"found no usable header; the file starts {line!r:.80}. {columns.expected(options)}")
    return columns.documents(path, text.rows_under(path, header), options)


class Reader(NamedTuple):
    read: Callable[[Path, Options], Iterator[Document]]
    targets: tuple[str, ...] = ("order",)
    """The `TaskType.target`s that the layout can hold."""


_ANY = ("order", "sentence", "document")

READERS = {
    "eos": Reader(_eos),
    "tabs": Reader(_tabs),
    "paragraphs": Reader(_paragraphs),
    "blocks": Reader(_sentence_blocks),
    "title_abstract": Reader(_title_abstract),
    "logeswaran": Reader(_logeswaran),
    "vist": Reader(_json),
    "rebart": Reader(_jsonl),
    "rocstories": Reader(_table),
    "pubmed": Reader(_pubmed, ("order", "sentence")),
    "jsonl": Reader(_jsonl, _ANY),
    "json": Reader(_json, _ANY),
    "csv": Reader(_table, _ANY),
    "tsv": Reader(_table, _ANY),
    "parquet": Reader(_parquet, _ANY),
}


def is_document_list(path: Path) -> bool:
    """Whether a file is one of the lists in Logeswaran's archive, which name other files."""
    root = path.parent.parent
    return path.parent.name == "split" and any((root / name).is_dir() for name in ("txt_tokenized", "sentences"))


def _prose_layout(path: Path, sample: list[tuple[int, str]]) -> str:
    """Tells apart the layouts without any marks, by which of their lines hold several sentences."""
    blocks = [[len(split_sentences(line[:2000])) > 1 for _, line in block] for block in _blocks(iter(sample))]
    pairs = [block for block in blocks if len(block) == 2]
    lines = [several for block in blocks for several in block]
    if len(pairs) * 2 > len(blocks) and sum(pair == [False, True] for pair in pairs) * 2 > len(pairs):
        return "title_abstract"
    ended = sum(_ended(line) for _, line in sample)
    if sum(lines) * 2 >= len(lines) and ended * 2 >= len(lines):
        return "paragraphs"
    if sum(lines) * 4 <= len(lines) and ended * 4 >= len(lines) * 3 and sum(len(block) > 1 for block in blocks) > 1:
        return "blocks"
    raise fault(
        path,
        next(number for number, line in sample if line.strip()),
        "cannot tell where documents and sentences end. Join each document's sentences with ` <eos> ` or tabs, "
        "or name the layout: `layout: paragraphs` (a document a line), `blocks` (a sentence a line, an empty line "
        "after each document) or `title_abstract`.",
    )


def detect(path: Path, options: Options) -> str:
    """A file's layout, from its content: `.tsv` files often hold no tabs, and `.json` ones JSON Lines."""
    with open_bytes(path) as stream:
        if stream.read(4) == b"PAR1" or ending(path) == ".parquet":
            return "parquet"
    if is_document_list(path):
        return "logeswaran"
    sample = list(itertools.islice(itertools.dropwhile(_is_empty, text.read_lines(path)), _SAMPLE_LINES))
    lines = [line.strip() for _, line in sample if line.strip()]
    if not lines:
        raise fault(path, None, "the file is empty. Copy it again, or remove it.")
    if re.match(r"\[\s*(\{|$)|\{$", lines[0]) or (ending(path) == ".json" and not _most(lines[1:], _OBJECT.fullmatch)):
        return "json"
    if ending(path) in (".json", ".jsonl", ".ndjson") or _most(lines, _OBJECT.fullmatch):
        return "jsonl"
    if any(re.match('"?###', line) for line in lines[:30]) and _most(lines, _PUBMED_LINE.match):
        return "pubmed"
    if _header(path, options) or options.columns:
        return "csv"
    if options.task_type.target != "order":
        in_blocks = len(list(_blocks(iter(sample)))) > 1 and all(line.count("\t") == 1 for line in lines)
        return "pubmed" if options.task_type.target == "sentence" and in_blocks else "csv"
    if _most(lines, columns.EOS.search):
        return "eos"
    if _most(lines, lambda line: "\t" in line) or _delimiter(path, _AFTER_SENTENCE) != "\t":
        return "tabs"
    if any(map(columns.EOS.search, lines)):
        return "eos"
    return "csv" if ending(path) == ".csv" else _prose_layout(path, sample)


def read(path: Path, options: Options) -> tuple[str, list[Document]]:
    """A file's layout and its documents."""
    layout = detect(path, options) if options.layout == "auto" else options.layout
    target = options.task_type.target
    if target not in READERS[layout].targets:
        fitting = ", ".join(name for name, reader in READERS.items() if target in reader.targets)
        raise fault(path, None, f"the {layout} layout cannot hold the {options.task} task. These can: {fitting}.")
    documents = list(READERS[layout].read(path, options))
    if not documents:
        raise fault(path, None, "the file holds no documents. Copy it again, or remove it.")
    return ("tsv" if layout == "csv" and ending(path) == ".tsv" else layout), documents
