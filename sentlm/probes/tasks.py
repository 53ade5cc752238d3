"""The probing tasks: their names, and the features and classifier that each one's protocol prescribes."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

T = TypeVar("T")

Features = Literal["side_by_side", "first_minus_each", "ordered_pair", "relation"]


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings:
    """How a classifier is trained. The defaults are SentEval's."""

    hidden: int = 0
    """Sigmoid units between two linear layers. 0 is one linear layer."""
    dropout: float = 0.0
    strengths: tuple[float, ...] = (1e-5, 1e-4, 1e-3, 1e-2)
    """The L2 strengths to choose from on validation, smallest first."""
    batch_size: int = 64
    epoch_size: int = 4
    """Passes over the training rows in a round. Each round ends with a validation."""
    tenacity: int = 5
    """Rounds without a gain, in a row or not, that are put up with. One more ends training."""
    max_epoch: int = 200
    """No round starts after more than this many passes."""


@dataclass(frozen=True, kw_only=True)
class ProbeKind:
    """What tasks that differ only in their text have in common."""

    suite: str
    group: str
    features: Features = "side_by_side"
    protocol: ClassifierSettings = ClassifierSettings()
    parts: int = 1
    """Sentences, or spans of them, in a row."""
    labels: tuple[str, ...] | None = None
    """The classes, where the data does not decide them."""
    block: int = 1
    """This many rows in a row are variants of one text, and a sample takes all of them or none."""
    always_linear: bool = False


class ProbeRow(NamedTuple):
    label: str
    parts: tuple[tuple[str, ...], ...]
    """A part is one sentence, or in RST a span of units whose vectors are averaged."""

    @classmethod
    def of(cls, label: object, *sentences: str) -> "ProbeRow":
        return cls(str(label), tuple((sentence,) for sentence in sentences))


@dataclass(frozen=True)
class ProbeTask:
    kind: ProbeKind
    splits: Mapping[str, Sequence[ProbeRow]]
    classes: tuple[str, ...]

    def sentences(self) -> Iterator[str]:
        return (sentence for rows in self.splits.values() for row in rows for part in row.parts for sentence in part)

    def sample(self, limit: int) -> "ProbeTask":
        """At most `limit` rows of each split, always the same ones. A smaller sample is part of a larger one."""
        size = self.kind.block
        splits = {}
        for name, rows in self.splits.items():
            starts = sample(range(0, len(rows), size), max(1, limit // size), name)
            splits[name] = [row for start in starts for row in rows[start : start + size]][:limit]
        return replace(self, splits=splits)


def sample(items: Sequence[T], count: int, seed: str) -> list[T]:
    """At most `count` of the items, in their order."""
    # Of the methods of `random`, only this one promises the same numbers in every version of Python.
    draw = random.Random(seed).random
    chosen = sorted(range(len(items)), key=lambda _: draw())[:count]
    return [items[index] for index in sorted(chosen)]


def both_orders(first: str, second: str) -> list[ProbeRow]:
    """The two rows that BSO makes of sentences given in their true order."""
    return [ProbeRow.of(1, first, second), ProbeRow.of(0, second, first)]


_SENTEVAL = {
    "surface": ("sentence_length", "word_content"),
    "syntactic": ("tree_depth", "top_constituents", "bigram_shift"),
    "semantic": ("past_present", "subj_number", "obj_number", "odd_man_out", "coordination_inversion"),
}
_BINARY = ("0", "1")
_UNREGULARISED = ClassifierSettings(strengths=(1e-9,))
_RELATION = ProbeKind(
    suite="discoeval",
    group="",
    features="relation",
    parts=2,
    protocol=replace(_UNREGULARISED, epoch_size=1, max_epoch=15),
)
_SP = ProbeKind(suite="discoeval", group="SP", features="first_minus_each", parts=5, labels=tuple("01234"))
_BSO = ProbeKind(suite="discoeval", group="BSO", features="ordered_pair", parts=2, labels=_BINARY, block=2)
_DC = ProbeKind(
    suite="discoeval",
    group="DC",
    parts=6,
    labels=_BINARY,
    block=2,
    protocol=replace(_UNREGULARISED, hidden=2000, tenacity=8, epoch_size=15),
)

OFFICIAL: dict[str, ProbeKind] = {
    **{
        f"senteval/{stem}": ProbeKind(suite="senteval", group=group, always_linear=stem == "word_content")
        for group, stems in _SENTEVAL.items()
        for stem in stems
    },
    **{f"discoeval/{kind.group}/{domain}": kind for kind in (_SP, _BSO) for domain in ("arxiv", "rocstory", "wiki")},
    "discoeval/DC/chat": _DC,
    "discoeval/DC/wiki": _DC,
    "discoeval/SSP/abs": ProbeKind(suite="discoeval", group="SSP", labels=_BINARY, protocol=_UNREGULARISED),
    "discoeval/PDTB/Explicit": replace(_RELATION, group="PDTB-E"),
    "discoeval/PDTB/Implicit": replace(_RELATION, group="PDTB-I"),
    "discoeval/RST": replace(_RELATION, group="RST"),
}

FROM_CORPUS: dict[str, ProbeKind] = {
    "SP": replace(_SP, suite="corpus", block=5),
    "BSO": replace(_BSO, suite="corpus"),
    "DC": replace(_DC, suite="corpus"),
    "sentence_length": ProbeKind(suite="corpus", group="sentence_length"),
    "bigram_shift": ProbeKind(suite="corpus", group="bigram_shift", labels=("I", "O")),
}
