"""The one way of opening a user's text file."""

from pathlib import Path


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")
