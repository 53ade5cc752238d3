"""What the audited entries of a shortlist would have got from all their settings."""

from dataclasses import dataclass

from sentlm.sweep.store.manifest import Block, Manifest
from sentlm.sweep.tuning import shortlists
from sentlm.sweep.tuning.interface import Choices, Scores


@dataclass(frozen=True)
class Audit:
    """The runs of an entry that tried every setting."""

    entry: int
    """Its index among the experiment's entries."""
    tried: list[str]
    """The runs by which its settings are compared."""
    best: list[str]
    """The runs of the best of those that have finished, on every reported seed."""


def audits_of(block: Block, manifest: Manifest, choices: Choices, scores: Scores) -> list[Audit]:
    """The audit of each entry of a block that was to try every setting."""
    audits = []
    for search in shortlists.audits(block, manifest, choices):
        evidence, finalists = search.evidence(scores), search.finalists_so_far(scores)
        winner = search.winner_by(finalists or (), scores)
        tried = [trial.run_id for trial in (*evidence.first_round, *evidence.runoff)]
        audits.append(Audit(search.number, tried, search.screening[winner].reported if winner else []))
    return audits
