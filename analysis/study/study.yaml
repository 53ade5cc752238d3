# As much of the paper as two CPU cores do in a few hours, and three tests of its title.
include: [parts/representations.yaml]
report: findings.yaml
encoders:
  # With MiniLM, these three stand in for the paper's encoders that could not be had, so that a correlation has seven points.
  distilbert: {model: distilbert/distilbert-base-uncased}
  e5: {model: intfloat/e5-small-v2, prompt: "query: "}
  tiny: {model: google/bert_uncased_L-2_H-128_A-2}
  # Fine-tuned for a task by their publishers: the first from `distilbert`, and the last from `distilbert_cased`.
  distilbert_sst2: {model: distilbert/distilbert-base-uncased-finetuned-sst-2-english}
  distilbert_cased: {model: distilbert/distilbert-base-cased}
  distilbert_squad: {model: distilbert/distilbert-base-cased-distilled-squad}
  # BERT-tiny after so many steps of SimCSE. Each seed of a later run reads the training with that seed.
  tiny_10: {from: contrastive, folder: step-10}
  tiny_50: {from: contrastive, folder: step-50}
  tiny_200: {from: contrastive, folder: step-200}
datasets:
  nips: {limit: {train: 1200, dev: 300}}
  rocstories: {resplit: true, shares: [0.6, 0.1, 0.3], limit: {train: 1200, dev: 500, test: 3000}}
  csabstruct: {folds: 5}
  books: {as_published: true}
experiments:
  downstream:  # the two datasets for ordering
    stage: sentence_model
    grid:
      - {encoder: [bert], zip: "${vars.views}", dataset: [nips, rocstories]}
      - {encoder: "${vars.others}", layer: [last], pooling: [mean], dataset: [nips, rocstories]}
      - {encoder: [distilbert_sst2, distilbert_cased, distilbert_squad], layer: [last], pooling: [mean], dataset: [nips, rocstories]}
    tune: ${vars.settings}
    protocol: shortlist
    shortlist: {size: 3, pilots: 3}
    repeats: 16
    params: ${vars.model}
  labelling:  # each seed is five runs, one for each fold, so fewer seeds do
    stage: sentence_model
    grid:
      - {encoder: [bert], zip: "${vars.views}", dataset: [csabstruct]}
      - {encoder: "${vars.others}", layer: [last], pooling: [mean], dataset: [csabstruct]}
      - {encoder: [distilbert_sst2], layer: [last], pooling: [mean], dataset: [csabstruct]}
    tune: ${vars.settings}
    protocol: shortlist
    shortlist: {size: 3, pilots: 2}
    repeats: 4
    params: ${vars.model}
  token_level:
    stage: token_model
    grid: {dataset: [nips]}
    tune: ${vars.settings}
    protocol: winner
    winner: {finalists: 2, runoff_seeds: 1}  # as the shortlists of 3 have
    repeats: 4
    params: {encoder: tiny, model_layers: 1, epochs: 10, reshuffle: true}  # as many epochs as the sentence-level model has
  contrastive:
    stage: simcse
    repeats: 8
    params:
      {encoder: tiny, dataset: nli_triples, batch_size: 64, epochs: 17, lr: 1e-4, schedule: constant, save_steps: [10, 50, 200]}
  maturity:
    stage: sentence_model
    grid:
      - {encoder: "${vars.checkpoints}", layer: "${vars.layers}", pooling: [mean], dataset: [nips, rocstories]}
      - {zip: {encoder: [tiny, tiny, tiny_200], layer: [1, 2, 2]}, pooling: [mean], dataset: [csabstruct]}
    tune: ${vars.settings}
    protocol: shortlist
    shortlist: {size: 3, pilots: 2}
    repeats: 8
    params: ${vars.model}
  maturity_sts:
    stage: mteb
    grid: {encoder: "${vars.checkpoints}", layer: "${vars.layers}", pooling: [mean], task: [STSBenchmark]}
  senteval:
    stage: probe
    grid:
      - {encoder: [bert], zip: "${vars.views}", task: "${vars.senteval_tasks}"}
      - {encoder: "${vars.others}", layer: [last], pooling: [mean], task: "${vars.senteval_tasks}"}
    params: {limit: 600}
  discoeval:
    stage: probe
    grid:
      - {encoder: [bert], zip: "${vars.views}", task: "${vars.discoeval_tasks}"}
      - {encoder: "${vars.others}", layer: [last], pooling: [mean], task: "${vars.discoeval_tasks}"}
    params: {limit: 600}
  mteb:
    stage: mteb
    grid:
      - {encoder: [bert], zip: "${vars.views}", task: "${vars.mteb_tasks}"}
      - {encoder: "${vars.others}", layer: [last], pooling: [mean], task: "${vars.mteb_tasks}"}
  decodability:
    stage: decoder
    grid: {encoder: [bert, sbert, sbert_nli, distilbert, minilm, e5, tiny], layer: [last], pooling: [mean]}
    params:
      {model: google-t5/t5-small, dataset: books, sentences: 3000, held_out: 200, batch_size: 16, lr: 1e-3,
       schedule: linear, max_tokens: 48, bertscore_model: distilbert, bertscore_layer: 5}
vars:
  others: [sbert, sbert_nli, distilbert, minilm, e5, tiny]
  model: {model_layers: 1, model_width: 128}
  settings: {lr: [3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2]}
  checkpoints: [tiny, tiny_10, tiny_50, tiny_200]
  layers: [0, 1, 2]
  senteval_tasks:
    [senteval/sentence_length, senteval/word_content, senteval/bigram_shift, senteval/past_present,
     senteval/subj_number, senteval/obj_number, senteval/odd_man_out, senteval/coordination_inversion]
  discoeval_tasks: [discoeval/SP/rocstory, discoeval/BSO/rocstory, discoeval/SSP/abs]
  mteb_tasks: [STSBenchmark, TwitterSemEval2015, TwentyNewsgroupsClustering]
