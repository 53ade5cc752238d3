"""Reads the scores that a command's program gave."""

import contextlib
import json
from pathlib import Path
from typing import Any

from sentlm.sweep.script.process import Process
from sentlm.utils import atomic
from sentlm.utils.redaction import redacted

MAX_METRICS_BYTES = 8 << 20


def read_metrics(process: Process, path: Path) -> dict[str, Any]:
    """The metrics that the program wrote to `path`."""
    remedy = 'It must write one JSON object, such as {"dev_f1": 0.8}, to {metrics} or to `metrics_file`.'
    if not path.is_file():
        raise process.failure("wrote no metrics", remedy)
    if path.stat().st_size > MAX_METRICS_BYTES:
        raise process.failure(f"wrote more than {MAX_METRICS_BYTES >> 20} MB of metrics", remedy)
    try:
        metrics = json.loads(path.read_bytes())
    except ValueError as error:
        raise process.failure("wrote metrics that are not JSON", f"{error}. {remedy}") from None
    if not isinstance(metrics, dict) or not metrics:
        raise process.failure("wrote no named metrics", remedy)
    return metrics


def redact_file(path: Path) -> None:
    """Take the secrets out of a file of metrics, if there is one."""
    with contextlib.suppress(OSError, UnicodeError):
        if path.stat().st_size <= MAX_METRICS_BYTES and (clean := redacted(text := path.read_text())) != text:
            atomic.write(path, clean.encode())
