"""The report: one HTML page that needs no other file and runs no script."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from gemma_keras.evaluation.comparison import COPY_LABELS, METRIC_LABELS, Comparison, signed
from gemma_keras.evaluation.faults import Kind
from gemma_keras.evaluation.lengths import quality_by_length
from gemma_keras.evaluation.report.curves import PLOT_AREA, training_charts
from gemma_keras.evaluation.report.examples import MAX_SHOWN, choose_examples
from gemma_keras.evaluation.significance import RESAMPLES
from gemma_keras.evaluation.writing import direction, html_lang
from gemma_keras.text.languages import english_name

MAX_CHARACTERS = 600
_NAMED_DIRECTIONS = 2
# Control characters are not valid HTML, and a lone surrogate cannot be written as UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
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
    comparison: Comparison, *, metrics: Sequence[Mapping[str, Any]], facts: Mapping[str, str], warnings: Sequence[str]
) -> str:
    """The page as text, to be written as UTF-8. `metrics` is the lines of metrics.jsonl; `facts` is label to value."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemma_keras.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(signed=signed, direction=direction, thousands="{:,}".format)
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
        shown=sum(len(group.examples) for group in groups),
        facts=facts,
        warnings=warnings,
    )
    return _UNPRINTABLE.sub("\ufffd", page)


def _task(comparison: Comparison) -> str:
    if not comparison.translation:
        return "Prompt to response"
    if len(comparison.parts) > _NAMED_DIRECTIONS:
        return f"{len(comparison.parts)} directions"
    return ", ".join(" to ".join(map(english_name, each)) for each in comparison.by_direction)
