"""Published checkpoints, against sentence-transformers or transformers called directly."""

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from sentlm.stages.inputs.encoders import resolve
from tests.encoders.helpers import catalogue_of, directly, opened
from tests.support import require

SENTENCES = ["The cat sat on the mat.", "Short.", "It rained on Monday, so the match was put off until the week after."]


def downloaded(folder, **entry):
    catalogue = catalogue_of(folder, download=True, mine=entry)
    source = resolve(catalogue, "mine")
    require(not source.input.missing, source.input.missing)
    return catalogue, str(source.root)


def test_e5_with_its_prefix(tmp_path, library):
    catalogue, folder = downloaded(tmp_path, model="intfloat/e5-small-v2", prompt="query: ")
    expected = library(folder, device="cpu").encode(SENTENCES, prompt="query: ", batch_size=1)
    for choice in ({"pooling": "native"}, {"pooling": "mean", "normalize": True}):
        np.testing.assert_allclose(opened(catalogue, "mine", **choice).encode(SENTENCES), expected, atol=1e-4)
    assert not catalogue.warnings


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"])
@pytest.mark.slow
def test_a_decoder_at_its_last_token(tmp_path, name):
    catalogue, folder = downloaded(tmp_path, model=name)
    model, tokenizer = AutoModel.from_pretrained(folder, dtype=torch.float32), AutoTokenizer.from_pretrained(folder)
    expected = directly(model, tokenizer, SENTENCES, pooling="last_token")
    found = opened(catalogue, "mine", pooling="last_token").encode(SENTENCES)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-5)  # some components are above 40
