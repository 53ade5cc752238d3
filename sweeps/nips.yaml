# One full-size run on NIPS, to set beside the paper's 54.29. The paper tunes 60 settings and averages 4 seeds.
datasets:
  nips: {as_published: true}  # the splits stay as they are, as in the paper
experiments:
  nips:
    stage: sentence_model
    grid:
      encoder: [bert]
      layer: [last]
      pooling: [mean]
      dataset: [nips]
    params: {model_layers: 12, epochs: 10, batch_size: 32, lr: 3e-5, warmup_ratio: 0.06}
