import shutil

import pytest
from transformers import AutoModel, AutoTokenizer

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
