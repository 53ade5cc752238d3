# The two senses of "mature", apart: steps of SimCSE fine-tuning against the depth of the layer.
title: Fine-tuning against depth
optional: true
axes:
  steps:
    of: encoder
    values:
      "0": [bert]
      "10": [simcse_step_10]
      "50": [simcse_step_50]
      "200": [simcse_step_200]
      "800": [simcse_step_800]
      "1600": [simcse_step_1600]
scores:
  accuracy:
    from: maturity
    average:
      over: dataset
      into: domain
      groups:
        Ordering, sci.: [nips, aan]
        Ordering, gen.: [sind, rocstories]
        Labelling, sci.: [csabstruct]
        NLI, gen.: [anli]
  senteval_groups: {from: maturity_probes, average: senteval}
  discoeval_groups: {from: maturity_probes, average: discoeval}
  probes:
    from: [senteval_groups, discoeval_groups]
    where: {probe: [Surface, Syntactic, Semantic, DiscoEval]}
tables:
  grid:
    title: Accuracy by steps of fine-tuning and layer
    from: accuracy
    draw: heatmap
    rows: layer
    columns: steps
    panels: domain
    unit: accuracy (%)
figures:
  accuracy_curves:
    title: Accuracy as fine-tuning goes on, by layer
    from: accuracy
    draw: lines
    rows: steps
    columns: layer
    panels: domain
    unit: Accuracy (%)
  probe_curves:
    title: Probes as fine-tuning goes on, by layer
    from: probes
    draw: lines
    rows: steps
    columns: layer
    panels: probe
    unit: Accuracy (%)
correlations:
  probes_vs_accuracy:
    title: Probes against accuracy over the grid
    x: {from: probes}
    y: {from: accuracy}
    over: [encoder, layer, pooling]
    within: encoder
    rows: probe
    columns: domain
