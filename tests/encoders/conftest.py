import importlib.util
import shutil

import pytest
from huggingface_hub import constants
from transformers import AutoModel, AutoTokenizer

from tests.encoders.published import OLD, Hub
from tests.servers import serving
from tests.support import require
from tests.tiny import tiny_bert


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """A folder that tests must not change. Its weights are large enough for the layers to differ clearly."""
    return tiny_bert(tmp_path_factory.mktemp("bert"), layers=3, positions=48, initializer_range=0.2)


@pytest.fixture
def bert_copy(bert, tmp_path):
    return shutil.copytree(bert, tmp_path / "copy")


@pytest.fixture(scope="session")
def reference(bert):
    return AutoModel.from_pretrained(bert), AutoTokenizer.from_pretrained(bert)


@pytest.fixture
def library():
    """The class SentenceTransformer."""
    require(importlib.util.find_spec("sentence_transformers"), "needs the native extra")
    return importlib.import_module("sentence_transformers").SentenceTransformer


@pytest.fixture
def hub(bert_copy, tmp_path, monkeypatch):
    """A hub on loopback that has `bert_copy` as `owner/tiny`, and an empty cache."""
    with serving(Hub) as server:
        server.commits, server.main, server.requests = {OLD: bert_copy}, OLD, []
        server.refs, server.code = {}, None
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield server
