"""Loads what torch imports for its first optimiser. Stages preload it, so that no run's time includes those seconds."""

import torch

torch.optim.SGD([torch.zeros(1)])
