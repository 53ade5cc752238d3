# SentEval's ten probing tasks on the paper's 25 representations: 250 runs.
include: [parts/representations.yaml, parts/tasks.yaml]
report: senteval
experiments:
  senteval:
    stage: probe
    grid:
      - encoder: ${vars.encoders_all_views}
        zip: ${vars.views}
        task: ${vars.senteval_tasks}
      - encoder: ${vars.encoders_mean_only}
        layer: [last]
        pooling: [mean]
        task: ${vars.senteval_tasks}
