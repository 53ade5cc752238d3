"""From a store's results to selection, statistics, tables, figures and a page. Importing the package is light."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sentlm.report.loading import load_results

__all__ = ["load_results"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sentlm.report.loading import load_results

    return load_results
