"""How well problems and low confidences point at the bad translations, and which confidence is to count as low."""

import dataclasses
from typing import Any, Self

import numpy as np

from gemma_keras.evaluation.comparison import ScoredSystem

BAD_CHRF = 50
_FEWEST_PAIRS = 20


@dataclasses.dataclass(frozen=True)
class Flagging:
    """Of `total` translations, some are `bad` and some are `flagged` as needing a look. Those `caught` are both."""

    low_confidence: float
    total: int
    bad: int
    flagged: int
    caught: int

    @classmethod
    def of(cls, result: ScoredSystem, low_confidence: float) -> Self:
        bad, system = _are_bad(result), result.system
        flagged = np.array(system.with_a_problem, bool) | (np.array(system.confidences) < low_confidence)
        return cls(low_confidence, len(bad), int(bad.sum()), int(flagged.sum()), int((bad & flagged).sum()))

    def as_json(self) -> dict[str, Any]:
        return {
            "low_confidence": self.low_confidence,
            "bad": self.bad,
            "flagged": self.flagged,
            "caught": self.caught,
            "share_of_bad_caught": self.caught / self.bad if self.bad else None,
            "share_flagged": self.flagged / self.total,
        }


def low_confidence(result: ScoredSystem) -> float | None:
    """The confidence that as many translations lie under as are bad. None if there are too few to tell.

    So with none bad it is the lowest that was seen, and with all bad it is 1.
    """
    confidences = sorted(result.system.confidences)
    if len(confidences) < _FEWEST_PAIRS:
        return None
    return [*confidences, 1.0][_are_bad(result).sum()]


def _are_bad(result: ScoredSystem) -> np.ndarray:
    chrf = result.statistics["chrf"]
    return chrf.score_rows(chrf.counts) < BAD_CHRF
