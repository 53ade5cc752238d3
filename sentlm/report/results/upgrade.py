"""Gives the stores and archives of earlier releases what a report needs today, as they are opened.

Manifests and results themselves are upgraded by `sweep.store.upgrade`. No other code of the report knows an old form.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sentlm.report.results.stored import SweepResults, written_select
from sentlm.sweep import metrics
from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.tuning import shortlists

BuiltIn = Callable[[], Mapping[str, Reporting]]
"""Gives what the built-in stages declare, by name. It imports them, so it is called only when that is needed."""


def archive_head(stored: dict[str, Any]) -> dict[str, Any]:
    """An archive's `sweep.json` of any release. 0.1 had no shortlists, and kept no failed attempts."""
    return {"shortlists": {}, "picked_from": None, "failed_attempts": {}} | stored


def _with_reporting(block: Block, built_in: BuiltIn) -> Block:
    """The block with its stage's declarations. 0.1 stored none, so a built-in stage gets today's."""
    is_users_own = ":" in block.stage
    if block.reporting is not None or block.experiment is None or is_users_own:
        return block
    return replace(block, reporting=built_in().get(block.stage))


def _maximised_a_loss(block: Block, manifest: Manifest) -> bool:
    """Whether the highest loss won, as it could in 0.1 and 0.2 where `select` had no `mode`."""
    if not block.select or block.select.get("mode") == "min" or not metrics.means_loss(block.select["metric"]):
        return False
    written = written_select(block, manifest)
    return not manifest.release and "metric" in written and written.get("mode") is None


def _minimising(block: Block) -> Block:
    return replace(block, select={**(block.select or {}), "mode": "min"})


def _picked_from(source: SweepResults) -> set[str]:
    """What the shortlists of an archive of 0.2 rest on. It does not say, so only a pick that they give again counts."""
    picked_from: set[str] = set()
    for block in source.manifest.experiments:
        if not (shortlists.facts_of(block) and block.label in source.choices):
            continue
        for pilot in shortlists.pilots_for(block, source.manifest).values():
            scores = source.pilot_scores(pilot)
            recorded = pilot.settings_of(source.choices[block.label].shortlisted)
            if pilot.settings_of(pilot.shortlist_from(scores)) == recorded:
                picked_from.update(scores)
    return picked_from


def sweep_results(source: SweepResults, built_in: BuiltIn) -> SweepResults:
    """A sweep of any release, with all that the built-in stages declare for it."""
    manifest = source.manifest
    blocks = [_with_reporting(block, built_in) for block in manifest.blocks]
    maximised = {block.label for block in manifest.experiments if _maximised_a_loss(block, manifest)}
    blocks = [_minimising(block) if block.label in maximised else block for block in blocks]
    choices = {label: replace(own, winners=[]) if label in maximised else own for label, own in source.choices.items()}
    return replace(
        source,
        manifest=manifest if blocks == manifest.blocks else replace(manifest, blocks=blocks),
        choices=choices,
        picked_from=_picked_from(source) if source.picked_from is None else source.picked_from,
        losses_maximised=maximised,
        built_in_suites=lambda: [suite for reporting in built_in().values() for suite in reporting.suites],
    )
