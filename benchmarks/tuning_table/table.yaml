# The full table on which benchmarks/tuning.py replays the protocols: 12 representations x 2 datasets x the paper's
# 60 settings x 4 seeds = 5,760 runs of a one-layer model. scores.csv holds its results.
include: [parts/training.yaml]
encoders:
  distilbert: {model: distilbert/distilbert-base-uncased}
datasets:  # as published, which is how the runs in scores.csv read them
  nips: {as_published: true, limit: &sample {train: 200, dev: 150, test: 226}}
  csabstruct: {as_published: true, limit: *sample}
experiments:
  table:
    stage: sentence_model
    grid:
      dataset: [nips, csabstruct]
      encoder: [minilm, distilbert]
      layer: [first, last]
      pooling: [mean, max, cls_before_pooler]
    tune: ${vars.settings}
    repeats: 4
    params: {model_layers: 1, model_width: 64}
