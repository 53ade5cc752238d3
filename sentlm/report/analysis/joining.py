"""Matches the names in a published table, such as `SciBERT-NLI`, with the sweep's own, such as `scibert_nli`."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sentlm.report.analysis.points import Axes, Point


def _name_key(name: str) -> str:
    """Without case, and with one separator for space, `-` and `_` between words."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.strip()).casefold()


def same_name(axes: Axes, axis: str, published: str, own: str) -> bool:
    """Whether a published name is the sweep's own or its label, but for case and separators."""
    return _name_key(published) in (_name_key(own), _name_key(axes.label(axis, own)))


def respelt(points: Sequence[Point], others: Sequence[Point], names: Iterable[str], axes: Axes) -> list[Point]:
    """The points, with each published name on these axes spelt as the measured points among `others` spell it."""
    spelt = list(points)
    published = [index for index, point in enumerate(points) if point.is_published]
    if not published:
        return spelt
    for axis in names:
        own = {axes.value(point, axis) or "" for point in others if not point.is_published}
        spellings: dict[str, set[str]] = {}
        for value in own - {points[index].axes.get(axis) for index in published}:
            for spelling in (value, axes.label(axis, value)):
                spellings.setdefault(_name_key(spelling), set()).add(value)
        for index in published:
            given = spelt[index].axes.get(axis)
            if given and given not in own and len(spellings.get(_name_key(given), ())) == 1:
                [value] = spellings[_name_key(given)]
                spelt[index] = replace(spelt[index], axes=spelt[index].axes | {axis: value})
    return spelt


def near_misses(own: Iterable[str], published: Sequence[str]) -> list[tuple[str, str]]:
    """Each name of the sweep's with the published one that looks like another spelling of it."""
    by_key = {_name_key(name): name for name in published}
    misses = []
    for name in own:
        holding = [key for key in by_key if re.search(rf"\b{re.escape(_name_key(name))}\b", key)]
        near = holding or difflib.get_close_matches(_name_key(name), by_key, n=1, cutoff=0.8)
        if near:
            misses.append((name, by_key[near[0]]))
    return misses
