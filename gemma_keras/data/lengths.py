"""Leaving out the pairs that are too long for a row, and saying so."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.tokens import Batch
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class LengthFilter:
    """`what` names the pairs in messages. If they are `needed`, losing most is an error, unless `force` is set."""

    max_seq_len: int
    what: str = "training"
    needed: bool = True
    force: bool = False
    lengths: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    left_out: list[Pair] = dataclasses.field(default_factory=list)

    def that_fit(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The batches without their long pairs. At their end it reports those."""
        for pairs, tokens in batches:
            self.lengths.update(tokens.lengths.tolist())
            fits = tokens.lengths <= self.max_seq_len
            self.left_out += itertools.compress(pairs, ~fits)
            yield list(itertools.compress(pairs, fits)), tokens if fits.all() else tokens.select(np.flatnonzero(fits))
        self._report()

    @property
    def too_long(self) -> int:
        return sum(count for length, count in self.lengths.items() if length > self.max_seq_len)

    @property
    def length_for_99_percent(self) -> int:
        lengths = sorted(self.lengths)
        totals = np.cumsum([self.lengths[length] for length in lengths])
        return lengths[np.searchsorted(100 * totals, 99 * totals[-1])]

    def _advice(self) -> str:
        if self.length_for_99_percent > self.max_seq_len:
            return f"--max_seq_len={self.length_for_99_percent} would keep 99%."
        return f"At least 99% are kept; --max_seq_len={max(self.lengths)} would keep all."

    def _report(self) -> None:
        total = self.lengths.total()
        if not total and self.needed:
            raise UserError(f"There are no {self.what} pairs.")
        if not self.too_long:
            return
        counted = f"{self.too_long:,} of {total:,} {self.what} pairs"
        reason = f"are longer than {self.max_seq_len} tokens. {self._advice()}"
        if self.needed and self.too_long == total:
            raise UserError(f"{counted} {reason}")
        if self.needed and 2 * self.too_long > total and not self.force:
            raise UserError(f"{counted} {reason} To go on with the others alone, pass --force.")
        logger.warning("Left out %s that %s", counted, reason)
