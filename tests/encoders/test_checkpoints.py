"""Local imitations of the layouts that the paper's checkpoints have, and of folders that are broken."""

import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from sentlm.encoders import weights
from sentlm.encoders.loading import load_model, load_tokenizer, pooler_fault
from sentlm.errors import InputError
from sentlm.stages.pretrained import model_needs
from sentlm.utils.stamps import check_files
from tests.encoders.helpers import (
    Opener,
    assert_close,
    catalogue_of,
    context_of,
    directly,
    identity,
    make_sentences,
    opened,
)
from tests.encoders.published import edit, put_json
from tests.tiny import tiny_bert, vocabulary

SENTENCES = make_sentences(5)


def as_bin(folder, *, legacy=False):
    """As pretraining left it: the weights under `bert.`, beside a head."""
    state = {f"bert.{name}": value for name, value in load_file(folder / "model.safetensors").items()}
    state["cls.seq_relationship.bias"] = torch.ones(2)
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=not legacy)
    (folder / "model.safetensors").unlink()


def as_scibert(folder, *, cased=False):
    """Only config.json, vocab.txt and a .bin from before torch 1.6: nothing states a length or a case."""
    as_bin(folder, legacy=True)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    (folder / "vocab.txt").write_text("\n".join(vocabulary(cased=cased)) + "\n")


def test_bin_only(catalogue, bert_copy, reference):
    as_bin(bert_copy)
    found = opened(catalogue, bert_copy, pooling="cls").encode(SENTENCES)
    assert_close(found, directly(*reference, SENTENCES, pooling="cls"))


def test_with_no_stated_length_the_positions_are_the_limit(catalogue, bert_copy, reference):
    as_scibert(bert_copy)
    sentences = ["The CAT sat", "cat " * 600]
    encoder = opened(catalogue, bert_copy)
    assert_close(encoder.encode(sentences), directly(*reference, sentences, truncation=True))
    assert encoder.truncated == 1
    assert load_tokenizer(bert_copy).model_max_length == 48


@pytest.mark.parametrize("left", ["vocab.txt", "tokenizer.json"])
def test_a_cased_vocabulary_keeps_its_case(tmp_path, left):
    folder = tiny_bert(tmp_path / "cased", cased=True)
    as_scibert(folder, cased=True) if left == "vocab.txt" else (folder / "tokenizer_config.json").unlink()
    assert load_tokenizer(folder).tokenize("Ab ab") == ["A", "##b", "a", "##b"]


def test_an_entry_can_ask_for_lower_case(tmp_path):
    tiny_bert(tmp_path / "cased", cased=True)
    catalogue = catalogue_of(tmp_path, lowered={"model": "cased", "lowercase": True})
    assert_close(opened(catalogue, "lowered").encode(["The CAT"]), opened(catalogue, "cased").encode(["the cat"]))
    assert identity(Opener(encoder="lowered"), catalogue) != identity(Opener(encoder="cased"), catalogue)


