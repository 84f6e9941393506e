"""People's corrections: checked, stored, and then put in front of the model's memory."""

import dataclasses
import logging
import threading
from collections.abc import Sequence

from gemma_keras import storage
from gemma_keras.config import DataConfig
from gemma_keras.corpus.context import Reading, listing
from gemma_keras.corpus.formats.corrections import latest_pairs
from gemma_keras.errors import UserError
from gemma_keras.inference.checking import has_codes_of
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.serving.corrected_memory import CorrectedMemory
from gemma_keras.storage import correction_log, disk
from gemma_keras.text import codes, icu
from gemma_keras.text.languages import Direction

logger = logging.getLogger(__name__)
_LONGEST = 10_000
# A translation waits no longer than this for corrections that are being stored.
_PATIENCE_SECONDS = 1


class Corrections:
    """The corrections in one file. It is read when this is made, so that a wrong one fails before a model loads."""

    def __init__(self, location: str) -> None:
        if storage.is_remote(location) or not location.endswith(".jsonl"):
            raise UserError(
                f"--suggestions names a .jsonl file on a local disk, such as corrections.jsonl, and not {location}."
            )
        self._path = disk.path_of(location)
        self._log = correction_log.append(self._path, [])
        self._memories: dict[Direction, CorrectedMemory] = {}
        self._one_at_a_time = threading.Lock()

    def attached_to(self, model: LoadedModel) -> LoadedModel:
        """The model with memories that have every correction, also those that are added later."""
        self._memories = {each: CorrectedMemory(model.resources.memory(each), each) for each in model.directions}
        self._use(self._log)
        resources = dataclasses.replace(model.resources, memories={**model.resources.memories, **self._memories})
        return dataclasses.replace(model, resources=resources)

    def add(self, pairs: Sequence[tuple[str, str]], direction: Direction) -> None:
        """When it returns, the pairs are on the disk and in the memory."""
        new = [correction_log.correction(*pair, *direction) for pair in pairs]
        with self._one_at_a_time:
            self._use(correction_log.append(self._path, new))

    def refresh(self) -> None:
        """Takes in what another server or a person has done to the file. If it is damaged, the memory stays."""
        version = correction_log.version(self._path)
        if version == self._log.version or not self._one_at_a_time.acquire(timeout=_PATIENCE_SECONDS):
            return
        try:
            if correction_log.version(self._path) != self._log.version:
                self._use(correction_log.read(self._path))
        except UserError as error:
            logger.error("%s", error)
            self._log = self._log._replace(version=version)
        finally:
            self._one_at_a_time.release()

    def _use(self, log: correction_log.Log) -> None:
        pairs = latest_pairs(log.corrections, Reading(DataConfig(data=str(self._path)), *self._memories))
        for direction, memory in self._memories.items():
            memory.correct([(pair.source, pair.target) for pair in pairs if pair.direction == direction])
        self._log = log


def check(source: str, target: str, model: LoadedModel, direction: Direction) -> None:
    """Refuses a correction that the memory would never give back."""
    if max(len(source), len(target)) > _LONGEST:
        raise UserError(f"a corrected line may have {_LONGEST:,} characters at most. Send its sentences one by one.")
    if not has_codes_of(source, target, direction.target_lang):
        own, given = (listing(code.text for code in codes.find(text)) for text in (source, target))
        order = "and every plural form of its language" if icu.find(source) else "as often and in a valid order"
        raise UserError(
            f"the correction must have the tags and placeholders of its source, {order}. "
            f"The source has: {own}. The correction has: {given}."
        )
    glossary = model.resources.glossary(direction)
    if missed := glossary.missed(glossary.find(source), target):
        terms = listing(f"{term.source} → {' or '.join(term.targets)}" for term in missed)
        raise UserError(f"the correction lacks the glossary's terms: {terms}. Use them, or change the glossary.")
