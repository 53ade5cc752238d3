"""The one way to load a tokenizer and a model. Left to itself, transformers gets several things silently wrong."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import normalizers
from transformers import AutoModel, AutoModelForTextEncoding, AutoTokenizer, PreTrainedModel

from sentlm.encoders import weights
from sentlm.encoders.folder import model_files, read_settings, read_shape, transformer_folder
from sentlm.errors import InputError

NO_CODE: Mapping[str, Any] = {"trust_remote_code": False}
"""Options of `from_pretrained` for a model whose own code, if it has any, is not to be run."""
_CASED_SHARE = 0.01
"""A vocabulary is cased if more of its words than this have a capital. In bert-base-cased a quarter do."""


@contextlib.contextmanager
def explained(what: str, folder: Path) -> Iterator[None]:
    """Silence the reports of transformers, since what matters in them is checked here, and explain a failure."""
    log = transformers.utils.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a bad file raises whatever its format's library likes
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load the {what} in {folder}: {cause} Check that its files are whole and belong together. "
            "A model that needs code of its own needs `trust_remote_code: true` in its entry."
        ) from error
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()


def _implied_lowercase(folder: Path) -> bool | None:
    """Whether to lower-case for a WordPiece tokenizer whose settings do not say.

    transformers would lower-case, whatever the vocabulary.
    """
    if "do_lower_case" in read_settings(folder / "tokenizer_config.json"):
        return None
    if (folder / "tokenizer.json").is_file():
        return (read_settings(folder / "tokenizer.json").get("normalizer") or {}).get("lowercase")
    if not (folder / "vocab.txt").is_file():
        return None
    words = [word for word in (folder / "vocab.txt").read_text("utf-8").split() if word[0] not in "[<"]
    return sum(word != word.lower() for word in words) <= _CASED_SHARE * len(words)


def load_tokenizer(folder: Path, *, lowercase: bool | None = None, code: Mapping[str, Any] = NO_CODE) -> Any:
    """A tokenizer whose `model_max_length` is real, that keeps case if its vocabulary does, and pads on the right."""
    folder = transformer_folder(folder)
    model_files(folder)
    with explained("tokenizer", folder):
        case = _implied_lowercase(folder) if lowercase is None else lowercase
        options = {} if case is None else {"do_lower_case": case}
        tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True, **code, **options)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(
            f"the tokenizer in {folder} has no words, so every word would be read as unknown. "
            "Add the vocabulary that the model was trained with."
        )
    if lowercase is None:
        lowercase = read_settings(folder / "sentence_bert_config.json").get("do_lower_case")
    if lowercase and tokenizer.is_fast:
        backend = tokenizer.backend_tokenizer
        if backend.normalizer is None:
            backend.normalizer = normalizers.Lowercase()
        elif "A" in backend.normalizer.normalize_str("A"):
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), backend.normalizer])
    tokenizer.model_max_length = read_shape(folder).max_length
    tokenizer.padding_side = tokenizer.truncation_side = "right"
    return tokenizer


def load_model(
    folder: Path, model_class: Any = None, *, dtype: str = "float32", code: Mapping[str, Any] = NO_CODE, **config: Any
) -> PreTrainedModel:
    """The model on the CPU, in evaluation mode. By default in float32, and the encoder without any head.

    `config` overrides config.json, as in `num_hidden_layers=1`. A checkpoint that lacks weights is refused, but for
    the pooler's: those start from the same values every time, and `pooler_fault` tells. Global random state is kept.
    """
    folder = transformer_folder(folder)
    model_files(folder)
    with explained("model", folder), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        # Sentence encoders made from T5 keep no decoder, so it must not be asked for.
        text_only = "t5" in read_settings(folder / "config.json").get("model_type", "")
        default = AutoModelForTextEncoding if text_only else AutoModel
        model, report = (model_class or default).from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            local_files_only=True,
            use_kernels=False,  # or on a GPU it would fetch kernels from the hub, at each switch of train and eval
            output_loading_info=True,
            **code,
            **config,
        )
    absent = sorted(report["missing_keys"])
    if essential := [name for name in absent if "pooler" not in name.split(".")]:
        raise InputError(
            f"the checkpoint in {folder} lacks {len(essential)} of the model's weights, such as {essential[0]}, "
            "which would be left random. Check that config.json and the weights belong together."
        )
    if model_class is None and model.config.is_encoder_decoder and not text_only:
        model = model.get_encoder()
    # A file converted from TensorFlow holds transposed views, which optimisers treat otherwise than restored state.
    for parameter in model.parameters():
        parameter.data = parameter.data.contiguous()
    model.pooler_was_absent = bool(absent)
    return model.eval()


def pooler_fault(model: PreTrainedModel) -> str | None:
    """Why the pooler of a model from `load_model` gives nothing meaningful, or None if it is trained."""
    biases = [value for name, value in model.named_parameters() if weights.is_pooler_bias(name)]
    if model.pooler_was_absent or not biases:
        return weights.ABSENT
    return None if biases[0].any() else weights.UNTRAINED
