"""Beam search with a length penalty."""

import dataclasses
from typing import NamedTuple

import numpy as np

from gemma_keras.inference.cache import DecodeBatch
from gemma_keras.inference.sampling import Limits, Output


class _Hypothesis(NamedTuple):
    log_probability: float
    tokens: list[int]
    row: int  # The row of the last step that it continues.


@dataclasses.dataclass
class _Beam:
    live: list[_Hypothesis]
    finished: list[_Hypothesis] = dataclasses.field(default_factory=list)


def search(rows: DecodeBatch, limits: Limits, *, size: int, length_penalty: float) -> list[Output]:
    """For each prompt, the finished text with the best `log-probability / length ** length_penalty`.

    A prompt's search ends once `size` texts have finished and no live one scores above the worst of them.
    """

    def score(hypothesis: _Hypothesis) -> float:
        return hypothesis.log_probability / len(hypothesis.tokens) ** length_penalty

    beams = {prompt: _Beam([_Hypothesis(0.0, [], prompt)]) for prompt in range(len(limits.lengths))}
    outputs: dict[int, Output] = {}
    while beams:
        limits.on_step()
        live = [hypothesis for beam in beams.values() for hypothesis in beam.live]
        tokens = np.array([hypothesis.tokens[-1] for hypothesis in live]) if live[0].tokens else None
        scores, ids = rows.step(np.array([hypothesis.row for hypothesis in live]), tokens, 2 * size, normalise=True)
        totals = scores + np.array([hypothesis.log_probability for hypothesis in live])[:, None]
        first = 0
        for prompt, beam in list(beams.items()):
            own, beam.live = totals[first : first + len(beam.live)], []
            for rank, flat in enumerate(np.argsort(-own, axis=None, kind="stable")):
                row, column = first + flat // own.shape[1], flat % own.shape[1]
                hypothesis = _Hypothesis(totals[row, column], [*live[row].tokens, int(ids[row, column])], row)
                if hypothesis.tokens[-1] not in limits.stops:
                    beam.live.append(hypothesis)
                elif rank < size:
                    beam.finished.append(hypothesis)
                if len(beam.live) == size:
                    break
            first += len(own)
            beam.finished = sorted(beam.finished, key=score, reverse=True)[:size]
            if (
                not beam.live
                or len(beam.live[0].tokens) >= limits.lengths[prompt]
                or (len(beam.finished) == size and score(beam.live[0]) <= score(beam.finished[-1]))
            ):
                outputs[prompt] = Output((beam.finished or beam.live)[0].tokens, not beam.finished)
                del beams[prompt]
    return [outputs[prompt] for prompt in sorted(outputs)]
