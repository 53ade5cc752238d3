"""Reads what a sentence-transformers model does around its transformer, without loading it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentlm.encoders.folder import read_settings, transformer_folder, weight_files
from sentlm.encoders.shape import Role

SETTINGS = ("modules.json", "config_sentence_transformers.json", "chat_template.jinja")
"""The files at the top of its folder that sentence-transformers reads, beside the transformer's own."""

_OLDER_POOLING_KEYS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_INPUT_SETTINGS = ("processing_kwargs", "query_length", "document_length")
_PROMPT_NAMES: dict[Role, tuple[str, ...]] = {
    "text": (),
    "query": ("query",),
    "passage": ("document", "passage", "corpus"),
}


@dataclass(kw_only=True)
class Pipeline:
    """What a sentence-transformers model adds to its transformer. It is empty for a plain Hugging Face model."""

    poolings: list[str] = field(default_factory=list)
    """Its poolings, by the names of sentence-transformers. The vectors of several are put side by side."""
    pools_prompt: bool = True
    modules: list[str] = field(default_factory=list)
    """The classes of its other modules that turn a vector, such as Dense. Normalize only scales it."""
    dense_width: int | None = None
    truncate_dim: int | None = None
    """The number of components that it keeps of each vector."""
    prompts: dict[Role, str] = field(default_factory=dict)
    similarity: str = "cosine"
    """How its vectors are meant to be compared. After a Normalize module, the dot product is the cosine."""
    prepares_text: bool = False
    """Whether it has its own way from a text to tokens, such as a chat template."""
    needs_own_code: bool = False
    files: list[Path] = field(default_factory=list)
    """The files that decide what it computes, but for the transformer's."""
    absent: list[Path] = field(default_factory=list)
    """Settings of its modules that are not there."""

    def width(self, transformer_width: int) -> int | None:
        """The width of its vectors, where its settings tell."""
        if self.absent or set(self.modules) - {"Dense"}:
            return None
        width = self.dense_width or transformer_width * max(1, len(self.poolings))
        return min(width, self.truncate_dim or width)


def read_pipeline(folder: Path) -> Pipeline:
    """The pipeline that a model's folder describes."""
    settings = read_settings(folder / "config_sentence_transformers.json")
    pipeline = Pipeline(
        truncate_dim=settings.get("truncate_dim"),
        prompts=_prompts(settings),
        prepares_text=_prepares_text(read_settings(transformer_folder(folder) / "sentence_bert_config.json")),
        files=[folder / name for name in SETTINGS if (folder / name).is_file()],
    )
    modules = [module for module in read_settings(folder / "modules.json", list) if isinstance(module, dict)]
    pipeline.needs_own_code = not all(
        str(module.get("type")).startswith("sentence_transformers.") for module in modules
    )
    if not (modules and str(modules[-1].get("type")).endswith(".Normalize")):
        pipeline.similarity = settings.get("similarity_fn_name") or "cosine"
    for module in modules[1:]:
        kind = str(module.get("type")).rpartition(".")[2]
        if kind not in ("Normalize", "Dropout"):
            _add_module(pipeline, kind, folder / str(module.get("path", "")))
    return pipeline


def _add_module(pipeline: Pipeline, kind: str, folder: Path) -> None:
    names = sorted(path.name for path in folder.glob("*") if path.is_file())
    pipeline.files += [folder / name for name in names if name.endswith(".json") or name in weight_files(names)]
    if kind in ("Pooling", "Dense") and "config.json" not in names:
        pipeline.absent.append(folder / "config.json")
    elif kind == "Dense" and not weight_files(names):
        pipeline.absent.append(folder / "model.safetensors")
    settings = read_settings(folder / "config.json")
    if kind == "Pooling":
        pipeline.poolings = _poolings(settings)
        pipeline.pools_prompt = bool(settings.get("include_prompt", True))
    else:
        pipeline.modules.append(kind)
    if kind == "Dense":
        pipeline.dense_width = settings.get("out_features")


def _poolings(settings: dict[str, Any]) -> list[str]:
    mode = settings.get("pooling_mode")
    if mode is None:
        return [name for key, name in _OLDER_POOLING_KEYS.items() if settings.get(key)]
    return list(map(str, mode)) if isinstance(mode, list) else [str(mode)]


def _prepares_text(settings: dict[str, Any]) -> bool:
    return "message" in (settings.get("modality_config") or ()) or any(map(settings.get, _INPUT_SETTINGS))


def _prompts(settings: dict[str, Any]) -> dict[Role, str]:
    """A role's own prompt, or else the model's default one."""
    named = settings.get("prompts") or {}
    prompts = {}
    for role, names in _PROMPT_NAMES.items():
        texts = [named[name] for name in (*names, settings.get("default_prompt_name")) if named.get(name)]
        if texts:
            prompts[role] = texts[0]
    return prompts
