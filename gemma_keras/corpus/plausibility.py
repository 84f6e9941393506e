"""Judging a corpus as a whole from a sample: whether it holds translations, and whether it can be what was meant."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from gemma_keras.corpus.checks import Check, check_languages, examine
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.text import detection, languages

# The detector needs about this much text, so shorter pairs are judged together with their neighbours.
_ENOUGH_CHARACTERS = 40
# A handful of odd pairs, such as a memory of names that stay as they are, says nothing about a corpus.
_FEWEST_SUSPECTS = 10


def look_translated(sample: Sequence[Pair]) -> bool:
    """Whether the pairs are meant as translations: their two sides are in two languages, and about as long."""
    given = [pair for pair in sample if not pair.whole_prompt]
    pairs = [pair for pair in given if pair.source != pair.target]
    if 10 * len(pairs) < len(given):
        return True  # No task is nearly all copies, so these are translations that were never filled in.
    if not pairs or not detection.available() or 5 * _count(examine(pairs, ()), Check.LENGTH_RATIO) > len(pairs):
        return False
    if pairs[0].target_lang and not detection.knows(pairs[0].target_lang):
        return True  # Only the user can have named such a language.
    languages_found = collections.Counter[int]()
    for group in _long_enough(pairs):
        joined = _joined(group)
        found = {detection.sure_language(joined.source), detection.sure_language(joined.target)}
        if None not in found:
            languages_found[len(found)] += len(group)
    return languages_found[2] > max(languages_found[1], len(pairs) / 5)


def refuse_if_implausible(sample: Sequence[Pair], name: str, *, translates: bool = True) -> None:
    """Refuses data that is mostly wrong. `name` says which data it is."""
    if fault := next(faults(sample, translates=translates), None):
        raise UserError(f"{name} looks wrong. {fault} To use it as it is, pass --force.")


def faults(sample: Sequence[Pair], *, translates: bool = True) -> Iterator[str]:
    """For each direction whose pairs are mostly wrong, the cause and the fix."""
    by_direction = collections.defaultdict(list)
    for pair in sample:
        by_direction[pair.direction].append(pair)
    for pairs in by_direction.values():
        fault = _garbled(pairs)
        translations = [pair for pair in pairs if not pair.whole_prompt]
        if not fault and translates and translations:
            fault = _in_wrong_languages(translations) or _not_translations(translations)
        if fault:
            yield fault


def _garbled(pairs: list[Pair]) -> str | None:
    """Only text outside ASCII can show a wrong encoding, so the share is of those pairs."""
    garbled = _count(examine(pairs, ()), Check.MOJIBAKE)
    outside_ascii = sum(not (pair.source + pair.target).isascii() for pair in pairs)
    if _is_most(garbled, outside_ascii) and 10 * garbled > len(pairs):
        return (
            f"{garbled / len(pairs):.0%} of the pairs are garbled, as when é becomes Ã©. Export the text again as "
            "UTF-8, name its real --encoding, or drop those pairs with --clean."
        )
    return None


def _in_wrong_languages(pairs: list[Pair]) -> str | None:
    """Much text cannot be judged either way, so the doubted pairs are set against those that look right."""
    source_lang, target_lang = pairs[0].direction
    if not (source_lang and target_lang and detection.available()):
        return None
    doubted: dict[int, list[Pair]] = {Check.SWAPPED_LANGUAGES: [], Check.WRONG_LANGUAGE: []}
    right = 0
    for group in _long_enough([pair for pair in pairs if pair.source != pair.target]):
        joined = _joined(group)
        if finding := check_languages(joined):
            doubted[finding] += group
        elif _may_be_in(joined.source, source_lang) and _may_be_in(joined.target, target_lang):
            right += len(group)
    swapped, foreign = doubted.values()
    count = len(swapped) + len(foreign)
    if not _is_most(count, count + right) or 5 * count <= len(pairs):
        return None
    if len(swapped) > len(foreign):
        return (
            f"The sides look swapped: it reads as {target_lang}:{source_lang}, not {source_lang}:{target_lang}. "
            "Exchange the files, or --source_column and --target_column."
        )
    joined = _joined(foreign)
    found = ":".join(detection.likely_language(text) or "?" for text in (joined.source, joined.target))
    return (
        f"Most of the text is in another language: it reads as {found}, not {source_lang}:{target_lang}. "
        "Check --source_lang and --target_lang, or pass --task=other if these are not translations."
    )


def _not_translations(pairs: list[Pair]) -> str | None:
    findings = examine(pairs, ())
    source_lang, target_lang = map(languages.primary, pairs[0].direction)
    if source_lang and source_lang == target_lang:  # Between two forms of one language, most sentences stay.
        findings &= ~np.uint16(Check.IDENTICAL_SIDES)
    copied = _count(findings, Check.IDENTICAL_SIDES)
    if _is_most(copied, len(pairs)):
        return (
            f"{copied / len(pairs):.0%} of the targets are copies of their sources. Check --source_column and "
            "--target_column, or drop those pairs with --clean."
        )
    suspect = _count(findings, Check.IDENTICAL_SIDES | Check.MOJIBAKE | Check.LENGTH_RATIO)
    if _is_most(suspect, len(pairs)):
        return (
            f"{suspect / len(pairs):.0%} of the targets are copied, garbled, or far longer or shorter than their "
            "sources. `gemma-keras inspect` shows them, and --clean drops them. If these are not translations, "
            "pass --task=other."
        )
    return None


def _count(findings: np.ndarray, checks: int) -> int:
    return int(np.count_nonzero(findings & int(checks)))


def _is_most(suspects: int, total: int) -> bool:
    return suspects >= _FEWEST_SUSPECTS and 2 * suspects > total


def _may_be_in(text: str, language: str) -> bool:
    return not detection.knows(language) or detection.likely_language(text) == languages.primary(language)


def _long_enough(pairs: list[Pair]) -> Iterator[list[Pair]]:
    group: list[Pair] = []
    for pair in pairs:
        group.append(pair)
        if sum(len(each.source) for each in group) >= _ENOUGH_CHARACTERS:
            yield group
            group = []


def _joined(pairs: list[Pair]) -> Pair:
    sources, targets = " ".join(pair.source for pair in pairs), " ".join(pair.target for pair in pairs)
    return pairs[0]._replace(source=sources, target=targets)
