"""The paired bootstrap: could the difference between two systems' scores be the luck of the test set?"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from gemma_keras.evaluation.scores import Statistics

RESAMPLES = 1999
# With fewer differing sentences than this, a run of luck in one direction looks like certainty to any bootstrap.
MIN_DIFFERING = 10
_TAIL = 0.025


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One system's score less another's. `p` is two-sided, and at most 0.05 just when the interval leaves out 0."""

    value: float
    interval: tuple[float, float]
    p: float
    differing: int  # sentences that the metric counts differently for the two systems

    @property
    def enough_sentences(self) -> bool:
        return self.differing >= MIN_DIFFERING

    @property
    def sign(self) -> int:
        """1 for a clear gain, -1 for a clear loss, and 0 where the evidence shows neither."""
        low, high = self.interval
        if not self.enough_sentences or low <= 0 <= high:
            return 0
        return 1 if low > 0 else -1


def paired_bootstrap(ours: Statistics, theirs: Statistics, *, seed: int, resamples: int = RESAMPLES) -> Difference:
    """Our corpus score less theirs, with a 95% interval.

    Plain percentiles are too narrow on small samples, so they are moved out by the ratio of Student's t to the normal
    (the "expanded percentile" interval). The sample that counts is the sentences on which the systems differ.
    """
    differences = np.sort(resampled_differences(ours, theirs, seed=seed, resamples=resamples))
    differing = int((ours.counts != theirs.counts).any(axis=1).sum())
    dof = max(differing - 1, 1)
    widening = math.sqrt((dof + 1) / dof)
    rank = max(1, int(ndtr(widening * stdtrit(dof, _TAIL)) * (resamples + 1)))
    tail = (min((differences <= 0).sum(), (differences >= 0).sum()) + 1) / (resamples + 1)
    return Difference(
        value=ours.score() - theirs.score(),
        interval=(float(differences[rank - 1]), float(differences[-rank])),
        p=float(2 * stdtr(dof, ndtri(min(tail, 0.5)) / widening)),
        differing=differing,
    )


def resampled_differences(ours: Statistics, theirs: Statistics, *, seed: int, resamples: int) -> np.ndarray:
    """`[resamples]`: our score less theirs on test sets drawn with replacement, the same draw for both."""
    rng, sentences = np.random.default_rng(seed), len(ours.counts)
    # Floats get the fast matrix product, and hold these whole numbers exactly.
    counts = np.stack([ours.counts, theirs.counts]).astype(np.float64)  # [2, sentences, statistics]
    times_drawn = (np.bincount(rng.integers(sentences, size=sentences), minlength=sentences) for _ in range(resamples))
    our_totals, their_totals = np.stack([times @ counts for times in times_drawn], axis=1)
    return ours.score_rows(our_totals) - theirs.score_rows(their_totals)
