"""The plain form of a text, which its copies share."""

import re
import unicodedata

# The marks of prose, with their typeset forms (dashes and curly quotes) and their Chinese and Japanese ones.
_PUNCTUATION = re.compile(r"""[-.,;:!?"'`()\[\]«»\u2010-\u201f\u3001\u3002\u300c-\u300f]""")


def plain(*sentences: str) -> str:
    """Text without case, spaces and punctuation. One that is all punctuation, such as `:)`, keeps it."""
    text = "".join(unicodedata.normalize("NFKC", "".join(sentences)).casefold().split())
    return _PUNCTUATION.sub("", text) or text
