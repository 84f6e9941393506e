"""The report: one HTML page that needs no other file and runs no script."""

from collections.abc import Mapping, Sequence
from typing import Any

from gemma_keras.evaluation.comparison import COPY_LABELS, METRIC_LABELS, Comparison, signed
from gemma_keras.evaluation.faults import Kind
from gemma_keras.evaluation.flagging import BAD_CHRF, Flagging
from gemma_keras.evaluation.lengths import quality_by_length
from gemma_keras.evaluation.report.curves import PLOT_AREA, training_charts
from gemma_keras.evaluation.report.examples import MAX_SHOWN, choose_examples, fault_filters
from gemma_keras.evaluation.significance import RESAMPLES
from gemma_keras.text import pages
from gemma_keras.text.languages import english_name
from gemma_keras.text.writing import html_lang

MAX_CHARACTERS = 600
_NAMED_DIRECTIONS = 2
_FAULT_MEANINGS = {
    Kind.EMPTY: "Nothing but white space",
    Kind.COPIED: "The source given back",
    Kind.LOOPING: "One piece over and over",
    Kind.CUT_OFF: "Stopped by the length cap",
    Kind.WRONG_LANGUAGE: "Not in the target language",
    Kind.LOST_NUMBERS: "A figure missing or changed",
    Kind.LOST_PLACEHOLDERS: "A %s, {name} or tag missing",
}


def render_report(
    comparison: Comparison,
    *,
    metrics: Sequence[Mapping[str, Any]],
    facts: Mapping[str, str],
    warnings: Sequence[str],
    flagging: Flagging | None = None,
) -> str:
    """The page as text, to be written as UTF-8. `metrics` is the lines of metrics.jsonl; `facts` is label to value."""
    environment = pages.environment("gemma_keras.evaluation.report")
    environment.filters.update(signed=signed)
    environment.globals.update(area=PLOT_AREA, max_characters=MAX_CHARACTERS, max_shown=MAX_SHOWN)
    length_unit, bands = quality_by_length(comparison)
    groups = choose_examples(comparison)
    page = environment.get_template("report.html").render(
        comparison=comparison,
        task=_task(comparison),
        languages=[tuple(map(html_lang, each)) for each in comparison.directions],
        copy_labels=COPY_LABELS,
        metric_labels=METRIC_LABELS,
        resamples=RESAMPLES,
        fault_meanings=_FAULT_MEANINGS,
        length_unit=length_unit,
        bands=bands,
        charts=training_charts(metrics),
        groups=groups,
        filters=fault_filters(comparison, groups),
        shown=len({example.index for group in groups for example in group.examples}),
        facts=facts,
        warnings=warnings,
        flagging=flagging,
        bad_chrf=BAD_CHRF,
    )
    return pages.writable(page)


def _task(comparison: Comparison) -> str:
    if not comparison.translation:
        return "Prompt to response"
    if len(comparison.parts) > _NAMED_DIRECTIONS:
        return f"{len(comparison.parts)} directions"
    return ", ".join(" to ".join(map(english_name, each)) for each in comparison.by_direction)
