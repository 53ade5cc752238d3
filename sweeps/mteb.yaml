# The paper's 41 MTEB tasks on its 25 representations: 1,025 runs. Needs the `mteb` extra.
include: [parts/representations.yaml, parts/tasks.yaml]
report: mteb
experiments:
  mteb:
    stage: mteb
    grid:
      - encoder: ${vars.encoders_all_views}
        zip: ${vars.views}
        task: ${vars.mteb_tasks}
      - encoder: ${vars.encoders_mean_only}
        layer: [last]
        pooling: [mean]
        task: ${vars.mteb_tasks}
