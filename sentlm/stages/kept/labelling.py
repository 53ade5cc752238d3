"""Labels a stream of new documents with a network, after preparing each as its dataset's were."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from sentlm.data.datasets.prepare import refuse_half_characters
from sentlm.data.records import MAX_CHARACTERS, Document, Example
from sentlm.data.sentences import document_sentences
from sentlm.encoders.encoder import CHUNK
from sentlm.errors import InputError
from sentlm.models.documents import Documents
from sentlm.predictions import sigmoid
from sentlm.stages.kept.networks import Network
from sentlm.text import fault, tidy
from sentlm.utils.heap import keeping_freed_memory

T = TypeVar("T")
_MAY_END_A_SENTENCE = re.compile(r"[.?!)]")
_FILLER = Example(("A sentence.", "Another."))
"""Stands in a chunk whose documents are all empty."""


@dataclass
class Labelled(Generic[T]):
    """Some documents, and the predictions for their items in turn. An item is a sentence or a whole document."""

    documents: list[tuple[T, Document]] = field(default_factory=list)
    """Each after what the caller gave with it."""
    examples: list[list[Example]] = field(default_factory=list)
    """Those of each document: none if it has no text, and several if it was divided."""
    predicted: list[object] = field(default_factory=list)
    """A class's name, a list of names, a score, or a sentence's position from 0."""
    probabilities: np.ndarray | None = None
    """[items, classes], if the task has classes."""


class Labeller:
    """Labels documents with one network, and counts those that were `empty` or `shortened`."""

    def __init__(self, network: Network) -> None:
        self._network, self._card, self._task = network, network.card, network.card.task_type
        self._most = min(self._card.max_sentences, network.most_sentences or self._card.max_sentences)
        self._as_one_text = not (network.reads_sentences or self._task.per_sentence)
        self.counts: Counter[str] = Counter()

    def label(self, documents: Iterable[tuple[T, Document]]) -> Iterator[Labelled[T]]:
        """The predictions for these documents, in order. At most three chunks of them are in memory at once."""
        waiting: list[tuple[Labelled[T], list[Example]]] = []

        def chunks() -> Iterator[list[Example]]:
            for chunk in self._chunks(documents):
                examples = [example for own in chunk.examples for example in own] or [_FILLER]
                waiting.append((chunk, examples))
                yield examples

        with keeping_freed_memory():
            for outputs in self._network.outputs(chunks()):
                chunk, examples = waiting.pop(0)
                self._decode(chunk, examples, outputs)
                yield chunk

    def _chunks(self, documents: Iterable[tuple[T, Document]]) -> Iterator[Labelled[T]]:
        chunk: Labelled[T] = Labelled()
        size = 0
        for given in documents:
            examples = self._examples(given[1])
            chunk.documents.append(given)
            chunk.examples.append(examples)
            size += len(examples[0].sentences) * len(examples) if examples else 1
            if size >= CHUNK // 2:
                yield chunk
                chunk, size = Labelled(), 0
        if chunk.documents:
            yield chunk

    def _examples(self, document: Document) -> list[Example]:
        task, texts = self._task, tuple(filter(None, map(tidy, document.texts)))
        if len(texts) < 1 + task.pair:
            self.counts["empty"] += 1
            return []
        refuse_half_characters(document, texts)
        if self._as_one_text and (document.whole or task.pair) and self._is_surely_read_whole(texts[0]):
            return [Example(texts)]
        if task.per_sentence and document.whole:
            texts = tuple(filter(None, map(tidy, document_sentences(document.path, document.line, texts[0])))) or texts
        if task.shuffled:  # every sentence needs its place, so none is cut off
            if len(texts) > (self._network.most_sentences or len(texts)):
                cause = (
                    f"this document has {len(texts)} sentences, and the model orders {self._network.most_sentences}."
                )
                raise fault(document.path, document.line, f"{cause} Divide it.")
            return [Example(texts)]
        limit = self._most if task.per_sentence else self._card.max_sentences
        examples = task.examples(document._replace(texts=texts), (), limit, self.counts)
        return list(map(self._fitted, examples))

    def _is_surely_read_whole(self, text: str) -> bool:
        """Whether splitting the text into sentences and joining them would give it back. Splitting is slow."""
        most = self._card.max_sentences - 2
        if "<" in text or len(text) > MAX_CHARACTERS:  # it may have <br> or <eos>
            return False
        return text.count(" ") < most or len(_MAY_END_A_SENTENCE.findall(text)) < most

    def _fitted(self, example: Example) -> Example:
        """The example, with any sentences for which the network has no position joined to the last that has one."""
        sentences = example.sentences
        if len(sentences) <= self._most:
            return example
        end = len(sentences) - self._task.pair
        last = self._most - 1 - self._task.pair
        return Example((*sentences[:last], " ".join(sentences[last:end]), *sentences[end:]))

    def _decode(self, chunk: Labelled[T], examples: list[Example], outputs: np.ndarray) -> None:
        if not np.isfinite(outputs).all():
            raise InputError("the model's outputs are not finite. Its weights may be damaged: train or save it again.")
        objective, classes = self._network.objective, np.array(self._card.classes, dtype=object)
        decoded = objective.decode(outputs, Documents.unlabelled(self._card.task, examples))
        if self._task.target.cell == "set":
            chunk.predicted = [classes[flags].tolist() for flags in decoded]
        else:
            chunk.predicted = (classes[decoded] if len(classes) else decoded).tolist()
        if (log_odds := objective.log_odds(outputs)) is not None:
            chunk.probabilities = sigmoid(log_odds)
