# One full-size run on CSAbstruct, to set beside the paper's 74.06. The paper tunes 60 settings and averages 4 seeds.
datasets:
  csabstruct: {as_published: true}  # as in the paper, 26 of the 226 test abstracts are trained on
experiments:
  csabstruct:
    stage: sentence_model
    grid:
      encoder: [bert]
      layer: [last]
      pooling: [mean]
      dataset: [csabstruct]
    params: {model_layers: 12, epochs: 10, batch_size: 32, lr: 3e-5, warmup_ratio: 0.06}
