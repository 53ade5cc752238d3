# An ordinary GPU cluster. Copy this file, set your partitions and account, and check it with `sentlm doctor`.
partition: gpu
# account: my-lab
time_minutes: 720
# min_time_minutes: 120
cpus: 8
gpus: 1
# gpu_type: a100
memory_gb: 48
max_jobs: 64
max_memory_gb: 192
# setup: [module load cuda]
# report: true
# mail: you@example.org

follower: {partition: cpu}

stages:
  # These models leave most of a GPU idle, so several share one.
  sentence_model: {workers_per_job: 4}
  probe: {workers_per_job: 4}
  decoder: {gpus: 4, cpus: 32, memory_gb: 192, strategy: zero2}
  corpus_index: {partition: cpu, gpus: 0, cpus: 1}
  corpus_sample: {partition: cpu, gpus: 0, cpus: 1}
