# DiscoEval's per-layer analysis: each hidden state of BERT-base against each task, 13 x 2 x (22 + 16) = 988 runs.
# Layer 0 is the embeddings. A task's sentences go through the encoder once for all layers and poolings.
include: [parts/tasks.yaml]
report: layers
vars:
  layers_encoders: [bert]
  layers: {range: [0, 13]}
  layers_poolings: [cls_before_pooler, mean]  # DiscoEval reads [CLS], and the paper the mean
experiments:
  layers:
    stage: probe
    grid:
      - encoder: ${vars.layers_encoders}
        layer: ${vars.layers}
        pooling: ${vars.layers_poolings}
        task: ${vars.senteval_tasks}
      - encoder: ${vars.layers_encoders}
        layer: ${vars.layers}
        pooling: ${vars.layers_poolings}
        task: ${vars.discoeval_tasks}
  transfer_layers:
    stage: probe
    grid:
      encoder: ${vars.layers_encoders}
      layer: ${vars.layers}
      pooling: ${vars.layers_poolings}
      task: ${vars.transfer_tasks}
