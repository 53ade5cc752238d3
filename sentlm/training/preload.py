"""Named in a stage's `preload`: torch loads seconds of modules for its first optimiser, which no run should pay for."""

import torch

torch.optim.SGD([torch.zeros(1)])
