"""A run's metrics as line charts: the geometry that the report's template draws."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_POINTS = 250
_MAX_MARKED_POINTS = 30


@dataclass(frozen=True)
class PlotArea:
    """The picture's size and the plot's edges within it, in SVG units."""

    width: int = 360
    height: int = 220
    left: int = 50
    right: int = 340
    top: int = 10
    bottom: int = 182


PLOT_AREA = PlotArea()


@dataclass(frozen=True)
class Line:
    label: str  # "training" or "validation"
    points: list[tuple[float, float]]
    marked: bool


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    notes: list[str]


def training_charts(metrics: Sequence[Mapping[str, Any]]) -> list[Chart]:
    """Loss, validation chrF and learning rate by update, each only if the run recorded it."""
    # A resumed run may repeat the steps after its checkpoint, and validation may have a line of its own.
    by_step: dict[int, dict[str, Any]] = {}
    for line in metrics:
        by_step.setdefault(line["step"], {}).update(line)
    rows = [by_step[step] for step in sorted(by_step)]
    charts = [
        _chart("Loss per target token", rows, {"training": "loss", "validation": "val_loss"}),
        _chart("Validation chrF", rows, {"validation": "val_chrf"}),
        _chart("Learning rate", rows, {"training": "learning_rate"}, from_zero=True),
    ]
    return [chart for chart in charts if chart is not None]


def _chart(
    title: str, rows: Sequence[Mapping[str, Any]], keys: Mapping[str, str], *, from_zero: bool = False
) -> Chart | None:
    series, notes = {}, []
    for label, key in keys.items():
        # None, which is how strict JSON stores NaN, becomes NaN again.
        points = np.array([(row["step"], row[key]) for row in rows if key in row], dtype=float).reshape(-1, 2)
        finite = np.isfinite(points[:, 1])
        if not finite.all():
            first = int(points[~finite][0, 0])
            notes.append(
                f"The {label} value is not finite in {(~finite).sum():,} of the updates, first in update {first:,}."
            )
        if finite.any():
            series[label], merged = _thin(points[finite])
            if merged > 1:
                notes.append(f"Each {label} point is the mean of up to {merged:,} values.")
    if not series:
        return Chart(title=title, lines=[], x_ticks=[], y_ticks=[], notes=notes) if notes else None

    values = np.concatenate(list(series.values()))[:, 1]
    last_step = max(rows[-1]["step"], 1)
    x_ticks = [tick for tick in _ticks(0, last_step) if tick <= last_step and tick.is_integer()]
    y_ticks = _ticks(0 if from_zero else values.min(), values.max())

    def x(step: float) -> float:
        return round(float(np.interp(step, (0, last_step), (PLOT_AREA.left, PLOT_AREA.right))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (y_ticks[0], y_ticks[-1]), (PLOT_AREA.bottom, PLOT_AREA.top))), 1)

    return Chart(
        title=title,
        lines=[
            Line(label, [(x(step), y(value)) for step, value in points], len(points) <= _MAX_MARKED_POINTS)
            for label, points in series.items()
        ],
        x_ticks=[(x(tick), f"{tick:,.0f}") for tick in x_ticks],
        y_ticks=[(y(tick), _label(tick)) for tick in y_ticks],
        notes=notes,
    )


def _thin(points: np.ndarray) -> tuple[np.ndarray, int]:
    """Means of neighbouring `[points, 2]`, and how many go into each. Picking every nth would keep all the noise."""
    merged = math.ceil(len(points) / MAX_POINTS)
    return np.array([points[start : start + merged].mean(axis=0) for start in range(0, len(points), merged)]), merged


def _ticks(low: float, high: float) -> list[float]:
    """Round values, 1, 2 or 5 times a power of ten apart, that span the range."""
    if math.isclose(low, high, rel_tol=1e-4):
        low, high = (low - abs(low) / 10, high + abs(high) / 10) if high else (0, 1)
    least = (high - low) / 5
    power = 10.0 ** math.floor(math.log10(least))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * (1 - 1e-9))
    return [index * gap for index in range(math.floor(low / gap + 1e-9), math.ceil(high / gap - 1e-9) + 1)]


def _label(value: float) -> str:
    if value == 0 or 0.01 <= abs(value) < 1e5:
        return f"{value:g}"
    mantissa, exponent = f"{value:e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"
