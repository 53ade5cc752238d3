import math

import numpy as np
import pytest
import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoModel, RobertaConfig, RobertaModel, RobertaTokenizer

from sentlm.encoders.loading import load_model, load_tokenizer
from sentlm.models.text_metrics import BertScorer, bleu, overlap_by_sentence
from tests.tiny import save_model, tiny_bert

PAIRS = [
    ("the cat", "the cat sat on the mat and then the dog sat on it"),
    ("a dog is on the mat with one cat , two cats and a model", "dog"),
    ("we show results", "we show results"),
    ("method five", "finally the third sentence"),
    ("  the mat ", "the mat sat"),
]


def tiny_roberta(folder):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    RobertaTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=[]).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    save_model(RobertaModel(RobertaConfig(vocab_size=len(tokens), initializer_range=0.3, **sizes)), folder)
    return folder


def by_definition(model, tokenizer, candidate, reference, prefix):
    """One unpadded sentence at a time, from the whole model's second layer, in float64 loops."""

    def states(text):
        output = model(torch.tensor([tokenizer.encode(prefix + text.strip())]), output_hidden_states=True)
        return output.hidden_states[2][0].detach().double().numpy()

    def greedy(words, others):
        return np.mean([max(w @ o / math.hypot(*w) / math.hypot(*o) for o in others) for w in words[1:-1]])

    one, other = states(candidate), states(reference)
    return 100 * 2 / (1 / greedy(one, other) + 1 / greedy(other, one))


@pytest.mark.parametrize(("family", "prefix"), [("bert", ""), ("roberta", " ")])
def test_bertscore_equals_its_definition_pair_by_pair(tmp_path, family, prefix):
    folder = tiny_roberta(tmp_path) if family == "roberta" else tiny_bert(tmp_path, layers=3, initializer_range=0.3)
    tokenizer, whole = load_tokenizer(folder), AutoModel.from_pretrained(folder).eval()
    expected = [by_definition(whole, tokenizer, *pair, prefix) for pair in PAIRS]
    assert len({round(each, 1) for each in expected}) == len(PAIRS)
    scorer = BertScorer(load_model(folder, num_hidden_layers=2), tokenizer)
    candidates, references = zip(*PAIRS, ("", "the cat"), ("the cat", " "), strict=True)
    for batch_size in (1, 3, 32):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            assert scorer(candidates, references, batch_size) == pytest.approx([*expected, 0, 0], abs=1e-3)


def test_bertscore_cuts_what_the_model_cannot_read(tmp_path):
    folder = tiny_bert(tmp_path, positions=16)
    assert BertScorer(load_model(folder), load_tokenizer(folder))(["cat " * 99], ["cat " * 14]) == [pytest.approx(100)]


def overlap_scores(candidates, references):
    means = {name: sum(each) / len(each) for name, each in overlap_by_sentence(candidates, references).items()}
    return {"bleu": bleu(candidates, references), **means}


def test_overlap_scores_equal_a_count_on_paper():
    scores = overlap_scores(["a b c d x", "p q r s"], ["a b c d e f", "p q r s"])
    precisions = [8 / 9, 6 / 7, 4 / 5, 2 / 3]
    assert scores == pytest.approx(
        {
            "bleu": 100 * math.exp(1 - 10 / 9) * math.prod(precisions) ** 0.25,
            "rouge1": 100 * (8 / 11 + 1) / 2,
            "rouge2": 100 * (6 / 9 + 1) / 2,
            "rougeL": 100 * (8 / 11 + 1) / 2,
            "exact_match": 50,
        }
    )
    assert overlap_scores(["c b a"], ["a b c"])["rougeL"] == pytest.approx(100 / 3)
    assert set(overlap_scores([""], ["a b c"]).values()) == {0}
