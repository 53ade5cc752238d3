# As much of the paper as two CPU cores can do. README.md, beside this file, says how it differs from the paper.
include: [parts/representations.yaml]
report: paper
vars:
  encoders: [bert]
experiments:
  downstream:
    stage: sentence_model
    grid:
      dataset: [csabstruct, nips]
      encoder: ${vars.encoders}
      zip: ${vars.views}
    tune:
      lr: [1e-4, 3e-4, 1e-3]
    repeats: 4
    params: {model_layers: 1, model_width: 128}
  senteval:
    stage: probe
    grid:
      encoder: ${vars.encoders}
      zip: ${vars.views}
      task:
        - senteval/sentence_length
        - senteval/word_content
        - senteval/bigram_shift
        - senteval/past_present
        - senteval/subj_number
        - senteval/obj_number
        - senteval/odd_man_out
        - senteval/coordination_inversion
    params: {limit: 650}
  discoeval:
    stage: probe
    grid:
      encoder: ${vars.encoders}
      zip: ${vars.views}
      task: [discoeval/SSP/abs, discoeval/BSO/rocstory, discoeval/SP/rocstory]
    params: {limit: 650}
