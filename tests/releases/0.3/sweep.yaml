# The sweep that made ./store. Neither may change: later releases must find every one of its runs done.
encoders:
  stored: {vectors: vectors.npy, sentences: sentences.jsonl}
  letters: {function: "letters:counts"}
datasets:
  days: {task: ordering, path: days.txt}
  places: {task: classification, path: places.csv, folds: 3}
experiments:
  function:  # a shortlist and its run-off, whose results were accepted after an edit
    stage: cells:work
    grid: {size: [1, 2]}
    tune: {rate: [0.1, 0.5, 0.7]}
    select: {metric: dev, mode: max}
    repeats: 2
    protocol: shortlist
    shortlist: {pilots: 1, size: 2}
  train:  # it reads a file that the sweep does not name, and keeps an output
    command: [python, train.py, "{lr}", "{output}", "{metrics}"]
    tune: {lr: [1e-5, 1e-2]}
    select: {metric: dev_f1, mode: max}
  score:  # the store also has its result from before a fix
    needs: [train]
    command: [python, score.py, "{train.output}", "{metrics}"]
  guess:  # a script's predictions, over folds
    command: [python, guess.py, "{dataset.test}", "{predictions}"]
    params: {dataset: places}
  labels:  # kept weights, and predictions with classes and probabilities
    stage: sentence_model
    params: {encoder: letters, dataset: places, model_layers: 1, model_width: 8, epochs: 1, keep_weights: true}
  probe:
    stage: probe
    params: {encoder: stored, task: corpus/BSO/days}
