"""What must hold in each built-in stage, on tiny models."""

import importlib.util
import shutil

import pytest
import torch
from scipy.spatial.distance import cdist

from sentlm.encoders.standardizing import Standardizer
from sentlm.runtime import Execution
from sentlm.stages import BUILT_IN
from sentlm.sweep import targets
from tests.encoders.helpers import make_sentences, write_dataset
from tests.encoders.published import publish
from tests.probes.test_mteb_files import QRELS, put
from tests.support import require, run_stage
from tests.trained import small

DOCUMENTS = make_sentences(30, longest=4)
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
    write_dataset(folder / "documents", DOCUMENTS)
    publish(shutil.copytree(folder / "bert", folder / "published"), dense=8)
    texts = [{"_id": word, "text": word} for word in ("cat", "dog")]
    put(folder / "beir", {"corpus.jsonl": texts, "queries.jsonl": texts, "qrels/test.tsv": QRELS + "cat\tcat\t1\n"})
    return folder


@pytest.fixture
def toy(workspace, tmp_path):
    documents = {"documents": {"task": "ordering", "path": "documents"}}
    modern = {"modern": {"model": "published", "prompt": "the "}}
    return small.catalogue_of(workspace, tmp_path / "store", datasets=documents, encoders=modern)


def run(catalogue, name, **more):
    stage = targets.load(BUILT_IN[name])(**PARAMETERS[name] | more)
    return run_stage(stage, catalogue, execution=Execution(gpus=0))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.slow
def test_on_a_gpu_no_stage_needs_the_hub_or_a_compiler(hub, toy, monkeypatch, name):
    """The tensors stay on the CPU, while the code that chooses kernels and compilers is told of an A100."""
    if name in ("embed", "mteb"):
        require(importlib.util.find_spec("mteb"), "needs the mteb extra")
    if name == "mteb":
        monkeypatch.setattr("mteb.similarity_functions._use_torch_compile", lambda: True)
        importlib.import_module("sentence_transformers")
        monkeypatch.setattr(torch, "compile", lambda *_, **__: pytest.fail("torch.compile needs a C compiler"))
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_device_type", lambda _: "cuda", raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_, **__: (8, 0))
    hub.commits.clear()
    assert run(toy, name).metrics
    assert hub.requests == []


@pytest.mark.parametrize("name", ["probe", "sentence_model", "decoder"])
def test_every_choice_reaches_the_vectors_of_each_stage(toy, library, monkeypatch, name):
    fitted, fit = [], Standardizer.fit
    monkeypatch.setattr(Standardizer, "fit", lambda arrays: fitted.extend(arrays) or fit(fitted))
    assert run(toy, name, encoder="modern", pooling="native", layer=-1, dim=4, standardize=True).metrics
    [vectors] = fitted
    sentences = small.SENTENCES if name == "decoder" else DOCUMENTS[:24]
    expected = library(str(toy.base / "published"), device="cpu").encode(sentences, prompt="the ", truncate_dim=4)
    assert len(vectors) == (len(sentences) - 4 if name == "decoder" else 24)  # two for validation and two for the test
    assert cdist(vectors, expected).min(axis=1).max() < 1e-5
