# The paper's exhibits and rules on the study's own encoders and datasets, and three more findings on its title.
extends: paper

labels:
  encoder: {distilbert: DistilBERT, minilm: MiniLM, e5: E5-small, tiny: BERT-tiny, tiny_10: BERT-tiny at step 10,
            tiny_50: BERT-tiny at step 50, tiny_200: BERT-tiny at step 200, distilbert_sst2: DistilBERT-SST-2,
            distilbert_cased: Cased DistilBERT, distilbert_squad: Cased DistilBERT-SQuAD}
  metric: {details.best_epoch: Best epoch, result.seconds: Seconds}
headings: {steps: SimCSE steps}
terms:
  SST-2: a set of film reviews, labelled by sentiment
  SQuAD: a set of questions, each answered by a span of a passage
  SimCSE: contrastive fine-tuning of an encoder for similarity
  NIPS: abstracts of NeurIPS papers
  ROUGE-1: overlap of the decoded sentence's words with the original's
  ROUGE-2: overlap of the decoded sentence's word pairs with the original's
  ROUGE-L: the longest common subsequence of the decoded sentence and the original
  BERTScore: similarity of the decoded sentence's token vectors to the original's

axes:
  steps: {of: encoder, values: {"0": [tiny], "10": [tiny_10], "50": [tiny_50], "200": [tiny_200]}}

scores:
  encoders:
    from: &both [downstream, labelling]
    where: &encoders {encoder: [bert, sbert, sbert_nli, distilbert, minilm, e5, tiny], layer: last, pooling: mean}
  descendants: {from: *both, where: {encoder: "distilbert*"}}
  accuracy:
    from: *both
    average: &domains
      over: dataset
      into: domain
      groups: {"Ordering, sci.": [nips], "Ordering, gen.": [rocstories], "Labelling, sci.": [csabstruct]}
  tau: {from: downstream, metric: test_tau, average: *domains}
  random: {from: *both, metric: random_accuracy, per: dataset, set: {level: Random, encoder: Random}}
  majority: {from: labelling, metric: majority_accuracy, per: dataset, set: {level: Majority, encoder: Majority}}
  sizes:
    from: *both
    metric: [details.data.max_sentences, details.data.mean_sentences, details.data.train, details.data.dev,
             details.data.test]
    per: dataset
    set: {origin: here}
  # The token-level model is BERT-tiny's first layer, so the sentence-level one beside it reads BERT-tiny too.
  sentence_level:
    from: downstream
    where: &small {encoder: tiny, dataset: nips}
    set: {level: Sentence}
  sentence_epochs: {from: downstream, metric: details.best_epoch, where: *small}
  sentence_seconds: {from: downstream, metric: result.seconds, where: *small}
  sentence_cost: {from: downstream, metric: &cost [details.best_epoch, result.seconds], where: *small, set: {level: Sentence}}
  token_cost: {from: token_level, metric: *cost, set: {level: Token}}

tables:
  table4:
    title: "Table 4: accuracy (%) of token-level and sentence-level models"
    note: Both have one layer, and start from BERT-tiny. The paper's start from bert-base.
    from: [random, token, sentence_level, published_accuracy]
    where: {dataset: nips}
    rows: [kind, dataset]
    columns: level
    unit: Accuracy (%)
    digits: 2
  fine_tuned:
    title: Accuracy (%) from two public models, and from what was fine-tuned from each
    from: descendants
    rows: encoder
    columns: dataset
    digits: 2
  ordering_metrics:
    title: Sentence ordering by encoder
    from: downstream
    metric: [test_accuracy, test_tau, test_perfect_match]
    where: *encoders
    rows: [dataset, encoder]
    columns: metric
    terminal: false
  representations:
    title: Accuracy (%) of every representation
    from: *both
    rows: [encoder, layer, pooling]
    columns: dataset
    bold_best: [encoder, layer, pooling]
    terminal: false
  cost:
    title: The epoch that is best on validation, and the seconds of a run
    from: [sentence_cost, token_cost]
    rows: [dataset, level]
    columns: metric
    digits: 1

