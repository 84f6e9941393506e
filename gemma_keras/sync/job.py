"""What `sync` does, from the flags to the closing lines. The model is only a function here."""

import collections
import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gemma_keras import storage
from gemma_keras.config import PromptConfig, SyncConfig, TextConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.storage import kept_texts, sync_lock
from gemma_keras.sync import checking, project, writing
from gemma_keras.sync.plan import Change, LanguagePlan
from gemma_keras.sync.project import Language, Project
from gemma_keras.sync.survey import survey
from gemma_keras.text.segment import Checked, Segment

logger = logging.getLogger(__name__)


class LanguageOrder(NamedTuple):
    """One language's work for the model. `memory` are people's pairs, and `project` has all of the languages."""

    language: Language
    segments: list[Segment]
    memory: list[Pair]
    project: Project


# Gives a translation for each segment. Its block ends once they are safe in the files, so it may keep a journal.
TranslateOrder = Callable[[LanguageOrder], contextlib.AbstractContextManager[Sequence[Checked]]]


class SyncJob:
    """`model` is the flag, which is only looked at for the languages that the other flags leave out."""

    def __init__(self, text: TextConfig, prompt: PromptConfig, settings: SyncConfig, model: str = "") -> None:
        self._text, self._prompt, self._model = text, prompt, model
        if not settings.lock or storage.is_remote(settings.lock):
            raise UserError("--lock must be a file on this machine, such as gemma-keras.lock.")
        self.lock_path = project.real(settings.lock)

    def check(self) -> None:
        """Prints each key that needs work, and then fails if there was one."""
        lock = sync_lock.read(self.lock_path)
        found, faults = project.find(self._text, self._prompt, self._model, lock), 0
        for language in found.languages:
            lines = list(checking.findings(survey(found, language, lock)))
            print(*lines or [f"{language.tag}: up to date."], sep="\n")
            faults += len(lines)
        if faults:
            raise UserError(f"Translations that need work: {faults:,}. Run sync, and mend any wrong codes by hand.")

    def run(self, translate: TranslateOrder | None) -> None:
        """Every file is read before any is written, so a broken one changes nothing."""
        with writing.alone(self.lock_path):
            lock = sync_lock.read(self.lock_path)
            found = project.find(self._text, self._prompt, self._model, lock)
            earlier = kept_texts.read(kept_texts.beside(lock.path))
            plans = [LanguagePlan(survey(found, language, lock), earlier) for language in found.languages]
            if translate is None and (count := sum(len(plan.segments) for plan in plans)):
                raise UserError(f"--model is missing, and there is text to translate (segments: {count:,}).")
            review = self._review(found, plans)
            results: list[Checked] = []
            for index, language in enumerate(found.languages):
                if index and any(map(found.holds_every_language, found.files)):
                    # The language before has changed the file that they share.
                    plans[index] = LanguagePlan(survey(found, language, lock), earlier)
                plan = plans[index]
                with contextlib.ExitStack() as stack:
                    done: Sequence[Checked] = []
                    if translate and plan.segments:
                        done = stack.enter_context(
                            translate(LanguageOrder(language, plan.segments, plan.recall.pairs(), found))
                        )
                    changes = writing.commit(lock, plan.survey, list(plan.changes(done)))
                review(language, changes)
                results += _report(language, changes)
        left_alone = [f"{shown}: {why}." for plan in plans for shown, why in plan.survey.left_alone.items()]
        if left_alone:
            listed = "\n  ".join(left_alone)
            raise UserError(f"These files were left as they are, so that nothing in them is lost:\n  {listed}")
        if self._text.strict and (count := sum(bool(result.problems) for result in results)):
            raise UserError(
                f"{count:,} of {len(results):,} segments have a problem, which --strict does not allow. "
                "The files were written."
            )

    def _review(self, found: Project, plans: list[LanguagePlan]) -> Callable[[Language, list[Change]], None]:
        """A list that a person has edited stands in the way only of a run that would replace it."""
        path = self._text.review
        if not path or (storage.exists(path) and not any(plan.segments for plan in plans)):
            return lambda *_: None
        from gemma_keras.sync.listing import GrowingList  # Not at the top, where it would slow every run.

        return GrowingList(found, [str(self.lock_path), self._prompt.memory, self._prompt.glossary]).add


def _report(language: Language, changes: list[Change]) -> list[Checked]:
    """Prints the language's closing line, and gives its new translations."""
    counts = sum((change.counts for change in changes), collections.Counter[str]())
    results = [each.checked for change in changes for each in change.results]
    for change in changes:
        if change.file.source is None and change.content is not None:
            logger.warning(
                "The source of %s is gone. It holds a person's work, so delete it yourself.", change.file.shown
            )
    listed = ", ".join(f"{counts[name]:,} {name}" for name in ("added", "changed", "kept", "removed"))
    print(f"{language.tag}: {listed}; {sum(result.needs_a_look for result in results):,} need a look.", flush=True)
    return results
