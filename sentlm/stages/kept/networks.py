"""The trained network of each stage, which computes its head's outputs for new examples as the run did."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sentlm.data.records import Example
from sentlm.encoders.encoder import SentenceEncoder
from sentlm.encoders.standardizing import Standardizer
from sentlm.errors import InputError
from sentlm.hardware.devices import choose_device, steady_attention
from sentlm.models.documents import Documents
from sentlm.models.objectives import OBJECTIVES, Objective
from sentlm.models.packing import vector_inputs
from sentlm.models.predictor import Predictor
from sentlm.models.sentence_level import SentenceLevel
from sentlm.probes.classifier import outputs_of
from sentlm.probes.features import combine
from sentlm.runtime import Execution
from sentlm.stages.encoder_choice import encoder_at, view_from
from sentlm.stages.kept.card import Card, EncoderCard
from sentlm.utils.redaction import revealed

_SAME_VECTOR = 0.01
"""How far a function's vector may be from its sample, as a share of that one's length."""


def open_encoder(card: EncoderCard, train: Iterable[str] = ()) -> SentenceEncoder:
    """A frozen encoder. `train` is read only if its vectors are standardised, and the card does not yet say how."""
    assert card.representation is not None
    view = view_from(card.representation)
    try:
        encoder = encoder_at(revealed(card.location), [card.representation], card.native_modules, Execution())
    except ImportError as error:
        raise InputError(f"this model's encoder needs the module {error.name!r}. Install it.") from None
    fitted = None if card.mean is None else Standardizer(np.array(card.mean), np.array(card.scale))
    opened = SentenceEncoder(encoder, view, train, standardizer=fitted)
    if card.sample:
        sentence, expected = card.sample
        [given] = opened.encode([sentence])
        if len(given) != len(expected) or np.linalg.norm(given - expected) > _SAME_VECTOR * np.linalg.norm(expected):
            raise InputError(
                f"{card.location['function']} no longer gives the vectors that this model was trained on. "
                "Put back its code and the files that it reads, or run the sweep again."
            )
    return opened


class Network(ABC):
    """A trained model, from examples to the outputs of its head."""

    reads_sentences: ClassVar[bool] = True
    """Whether it matters to it where a text's sentences end."""
    most_sentences: int | None = None
    """The most that fit in one example, if the network has a limit of its own."""

    def __init__(self, card: Card, weights: Mapping[str, Tensor]) -> None:
        self.card, self.weights, self.device = card, weights, choose_device(Execution())
        task_objective = OBJECTIVES[card.task_type.target.name]
        self.objective: Objective = task_objective(**{"classes": len(card.classes), **card.objective})

    @property
    @abstractmethod
    def truncated(self) -> int:
        """The texts so far that had more tokens than the encoder reads."""

    @abstractmethod
    def outputs(self, chunks: Iterable[Sequence[Example]]) -> Iterator[np.ndarray]:
        """For each chunk, none of which is empty, the outputs [items, outputs]. It may read one chunk ahead."""


class OnVectors(Network):
    """A network that reads a frozen encoder's vectors."""

    def __init__(self, card: Card, weights: Mapping[str, Tensor]) -> None:
        super().__init__(card, weights)
        self.encoder = open_encoder(card.encoder)

    @property
    def truncated(self) -> int:
        return self.encoder.truncated

    def outputs(self, chunks: Iterable[Sequence[Example]]) -> Iterator[np.ndarray]:
        waiting: list[Sequence[Example]] = []

        def texts() -> Iterator[list[str]]:
            for examples in chunks:
                waiting.append(examples)
                yield self._texts(examples)

        for vectors in self.encoder.encode_each(texts()):
            with torch.inference_mode():
                outputs = self._of_vectors(waiting.pop(0), vectors)
            yield outputs

    @abstractmethod
    def _texts(self, examples: Sequence[Example]) -> list[str]:
        """What is embedded."""

    @abstractmethod
    def _of_vectors(self, examples: Sequence[Example], vectors: np.ndarray) -> np.ndarray:
        """The outputs, given the vectors of `_texts`."""


class ProbeNetwork(OnVectors):
    """One or two layers on the vector of a whole text, or on those of a pair."""

    reads_sentences = False

    def __init__(self, card: Card, weights: Mapping[str, Tensor]) -> None:
        super().__init__(card, weights)
        self.layers = [weights[str(index)].to(self.device) for index in range(len(weights))]

    def _texts(self, examples: Sequence[Example]) -> list[str]:
        items = self.card.task_type.items
        return [text for example in examples for item in items(example) for text in item]

    def _of_vectors(self, examples: Sequence[Example], vectors: np.ndarray) -> np.ndarray:
        parts = [vectors[0::2], vectors[1::2]] if self.card.task_type.pair else [vectors]
        features = torch.from_numpy(combine(self.card.network["features"], parts))
        return outputs_of(self.layers, features.to(self.device)).cpu().numpy()


