# The one-machine cluster that slurm/test-cluster.sh starts. Its GPUs are not real, so none is asked for.
partition: main
time_minutes: 240
cpus: 1
gpus: 0
memory_gb: 4
max_jobs: 2
