"""Checks what a sweep file declares under `encoders:` and `datasets:`."""

from sentlm.sweep.catalogue import Catalogue


def check_catalogue(catalogue: Catalogue) -> None:
    """Refuse a bad entry under `encoders:` or `datasets:`, whether or not an experiment uses it."""
    if catalogue.datasets:
        from sentlm.stages.inputs.corpora import check_corpora
        from sentlm.stages.inputs.datasets import check_datasets

        check_datasets(catalogue)
        check_corpora(catalogue)
    if catalogue.encoders:
        from sentlm.stages.inputs.encoders import check_encoders

        check_encoders(catalogue)
