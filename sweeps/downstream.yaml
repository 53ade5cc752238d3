# The sentence-level model on every representation: 25 x 6 datasets x 60 settings x 4 seeds = 36,000 runs.
include: [parts/representations.yaml, parts/training.yaml, parts/published.yaml]
report: paper
experiments:
  downstream:
    stage: sentence_model
    grid:
      - encoder: ${vars.encoders_all_views}
        zip: ${vars.views}
        dataset: ${vars.datasets}
      - encoder: ${vars.encoders_mean_only}
        layer: [last]
        pooling: [mean]
        dataset: ${vars.datasets}
    tune: ${vars.settings}
    repeats: ${vars.repeats}
    params: {epochs: 10, model_layers: 12}
