# The exhibits of Sancheti, Dale, Kozhevnikov and Elbayad, "Less Mature is More Adaptable for Sentence-level Language
# Modeling", under the paper's own numbers, and its findings as rules. Each part of the sweep uses this file too.
title: Less mature is more adaptable
optional: true

labels:
  encoder: {bert: BERT, scibert: SciBERT, simcse: SimCSE, sbert: SBERT, sbert_nli: SBERT-NLI,
            scibert_nli: SciBERT-NLI, cmlm: CMLM}
  layer: {first: first, last: last}
  pooling: {mean: mean, max: max, cls: CLS, cls_before_pooler: CLS-BP}
  dataset: {nips: NIPS, aan: AAN, sind: SIND, rocstories: ROCStories, csabstruct: CSAbstruct, anli: ANLI}
  metric: {dev_accuracy: Validation accuracy (%), test_accuracy: Accuracy (%), test_tau: Kendall's τ (×100),
           test_perfect_match: Perfect match (%),
           bleu: BLEU, rouge1: ROUGE-1, rouge2: ROUGE-2, rougeL: ROUGE-L, bertscore: BERTScore,
           details.data.max_sentences: Most, details.data.mean_sentences: Mean,
           details.data.train: Train, details.data.dev: Dev, details.data.test: Test}
  origin: {here: this study, paper: the paper}

headings: {encoder: Encoder, layer: Layer, pooling: Pooling, dataset: Dataset, kind: Task, domain: Task and domain,
           probe: Probe, metric: Metric, model: Model, checkpoint: Pretraining seed, origin: Counted in, level: Level}

terms:
  CLS: the pooler's output for the [CLS] token
  CLS-BP: the [CLS] token's state before the pooler
  CMLM: an encoder trained by conditional masked language modelling
  SBERT: Sentence-BERT
  SBERT-NLI: Sentence-BERT fine-tuned on natural language inference
  SciBERT-NLI: SciBERT fine-tuned on natural language inference
  BLEU: overlap of the decoded sentence's word n-grams with the original's, from 0 to 100
  NLI: natural language inference
  MTEB: the Massive Text Embedding Benchmark
  STS: semantic textual similarity
  sci.: scientific text
  gen.: general text
  SO: sentence ordering
  SSC: sequential sentence classification
  Random: the expected score of a uniform guess
  Majority: the score of always giving the commonest training class

axes:
  kind: {of: dataset, values: {SO: [nips, aan, sind, rocstories], SSC: ["csabstruct*"], NLI: [anli]}}
  counted:
    of: "@metric"
    values:
      Sentences in an example: ["*_sentences"]
      Examples: ["*.train", "*.dev", "*.test"]
  model:
    of: encoder
    values:
      BERT: [bert, multiberts_0, multiberts_1, multiberts_2, multiberts_3, multiberts_4]
      SimCSE: [simcse, "multiberts_simcse_*"]
  checkpoint:
    of: encoder
    values:
      default: [bert, simcse]
      seed 0: [multiberts_0, multiberts_simcse_0]
      seed 1: [multiberts_1, multiberts_simcse_1]
      seed 2: [multiberts_2, multiberts_simcse_2]
      seed 3: [multiberts_3, multiberts_simcse_3]
      seed 4: [multiberts_4, multiberts_simcse_4]
pretraining: checkpoint

outside:
  published_sizes:
    source: Sancheti et al. (2025), Table 3
    axes: [dataset]
    path: published/sancheti-table3.csv
  published_accuracy:
    source: Sancheti et al. (2025), Table 4
    axes: [dataset, level]
    path: published/sancheti-table4.csv

