"""People's translations into one language: those in the files, those leaving them, and those that have left."""

import collections
import re
from collections.abc import Sequence

from rapidfuzz import fuzz

from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents.updating.units import TAG, NewText, Unit
from gemma_keras.storage.kept_texts import KeptText
from gemma_keras.text import codes, segments
from gemma_keras.text.plural_categories import CATEGORIES

_BySource = dict[tuple[str, ...], list[KeptText]]


class Recall:
    def __init__(self, live: Sequence[KeptText], leaving: Sequence[KeptText], earlier: Sequence[KeptText]) -> None:
        self._lists = live, leaving, earlier
        self._live, self._leaving, self._earlier = map(_by_source, self._lists)

    def exact(self, unit: Unit) -> NewText | None:
        """A person's translation of the unit's source.

        A text that has left a file comes back as it was, since its key was renamed or its paragraph moved. A copy of
        one that stands under another context may not suit this one, so it is marked.
        """
        live, leaving, earlier = (
            [each for each in found.get(_stripped(unit.source.parts), ()) if _fits(each, unit)]
            for found in (self._live, self._leaving, self._earlier)
        )
        if leaving:
            return _as_new(max(leaving, key=lambda each: fuzz.ratio(each.context, unit.context)), unit)
        if alike := [each for each in live if each.context == unit.context]:
            return _as_new(_commonest(alike), unit, is_doubtful=len({each.target for each in alike}) > 1)
        if alike := [each for each in earlier if each.context == unit.context]:
            return _as_new(alike[-1], unit)
        if copies := [each for each in live if _keeps_codes(each, unit)]:
            is_same = bool(earlier) and earlier[-1].target == _commonest(copies).target
            return _as_new(earlier[-1], unit) if is_same else _as_new(_commonest(copies), unit, is_doubtful=True)
        return _as_new(earlier[-1], unit) if earlier else None

    def pairs(self) -> list[Pair]:
        """The memory for the model. A source that a file still has loses the translations that it once had."""
        live, leaving, earlier = (
            [Pair(source, target, context=each.context) for each in texts for source, target in each.pairs()]
            for texts in self._lists
        )
        current = {pair.source for pair in (*live, *leaving)}
        latest = {(pair.source, pair.context): pair for pair in earlier if pair.source not in current}
        return [*latest.values(), *leaving, *live]


def padded(text: str, source: str) -> str:
    """The text with the white space that the source has around it."""
    return source.replace(source.strip(), text.strip(), 1) if source.strip() else source


def _stripped(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(str.strip, texts))


def _by_source(texts: Sequence[KeptText]) -> _BySource:
    found: _BySource = {}
    for each in texts:
        if each.by != "unknown":
            found.setdefault(_stripped(each.source), []).append(each)
    return found


def _fits(kept: KeptText, unit: Unit) -> bool:
    """Whether it can be written into this unit without any change to its words or its codes."""
    if len(kept.target) != len(unit.forms) or _is_another_form(kept, unit):
        return False
    for form, text in zip(unit.forms, kept.target, strict=True):
        if not text.strip() or (unit.place and segments.has_letters(form) and not segments.has_letters(text)):
            return False
    has_markup = bool(kept.markup) or any(map(TAG.search, (*unit.forms, *kept.target)))
    return not has_markup or _keeps_codes(kept, unit)


def _is_another_form(kept: KeptText, unit: Unit) -> bool:
    """Russian's `few` has the same source as its `other`, but not the same words."""
    ours, theirs = (re.split(r"[._]", context)[-1] for context in (unit.context, kept.context))
    form = unit.messages[0].form if len(unit.messages) == 1 else None
    if form and (not form.is_usual or (unit.is_spare and form.sample)):
        return ours != theirs or not _keeps_codes(kept, unit)
    return ours != theirs and kept.by == "draft" and theirs in CATEGORIES[:-1]


def _keeps_codes(kept: KeptText, unit: Unit) -> bool:
    return all(map(codes.are_kept, unit.forms, kept.target))


def _commonest(texts: list[KeptText]) -> KeptText:
    counts = collections.Counter(each.target for each in texts)
    return max(texts, key=lambda each: counts[each.target])


def _as_new(kept: KeptText, unit: Unit, *, is_doubtful: bool = False) -> NewText:
    texts = kept.target if kept.source == unit.source.parts else tuple(map(padded, kept.target, unit.forms))
    return NewText(texts, is_marked=is_doubtful or kept.by == "draft", is_verbatim=True)
