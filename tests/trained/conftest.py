import functools

import pytest

from tests.trained import small


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """A folder with the tiny models and corpora. Tests only read it."""
    return small.build(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def make_catalogue(workspace, tmp_path):
    return functools.partial(small.catalogue_of, workspace, tmp_path / "store")


@pytest.fixture
def toy(make_catalogue):
    return make_catalogue()