scores:
  # Encoders are compared at their last layer, with the mean, except SimCSE with CLS.
  encoders:
    from: downstream
    where: &encoders
      - {encoder: [bert, scibert, sbert, sbert_nli, scibert_nli, cmlm], layer: last, pooling: mean}
      - {encoder: simcse, layer: last, pooling: cls}
  accuracy:
    from: downstream
    average: &domains
      over: dataset
      into: domain
      groups:
        Ordering, sci.: [nips, aan]
        Ordering, gen.: [sind, rocstories]
        Labelling, sci.: [csabstruct]
        NLI, gen.: [anli]
  ordering:
    from: accuracy
    where: {domain: "Ordering*"}
  tau: {from: downstream, metric: test_tau, average: *domains}
  pretrained: {from: multiberts, average: *domains}
  seeds:
    from: [ordering, pretrained]
    where: {model: [BERT, SimCSE], layer: last}
  sentence_level:
    from: encoders
    where: {encoder: bert}
    set: {level: Sentence}
  token: {from: token_level, set: {level: Token}}
  sentence_epochs: {from: downstream, metric: details.best_epoch, where: &mean_of_bert {encoder: bert, layer: last, pooling: mean}}
  sentence_seconds: {from: downstream, metric: result.seconds, where: *mean_of_bert}
  random: {from: [downstream, token_level], metric: random_accuracy, per: dataset, set: {level: Random, encoder: Random}}
  majority:
    from: [downstream, token_level]
    metric: majority_accuracy
    per: dataset
    set: {level: Majority, encoder: Majority}
  sizes:
    from: [downstream, token_level]
    metric: [details.data.max_sentences, details.data.mean_sentences, details.data.train, details.data.dev,
             details.data.test]
    per: dataset
    set: {origin: here}
  their_sizes: {from: published_sizes, set: {origin: paper}}
  senteval_groups: {from: senteval, average: senteval}
  discoeval_groups: {from: discoeval, average: discoeval}
  mteb_groups: {from: mteb, average: mteb}
  probes: {from: [senteval_groups, discoeval_groups, mteb_groups]}
  main_probes:
    from: probes
    where: {probe: [Surface, Syntactic, Semantic, SentEval, DiscoEval, MTEB]}
  decoded: {from: decodability, metric: [bleu, rouge1, rouge2, rougeL, bertscore]}

tables:
  table3:
    title: "Table 3: sentences in an example, and examples in each split"
    from: [sizes, their_sizes]
    rows: [dataset, origin]
    columns: [counted, metric]
  table4:
    title: "Table 4: accuracy (%) of token-level and sentence-level models"
    note: >-
      The sentence-level model reads the mean of BERT's last layer. The paper's has 12 layers and 85.7 million parameters.
      The paper's splits are as published, so 26 of CSAbstruct's 226 test abstracts are in its training split.
      The shipped sweep reads them likewise.
    from: [random, majority, token, sentence_level, published_accuracy]
    rows: [kind, dataset]
    columns: level
    unit: Accuracy (%)
    digits: 2
  encoder_accuracy:
    title: Accuracy (%) by encoder and dataset
    from: [encoders, random, majority]
    rows: encoder
    against: {encoder: bert}
    columns: dataset
    digits: 2
  ordering_metrics:
    title: Sentence ordering by encoder
    from: downstream
    metric: [test_accuracy, test_tau, test_perfect_match]
    where:
      - {encoder: [bert, scibert, sbert, sbert_nli, scibert_nli, cmlm], layer: last, pooling: mean,
         dataset: &ordering_datasets [nips, aan, sind, rocstories]}
      - {encoder: simcse, layer: last, pooling: cls, dataset: *ordering_datasets}
    rows: [dataset, encoder]
    columns: metric
    terminal: false
  representations:
    title: Accuracy (%) of every representation
    from: downstream
    rows: [encoder, layer, pooling]
    columns: dataset
    bold_best: [encoder, layer, pooling]
    terminal: false
  pretraining_seeds:
    title: Accuracy (%) of every MultiBERTs representation
    from: multiberts
    rows: [model, checkpoint, layer, pooling]
    columns: dataset
    terminal: false

