"""A person's questions about a sweep: its cost, its failures, which runs are meant and what may be deleted."""
