# Each training run on two nodes of four GPUs. Stages that do not train get one node and one GPU.
partition: gpu
time_minutes: 720
nodes: 2
gpus: 4
processes: 8
cpus: 32
memory_gb: 192
max_jobs: 4

follower: {partition: cpu}

stages:
  decoder: {deepspeed: zero3, activation_checkpointing: true}
  corpus_index: {partition: cpu, gpus: 0, cpus: 1}
  corpus_sample: {partition: cpu, gpus: 0, cpus: 1}
  sentence_model: {nodes: 1, gpus: 1, processes: 1, cpus: 8, memory_gb: 48, workers_per_job: 4}
  token_model: {nodes: 1, gpus: 1, processes: 1, cpus: 8, memory_gb: 48}
