# The whole method in a few minutes: which layers and poolings of a small encoder suit sentence ordering, and which
# probes predict that? The text is the docstrings of Python's standard library, so only the encoder is downloaded.
datasets:
  docstrings: {shares: [0.6, 0.15, 0.25]}  # there are few paragraphs, so a large share is kept for the test
vars:
  encoders: [minilm]
  layers: [first, 2, 4, last]
  poolings: [mean, max, cls_before_pooler]
experiments:
  ordering:
    stage: sentence_model
    grid:
      encoder: ${vars.encoders}
      layer: ${vars.layers}
      pooling: ${vars.poolings}
      dataset: [docstrings]
    tune:
      lr: [1e-3, 4e-3]
    repeats: 3
    params: {model_layers: 1, model_width: 128, epochs: 6}
  probes:
    stage: probe
    grid:
      encoder: ${vars.encoders}
      layer: ${vars.layers}
      pooling: ${vars.poolings}
      task:
        - corpus/sentence_length/docstrings  # surface
        - corpus/bigram_shift/docstrings     # syntax: were two words swapped?
        - corpus/BSO/docstrings              # discourse: are two sentences in order?
        - corpus/SP/docstrings               # discourse: where among five does a sentence belong?
