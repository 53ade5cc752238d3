"""Encoding and retrieval, against transformers and sentence-transformers on the CPU. Nothing here needs the network."""

import importlib.util

import numpy as np
import pytest
import torch

from sentlm.encoders.vectors import Vectors
from sentlm.runtime import Execution
from sentlm.stages.embed import Embed
from sentlm.stages.mteb import Mteb
from tests.encoders.helpers import SEVEN, catalogue_of, context_of, directly, make_sentences, write_dataset
from tests.encoders.published import publish
from tests.gpu.rehearsal import allow_lower_precision
from tests.probes.test_mteb_files import QRELS, put
from tests.support import run_stage

SENTENCES = make_sentences(90)


@pytest.fixture
def mine(tmp_path, bert_copy):
    entries = {name: {"model": "copy", "dtype": name} for name in ("float32", "float16")}
    return catalogue_of(tmp_path, datasets={"text": write_dataset(tmp_path / "text", SENTENCES)}, **entries)


@pytest.fixture
def device_name(gpus):
    return torch.cuda.get_device_name() if gpus else "cpu"


def vectors_in(artifact):
    vectors = Vectors(artifact)
    return vectors.array[vectors.rows(SENTENCES)]


def test_every_pooling_agrees_with_the_cpu(mine, reference, gpus, device_name):
    views = [*SEVEN, (-2, "last_token"), ("mean", "max")]
    stages = [Embed(encoder="float32", dataset="text", layer=layer, pooling=pooling) for layer, pooling in views]
    execution = Execution(gpus=gpus)
    contexts = [context_of(stage, mine, f"run{number}", execution=execution) for number, stage in enumerate(stages)]
    Embed.run_together(list(zip(stages, contexts, strict=True)))
    for view, context in zip(views, contexts, strict=True):
        assert (context.details["device"], context.details["precision"]) == (device_name, "fp32")
        np.testing.assert_allclose(vectors_in(context.artifact), directly(*reference, SENTENCES, *view), atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "allowed", "precision"),
    [("float32", "tf32", "tf32"), ("float32", "bf16", "bf16"), ("float16", "fp32", "fp16")],
)
def test_lower_precision_is_recorded_and_keeps_the_direction(
    mine, reference, gpus, dtype, allowed, precision, monkeypatch
):
    if not gpus:
        allow_lower_precision(monkeypatch)
    elif allowed != "fp32" and torch.cuda.get_device_capability() < (8, 0):
        precision = "fp32"
    stage = Embed(encoder=dtype, dataset="text", normalize=True)
    run = run_stage(stage, mine, execution=Execution(gpus=gpus, embed_precision=allowed))
    expected = directly(*reference, SENTENCES)
    assert run.details["precision"] == precision
    assert ((vectors_in(run.artifact) * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)).min() > 0.999


@pytest.mark.skipif(not importlib.util.find_spec("sentence_transformers"), reason="needs the native extra")
def test_native_agrees_with_sentence_transformers_on_the_cpu(mine, bert_copy, library, gpus):
    expected = library(str(publish(bert_copy, dense=8)), device="cpu").encode(SENTENCES)
    run = run_stage(Embed(encoder="float32", dataset="text", pooling="native"), mine, execution=Execution(gpus=gpus))
    np.testing.assert_allclose(vectors_in(run.artifact), expected, atol=1e-4)


@pytest.mark.skipif(not importlib.util.find_spec("mteb"), reason="needs the mteb extra")
def test_retrieval_scores_as_on_the_cpu(mine, gpus, device_name):
    texts = [{"_id": f"t{number}", "text": text} for number, text in enumerate(SENTENCES)]
    qrels = QRELS + "".join(f"t{query}\tt{document}\t1\n" for query in range(9) for document in range(query, 90, 9))
    put(mine.data / "mteb/SciFact", {"corpus.jsonl": texts, "queries.jsonl": texts[:9], "qrels/test.tsv": qrels})
    stage = Mteb(encoder="float32", task="SciFact")
    on_gpu, on_cpu = (run_stage(stage, mine, execution=Execution(gpus=count)) for count in (gpus, 0))
    assert on_gpu.details["device"] == device_name
    assert on_gpu.metrics["score"] == pytest.approx(on_cpu.metrics["score"], abs=0.1)
