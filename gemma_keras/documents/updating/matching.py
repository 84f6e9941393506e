"""Which items of one list are which of another."""

import collections
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import LCSseq


class Stretch(NamedTuple):
    """The items of both lists that are left over between two pairs of equal ones."""

    first: list[int]
    second: list[int]


def matched(first: Sequence[Hashable], second: Sequence[Hashable]) -> tuple[dict[int, int], list[Stretch]]:
    """From the index of an item in `first` to that of an equal one in `second`, also if it moved, and what is left."""
    numbers: dict[Hashable, int] = {}
    ours, theirs = ([numbers.setdefault(item, len(numbers)) for item in items] for items in (first, second))
    blocks = LCSseq.editops(ours, theirs).as_matching_blocks()
    in_order = [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
    if len(ours) == len(theirs):
        # Among equal items, the reading in which nothing has shifted is the likelier.
        in_place = [(index, index) for index, item in enumerate(ours) if item == theirs[index]]
        in_order = max(in_place, in_order, key=len)
    pairs = dict(in_order)
    free = collections.defaultdict[int, collections.deque[int]](collections.deque)
    for index in sorted(set(range(len(theirs))) - set(pairs.values())):
        free[theirs[index]].append(index)
    for index, item in enumerate(ours):
        if index not in pairs and free[item]:
            pairs[index] = free[item].popleft()
    taken, stretches = set(pairs.values()), []
    for (left, other_left), (right, other_right) in zip(
        [(-1, -1), *in_order], [*in_order, (len(ours), len(theirs))], strict=True
    ):
        own = [index for index in range(left + 1, right) if index not in pairs]
        others = [index for index in range(other_left + 1, other_right) if index not in taken]
        if own or others:
            stretches.append(Stretch(own, others))
    return pairs, stretches
