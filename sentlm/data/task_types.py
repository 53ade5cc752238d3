"""The types of downstream task: all that planning and the readers know of them. It imports neither torch nor numpy.

A task type joins two things. Its class is the form of an example: sentences to order, sentences with a label each, a
text, or a pair of texts. Its `Target` is what a label is. Other modules ask only about the form and the target's
`cell`. A target's loss and scores are its `Objective`, in `sentlm/models/objectives.py`.
"""

import difflib
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Literal

from sentlm.data.records import Dataset, Document, Example, Label, Splits
from sentlm.data.sentences import EOS, document_sentences, split_sentences
from sentlm.text import fault, number, tidy
from sentlm.utils.wording import some

MAX_CLASSES = 1000
_NLI = ("entailment", "neutral", "contradiction")


class Target:
    """What a model predicts: how its labels are checked, stored and summarised, and what its metrics are called."""

    name: ClassVar[str]
    """The key of its objective in `OBJECTIVES`."""
    validation_metric: ClassVar[str]
    """What the best epoch is chosen by. Higher is better."""
    test_metrics: ClassVar[tuple[str, ...]]
    """The main one comes first."""
    baselines: ClassVar[Mapping[str, str]] = {}
    """Metrics that say what guessing would score, each with its name in a table's note."""
    cell: ClassVar[Literal["class", "number", "set"]] = "class"
    """What a file holds for each item: the name of a class, a number, or the names of any number of classes."""
    probe_evaluation: ClassVar[Literal["split", "objective"] | None] = "objective"
    """How `probe` learns the labels: by SentEval's classifier, by the target's own objective, or not at all."""
    unlabelled: ClassVar[tuple[str, ...]] = ("-",)
    """What a file has in place of the label of a text or a pair that has none."""

    def normalized(self, splits: Splits) -> Splits:
        """The documents, with their labels rewritten where that takes a view of the whole dataset."""
        return splits

    def classes(self, splits: Splits, training: Sequence[Document]) -> tuple[str, ...]:
        """The names of the classes, if it has any. Raises `InputError` for labels that do not fit `training`."""
        return ()

    def encode(self, document: Document, class_ids: Mapping[str, int]) -> tuple[Label, ...]:
        """A document's labels, as an `Example` holds them. Raises `InputError` for one that is not of this kind."""
        return ()

    def label_text(self, label: Label, classes: Sequence[str]) -> str:
        """An example's label, as a probe's row holds it."""
        return json.dumps(label)

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        """What `sentlm data` says of the labels. Every dataset has these keys, and a target may add its own."""
        return {"classes": [], "rare_classes": [], "class_counts": {}}


class Order(Target):
    """The true position of each sentence. It needs no labels, since an example holds its sentences in order."""

    name = "order"
    validation_metric = "dev_accuracy"
    test_metrics = ("test_accuracy", "test_tau", "test_perfect_match")
    baselines: ClassVar[Mapping[str, str]] = {"random_accuracy": "Chance"}
    probe_evaluation = None


class Classes(Target):
    """One of the classes that occur in training. An example holds its index in `Dataset.classes`."""

    name = "classes"
    validation_metric = "dev_accuracy"
    test_metrics = ("test_accuracy", "test_macro_f1")
    baselines: ClassVar[Mapping[str, str]] = {"random_accuracy": "Chance", "majority_accuracy": "Majority"}
    probe_evaluation = "split"

    def classes(self, splits: Splits, training: Sequence[Document]) -> tuple[str, ...]:
        """The labels of the training documents, in an order that does not depend on the files'."""
        seen = _training_labels(splits, training)
        if len(seen) == 1:
            raise fault(
                training[0].path, None, f"every training label is {seen.pop()!r:.60}. A task needs two or more."
            )
        if seen <= set(_NLI):
            return tuple(name for name in _NLI if name in seen)
        return _in_order(seen)

    def encode(self, document: Document, class_ids: Mapping[str, int]) -> tuple[Label, ...]:
        return tuple(class_ids[label] for label in document.labels)

    def label_text(self, label: Label, classes: Sequence[str]) -> str:
        return classes[label]

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        return _class_summary(dataset, lambda example: example.labels)


