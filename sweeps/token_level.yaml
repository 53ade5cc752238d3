# The baseline that fine-tunes BERT on all the tokens of a document: 6 datasets x 60 settings x 4 seeds = 1,440 runs.
include: [parts/training.yaml, parts/published.yaml]
report: paper
experiments:
  token_level:
    stage: token_model
    grid:
      - {dataset: [nips, aan], model_layers: [1], shuffles: [8]}  # the paper's form for its two small datasets
      - {dataset: [sind, rocstories, csabstruct, anli]}
    tune: ${vars.settings}
    repeats: ${vars.repeats}
    params: {encoder: bert, epochs: 15}
