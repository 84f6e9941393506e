import numpy as np
import pytest

from gemma_keras.evaluation.report.curves import MAX_POINTS, PLOT_AREA, training_charts


def read(chart, line=0):
    """A line's steps and values, read off the axes as a person would."""
    readings = []
    for ticks, places in zip((chart.x_ticks, chart.y_ticks), np.array(chart.lines[line].points).T, strict=True):
        (start, first), (end, last) = ((place, float(text.replace(",", ""))) for place, text in (ticks[0], ticks[-1]))
        readings.append(first + (places - start) * (last - first) / (end - start))
    return readings


def test_points_stand_where_the_axes_say():
    metrics = [{"step": step, "loss": 4 / step, "learning_rate": 3e-5 * step} for step in range(1, 9)]
    metrics[3].update(val_loss=1.5, val_chrf=40.0)
    metrics[7].update(val_loss=0.25, val_chrf=47.5)
    loss, chrf, rate = training_charts(metrics)
    np.testing.assert_allclose(read(loss), [range(1, 9), 4 / np.arange(1, 9)], atol=0.01)
    np.testing.assert_allclose(read(loss, 1), [[4, 8], [1.5, 0.25]], atol=0.01)
    np.testing.assert_allclose(read(chrf), [[4, 8], [40, 47.5]], atol=0.01)
    np.testing.assert_allclose(read(rate)[1], 3e-5 * np.arange(1, 9), rtol=0.01)


def test_a_long_run_is_averaged_not_sampled():
    (chart,) = training_charts([{"step": step, "loss": 1 + 2 * (step % 2)} for step in range(1, 100_001)])
    assert len(chart.lines[0].points) <= MAX_POINTS
    np.testing.assert_allclose(read(chart)[1], 2, atol=0.01)
    assert chart.notes == ["Each training point is the mean of up to 400 values."]


def test_a_repeated_step_shows_its_last_value():
    (chart,) = training_charts([{"step": step, "loss": loss} for step, loss in [(1, 3), (2, 9), (2, 2), (3, 1)]])
    np.testing.assert_allclose(read(chart), [[1, 2, 3], [3, 2, 1]], atol=0.01)


def test_a_run_that_diverged_says_so():
    losses = [2.0, float("inf"), float("nan"), None]
    metrics = [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)]
    (chart,) = training_charts(metrics)
    assert len(chart.lines[0].points) == 1
    assert chart.notes == ["The training value is not finite in 3 of the updates, first in update 2."]
    assert training_charts(metrics[1:])[0].notes == chart.notes


@pytest.mark.parametrize("value", [0, 1e-9, 2.5, 1e30])
def test_one_update_still_gives_a_chart(value):
    for chart in training_charts([{"step": 1, "loss": value, "learning_rate": value}]):
        ((x, y),) = chart.lines[0].points
        assert x == PLOT_AREA.right
        assert PLOT_AREA.top <= y <= PLOT_AREA.bottom
        assert len({label for _, label in chart.y_ticks}) == len(chart.y_ticks) > 1
