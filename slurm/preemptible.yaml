# A partition whose jobs can be taken away at any moment. Copy this file and set your partitions.
partition: scavenge
time_minutes: 240
cpus: 4
gpus: 1
memory_gb: 32
max_jobs: 200
checkpoint_minutes: 5 # the most that is lost when a site kills without warning
retries: 6

# Followers are short, and the sweep waits for them: keep them where they are not preempted.
follower: {partition: cpu}
