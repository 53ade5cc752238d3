"""Estimates how wide LaTeX sets a text, and where its lines break. All widths are in em.

They are those of Computer Modern, which is wider than the Times of most venues. So what fits by them fits in both.
"""

import re
import unicodedata
from functools import lru_cache

from sentlm.report import escape
from sentlm.report.labels import Latex

_CLASSES = {
    0.28: "!',.:;[]`il|\N{RIGHT SINGLE QUOTATION MARK}",
    0.34: " -fj",
    0.40: "()Irst",
    0.45: "_cez",
    0.50: '"$*/0123456789?\\^ago{}~\N{EN DASH}',
    0.56: "JSbdhknpquvxy",
    0.69: "EFLPZ",
    0.76: "ABCDHNRTUVXYw",
    0.78: "&+<=>@GKOQ±",
    0.84: "#%m",
    0.92: "M",
}
_WIDTHS = {character: width for width, characters in _CLASSES.items() for character in characters}
_WIDEST = 1.03
_CODE_POINT = 5.6
"""Of a character that LaTeX lacks, which is set like `[U+1F600]`."""
_AFTER_SENTENCE = 0.12
_CITATION = 10.0
"""Such as `(Devlin et al., 2019)`."""
BOLD, RAISED = 1.16, 0.8
"""What bold type and a superscript multiply a width by."""


def _of_character(character: str) -> float:
    if character in _WIDTHS:
        return _WIDTHS[character]
    if escape.latex(character).startswith("{[}U+"):
        return _CODE_POINT
    return _WIDTHS.get(unicodedata.normalize("NFD", character)[0], _WIDEST)


@lru_cache(maxsize=65_536)
def _of_plain(text: str) -> float:
    text = escape.one_line(text)
    return sum(map(_of_character, text)) + _AFTER_SENTENCE * len(re.findall(r"[.:?!][])']* ", text))


def width(text: str) -> float:
    """The width of a text on one line. That of a LaTeX label is judged by its plain text and its citations."""
    if isinstance(text, Latex):
        return 1.1 * _of_plain(str(text)) + _CITATION * len(re.findall(r"\\\w*cite", text.source))
    return _of_plain(text)


def longest_word(text: str) -> float:
    """The width of what cannot be broken without breaking a word."""
    return max(map(width, text.split()), default=0.0)


def in_two_lines(text: str) -> float:
    """The width of a text that is broken once, at the space that makes it narrowest."""
    words = text.split() if len(text) < 200 and not isinstance(text, Latex) else []
    halves = ((" ".join(words[:cut]), " ".join(words[cut:])) for cut in range(1, len(words)))
    return min((max(map(width, pair)) for pair in halves), default=width(text))


def pieces(word: str, room: float) -> list[str]:
    """A word in pieces that each fit. It is broken after a separator, such as `/` or `_`, where it has one."""
    done, piece = [], ""
    for part in re.findall(r"[^/_=,.+-]+[/_=,.+-]*|[/_=,.+-]+", word, re.DOTALL):
        for bit in [part] if width(part) <= room else part:
            if piece and width(piece + bit) > room:
                done.append(piece)
                piece = ""
            piece += bit
    return [*done, piece]


def lines(text: str, room: float) -> list[str]:
    """A text in lines that each fit, broken at spaces where it can be."""
    if width(text) <= room:
        return [text]
    done: list[str] = []
    for word in escape.one_line(text).split():
        if done and width(f"{done[-1]} {word}") <= room:
            done[-1] += f" {word}"
        else:
            done += [word] if width(word) <= room else pieces(word, room)
    return done or [""]
