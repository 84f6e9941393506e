"""What `details=1` adds to the answer for a text."""

from collections.abc import Sequence
from typing import Any

from gemma_keras.inference.tasks import Task
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.review import advice
from gemma_keras.text.glossary import Glossary
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Problem


def of_text(tasks: Sequence[Task], model: LoadedModel) -> dict[str, Any]:
    """The terms and the matches that a text used, why it may need a look, and each segment's own details."""
    template = model.network.template
    terms, matches, segments, results = [], [], [], list(map(result_of, tasks))
    for task, result in zip(tasks, results, strict=True):
        direction = template.direction_of(task.pair)
        memory, glossary = model.resources.memory(direction), model.resources.glossary(direction)
        terms += [{"source": t.source, "targets": t.targets, "met": t not in result.missed} for t in result.terms]
        sentences = []
        for place, piece in enumerate(task.split.pieces):
            count = 1 if task.parts[place].made_by == "memory" else template.matches
            matches += [match._asdict() for match in memory.matches(piece, count, task.pair.context)]
            sentence = _with_missed_terms(task.parts[place], piece, result, glossary)
            sentences.append(_described(piece, sentence, direction))
        segments.append(_described(task.pair.source, result, direction) | {"sentences": sentences})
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


def _with_missed_terms(sentence: Checked, source: str, segment: Checked, glossary: Glossary) -> Checked:
    """Terms are checked for a whole segment. A sentence gets those of the missed ones that stand in its source."""
    names = {term.source for term in segment.missed}
    missed = [term for term in glossary.find(source) if term.source in names] if names else []
    return sentence._replace(missed=missed, problems=[*sentence.problems, Problem.MISSED_TERMS]) if missed else sentence


def _described(source: str, checked: Checked, direction: Direction) -> dict[str, Any]:
    return {
        "source": source,
        "text": checked.text,
        "made_by": checked.made_by,
        "confidence": checked.confidence,
        "problems": checked.problems,
        "needs_a_look": checked.needs_a_look,
        "warnings": [each._asdict() for each in advice.on(source, checked, direction.target_lang)],
    }
