# MTEB's averages by task type and over all tasks, and each task's score.
title: MTEB
optional: true
tables:
  averages:
    title: MTEB's averages
    from: mteb
    average: mteb
    rows: [encoder, layer, pooling]
    columns: probe
  tasks:
    title: Score on each task
    from: mteb
    rows: task
    columns: [encoder, layer, pooling]
    terminal: false