class NliClasses(Classes):
    """Entailment, neutral and contradiction, however a file writes them, or a two-class task's own classes."""

    unlabelled = ("-", "-1")

    def normalized(self, splits: Splits) -> Splits:
        """Spells out e, n and c, and 0, 1 and 2 unless the numbers may be a two-class task's own."""
        seen = {document.labels[0] for documents in splits.values() for document in documents}
        names = {name[0]: name for name in _NLI} if seen & {"e", "c", *_NLI} else {}
        numbers = {label for label in seen if label.isdigit()}
        if numbers <= {"0", "1", "2"} and ("2" in numbers or numbers != seen):
            names |= {str(index): name for index, name in enumerate(_NLI)}
        return {
            split: [pair._replace(labels=(names.get(pair.labels[0], pair.labels[0]),)) for pair in pairs]
            for split, pairs in splits.items()
        }


class LabelSet(Target):
    """Any number of the classes that occur in training, or none. An example holds one list of their indexes."""

    name = "label_set"
    validation_metric = "dev_micro_f1"
    test_metrics = ("test_micro_f1", "test_macro_f1")
    baselines: ClassVar[Mapping[str, str]] = {"constant_micro_f1": "Micro-F1 of the commonest labels"}
    cell = "set"

    def classes(self, splits: Splits, training: Sequence[Document]) -> tuple[str, ...]:
        seen = _training_labels(splits, training)
        if not seen:
            raise fault(training[0].path, None, "no training example has a label. Check `columns:`.")
        return _in_order(seen)

    def encode(self, document: Document, class_ids: Mapping[str, int]) -> tuple[Label, ...]:
        return (sorted({class_ids[label] for label in document.labels}),)

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        return _class_summary(dataset, lambda example: example.labels[0])


class Score(Target):
    """A number on any scale, such as a rating or a similarity."""

    name = "score"
    validation_metric = "dev_spearman"
    test_metrics = ("test_spearman", "test_pearson", "test_mse")
    baselines: ClassVar[Mapping[str, str]] = {"constant_mse": "MSE of the training mean"}
    cell = "number"

    def classes(self, splits: Splits, training: Sequence[Document]) -> tuple[str, ...]:
        """No classes. Every score is checked here, since a sample of the dataset encodes only some."""
        for documents in splits.values():
            for document in documents:
                self.encode(document, {})
        if len({self.encode(document, {}) for document in training}) == 1:
            cause = f"every training score is {training[0].labels[0]}. A task needs scores that differ."
            raise fault(training[0].path, None, f"{cause} Check `columns:`.")
        return ()

    def encode(self, document: Document, class_ids: Mapping[str, int]) -> tuple[Label, ...]:
        score = number(document.labels[0])
        if score is None:
            cause = f"the score {document.labels[0]!r:.60} is not a number."
            raise fault(document.path, document.line, f"{cause} Mend it or, for classes, use `task: classification`.")
        return (score,)


def _training_labels(splits: Splits, training: Sequence[Document]) -> set[str]:
    """The labels of the training documents. Raises `InputError` if any other document has one besides."""
    seen = {label for document in training for label in document.labels}
    if len(seen) > MAX_CLASSES:
        raise fault(training[0].path, None, f"over {MAX_CLASSES:,} different labels. Check `columns:`.")
    for split, documents in splits.items():
        for document in documents:
            for label in document.labels:
                if label not in seen:
                    cause = f"the {split} label {label!r:.60} never occurs in training."
                    hint = _choices(label, sorted(seen))
                    raise fault(document.path, document.line, f"{cause} {hint} Mend it or remove it.")
    return seen