class SentenceNetwork(OnVectors):
    """The transformer of `sentence_model`, on a vector for each sentence."""

    def __init__(self, card: Card, weights: Mapping[str, Tensor]) -> None:
        super().__init__(card, weights)
        task_type, width = card.task_type, weights["head.weight"].shape[1]
        adapter = weights.get("body.adapter.weight")
        if not task_type.shuffled:  # it has a position for each sentence of the dataset's longest document
            self.most_sentences = len(weights["body.positions.weight"]) - (not task_type.per_sentence)
        with torch.random.fork_rng(devices=[]):
            body = SentenceLevel(
                card.task,
                vector_width=width if adapter is None else adapter.shape[1],
                longest=self.most_sentences or 0,
                width=width,
                always_adapt=adapter is not None,
                **card.network,
            )
            self._model = Predictor(body, width, self.objective)
        self._model.load_state_dict(weights)
        self._model.to(self.device).eval()

    def _texts(self, examples: Sequence[Example]) -> list[str]:
        return [sentence for example in examples for sentence in example.sentences]

    def _of_vectors(self, examples: Sequence[Example], vectors: np.ndarray) -> np.ndarray:
        documents = Documents.unlabelled(self.card.task, examples)
        batches = _batches(documents.lengths, most=1024)
        return _in_batches(self._model, documents, batches, lambda some: vector_inputs(vectors, some), self.device)


class TokenNetwork(Network):
    """The fine-tuned encoder of `token_model`. In a saved folder its own files hold all the weights but the head's."""

    def __init__(self, card: Card, weights: Mapping[str, Tensor]) -> None:
        from sentlm.encoders.loading import load_tokenizer
        from sentlm.models.token_level import TokenLevel

        super().__init__(card, weights)
        folder, options = Path(card.encoder.location["folder"]), dict(card.network)
        self.max_length: int = options.pop("max_length")
        self.tokenizer = load_tokenizer(folder, lowercase=card.encoder.location.get("lowercase"))
        self.body = TokenLevel(folder, **options)
        with torch.random.fork_rng(devices=[]):
            self._model = Predictor(self.body, self.body.width, self.objective)
        if any(name.startswith("body.") for name in weights):
            self._model.load_state_dict(weights)
        else:
            self._model.head.load_state_dict({name: weights[f"head.{name}"] for name in ("weight", "bias")})
        self._model.to(self.device).eval()
        # Each sentence needs a token, and its [SEP] if it gets a prediction.
        self.most_sentences = (self.max_length - 1) // 2 if card.task_type.per_sentence else self.max_length - 3
        self._truncated = 0

    @property
    def truncated(self) -> int:
        return self._truncated

    def outputs(self, chunks: Iterable[Sequence[Example]]) -> Iterator[np.ndarray]:
        from sentlm.models.token_level import Tokens

        for examples in chunks:
            documents = Documents.unlabelled(self.card.task, examples)
            sentences = [sentence for example in examples for sentence in example.sentences]
            tokens = Tokens(self.tokenizer, sentences, self.max_length)
            self._truncated += tokens.count_shortened([documents])
            sizes = np.minimum(tokens.sizes(documents), self.max_length)
            batches = _batches(sizes, most=1024 if self.device.type == "cpu" else 16384)
            with torch.inference_mode():
                outputs = _in_batches(self._model, documents, batches, tokens.inputs, self.device)
            yield outputs


def _batches(sizes: np.ndarray, most: int) -> list[np.ndarray]:
    """The indexes of documents of like size, so many that with their padding they come to about `most`."""
    order = np.argsort(-sizes, kind="stable")
    batches, start = [], 0
    while start < len(order):
        batches.append(order[start : start + max(1, most // sizes[order[start]])])
        start += len(batches[-1])
    return batches


def _in_batches(
    model: Predictor,
    documents: Documents,
    batches: Sequence[np.ndarray],
    inputs: Callable[[Documents], dict[str, Any]],
    device: torch.device,
) -> np.ndarray:
    """A model's outputs in the order of the items, whose `labels` are their numbers."""
    outputs = np.empty((len(documents.labels), model.objective.outputs), np.float32)
    with steady_attention(device):
        for indexes in batches:
            some = documents.take(indexes)
            given = {name: each.to(device) if torch.is_tensor(each) else each for name, each in inputs(some).items()}
            outputs[some.labels] = model(**given).cpu().numpy()
    return outputs


NETWORKS: dict[str, type[Network]] = {
    "probe": ProbeNetwork,
    "sentence_model": SentenceNetwork,
    "token_model": TokenNetwork,
}
"""By the name of the stage."""
