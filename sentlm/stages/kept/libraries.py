"""Writes a model in the form of transformers or sentence-transformers, where that library can compute the same.

Each form is tried on sample texts before it is kept, so a folder never opens as a model that gives other answers.
"""

import copy
import importlib.util
import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sentlm.data.records import Example
from sentlm.encoders.folder import STACKS, read_settings, read_shape, transformer_folder
from sentlm.encoders.pipeline import read_pipeline
from sentlm.encoders.poolings import pooling_named
from sentlm.errors import InputError
from sentlm.models.objectives import LabelSetObjective, ScoreObjective
from sentlm.stages.encoder_choice import view_from
from sentlm.stages.kept.card import EncoderCard
from sentlm.stages.kept.networks import Network, ProbeNetwork, TokenNetwork
from sentlm.training.checkpoints import write_tensors

_SAMPLES = ("The Café's 2 owners disagree", "it is the first cat", "We show that the Model is not a dog")
_SMALL = 2.0**-12
"""Outputs that are scaled by it pass through tanh all but unchanged."""
_MODULES = "sentence_transformers.models"
_POOLING_KEYS = {"mean": "mean_tokens", "max": "max_tokens", "cls": "cls_token", "lasttoken": "lasttoken"}


def _write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=2))


def _scale_and_shift(network: Network) -> tuple[float, float]:
    """What turns the head's outputs into a library's: logits, or a score on the dataset's own scale."""
    objective = network.objective
    return (objective.scale, objective.mean) if isinstance(objective, ScoreObjective) else (1.0, 0.0)


def _agrees(network: Network, samples: Sequence[tuple[str, ...]], theirs: np.ndarray) -> bool:
    [ours] = network.outputs([[Example(sample) for sample in samples]])
    scale, shift = _scale_and_shift(network)
    return theirs.shape == ours.shape and np.allclose(theirs, ours * scale + shift, rtol=1e-4, atol=1e-3 * scale)


def save_for_transformers(network: TokenNetwork, folder: Path) -> str:
    """Write a fine-tuned encoder, as a classifier if transformers has one for its head. Returns what opens it."""
    tokenizer = copy.deepcopy(network.tokenizer)
    tokenizer.model_max_length = network.max_length
    tokenizer.save_pretrained(folder)
    classifier = None if network.card.task_type.per_sentence else _classifier(network, tokenizer)
    model = classifier or network.body.encoder
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    write_tensors(folder / "model.safetensors", model.state_dict(), metadata={"format": "pt"})
    return f"transformers.{'AutoModelForSequenceClassification' if classifier else 'AutoModel'}.from_pretrained"


@torch.no_grad()
def _classifier(network: TokenNetwork, tokenizer: Any) -> Any:
    """The model as a sequence classifier of transformers, or None if that cannot give the same outputs.

    The head here is one linear layer on [CLS]. There it is two, with tanh, ReLU or GELU between them. The first is
    made to give εy and -εy, and the second to take their difference, which for each of the three is a multiple of y.
    """
    from transformers import AutoModelForSequenceClassification

    card, encoder = network.card, network.body.encoder
    config = copy.deepcopy(encoder.config)
    config.id2label = dict(enumerate(card.classes or ["score"]))
    config.label2id = {name: number for number, name in config.id2label.items()}
    config.problem_type = "single_label_classification" if card.classes else "regression"
    if isinstance(network.objective, LabelSetObjective):
        config.problem_type, config.threshold = "multi_label_classification", network.objective.details()["threshold"]
    try:
        with torch.random.fork_rng(devices=[]):
            model = AutoModelForSequenceClassification.from_config(config).eval()
    except ValueError:  # transformers has none for this architecture
        return None
    model.base_model.load_state_dict(encoder.state_dict(), strict=False)
    trained = {f"{model.base_model_prefix}.{name}" for name, _ in encoder.named_modules()}
    new = [module for name, module in model.named_modules() if isinstance(module, nn.Linear) and name not in trained]
    weight, bias = network.weights["head.weight"], network.weights["head.bias"]
    if len(new) != 2 or any(layer.bias is None for layer in new) or new[0].out_features < 2 * len(weight):
        return None
    first, second = new
    for parameter in (*first.parameters(), *second.parameters()):
        parameter.zero_()
    scale, shift = _scale_and_shift(network)
    first.weight[: 2 * len(weight)] = _SMALL * torch.cat([weight, -weight])
    second.bias.copy_(bias * scale + shift)
    samples = [(text, _SAMPLES[0]) if card.task_type.pair else (text,) for text in _SAMPLES]
    tokens = tokenizer(*map(list, zip(*samples, strict=True)), padding=True, truncation=True, return_tensors="pt")
    identity = torch.eye(len(weight))
    for multiple in (2, 1):  # tanh, and then ReLU or GELU
        second.weight[:, : 2 * len(weight)] = torch.cat([identity, -identity], dim=1) * scale / (multiple * _SMALL)
        if _agrees(network, samples, model(**tokens).logits.numpy()):
            return model
    return None