def _in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sorted, with whole numbers by their value."""
    return tuple(sorted(labels, key=lambda label: (len(label) if label.isdigit() else 0, label)))


def _class_summary(dataset: Dataset, class_ids: Callable[[Example], Iterable[int]]) -> dict[str, Any]:
    """The classes, the rare ones, and the count of each in train. `class_ids` gives those of an example."""
    in_all = Counter(label for split in dataset.splits.values() for example in split for label in class_ids(example))
    in_train = Counter(label for example in dataset.splits["train"] for label in class_ids(example))
    # A class that occurs once, among a hundred labels or more, is usually a misspelling.
    once = [name for class_id, name in enumerate(dataset.classes) if in_all[class_id] == 1]
    return {
        "classes": list(dataset.classes),
        "rare_classes": once if in_all.total() >= 100 else [],
        "class_counts": {name: in_train[class_id] for class_id, name in enumerate(dataset.classes)},
    }


def _choices(label: str, classes: list[str]) -> str:
    near = difflib.get_close_matches(label, classes, n=1, cutoff=0.5)
    valid = f"Valid: {some(classes, 24)}."
    return f"Did you mean {near[0]!r}? {valid}" if near else valid


@dataclass(frozen=True)
class TaskType(ABC):
    """A task: how a file's documents become examples, and what is predicted for them."""

    target: Target
    columns: tuple[tuple[str, ...], ...]
    """The sets of columns that a table may have, in order of preference."""

    labelled: ClassVar[bool] = True
    """Whether the files hold labels."""
    per_sentence: ClassVar[bool] = False
    """Whether each sentence gets a prediction. Otherwise the whole example gets one."""
    shuffled: ClassVar[bool] = False
    """Whether a model sees the sentences in a random order, and without their positions."""
    pair: ClassVar[bool] = False
    """Whether an example is two texts, of which the second is its last sentence."""
    noun: ClassVar[str] = "document"
    """What messages call an example."""
    group_noun: ClassVar[str] = "document"
    """What they call a `split_group`."""

    def checked(self, document: Document, counts: Counter[str]) -> Document | None:
        """The document, or None if a rule leaves it out, which `counts` then notes. Raises `InputError` if broken."""
        has_labels = bool(document.labels) or self.target.cell == "set"
        if not (document.texts and has_labels and all(document.texts) and all(document.labels)):
            raise fault(
                document.path, document.line, "a sentence or a label is empty. Fill it in, or remove the example."
            )
        if not self.per_sentence and len(document.labels) == 1 and document.labels[0] in self.target.unlabelled:
            counts["unlabelled"] += 1
            return None
        return document

    def nothing_left(self, split: str) -> str:
        """The message for a split whose documents were all left out."""
        cause = f"no {self.noun} has a label, from here on. Check the file and `layout:`."
        return f"{cause} If the test labels are secret, name another file with `test:`." if split == "test" else cause

    def content(self, document: Document) -> tuple[str, ...]:
        """The texts by which a document is drawn for a sample."""
        return document.texts

    def split_group(self, document: Document) -> tuple[str, ...]:
        """What documents share that must be drawn into the same split."""
        return self.content(document)

    @abstractmethod
    def examples(
        self, document: Document, labels: tuple[Label, ...], max_sentences: int, counts: Counter[str]
    ) -> Iterator[Example]:
        """The examples that a document makes, given its encoded labels. `counts` notes if it is too long."""

    def items(self, example: Example) -> list[tuple[str, ...]]:
        """For each prediction that is made for an example, the text or the pair of texts that it is about."""
        return [(sentence,) for sentence in example.sentences]

    def running_text(self, example: Example) -> tuple[str, ...]:
        """The sentences of an example that follow each other in one text."""
        return example.sentences

    def test_groups(self, examples: Sequence[Example]) -> list[str] | None:
        """Each example's text or premise, since those that share it are not independent. None if all differ."""
        shared = [" ".join(self.running_text(example)) for example in examples]
        return shared if len(set(shared)) < len(shared) else None


class OrderingTask(TaskType):
    """A document's sentences, to be put in order."""

    labelled = False
    per_sentence = True
    shuffled = True

    def checked(self, document: Document, counts: Counter[str]) -> Document | None:
        texts = _without_unused_columns(document, at_least=0).texts
        counts["empty_sentences"] += texts.count("")
        sentences = tuple(filter(None, texts))
        if len(sentences) < 2:
            counts["one_sentence"] += 1
            return None
        return document._replace(texts=sentences)

    def nothing_left(self, split: str) -> str:
        return "no document has two sentences, from here on. Check the file and `layout:`."

    def examples(
        self, document: Document, labels: tuple[Label, ...], max_sentences: int, counts: Counter[str]
    ) -> Iterator[Example]:
        counts["shortened"] += len(document.texts) > max_sentences
        yield Example(document.texts[:max_sentences], labels)


