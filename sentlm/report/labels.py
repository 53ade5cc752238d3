r"""Labels that a report file gives as LaTeX, such as `{latex: '$F_1$'}`, and the plain text that stands for them.

A `Latex` is a string whose value is the plain text. So any code that treats it as a string gets text that is safe
everywhere, and only the renderers that ask for its `source` see the LaTeX.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from sentlm.report import escape

_NOT_TYPESETTING = re.compile(
    r"\^\^|\\(?:input|include\w*|write|immediate|open(?:in|out)|read(?:line)?|csname|catcode|[egx]?def|let|special"
    r"|directlua|scantokens|makeatletter|begin|end|par|usepackage|\w*[iI]nput\w*|pdf\w*|(?:re)?newcommand)(?![A-Za-z])"
)
_CITATION = re.compile(r"[~ ]*\\(?:cite[A-Za-z]*|newcite|shortcite|footnotemark)\*?(?:\[[^]]*\])*(?:\{[^}]*\})?")
_COMMAND = re.compile(r"\\(?:([A-Za-z]+)\s*|(.))", re.DOTALL)
_SCRIPT = re.compile(r"(?<!\\)([_^])(?:\{([^{}]*)\}|(\\?.))")
_STYLES = re.compile(r"(?:text|math)(?:rm|sf|tt|bf|it|sc|sl|up|cal|bb|normal)?|emph|mbox|ensuremath|operatorname")
_SIGNS = (
    "times=\N{MULTIPLICATION SIGN} pm=± cdot=· circ=° infty=∞ ell=\N{SCRIPT SMALL L} leq=≤ le=≤ geq=≥ ge=≥ approx=≈ "
    "sim=\N{TILDE OPERATOR} ldots=… dots=… uparrow=↑ downarrow=↓ rightarrow=→ to=→ leftarrow=← dagger=† dag=† "
    "ddagger=‡ ddag=‡ ast=* star=⋆ checkmark=✓ textsubscript=_ textsuperscript=^"
)
_SYMBOLS = dict(sign.split("=") for sign in _SIGNS.split()) | {word: f"{word} " for word in ("log", "max", "min")}
_SCRIPTS = {
    "_": dict(zip("0123456789+-aeiojx", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑᵢₒⱼₓ", strict=True)),
    "^": dict(zip("0123456789+-†‡*°", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻†‡*°", strict=True)),
}


class Latex(str):
    """A label's plain text, with the LaTeX that a paper sets in its place."""

    source: str

    def __new__(cls, text: str, source: str = "") -> Self:
        label = super().__new__(cls, text)
        label.source = source
        return label


def as_latex(text: str) -> str:
    """A label's own LaTeX, or any other text escaped."""
    if not isinstance(text, Latex):
        return escape.latex(text)
    return f"{{{text.source}}}" if text.source.startswith(("[", "*")) else text.source  # after \\ these start an option


def joined(separator: str, texts: Iterable[str]) -> str:
    """As `str.join` without the empty texts, but labels keep their LaTeX."""
    parts = [text for text in texts if text]
    plain = separator.join(parts)
    if not any(isinstance(part, Latex) for part in parts):
        return plain
    return Latex(plain, escape.latex(separator).join(map(as_latex, parts)))


def mid_sentence(label: str) -> str:
    """A heading such as `Layer` as it stands in a sentence. One such as `SimCSE step` keeps its capitals."""
    return label if isinstance(label, Latex) or not label[1:].islower() else label.lower()


def _symbol(command: re.Match[str]) -> str:
    word, sign = command.groups()
    if sign:
        return " " if sign in " ,;" else command[0]
    if word in _SYMBOLS or _STYLES.fullmatch(word):
        return _SYMBOLS.get(word, "")
    name = word.removeprefix("var").upper().replace("LAMBDA", "LAMDA")  # as Unicode spells it
    try:
        return unicodedata.lookup(f"GREEK {'CAPITAL' if word[0].isupper() else 'SMALL'} LETTER {name}")
    except KeyError:
        raise ValueError(f"\\{word} has no known plain form. Add `text`, which the page and the CSV show.") from None


def _script(script: re.Match[str]) -> str:
    small, text = _SCRIPTS[script[1]], script[2] or script[3] or ""
    return "".join(map(small.__getitem__, text)) if set(text) <= small.keys() else script[1] + text


def plain_text(source: str) -> str:
    """LaTeX as Unicode, without its citations. Raises `ValueError` at a command that has no plain form."""
    text = _COMMAND.sub(_symbol, _CITATION.sub("", source))
    text = _SCRIPT.sub(_script, re.sub(r"\{\{([^{}]*)\}\}", r"{\1}", text))
    text = re.sub(r"\\([%&#$_{}])|[${}]|(~)", lambda match: match[1] or (" " if match[2] else ""), text)
    if accent := re.search(r"\\.?", text):
        raise ValueError(f"{accent[0]} has no known plain form. Add `text`, which the page and the CSV show.")
    return " ".join(text.replace("---", "\N{EM DASH}").replace("--", "\N{EN DASH}").split())


def _check(source: str) -> None:
    """Refuse LaTeX that would break the table around it, or that does more than set a label."""
    if command := _NOT_TYPESETTING.search(source):
        raise ValueError(f"a label cannot hold {command[0]}. Define a macro in your paper, and name that here.")
    if "\\\\" in source or source.endswith("\\"):
        raise ValueError("a label is one line. Take out the backslashes that end it or break it.")
    bare = re.sub(r"\\[^A-Za-z]", "", source)
    if special := re.search("[%&#]", bare):
        raise ValueError(f"in LaTeX, {special[0]} needs a backslash. Write \\{special[0]}.")
    depth = 0
    for brace in re.findall("[{}]", bare):
        depth += 1 if brace == "{" else -1
        if depth < 0:
            break
    if depth or bare.count("$") % 2:
        raise ValueError("its braces or dollar signs are not in pairs. Add the one that is missing.")
    if script := re.search("[_^]", re.sub(r"\$[^$]*\$|\{.*\}", "", bare)):
        raise ValueError(f"in LaTeX, {script[0]} belongs between dollar signs. Add them, or take it out.")


def _text_or_latex(given: Any, as_text: ValidatorFunctionWrapHandler) -> str:
    if isinstance(given, Latex):
        return given
    if not isinstance(given, dict):
        return str(as_text(given))
    if "latex" not in given or given.keys() - {"latex", "text"} or not all(type(v) is str for v in given.values()):
        raise ValueError("expected a text, or LaTeX as in {latex: '$F_1$'} or {latex: '\\ours', text: Ours}.")
    source = " ".join(given["latex"].split())
    _check(source)
    text = given.get("text") or plain_text(source)
    if not text:
        raise ValueError("it has no plain form. Add `text`, which the page and the CSV show.")
    return Latex(text, source)


Text = Annotated[str, WrapValidator(_text_or_latex)]
"""A key of a report file that a reader sees: plain text, or `{latex: ...}` with an optional `text`."""
