"""Keeps the environment's tokens and passwords out of what is stored."""

import os
import re

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|API_?KEY|ACCESS_KEY|SECRET_KEY|JWT)$", re.IGNORECASE)


def redacted(text: str) -> str:
    """The text without the values of the environment's tokens and passwords."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_NAME.search(name):
            text = text.replace(value, f"<{name}>")
    return text
