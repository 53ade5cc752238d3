"""Stands in for CUDA graphs on a CPU, with their rules.

A recording notes operators and changes nothing. A replay repeats those operators on the same tensors, with the Python
numbers that they had, and runs none of the code around them. Reading a tensor's value while recording is an error.
"""

import contextlib
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sentlm.training import graphs


def written_by(operator, args, kwargs):
    arguments = operator._schema.arguments
    given = dict(zip((each.name for each in arguments), args, strict=False)) | kwargs
    return tree_leaves([given[each.name] for each in arguments if each.alias_info and each.alias_info.is_write])


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.replays = [], [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in operator.tags or torch.Tag.dynamic_output_shape in operator.tags:
            raise RuntimeError(f"operation not permitted when stream is capturing: {operator}")
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        written = written_by(operator, args, kwargs)
        self.overwritten += [(tensor.detach(), tensor.clone()) for tensor in written]
        outputs = operator(*args, **kwargs)
        made = [] if written else tree_leaves(outputs)
        self.calls.append((operator, *tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs, made))))
        return outputs

    def undo(self):
        while self.overwritten:
            tensor, before = self.overwritten.pop()
            tensor.copy_(before)

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operator, args, kwargs, made in self.calls:
            outputs = operator(*args, **kwargs)
            for tensor, new in zip(made, tree_leaves(outputs), strict=False):
                if tensor is not None:
                    tensor.copy_(new)


def simulate_graphs(monkeypatch, graph_class=Graph):
    """Let `cuda_graphs` work on the CPU. Returns the list to which each graph is added when it is recorded."""
    recorded = []

    @contextlib.contextmanager
    def recording(graph, **options):
        try:
            with graph:
                yield
        finally:
            graph.undo()
        recorded.append(graph)

    def like(name, **behaviour):
        """Refuses calls that torch's own would refuse."""
        return mock.create_autospec(getattr(torch.cuda, name), **behaviour)

    stream = like("Stream", instance=True)
    replacements = {
        "CUDAGraph": graph_class,
        "graph": like("graph", side_effect=recording),
        "graph_pool_handle": like("graph_pool_handle"),
        "stream": like("stream", side_effect=contextlib.nullcontext),
        "current_stream": like("current_stream", return_value=stream),
        "default_generators": [mock.create_autospec(torch.Generator, instance=True)],
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr(graphs, "_recording_stream", lambda device: stream)
    monkeypatch.setattr(graphs, "DEVICE_TYPE", "cpu")
    monkeypatch.setattr(graphs, "_failed_recordings", {})
    return recorded


def simulate_graphs_in_this_process():
    """For a process that a test starts, which ends with the test."""
    simulate_graphs(pytest.MonkeyPatch())
