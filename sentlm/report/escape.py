"""Keeps a user's names as text in CSV, Markdown, LaTeX and a terminal. It imports nothing heavy."""

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def csv_cell(value: Any) -> Any:
    """The value, with a quote before text that a spreadsheet would run as a formula. Numbers pass unchanged."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    risky = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
