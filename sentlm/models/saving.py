"""Writes a trained transformer as a folder that transformers, and so any later step, can load."""

import json
from pathlib import Path
from typing import Any

from sentlm.training.checkpoints import write_tensors


def save_transformer(model: Any, tokenizer: Any, folder: Path) -> None:
    """Give it a fresh tokenizer: one that has been called would save its last padding and length."""
    write_tensors(folder / "model.safetensors", model.state_dict())
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # Lower-casing that was added to a cased tokenizer is not among what the tokenizer saves.
    if tokenizer.tokenize("A") == tokenizer.tokenize("a"):
        (folder / "sentence_bert_config.json").write_text(json.dumps({"do_lower_case": True}))