figures:
  figure2:
    title: "Figure 2: accuracy by encoder"
    from: accuracy
    where: *encoders
    rows: encoder
    panels: domain
  figure3:
    title: "Figure 3: accuracy by pooling of the last layer"
    from: accuracy
    where: {encoder: &three [bert, scibert, simcse], layer: last}
    rows: pooling
    columns: encoder
    panels: domain
  figure4: &first_against_last
    title: "Figure 4: BERT's first and last layers, beside SBERT"
    from: ordering
    where: {encoder: [bert, sbert, sbert_nli]}
    needs: {encoder: bert}
    rows: [encoder, pooling]
    columns: layer
    panels: domain
  figure5:
    title: "Figure 5: BERT against SimCSE for each pretraining seed"
    from: seeds
    where: [{model: BERT, pooling: mean}, {model: SimCSE, pooling: cls}]
    compares: [checkpoint, model]
    rows: checkpoint
    columns: model
    panels: domain
  figure9:
    title: "Figure 9: decodability by encoder"
    from: decoded
    where: *encoders
    rows: encoder
    panels: metric
    unit: Score (0 to 100)
  figure9_poolings:
    title: "Figure 9: decodability by pooling"
    from: decoded
    where: {encoder: [bert, simcse]}
    rows: pooling
    columns: encoder
    panels: metric
    unit: Score (0 to 100)
  figure10: &probe_map
    title: "Figure 10: probe scores by encoder"
    from: probes
    where: *encoders
    compares: encoder
    rows: probe
    columns: encoder
    draw: heatmap
    shade: rows
    unit: Score (%)
  figure11: &poolings_map
    <<: *probe_map
    title: "Figure 11: probe scores of BERT's poolings"
    where: {encoder: bert}
    compares: pooling
    columns: [layer, pooling]
    panels: encoder
  figure12: {<<: *poolings_map, title: "Figure 12: probe scores of SimCSE's poolings", where: {encoder: simcse}}
  figure13: {<<: *poolings_map, title: "Figure 13: probe scores of SciBERT's poolings", where: {encoder: scibert}}
  figure14:
    title: "Figure 14: BERT's poolings for each pretraining seed"
    from: seeds
    where: {model: BERT}
    compares: checkpoint
    rows: checkpoint
    columns: pooling
    panels: domain
  figure15a:
    <<: *first_against_last
    title: "Figure 15a: SimCSE's first and last layers, beside SBERT"
    where: {encoder: [simcse, sbert, sbert_nli]}
    needs: {encoder: simcse}
  figure15b:
    <<: *first_against_last
    title: "Figure 15b: SciBERT's first and last layers, beside SBERT and SciBERT-NLI"
    where: {encoder: [scibert, sbert, scibert_nli]}
    needs: {encoder: scibert}

comparisons:
  bert_against_simcse:
    title: BERT against SimCSE, over the pretraining seeds
    note: BERT gives the mean of its last layer. SimCSE, which was trained from the same seed, gives its CLS.
    left: {from: multiberts, where: {model: BERT, layer: last, pooling: mean}, average: {over: encoder}}
    right: {from: multiberts, where: {model: SimCSE, layer: last, pooling: cls}, average: {over: encoder}}
    pair: dataset

correlations:
  figure6:
    title: "Figure 6: probes against accuracy, across encoders"
    x: {from: main_probes, where: *encoders}
    y: {from: accuracy, where: *encoders}
    over: encoder
    rows: probe
    columns: domain
  figure7:
    title: "Figure 7: probes against accuracy, across poolings"
    x: {from: main_probes, where: {encoder: *three}}
    y: {from: accuracy, where: {encoder: *three}}
    over: [encoder, layer, pooling]
    within: encoder
    rows: probe
    columns: domain
  figure8:
    title: "Figure 8: decodability against accuracy, across encoders"
    x: {from: decoded, where: *encoders}
    y: {from: accuracy, where: *encoders}
    over: encoder
    rows: metric
    columns: domain

numbers:
  BertNips: {from: sentence_level, where: {dataset: nips}}
  BertAan: {from: sentence_level, where: {dataset: aan}}
  BertSind: {from: sentence_level, where: {dataset: sind}}
  BertRocstories: {from: sentence_level, where: {dataset: rocstories}}
  BertCsabstruct: {from: sentence_level, where: {dataset: csabstruct}}
  BertAnli: {from: sentence_level, where: {dataset: anli}}

