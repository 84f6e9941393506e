"""A source on its way through the `Pipeline`."""

import dataclasses
import math
from collections.abc import Sequence

from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents import messages
from gemma_keras.inference.generator import Translation
from gemma_keras.text import segments, writing
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Match
from gemma_keras.text.segment import Checked, Segment

# A pair stands for its source, in its own direction and context.
Source = str | Segment | Pair
# About a token's width. It sets only the scale of the confidence, and not the order.
_CHARACTERS_A_TOKEN = 4


@dataclasses.dataclass(eq=False)
class Task:
    """A source on its way. A task that ends with an `error` has no `result`, and the others go on.

    Attributes:
        line: with the seed, fixes what is sampled.
        earlier: the pieces of the segment's own match. Each piece is shown the one that is most like it.
        message: for an ICU message, what is translated in its place, and the way back from that.
        numbers: as in `Segment`.
        is_verbatim: as in `Checked`.
        fragments: those of the pieces that were cut from a sentence that is too long.
        sent: how many of the pieces have been submitted.
        parts: the finished pieces, by index.
        outputs: what the model wrote for them.
    """

    pair: Pair
    line: int
    split: segments.Pieces
    n_best: int = 1
    earlier: Sequence[Match] = ()
    message: messages.Exchange | None = None
    numbers: tuple[str, ...] = ()
    is_verbatim: bool = False
    fragments: frozenset[str] = frozenset()
    sent: int = 0
    parts: dict[int, Checked] = dataclasses.field(default_factory=dict)
    outputs: list[Translation] = dataclasses.field(default_factory=list)
    result: Checked | None = None
    error: Exception | None = None


def as_pair(source: Source, direction: Direction) -> Pair:
    """The source as a pair with no target. A pair keeps its own direction."""
    if isinstance(source, Pair):
        return source._replace(target="")
    segment = Segment(source) if isinstance(source, str) else source
    return Pair(segment.text, "", *direction, origin=segment.place, context=segment.context)


def ranked(checked: Checked, rank: int) -> str:
    """The translation for rank 0, and else its alternative of that rank if it has so many."""
    return checked.alternatives[rank - 1] if 0 < rank <= len(checked.alternatives) else checked.text


def confidence_of(outputs: Sequence[Translation]) -> float:
    """The model's mean probability for a few characters of its text.

    A mean over tokens tells bad from good less well: docs/review.md has the figures.
    """
    width = max(sum(writing.width(output.text) for output in outputs), 1)
    log_prob = min(math.fsum(output.log_prob for output in outputs), 0)  # Rounding can put a sure text just above 0.
    return math.exp(_CHARACTERS_A_TOKEN * log_prob / width)
