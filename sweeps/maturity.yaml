# The two senses of "mature", apart: the amount of fine-tuning, crossed with the depth of the layer. One SimCSE run of
# 1,617 steps from BERT gives five checkpoints, and BERT itself stands for step 0.
# 6 encoders x 4 layers x 6 datasets x 60 settings x 4 seeds = 34,560 runs, and 6 x 4 x 22 = 528 probes.
include: [parts/training.yaml, parts/tasks.yaml]
report: maturity
vars:
  maturity_simcse: {encoder: bert, save_steps: [10, 50, 200, 800, 1600]}
  maturity_encoders: [bert, simcse_step_10, simcse_step_50, simcse_step_200, simcse_step_800, simcse_step_1600]
  maturity_layers: [1, 4, 8, 12]
encoders:
  simcse_step_10: {stage: simcse, params: "${vars.maturity_simcse}", step: 10}
  simcse_step_50: {stage: simcse, params: "${vars.maturity_simcse}", step: 50}
  simcse_step_200: {stage: simcse, params: "${vars.maturity_simcse}", step: 200}
  simcse_step_800: {stage: simcse, params: "${vars.maturity_simcse}", step: 800}
  simcse_step_1600: {stage: simcse, params: "${vars.maturity_simcse}", step: 1600}
experiments:
  maturity:
    stage: sentence_model
    grid:
      encoder: ${vars.maturity_encoders}
      layer: ${vars.maturity_layers}
      pooling: [mean]
      dataset: ${vars.datasets}
    tune: ${vars.settings}
    repeats: ${vars.repeats}
    params: {epochs: 10, model_layers: 12}
  maturity_probes:
    stage: probe
    grid:
      - encoder: ${vars.maturity_encoders}
        layer: ${vars.maturity_layers}
        pooling: [mean]
        task: ${vars.senteval_tasks}
      - encoder: ${vars.maturity_encoders}
        layer: ${vars.maturity_layers}
        pooling: [mean]
        task: ${vars.discoeval_tasks}
