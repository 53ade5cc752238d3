# DiscoEval's twelve tasks on the paper's 25 representations: 300 runs. PDTB and RST are licensed, and their 75 runs
# stay blocked until their files are in the data folder.
include: [parts/representations.yaml, parts/tasks.yaml]
report: discoeval
experiments:
  discoeval:
    stage: probe
    grid:
      - encoder: ${vars.encoders_all_views}
        zip: ${vars.views}
        task: ${vars.discoeval_tasks}
      - encoder: ${vars.encoders_mean_only}
        layer: [last]
        pooling: [mean]
        task: ${vars.discoeval_tasks}
