"""What the audited entries of a shortlist would have got from all their settings."""

from collections.abc import Mapping
from dataclasses import dataclass

from sentlm.sweep.store.manifest import Block
from sentlm.sweep.store.result_index import Summary
from sentlm.sweep.tuning import best_setting, shortlists, winners


@dataclass(frozen=True)
class Audit:
    """The runs of an entry that tried every setting."""

    entry: int
    """Its index among the experiment's entries."""
    tried: list[str]
    """The first seed's run of each setting."""
    best: list[str]
    """The runs of the best of those that have finished, on every seed."""


def audits_of(block: Block, summaries: Mapping[str, Summary]) -> list[Audit]:
    """The audit of each entry of a block that was to try every setting."""
    facts = shortlists.facts_of(block)
    if not (facts and facts.audited and block.select):
        return []
    audited, metric, audits = set(facts.audited), block.select["metric"], []
    for number, search in enumerate(winners.searches(block)):
        if audited.isdisjoint(search.first_seed_runs):
            continue
        scores = {run: {0: summaries[run].metrics.get(metric)} for run in search.first_seed_runs if run in summaries}
        choice = best_setting.choose(scores, block.select["mode"])
        best = [choice.setting, *search.repeats[search.first_seed_runs[choice.setting]]] if choice else []
        audits.append(Audit(number, list(search.first_seed_runs), best))
    return audits
