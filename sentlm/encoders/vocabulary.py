"""What a tokenizer's files tell without torch, so that `plan` can refuse what would fail in a job."""

from pathlib import Path
from typing import Any

from sentlm.encoders.folder import read_settings
from sentlm.errors import InputError

_WITHOUT_CLS = ("t5", "gpt", "llama", "mistral", "mixtral", "qwen", "gemma", "phi", "olmo", "falcon", "bloom", "opt")
"""Parts of the `model_type` of T5's family and of decoders, in which the first token sees none of the others."""


def too_many_tokens(folder: Path, tokens: int, known: int) -> InputError:
    """The error for a tokenizer that has more tokens than its model has vectors."""
    return InputError(
        f"the tokenizer in {folder} has more tokens than the model: it has {tokens}, and the model knows {known}. "
        "Use the vocabulary that the model was trained with or, if you added tokens, call "
        "model.resize_token_embeddings(len(tokenizer)) before you save the model."
    )


def check_vocabulary(folder: Path) -> None:
    """Raise InputError if ordinary text, or padding, can give a token for which the model has no vector."""
    known = read_settings(folder / "config.json").get("vocab_size")
    settings = _tokenizer_settings(folder)
    ids, special = _token_ids(folder, settings)
    padding = _content(settings.get("pad_token"))
    # Some published tokenizers have a marker, for images say, that their text-only model lacks and no text needs.
    used = [number for token, number in ids.items() if token not in special or token == padding]
    if isinstance(known, int) and max(used, default=0) >= known:
        raise too_many_tokens(folder, max(ids.values()) + 1, known)


def has_cls_token(folder: Path) -> bool:
    """Whether sentences start with a special token that sees them whole. True where only loading will tell."""
    config = read_settings(folder / "config.json")
    if config.get("use_bidirectional_attention") or config.get("is_causal") is False:
        return True
    decoder = config.get("is_decoder") or any("ForCausalLM" in name for name in config.get("architectures") or ())
    if decoder or any(part in config["model_type"] for part in _WITHOUT_CLS):
        return False
    tokenizer = _tokenizer(folder)
    if tokenizer is None or _tokenizer_settings(folder).get("cls_token"):
        return True
    return tokenizer.encode("a").special_tokens_mask[:1] == [1]


def _tokenizer_settings(folder: Path) -> dict[str, Any]:
    return read_settings(folder / "special_tokens_map.json") | read_settings(folder / "tokenizer_config.json")


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    try:
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception:  # its only class of error. Loading the model explains a damaged file
        return None


def _token_ids(folder: Path, settings: dict[str, Any]) -> tuple[dict[str, int], set[str]]:
    """Each token's id, and the tokens that are special. Of a sentencepiece model, only the added ones."""
    if tokenizer := _tokenizer(folder):
        added = tokenizer.get_added_tokens_decoder().values()
        return tokenizer.get_vocab(), {token.content for token in added if token.special}
    ids = read_settings(folder / "vocab.json") | read_settings(folder / "added_tokens.json")
    if (folder / "vocab.txt").is_file():
        lines = (folder / "vocab.txt").read_bytes().splitlines()
        ids |= {line.decode(errors="replace"): number for number, line in enumerate(lines) if line}
    listed = settings.get("added_tokens_decoder") or {}
    ids |= {token["content"]: int(number) for number, token in listed.items()}
    return ids, {token["content"] for token in listed.values() if token.get("special")}
