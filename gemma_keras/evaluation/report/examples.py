"""Which sentences the report shows side by side, and in what order."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gemma_keras.evaluation.comparison import Comparison

MAX_SHOWN = 300
_EXTREMES = 15
_FAULTY = 50


@dataclass(frozen=True)
class Example:
    index: int
    chrf: list[float]  # for each of the comparison's results
    gain: float | None


@dataclass(frozen=True)
class Group:
    key: str
    title: str
    examples: list[Example]


def choose_examples(comparison: Comparison) -> list[Group]:
    """The two extremes by sentence chrF, then the tuned system's faults, then the rest. No sentence is shown twice."""
    statistics = [result.statistics["chrf"] for result in comparison.results]
    scores = np.stack([each.score_rows(each.counts) for each in statistics], axis=1)  # [sentences, systems]
    paired = comparison.base is not None
    ranking = scores[:, -1] - scores[:, 0] if paired else scores[:, 0]
    rising, falling = np.argsort(ranking, kind="stable").tolist(), np.argsort(-ranking, kind="stable").tolist()
    shown: set[int] = set()

    def group(key: str, title: str, candidates: Iterable[int], limit: int) -> Group:
        chosen = list(islice((index for index in candidates if index not in shown), limit))
        shown.update(chosen)
        return Group(
            key, title, [Example(i, scores[i].tolist(), float(ranking[i]) if paired else None) for i in chosen]
        )

    if paired:
        groups = [
            group("gains", "Largest gains", (index for index in falling if ranking[index] > 0), _EXTREMES),
            group("losses", "Largest losses", (index for index in rising if ranking[index] < 0), _EXTREMES),
        ]
    else:
        limit = min(_EXTREMES, (len(ranking) + 1) // 2)
        groups = [group("highest", "Highest scores", falling, limit), group("lowest", "Lowest scores", rising, limit)]
    faulty = (index for index in rising if comparison.tuned.faults[index])
    groups.append(group("faulty", f"More faults of {comparison.tuned.system.name}", faulty, _FAULTY))
    rest = [index for index in range(len(ranking)) if index not in shown]
    room = min(len(rest), MAX_SHOWN - len(shown))
    title = "The rest, in order" if room == len(rest) else "An even sample of the rest, in order"
    groups.append(group("rest", title, (rest[place * len(rest) // room] for place in range(room)), room))
    return [each for each in groups if each.examples]
