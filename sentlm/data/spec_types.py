"""Validated types of the keys that datasets and corpora share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator


def _number_as_name(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"unknown encoding {name!r}. Give one of Python's names, such as utf-8, utf-16, cp1250, latin-1, "
            "mac-roman or shift-jis."
        ) from None
    return name


NUMBER_AS_NAME = BeforeValidator(_number_as_name)
"""For a name that YAML reads as a number, such as the sheet `2024`."""
Encoding = Annotated[str, AfterValidator(_encoding), NUMBER_AS_NAME]
