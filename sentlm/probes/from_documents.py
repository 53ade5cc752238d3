"""Builds probing tasks from a user's documents. Each split of a task comes from the same split of the corpus."""

import random
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from sentlm.data.records import SPLITS
from sentlm.errors import InputError
from sentlm.probes import discoeval
from sentlm.probes.tasks import ProbeKind, ProbeRow, ProbeTask, both_orders, sample
from sentlm.text.plain import plain

SentenceLists = Sequence[Sequence[str]]
Corpus = Mapping[str, SentenceLists]
"""Documents, by split."""

_LENGTH_BINS = 6
# Every run builds its task again, so none reads further than this many sentences into a corpus without splits.
_MOST_READ = 120_000


@dataclass(frozen=True)
class CorpusProbe:
    """A probing task that can be built from any documents."""

    kind: ProbeKind
    rows: Callable[[Corpus, Mapping[str, int]], dict[str, list[ProbeRow]]]
    """Each split's rows, from a corpus and the most texts that each split takes."""
    most: tuple[int, int, int]
    """The most texts in train, dev and test, so that no task is larger than the official one."""
    needs: str


def build(name: str, corpus: Corpus) -> ProbeTask:
    """The task `name`, a key of `FROM_CORPUS`. The same corpus always gives the same rows."""
    probe = _PROBES[name]
    splits = probe.rows(corpus, dict(zip(SPLITS, probe.most, strict=True)))
    for split, rows in splits.items():
        if len({row.label for row in rows}) < 2:
            raise InputError(f"{name} needs {probe.needs} in the {split} split. Add documents, or drop the task.")
    return ProbeTask.of(probe.kind, splits)


