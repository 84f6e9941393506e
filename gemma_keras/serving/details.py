"""What `details=1` adds to the answer for a text."""

from collections.abc import Sequence
from typing import Any

from gemma_keras.inference.translation import Task
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text.segment import Checked


def of_text(tasks: Sequence[Task], model: LoadedModel) -> dict[str, Any]:
    """The terms and the matches that a text used, why it may need a look, and each segment's own details."""
    template = model.network.template
    terms, matches, segments, results = [], [], [], list(map(result_of, tasks))
    for task, result in zip(tasks, results, strict=True):
        memory = model.resources.memory(template.direction_of(task.pair))
        terms += [{"source": t.source, "targets": t.targets, "met": t not in result.missed} for t in result.terms]
        sentences = []
        for place, piece in enumerate(task.split.pieces):
            count = 1 if task.parts[place].made_by == "memory" else template.matches
            matches += [match._asdict() for match in memory.matches(piece, count, task.pair.context)]
            sentences.append(_described(piece, task.parts[place]))
        segments.append(_described(task.pair.source, result) | {"sentences": sentences})
    return {
        "confidence": min((result.confidence for result in results), default=1.0),
        "terms": terms,
        "matches": matches,
        "problems": sorted({problem for result in results for problem in result.problems}),
        "segments": segments,
    }


def result_of(task: Task) -> Checked:
    """A text that is in the target language already has no result, and stays as its writer left it."""
    return task.result or Checked(task.pair.source, "person")


def _described(source: str, checked: Checked) -> dict[str, Any]:
    return {
        "source": source,
        "text": checked.text,
        "made_by": checked.made_by,
        "confidence": checked.confidence,
        "problems": checked.problems,
        "needs_a_look": checked.needs_a_look,
    }
