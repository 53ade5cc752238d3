"""Names the encoder or the corpus that an error is about."""

import contextlib
from collections.abc import Iterator

from sentlm.errors import InputError


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Start an error's message with what it is about."""
    try:
        yield
    except InputError as error:
        error.args = (f"{subject}: {error}",)
        raise
    except OSError as error:
        raise InputError(f"{subject}: cannot read {error.filename}: {error.strerror}. Check the path.") from None
