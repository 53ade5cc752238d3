"""From the documents in files to a dataset: checks, the stated rules, seeded splits and samples, encoded labels."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from sentlm.data.datasets.copies import CopyKey, copy_key
from sentlm.data.datasets.discovery import SPLIT_WORDS, UNSPLIT
from sentlm.data.datasets.labels import plain_label, refuse_unlike_classes
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import MAX_CHARACTERS, SPLITS, Dataset, Document, Example, Splits
from sentlm.data.task_types import TaskType
from sentlm.errors import InputError
from sentlm.text import fault, tidy

RULES = {
    "empty_sentences": "empty sentences left out",
    "one_sentence": "documents of fewer than two sentences left out",
    "unlabelled": "examples without a label left out",
    "shortened": "documents cut to `max_sentences`",
    "divided": "documents divided into parts of at most `max_sentences`",
    "train_copies": "training examples left out because dev or test has them",
    "dev_copies": "dev examples left out because test has them",
}

_SURROGATE = re.compile("[\ud800-\udfff]")


def refuse_half_characters(document: Document, texts: Iterable[str]) -> None:
    """Raise `InputError` if any of a document's texts has a lone surrogate, which no tokenizer takes."""
    if any(not text.isascii() and _SURROGATE.search(text) for text in texts):
        cause = "the text holds half of a character (a lone \\ud800 to \\udfff escape). Remove it."
        raise fault(document.path, document.line, cause)


def _checked(document: Document, task: TaskType, counts: Counter[str]) -> Document | None:
    """The document in its plain form, or None if a rule leaves it out."""
    path, line = document.path, document.line
    texts, labels = [tidy(text) for text in document.texts], [plain_label(text) for text in document.labels]
    while labels and not labels[-1]:  # the unused columns of a table
        labels.pop()
    if any(len(text) > MAX_CHARACTERS for text in texts):
        raise fault(path, line, f"a sentence has over {MAX_CHARACTERS:,} characters. Check the layout.")
    refuse_half_characters(document, (*texts, *labels))
    return task.checked(document._replace(texts=tuple(texts), labels=tuple(labels)), counts)


def _split(document: Document, of_file: str, first: Document) -> str:
    """A document's split: its file's, or else what its `split` column says. `first` is the first in its file."""
    if document.split is None:
        return of_file
    if of_file == UNSPLIT:
        if document.split not in SPLIT_WORDS:
            cause = f"the split is {document.split!r:.60}. Write train, dev or test, or set `resplit: true`."
            raise fault(document.path, document.line, cause)
        return SPLIT_WORDS[document.split]
    if SPLIT_WORDS.get(document.split) != SPLIT_WORDS.get(first.split or ""):
        cause = f"this {of_file} file holds rows of several splits. Give the file itself as `path:`."
        raise fault(document.path, document.line, cause)
    return of_file


def seeded_rank(purpose: str, seed: int, texts: Iterable[str]) -> bytes:
    """A sort key for a seeded order that depends on content alone, not on the file's order or Python's version."""
    return hashlib.sha256("\n".join([purpose, str(seed), *texts]).encode()).digest()


def _draw(pool: list[Document], shares: dict[str, float], options: Options) -> Splits:
    """Divide documents among splits. Copies of a document stay together, and so do the pairs of one premise."""
    groups: dict[bytes, list[Document]] = {}
    for document in pool:
        texts = options.task_type.split_group(document)
        groups.setdefault(seeded_rank("split", options.seed, texts), []).append(document)
    if len(groups) < len(shares):
        noun = options.task_type.group_noun
        raise InputError(f"{len(groups)} different {noun}s are too few to make {len(shares)} splits. Add more.")
    waiting = [sorted(groups[rank], key=lambda copy: (copy.texts, copy.labels)) for rank in sorted(groups)]
    drawn: Splits = {split: [] for split in shares}
    held_out = [split for split in reversed(shares) if split != "train"]
    for index, split in enumerate(held_out):
        size = max(1, round(len(pool) * shares[split] / sum(shares.values())))
        while len(drawn[split]) < size and len(waiting) > len(held_out) - index:
            drawn[split] += waiting.pop()
    drawn["train"] = [document for group in waiting for document in group]
    return drawn


def _complete(splits: Splits, options: Options) -> Splits:
    """All three splits: those that are absent are held out of the training documents."""
    pool = splits.get("train", []) + splits.get(UNSPLIT, [])
    shares = dict(zip(SPLITS, options.shares, strict=True))
    shares = {split: share for split, share in shares.items() if split == "train" or split not in splits}
    return splits | (_draw(pool, shares, options) if len(shares) > 1 else {"train": pool})


