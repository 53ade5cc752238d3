# A T5-large decoder writes BookCorpus sentences back from their vectors: one run for each of the seven encoders, and
# for each last-layer pooling of BERT and SimCSE. 13 runs. The stage's defaults are the paper's settings.
include: [parts/representations.yaml]
report: paper
experiments:
  decodability:
    stage: decoder
    grid:
      - encoder: [bert, simcse]
        layer: [last]
        pooling: [mean, max, cls, cls_before_pooler]
      - encoder: [scibert]
        layer: [last]
        pooling: [mean]
      - encoder: ${vars.encoders_mean_only}
        layer: [last]
        pooling: [mean]
    params: {model: google-t5/t5-large, dataset: bookcorpus, sentences: 2000000}
