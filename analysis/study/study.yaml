# As much of the paper as two CPU cores do in a few hours, and a test of its title on one small BERT.
include: [parts/representations.yaml]
report: findings.yaml
encoders:
  # With MiniLM, these three stand in for the paper's encoders that could not be had, so that a correlation has seven points.
  distilbert: {model: distilbert/distilbert-base-uncased}
  e5: {model: intfloat/e5-small-v2, prompt: "query: "}
  tiny: {model: google/bert_uncased_L-2_H-128_A-2}
  # BERT-tiny after so many steps of SimCSE.
  tiny_10: {stage: simcse, params: "${vars.simcse}", step: 10}
  tiny_50: {stage: simcse, params: "${vars.simcse}", step: 50}
  tiny_200: {stage: simcse, params: "${vars.simcse}", step: 200}
datasets:  # as published, which is how the runs in results.zip read them
  nips: {as_published: true, limit: {train: 1200, dev: 300}}
  rocstories: {as_published: true, resplit: true, limit: {train: 1200, dev: 300, test: 400}}
  csabstruct: {as_published: true}
  books: {as_published: true}
  # A copy of CSAbstruct's folder, whose test.jsonl lacks the 26 abstracts that are in train.jsonl.
  csabstruct_unseen: {task: labelling, as_published: true}
experiments:
  downstream:
    stage: sentence_model
    grid:
      - {encoder: [bert], zip: "${vars.views}", dataset: "${vars.datasets}"}
      - {encoder: "${vars.others}", layer: [last], pooling: [mean], dataset: "${vars.datasets}"}
      - {encoder: [bert], zip: "${vars.views}", dataset: [csabstruct_unseen]}
      - {encoder: [sbert], layer: [last], pooling: [mean], dataset: [csabstruct_unseen]}
    tune: ${vars.settings}
    protocol: shortlist
    shortlist: {size: 3, pilots: 3, audit: 1}
    repeats: 4
    params: ${vars.model}
  token_level:
    stage: token_model
    grid:
      - {dataset: [nips], reshuffle: [true]}
      - {dataset: [csabstruct]}
    tune: {lr: [3e-4, 1e-3, 3e-3]}
    protocol: winner
    repeats: 4
    params: {encoder: tiny, model_layers: 1, epochs: 10}  # as many as the sentence-level model has
  maturity:
    stage: sentence_model
    grid: {encoder: "${vars.checkpoints}", layer: "${vars.layers}", pooling: [mean], dataset: [nips, csabstruct]}
    tune: ${vars.settings}
    protocol: shortlist
    shortlist: {size: 3, pilots: 3}
    repeats: 4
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
  datasets: [nips, rocstories, csabstruct]
  model: {model_layers: 1, model_width: 128}
  settings: {lr: [1e-4, 3e-4, 1e-3, 3e-3, 1e-2]}
  simcse:
    {encoder: tiny, dataset: nli_triples, batch_size: 64, epochs: 17, lr: 1e-4, schedule: constant, save_steps: [10, 50, 200]}
  checkpoints: [tiny, tiny_10, tiny_50, tiny_200]
  layers: [0, 1, 2]
  senteval_tasks:
    [senteval/sentence_length, senteval/word_content, senteval/bigram_shift, senteval/past_present,
     senteval/subj_number, senteval/obj_number, senteval/odd_man_out, senteval/coordination_inversion]
  discoeval_tasks: [discoeval/SP/rocstory, discoeval/BSO/rocstory, discoeval/SSP/abs]
  mteb_tasks: [STSBenchmark, TwitterSemEval2015, TwentyNewsgroupsClustering]
