"""From the documents in files to a dataset: checks, the stated rules, seeded splits and samples, class numbers."""

import difflib
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from sentlm.data.datasets.columns import EOS, document_sentences
from sentlm.data.datasets.description import likeness
from sentlm.data.datasets.discovery import SPLIT_WORDS, UNSPLIT
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import MAX_CHARACTERS, SPLITS, Dataset, Document, Example
from sentlm.data.sentences import split_sentences
from sentlm.data.task_types import TaskType
from sentlm.errors import InputError
from sentlm.text import fault, tidy
from sentlm.utils.wording import some

RULES = {
    "empty_sentences": "empty sentences left out",
    "one_sentence": "documents of fewer than two sentences left out",
    "unlabelled": "examples without a label left out",
    "shortened": "documents cut to `max_sentences`",
    "divided": "documents divided into parts of at most `max_sentences`",
    "seen": "dev and test examples left out because training has them",
}
MAX_CLASSES = 1000

_NLI = ("entailment", "neutral", "contradiction")
_SURROGATE = re.compile("[\ud800-\udfff]")

Splits = dict[str, list[Document]]


@lru_cache(maxsize=4096)
def _label(raw: str) -> str:
    """One spelling for a label, whatever its case, spaces or final full stop, and for `1`, `1.0` and `1e0`."""
    label = tidy(unicodedata.normalize("NFKC", raw)).casefold()
    if re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?(e[-+]?\d\d?)?", label) and float(label).is_integer():
        return str(int(float(label)))
    return label.removesuffix(".") if label[:1].isalpha() else label


def _checked(document: Document, task: TaskType, counts: Counter[str]) -> Document | None:
    """The document in its plain form, or None if a rule leaves it out."""
    path, line = document.path, document.line
    texts, labels = [tidy(text) for text in document.texts], [_label(text) for text in document.labels]
    while labels and not labels[-1]:  # the unused columns of a table
        labels.pop()
    while not task.pair and len(texts) > len(labels) and not texts[-1]:
        texts.pop()
    if any(len(text) > MAX_CHARACTERS for text in texts):
        raise fault(path, line, f"a sentence has over {MAX_CHARACTERS:,} characters. Check the layout.")
    if any(not text.isascii() and _SURROGATE.search(text) for text in (*texts, *labels)):
        raise fault(path, line, "the text holds half of a character (a lone \\ud800 to \\udfff escape). Remove it.")
    if task.target == "order":
        counts["empty_sentences"] += texts.count("")
        texts = [text for text in texts if text]
        if len(texts) < 2:
            counts["one_sentence"] += 1
            return None
    elif task.target == "sentence" and len(texts) != len(labels):
        raise fault(path, line, f"{len(texts)} sentences but {len(labels)} labels. Give each sentence one label.")
    elif not (texts and labels and all(texts) and all(labels)):
        raise fault(path, line, "a sentence or a label is empty. Fill it in, or remove the example.")
    elif task.target == "document" and (labels[0] == "-" or (task.pair and labels[0] == "-1")):
        counts["unlabelled"] += 1
        return None
    return document._replace(texts=tuple(texts), labels=tuple(labels))


def _split(document: Document, of_file: str, first: Document) -> str:
    """A document's split: its file's, or else what its `split` column says."""
    if document.split is None:
        return of_file
    if of_file == UNSPLIT:
        if document.split not in SPLIT_WORDS:
            cause = f"the split is {document.split!r:.60}. Write train, dev or test, or set `resplit: true`."
            raise fault(document.path, document.line, cause)
        return SPLIT_WORDS[document.split]
    if document.path == first.path and SPLIT_WORDS.get(document.split) != SPLIT_WORDS.get(first.split or ""):
        cause = f"this {of_file} file holds rows of several splits. Give the file itself as `path:`."
        raise fault(document.path, document.line, cause)
    return of_file


def _named_nli_labels(splits: Splits) -> Splits:
    """Spells out e, n and c, and 0, 1 and 2 unless the numbers may be a two-class task's own."""
    seen = {document.labels[0] for documents in splits.values() for document in documents}
    names = {name[0]: name for name in _NLI} if seen & {"e", "c", *_NLI} else {}
    numbers = {label for label in seen if label.isdigit()}
    if numbers <= {"0", "1", "2"} and ("2" in numbers or numbers != seen):
        names |= {str(number): name for number, name in enumerate(_NLI)}
    return {
        split: [
            document._replace(labels=(names.get(document.labels[0], document.labels[0]),)) for document in documents
        ]
        for split, documents in splits.items()
    }


def _choices(label: str, classes: list[str]) -> str:
    near = difflib.get_close_matches(label, classes, n=1, cutoff=0.5)
    valid = f"Valid: {some(classes, 24)}."
    return f"Did you mean {near[0]!r}? {valid}" if near else valid


