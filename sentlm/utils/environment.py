"""A view of this process's environment that is quick enough to check after every run."""

import os


def raw_environment() -> dict[bytes, bytes]:
    """The dict behind `os.environ`. To copy or compare the mapping itself would cost more than an empty run does."""
    return os.environb._data  # type: ignore[attr-defined]
