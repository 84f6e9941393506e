"""Several runs' scores on one test set, beside the settings in which the runs differ."""

from collections.abc import Mapping, Sequence
from typing import Any

from gemma_keras.evaluation.comparison import METRIC_LABELS, Comparison, aligned, differences, signed

# These say where a run is, and not what it is.
_PLACES = ("output_dir", "base_model", "wandb_mode", "wandb_project", "wandb_entity", "artifact_name")
_WIDEST = 40


def table(comparisons: Sequence[Comparison], settings: Sequence[Mapping[str, Any]], seed: int) -> str:
    """A column for each run. Each is also tested against the first."""
    first, results = comparisons[0], [comparison.tuned for comparison in comparisons]
    rows = [["", *(result.system.name for result in results)]]
    rows += [[label, *(f"{result.score(metric):.1f}" for result in results)] for metric, label in METRIC_LABELS.items()]
    gains = (differences(result, first.tuned, seed)["chrf"] for result in results[1:])
    cells = [signed(gain.value) if gain.sign else f"{signed(gain.value)} (unclear)" for gain in gains]
    rows.append(["chrF against the first", "", *cells])
    if first.parts:
        for direction in first.by_direction:
            scores = (each.by_direction[direction].tuned.score("chrf") for each in comparisons)
            rows.append([f"chrF {direction}", *(f"{score:.1f}" for score in scores)])
    rows.append(["loss per token", *(f"{result.system.loss:.3f}" for result in results)])
    rows.append(["usable", *("no" if each.outcome == "unusable" else "yes" for each in comparisons)])
    for name in dict.fromkeys(name for own in settings for name in own if name not in _PLACES):
        values = [repr(own[name]).strip("'") if name in own else "-" for own in settings]
        if len(set(values)) > 1:
            rows.append([f"--{name}", *map(_shortened, values)])
    return aligned(rows)


def _shortened(value: str) -> str:
    return value if len(value) <= _WIDEST else f"…{value[1 - _WIDEST :]}"
