"""JSON, JSON Lines and Parquet."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sentlm.text.lines import fault, open_bytes, read_lines, read_text, refuse_stand_in


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    by_key = dict(pairs)
    if len(by_key) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} is given twice")
    return by_key


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unique)


def _parse(path: Path, line: int | None, text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = f"this is not JSON ({error.msg.removesuffix(' at')}, column {error.colno}). Mend or remove it."
        raise fault(path, line or error.lineno, cause) from None
    except (ValueError, RecursionError) as error:
        raise fault(path, line, f"this JSON cannot be read: {error}. Mend or remove it.") from None


def read_json(path: Path, encoding: str | None = None) -> Any:
    """The one JSON value in a file."""
    return _parse(path, None, read_text(path, encoding))


def is_one_json_value(path: Path, encoding: str | None = None) -> bool:
    """Whether a file holds one JSON value, which may span lines, and not a value on each of its lines."""
    filled = (stripped for _, line in read_lines(path, encoding) if (stripped := line.strip()))
    top = list(itertools.islice(filled, 2))
    return len(top) == 1 or (len(top) == 2 and top[0][0] + top[0][-1] not in ("{}", "[]"))


def read_jsonl(path: Path, encoding: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """The object on each line that is not empty, with the line's number."""
    for number, line in read_lines(path, encoding):
        if line.strip():
            value = _parse(path, number, line)
            if not isinstance(value, dict):
                raise fault(path, number, 'each line must hold one JSON object, such as {"text": "..."}.')
            yield number, value


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path) as stream:
        refuse_stand_in(path, stream.read(200))
    try:
        with pyarrow.parquet.ParquetFile(path) as table:
            yield table
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise fault(path, None, f"this Parquet file is damaged ({error}). Copy or download it again.") from None


def read_parquet(path: Path) -> Iterator[dict[str, Any]]:
    """Each row, read a batch at a time."""
    with _parquet(path) as table:
        for batch in table.iter_batches(4096):
            yield from batch.to_pylist()


def class_names(feature: Any) -> list[str] | None:
    """The names in a Hugging Face feature, given as JSON, if it holds class numbers or lists of them."""
    while isinstance(feature, list | dict) and feature:
        if isinstance(feature, dict) and isinstance(feature.get("names"), list):
            return [str(name) for name in feature["names"]]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature")
    return None


def parquet_label_names(path: Path) -> dict[str, list[str]]:
    """For each column of class numbers, the names that the Hugging Face `datasets` library recorded."""
    with _parquet(path) as table:
        metadata = table.schema_arrow.metadata or {}
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"].items()
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}
    return {column: names for column, feature in features if (names := class_names(feature))}
