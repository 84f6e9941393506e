"""Pairs kept in a temporary file, so that a corpus is parsed once and never held in memory."""

import itertools
import marshal
import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from gemma_keras.corpus.pairs import Pair, make_pair


class Spool:
    """Batches of pairs in `file`. Any number of iterations may be under way at once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._batches: list[tuple[int, int]] = []

    def append(self, pairs: list[Pair]) -> None:
        self._batches.append((len(pairs), self._file.write(marshal.dumps(list(map(tuple, pairs))))))
        self._file.flush()

    def select(self, wanted: np.ndarray) -> Iterator[Pair]:
        """The pairs at whose indices `wanted` is true."""
        start = offset = 0
        for count, size in self._batches:
            chosen = wanted[start : start + count]
            if chosen.any():
                rows = marshal.loads(os.pread(self._file.fileno(), size, offset))
                yield from map(make_pair, itertools.compress(rows, chosen.tolist()))
            start, offset = start + count, offset + size
