# The paper's filter: a task is kept if it ranks representations alike whatever the pretraining seed. The paper does
# not say what is ranked. Here it is the 7 + 7 representations of a MultiBERTs seed and of the SimCSE trained from it.
title: Stability of MTEB across pretraining seeds
optional: true
axes:
  model:
    of: encoder
    values:
      SimCSE: ["multiberts_simcse_*"]
      BERT: ["multiberts_*"]
  pretraining:
    of: encoder
    values: {seed 0: ["*_0"], seed 1: ["*_1"], seed 2: ["*_2"], seed 3: ["*_3"], seed 4: ["*_4"]}
stability:
  stability:
    title: Agreement between pretraining seeds
    note: The paper's verdicts are from Sancheti et al. (2025), appendix D.
    from: mteb_stability
    rows: task
    between: pretraining
    over: [model, layer, pooling]
    at_least: 0.8
    published_unstable:
      [FEVER, ArxivClusteringP2P, ImdbClassification, SICK-R, MedrxivClusteringS2S, STS13,
       ToxicConversationsClassification, RedditClusteringP2P, ArguAna, Touche2020, MedrxivClusteringP2P, BIOSSES, STS22,
       SummEval, BiorxivClusteringP2P]
