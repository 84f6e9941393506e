"""A seeded sample of a stream of pairs."""

import collections
import heapq
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from gemma_keras.corpus.pairs import Pair
from gemma_keras.text.languages import Direction

_PAIRS_A_DIRECTION = 2000


def sample_of(pairs: Iterable[Pair], seed: int = 0) -> list[Pair]:
    """Up to 2,000 pairs of each direction, from all over the stream and in its order.

    A seeded hash of the text chooses them, so the order of a file has no say.
    """
    heaps: dict[Direction, list[tuple[int, int, Pair]]] = collections.defaultdict(list)
    for index, pair in enumerate(pairs):
        heap = heaps[pair.direction]
        entry = xxh3_64_intdigest(f"{pair.source}\0{pair.target}".encode(), seed % 2**64), index, pair
        if len(heap) < _PAIRS_A_DIRECTION:
            heapq.heappush(heap, entry)
        elif entry > heap[0]:
            heapq.heapreplace(heap, entry)
    chosen = sorted((index, pair) for heap in heaps.values() for _, index, pair in heap)
    return [pair for _, pair in chosen]
