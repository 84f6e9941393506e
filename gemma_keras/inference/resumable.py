"""Translating a window of segments at a time, so that a job that was stopped can go on from its journal."""

import logging
from collections.abc import Sequence
from typing import Any

from gemma_keras.inference.reporting import TranslateBar
from gemma_keras.inference.translation import Pipeline
from gemma_keras.storage.journal import Journal
from gemma_keras.text.glossary import Term
from gemma_keras.text.segment import Checked, Problem, Segment

logger = logging.getLogger(__name__)
# Sources are sorted by length within a window of this many batches, and saved when the window is done.
_BATCHES_A_WINDOW = 4


class Resumable:
    """A pipeline whose results go into a journal, and come from it as far as it goes."""

    def __init__(self, pipeline: Pipeline, journal: Journal) -> None:
        self.pipeline, self._journal = pipeline, journal
        self.window = _BATCHES_A_WINDOW * pipeline.config.decode_batch_size
        self._started = False

    def translate(self, segments: Sequence[Segment], numbers: Sequence[int], bar: TranslateBar) -> list[Checked]:
        """The next segments' translations."""
        results: list[Checked] = []
        for segment in segments:
            recalled = self._recall(segment)
            if recalled is None:
                break
            results.append(recalled)
        if results and not self._started:
            logger.info("Going on from the %s that an earlier attempt translated.", bar.unit)
        self._started = True
        bar.add(len(results))
        for start in range(len(results), len(segments), self.window):
            window = slice(start, start + self.window)
            translations = self.pipeline.translate(segments[window], numbers[window], on_done=bar.add)
            for segment, checked in zip(segments[window], translations, strict=True):
                saved = {name: value for name, value in checked._asdict().items() if name != "segment"}
                self._journal.add(_given(segment), saved)
            results += translations
        return results

    def _recall(self, segment: Segment) -> Checked | None:
        saved = self._journal.recall(_given(segment))
        if saved is None:
            return None
        checked = Checked(**saved, segment=segment)
        return checked._replace(
            problems=list(map(Problem, checked.problems)), terms=_terms(checked.terms), missed=_terms(checked.missed)
        )


def _given(segment: Segment) -> str:
    """The place is left out, since an edit above a segment moves it and changes nothing else."""
    return repr((segment.text, segment.context, segment.match, *filter(None, [segment.original])))


def _terms(saved: Sequence[Any]) -> list[Term]:
    return [Term(source, tuple(targets), *rest) for source, targets, *rest in saved]
