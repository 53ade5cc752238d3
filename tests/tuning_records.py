"""Puts tuning's choices on record, as a launch does, for tests that plant their results."""

from sentlm.sweep import tuning
from sentlm.sweep.store import results


def record_choices(store, manifest):
    """Every run that has no result counts as failed."""
    so_far = tuning.SoFar(store=store, manifest=manifest, done=results.present(store), is_over=lambda run_id: True)
    for record in tuning.wanted_of_launch(so_far).to_record:
        assert record()
