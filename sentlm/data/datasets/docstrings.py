"""Paragraphs of prose from the standard library's docstrings. The modules are parsed, never imported."""

import ast
import os
import re
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path

from sentlm.data.records import Document
from sentlm.data.sentences import split_sentences
from sentlm.text import tidy

FEWEST, MOST = 3, 10

# Tests, other people's packages, and the parts that distributions ship separately.
_LEFT_OUT = re.compile(
    r"tests?|.*_test|(site|dist)-packages|__pycache__|config-.*|encodings|pydoc_data"
    r"|idlelib|tkinter|turtle.*|lib2to3|distutils|ensurepip|venv"
)
_NOT_PROSE = re.compile(r"^\s*(>>>|[-*+|] |\d+[.)] |\S+ +--? )|[-=~_*]{4}|\S {3,}\S", re.MULTILINE)
_END = re.compile(r"[.?!][\"')]*\s")


def source_files() -> list[Path]:
    """The modules of the standard library whose docstrings are read."""
    paths = []
    for folder, inner, names in os.walk(sysconfig.get_path("stdlib")):
        inner[:] = sorted(name for name in inner if not _LEFT_OUT.fullmatch(name))
        modules = [name for name in sorted(names) if name.endswith(".py") and not _LEFT_OUT.fullmatch(name[:-3])]
        paths += [Path(folder, name) for name in modules]
    return paths


def _docstrings(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Visits statements only, which is several times quicker than `ast.walk`."""
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        docstring = ast.get_docstring(node)
        if docstring:
            yield node.body[0].lineno, docstring
    for part in ("body", "orelse", "handlers", "finalbody"):
        for child in getattr(node, part, ()):
            yield from _docstrings(child)


def _paragraphs(docstring: str) -> Iterator[tuple[str, ...]]:
    for paragraph in re.split(r"\n\s*\n", docstring):
        if len(_END.findall(paragraph)) >= FEWEST - 1 and not _NOT_PROSE.search(paragraph):
            sentences = tuple(split_sentences(tidy(paragraph)))
            if FEWEST <= len(set(sentences)) == len(sentences) <= MOST:
                yield sentences


def documents(files: list[Path]) -> list[Document]:
    """The paragraphs of 3 to 10 sentences in these modules.

    Docstrings are often copied and changed a little. A paragraph of which half or more was seen before is left out,
    so that no split holds a near copy of another's.
    """
    paragraphs: list[Document] = []
    seen: set[str] = set()
    for path in files:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue
        for line, docstring in _docstrings(tree):
            for sentences in _paragraphs(docstring):
                keys = {re.sub(r"\W", "", sentence.lower()) for sentence in sentences}
                if len(keys & seen) * 2 < len(keys):
                    paragraphs.append(Document(path, line, sentences))
                    seen |= keys
    return paragraphs
