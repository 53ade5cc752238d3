"""A stage that loads a model itself refuses what it would not apply."""

import pytest

from sentlm.errors import InputError
from sentlm.stages.decoder import Decoder
from sentlm.stages.pretrained import model_needs
from sentlm.stages.simcse import SimCSE
from sentlm.stages.token_model import TokenModel
from tests.encoders.helpers import catalogue_of
from tests.encoders.published import publish

STAGES = {
    "token_model": TokenModel(encoder="mine", dataset="nips"),
    "simcse": SimCSE(encoder="mine"),
    "decoder": Decoder(encoder="bert", model="mine"),
    "bertscore": Decoder(encoder="bert", bertscore_model="mine", bertscore_layer=1),
}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"prompt": "a "}, "has the prompt 'a '"),
        ({"query_prompt": "a "}, "has the prompt 'a '"),
        ({"dtype": "bfloat16"}, "has `dtype: bfloat16`"),
    ],
    ids=str,
)
def test_an_entrys_prompt_and_dtype_are_refused(tmp_path, bert, stage, entry, message):
    with pytest.raises(InputError, match=message):
        STAGES[stage].needs(catalogue_of(tmp_path, mine={"model": str(bert)} | entry))


def test_a_models_default_prompt_is_refused_until_its_entry_turns_it_off(tmp_path, bert_copy):
    def identity(**entry):
        return model_needs(catalogue_of(tmp_path, mine={"model": "copy"} | entry), "mine")["model"].identity

    publish(bert_copy, prompts={"query": "is it "})
    without_default = identity()
    publish(bert_copy, prompts={"query": "is it "}, default="query")
    with pytest.raises(InputError, match="has the prompt 'is it '"):
        identity()
    assert identity(prompt="") == identity(ignore_pipeline=True) == without_default