figures:
  figure2:
    title: "Figure 2: accuracy by encoder, from the mean of its last layer"
    from: accuracy
    where: *encoders
    rows: encoder
    panels: domain
  figure9:
    title: "Figure 9: decodability by encoder"
    from: decoded
    rows: encoder
    panels: metric
    unit: Score (0 to 100)
  figure10:
    title: "Figure 10: probe scores by encoder"
    from: probes
    where: *encoders
    rows: probe
    columns: encoder
    draw: heatmap
    shade: rows
    unit: Score (%)
  maturity_accuracy:
    title: Accuracy from BERT-tiny, by steps of SimCSE fine-tuning and by layer
    from: maturity
    where: {dataset: [nips, rocstories]}
    draw: lines
    rows: steps
    columns: layer
    panels: dataset
    scale: own
    unit: Accuracy (%)
  maturity_similarity:
    title: STSBenchmark from BERT-tiny, by steps of SimCSE fine-tuning and by layer
    from: maturity_sts
    draw: lines
    rows: steps
    columns: layer
    unit: Spearman's ρ (×100)

comparisons:
  bert_against_sbert_nli:
    title: BERT against SBERT-NLI, which was fine-tuned from it
    left: {from: encoders, where: {encoder: bert}}
    right: {from: encoders, where: {encoder: sbert_nli}}
    pair: dataset

correlations:
  figure6:
    title: "Figure 6: probes against accuracy, across encoders"
    x: {from: main_probes, where: *encoders}
    y: {from: accuracy, where: *encoders}
    over: encoder
    rows: probe
    columns: domain
  figure8:
    title: "Figure 8: decodability against accuracy, across encoders"
    x: {from: decoded}
    y: {from: accuracy, where: *encoders}
    over: encoder
    rows: metric
    columns: domain

numbers:
  BertNips: {from: encoders, where: {encoder: bert, dataset: nips}}
  BertRocstories: {from: encoders, where: {encoder: bert, dataset: rocstories}}
  BertCsabstruct: {from: encoders, where: {encoder: bert, dataset: csabstruct}}
  BertAan: null
  BertSind: null
  BertAnli: null

findings:
  - claim: Fine-tuning an encoder for similarity makes its last layer less adaptable.
    rules:
      - &title
        says: BERT beats SBERT-NLI, which was fine-tuned from it
        left: {from: accuracy, where: {encoder: bert, layer: last, pooling: mean}}
        right: {from: accuracy, where: {encoder: sbert_nli}}
        pair: domain
        above: 0
        min_n: 2
      - <<: *title
        says: BERT-tiny beats itself after 200 steps of SimCSE
        left: {from: maturity, where: {encoder: tiny, layer: 2}}
        right: {from: maturity, where: {encoder: tiny_200, layer: 2}}
        pair: dataset
  - claim: In one encoder, the less mature first layer is more adaptable than the last.
    rules:
      - <<: *title
        says: BERT's first layer beats its last
        left: {from: accuracy, where: {encoder: bert, layer: first, pooling: mean}}
        right: {from: accuracy, where: {encoder: bert, layer: last, pooling: mean}}
      - <<: *title
        says: BERT-tiny's first layer beats its last
        left: {from: maturity, where: {encoder: tiny, layer: 1}}
        right: {from: maturity, where: {encoder: tiny, layer: 2}}
        pair: dataset
  - claim: Fine-tuning an encoder for a task makes its last layer less adaptable.
    rules:
      - <<: *title
        says: DistilBERT beats its descendant for SST-2
        left: {from: descendants, where: {encoder: distilbert}}
        right: {from: descendants, where: {encoder: distilbert_sst2}}
        pair: dataset
      - <<: *title
        says: Cased DistilBERT beats its descendant for SQuAD
        left: {from: descendants, where: {encoder: distilbert_cased}}
        right: {from: descendants, where: {encoder: distilbert_squad}}
        pair: dataset
