# The sweep that made ./store. Neither may change: later releases must find every one of its runs done.
encoders:
  stored: {vectors: vectors.npy, sentences: sentences.jsonl}
datasets:
  days: {task: ordering, path: days.txt}
experiments:
  function:
    stage: cells:work
    grid: {size: [1, 2]}
    tune: {rate: [0.1, 0.5, 0.7]}
    select: {metric: dev, mode: max}
    repeats: 2
    protocol: shortlist
    shortlist: {pilots: 1, size: 2}
  script:
    command: [python, train.py, "{lr}", "{metrics}"]
    tune: {lr: {log_uniform: [1e-5, 1e-2]}}
    samples: 2
    select: {metric: dev.f1, mode: max}
  ordering:
    stage: sentence_model
    params: {encoder: stored, dataset: days, model_layers: 1, model_width: 8, epochs: 1}
  probe:
    stage: probe
    params: {encoder: stored, task: corpus/BSO/days}
