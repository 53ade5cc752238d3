# Which MTEB tasks rank representations alike whatever the pretraining seed? All 56 tasks on five MultiBERTs and the
# SimCSE trained from each: 10 encoders x 7 views x 56 tasks = 3,920 runs. Needs the `mteb` extra.
include: [parts/representations.yaml, parts/tasks.yaml]
report: mteb_stability
experiments:
  mteb_stability:
    stage: mteb
    grid:
      - encoder: ${vars.multiberts}
        zip: ${vars.views}
        task: ${vars.mteb_tasks}
      - encoder: ${vars.multiberts}
        zip: ${vars.views}
        task: ${vars.mteb_unstable_tasks}
