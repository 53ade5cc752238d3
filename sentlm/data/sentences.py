"""Cuts English text into sentences, without losing or changing a character."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from sentlm.data.records import MAX_CHARACTERS
from sentlm.text import fault, tidy

EOS = re.compile("<eos>", re.IGNORECASE)
_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_FREE_END = re.compile(r" [.?!](?: (?:[.?!)\]]|''|”))*+(?: \"(?= \"|$))?(?= |$)")
"""The end of a sentence in tokenised text: a mark that stands free, with any closing brackets and quotes."""
_ATTACHED_END = re.compile(r"\w\w[.?!][\"”')]* [A-Z]")
"""The end of a sentence in ordinary text."""
_ANY_END = re.compile(r"[.?!]\S* ")
_NUMBERS_IN_BRACKETS = re.compile(r"(?<=\[)[\d,\s-]{9,}")
_UNUSUAL = re.compile(r"[^ -\[\]-~À-ž‘’“”«»–—…]")  # noqa: RUF001
_WINDOW = 3000


@cache
def _segmenter() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its source has invalid escape sequences
        import pysbd

    return pysbd.Segmenter(language="en", clean=False)


def _ends(text: str) -> Iterator[int]:
    """Where pysbd ends sentences, as offsets into `text`."""
    # pysbd uses rare characters as its own markers, and takes exponential time on `.[1 2 3 ...`: show it neither.
    masked = _NUMBERS_IN_BRACKETS.sub(lambda match: "x" * len(match[0]), _UNUSUAL.sub("x", text))
    position = 0
    for sentence in _segmenter().processor(masked).process():
        stripped = sentence.strip()
        start = masked.find(stripped, position)
        if stripped and start >= 0:
            position = start + len(stripped)
            if text[position : position + 1] == " ":
                yield position


def _cuts(text: str) -> list[int]:
    if not _ANY_END.search(text):
        return []
    free = [match.end() for match in _FREE_END.finditer(text)]
    if len(free) > len(_ATTACHED_END.findall(text)) and (text.islower() or free[-1] == len(text)):
        return free
    cuts: list[int] = []
    start = 0
    while start < len(text):  # pysbd's time is quadratic in the length, so it sees a window at a time
        ends = [start + end for end in _ends(text[start : start + _WINDOW])]
        cuts += ends
        start = ends[-1] + 1 if ends and start + _WINDOW < len(text) else start + _WINDOW
    return cuts


def split_sentences(text: str) -> list[str]:
    """The sentences of a text. `<br>` ends one; a line break is only a space.

    Tokenised text (`it works . it is fast .`) is cut after each free-standing `.`, `?` or `!`, other text by pysbd.
    """
    sentences: list[str] = []
    for part in map(tidy, _BREAK.split(text)):
        cuts = _cuts(part)
        for start, end in zip([0, *cuts], [*cuts, len(part)], strict=True):
            if not (piece := part[start:end].strip()):
                continue
            if sentences and not any(map(str.isalnum, piece)):
                sentences[-1] += f" {piece}"
            else:
                sentences.append(piece)
    return sentences


def document_sentences(path: Path, line: int | str, text: str) -> tuple[str, ...]:
    """The sentences of a whole document: between its `<eos>` marks, or else found by the splitter."""
    if EOS.search(text):
        return tuple(EOS.split(text))
    if len(text) > MAX_CHARACTERS:
        raise fault(path, line, f"this text has over {MAX_CHARACTERS:,} characters. Divide it into documents.")
    return tuple(split_sentences(text))
