"""Which sentences the report shows side by side, and in what order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from gemma_keras.evaluation.comparison import Comparison, ScoredSystem
from gemma_keras.evaluation.faults import Kind

MAX_SHOWN = 300
_EXTREMES = 15


@dataclass(frozen=True)
class Example:
    index: int
    chrf: list[float]  # for each of the comparison's results
    gain: float | None
    filters: list[str]  # the keys of those that keep this row; none if an earlier row has the sentence


@dataclass(frozen=True)
class Group:
    key: str
    title: str
    examples: list[Example]


@dataclass(frozen=True)
class Filter:
    """The sentences in which one system has one kind of fault. The page holds `shown` of the `total`."""

    key: str
    label: str
    shown: int
    total: int


def choose_examples(comparison: Comparison) -> list[Group]:
    """The extremes by sentence chrF, then the sentences with faults, then the rest.

    Only the lowest scores repeat a sentence, since the worst may also be among the largest losses.
    """
    statistics = [result.statistics["chrf"] for result in comparison.results]
    scores = np.stack([each.score_rows(each.counts) for each in statistics], axis=1)  # [sentences, systems]
    tuned, gains = scores[:, -1], scores[:, -1] - scores[:, 0]
    paired, worst_first, faulty = comparison.base is not None, _rising(tuned), _faulty(comparison)
    shown: set[int] = set()

    def example(index: int) -> Example:
        filters = [key for key, indices in faulty.items() if index in indices and index not in shown]
        return Example(index, scores[index].tolist(), float(gains[index]) if paired else None, filters)

    def group(key: str, title: str, candidates: Iterable[int], limit: int) -> Group:
        examples = [example(index) for index in islice(candidates, limit)]
        shown.update(each.index for each in examples)
        return Group(key, title, examples)

    if paired:
        groups = [
            group("gains", "Largest gains", (index for index in _rising(-gains) if gains[index] > 0), _EXTREMES),
            group("losses", "Largest losses", (index for index in _rising(gains) if gains[index] < 0), _EXTREMES),
        ]
    else:
        groups = [group("highest", "Highest scores", _rising(-tuned), min(_EXTREMES, (len(tuned) + 1) // 2))]
    imperfect = (index for index in worst_first if tuned[index] < 100)
    title = f"Lowest scores of {comparison.tuned.system.name}"
    groups.append(group("lowest", title, imperfect, min(_EXTREMES, len(tuned) // 2)))

    # The filters take turns, so that a common fault leaves room for a rare one.
    queues = [[index for index in worst_first if index in own and index not in shown] for own in faulty.values()]
    in_turn = dict.fromkeys(index for turn in zip_longest(*queues) for index in turn if index is not None)
    groups.append(group("faulty", "More sentences with faults", in_turn, MAX_SHOWN - len(shown)))

    rest = [index for index in range(len(tuned)) if index not in shown]
    room = min(len(rest), MAX_SHOWN - len(shown))
    title = "The rest, in order" if room == len(rest) else "An even sample of the rest, in order"
    groups.append(group("rest", title, (rest[place * len(rest) // room] for place in range(room)), room))
    return [each for each in groups if each.examples]


def fault_filters(comparison: Comparison, groups: Iterable[Group]) -> list[Filter]:
    shown = Counter(key for group in groups for example in group.examples for key in example.filters)
    return [
        Filter(key, f"{result.system.name}: {kind.label}", shown[key], result.fault_counts[kind])
        for key, result, kind in _found_faults(comparison)
    ]


def _found_faults(comparison: Comparison) -> Iterator[tuple[str, ScoredSystem, Kind]]:
    """Each kind of fault that a system has, with the key of its filter. The tuned system's come first."""
    for role, result in (("tuned", comparison.tuned), ("base", comparison.base)):
        if result:
            yield from ((f"{role}-{kind}", result, kind) for kind, count in result.fault_counts.items() if count)


def _faulty(comparison: Comparison) -> dict[str, set[int]]:
    """The sentences that each filter keeps."""
    return {
        key: {index for index, faults in enumerate(result.faults) if any(fault.kind == kind for fault in faults)}
        for key, result, kind in _found_faults(comparison)
    }


def _rising(values: np.ndarray) -> list[int]:
    return np.argsort(values, kind="stable").tolist()
