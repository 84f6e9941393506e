"""The comparisons of several directions as one."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from gemma_keras.evaluation.comparison import Comparison, ScoredSystem, System, differences
from gemma_keras.evaluation.scores import Statistics


def pooled(parts: Sequence[Comparison], seed: int) -> Comparison:
    """The comparison on all the sentences of several directions, in their order."""
    if len(parts) == 1:
        return parts[0]
    tuned = _pooled_result([part.tuned for part in parts])
    base = _pooled_result([part.base for part in parts if part.base]) if parts[0].base else None
    return dataclasses.replace(
        parts[0],
        sources=[text for part in parts for text in part.sources],
        references=[text for part in parts for text in part.references],
        tuned=tuned,
        base=base,
        differences=differences(tuned, base, seed),
        copies=_pooled_statistics([part.copies for part in parts]),
        parts=parts,
    )


def _pooled_result(results: Sequence[ScoredSystem]) -> ScoredSystem:
    systems = [result.system for result in results]
    starts = itertools.accumulate((len(system.outputs) for system in systems), initial=0)
    asked = [system.terms_asked for system in systems if system.terms_asked is not None]
    tokens = sum(system.tokens for system in systems)
    system = System(
        systems[0].name,
        outputs=[text for system in systems for text in system.outputs],
        cut_off=[mark for system in systems for mark in system.cut_off],
        loss=None if systems[0].loss is None else sum((each.loss or 0) * each.tokens for each in systems) / tokens,
        terms_asked=sum(asked) if asked else None,
        missed_terms=[
            (start + index, term)
            for each, start in zip(systems, starts, strict=False)
            for index, term in each.missed_terms
        ],
        tokens=tokens,
        confidences=[each for system in systems for each in system.confidences],
        with_a_problem=[mark for system in systems for mark in system.with_a_problem],
    )
    return ScoredSystem(
        system=system,
        statistics=_pooled_statistics([result.statistics for result in results]),
        chance=float(np.average([each.chance for each in results], weights=[len(each.faults) for each in results])),
        faults=[found for result in results for found in result.faults],
        fault_counts={kind: sum(result.fault_counts[kind] for result in results) for kind in results[0].fault_counts},
    )


def _pooled_statistics(parts: Sequence[Mapping[str, Statistics]]) -> dict[str, Statistics]:
    return {
        key: Statistics(first.metric, np.concatenate([part[key].counts for part in parts]))
        for key, first in parts[0].items()
        if all(key in part for part in parts)
    }
