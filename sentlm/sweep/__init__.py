"""Sweep file -> grid -> plan; run ids; the store; the worker. Knows no NLP, no Slurm and no torch."""
