"""Documents with titles, nested sections and paragraphs, from JSON Lines, Parquet, Markdown and WikiText."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm.data.corpora.corpus_files import text_of
from sentlm.text import fault, read_lines, tidy
from sentlm.text.tables import TableOptions, format_of, read_table

Paragraph = str | tuple[str, ...]
"""Text, or its sentences where the file already has them apart."""

_WIKI_HEADING = re.compile(r"((?:= ?){1,9}+)([^=].*?) ?((?:= ?)++)")
_MARKDOWN_HEADING = re.compile(r"#{1,6} \S")
_WIKI_MARK = re.compile(r" @([-,.])@ ")
_FRONT_MATTER = re.compile(r"---\n(\w[\w-]*:.*?\n)(?:---|\.\.\.)\n", re.DOTALL)
_LONGEST_HEADING = 500


@dataclass
class DocumentSection:
    """A heading and the paragraphs directly under it."""

    title: str
    level: int
    """0 for the text before the first heading, 1 for a section, 2 for a section of that, and so on."""
    paragraphs: list[Paragraph] = field(default_factory=list)


@dataclass
class StructuredDocument:
    """A titled document, with its sections flattened into one list."""

    title: str
    sections: list[DocumentSection] = field(default_factory=list)
    """In reading order. Only those with text of their own."""


def read_documents(
    paths: Iterable[Path], layout: str | None = None, encoding: str | None = None
) -> Iterator[StructuredDocument]:
    """Every document that has text. Only one is held in memory, or for Markdown one file."""
    for path in paths:
        if format_of(path) in ("jsonl", "parquet", "arrow"):
            documents = _from_records(path, layout, encoding)
        else:
            style = layout or ("markdown" if format_of(path) == "markdown" else _detect(path, encoding))
            documents = _outline(_blocks((line for _, line in read_lines(path, encoding)), style))
        yield from (document for document in documents if document.sections)


def _style_of(lines: Iterable[str]) -> str | None:
    for line in map(str.strip, lines):
        if _MARKDOWN_HEADING.match(line):
            return "markdown"
        if _wiki_heading(line):
            return "wikitext"
    return None


def _detect(path: Path, encoding: str | None) -> str:
    start = [line for _, line in itertools.islice(read_lines(path, encoding), 2000)]
    if (style := _style_of(start)) is None and any(map(str.strip, start)):
        cause = "found no heading such as `# Title` or `= Title =`. Add headings, or say `layout` in its entry."
        raise fault(path, None, cause)
    return style or "wikitext"


def _blocks(lines: Iterable[str], style: str) -> Iterator[tuple[int, str]]:
    """Headings, each with its rank from 1, and paragraphs with rank 0."""
    return _markdown("".join(f"{line}\n" for line in lines)) if style == "markdown" else _wikitext(lines)


def _wiki_heading(line: str) -> tuple[int, str] | None:
    if len(line) >= _LONGEST_HEADING or not line.startswith("="):
        return None
    match = _WIKI_HEADING.fullmatch(line)
    if match is None:
        return None
    opening, title, closing = match.groups()
    rank = opening.count("=")
    return (rank, title) if rank == closing.count("=") else None


def _wikitext(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    after_gap = True
    for raw in lines:
        line = _WIKI_MARK.sub(r"\1", tidy(raw))
        heading = _wiki_heading(line)
        # The key to a table, `= Goals ; A =`, looks like a title, but it follows its text without an empty line.
        if heading and (heading[0] > 1 or after_gap):
            yield heading
        elif line:
            yield 0, line
        after_gap = not line


def _markdown(text: str) -> Iterator[tuple[int, str]]:
    """Prose only: code blocks, tables, HTML and images are left out, and links keep their words."""
    from markdown_it import MarkdownIt

    if front := _FRONT_MATTER.match(text):
        if title := re.search(r"^title:(.+)$", front[1], re.MULTILINE):
            yield 1, tidy(title[1]).strip("\"'")
        text = text[front.end() :]
    for opening, content in itertools.pairwise(MarkdownIt().enable("table").parse(text)):
        if opening.type in ("heading_open", "paragraph_open"):
            line = tidy("".join(map(_words_of_token, content.children or ())))
            rank = int(opening.tag[1]) if opening.type == "heading_open" else 0
            if line:
                yield rank, line


def _words_of_token(token: Any) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return " "
    return token.content if token.type in ("text", "code_inline") else ""


def _outline(blocks: Iterable[tuple[int, str]], title: str | None = None) -> Iterator[StructuredDocument]:
    """A heading of rank 1 opens a document. With a `title` there is one document, and every heading is a section."""
    document, section = StructuredDocument(title or ""), DocumentSection("", 0)
    open_ranks: list[int] = []
    for rank, text in blocks:
        if rank == 0:
            if not section.paragraphs:
                document.sections.append(section)
            section.paragraphs.append(text)
        elif rank == 1 and (title is None or (text == title and not document.sections)):
            yield document
            document, section, open_ranks = StructuredDocument(text), DocumentSection("", 0), []
        else:
            open_ranks = [*(outer for outer in open_ranks if outer < rank), rank]
            section = DocumentSection(text, len(open_ranks))
    yield document


def _from_records(path: Path, layout: str | None, encoding: str | None) -> Iterator[StructuredDocument]:
    rows = read_table(path, TableOptions(encoding=encoding)).rows
    if (first := next(rows, None)) is None:
        return
    rows = itertools.chain([first], rows)
    if format_of(path) != "jsonl" and set(first[1]) == {"text"}:  # the hub's WikiText: one row a line
        yield from _outline(_blocks((text_of(path, where, row["text"]) for where, row in rows), layout or "wikitext"))
        return
    for where, record in rows:
        title = text_of(path, where, record.get("title"))
        if record.get("sections") is not None or record.get("paragraphs") is not None:
            yield StructuredDocument(title, list(_sections(path, where, {**record, "title": "", "level": 0}, 0)))
        elif isinstance(text := record.get("text"), str):
            text_of(path, where, text)  # only to check it, since tidying would join its lines
            lines = text.split("\n")
            yield from _outline(_blocks(lines, layout or _style_of(lines) or "wikitext"), title or None)
        else:
            keys = ", ".join(record) or "nothing"
            raise fault(path, where, f"a document needs `sections`, `paragraphs` or `text`, and this has {keys}.")


def _paragraph(path: Path, where: int | str, given: Any) -> Paragraph:
    if not isinstance(given, list):
        return text_of(path, where, given)
    sentences = [text_of(path, where, sentence) for sentence in given]
    return tuple(sentence for sentence in sentences if sentence)


def _sections(path: Path, where: int | str, record: Any, depth: int) -> Iterator[DocumentSection]:
    """A section and all below it. Its level is its `level`, or else how deeply it is nested."""
    if not isinstance(record, Mapping) or all(record.get(key) is None for key in ("paragraphs", "sections", "title")):
        raise fault(path, where, 'a section is an object such as {"title": "...", "paragraphs": ["..."]}. Mend it.')
    level = depth if record.get("level") is None else record["level"]
    if type(level) is not int or not 0 <= level < 100:
        raise fault(path, where, f"a section's level is a number from 0 to 99, not {repr(level)[:40]}. Mend it.")
    if record.get("text") is not None and record.get("paragraphs") is None and depth:
        raise fault(path, where, "a section holds its text as a list under `paragraphs`, not as `text`. Mend it.")
    paragraphs, inner = (record.get(key) or [] for key in ("paragraphs", "sections"))
    if not (isinstance(paragraphs, list) and isinstance(inner, list)):
        raise fault(path, where, "`paragraphs` and `sections` are lists. Mend this document.")
    read = [_paragraph(path, where, paragraph) for paragraph in paragraphs]
    if any(read):
        yield DocumentSection(text_of(path, where, record.get("title")), level, list(filter(None, read)))
    for section in inner:
        yield from _sections(path, where, section, level + 1)