@pytest.mark.parametrize("inner", ["", "0_BERT"])
def test_sentence_transformers_folder(tmp_path, inner):
    from transformers import AutoModel, AutoTokenizer

    folder = tiny_bert(tmp_path / "st" / inner, cased=True)
    if inner:
        (tmp_path / "st/config.json").write_text('{"__version__": "0.2.0"}')
    paths = {"Transformer": inner, "Pooling": "1_Pooling"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()]
    put_json(tmp_path / "st/modules.json", modules)
    put_json(tmp_path / "st/1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 6, "do_lower_case": true}')
    reference = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    found = opened(catalogue_of(tmp_path), "st").encode(["The CAT sat on the mat"])
    assert_close(found, directly(*reference, ["the cat sat on"]))


def test_half_precision_weights_compute_in_float32(bert_copy):
    half = {name: value.half() for name, value in load_file(bert_copy / "model.safetensors").items()}
    save_file(half, bert_copy / "half")
    (bert_copy / "half").replace(bert_copy / "model.safetensors")
    edit(bert_copy / "config.json", dtype="float16")
    assert load_model(bert_copy).dtype == torch.float32


@pytest.mark.parametrize("form", ["safetensors", "bin", "legacy"])
@pytest.mark.parametrize(
    ("pooler", "fault"), [("trained", None), ("untrained", weights.UNTRAINED), (None, weights.ABSENT)]
)
def test_the_pooler_is_judged_alike_with_and_without_torch(tmp_path, form, pooler, fault):
    folder = tiny_bert(tmp_path, layers=1, pooler=pooler)
    if form != "safetensors":
        as_bin(folder, legacy=form == "legacy")
    assert weights.pooler_fault(folder) == pooler_fault(load_model(folder)) == fault


@pytest.mark.parametrize(("pooler", "fault"), [("trained", None), ("untrained", weights.UNTRAINED)])
def test_a_pooler_in_bfloat16_is_read(tmp_path, pooler, fault):
    path = tiny_bert(tmp_path, layers=1, pooler=pooler) / "model.safetensors"
    save_file({name: value.bfloat16() for name, value in load_file(path).items()}, path)
    assert weights.pooler_fault(tmp_path) == fault


@pytest.mark.parametrize(("pooler", "word"), [("untrained", "untrained"), (None, "absent")])
def test_cls_without_a_trained_pooler_is_refused_when_planning(tmp_path, pooler, word):
    tiny_bert(tmp_path / "tiny", pooler=pooler)
    catalogue = catalogue_of(tmp_path)
    with pytest.raises(InputError, match=f"encoder 'tiny'.*{word}.*cls_before_pooler"):
        Opener(encoder="tiny", pooling="cls").needs(catalogue)
    assert opened(catalogue, "tiny", pooling="cls_before_pooler").encode(["a"]).shape == (1, 32)


def test_code_in_a_bin_file_is_never_run(catalogue, bert_copy, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (bert_copy / "model.safetensors").unlink()
    torch.save({"pooler.dense.bias": MakesAFolder()}, bert_copy / "pytorch_model.bin")
    with pytest.raises(InputError, match="cannot load the model"):
        opened(catalogue, bert_copy, pooling="cls")
    assert not (tmp_path / "made").exists()


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def only_special_tokens(folder):
    as_scibert(folder)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")


def larger_vocabulary(folder):
    as_scibert(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary(["zebra"])))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no vocabulary"),
        (only_special_tokens, "has no words"),
        (larger_vocabulary, "and the model knows"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{\n,"), "config.json, line 2: not JSON"),
        (lambda folder: (folder / "config.json").write_text("{}"), "model_type"),
        (
            lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n"),
            "LFS",
        ),
        (lambda folder: cut_short(folder / "model.safetensors"), "cannot load the model"),
        (lambda folder: edit(folder / "config.json", num_hidden_layers=4), "would be left random"),
        (lambda folder: edit(folder / "config.json", intermediate_size=7), "cannot load the model"),
    ],
)
def test_a_broken_folder_is_refused(catalogue, bert_copy, damage, message):
    damage(bert_copy)
    with pytest.raises(InputError, match=message):
        opened(catalogue, bert_copy)


@pytest.mark.parametrize("added", ["a word", "padding", "a word beside vocab.txt"])
def test_tokens_added_without_resizing_the_model_are_refused_when_planning(catalogue, bert_copy, added):
    tokenizer = load_tokenizer(bert_copy)
    if added == "a word beside vocab.txt":
        as_scibert(bert_copy)
        put_json(bert_copy / "added_tokens.json", {"church bell": len(tokenizer)})
    else:
        tokenizer.add_tokens(["church bell"]) if added == "a word" else tokenizer.add_special_tokens(
            {"pad_token": "<p>"}
        )
        tokenizer.save_pretrained(bert_copy)
    for plan in (Opener(encoder="copy").needs, lambda catalogue: model_needs(catalogue, "copy")):
        with pytest.raises(InputError, match=r"more tokens than the model.*resize_token_embeddings"):
            plan(catalogue)


def test_a_special_token_beyond_the_model_is_refused_only_where_a_text_has_it(catalogue, bert_copy):
    tokenizer = load_tokenizer(bert_copy)
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    tokenizer.save_pretrained(bert_copy)
    encoder = opened(catalogue, bert_copy)
    assert encoder.encode(["a cat"]).shape == (1, 32)
    with pytest.raises(InputError, match="more tokens than the model"):
        encoder.encode(["a cat <image>"])


def test_weights_that_were_saved_as_transposed_views_are_loaded_contiguous(bert_copy):
    state = load_file(bert_copy / "model.safetensors")
    (bert_copy / "model.safetensors").unlink()
    views = {name: value.T.contiguous().T if value.ndim == 2 else value for name, value in state.items()}
    torch.save(views, bert_copy / "pytorch_model.bin")
    for name, parameter in load_model(bert_copy).named_parameters():
        assert parameter.is_contiguous()
        assert torch.equal(parameter, state[name])


def test_a_model_replaced_after_the_launch_is_refused(catalogue, bert_copy, tmp_path):
    stage = Opener(encoder=str(bert_copy))
    context = context_of(stage, catalogue, "run")
    files = stage.needs(catalogue)["encoder"].files
    os.utime(bert_copy / "model.safetensors", (1, 1))
    check_files(files)
    assert stage.open_encoder(context).width == 32
    other = tiny_bert(tmp_path / "other", layers=3, positions=48, seed=1)
    shutil.move(other / "model.safetensors", bert_copy / "model.safetensors")
    with pytest.raises(InputError, match="has changed since the sweep was launched"):
        check_files(files)
