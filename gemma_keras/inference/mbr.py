"""Minimum Bayes risk: of several candidates, the one that agrees best with all of them."""

import collections
from collections.abc import Sequence

from sacrebleu.metrics import CHRF


def choose(candidates: Sequence[str]) -> int:
    """The index of the candidate with the highest mean chrF against the candidates; the first, in a tie."""
    counts = collections.Counter(candidates)
    metric = CHRF()

    def utility(text: str) -> float:
        return sum(count * metric.sentence_score(text, [other]).score for other, count in counts.items())

    return candidates.index(max(counts, key=utility))
