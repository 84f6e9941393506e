"""TMX 1.1 to 1.4 translation memories."""

import functools
import itertools
from collections.abc import Iterable, Iterator

from gemma_keras.corpus.context import Reading, Use, listing
from gemma_keras.corpus.formats.xml import inline
from gemma_keras.corpus.formats.xml.units import Unit
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.text import languages


def read(name: str, units: Iterable[Unit], reading: Reading) -> Iterator[Pair]:
    """A pair for each translation in a unit, which may have several into one language."""

    @functools.lru_cache(maxsize=1024)
    def choose(labels: tuple[str, ...]) -> list[tuple[int, int, Use]]:
        chosen: list[tuple[int, int, Use]] = []
        for direction in reading.directions:
            source_lang, target_lang = direction
            sources = _side(name, labels, source_lang, target_lang, "--source_lang")
            targets = _side(name, labels, target_lang, source_lang, "--target_lang")
            if sources == targets:
                sources, targets = sources[:1], targets[1:]
            if sources and targets:
                reading.note(name, f"TMX, source from {labels[sources[0]]}, target from {labels[targets[0]]}")
            chosen += itertools.product(sources, targets, [Use(direction, False)])
        return chosen

    for unit in units:
        variants = unit.element.findall("tuv")
        # Before version 1.3 the attribute was `lang`.
        labels = tuple(variant.get("xml:lang") or variant.get("lang") or "" for variant in variants)
        if "" in labels:
            raise UserError(f"{unit.origin}: a <tuv> has no xml:lang. Add it, or remove the unit.")
        indices = choose(labels)
        if not indices:
            reading.leave_out("units without both languages", unit.origin, labels)
        for *sides, use in indices:
            source, target = (variants[side].find("seg") for side in sides)
            source_text, target_text = inline.texts(source, target, unit.element, name, reading)
            yield from reading.pairs(source_text, target_text, unit.origin, [use])


def _side(name: str, labels: tuple[str, ...], wanted: str, other: str, flag: str) -> list[int]:
    indices = languages.best_fits(labels, wanted, other)
    if len({languages.parse(labels[index]) for index in indices}) > 1:
        forms = listing(labels[index] for index in indices)
        raise UserError(f"{name} has several forms of {wanted} in one unit: {forms}. Choose one with {flag}.")
    return indices