def _classes(splits: Splits) -> tuple[str, ...]:
    """The labels that training can see, in an order that does not depend on the files'."""
    pools = [documents for split, documents in splits.items() if split in ("train", UNSPLIT)]
    seen = {label for documents in pools for document in documents for label in document.labels}
    if len(seen) > MAX_CLASSES:
        raise fault(pools[0][0].path, None, f"over {MAX_CLASSES:,} different labels. Check `columns:`.")
    for split, documents in splits.items():
        for document in documents:
            for label in document.labels:
                if label not in seen:
                    hint = _choices(label, sorted(seen))
                    cause = f"the {split} label {label!r:.60} never occurs in training. {hint} Mend it or remove it."
                    raise fault(document.path, document.line, cause)
    if len(seen) == 1:
        raise fault(pools[0][0].path, None, f"every training label is {seen.pop()!r:.60}. A task needs two or more.")
    if seen <= set(_NLI):
        return tuple(name for name in _NLI if name in seen)
    return tuple(sorted(seen, key=lambda label: (len(label) if label.isdigit() else 0, label)))


def _rank(purpose: str, seed: int, texts: Iterable[str]) -> bytes:
    """A sort key for a seeded order that depends on content alone, not on the file's order or Python's version."""
    return hashlib.sha256("\n".join([purpose, str(seed), *texts]).encode()).digest()


def _content(document: Document, options: Options) -> tuple[str, ...]:
    """What a document is drawn by. For classification, it is the same whether or not the file marks sentences."""
    task = options.task_type
    if task.target == "document" and not task.pair:
        return (tidy(EOS.sub(" ", " ".join(document.texts))),)
    return document.texts


def _draw(pool: list[Document], shares: dict[str, float], options: Options) -> Splits:
    """Divide documents among splits. Copies of a document stay together, and so do the pairs of one premise."""
    groups: dict[bytes, list[Document]] = {}
    for document in pool:
        texts = document.texts[:1] if options.task_type.pair else _content(document, options)
        groups.setdefault(_rank("split", options.seed, texts), []).append(document)
    if len(groups) < len(shares):
        noun = "premises" if options.task_type.pair else "documents"
        raise InputError(f"{len(groups)} different {noun} are too few to make {len(shares)} splits. Add more.")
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


def _sample(documents: list[Document], limit: int | None, options: Options) -> list[Document]:
    if limit is None or len(documents) <= limit:
        return documents
    ranks = [_rank("limit", options.seed, _content(document, options)) for document in documents]
    ranked = sorted(range(len(documents)), key=ranks.__getitem__)
    return [documents[index] for index in sorted(ranked[:limit])]


def _examples(
    documents: list[Document], options: Options, classes: tuple[str, ...], counts: Counter[str]
) -> Iterator[Example]:
    numbers = {name: number for number, name in enumerate(classes)}
    most, premise_sentences = options.max_sentences, cache(split_sentences)
    for document in documents:
        texts, labels = document.texts, tuple(numbers[label] for label in document.labels)
        if options.task_type.pair:
            premise = premise_sentences(texts[0]) or [texts[0]]
            counts["shortened"] += len(premise) >= most
            yield Example((*premise[: most - 1], texts[1]), labels)
        elif options.task_type.target != "sentence":
            if document.whole:
                sentences = map(tidy, document_sentences(document.path, document.line, texts[0]))
                texts = tuple(filter(None, sentences)) or texts
            counts["shortened"] += len(texts) > most
            yield Example(texts[:most], labels)
        else:
            counts["divided"] += len(texts) > most
            for start in range(0, len(texts), most):
                yield Example(texts[start : start + most], labels[start : start + most])


def _without_seen(examples: dict[str, list[Example]], counts: Counter[str]) -> dict[str, list[Example]]:
    seen = set(map(likeness, examples["train"]))
    kept = dict(examples)
    for split in ("dev", "test"):
        kept[split] = [example for example in examples[split] if likeness(example) not in seen]
        counts["seen"] += len(examples[split]) - len(kept[split])
        if not kept[split]:
            raise InputError(
                f"every {split} example is in the training split too. Check the files, or set `resplit: true`."
            )
    return kept


def _nothing_left(split: str, task: TaskType) -> str:
    if task.target == "order":
        return "no document has two sentences, from here on. Check the file and `layout:`."
    cause = f"no {'pair' if task.pair else 'document'} has a label, from here on. Check the file and `layout:`."
    return f"{cause} If the test labels are secret, name another file with `test:`." if split == "test" else cause


def prepare(by_file_split: Splits, options: Options) -> tuple[Dataset, list[str]]:
    """The dataset that these documents make, and the names of the splits that were drawn by the seed."""
    counts: Counter[str] = Counter()
    splits: Splits = {}
    for file_split, documents in by_file_split.items():
        checked = (_checked(document, options.task_type, counts) for document in documents)
        kept = [document for document in checked if document is not None]
        if not kept:
            raise fault(documents[0].path, documents[0].line, _nothing_left(file_split, options.task_type))
        for document in kept:
            split = UNSPLIT if options.resplit else _split(document, file_split, kept[0])
            splits.setdefault(split, []).append(document)
    if not ("train" in splits or UNSPLIT in splits):
        first = next(iter(splits.values()))[0]
        raise fault(first.path, None, "no row is in the train split. Set `resplit: true` to draw all three anew.")
    if options.task_type.pair:
        splits = _named_nli_labels(splits)
    classes = _classes(splits)
    drawn = [split for split in SPLITS if split not in splits]
    splits = _complete(splits, options)
    examples = {
        split: list(_examples(_sample(splits[split], options.limit.get(split), options), options, classes, counts))
        for split in SPLITS
    }
    if options.drop_seen:
        examples = _without_seen(examples, counts)
    return Dataset(options.task, examples, classes, {rule: counts[rule] for rule in RULES if counts[rule]}), drawn
