"""A translator's resources, the memory and the glossary, and what a prompt shows of them."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gemma_keras.config import DataConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.data.encoder import Encoder
from gemma_keras.errors import UserError
from gemma_keras.text.glossary import Glossary, Term
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Match, Memory

# A file's name as a flag gives it, pairs, or a mapping from each source to its target or targets.
Entries = str | os.PathLike[str] | Mapping[str, str | Sequence[str]] | Iterable[Sequence[Any]] | None


@dataclasses.dataclass(frozen=True)
class Resources:
    memory: Memory = dataclasses.field(default_factory=Memory)
    glossary: Glossary = dataclasses.field(default_factory=Glossary)

    def extended(self, direction: Direction, *, memory: Entries = None, glossary: Entries = None) -> "Resources":
        """With more pairs in the memory, which win over those that it has, and with another glossary."""
        more = _read(memory, direction, "memory")
        return Resources(
            Memory([*self.memory.targets.items(), *more]) if more else self.memory,
            self.glossary if glossary is None else Glossary(_read(glossary, direction, "glossary"), direction),
        )

    def renderer(self, encoder: Encoder, max_seq_len: int) -> Callable[[Pair], str]:
        """Gives a pair's source with its matches and terms, as far as the template takes them."""

        def render(pair: Pair) -> str:
            if pair.whole_prompt or not encoder.template.terms:
                return pair.source
            source = pair.source.strip()
            matches, terms = self.memory.matches(source, encoder.template.matches), self.glossary.find(source)
            return fitting(pair._replace(source=source), matches, terms, encoder, max_seq_len)

        return render


def fitting(pair: Pair, matches: list[Match], terms: list[Term], encoder: Encoder, max_seq_len: int) -> str:
    """The rendered source. Where the pair would outgrow its row, the worst matches give way, and then the terms."""
    while matches or terms:
        text = encoder.template.render(pair.source, matches, terms)
        if len(encoder.prompt_lists([text])[0]) + len(encoder.vocabulary.encode(pair.target)) < max_seq_len:
            return text
        matches, terms = matches[:-1], terms if matches else []
    return pair.source


def _read(entries: Entries, direction: Direction, name: str) -> list[Sequence[Any]]:
    if not entries:
        return []
    if isinstance(entries, str | os.PathLike):
        try:
            return list(read_pairs(DataConfig(data=os.fspath(entries)), direction))
        except UserError as error:
            # Those flags are about --data, and one of them would have to suit every file.
            advice = any(flag in str(error) for flag in ("--encoding", "_column"))
            own = f" For --{name}, save the file as UTF-8, with just the two languages' columns." * advice
            raise UserError(f"Cannot read --{name}: {error}{own}") from None
    if isinstance(entries, Mapping):
        entries = [
            (key, each) for key, value in entries.items() for each in ([value] if isinstance(value, str) else value)
        ]
    pairs = list(entries)
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) < 2 or not all(isinstance(text, str) for text in pair[:2]):
            raise UserError(f"{name} takes a file's name, a dict or (source, target) pairs, and not {pair!r:.200}.")
    return list(pairs)
