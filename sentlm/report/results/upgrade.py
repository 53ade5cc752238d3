"""Gives the stores and archives of earlier releases what a report needs today, as they are opened.

Manifests and results themselves are upgraded by `sweep.store.upgrade`. No other code of the report knows an old form.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sentlm.report.results.stored import SweepResults
from sentlm.sweep import metrics
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.manifest import Block, Manifest

BuiltIn = Callable[[], Mapping[str, Reporting]]
"""Gives what the built-in stages declare, by name. It imports them, so it is called only when that is needed."""


def archive_head(stored: dict[str, Any]) -> dict[str, Any]:
    """An archive's `sweep.json` of any release. 0.1 had no shortlists, and kept no failed attempts."""
    return {"shortlists": {}, "failed_attempts": {}} | stored


def _with_reporting(block: Block, built_in: BuiltIn) -> Block:
    """The block with its stage's declarations. 0.1 stored none, so a built-in stage gets today's."""
    is_users_own = ":" in block.stage
    if block.reporting is not None or block.experiment is None or is_users_own:
        return block
    return replace(block, reporting=built_in().get(block.stage))


def _maximised_a_loss(block: Block, manifest: Manifest) -> bool:
    """Whether the highest loss won, as it did in 0.1 where `select` had no `mode`."""
    if not block.select or block.select.get("mode") == "min" or not metrics.means_loss(block.select["metric"]):
        return False
    written: Any = manifest.definition
    for key in ("experiments", block.label, "select", "mode"):
        written = written.get(key) if isinstance(written, dict) else None
    return written is None


def sweep_results(source: SweepResults, built_in: BuiltIn) -> SweepResults:
    """A sweep of any release, with all that the built-in stages declare for it."""
    manifest = source.manifest
    blocks = [_with_reporting(block, built_in) for block in manifest.blocks]
    return replace(
        source,
        manifest=manifest if blocks == manifest.blocks else replace(manifest, blocks=blocks),
        losses_maximised={block.label for block in manifest.experiments if _maximised_a_loss(block, manifest)},
        built_in_suites=lambda: [suite for reporting in built_in().values() for suite in reporting.suites],
    )
