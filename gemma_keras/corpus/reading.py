"""Pairs from whatever `--data` names."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

from gemma_keras.config import DataConfig
from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.dispatch import Reader
from gemma_keras.corpus.locations import locate
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents import limits
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction

logger = logging.getLogger(__name__)


def read_pairs(config: DataConfig, *directions: Direction, splits: Sequence[str] = ()) -> Iterator[Pair]:
    """Every pair of `config.data`, in order and before any cleaning. Having none is an error.

    `splits` are preferred to a set's training split, in their order.
    """
    reading = Reading(config, *directions)
    readers = [found.read for found in locate(config.data, reading, preferred=splits)]
    count = 0
    for pair in reading.capped(stream(readers, reading)):
        count += 1
        yield pair
    if not count:
        raise no_pairs(config.data, reading)
    for line in reading.left_out_lines():
        logger.warning("Left out %s", line)


def stream(readers: Iterable[Reader], reading: Reading) -> Iterator[Pair]:
    """The readers' pairs, one reader after another."""
    for pair in itertools.chain.from_iterable(read(reading) for read in readers):
        if len(pair.source) > limits.SEGMENT_CHARACTERS or len(pair.target) > limits.SEGMENT_CHARACTERS:
            raise limits.segment_too_long(pair.origin)
        yield pair


def no_pairs(data: str, reading: Reading) -> UserError:
    return reading.no_pairs(data)
