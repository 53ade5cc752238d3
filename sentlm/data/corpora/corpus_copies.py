"""Tells when two parts of a corpus are copies of each other, and whether a corpus has any."""

from collections.abc import Iterable, Iterator

from sentlm.data.corpora.structured import StructuredDocument
from sentlm.text.plain import plain

# So many different texts all but surely have a copy among them, and looking further would hold up a plan.
_MOST_COMPARED = 1_000_000


def plain_units(document: StructuredDocument, unit: str) -> list[str]:
    """The plain text of a document, or of each of its `paragraphs`. Titles do not count."""
    paragraphs = ("".join(paragraph) for section in document.sections for paragraph in section.paragraphs)
    return [plain(*paragraphs)] if unit == "documents" else list(map(plain, paragraphs))


def has_respelt_sentences(sentences: Iterable[str]) -> bool:
    """Whether two sentences are copies without being equal."""
    return _any_alike((plain(sentence), hash(sentence)) for sentence in sentences)


def has_repeated_units(documents: Iterable[StructuredDocument], unit: str) -> bool:
    """Whether two `documents`, or two `paragraphs`, are copies."""
    texts = (text for document in documents for text in plain_units(document, unit))
    return _any_alike((text, number) for number, text in enumerate(texts))


def _any_alike(marked: Iterator[tuple[str, int]]) -> bool:
    """Whether one text comes with two marks, or there are too many texts to tell."""
    marks: dict[int, int] = {}
    return any(marks.setdefault(hash(text), mark) != mark or len(marks) > _MOST_COMPARED for text, mark in marked)
