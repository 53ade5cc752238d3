# DiscoEval's per-layer analysis: every layer against every probe, and the mean best layer of each suite.
title: Probes by layer
optional: true
labels:
  pooling: {cls_before_pooler: CLS-BP, mean: mean}
outside:
  published_best:
    source: the DiscoEval slides give 8.9 for BERT-base, numbering its layers from 0. That is 9.9 here
    axes: [encoder, pooling, suite]
    rows:
      - {encoder: BERT-base, pooling: "", suite: DiscoEval, dev_accuracy: 9.9}
scores:
  senteval_groups: {from: layers, metric: [test_accuracy, dev_accuracy], average: senteval}
  discoeval_groups: {from: layers, metric: [test_accuracy, dev_accuracy], average: discoeval}
  groups:
    from: [senteval_groups, discoeval_groups]
    where: {probe: [Surface, Syntactic, Semantic, SP, BSO, DC, SSP, PDTB-E, PDTB-I, RST]}
  best_layers: {from: groups, metric: dev_accuracy, best: layer}
  mean_best:
    from: best_layers
    average:
      over: probe
      into: suite
      groups:
        SentEval: [Surface, Syntactic, Semantic]
        DiscoEval: [SP, BSO, DC, SSP, PDTB-E, PDTB-I, RST]
tables:
  mean_best_layer:
    title: Mean best layer
    note: Layers are chosen on validation. Layer 0 is the embeddings.
    from: [mean_best, published_best]
    rows: [encoder, pooling]
    columns: suite
    digits: 1
  best_layer:
    title: Best layer of each probe, on validation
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