def divide(texts: Iterable[SentenceLists]) -> Corpus:
    """Splits for a corpus that has none, 80/10/10. The documents of one text, such as an article, stay together."""
    kept, size = [], 0
    for text in texts:
        kept.append(text)
        size += sum(map(len, text))
        if size >= _MOST_READ:
            break
    held_out = sample(range(len(kept)), 2 * max(1, len(kept) // 10), "held out")
    test = sample(held_out, len(held_out) // 2, "test")
    split_of = dict.fromkeys(held_out, "dev") | dict.fromkeys(test, "test")
    documents: dict[str, list[Sequence[str]]] = {split: [] for split in SPLITS}
    for number, text in enumerate(kept):
        documents[split_of.get(number, "train")].extend(text)
    return documents


def without_copies(name: str, corpus: Corpus) -> Corpus:
    """The corpus for the task `name`, with the copies of a text in one split only.

    A document stays in the last split that has it. For a task on single sentences, a sentence stays in the first.
    """
    kept: dict[str, SentenceLists] = {}
    home: dict[str, str] = {}
    if FROM_CORPUS[name].parts > 1:
        for split in reversed(SPLITS):
            kept[split] = [each for each in corpus[split] if home.setdefault(plain(*each), split) == split]
    else:
        for split in SPLITS:
            kept[split] = [
                [sentence for sentence in document if home.setdefault(plain(sentence), split) == split]
                for document in corpus[split]
            ]
    return kept


def _each_split(
    rows: Callable[[SentenceLists, int, str], list[ProbeRow]], corpus: Corpus, most: Mapping[str, int]
) -> dict[str, list[ProbeRow]]:
    return {split: rows(corpus[split], most[split], split) for split in SPLITS}


def _sentence_position(documents: SentenceLists, most: int, seed: str) -> list[ProbeRow]:
    return [
        ProbeRow.of(position, passage[position], *passage[:position], *passage[position + 1 :])
        for _, passage in sample(list(_passages(documents, 5)), most, seed)
        for position in range(5)
    ]


def _binary_order(documents: SentenceLists, most: int, seed: str) -> list[ProbeRow]:
    return [row for _, pair in sample(list(_passages(documents, 2)), most, seed) for row in both_orders(*pair)]


def _coherence(documents: SentenceLists, most: int, seed: str) -> list[ProbeRow]:
    draw = random.Random(f"DC {seed}").random
    rows = []
    for number, passage in sample(list(_passages(documents, 6)), most, seed):
        intruder = _intruder(documents, number, draw)
        if intruder is not None:
            position = 1 + int(draw() * 4)  # never the first or the last, as in DiscoEval
            rows += [ProbeRow.of(0, *passage[:position], intruder, *passage[position + 1 :]), ProbeRow.of(1, *passage)]
    return rows


def _passages(documents: SentenceLists, size: int) -> Iterator[tuple[int, Sequence[str]]]:
    """Every `size` sentences in a row, with their document's number. A repeated sentence has no one true position."""
    for number, document in enumerate(documents):
        for start in range(len(document) - size + 1):
            passage = document[start : start + size]
            if len(set(passage)) == size:
                yield number, passage


def _intruder(documents: SentenceLists, host: int, draw: Callable[[], float]) -> str | None:
    """A sentence that document `host` does not have."""
    for _ in range(100):
        other = documents[int(draw() * len(documents))]
        if not other:
            continue
        sentence = other[int(draw() * len(other))]
        if sentence not in documents[host]:
            return sentence
    return None


def _unseen_sentences(corpus: Corpus) -> dict[str, list[str]]:
    """Each sentence once, in the first split that has it, so that no test sentence was trained on."""
    home: dict[str, str] = {}
    for split in SPLITS:
        for document in corpus[split]:
            for sentence in document:
                home.setdefault(sentence, split)
    return {split: [sentence for sentence, first in home.items() if first == split] for split in SPLITS}


def _sentence_length(corpus: Corpus, most: Mapping[str, int]) -> dict[str, list[ProbeRow]]:
    """The classes are sixths of the training sentences by words, since SentEval's bins end at 28."""
    sentences = {split: sample(unseen, most[split], split) for split, unseen in _unseen_sentences(corpus).items()}
    lengths = sorted(len(sentence.split()) for sentence in sentences["train"]) or [0]
    # The longest length of each class but the last, which is open.
    cuts = {lengths[(len(lengths) * part - 1) // _LENGTH_BINS] for part in range(1, _LENGTH_BINS)}
    tops = sorted(cuts - {lengths[-1]})
    return {
        split: [ProbeRow.of(bisect_left(tops, len(sentence.split())), sentence) for sentence in sentences[split]]
        for split in SPLITS
    }


def _bigram_shift(corpus: Corpus, most: Mapping[str, int]) -> dict[str, list[ProbeRow]]:
    return {split: _half_shifted(unseen, most[split], split) for split, unseen in _unseen_sentences(corpus).items()}


def _half_shifted(sentences: Sequence[str], most: int, seed: str) -> list[ProbeRow]:
    """Half of the sentences get two neighbouring words swapped. Both halves are sentences that could have."""
    draw = random.Random(f"bigram_shift {seed}").random
    usable = sample([words for words in map(str.split, sentences) if _swappable(words)], most, seed)
    inverted = set(sample(range(len(usable)), len(usable) // 2, f"inverted {seed}"))
    rows = []
    for number, words in enumerate(usable):
        if number in inverted:
            positions = _swappable(words)
            position = positions[int(draw() * len(positions))]
            words[position], words[position + 1] = words[position + 1], words[position]
        rows.append(ProbeRow.of("I" if number in inverted else "O", " ".join(words)))
    return rows


def _swappable(words: Sequence[str]) -> list[int]:
    """The first word and words with punctuation stay: a moved capital or full stop would give the answer away."""
    return [
        position
        for position in range(1, len(words) - 1)
        if words[position].isalnum()
        and words[position + 1].isalnum()
        and words[position].lower() != words[position + 1].lower()
    ]


_PROBES = {
    "SP": CorpusProbe(
        replace(discoeval.SP, suite="corpus", block=5),
        partial(_each_split, _sentence_position),
        most=(2_000, 800, 800),
        needs="a document with 5 different sentences in a row",
    ),
    "BSO": CorpusProbe(
        replace(discoeval.BSO, suite="corpus"),
        partial(_each_split, _binary_order),
        most=(10_000, 4_000, 4_000),
        needs="a document with 2 different sentences in a row",
    ),
    "DC": CorpusProbe(
        replace(discoeval.DC, suite="corpus"),
        partial(_each_split, _coherence),
        most=(5_000, 2_000, 2_000),
        needs="a document with 6 different sentences in a row, and another document",
    ),
    "sentence_length": CorpusProbe(
        ProbeKind(suite="corpus", group="sentence_length"),
        _sentence_length,
        most=(100_000, 10_000, 10_000),
        needs="sentences of several lengths that no earlier split has",
    ),
    "bigram_shift": CorpusProbe(
        ProbeKind(suite="corpus", group="bigram_shift", labels=("I", "O"), new_sentences=True),
        _bigram_shift,
        most=(100_000, 10_000, 10_000),
        needs="2 sentences of 3 words or more that no earlier split has",
    ),
}
FROM_CORPUS = {name: probe.kind for name, probe in _PROBES.items()}
