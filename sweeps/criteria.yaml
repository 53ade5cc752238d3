# DiscoEval's learning criteria: six GRU encoders that differ only in what they were trained to predict, on its twelve
# tasks. 72 runs. PDTB and RST are licensed, and their 18 runs stay blocked until their files are in the data folder.
include: [parts/tasks.yaml]
report: criteria
vars:
  criteria_corpus: wikitext103
  criteria_width: 1200  # of each direction
encoders:
  nsp:
    stage: discourse_encoder
    params: {criteria: nsp, dataset: "${vars.criteria_corpus}", hidden_width: "${vars.criteria_width}"}
  nsp_nl:
    stage: discourse_encoder
    params: {criteria: nsp+nl, dataset: "${vars.criteria_corpus}", hidden_width: "${vars.criteria_width}"}
  nsp_spp:
    stage: discourse_encoder
    params: {criteria: nsp+spp, dataset: "${vars.criteria_corpus}", hidden_width: "${vars.criteria_width}"}
  nsp_sdt:
    stage: discourse_encoder
    params: {criteria: nsp+sdt, dataset: "${vars.criteria_corpus}", hidden_width: "${vars.criteria_width}"}
  nsp_nl_spp:
    stage: discourse_encoder
    params: {criteria: nsp+nl+spp, dataset: "${vars.criteria_corpus}", hidden_width: "${vars.criteria_width}"}
  nsp_all:
    stage: discourse_encoder
    params: {criteria: nsp+nl+spp+sdt, dataset: "${vars.criteria_corpus}", hidden_width: "${vars.criteria_width}"}
experiments:
  criteria:
    stage: probe
    grid:
      encoder: [nsp, nsp_nl, nsp_spp, nsp_sdt, nsp_nl_spp, nsp_all]
      task: ${vars.discoeval_tasks}
