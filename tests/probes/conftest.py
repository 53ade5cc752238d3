import random

import pytest

from tests.tiny import WORDS, tiny_bert


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The name of a small encoder with random weights."""
    return str(tiny_bert(tmp_path_factory.mktemp("tiny")))


@pytest.fixture
def write(tmp_path):
    """Write rows of tab-separated fields to a file of the data folder."""

    def write(name, rows):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def sentence():
    """A new sentence at each call."""
    chance = random.Random(0)
    return lambda words=6: " ".join(chance.choices(WORDS.split(), k=words))


@pytest.fixture
def write_splits(write):
    """Write a DiscoEval folder whose row number `n` is `row(n)`."""

    def write_splits(folder, row, count=40):
        return [write(f"{folder}/{split}.txt", map(row, range(count))) for split in ("train", "valid", "test")]

    return write_splits
