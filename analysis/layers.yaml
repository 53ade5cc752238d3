# DiscoEval's per-layer analysis: every layer against every probe, and the mean best layer of each suite.
title: Probes by layer
optional: true
labels:
  pooling: {cls_before_pooler: CLS-BP, mean: mean}
terms:
  CLS-BP: the [CLS] token's state before the pooler
outside:
  published_best:
    source: the DiscoEval slides, for BERT-base. They number its layers from 0, which adds 1 here
    axes: [encoder, pooling, suite]
    rows:
      - {encoder: BERT-base, pooling: slides' numbering, suite: SentEval, dev_accuracy: 5.0}
      - {encoder: BERT-base, pooling: slides' numbering, suite: DiscoEval, dev_accuracy: 8.9}
      - {encoder: BERT-base, pooling: this numbering, suite: SentEval, dev_accuracy: 6.0}
      - {encoder: BERT-base, pooling: this numbering, suite: DiscoEval, dev_accuracy: 9.9}
scores:
  senteval_groups: {from: layers, metric: [test_accuracy, dev_accuracy], average: senteval}
  discoeval_groups: {from: layers, metric: [test_accuracy, dev_accuracy], average: discoeval}
  groups:
    from: [senteval_groups, discoeval_groups]
    where: {probe: [Surface, Syntactic, Semantic, SP, BSO, DC, SSP, PDTB-E, PDTB-I, RST]}
  transfer_groups: {from: transfer_layers, metric: [test_score, dev_score], average: transfer}
  best_of_groups: {from: groups, metric: dev_accuracy, best: layer}
  best_of_probing: {from: senteval_groups, metric: dev_accuracy, where: {probe: SentEval}, best: layer, set: {probe: Probing}}
  best_of_trained:
    from: transfer_groups
    metric: dev_score
    where: {probe: [SSS, SC]}
    best: layer
    set: {"@metric": dev_accuracy, "@experiment": layers}  # one kind of number with the other best layers
  best_of_untrained:
    from: transfer_groups
    metric: test_score
    where: {probe: USS}
    best: layer
    best_on_test: true
    set: {"@metric": dev_accuracy, "@experiment": layers}  # one kind of number with the other best layers
  best_layers: {from: [best_of_untrained, best_of_trained, best_of_probing, best_of_groups]}
  mean_best:
    from: best_layers
    average:
      over: probe
      into: suite
      groups:
        SentEval: [USS, SSS, SC, Probing]
        DiscoEval: [SP, BSO, DC, SSP, PDTB-E, PDTB-I, RST]
tables:
  mean_best_layer:
    title: Mean best layer
    note: Layers are chosen on validation, except for USS, which has only test pairs. Layer 0 is the embeddings.
    from: [mean_best, published_best]
    rows: [encoder, pooling]
    columns: suite
    unit: Mean best layer
    digits: 1
  best_layer:
    title: Best layer of each probe, on validation (USS on test)
    from: best_layers
    rows: probe
    columns: [encoder, pooling]
    digits: 0
  tasks:
    title: Accuracy (%) of each layer on each task
    from: layers
    rows: [encoder, pooling, task]
    columns: layer
    digits: 1
    terminal: false
  transfer_tasks:
    title: Score of each layer on each transfer task
    from: transfer_layers
    rows: [encoder, pooling, task]
    columns: layer
    digits: 1
    terminal: false
figures:
  heat_map:
    title: Accuracy by layer and probe
    from: groups
    metric: test_accuracy
    draw: heatmap
    rows: layer
    columns: probe
    panels: [encoder, pooling]
    shade: columns
    unit: accuracy (%)
  transfer_heat_map:
    title: Score by layer and group of transfer tasks
    from: transfer_groups
    metric: test_score
    where: {probe: [USS, SSS, SC]}
    draw: heatmap
    rows: layer
    columns: probe
    panels: [encoder, pooling]
    shade: columns
    unit: accuracy or Spearman (%)
  suites:
    title: Accuracy by layer and suite
    from: [senteval_groups, discoeval_groups]
    metric: test_accuracy
    where: {probe: [SentEval, DiscoEval]}
    draw: lines
    rows: layer
    columns: [encoder, pooling]
    panels: probe
    unit: Accuracy (%)
