"""Downloads and pins, against a hub on loopback, and one real model against sentence-transformers."""

import hashlib
import json
import shutil
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants

from sentlm.stages.inputs.encoders import resolve
from tests.encoders.helpers import assert_close, catalogue_of, directly, opened
from tests.servers import HubHandler, serving
from tests.support import require
from tests.tiny import tiny_bert

OLD, NEW = "a" * 40, "b" * 40


class Hub(HubHandler):
    """Serves the one model `owner/tiny`. The server has `commits` (hash -> folder), `main` and `requests`."""

    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.requests.append(path)
        _, found, rest = path.partition("/owner/tiny/")
        kind, revision, *name = rest.split("/") if found else ("", "")
        commit = self.server.main if revision == "main" else revision
        if (folder := self.server.commits.get(commit)) is None:
            return self.send_error(404)
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        if kind == "resolve":
            body = files[name[0]]
        elif kind == "tree":
            listing = [
                {"type": "file", "path": n, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                for n, b in files.items()
            ]
            body = json.dumps(listing).encode()
        else:
            body = json.dumps(
                {"id": "owner/tiny", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
            ).encode()
        return self.reply(body, commit)


@pytest.fixture
def hub(bert_copy, tmp_path, monkeypatch):
    with serving(Hub) as server:
        server.commits, server.main, server.requests = {OLD: bert_copy}, OLD, []
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield server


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
