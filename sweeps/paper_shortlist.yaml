# `paper`, tuned by shortlists, in about an eighth of the steps. Its runs on reported seeds are runs of `paper` too.
include: [paper.yaml]
report: paper
experiments:
  downstream:
    protocol: shortlist
  multiberts:
    protocol: shortlist
    shortlist: {from: downstream}
  token_level:
    protocol: winner  # it has one entry a dataset, so a pilot would save nothing
