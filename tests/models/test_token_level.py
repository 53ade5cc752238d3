import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.records import Example
from sentlm.encoders.loading import load_model, load_tokenizer
from sentlm.errors import InputError
from sentlm.models.documents import Documents
from sentlm.models.objectives import objective_for
from sentlm.models.predictor import Predictor
from sentlm.models.token_level import TokenLevel, Tokens, shortened
from tests.tiny import tiny_bert


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("bert"))


def batch(bert, task, texts, max_length=128):
    sentences = [sentence for text in texts for sentence in text]
    tokens = Tokens(load_tokenizer(bert), sentences, max_length)
    documents = Documents.of(task, [Example(text) for text in texts], np.arange(len(sentences)))
    return tokens.count_shortened([documents]), tokens.inputs(documents)


def spelled(bert, ids):
    return " ".join(load_tokenizer(bert).convert_ids_to_tokens(ids.flatten().tolist()))


@given(st.lists(st.integers(0, 60), min_size=1, max_size=12).map(np.array), st.integers(12, 200))
def test_only_the_longest_sentences_are_shortened_and_no_more_than_needed(sizes, budget):
    limit = max(limit for limit in range(61) if np.minimum(sizes, limit).sum() <= budget)
    assert list(shortened(sizes, budget)) == list(np.minimum(sizes, limit))


def test_a_sep_before_each_sentence_carries_its_prediction(bert):
    cut, inputs = batch(bert, "labelling", [("the cat sat", "a dog"), ("one", "\u200b", "two")])
    assert spelled(bert, inputs["input_ids"]) == (
        "[CLS] [SEP] the cat sat [SEP] a dog [CLS] [SEP] one [SEP] [SEP] two [PAD] [PAD]"
    )
    assert (cut, inputs["read"].tolist()) == (0, [1, 5, 9, 11, 12])
    assert inputs["attention_mask"].sum(1).tolist() == [8, 6] and not inputs["segments"].any()


def test_the_text_sep_in_a_sentence_is_only_text(bert):
    _, inputs = batch(bert, "ordering", [("a [SEP] cat", "dog")])
    assert spelled(bert, inputs["input_ids"]).count("[SEP]") == 2


def test_every_sentence_of_a_long_document_is_still_scored(bert):
    cut, inputs = batch(bert, "ordering", [("cat " * 200, "a dog", "mat " * 9)], max_length=12)
    assert (cut, spelled(bert, inputs["input_ids"])) == (1, "[CLS] [SEP] cat cat cat [SEP] a dog [SEP] mat mat mat")
    assert inputs["read"].tolist() == [1, 5, 8]
    with pytest.raises(InputError, match="6 sentences, which need at least 13 tokens"):
        batch(bert, "ordering", [("a",) * 6], max_length=12)


def test_nli_equals_transformers_on_the_usual_pair(bert):
    _, inputs = batch(bert, "nli", [("the cat sat .", "a dog sat .", "two sat"), ("one", "not two")])
    pair = load_tokenizer(bert)(
        ["the cat sat . a dog sat .", "one"], ["two sat", "not two"], padding=True, return_tensors="pt"
    )
    torch.testing.assert_close(TokenLevel(bert).eval()(**inputs), load_model(bert)(**pair).last_hidden_state[:, 0])


def test_classification_equals_transformers_on_the_plain_text(bert):
    _, inputs = batch(bert, "classification", [("the cat sat .", "a dog sat ."), ("one",)])
    text = load_tokenizer(bert)(["the cat sat . a dog sat .", "one"], padding=True, return_tensors="pt")
    torch.testing.assert_close(TokenLevel(bert).eval()(**inputs), load_model(bert)(**text).last_hidden_state[:, 0])


def test_the_one_layer_form_is_the_encoders_first_layer(bert):
    _, inputs = batch(bert, "ordering", [("the cat sat", "a dog")])
    first = load_model(bert)(inputs["input_ids"], output_hidden_states=True).hidden_states[1][0, [1, 5]]
    model = TokenLevel(bert, layers=1, dropout=0.0).train()
    torch.testing.assert_close(model(**inputs), first)
    Predictor(model, 32, objective_for("ordering"))(targets=torch.ones(2), **inputs).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