def sampling_order(documents: list[Document], limit: int | None, options: Options) -> Sequence[int]:
    """The documents' indices, in the order in which a sample takes them."""
    if limit is None or len(documents) <= limit:
        return range(len(documents))
    ranks = [seeded_rank("limit", options.seed, options.task_type.content(document)) for document in documents]
    return sorted(range(len(documents)), key=ranks.__getitem__)


def _examples(
    split: str,
    documents: list[Document],
    held_out: set[CopyKey],
    options: Options,
    classes: tuple[str, ...],
    counts: Counter[str],
) -> list[Example]:
    """A split's examples, from as many documents as its `limit` allows, without the copies of those `held_out`."""
    task, limit = options.task_type, options.limit.get(split)
    class_ids = {name: index for index, name in enumerate(classes)}
    taken: dict[int, list[Example]] = {}
    for index in sampling_order(documents, limit, options):
        labels = task.target.encode(documents[index], class_ids)
        for example in task.examples(documents[index], labels, options.max_sentences, counts):
            if held_out and copy_key(example, task) in held_out:
                counts[f"{split}_copies"] += 1
            else:
                taken.setdefault(index, []).append(example)
        if len(taken) == limit:
            break
    if not taken:
        others = " or ".join(SPLITS[SPLITS.index(split) + 1 :])
        raise InputError(
            f"every {split} example is in {others} too. Check the files, or set `resplit: true` to draw new splits. "
            "To repeat a published result on these very splits, set `as_published: true`."
        )
    return [example for index in sorted(taken) for example in taken[index]]


def _examples_by_split(
    splits: Splits, options: Options, classes: tuple[str, ...], counts: Counter[str]
) -> dict[str, list[Example]]:
    """Each split's examples. Test keeps all of its own, dev those that test lacks, and train those that both lack."""
    examples: dict[str, list[Example]] = {}
    held_out: set[CopyKey] = set()
    for split in reversed(SPLITS):
        examples[split] = _examples(split, splits[split], held_out, options, classes, counts)
        if split != "train" and not options.as_published:
            held_out.update(copy_key(example, options.task_type) for example in examples[split])
    return {split: examples[split] for split in SPLITS}


def checked_splits(by_file_split: Splits, options: Options, counts: Counter[str]) -> tuple[Splits, tuple[str, ...]]:
    """The documents that the rules keep, by the split that the files give them, and the names of the classes."""
    task = options.task_type
    splits: Splits = {}
    for file_split, documents in by_file_split.items():
        checked = (_checked(document, task, counts) for document in documents)
        kept = [document for document in checked if document is not None]
        if not kept:
            raise fault(documents[0].path, documents[0].line, task.nothing_left(file_split))
        firsts = {document.path: document for document in reversed(kept)}
        for document in kept:
            split = UNSPLIT if options.pooled else _split(document, file_split, firsts[document.path])
            splits.setdefault(split, []).append(document)
    if not ("train" in splits or UNSPLIT in splits):
        first = next(iter(splits.values()))[0]
        raise fault(first.path, None, "no row is in the train split. Set `resplit: true` to draw all three anew.")
    splits = task.target.normalized(splits)
    training = [document for split in splits if split in ("train", UNSPLIT) for document in splits[split]]
    if counts["unlabelled"] and any(document.labels == ("+",) for document in training):
        cause = "`-` marks an example without a label, but beside `+` it seems to be a class, which would be left out."
        raise fault(training[0].path, None, f"{cause} Rename the two, for example to positive and negative.")
    refuse_unlike_classes(splits, training, options)
    return splits, task.target.classes(splits, training)


def applied_rules(counts: Counter[str]) -> dict[str, int]:
    """The counts of the rules that applied, in the order of `RULES`."""
    return {rule: counts[rule] for rule in RULES if counts[rule]}


def prepare(by_file_split: Splits, options: Options) -> tuple[Dataset, list[str]]:
    """The dataset that these documents make, and the names of the splits that were drawn by the seed."""
    counts: Counter[str] = Counter()
    splits, classes = checked_splits(by_file_split, options, counts)
    drawn = [split for split in SPLITS if split not in splits]
    examples = _examples_by_split(_complete(splits, options), options, classes, counts)
    return Dataset(options.task, examples, classes, applied_rules(counts)), drawn
