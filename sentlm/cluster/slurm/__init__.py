"""All that is particular to Slurm: its commands, a site's rules, sbatch scripts, and the life of each kind of job."""