# The paper states its findings in words. The margins are this project's reading of them: points of accuracy, or of
# Spearman's coefficient. Accuracies need two seeds or datasets, and correlations the paper's seven entries. The first
# seven findings are the paper's main ones, and the rest its other claims.
findings:
  - claim: Mean-pooled BERT beats SBERT and SimCSE and comes close to CMLM, which is best except on scientific ordering.
    rules:
      - &on_accuracy
        says: BERT beats SBERT
        left: &bert {from: accuracy, where: {encoder: bert, layer: last, pooling: mean}}
        right: {from: accuracy, where: {encoder: sbert}}
        pair: domain
        above: 0
        share: 0.75
        min_n: 2
      - <<: *on_accuracy
        says: BERT beats SimCSE
        right: {from: accuracy, where: {encoder: simcse, layer: last, pooling: cls}}
      - <<: *on_accuracy
        says: BERT is within 2 points of CMLM, or ahead
        right: {from: accuracy, where: {encoder: cmlm}}
        above: -2
      - <<: *on_accuracy
        says: CMLM beats every other encoder, except on scientific ordering
        left: {from: accuracy, where: {encoder: cmlm, domain: ["Ordering, gen.", "Labelling*", "NLI*"]}}
        right: &others
          from: accuracy
          where:
            - {encoder: [bert, scibert, sbert, sbert_nli, scibert_nli], layer: last, pooling: mean}
            - {encoder: simcse, layer: last, pooling: cls}
        share: 1
      - <<: *on_accuracy
        says: Some encoder beats CMLM on scientific ordering
        left: *others
        right: {from: accuracy, where: {encoder: cmlm, domain: "Ordering, sci."}}
        share: 0.15  # one of the six
      - <<: *on_accuracy
        says: On ordering, BERT beats SBERT by Kendall's τ too
        left: {from: tau, where: {encoder: bert, layer: last, pooling: mean}}
        right: {from: tau, where: {encoder: sbert}}
  - claim: CLS before the pooler beats CLS after it.
    rules:
      - <<: *on_accuracy
        says: CLS-BP beats CLS
        left: {from: accuracy, where: {layer: last, pooling: cls_before_pooler}}
        right: {from: accuracy, where: {layer: last, pooling: cls}}
        pair: [encoder, domain]
  - claim: On ordering, BERT's mean-pooled first layer beats SBERT for scientific text, and not for general text.
    rules:
      - &first_layer
        says: BERT's first layer beats SBERT on scientific text
        left: {from: accuracy, where: {encoder: bert, layer: first, pooling: mean}}
        right: {from: accuracy, where: {encoder: sbert, domain: "Ordering, sci."}}
        pair: domain
        above: 0
        min_n: 2
      - <<: *first_layer
        says: BERT's first layer loses to SBERT on general text
        right: {from: accuracy, where: {encoder: sbert, domain: "Ordering, gen."}}
        above: null
        below: 0
  - claim: On ordering, the trends of BERT against SimCSE, and of BERT's poolings, hold across pretraining seeds.
    rules:
      - &across_seeds
        says: BERT beats SimCSE for each seed
        left: {from: pretrained, where: {model: BERT, layer: last, pooling: mean}}
        right: {from: pretrained, where: {model: SimCSE, layer: last, pooling: cls}}
        pair: [checkpoint, domain]
        above: 0
        share: 0.9
        min_pairs: 3
        min_n: 2
      - <<: *across_seeds
        says: BERT's CLS-BP beats its CLS for each seed
        left: {from: pretrained, where: {model: BERT, layer: last, pooling: cls_before_pooler}}
        right: {from: pretrained, where: {model: BERT, layer: last, pooling: cls}}
      - <<: *across_seeds
        says: BERT's mean beats its CLS for each seed
        right: {from: pretrained, where: {model: BERT, layer: last, pooling: cls}}
  - claim: >-
      Across encoders, syntactic and discourse probes correlate with accuracy more than MTEB does. Across poolings, MTEB
      correlates more strongly than across encoders.
    rules:
      - &on_correlation
        says: Syntactic probes correlate more than MTEB
        left: {from: figure6, where: {probe: Syntactic}}
        right: {from: figure6, where: {probe: MTEB}}
        pair: domain
        above: 0.1
        share: 0.75
        min_n: 7
      - <<: *on_correlation
        says: DiscoEval correlates more than MTEB
        left: {from: figure6, where: {probe: DiscoEval}}
      - <<: *on_correlation
        says: MTEB correlates more across poolings than across encoders
        left: {from: figure7, where: {probe: MTEB}}
  - claim: Decodability by BERTScore correlates strongly with NLI and labelling, and weakly to moderately with ordering.
    rules:
      - says: BERTScore correlates strongly with NLI and labelling
        left: {from: figure8, where: {metric: bertscore, domain: ["Labelling*", "NLI*"]}}
        above: 0.7
        min_n: 7
      - says: BERTScore does not correlate strongly with ordering
        left: {from: figure8, where: {metric: bertscore, domain: "Ordering*"}}
        below: 0.7
        min_n: 7
  - claim: Sentence-level models equal or beat token-level ones on ordering and labelling, and lose on NLI.
    rules:
      - &on_levels
        says: The sentence-level model equals or beats the token-level one on ordering and labelling
        left: {from: sentence_level}
        right: {from: token, where: {dataset: [nips, aan, sind, rocstories, csabstruct]}}
        pair: dataset
        above: -0.5
        min_n: 2
      - <<: *on_levels
        says: The sentence-level model loses on NLI
        right: {from: token, where: {dataset: anli}}
        above: null
        below: -0.5
  - claim: SciBERT beats SciBERT-NLI, which was fine-tuned from it, on every task.
    rules:
      - <<: *on_accuracy
        says: SciBERT beats SciBERT-NLI
        left: &scibert {from: accuracy, where: {encoder: scibert, layer: last, pooling: mean}}
        right: {from: accuracy, where: {encoder: scibert_nli}}
        share: 1
  - claim: SimCSE beats SBERT on scientific text, and SBERT-NLI, which was trained on the same data, on labelling.
    rules:
      - <<: *on_accuracy
        says: SimCSE beats SBERT on scientific text
        left: &simcse {from: accuracy, where: {encoder: simcse, layer: last, pooling: cls}}
        right: {from: accuracy, where: {encoder: sbert, domain: "*sci."}}
        share: 1
      - <<: *on_accuracy
        says: SimCSE beats SBERT-NLI on labelling
        left: *simcse
        right: {from: accuracy, where: {encoder: sbert_nli, domain: "Labelling*"}}
        share: 1
  - claim: SciBERT beats BERT on scientific text, and loses to it on general text.
    rules:
      - &by_domain
        says: SciBERT beats BERT on scientific text
        left: *scibert
        right: {from: accuracy, where: {encoder: bert, layer: last, pooling: mean, domain: "*sci."}}
        pair: domain
        above: 0
        min_n: 2
      - <<: *by_domain
        says: SciBERT loses to BERT on general text
        right: {from: accuracy, where: {encoder: bert, layer: last, pooling: mean, domain: "*gen."}}
        above: null
        below: 0
  - claim: CLS before the pooler beats the mean on scientific text, and is comparable on general text.
    rules:
      - &against_mean
        <<: *on_accuracy
        says: CLS-BP beats the mean on scientific text
        left: {from: accuracy, where: {layer: last, pooling: cls_before_pooler}}
        right: {from: accuracy, where: {layer: last, pooling: mean, domain: "*sci."}}
        pair: [encoder, domain]
      - <<: *against_mean
        says: CLS-BP is within 2 points of the mean on general text
        right: {from: accuracy, where: {layer: last, pooling: mean, domain: "*gen."}}
        above: -2
        below: 2
  - claim: On ordering, the mean of BERT's first layer is better than the last layer's CLS, or comparable to it.
    rules:
      - <<: *first_layer
        says: The first layer's mean equals or beats the last layer's CLS
        right: {from: ordering, where: {encoder: bert, layer: last, pooling: cls}}
        above: -0.5
  - claim: Across encoders, MTEB correlates negatively with ordering.
    rules:
      - says: MTEB's correlation with ordering is negative
        left: {from: figure6, where: {probe: MTEB, domain: "Ordering*"}}
        below: 0
        min_n: 7
  - claim: Sentence-level models converge sooner than token-level ones, and take less time to train.
    rules:
      - &on_cost
        says: The sentence-level model peaks at an earlier epoch on validation
        left: {from: sentence_epochs, set: {level: Sentence}}
        right: {from: token_level, metric: details.best_epoch, set: {level: Token}}
        pair: dataset
        below: 0
        share: 0.8
      - <<: *on_cost
        says: A sentence-level run takes fewer seconds, once the vectors are stored
        left: {from: sentence_seconds, set: {level: Sentence}}
        right: {from: token_level, metric: result.seconds, set: {level: Token}}
