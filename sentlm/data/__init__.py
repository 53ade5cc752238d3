"""Datasets: where their files are, and readers that turn every layout into a few plain records."""
