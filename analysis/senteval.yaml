# SentEval's probing tasks, and their surface, syntactic and semantic averages.
title: SentEval
optional: true
tables:
  averages:
    title: SentEval's averages (%)
    from: senteval
    average: senteval
    rows: [encoder, layer, pooling]
    columns: probe
  tasks:
    title: Accuracy (%) on each task
    from: senteval
    rows: [encoder, layer, pooling]
    columns: task
labels:
  task:
    senteval/sentence_length: Length
    senteval/word_content: WordContent
    senteval/tree_depth: Depth
    senteval/top_constituents: TopConst
    senteval/bigram_shift: BigramShift
    senteval/past_present: Tense
    senteval/subj_number: SubjNumber
    senteval/obj_number: ObjNumber
    senteval/odd_man_out: OddManOut
    senteval/coordination_inversion: CoordInv
