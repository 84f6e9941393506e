"""A translator's resources, the memory and the glossary, and what a prompt shows of them."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gemma_keras.config import DataConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.plausibility import refuse_if_implausible
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.corpus.sampling import sample_of
from gemma_keras.data.encoder import Encoder
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.glossary import Glossary, Term
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Match, Memory

# A file's name as a flag gives it, pairs, or a mapping from each source to its target or targets.
Entries = str | os.PathLike[str] | Mapping[str, str | Sequence[str]] | Iterable[Sequence[Any]] | None


@dataclasses.dataclass(frozen=True)
class Resources:
    """A memory and a glossary for each direction that has one."""

    memories: Mapping[Direction, Memory] = dataclasses.field(default_factory=dict)
    glossaries: Mapping[Direction, Glossary] = dataclasses.field(default_factory=dict)

    def memory(self, direction: Direction) -> Memory:
        return self.memories.get(direction) or Memory()

    def glossary(self, direction: Direction) -> Glossary:
        return self.glossaries.get(direction) or Glossary()

    def remembered(self) -> Iterator[Pair]:
        """The pairs of all the memories, each as often as it was given. `extended` makes the same memories of them."""
        for direction, memory in self.memories.items():
            for source, target, context in memory.entries():
                yield Pair(source, target, *direction, context=context)

    def terms(self) -> Iterator[Pair]:
        """The entries of all the glossaries."""
        for direction, glossary in self.glossaries.items():
            for source, target in glossary.entries:
                yield Pair(source, target, *direction)

    def without(self, sources: Iterable[str]) -> "Resources":
        """With these sources taken out of the memories, so that no prompt can show their answers."""
        hidden = {source.strip() for source in sources}
        memories = dict(self.memories)
        for direction, memory in self.memories.items():
            if any(memory.exact(source) for source in hidden):
                own = (pair for pair in self.remembered() if pair.direction == direction)
                memories[direction] = Memory(pair for pair in own if pair.source not in hidden)
        return Resources(memories, self.glossaries)

    def lent(self, own: Direction | None, direction: Direction) -> "Resources":
        """A copy in which `direction`, if it has none, gets the memory and the glossary of `own`."""
        memories = {direction: self.memories[own]} if own and own in self.memories else {}
        glossaries = {direction: self.glossaries[own]} if own and own in self.glossaries else {}
        return Resources({**memories, **self.memories}, {**glossaries, **self.glossaries})

    def extended(
        self, *directions: Direction, memory: Entries = None, glossary: Entries = None, force: bool = False
    ) -> "Resources":
        """A copy in which, for these directions, `memory` wins over the old pairs and `glossary` replaces the old.

        A file that is mostly wrong is refused, unless `force` is set.
        """
        memories, glossaries = dict(self.memories), dict(self.glossaries)
        for direction, pairs in _read(memory, directions, "memory", force).items():
            if pairs:
                memories[direction] = self.memory(direction).updated(pairs)
        if glossary is not None:
            for direction, terms in _read(glossary, directions, "glossary", force).items():
                glossaries[direction] = Glossary(terms, direction)
        return Resources(memories, glossaries)

    def renderer(self, encoder: Encoder, max_seq_len: int) -> Callable[[Pair], str]:
        return lambda pair: self.rendered(pair, encoder, max_seq_len)

    def rendered(self, pair: Pair, encoder: Encoder, max_seq_len: int, best: Match | None = None) -> str:
        """A pair's source with its matches and terms, as far as the template takes them. `best` is the first match."""
        if pair.whole_prompt or not encoder.template.terms:
            return pair.source
        source, direction = pair.source.strip(), encoder.template.direction_of(pair)
        matches = self.memory(direction).matches(source, encoder.template.matches, pair.context)
        if best:
            matches = [best, *(match for match in matches if match.source != best.source)][: encoder.template.matches]
        terms = self.glossary(direction).find(source)
        return fitting(pair._replace(source=source), matches, terms, encoder, max_seq_len)


def fitting(pair: Pair, matches: list[Match], terms: list[Term], encoder: Encoder, max_seq_len: int) -> str:
    """The rendered source. Where the pair would outgrow its row, the worst matches give way, and then the terms."""
    template = encoder.template.for_pair(pair)
    while matches or terms:
        text = template.render(pair.source, matches, terms)
        if len(encoder.prompt_lists([text], template)[0]) + len(encoder.vocabulary.encode(pair.target)) < max_seq_len:
            return text
        if matches:
            matches = matches[:-1]
        else:
            terms = []
    return pair.source


def _read(
    entries: Entries, directions: Sequence[Direction], name: str, force: bool
) -> dict[Direction, list[Sequence[Any]]]:
    """Each direction's pairs. One that names no languages is for the only direction."""
    found: dict[Direction, list[Sequence[Any]]] = {direction: [] for direction in directions}
    pairs = _pairs(entries, directions, name, force)
    for pair in pairs:
        named = pair.direction if isinstance(pair, Pair) and all(pair.direction) else None
        if not named and len(directions) > 1:
            raise UserError(f"With several directions, the {name} must be a file, or Pairs that name their languages.")
        for direction in [named] if named and named in found else directions:
            if not named or all(map(languages.fit, named, direction)):
                found[direction].append(pair)
    if pairs and not any(found.values()):
        raise UserError(f"The {name}'s pairs name other languages than {languages.spell_directions(directions)}.")
    return found


def _pairs(entries: Entries, directions: Sequence[Direction], name: str, force: bool) -> list[Sequence[Any]]:
    if entries is None or (isinstance(entries, str) and not entries):
        return []
    if isinstance(entries, str | os.PathLike):
        try:
            read = list(read_pairs(DataConfig(data=os.fspath(entries), force=force), *directions))
        except UserError as error:
            # Those flags are about --data, and one of them would have to suit every file.
            message = f"Cannot read --{name}: {error}"
            if "--encoding" in message or "_column" in message:
                message += f" For --{name}, save the file as UTF-8, with just the two languages' columns."
            raise UserError(message) from None
        if not force:  # In a glossary, equal sides mean "do not translate".
            judged = (pair for pair in read if name == "memory" or pair.source != pair.target)
            refuse_if_implausible(sample_of(judged), f"The {name}")
        return list(read)
    pairs = _rows(entries)
    for row in pairs:
        match row:
            case (str(), str(), *_):
                pass
            case _:
                raise UserError(f"{name} takes a file's name, a dict or (source, target) pairs, and not {row!r:.200}.")
    return pairs


def _rows(entries: Any) -> list[Any]:
    """The rows of a DataFrame, a dict, a Series, an array or a list, unchecked."""
    if hasattr(entries, "itertuples"):
        if {"source", "target"} <= set(entries.columns):
            entries = entries[["source", "target"]]
        elif len(entries.columns) != 2:
            raise UserError(f"Of the columns {list(entries.columns)!r:.200}, pass just the source's and the target's.")
        return list(entries.itertuples(index=False, name=None))
    if hasattr(entries, "items"):
        return [
            (source, target)
            for source, value in entries.items()
            for target in (value if isinstance(value, Iterable) and not isinstance(value, str) else [value])
        ]
    if hasattr(entries, "tolist"):
        entries = entries.tolist()
    return list(entries) if isinstance(entries, Iterable) else [entries]
