"""Datasets of the downstream tasks: where their files are, and the layouts that they come in."""
