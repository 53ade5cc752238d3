"""MTEB through the `mteb` package. `names` and `local_files` work without it, so a plan need not import it."""
