"""Compute nodes may have no internet, and no C compiler. Libraries reach for both when they see a GPU."""

import importlib.util

import pytest
import torch

from sentlm.runtime import Execution
from sentlm.stages import BUILT_IN
from sentlm.sweep import targets
from tests.encoders.helpers import make_sentences, write_dataset
from tests.probes.test_mteb_files import QRELS, put
from tests.support import require, run_stage
from tests.trained import small

DOWNSTREAM = {"encoder": "tiny", "dataset": "documents", "epochs": 1, "model_layers": 1}
PARAMETERS = {
    "embed": {"encoder": "tiny", "dataset": "documents", "pooling": "native"},
    "probe": {"encoder": "tiny", "task": "corpus/BSO/documents"},
    "mteb": {"encoder": "tiny", "task": "SciFact", "path": "beir"},
    "sentence_model": DOWNSTREAM | {"model_width": 64},
    "token_model": DOWNSTREAM,
    "decoder": small.DECODER | {"max_steps": 1, "held_out": 2, "beams": 1},
    "simcse": small.SIMCSE | {"max_steps": 1},
    "discourse_encoder": small.DISCOURSE | {"max_steps": 1},
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = small.build(tmp_path_factory.mktemp("offline"))
    write_dataset(folder / "documents", make_sentences(30, longest=4))
    texts = [{"_id": word, "text": word} for word in ("cat", "dog")]
    put(folder / "beir", {"corpus.jsonl": texts, "queries.jsonl": texts, "qrels/test.tsv": QRELS + "cat\tcat\t1\n"})
    return folder


@pytest.fixture
def seeming_gpu(monkeypatch):
    """The tensors stay on the CPU, while the code that chooses kernels and compilers is told of an A100."""

    def no_compiler(*_, **__):
        raise AssertionError("torch.compile needs a C compiler on the node")

    monkeypatch.setattr("transformers.integrations.hub_kernels.get_device_type", lambda _: "cuda", raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (8, 0))
    if importlib.util.find_spec("mteb"):
        monkeypatch.setattr("mteb.similarity_functions._use_torch_compile", lambda: True)
    return lambda: monkeypatch.setattr(torch, "compile", no_compiler)


@pytest.mark.parametrize("name", BUILT_IN)
def test_no_stage_asks_the_hub_for_anything(hub, workspace, tmp_path, seeming_gpu, name):
    if name in ("embed", "mteb"):
        require(importlib.util.find_spec("mteb"), "needs the mteb extra")
    if name == "mteb":
        seeming_gpu()
    hub.commits.clear()
    documents = {"documents": {"task": "ordering", "path": "documents"}}
    catalogue = small.catalogue_of(workspace, tmp_path / "store", datasets=documents)
    run = run_stage(targets.load(BUILT_IN[name])(**PARAMETERS[name]), catalogue, execution=Execution(gpus=0))
    assert run.metrics
    assert hub.requests == []
