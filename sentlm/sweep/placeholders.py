"""The names in braces that stand for a run's parameters, in a command or a path."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

AS_JSON = ":json"
PLACEHOLDER = re.compile(rf"\{{\{{|\}}\}}|\{{(?P<name>[^\W\d][\w.-]*)(?P<as_json>{AS_JSON})?\}}")
JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
Spellings = Mapping[str, Mapping[str, str]]
"""For each parameter, how its numbers were typed, by the JSON of their values."""


def placeholders(texts: Iterable[str]) -> list[str]:
    """The names in braces in these texts, each once."""
    return list(dict.fromkeys(name for text in texts for name, _ in PLACEHOLDER.findall(text) if name))


def json_placeholders(texts: Iterable[str]) -> list[str]:
    """Those of the names that ask for JSON, as `{sizes:json}` does."""
    return list(dict.fromkeys(name for text in texts for name, as_json in PLACEHOLDER.findall(text) if as_json))


def whole_placeholder(template: Any) -> str | None:
    """The name in a template that is one plain placeholder and nothing else."""
    match = PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return match["name"] if match and not match["as_json"] else None


def _as_json(value: Any, spelt: Mapping[str, str]) -> str:
    if spelt and isinstance(value, list):
        return f"[{', '.join(_as_json(item, spelt) for item in value)}]"
    if spelt and isinstance(value, dict):
        members = (f"{_as_json(key, {})}: {_as_json(item, spelt)}" for key, item in value.items())
        return f"{{{', '.join(members)}}}"
    text = json.dumps(value, ensure_ascii=False)
    return spelt[text] if JSON_NUMBER.fullmatch(spelt.get(text, "")) else text


def as_text(value: Any, spelt: Mapping[str, str] = {}) -> str:
    """A value as a program is given it: text as it is, a number as it was typed, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if type(value) in (int, float):
        text = repr(value)
        is_like_a_flag = value < 0 and "e" in text  # argparse takes -5e-05 for one
        return spelt.get(text) or (f"{Decimal(text):f}" if is_like_a_flag else text)
    return _as_json(value, spelt)


def filled(template: str, values: Mapping[str, Any], spellings: Mapping[str, Mapping[str, str]] = {}) -> str:
    """The template with its placeholders filled in."""

    def text_for(match: re.Match[str]) -> str:
        name = match["name"]
        if not name:
            return "{" if match[0] == "{{" else "}"
        return (_as_json if match["as_json"] else as_text)(values[name], spellings.get(name, {}))

    return PLACEHOLDER.sub(text_for, template)


def partly_filled(template: str, values: Mapping[str, Any], spellings: Spellings) -> str:
    """The template with only these placeholders filled in. It is still a template."""

    def text_for(match: re.Match[str]) -> str:
        if match["name"] not in values:
            return match[0]
        return filled(match[0], values, spellings).replace("{", "{{").replace("}", "}}")

    return PLACEHOLDER.sub(text_for, template)


def without_json_marks(template: str, names: Collection[str]) -> str:
    """The template in which these placeholders are plain ones."""
    return PLACEHOLDER.sub(lambda match: f"{{{match['name']}}}" if match["name"] in names else match[0], template)
