"""The connected components of items that share keys."""

from collections.abc import Hashable, Iterable, Sequence


def connected_components(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """A number for each item, given its keys. Items that a chain of shared keys joins get the same, by union-find."""
    parent = list(range(len(keys)))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    first_with: dict[Hashable, int] = {}
    for item, own in enumerate(keys):
        for key in own:
            parent[root(item)] = root(first_with.setdefault(key, item))
    return [root(item) for item in range(len(keys))]
