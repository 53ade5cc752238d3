"""Tiny models, and corpora from a toy grammar in which there is something to learn."""

import csv
import itertools
import json
import random
import string
from pathlib import Path

from sentlm.stages.decoder import Decoder
from sentlm.stages.discourse_encoder import DiscourseEncoder
from sentlm.stages.simcse import SimCSE
from tests.support import catalogue_with
from tests.tiny import save_model, tiny_bert

COLOURS = ["red", "green", "blue", "black", "white", "grey"]
ANIMALS = ["cat", "dog", "fox", "hen", "owl", "pig"]
ACTIONS = ["sleeps", "runs", "sings", "waits", "eats well", "hides from the rain"]
WORDS = list(dict.fromkeys(" ".join(["the not", *COLOURS, *ANIMALS, *ACTIONS]).split()))
SENTENCES = [f"the {' '.join(parts)} ." for parts in itertools.product(COLOURS, ANIMALS, ACTIONS)]
DATASETS = {
    "lines": {"task": "sentences", "path": "lines.txt"},
    "triples": {"task": "triples", "path": "triples.csv"},
    "pairs": {"task": "sts", "path": "pairs.jsonl"},
    "articles": {"task": "structured", "path": "articles.md"},
}
ENCODERS = {"tiny": {"model": "bert"}}
DECODER = {
    "encoder": "tiny",
    "model": "./t5",
    "dataset": "lines",
    "held_out": 19,
    "max_tokens": 12,
    "batch_size": 8,
    "lr": 3e-3,
    "bertscore_model": "tiny",
    "bertscore_layer": 1,
}
SIMCSE = {"encoder": "tiny", "dataset": "triples", "sts": "pairs", "batch_size": 16, "lr": 2e-3, "validate_every": 4}
DISCOURSE = {
    "dataset": "articles",
    "held_out": 4,
    "embedding_width": 12,
    "hidden_width": 12,
    "head_width": 24,
    "batch_size": 16,
    "lr": 1e-2,
}


def decoder(**params):
    given = DECODER | params
    if given["bertscore_model"] is None:
        del given["bertscore_layer"]
    return Decoder(**given)


def simcse(**params):
    return SimCSE(**SIMCSE | params)


def discourse(**params):
    return DiscourseEncoder(**DISCOURSE | params)


def tiny_t5(folder):
    """Its tokenizer has no capitals, and the model has more output rows than the tokenizer has tokens, as T5 has."""
    import torch
    from transformers import T5Config, T5ForConditionalGeneration, T5Tokenizer

    pieces = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), ("▁", -5.0), ("▁.", -1.0)]
    pieces += [(f"▁{word}", -1.0) for word in WORDS] + [(letter, -5.0) for letter in string.ascii_lowercase]
    config = T5Config(
        vocab_size=len(pieces) + 3, d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4, decoder_start_token_id=0
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        save_model(T5ForConditionalGeneration(config), folder)
    T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained(folder)


def article(colour, animal):
    """Each sentence gives away its titles, its neighbours and its place."""
    topic = f"{colour} {animal}"
    return (
        f"# {topic}\n\nThe {topic} is known. It opens {topic} tales.\n\n"
        f"## Diet\n\nDiet of the {topic} comes first. Grain follows for the {topic}. Water ends {topic} meals.\n\n"
        f"### Winter\n\nWinter is hard on the {topic}. Snow hides {topic} food.\n\n"
    )


def build(folder):
    folder, rng = Path(folder), random.Random(0)
    tiny_bert(folder / "bert", words=WORDS)
    tiny_t5(folder / "t5")
    (folder / "lines.txt").write_text("\n".join(SENTENCES))

    def about(animal):
        return f"the {rng.choice(COLOURS)} {animal} {rng.choice(ACTIONS)} ."

    with (folder / "triples.csv").open("w", newline="") as stream:  # 65 leave one triple for an epoch's last batch
        rows = [(about(one), about(one), about(other)) for one, other in (rng.sample(ANIMALS, 2) for _ in range(65))]
        csv.writer(stream).writerows([("sent0", "sent1", "hard_neg"), *rows])
    pairs = [rng.sample(ANIMALS, 2) if number % 2 else [rng.choice(ANIMALS)] * 2 for number in range(71)]
    scored = [{"sentence1": about(one), "sentence2": about(other), "score": 5 * (one == other)} for one, other in pairs]
    (folder / "pairs.jsonl").write_text("\n".join(map(json.dumps, scored)))
    (folder / "articles.md").write_text("".join(itertools.starmap(article, itertools.product(COLOURS, ANIMALS))))
    return folder


def catalogue_of(folder, store, *, encoders=None, datasets=None):
    return catalogue_with(
        folder, store=store, encoders=ENCODERS | (encoders or {}), datasets=DATASETS | (datasets or {})
    )


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