class SentenceTask(TaskType):
    """A document with a label for each sentence."""

    per_sentence = True

    def checked(self, document: Document, counts: Counter[str]) -> Document | None:
        document = _without_unused_columns(document, at_least=len(document.labels))
        if len(document.texts) != len(document.labels):
            cause = f"{len(document.texts)} sentences but {len(document.labels)} labels."
            raise fault(document.path, document.line, f"{cause} Give each sentence one label.")
        return super().checked(document, counts)

    def examples(
        self, document: Document, labels: tuple[Label, ...], max_sentences: int, counts: Counter[str]
    ) -> Iterator[Example]:
        counts["divided"] += len(document.texts) > max_sentences
        for start in range(0, len(document.texts), max_sentences):
            part = slice(start, start + max_sentences)
            yield Example(document.texts[part], labels[part])


class TextTask(TaskType):
    """A text of one or more sentences, with one prediction for the whole."""

    def checked(self, document: Document, counts: Counter[str]) -> Document | None:
        return super().checked(_without_unused_columns(document, at_least=1), counts)

    def content(self, document: Document) -> tuple[str, ...]:
        """The whole text, which is the same whether or not the file marks its sentences."""
        return (tidy(EOS.sub(" ", " ".join(document.texts))),)

    def examples(
        self, document: Document, labels: tuple[Label, ...], max_sentences: int, counts: Counter[str]
    ) -> Iterator[Example]:
        sentences = document.texts
        if document.whole:
            parts = map(tidy, document_sentences(document.path, document.line, document.texts[0]))
            sentences = tuple(filter(None, parts)) or sentences
        counts["shortened"] += len(sentences) > max_sentences
        yield Example(sentences[:max_sentences], labels)

    def items(self, example: Example) -> list[tuple[str, ...]]:
        return [(" ".join(example.sentences),)]


class PairTask(TaskType):
    """A premise and a hypothesis, with one label. The premise is cut into sentences, and the hypothesis is one."""

    pair = True
    noun = "pair"
    group_noun = "premise"

    def split_group(self, document: Document) -> tuple[str, ...]:
        return document.texts[:1]

    def examples(
        self, document: Document, labels: tuple[Label, ...], max_sentences: int, counts: Counter[str]
    ) -> Iterator[Example]:
        premise, hypothesis = document.texts
        sentences = _premise_sentences(premise)
        counts["shortened"] += len(sentences) >= max_sentences
        yield Example((*sentences[: max_sentences - 1], hypothesis), labels)

    def items(self, example: Example) -> list[tuple[str, ...]]:
        return [(" ".join(example.sentences[:-1]), example.sentences[-1])]

    def running_text(self, example: Example) -> tuple[str, ...]:
        return example.sentences[:-1]


@lru_cache(maxsize=1 << 16)
def _premise_sentences(premise: str) -> tuple[str, ...]:
    """Cached, since splitting is slow and many pairs share a premise."""
    return tuple(split_sentences(premise)) or (premise,)


def _without_unused_columns(document: Document, at_least: int) -> Document:
    """The document without the empty texts at its end, which a table has where another row is longer."""
    end = len(document.texts)
    while end > at_least and not document.texts[end - 1]:
        end -= 1
    return document._replace(texts=document.texts[:end])


TASK_TYPES: dict[str, TaskType] = {
    "ordering": OrderingTask(Order(), columns=(("sentences",), ("text", "document"), ("text",))),
    "labelling": SentenceTask(Classes(), columns=(("sentences", "labels"), ("text", "label", "document"))),
    "nli": PairTask(NliClasses(), columns=(("premise", "hypothesis", "label"),)),
    "classification": TextTask(Classes(), columns=(("sentences", "label"), ("text", "label"))),
    "multilabel": TextTask(LabelSet(), columns=(("sentences", "labels"), ("text", "labels"))),
    "regression": TextTask(Score(), columns=(("sentences", "label"), ("text", "label"))),
    "pair_regression": PairTask(Score(), columns=(("premise", "hypothesis", "label"),)),
}
"""By name. A dataset whose `task` is `regression` gets `pair_regression` if its columns are those of a pair."""
