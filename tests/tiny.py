"""Tiny, randomly initialised models in the layouts that real checkpoints have."""

import string
from pathlib import Path

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = (
    "the a an of to in and is are was we it that this for on with as by not first second third then next last finally "
    "one two three four five cat dog sat mat model sentence results method show"
)


def vocabulary(words=(), *, cased=False):
    """Some whole words, and every letter and digit as a piece, so that no ASCII text is unknown."""
    letters = (string.ascii_letters if cased else string.ascii_lowercase) + string.digits
    pieces = [*letters, *string.punctuation, *(f"##{letter}" for letter in letters)]
    return list(dict.fromkeys([*SPECIAL, *pieces, *WORDS.split(), *words]))


def save_model(model, folder):
    """What `save_pretrained` writes. That method imports DeepSpeed where it is installed, which takes seconds."""
    from safetensors.torch import save

    model.config.save_pretrained(folder)
    weights = {name: value.clone().contiguous() for name, value in model.state_dict().items()}
    (Path(folder) / "model.safetensors").write_bytes(save(weights, metadata={"format": "pt"}))


def tiny_bert(folder, *, layers=2, width=32, positions=128, words=(), cased=False, pooler="trained", seed=0, **config):
    """Save a BERT and its tokenizer in `folder`, and return that. `pooler` is "trained", "untrained" or None."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    tokens = vocabulary(words, cased=cased)
    settings = {
        "vocab_size": len(tokens),
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "intermediate_size": 2 * width,
        "max_position_embeddings": positions,
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = BertModel(BertConfig(**settings | config), add_pooling_layer=pooler is not None)
        if pooler == "trained":
            torch.nn.init.normal_(model.pooler.dense.bias, std=0.02)
    save_model(model, folder)
    vocab = {token: number for number, token in enumerate(tokens)}
    BertTokenizer(vocab=vocab, do_lower_case=not cased, model_max_length=positions).save_pretrained(folder)
    return Path(folder)
