"""MTEB through the `mteb` package. `names` and `files` work without it, so a plan need not import it."""
