# The paper's 25 representations (3 encoders x 7 + 4 encoders x 1), and the MultiBERTs seeds.
vars:
  encoders_all_views: [bert, scibert, simcse]
  encoders_mean_only: [sbert, sbert_nli, scibert_nli, cmlm]
  views:  # for `zip`. The pooler reads only the last layer, so the first has no `cls`.
    layer:   [last, last, last, last,              first, first, first]
    pooling: [mean, max,  cls,  cls_before_pooler, mean,  max,   cls_before_pooler]
  multiberts:
    [multiberts_0, multiberts_1, multiberts_2, multiberts_3, multiberts_4,
     multiberts_simcse_0, multiberts_simcse_1, multiberts_simcse_2, multiberts_simcse_3, multiberts_simcse_4]
