# What the paper's downstream experiments share.
vars:
  settings:  # 60, for `tune`
    batch_size: [4, 8, 16, 32, 64]
    lr: [1e-5, 2e-5, 3e-5]
    warmup_ratio: [0.03, 0.06, 0.3, 0.6]
  repeats: 4
  datasets: [nips, aan, sind, rocstories, csabstruct, anli]
  ordering_datasets: [nips, aan, sind, rocstories]
