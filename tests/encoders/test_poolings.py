"""Every layer and pooling equals what transformers gives for the sentence alone."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from sentlm.encoders.encoder import SentenceEncoder
from sentlm.encoders.folder import STACKS
from sentlm.encoders.neural import NeuralEncoder
from sentlm.encoders.poolings import POOLINGS, Pooling
from sentlm.encoders.shape import View
from sentlm.encoders.transformer import Transformer
from sentlm.errors import InputError
from sentlm.hardware import onednn
from tests.encoders.helpers import SEVEN, Opener, assert_close, catalogue_of, directly, make_sentences, opened
from tests.tiny import save_model

SENTENCES = [*make_sentences(12), "", "a", "Café ☕ déjà vu"]


@pytest.mark.parametrize(
    ("layer", "pooling"), [*SEVEN, (0, "mean"), (2, "max"), ("mean", "cls_before_pooler"), ("mean", "max")]
)
def test_equals_transformers(catalogue, bert, reference, layer, pooling):
    encoder = opened(catalogue, bert, layer=layer, pooling=pooling)
    assert_close(encoder.encode(SENTENCES), directly(*reference, SENTENCES, layer, pooling))


def test_the_rest_of_the_batch_changes_nothing(catalogue, bert, reference):
    encoders = {view: opened(catalogue, bert, layer=view[0], pooling=view[1]) for view in SEVEN}

    @settings(max_examples=30)
    @given(st.lists(st.text(max_size=40), max_size=8), st.sampled_from(SEVEN), st.integers(0, 8))
    def check(others, view, place):
        batch = [*others[:place], "the cat sat", *others[place:]]
        found = encoders[view].encode(batch)[batch.index("the cat sat")]
        assert_close(found, directly(*reference, ["the cat sat"], *view)[0])

    check()


def test_normalised_vectors_keep_their_direction(catalogue, bert, reference):
    expected = directly(*reference, SENTENCES)
    found = opened(catalogue, bert, normalize=True).encode(SENTENCES)
    assert_close(found, expected / np.linalg.norm(expected, axis=1, keepdims=True))


def test_an_unknown_pooling_is_an_error_and_not_the_mean(bert):
    encoder = NeuralEncoder(Transformer(bert, torch.device("cpu")), 48)
    with pytest.raises(InputError, match="unknown pooling 'median'"):
        SentenceEncoder(encoder, View(layer=1, pooling="median")).encode(["a cat"])


def test_a_row_in_the_table_is_a_new_pooling(catalogue, bert, reference, monkeypatch):
    monkeypatch.setitem(POOLINGS, "twice_cls", Pooling(lambda states, mask: 2 * states[:, 0]))
    found = opened(catalogue, bert, pooling="twice_cls").encode(SENTENCES)
    assert_close(found / 2, directly(*reference, SENTENCES, pooling="cls_before_pooler"))


def test_no_sentences_give_no_rows(catalogue, bert):
    assert opened(catalogue, bert).encode([]).shape == (0, 32)


@pytest.mark.parametrize(("max_length", "limit"), [(None, 48), (8, 8)])
def test_long_sentences_are_cut_and_counted(catalogue, bert, reference, max_length, limit):
    sentences = [" ".join(["cat"] * words) for words in (1, limit - 2, limit - 1, 600)]
    encoder = opened(catalogue, bert, max_length=max_length)
    assert_close(encoder.encode(sentences), directly(*reference, sentences, truncation=True, max_length=limit))
    assert encoder.truncated == 2


@pytest.mark.parametrize(("layer", "expected"), [(0, 0), ("first", 1), (2, 2), ("last", 3), ("mean", 3)])
def test_only_the_layers_needed_are_run(catalogue, bert, layer, expected):
    encoder = opened(catalogue, bert, layer=layer)
    ran = []
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: ran.append(type(module).__name__)):
        encoder.encode(["the cat sat"])
    assert ran.count("BertLayer") == expected


def test_a_training_loop_s_autocast_and_seed_do_not_reach_the_encoder(catalogue, bert_copy, reference):
    torch.manual_seed(1)
    before = torch.get_rng_state()
    with torch.autocast("cpu", torch.bfloat16):
        found = opened(catalogue, bert_copy).encode(SENTENCES)
    assert_close(found, directly(*reference, SENTENCES))
    assert torch.equal(torch.get_rng_state(), before)


def other_architecture(kind, folder, tokenizer):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": len(tokenizer)}
    sizes |= {"d_ff": 32, "d_kv": 16} if kind == "t5" else {"max_position_embeddings": 50, "intermediate_size": 32}
    if kind == "bart":
        sizes |= {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = (transformers.T5EncoderModel if kind == "t5" else transformers.AutoModel.from_config)(config).eval()
    save_model(model, folder)
    tokenizer.save_pretrained(folder)
    return model.get_encoder() if kind == "bart" else model


@pytest.mark.parametrize("kind", [*STACKS, "albert", "bart", "t5"])
def test_other_architectures(tmp_path, reference, kind):
    tokenizer = reference[1]
    model = other_architecture(kind, tmp_path / kind, tokenizer)
    sentences = [*SENTENCES[:4], "cat " * 100]
    for layer in (0, "first", "last"):
        found = opened(catalogue_of(tmp_path), tmp_path / kind, layer=layer).encode(sentences)
        assert_close(found, directly(model, tokenizer, sentences, layer, truncation=True))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs a torch with oneDNN")
@pytest.mark.parametrize("kind", STACKS)
def test_weights_packed_for_onednn_give_the_same_vectors(tmp_path, reference, monkeypatch, kind):
    monkeypatch.setattr(onednn, "advantage", lambda: onednn.AVX512)
    monkeypatch.setattr(onednn, "_LEAST_PACKED", 1)
    model = other_architecture(kind, tmp_path / kind, reference[1])
    ran = set()
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: ran.add(type(module))):
        found = opened(catalogue_of(tmp_path), tmp_path / kind).encode(SENTENCES[:4])
    assert_close(found, directly(model, reference[1], SENTENCES[:4]))
    assert (onednn.PackedLinear in ran) == (kind != "gpt2")  # its layers are not nn.Linear


def test_a_model_with_neither_padding_nor_cls(tmp_path):
    letters = {"<|endoftext|>": 0, "Ġ": 1} | {letter: 2 + number for number, letter in enumerate("acdgot")}
    tokenizer = transformers.GPT2Tokenizer(vocab=letters, merges=[])
    model = other_architecture("gpt2", tmp_path / "gpt2", tokenizer)
    catalogue = catalogue_of(tmp_path)
    found = opened(catalogue, "gpt2").encode(["a cat", "dog", ""])
    assert_close(found, directly(model, tokenizer, ["a cat", "dog", "<|endoftext|>"]))
    with pytest.raises(InputError, match=r"needs a \[CLS\] token"):
        Opener(encoder="gpt2", pooling="cls_before_pooler").needs(catalogue)


@pytest.mark.parametrize("kind", ["t5", "llama"])
def test_a_first_token_that_does_not_see_the_sentence_is_refused_when_planning(tmp_path, reference, kind):
    other_architecture(kind, tmp_path / kind, reference[1])
    with pytest.raises(InputError, match=r"needs a \[CLS\] token"):
        Opener(encoder=kind, pooling="cls_before_pooler").needs(catalogue_of(tmp_path))


@pytest.mark.parametrize(("kind", "side"), [("gpt2", "left"), ("gpt2", "right"), ("llama", "left")])
def test_the_last_token_of_a_decoder_with_either_padding_side(tmp_path, bert, kind, side):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert, padding_side=side)
    model = other_architecture(kind, tmp_path / kind, tokenizer)
    for layer in ("last", -2):
        found = opened(catalogue_of(tmp_path), kind, layer=layer, pooling="last_token").encode(SENTENCES)
        assert_close(found, directly(model, tokenizer, SENTENCES, layer, "last_token"))
