"""Quality by the length of the source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gemma_keras.evaluation.comparison import Comparison
from gemma_keras.text.writing import UNSPACED_LETTER

_MAX_BANDS = 5
_SENTENCES_A_BAND = 10


@dataclass(frozen=True, kw_only=True)
class Band:
    shortest: int
    longest: int
    sentences: int
    chrf: list[float]  # for each of the comparison's results


def quality_by_length(comparison: Comparison) -> tuple[str, list[Band]]:
    """The unit of length, and corpus chrF in up to five bands that hold about as many sentences each."""
    unit, lengths = _lengths(comparison.sources)
    count = int(np.clip(len(lengths) // _SENTENCES_A_BAND, 1, _MAX_BANDS))
    upper_edges = np.unique(np.quantile(lengths, np.arange(1, count + 1) / count, method="inverted_cdf"))
    band_of = np.searchsorted(upper_edges, lengths)
    masks = (band_of == band for band in range(len(upper_edges)))
    return unit, [
        Band(
            shortest=int(lengths[mask].min()),
            longest=int(lengths[mask].max()),
            sentences=int(mask.sum()),
            chrf=[result.statistics["chrf"].score(mask) for result in comparison.results],
        )
        for mask in masks
    ]


def _lengths(texts: Sequence[str]) -> tuple[str, np.ndarray]:
    """Words where spaces mark them. Split on spaces, every Japanese or Chinese sentence would be one word long."""
    if 2 * sum(UNSPACED_LETTER.search(text) is not None for text in texts) > len(texts):
        return "characters", np.array([len("".join(text.split())) for text in texts])
    return "words", np.array([len(text.split()) for text in texts])
