# A sweep with the shape of a real study and invented scores, on which to try reports. Its encoders do not exist.
experiments:
  downstream:
    stage: made_up:Accuracy
    grid:
      - encoder: &encoders [large, base, base_nli, small, small_nli, tiny]
        layer: [first, last]
        pooling: [mean]
        dataset: &three [nips, rocstories, csabstruct]
      - {encoder: [base], layer: [first, last], pooling: [max, cls], dataset: *three}
      - {encoder: [tiny], layer: [last], pooling: [mean], dataset: [aan, sind, anli]}
    tune: {lr: [3e-5, 1e-4]}
    repeats: 4
  token_level:
    stage: made_up:Accuracy
    grid: {dataset: [nips, aan, sind, rocstories, csabstruct, anli]}
    params: {encoder: tiny, reads_tokens: true}
    repeats: 4
  layers:
    stage: made_up:Accuracy
    grid: {encoder: [base, base_nli], layer: [1, 2, 3, 4, 5, 6], dataset: [nips, rocstories]}
    repeats: 4
  probes:
    stage: made_up:probe
    grid: {encoder: *encoders, task: [sentence_length, sentence_order]}
    repeats: 4
