"""People's corrections: checked, stored, and then put in front of the model's memory."""

import dataclasses
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence

from gemma_keras.config import DataConfig
from gemma_keras.corpus.context import Reading, listing
from gemma_keras.corpus.formats.corrections import latest_pairs
from gemma_keras.errors import UserError
from gemma_keras.inference.checking import has_codes_of
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.storage import correction_log, disk
from gemma_keras.text import codes, icu, segments
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import ExactMatch, Match, Memory

_LONGEST = 10_000


class Corrections:
    """The corrections in one file. It is read when this is made, so that a wrong one fails before a model loads."""

    def __init__(self, location: str) -> None:
        self._path = disk.path_of(location)
        self._stored = correction_log.opened(self._path)
        self._memories: dict[Direction, _CorrectedMemory] = {}
        self._one_at_a_time = threading.Lock()

    def attached_to(self, model: LoadedModel) -> LoadedModel:
        """The model with memories that have every correction, also those that are added later."""
        pairs = latest_pairs(self._stored, Reading(DataConfig(data=str(self._path)), *model.directions))
        for direction in model.directions:
            self._memories[direction] = _CorrectedMemory(model.resources.memory(direction), direction)
            self._memories[direction].add((pair.source, pair.target) for pair in pairs if pair.direction == direction)
        resources = dataclasses.replace(model.resources, memories={**model.resources.memories, **self._memories})
        return dataclasses.replace(model, resources=resources)

    def add(self, pairs: Sequence[tuple[str, str]], direction: Direction) -> None:
        """When it returns, the pairs are on the disk and in the memory."""
        with self._one_at_a_time:
            correction_log.append(self._path, [correction_log.correction(*pair, *direction) for pair in pairs])
            self._memories[direction].add(pairs)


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


class _CorrectedMemory(Memory):
    """A memory with corrections in front of it. They have an index of their own, so a large one is never rebuilt."""

    def __init__(self, base: Memory, direction: Direction) -> None:
        self._base, self._direction = base, direction
        self._corrected = Memory()
        # A long text is translated by the sentence, so a correction's sentences are matches too. They are paired by
        # their order alone, which is too unsure for an exact match.
        self._similar = Memory()

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Other threads see the old memories until the new ones are ready."""
        whole = dict(pairs)
        sentences = (each for pair in whole.items() for each in segments.aligned(*pair, self._direction, 0))
        own = {source: target for source, target in sentences if not self._corrected.exact(source)} | whole
        similar = self._similar.updated(own.items())
        similar.matches("", 1)  # This builds its index.
        self._corrected, self._similar = self._corrected.updated(whole.items()), similar

    def __len__(self) -> int:
        return len(self._base) + len(self._corrected)

    def entries(self) -> Iterator[tuple[str, str, str]]:
        return itertools.chain(self._base.entries(), self._corrected.entries())

    def exact(self, source: str, context: str = "") -> ExactMatch | None:
        return self._corrected.exact(source) or self._base.exact(source, context)

    def matches(self, source: str, count: int, context: str = "", *, but_itself: bool = False) -> list[Match]:
        found = self._similar.matches(source, count, but_itself=but_itself)
        others = self._base.matches(source, count, context, but_itself=but_itself)
        found += [match for match in others if not self._similar.exact(match.source)]
        return sorted(found, key=lambda match: -match.similarity)[:count]
