"""Downloads and pins, against a hub on loopback, and one real model against sentence-transformers."""

import shutil

import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.encoders import resolve
from sentlm.stages.pretrained import model_needs
from tests.encoders.helpers import Opener, assert_close, catalogue_of, directly, identity, opened
from tests.encoders.published import NEW, OLD, publish
from tests.support import require
from tests.tiny import tiny_bert


def fetched(folder, download=True, **entry):
    return resolve(catalogue_of(folder, download=download, mine={"model": "owner/tiny"} | entry), "mine").input


def test_planning_uses_no_network(hub, tmp_path):
    assert "owner/tiny is not downloaded yet" in fetched(tmp_path, download=False).missing
    assert hub.requests == []


def test_only_one_form_of_the_weights_is_downloaded(hub, tmp_path, bert_copy, reference):
    for name in ("pytorch_model.bin", "tf_model.h5", "modeling_own.py"):
        (bert_copy / name).write_text("not wanted")
    assert fetched(tmp_path).missing is None
    names = {path.rpartition("/")[2] for path in hub.requests if "/resolve/" in path}
    assert names == {"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
    hub.requests.clear()
    found = opened(catalogue_of(tmp_path, download=True), "owner/tiny").encode(["a cat"])
    assert_close(found, directly(*reference, ["a cat"]))
    assert hub.requests == []


def test_the_first_revision_fetched_is_kept(hub, tmp_path):
    first = fetched(tmp_path)
    hub.commits[NEW], hub.main = tiny_bert(tmp_path / "new", seed=1), NEW
    shutil.rmtree(tmp_path / "cache")
    assert fetched(tmp_path / "another store").location["origin"]["revision"] == NEW
    assert fetched(tmp_path, download=False).missing
    assert fetched(tmp_path).identity == first.identity
    assert fetched(tmp_path, revision=NEW).identity != first.identity


def test_a_cached_model_is_present_without_the_hub(hub, tmp_path, bert_copy):
    fetched(tmp_path / "another store")
    hub.commits.clear()
    as_folder = fetched(tmp_path, model=str(bert_copy))
    assert fetched(tmp_path, download=False).identity == fetched(tmp_path).identity == as_folder.identity


def test_a_name_that_the_hub_does_not_know_is_missing_with_the_reason(hub, tmp_path):
    assert "cannot download owner/tinny (the hub answered 404" in fetched(tmp_path, model="owner/tinny").missing


def test_sentence_transformers_loads_what_was_fetched_offline(hub, tmp_path, bert_copy, library):
    publish(bert_copy, dense=8, prompts={"query": "the "}, default="query")
    assert fetched(tmp_path).missing is None
    hub.requests.clear()
    found = library("owner/tiny", device="cpu", local_files_only=True).encode(["a cat"])
    assert_close(found, library(str(bert_copy), device="cpu").encode(["a cat"]))
    assert hub.requests == []


def test_a_pinned_copy_without_its_modules_is_completed_and_keeps_its_id(hub, tmp_path, bert_copy, library):
    publish(bert_copy, dense=8)
    before = fetched(tmp_path)
    for module in ("1_Pooling", "2_Dense"):
        shutil.rmtree(f"{before.location['folder']}/{module}")
    native = Opener(encoder="owner/tiny", pooling="native")
    assert "`sentlm fetch` gets it" in native.needs(catalogue_of(tmp_path))["native_modules"].missing
    assert fetched(tmp_path).identity == before.identity
    assert opened(catalogue_of(tmp_path), "owner/tiny", pooling="native").width == 8


def test_revisions_need_no_entry_each(hub, tmp_path):
    hub.commits[NEW], hub.refs["step1000"], hub.refs["2000"] = tiny_bert(tmp_path / "new", seed=1), NEW, OLD
    catalogue = catalogue_of(tmp_path, download=True, named={"model": "owner/tiny", "revision": "step1000"})
    ways = [{"encoder": "owner/tiny", "revision": "step1000"}, {"encoder": "owner/tiny@step1000"}]
    named, main = (identity(Opener(encoder=name), catalogue) for name in ("named", "owner/tiny"))
    assert [identity(Opener(**way), catalogue) for way in ways] == [named, named] != [main, main]
    assert identity(Opener(encoder="named", revision=2000), catalogue) == main
    assert model_needs(catalogue, "owner/tiny@step1000")["model"].location["origin"]["revision"] == NEW
    with pytest.raises(InputError, match="Keep one"):
        Opener(encoder="owner/tiny@step1000", revision="main").needs(catalogue)


def test_minilm_equals_sentence_transformers(tmp_path):
    library = pytest.importorskip("sentence_transformers", reason="needs the mteb extra")
    catalogue = catalogue_of(tmp_path, download=True)
    source = resolve(catalogue, "minilm").input
    require(not source.missing, source.missing)
    sentences = ["The cat sat on the mat.", "Short.", "word " * 300]
    expected = library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(sentences)
    encoder = opened(catalogue, "minilm", normalize=True)
    assert_close(encoder.encode(sentences), expected)
    assert encoder.truncated == 1
