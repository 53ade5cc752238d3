"""Reads a model folder without loading the model: which files count, and the shape that they describe."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sentlm.encoders.shape import Shape
from sentlm.errors import InputError
from sentlm.text import read_text

VOCABULARIES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "tokenizer.model",
)
STACKS = {
    "bert": "encoder.layer",
    "camembert": "encoder.layer",
    "distilbert": "transformer.layer",
    "electra": "encoder.layer",
    "gpt2": "h",
    "llama": "layers",
    "mpnet": "encoder.layer",
    "roberta": "encoder.layer",
    "xlm-roberta": "encoder.layer",
}
"""Where the layers are, in models whose hidden state k is the input of their layer k + 1. Others always run whole."""
_SETTINGS = (
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "bpe.codes",
)
_WEIGHTS = (
    re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?"),
    re.compile(r"pytorch_model(-\d+-of-\d+)?\.bin(\.index\.json)?"),
)
# These number positions from 2, so two rows of their position table are never a token's.
_OFFSET_POSITIONS = {"roberta", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet", "longformer", "data2vec-text"}
_USUAL_LENGTH = 512


def weight_files(names: Collection[str]) -> list[str]:
    """The weights among a folder's files: safetensors where there are any, or else .bin."""
    for pattern in _WEIGHTS:
        if matching := sorted(filter(pattern.fullmatch, names)):
            return matching
    return []


def needed_files(names: Collection[str]) -> list[str]:
    """The files of a folder that decide what the model computes."""
    return [*(name for name in (*_SETTINGS, *VOCABULARIES) if name in names), *weight_files(names)]


def read_settings(path: Path, kind: type = dict) -> Any:
    """A model's JSON file. One that is absent is empty."""
    if not path.is_file():
        return kind()
    try:
        settings = json.loads(read_text(path, "utf-8"))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}). Get the model again.") from None
    if not isinstance(settings, kind):
        raise InputError(f"{path} is not a model's {path.name}. Get the model again.")
    return settings


def transformer_folder(folder: Path) -> Path:
    """The folder that holds a model's transformer. Older sentence-transformers models use a sub-folder."""
    modules = read_settings(folder / "modules.json", list)
    if modules and isinstance(modules[0], dict):
        return folder / str(modules[0].get("path", ""))
    return folder


def model_files(folder: Path) -> list[str]:
    """The files of a transformer's folder that count. Raises InputError if they do not make a whole model."""
    try:
        names = {path.name for path in folder.iterdir() if path.is_file()}
    except OSError as error:
        raise InputError(f"cannot read the model folder {folder}: {error.strerror}.") from None
    if "config.json" not in names:
        raise InputError(
            f"{folder} has no config.json. Give a folder saved by transformers or sentence-transformers; "
            "bring any other model in with `function:` or `vectors:`."
        )
    weights = weight_files(names)
    indexes = [name for name in weights if name.endswith(".json")]
    if weights == indexes:
        raise InputError(f"{folder} has no weights. Add the model's model.safetensors or pytorch_model.bin.")
    for index in indexes:
        if absent := set(read_settings(folder / index).get("weight_map", {}).values()) - names:
            raise InputError(f"{folder} lacks {min(absent)}, which {index} lists. Get the model again.")
    if names.isdisjoint(VOCABULARIES):
        raise InputError(
            f"{folder} has no vocabulary, so every word would be read as unknown. "
            "Add the tokenizer's files (tokenizer.json or vocab.txt), with tokenizer.save_pretrained(folder)."
        )
    for name in needed_files(names):
        if (folder / name).stat().st_size < 200 and (folder / name).read_bytes().startswith(b"version https://git-lfs"):
            raise InputError(f"{folder / name} is a Git LFS pointer, not the file. Run `git lfs pull` there.")
    return needed_files(names)


def _first_number(settings: dict[str, Any], *keys: str) -> int | None:
    """The first of `keys` that holds a real number: a tokenizer with no limit states 1e30, and XLNet -1."""
    for key in keys:
        number = settings.get(key)
        if isinstance(number, int | float) and 0 < number < 1e9:
            return int(number)
    return None


def read_shape(folder: Path) -> Shape:
    """A transformer's shape, from its settings alone."""
    config = read_settings(folder / "config.json")
    width = _first_number(config, "hidden_size", "d_model", "dim", "n_embd", "emb_dim")
    layers = _first_number(config, "encoder_layers", "num_hidden_layers", "num_layers", "n_layers", "n_layer")
    if not (width and layers and isinstance(config.get("model_type"), str)):
        raise InputError(
            f"{folder / 'config.json'} does not give a text encoder's model_type, hidden_size and num_hidden_layers. "
            'Add what is missing (an early BERT checkpoint needs "model_type": "bert"), or use `function:`.'
        )
    positions = _positions(config)
    limits = [limit for limit in (_stated_length(folder), positions) if limit]
    return Shape(
        width=width,
        layers=layers,
        max_length=min(limits, default=_USUAL_LENGTH),
        positions=positions,
        runs_whole=config["model_type"] not in STACKS,
    )


def _positions(config: dict[str, Any]) -> int | None:
    if "t5" in config["model_type"]:  # its positions are relative
        return None
    positions = _first_number(config, "max_position_embeddings", "n_positions")
    if positions and config["model_type"] in _OFFSET_POSITIONS:
        return positions - 2
    return positions


def _stated_length(folder: Path) -> int | None:
    pipeline = read_settings(folder / "sentence_bert_config.json")
    tokenizer = read_settings(folder / "tokenizer_config.json")
    return _first_number(pipeline, "max_seq_length") or _first_number(tokenizer, "model_max_length", "max_len")
