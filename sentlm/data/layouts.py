"""One reader for each layout, and how a file shows which one it has. A new layout is a function and a line here."""

import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sentlm import text
from sentlm.data import columns
from sentlm.data.discovery import ending
from sentlm.data.records import TASKS, Document
from sentlm.data.sentences import split_sentences
from sentlm.data.spec import Options
from sentlm.text import fault
from sentlm.text.lines import open_bytes
from sentlm.text.tables import Header

_SAMPLE_LINES = 400
_NAME = re.compile(r"[\w-]{1,30}( [\w-]{1,12})?")


def _filled(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in text.read_lines(path) if line.strip())


def _blocks(lines: Iterator[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    return (list(block) for filled, block in itertools.groupby(lines, lambda line: bool(line[1].strip())) if filled)


def _eos(path: Path, options: Options) -> Iterator[Document]:
    for number, line in _filled(path):
        if any(map(str.isalnum, line)):  # a spreadsheet saves an empty row as its delimiters
            yield Document(path, number, tuple(columns.EOS.split(line)))


def _tabs(path: Path, options: Options) -> Iterator[Document]:
    rows = list(text.read_rows(path))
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
    return (Document(path, number, tuple(split_sentences(line))) for number, line in _filled(path))


def _sentence_blocks(path: Path, options: Options) -> Iterator[Document]:
    for block in _blocks(text.read_lines(path)):
        yield Document(path, block[0][0], tuple(line for _, line in block))


def _title_abstract(path: Path, options: Options) -> Iterator[Document]:
    for block in _blocks(text.read_lines(path)):
        if len(block) > 2:
            raise fault(path, block[2][0], "a title and its abstract must be followed by an empty line. Add one.")
        yield Document(path, block[-1][0], tuple(split_sentences(block[-1][1])))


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
    rows: list[tuple[int, str, str]] = []
    started = False
    for number, line in itertools.chain(text.read_lines(path), [(0, "###")]):
        opens = line.lstrip().startswith("###")
        # Where `###` opens documents, empty lines say nothing. Where it does not, they end documents.
        if rows and (opens or not (started or line.strip())):
            labels = tuple(label for _, label, _ in rows) if options.task == "labelling" else ()
            yield Document(path, rows[0][0], tuple(sentence for _, _, sentence in rows), labels)
            rows = []
        started |= opens
        if line.strip() and not opens:
            label, _, sentence = line.partition("\t")
            if not (label.strip() and sentence.strip()):
                raise fault(path, number, "expected `###id`, or a label, a tab and a sentence. Mend or remove it.")
            rows.append((number, label, sentence))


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
    return text.find_header(path, lambda keys: columns.match(keys, options) is not None)


def _table(path: Path, options: Options) -> Iterator[Document]:
    if (header := _header(path, options)) is None:
        number, line = next(_filled(path), (1, ""))
        raise fault(path, number, f"found no usable header; the file starts {line!r:.80}. {columns.expected(options)}")
    return columns.documents(path, text.rows_under(path, header), options)


class Reader(NamedTuple):
    read: Callable[[Path, Options], Iterator[Document]]
    tasks: tuple[str, ...] = ("ordering",)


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
    "pubmed": Reader(_pubmed, ("ordering", "labelling")),
    "jsonl": Reader(_jsonl, TASKS),
    "json": Reader(_json, TASKS),
    "csv": Reader(_table, TASKS),
    "tsv": Reader(_table, TASKS),
    "parquet": Reader(_parquet, TASKS),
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
    if sum(lines) * 2 > len(lines):
        return "paragraphs"
    ended = sum(line.rstrip(" \"')]”").endswith((".", "?", "!")) for _, line in sample)
    if sum(lines) * 4 <= len(lines) and ended * 4 >= len(lines) * 3 and (len(blocks) > 1 or len(lines) <= 64):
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
    sample = list(itertools.islice(text.read_lines(path), _SAMPLE_LINES))
    lines = [line.strip() for _, line in sample if line.strip()] or [line for _, line in _filled(path)]
    if not lines:
        raise fault(path, None, "the file is empty. Copy it again, or remove it.")

    def most(holds: Callable[[str], object]) -> bool:
        return sum(bool(holds(line)) for line in lines) * 2 >= len(lines)

    if ending(path) in (".json", ".jsonl", ".ndjson") or re.match(r'\{\s*("|$)|\[\s*(\{|$)', lines[0]):
        whole = lines[0][0] == "[" or not lines[0].endswith("}") or len(lines) == 1
        return "json" if whole and ending(path) not in (".jsonl", ".ndjson") else "jsonl"
    if any(line.startswith("###") for line in lines[:30]) and any("\t" in line for line in lines):
        return "pubmed"
    if _header(path, options) or options.columns:
        return "csv"
    if options.task != "ordering":
        in_blocks = len(list(_blocks(iter(sample)))) > 1 and most(lambda line: re.fullmatch(r"[\w -]+\t[^\t]+", line))
        header = all(_NAME.fullmatch(cell.strip()) for cell in lines[0].split("\t"))
        return "pubmed" if options.task == "labelling" and in_blocks and not header else "csv"
    if most(columns.EOS.search):
        return "eos"
    if most(lambda line: "\t" in line):
        return "tabs"
    if any(map(columns.EOS.search, lines)):
        return "eos"
    return "csv" if ending(path) == ".csv" else _prose_layout(path, sample)


def read(path: Path, options: Options) -> tuple[str, list[Document]]:
    """A file's layout and its documents."""
    layout = detect(path, options) if options.layout == "auto" else options.layout
    if options.task not in READERS[layout].tasks:
        fitting = ", ".join(name for name, reader in READERS.items() if options.task in reader.tasks)
        raise fault(path, None, f"the {layout} layout cannot hold the {options.task} task. These can: {fitting}.")
    if not (documents := list(READERS[layout].read(path, options))):
        raise fault(path, None, "the file holds no documents. Copy it again, or remove it.")
    return ("tsv" if layout == "csv" and ending(path) == ".tsv" else layout), documents
