"""Divides a dataset into folds for cross-validation. Each fold is a whole dataset, with train, dev and test."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from sentlm.data.datasets.copies import copy_key
from sentlm.data.datasets.discovery import UNSPLIT
from sentlm.data.datasets.prepare import applied_rules, checked_splits, sampling_order, seeded_rank
from sentlm.data.datasets.reading_options import Options
from sentlm.data.records import Dataset, Document, Example, Splits
from sentlm.data.task_types import TaskType
from sentlm.errors import InputError
from sentlm.text.plain import plain
from sentlm.utils.components import connected_components


class _Member(NamedTuple):
    """A document, and the examples that it makes."""

    document: Document
    examples: list[Example]


_Group = list[_Member]
"""Documents that must never be in different splits."""


def _links(member: _Member, task: TaskType) -> Iterator[Hashable]:
    """The keys that tie a document to others: those of its copies and, for a pair, its premise."""
    yield plain(*task.split_group(member.document))
    yield from (copy_key(example, task) for example in member.examples)


def _groups(members: list[_Member], task: TaskType) -> list[_Group]:
    """The documents that share a link, directly or through others."""
    groups: dict[int, _Group] = {}
    for member, number in zip(members, connected_components([_links(member, task) for member in members]), strict=True):
        groups.setdefault(number, []).append(member)
    return list(groups.values())


def _shuffled(groups: list[_Group], purpose: str, options: Options) -> list[_Group]:
    content = options.task_type.content
    return sorted(groups, key=lambda group: seeded_rank(purpose, options.seed, content(group[0].document)))


def _deal(groups: list[_Group], count: int, stratified: bool) -> list[list[_Group]]:
    """The groups that each fold tests. Each goes to the fold with the fewest of its label, and then the smallest."""
    folds: list[list[_Group]] = [[] for _ in range(count)]
    sizes = [0] * count
    with_label: Counter[Hashable] = Counter()
    labelled = [(group[0].document.labels if stratified else (), group) for group in groups]
    for label, group in sorted(labelled, key=lambda pair: pair[0]):
        *_, fold = min((with_label[index, label], sizes[index], index) for index in range(count))
        folds[fold].append(group)
        sizes[fold] += len(group)
        with_label[fold, label] += len(group)
    return folds


def _train_and_dev(groups: list[_Group], options: Options) -> tuple[list[_Group], list[_Group]]:
    """Holds out the first groups as dev, in the ratio that `shares` gives it to train."""
    train_share, dev_share, _ = options.shares
    wanted = max(1, round(sum(map(len, groups)) * dev_share / (train_share + dev_share)))
    held_out = 0
    while wanted > 0 and held_out < len(groups) - 1:
        wanted -= len(groups[held_out])
        held_out += 1
    return groups[held_out:], groups[:held_out]


def _sample(groups: list[_Group], limit: int | None, options: Options) -> list[Example]:
    members = [member for group in groups for member in group]
    taken = sampling_order([member.document for member in members], limit, options)[:limit]
    return [example for index in sorted(taken) for example in members[index].examples]


def prepare_folds(by_file_split: Splits, count: int, options: Options) -> list[Dataset]:
    """The folds of these documents. They have the same classes, and each document is tested in exactly one."""
    task = options.task_type
    counts: Counter[str] = Counter()
    splits, classes = checked_splits(by_file_split, options, counts)
    class_ids = {name: index for index, name in enumerate(classes)}
    members = []
    for document in sorted(splits[UNSPLIT], key=lambda document: (document.texts, document.labels)):
        labels = task.target.encode(document, class_ids)
        members.append(_Member(document, list(task.examples(document, labels, options.max_sentences, counts))))
    groups = _shuffled(_groups(members, task), "fold", options)
    tested = _deal(groups, count, stratified=bool(classes) and not task.per_sentence)
    if len(groups) < max(count, max(map(len, tested)) + 2):
        cause = f"{len(groups)} different {task.group_noun}s are too few for {count} folds."
        raise InputError(f"{cause} Add more, or remove `folds`.")
    folds = []
    for index, test in enumerate(tested):
        rest = [group for other in (*tested[:index], *tested[index + 1 :]) for group in other]
        train, dev = _train_and_dev(_shuffled(rest, f"dev of fold {index + 1}", options), options)
        parts = {"train": train, "dev": dev, "test": _shuffled(test, "fold", options)}
        examples = {split: _sample(part, options.limit.get(split), options) for split, part in parts.items()}
        folds.append(Dataset(options.task, examples, classes, applied_rules(counts)))
    return folds
