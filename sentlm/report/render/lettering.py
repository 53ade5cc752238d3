"""The text of figures: its one size, its measured width, and its wrapping. Lengths are in inches."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.textpath import text_to_path

from sentlm.report.escape import one_line
from sentlm.report.labels import Latex, plain_text

SIZE = 9
"""Points: the footnote size of the ACL style."""
FONTS = ["STIXGeneral", "DejaVu Sans"]
"""Both come with matplotlib. The first matches a paper's Times, and the second has the letters that it lacks."""
LINE = 11 / 72
"""The height that a line of text is given."""
SPACING = 1.1
"""Of lines, as matplotlib counts it. It keeps them within `LINE`, which the font's own spacing does not."""
_WORD = re.compile(r"(?:(?<!\\)\$.*?(?<!\\)\$|\S)+")
"""A formula is part of one word, even if it has spaces."""


def _as_text(text: str) -> str:
    """Text in which matplotlib finds no formula."""
    return text.replace("$", r"\$")


def _with_formulas(label: Latex) -> str | None:
    """A label with its formulas as matplotlib sets them, or None if it has none or they are beyond matplotlib."""
    parts = re.split(r"(?<!\\)\$", label.source)
    if len(parts) == 1:
        return None
    try:
        for at, part in enumerate(parts):
            if at % 2:
                parts[at] = "$" + re.sub(r"\\text(?:rm|sc|normal)?(?=\{)", r"\\mathrm", part) + "$"
            else:
                text = plain_text(part)
                parts[at] = " " * (part[:1] == " " and bool(text)) + _as_text(text) + " " * (part[-1:] == " ")
        drawn = "".join(parts).strip()
        MathTextParser("path").parse(drawn)
    except ValueError:
        return None
    return drawn


@lru_cache(maxsize=4096)
def _line_width(line: str) -> float:
    is_formula = bool(re.search(r"(?<!\\)\$", line))
    font = FontProperties(family=FONTS, size=SIZE, math_fontfamily="stix")
    text = line if is_formula else line.replace(r"\$", "$")
    return float(text_to_path.get_text_width_height_descent(text, font, is_formula)[0]) / 72 if line else 0.0


def width(*drawn: str) -> float:
    """The width of the widest line of these texts, which `wrap` gave."""
    return max((_line_width(line) for text in drawn for line in text.split("\n")), default=0.0)


def height(*drawn: str) -> float:
    """The height of the tallest of these texts."""
    return LINE * max((len(text.splitlines()) for text in drawn), default=0)


def _pieces(text: str, room: float) -> Iterator[str]:
    """The words of a text, each with its space. One that is too wide is cut after its punctuation, or else anywhere."""
    for word in text.split():
        parts = [word] if width(_as_text(word)) <= room else re.findall(r"[^-_/=,]*[-_/=,]|[^-_/=,]+", word)
        pieces = [piece for part in parts for piece in ([part] if width(_as_text(part)) <= room else part)]
        yield from map(_as_text, [*pieces[:-1], pieces[-1] + " "])


def _filled(pieces: Iterable[str], room: float) -> Iterator[list[str]]:
    """The pieces of each line."""
    line: list[str] = []
    for piece in pieces:
        if line and width("".join([*line, piece]).rstrip()) > room:
            yield line
            line = []
        line.append(piece)
    yield line


def wrap(label: str, room: float, most_lines: int | None = 6) -> str:
    """A label as it is drawn, in lines no wider than `room`.

    One of too many lines loses its middle, since names that are alike often differ at their end.
    """
    formulas = _with_formulas(label) if isinstance(label, Latex) else None
    words = _WORD.findall(formulas or "")
    pieces = [f"{word} " for word in words] if words and width(*words) <= room else [*_pieces(one_line(label), room)]
    lines = list(_filled(pieces, room))
    if most_lines and len(lines) > most_lines:
        end = lines[-1] if len(lines[-1]) > 1 else lines[-2] + lines[-1]
        while end and width("".join(["…", *end]).rstrip()) > room:
            end = end[1:]
        lines = [*lines[: most_lines - 1], ["…", *end]]
    return "\n".join("".join(line).rstrip() for line in lines)


def fits(labels: Iterable[str], room: float, lines: int) -> bool:
    """Whether each label goes into so many lines with no word cut."""
    return all(
        width(*map(_as_text, label.split())) <= room and height(wrap(label, room, None)) <= lines * LINE
        for label in labels
    )
