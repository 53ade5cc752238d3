"""Where workers run: a local pool, or Slurm through submitit."""
