# Five pretraining seeds of BERT, and a SimCSE trained from each, on ordering:
# 10 encoders x 7 views x 4 datasets x 60 settings x 4 seeds = 67,200 runs.
include: [parts/representations.yaml, parts/training.yaml, parts/published.yaml]
report: paper
experiments:
  multiberts:
    stage: sentence_model
    grid:
      encoder: ${vars.multiberts}
      zip: ${vars.views}
      dataset: ${vars.ordering_datasets}
    tune: ${vars.settings}
    repeats: ${vars.repeats}
    params: {epochs: 10, model_layers: 12}
