# DiscoEval's seven groups and their average, beside the scores that its authors published.
title: DiscoEval
optional: true
outside:
  published_bert:
    source: the README of DiscoEval (Chen, Chu and Gimpel), whose example script averages [CLS] over all layers
    axes: [encoder, probe]
    path: published/discoeval.csv
  published_human:
    source: human accuracy from the DiscoEval slides
    axes: [encoder, probe]
    rows:
      - {encoder: Human, probe: SP, test_accuracy: 77.3}
      - {encoder: Human, probe: DC, test_accuracy: 87.0}
scores:
  groups: {from: discoeval, average: discoeval}
tables:
  averages:
    title: DiscoEval's groups (%)
    from: [groups, published_bert, published_human]
    rows: [encoder, layer, pooling]
    columns: probe
    digits: 1
  tasks:
    title: Accuracy (%) on each task
    from: discoeval
    rows: [encoder, layer, pooling]
    columns: task
labels:
  probe: {SP: SP, BSO: BSO, DC: DC, SSP: SSP, PDTB-E: PDTB-E, PDTB-I: PDTB-I, RST: RST, DiscoEval: Average}
  task:
    discoeval/SP/arxiv: SP arXiv
    discoeval/SP/rocstory: SP ROC
    discoeval/SP/wiki: SP Wiki
    discoeval/BSO/arxiv: BSO arXiv
    discoeval/BSO/rocstory: BSO ROC
    discoeval/BSO/wiki: BSO Wiki
    discoeval/DC/chat: DC chat
    discoeval/DC/wiki: DC Wiki
    discoeval/SSP/abs: SSP
    discoeval/PDTB/Explicit: PDTB-E
    discoeval/PDTB/Implicit: PDTB-I
    discoeval/RST: RST
