"""The names in braces that stand for a run's parameters, in a command or a path."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^\W\d][\w.-]*)\}")


def placeholders(texts: Iterable[str]) -> list[str]:
    """The names in braces in these texts, each once."""
    return list(dict.fromkeys(name for text in texts for name in PLACEHOLDER.findall(text) if name))


def filled(template: str, values: Mapping[str, Any]) -> str:
    """The template with its placeholders filled in: text as it is, and any other value as JSON."""

    def text_for(match: re.Match[str]) -> str:
        name = match[1]
        if not name:
            return "{" if match[0] == "{{" else "}"
        value = values[name]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return PLACEHOLDER.sub(text_for, template)


def partly_filled(template: str, values: Mapping[str, Any]) -> str:
    """The template with only these placeholders filled in. It is still a template."""

    def text_for(match: re.Match[str]) -> str:
        return filled(match[0], values).replace("{", "{{").replace("}", "}}") if match[1] in values else match[0]

    return PLACEHOLDER.sub(text_for, template)
