"""Structured documents as numbers on disk: each sentence's words, neighbours, titles and place."""

import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from sentlm.data.corpora.corpus_copies import plain_units
from sentlm.data.corpora.corpus_sample import lowest
from sentlm.data.corpora.structured import StructuredDocument
from sentlm.data.sentences import split_sentences
from sentlm.errors import InputError

UNKNOWN = 0
"""The number of every word outside the vocabulary, and of WikiText's own `<unk>`."""
TEXTS = ("sentence", "previous", "next", "section_title", "document_title")
"""Columns that hold the number of a text. Text 0 is empty: a first sentence's `previous`, or an absent title."""
PLACES = ("level", "sentence_position", "paragraph_position")
ROW = np.dtype([(name, np.int32) for name in (*TEXTS, *PLACES)])

_WORD = re.compile(r"<unk>|\w+|[^\w\s]")
_CHUNK = 1 << 20


def words_of(text: str) -> list[str]:
    """Lower-cased words and single marks, so that tokenised and plain text give the same."""
    return _WORD.findall(text.lower())


class _IndexWriter:
    def __init__(self, words: IO[bytes], rows: IO[bytes]) -> None:
        self._words, self._rows, self.rows_written = words, rows, 0
        self.numbers: dict[str, int] = defaultdict(lambda: len(self.numbers), {"<unk>": UNKNOWN})
        self.text_ends = array("q", [0, 0])
        self.spans = {"documents": array("q"), "paragraphs": array("q")}
        """Four numbers for each: the row and the word at which it starts, and those at which it has ended."""

    def _text(self, text: str) -> int:
        """Write a text's words. Returns its number."""
        words = array("i", map(self.numbers.__getitem__, words_of(text)))
        if not words:
            return 0
        self._words.write(words)
        self.text_ends.append(self.text_ends[-1] + len(words))
        return len(self.text_ends) - 2

    def add(self, document: StructuredDocument) -> None:
        rows: list[tuple[int, ...]] = []

        def mark(unit: str) -> None:
            self.spans[unit].extend((self.rows_written + len(rows), self.text_ends[-1]))

        mark("documents")
        title, paragraphs = self._text(document.title), 0
        for section in document.sections:
            heading = self._text(section.title)
            for paragraph in section.paragraphs:
                mark("paragraphs")
                sentences = (split_sentences(paragraph) or [paragraph]) if isinstance(paragraph, str) else paragraph
                for position, sentence in enumerate(sentences):
                    rows.append((self._text(sentence), 0, 0, heading, title, section.level, position, paragraphs))
                mark("paragraphs")
                paragraphs += 1
        mark("documents")
        table = np.array(rows, ROW)
        table["previous"][1:], table["next"][:-1] = table["sentence"][:-1], table["sentence"][1:]
        self._rows.write(table.tobytes())
        self.rows_written += len(rows)


def write_index(
    documents: Iterable[StructuredDocument],
    folder: Path,
    *,
    held_out: int,
    unit: str,
    vocabulary: int,
    seed: int,
    without_copies: bool = True,
) -> dict[str, int]:
    """Index the documents, hold out some `documents` or `paragraphs`, and keep the commonest words of the rest.

    With `without_copies`, the copies of what is held out are in neither train nor dev.
    """
    texts = array("q")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "words.bin").open("wb") as word_file, (folder / "rows.bin").open("wb") as row_file:
        writer = _IndexWriter(word_file, row_file)
        for document in documents:
            writer.add(document)
            if without_copies:
                texts.extend(map(hash, plain_units(document, unit)))
    spans = {name: np.array(bounds).reshape(-1, 4) for name, bounds in writer.spans.items()}
    if len(spans[unit]) <= held_out:
        raise InputError(
            f"there are {len(spans[unit]):,} {unit}, and {held_out:,} are to be held out. Lower `held_out`."
        )
    np.save(folder / "text_ends.npy", np.array(writer.text_ends))

    words = np.memmap(folder / "words.bin", np.int32, mode="r+")
    chunks = [words[start : start + _CHUNK] for start in range(0, len(words), _CHUNK)]
    counts = np.zeros(len(writer.numbers), np.int64)
    for chunk in chunks:
        np.add.at(counts, chunk, 1)
    chosen = lowest(range(len(spans[unit])), held_out, seed)
    hashes = np.asarray(texts)
    untrained = np.flatnonzero(np.isin(hashes, hashes[chosen])) if without_copies else chosen
    is_held_out, is_train = np.zeros(writer.rows_written, bool), np.ones(writer.rows_written, bool)
    for first_row, _, end_row, _ in spans[unit][chosen]:
        is_held_out[first_row:end_row] = True
    for first_row, first_word, end_row, end_word in spans[unit][untrained]:
        is_train[first_row:end_row] = False
        np.subtract.at(counts, words[first_word:end_word], 1)
    if not is_train.any():
        raise InputError(f"all other {unit} are copies of those that are held out. Lower `held_out`, or add {unit}.")
    np.save(folder / "held_out.npy", is_held_out)
    if len(untrained) > len(chosen):
        np.save(folder / "train.npy", is_train)

    counts[UNKNOWN] = 0
    kept = np.argsort(-counts, kind="stable")[: min(vocabulary, int(np.count_nonzero(counts)))]
    renumbered = np.full(len(counts), UNKNOWN, np.int32)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    for chunk in chunks:
        chunk[:] = renumbered[chunk]
    words.flush()
    spelt = list(writer.numbers)
    (folder / "vocabulary.json").write_text(json.dumps(["<unk>", *(spelt[number] for number in kept)]))
    train, dev = int(is_train.sum()), int(is_held_out.sum())
    return {"documents": len(spans["documents"]), "train": train, "dev": dev, "vocabulary": len(kept)}


class StructureIndex:
    """What `write_index` wrote, mapped into memory."""

    def __init__(self, folder: Path) -> None:
        self.vocabulary: list[str] = json.loads((folder / "vocabulary.json").read_text())
        self.rows = np.memmap(folder / "rows.bin", ROW, mode="r")
        held_out = np.load(folder / "held_out.npy")
        train = np.load(folder / "train.npy") if (folder / "train.npy").exists() else ~held_out
        self.train, self.dev = np.flatnonzero(train), np.flatnonzero(held_out)
        self._words = np.memmap(folder / "words.bin", np.int32, mode="r").view(np.ndarray)
        self._ends = np.load(folder / "text_ends.npy", mmap_mode="r").view(np.ndarray)

    def words(self, texts: Sequence[int] | np.ndarray, limit: int) -> list[np.ndarray]:
        """The numbers of each text's first words."""
        return [self._words[self._ends[text] : self._ends[text + 1]][:limit] for text in texts]
