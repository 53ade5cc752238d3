import runpy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.records import Example
from sentlm.data.task_types import TASK_TYPES
from sentlm.models.documents import Documents
from sentlm.models.downstream_training import Problem
from sentlm.models.objectives import objective_for
from sentlm.models.packing import packed, vector_inputs
from sentlm.models.predictor import Predictor
from sentlm.models.sentence_level import SentenceLevel
from sentlm.runtime import Execution, Runtime
from sentlm.training.loop import Trainer
from sentlm.training.recipe import Recipe
from tests.support import ROOT

LENGTHS = st.lists(st.integers(2, 7), min_size=1, max_size=5).map(np.array)


def small(task, width=16, **options):
    """With weights large enough for attention to matter."""
    torch.manual_seed(0)
    body = SentenceLevel(task, vector_width=width, longest=7, layers=2, width=width, **options)
    model = Predictor(body, width, objective_for(task, 3))
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / width**0.5
    return model.eval()


def given_to(model, task, vectors, lengths):
    return model(**packed(TASK_TYPES[task], vectors, np.array(lengths)))


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_papers_85_664_257_parameters():
    """The paper's count is that of a whole BertModel, with a pooler and tables that ordering never reads."""
    from transformers import BertConfig, BertModel

    with torch.device("meta"):
        ours = Predictor(SentenceLevel("ordering", vector_width=768, longest=20), 768, objective_for("ordering"))
        bert = BertModel(BertConfig(max_position_embeddings=20))
    del bert.embeddings.word_embeddings
    assert count(bert) + count(ours.head) == 85_664_257
    unread = [bert.pooler, bert.embeddings.position_embeddings, bert.embeddings.token_type_embeddings]
    assert count(ours) == 85_664_257 - sum(map(count, unread)) == 85_056_769
    assert ours.body.encoder.layers[0].heads == 12


@pytest.mark.parametrize("lengths", [[3, 7, 2, 5], [4, 4, 4, 4], [1]])
def test_outputs_and_gradients_equal_those_of_a_padded_bert_encoder(lengths):
    ours = small("ordering", width=128)
    stock = runpy.run_path(ROOT / "benchmarks" / "training_step.py")["Stock"](ours).eval()
    vectors = torch.randn(sum(lengths), 128, requires_grad=True)
    outputs = [given_to(ours, "ordering", vectors, lengths), stock(vectors, np.array(lengths))]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(each.square().sum(), vectors) for each in outputs]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_no_linear_layer_or_norm_sees_padding():
    model, rows = small("labelling"), set()
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | torch.nn.LayerNorm):
            module.register_forward_pre_hook(lambda _, inputs: rows.add(inputs[0].shape[:-1]))
    given_to(model, "labelling", torch.randn(11, 16), [2, 7, 2])
    assert rows == {(11,)}


@given(LENGTHS, st.integers(0, 99))
def test_permuting_the_input_permutes_the_output_only_for_ordering(lengths, seed):
    vectors = torch.randn(lengths.sum(), 16, generator=torch.Generator().manual_seed(seed))
    random = np.random.default_rng(seed)
    order = np.concatenate([random.permutation(rows) for rows in np.split(range(lengths.sum()), lengths.cumsum())])
    order = order.astype(int)
    for task in ("ordering", "labelling"):
        model = small(task)
        before, after = given_to(model, task, vectors, lengths), given_to(model, task, vectors[order], lengths)
        assert torch.allclose(before[order], after, atol=1e-4) == (task == "ordering" or all(order == sorted(order)))


@pytest.mark.parametrize("task", ["ordering", "labelling", "nli"])
def test_a_documents_outputs_do_not_depend_on_its_batch(task):
    model, vectors, lengths = small(task), torch.randn(12, 16), [2, 7, 3]
    alone = [given_to(model, task, rows, [len(rows)]) for rows in vectors.split(lengths)]
    torch.testing.assert_close(given_to(model, task, vectors, lengths), torch.cat(alone))


def test_nli_reads_cls_then_the_premise_then_the_marked_hypothesis():
    model, vectors, seen = small("nli").body, torch.randn(5, 16), []
    model.norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert given_to(model, "nli", vectors, [3, 2]).shape == (2, 16)
    rows = torch.cat([model.cls.weight, vectors[:3], model.cls.weight, vectors[3:]])
    added = model.positions.weight[[0, 1, 2, 3, 0, 1, 2]] + model.segments.weight[[0, 0, 0, 1, 0, 0, 1]]
    torch.testing.assert_close(seen[0], rows + added)


def test_an_ordering_model_with_constant_output_scores_chance(tmp_path):
    test = Documents.of("ordering", [Example(("",) * n) for n in [3, 4, 5, 8] * 500], np.arange(10_000))
    vectors = np.random.default_rng(0).normal(size=(10_000, 16))
    problem = Problem(
        splits={"train": test, "test": test},
        objective=objective_for("ordering"),
        inputs=lambda documents: vector_inputs(vectors, documents),
    )
    model = small("ordering")
    torch.nn.init.zeros_(model.head.weight)
    runtime = Runtime(checkpoints=tmp_path, execution=Execution(gpus=0))
    with Trainer(runtime, Recipe(epochs=1, batch_size=1, lr=1), seed=0) as trainer:
        metrics = problem.score(trainer, model)
    assert metrics["random_accuracy"] == 20
    assert metrics["test_accuracy"] == pytest.approx(20, abs=1.5)
    assert metrics["test_tau"] == pytest.approx(0, abs=3)