def save_for_sentence_transformers(network: ProbeNetwork, encoder: EncoderCard, folder: Path) -> str | None:
    """Make a probe's folder a sentence-transformers model whose vector is the probe's outputs. Returns its opener.

    `encoder` is the copy in the folder. Returns None, and leaves the folder as it was, where no such model exists.
    """
    assert encoder.representation is not None
    view = view_from(encoder.representation)
    pooling = pooling_named(view.pooling)
    is_plain = not (encoder.runs_code or encoder.location.get("loader") or network.card.task_type.pair)
    if not (is_plain and (pooling.is_native or pooling.published_as)):
        return None
    if view.layer in ("mean", 0) or not importlib.util.find_spec("sentence_transformers"):
        return None
    transformer = transformer_folder(folder / encoder.location["folder"])
    settings = {path: path.read_bytes() for path in transformer.glob("*config.json")}
    before = set(folder.rglob("*"))
    if _cut_transformer(transformer, encoder, int(view.layer)):
        _write_modules(network, encoder, transformer, folder)
        if _agrees(network, [(text,) for text in _SAMPLES], _encoded_by_sentence_transformers(folder)):
            return "sentence_transformers.SentenceTransformer"
    for path in sorted(set(folder.rglob("*")) - before, reverse=True):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path, content in settings.items():
        path.write_bytes(content)
    return None


def _encoded_by_sentence_transformers(folder: Path) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    from sentlm.encoders.loading import explained

    try:
        with explained("model", folder), torch.random.fork_rng(devices=[]):
            model = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
            return np.asarray(model.encode(list(_SAMPLES), show_progress_bar=False))
    except InputError:
        return np.empty(0)


def _cut_transformer(transformer: Path, encoder: EncoderCard, layer: int) -> bool:
    """Set a copied transformer to read as many tokens as the probe's, and to end at its layer. False if it cannot."""
    assert encoder.representation is not None
    config = read_settings(transformer / "config.json")
    if layer < read_shape(transformer).layers:
        if not STACKS.get(config["model_type"], "").endswith(".layer"):  # the others have a norm after their last
            return False
        depth = "n_layers" if "n_layers" in config else "num_hidden_layers"
        _write_json(transformer / "config.json", config | {depth: layer})
    own = read_settings(transformer / "sentence_bert_config.json")
    _write_json(
        transformer / "sentence_bert_config.json", own | {"max_seq_length": encoder.representation["max_length"]}
    )
    return True


def _write_modules(network: ProbeNetwork, encoder: EncoderCard, transformer: Path, folder: Path) -> None:
    """Write the list of modules, and those after the transformer: the pooling, the vector's scaling, the probe."""
    assert encoder.representation is not None
    view, width = view_from(encoder.representation), read_shape(transformer).width
    modules = [(transformer.relative_to(folder).as_posix(), f"{_MODULES}.Transformer")]

    def add(kind: str, config: dict[str, Any]) -> Path:
        modules.append((f"{len(modules)}_{kind}", f"{_MODULES}.{kind}"))
        _write_json(folder / modules[-1][0] / "config.json", config)
        return folder / modules[-1][0]

    def add_dense(weight: Tensor, bias: Tensor, activation: str = "linear.Identity") -> None:
        sizes = {"in_features": weight.shape[1], "out_features": weight.shape[0], "bias": True}
        own = add("Dense", sizes | {"activation_function": f"torch.nn.modules.{activation}"})
        write_tensors(own / "model.safetensors", {"linear.weight": weight.float(), "linear.bias": bias.float()})

    if encoder.native_modules is None:
        wanted = _POOLING_KEYS[str(pooling_named(view.pooling).published_as)]
        modes = {f"pooling_mode_{key}": key == wanted for key in _POOLING_KEYS.values()}
        add("Pooling", {"word_embedding_dimension": width, **modes})
    else:
        root = encoder.native_modules["folder"]
        own_modules = read_settings(folder / root / "modules.json", list)[1:]
        modules += [(f"{root}/{module['path']}", module["type"]) for module in own_modules]
        width = replace(read_pipeline(folder / root), truncate_dim=None).width(width) or width
    kept = network.layers[0].shape[1]
    if kept != width or view.standardize:
        mean, scale = (
            torch.tensor(given or [usual] * kept) for given, usual in ((encoder.mean, 0), (encoder.scale, 1))
        )
        add_dense(torch.eye(kept, width) / scale[:, None], -mean / scale)
    if view.normalize:
        add("Normalize", {})
    *hidden, weight, bias = (layer.cpu() for layer in network.layers)
    if hidden:
        add_dense(hidden[0], hidden[1], "activation.Sigmoid")
    factor, shift = _scale_and_shift(network)
    add_dense(weight * factor, bias * factor + shift)
    listed = [
        {"idx": index, "name": str(index), "path": path, "type": kind} for index, (path, kind) in enumerate(modules)
    ]
    _write_json(folder / "modules.json", listed)
    if prompt := encoder.representation.get("prompts", {}).get("text"):
        prompts = {"prompts": {"text": prompt}, "default_prompt_name": "text"}
        _write_json(folder / "config_sentence_transformers.json", prompts)
