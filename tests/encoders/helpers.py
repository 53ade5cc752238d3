"""What the tests of encoders share."""

import random

import numpy as np
import torch

from sentlm.stages.representation import Representation
from sentlm.sweep.catalogue import Input
from sentlm.sweep.stage import Context
from tests.support import catalogue_with, run_stage
from tests.tiny import WORDS

SEVEN = [
    *(("last", pooling) for pooling in ("mean", "max", "cls", "cls_before_pooler")),
    *(("first", pooling) for pooling in ("mean", "max", "cls_before_pooler")),
]


def catalogue_of(folder, *, datasets=None, download=False, **encoders):
    return catalogue_with(folder, encoders=encoders, datasets=datasets, download=download)


def make_sentences(count, *, longest=20, seed=0):
    choose = random.Random(seed)
    words = WORDS.split()
    return [" ".join([*choose.choices(words, k=choose.randint(1, longest)), f"{number}."]) for number in range(count)]


def write_dataset(folder, sentences):
    """An ordering dataset of these sentences, three a document. Returns its entry."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [" <eos> ".join(sentences[start : start + 3]) + "\n" for start in range(0, len(sentences), 3)]
    for split, some in {"train": lines[:-2], "dev": lines[-2:-1], "test": lines[-1:]}.items():
        (folder / f"{split}.txt").write_text("".join(some))
    return {"task": "ordering", "path": str(folder), "as_published": True}


def context_of(stage, catalogue, name, attempt=1, **runtime):
    """For a stage that has no upstream run."""
    store = catalogue.store
    return Context(
        id=name,
        artifact=store.staging(name, attempt),
        checkpoints=store.checkpoints(name, attempt),
        earlier_checkpoints=[store.checkpoints(name, earlier) for earlier in range(attempt - 1, 0, -1)],
        inputs={key: need.location for key, need in stage.needs(catalogue).items()},
        **runtime,
    )


def identity(stage, catalogue):
    """All that the stage's id is made of."""
    needs = stage.needs(catalogue).items()
    return stage.model_dump(exclude=stage.outside_id), {
        key: need.identity if isinstance(need, Input) else identity(need, catalogue) for key, need in needs
    }


def counting_sentences(seen):
    def count(module, arguments, output):
        if type(module).__name__ == "BertEmbeddings":
            seen.append(len(output))

    return torch.nn.modules.module.register_module_forward_hook(count)


class Opener(Representation):
    def needs(self, catalogue):
        return self.encoder_needs(catalogue)

    def run(self, context):
        return {"encoder": self.open_encoder(context)}


def opened(catalogue, encoder, **parameters):
    return run_stage(Opener(encoder=str(encoder), **parameters), catalogue).metrics["encoder"]


@torch.no_grad()
def directly(model, tokenizer, sentences, layer="last", pooling="mean", **options):
    """By transformers alone, one sentence at a time, so with no padding."""
    rows = []
    for sentence in sentences:
        output = model(tokenizer(sentence, return_tensors="pt", **options).input_ids, output_hidden_states=True)
        states = torch.cat(output.hidden_states)
        tokens = states.mean(0) if layer == "mean" else states[{"first": 1, "last": -1}.get(layer, layer)]
        by_pooling = {"mean": tokens.mean(0), "max": tokens.max(0).values, "cls_before_pooler": tokens[0]}
        by_pooling["last_token"] = tokens[-1]
        rows.append(output.pooler_output[0] if pooling == "cls" else by_pooling[pooling])
    return torch.stack(rows).numpy()


def assert_close(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-5)
