"""The encoders that sentlm knows by name, and the forms that an entry under `encoders:` can take."""

import posixpath
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from sentlm.encoders.shape import Role
from sentlm.errors import InputError, unknown

_SIMCSE = "princeton-nlp/sup-simcse-bert-base-uncased"
BUILT_IN: dict[str, dict[str, Any]] = {
    "bert": {"model": "google-bert/bert-base-uncased"},
    "bert_large": {"model": "google-bert/bert-large-uncased"},
    "scibert": {"model": "allenai/scibert_scivocab_uncased"},
    "simcse": {"model": _SIMCSE},
    "sbert": {"model": "sentence-transformers/all-mpnet-base-v2"},
    "sbert_nli": {"model": "sentence-transformers/bert-base-nli-mean-tokens"},
    # Its vocabulary is cased, but it was fine-tuned on lower-cased text.
    "scibert_nli": {"model": "gsarti/scibert-nli", "lowercase": True},
    "cmlm": {"model": "sentence-transformers/use-cmlm-multilingual"},
    "minilm": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
    **{f"multiberts_{n}": {"model": f"google/multiberts-seed_{n}"} for n in range(5)},
    **{f"multiberts_simcse_{n}": {"stage": "simcse", "params": {"encoder": f"multiberts_{n}"}} for n in range(5)},
}
PUBLISHED_POOLINGS = {_SIMCSE: "cls"}
"""The poolings of built-in models whose authors use another than the mean, and whose files do not say so."""

REVISION = r"\w[\w.-]*(/\w[\w.-]*)*"
_Path = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)


class _Prompted(_Spec):
    prompt: str | None = None
    """Put before every sentence, exactly as it is written."""
    query_prompt: str | None = None
    passage_prompt: str | None = None
    """In retrieval and reranking, these take the place of `prompt`."""

    def prompts(self) -> dict[Role, str]:
        """The prompt of each role that has one, even an empty one."""
        own: dict[Role, str | None] = {"text": None, "query": self.query_prompt, "passage": self.passage_prompt}
        given = {role: self.prompt if prompt is None else prompt for role, prompt in own.items()}
        return {role: prompt for role, prompt in given.items() if prompt is not None}


class ModelSpec(_Prompted):
    """An entry for a Hugging Face model."""

    model: _Path
    """A name on the Hugging Face hub, or a folder."""
    revision: str | None = Field(None, pattern=f"^{REVISION}$")
    """A branch, tag or commit of a hub model."""
    lowercase: bool | None = None
    """Whether to lower-case the text. By default the model's files decide."""
    dtype: Literal["float32", "float16", "bfloat16"] = "float32"
    """The type in which the frozen weights are held, and compute."""
    trust_remote_code: bool = False
    """Whether to run the Python code that comes with the model."""
    ignore_pipeline: bool = False
    """Whether it is read as a bare transformer, without its own pooling, modules and prompts, unless by `native`."""


class StageSpec(_Prompted):
    """An entry for an encoder that a run of the sweep trains."""

    stage: str
    """A stage that trains an encoder."""
    params: dict[str, Any] = {}
    step: int | None = None
    """A checkpoint that the run keeps. By default, its end."""


class OutputSpec(_Prompted):
    """An entry for an encoder that an experiment of the sweep leaves in its output."""

    experiment: str = Field(alias="from")
    folder: _Path | None = None
    """Where it is in the output. By default at the top or, for a built-in stage, in `final`."""
    lowercase: bool | None = None
    ignore_pipeline: bool = False
    """Both are as for a `ModelSpec`."""

    @field_validator("folder")
    @classmethod
    def _inside(cls, folder: str | None) -> str | None:
        if folder and (folder.startswith("/") or ".." in folder.split("/")):
            raise ValueError(f"got {folder!r}; name a folder inside the output, such as best.")
        return folder and posixpath.normpath(folder)


class FunctionSpec(_Prompted):
    """An entry for a Python function that encodes sentences."""

    function: str
    """`module:name` of a callable from a list of sentences to an array with one row for each."""
    params: dict[str, Any] = {}
    """Keyword arguments for it."""
    version: int | str | None = None
    """Change it when the function's results change."""
    takes_role: bool = False
    """Whether it is also given `role`, which is `query`, `passage` or `text`."""

    @field_validator("function")
    @classmethod
    def _importable(cls, target: str) -> str:
        module, _, name = target.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), name)):
            raise ValueError(f"got {target!r}; write it as module:name, such as my_encoders:elmo.")
        return target


class VectorsSpec(_Spec):
    """An entry for vectors that were computed elsewhere."""

    vectors: _Path
    """A .npy file with one row for each sentence of the list."""
    sentences: _Path
    """The list that `sentlm sentences` exported."""


EncoderSpec = ModelSpec | StageSpec | OutputSpec | FunctionSpec | VectorsSpec
_FORMS: dict[str, type[EncoderSpec]] = {
    "model": ModelSpec,
    "stage": StageSpec,
    "from": OutputSpec,
    "function": FunctionSpec,
    "vectors": VectorsSpec,
}


def form_of(entry: Mapping[str, Any]) -> type[EncoderSpec]:
    """The class that validates an entry under `encoders:`, by the key that names its source."""
    kinds = [kind for kind in _FORMS if kind in entry]
    if len(kinds) > 1:
        raise InputError(f"an encoder has one source, and this one has {' and '.join(kinds)}. Keep one.")
    if kinds:
        return _FORMS[kinds[0]]
    for key in entry:
        if not any(key in form.model_fields for form in _FORMS.values()):
            raise unknown("key", key, _FORMS)
    raise InputError(f"say where the encoder comes from, with one of: {', '.join(_FORMS)}.")
