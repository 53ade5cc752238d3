# As much of the paper as two CPU cores do in two hours. docs/study.md says how it differs from the paper.
include: [parts/representations.yaml]
report: paper
datasets:
  rocstories: {resplit: true, limit: {train: 2400, dev: 400, test: 400}}
experiments:
  downstream:
    stage: sentence_model
    grid:
      - {encoder: [bert], zip: "${vars.views}", dataset: "${vars.datasets}"}
      - {encoder: [sbert], layer: [last], pooling: [mean], dataset: "${vars.datasets}"}
    tune:
      lr: [1e-4, 3e-4, 1e-3, 3e-3]
    protocol: winner
    repeats: 4
    params: {model_layers: 1, model_width: 256}
  senteval:
    stage: probe
    grid: {encoder: [bert], zip: "${vars.views}", task: "${vars.senteval_tasks}"}
    params: {limit: 2000}
  discoeval:
    stage: probe
    grid: {encoder: [bert], zip: "${vars.views}", task: "${vars.discoeval_tasks}"}
    params: {limit: 1000}
  mteb:
    stage: mteb
    grid: {encoder: [bert], zip: "${vars.views}", task: "${vars.mteb_tasks}"}
vars:
  datasets: [nips, rocstories, csabstruct]
  senteval_tasks:
    [senteval/sentence_length, senteval/word_content, senteval/bigram_shift, senteval/past_present,
     senteval/subj_number, senteval/obj_number, senteval/odd_man_out, senteval/coordination_inversion]
  discoeval_tasks: [discoeval/SP/rocstory, discoeval/BSO/rocstory, discoeval/SSP/abs]
  mteb_tasks: [STSBenchmark, TwitterSemEval2015, TwentyNewsgroupsClustering]
