"""Large studies of sentence encoders on Slurm, from one YAML grid to a paper's tables."""

__version__ = "0.1.0"
