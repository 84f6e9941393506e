"""Warnings for a translator: what is wrong with a translation, which words are meant, and what to do."""

from typing import NamedTuple

import regex

from gemma_keras.text import codes, degenerate, numerals, proofreading
from gemma_keras.text.segment import Checked, Problem

_EXCERPT, _MOST_WORDS = 60, 10
_WITH_A_BROKEN_CHARACTER = regex.compile(r"\w{0,20}\ufffd[\w\ufffd]{0,20}")
_WORDINGS: dict[Problem, tuple[str, str]] = {
    Problem.EMPTY: ("The model wrote nothing for", "Write the translation yourself."),
    Problem.LOOPING: ("The translation repeats over and over", "Rewrite it from where the repeats begin."),
    Problem.TOO_SHORT: ("The translation is far shorter than", "Add what it leaves out."),
    Problem.RAN_ON: ("The translation runs on into a new line", "Remove what the source does not say."),
    Problem.CUT_OFF: ("The translation is cut off after", "Finish it, or translate the source in shorter parts."),
    Problem.CODES_GUESSED: ("Tags or placeholders were placed by a guess", "Move them to the right words."),
    Problem.MISSED_TERMS: ("A term of the glossary is missing", "Put it in."),
    Problem.TOO_LONG: ("The model never learnt from a sentence as long as", "Check that nothing is left out."),
    Problem.DISPUTED: ("The memory has several translations of", "This is the commonest. Check that it fits here."),
    Problem.REPEATED: ("The translation says twice", "Remove the repeat."),
    Problem.COPIED: ("The source was copied, and not translated", "Translate it, unless it is meant to stay."),
    Problem.ONLY_TAGS: ("The translation has only tags or placeholders, and lacks", "Add the words."),
    Problem.BROKEN_CHARACTER: ("A character is broken in", "Type the right one in its place."),
    Problem.ALTERED_IDENTIFIER: ("A name is altered or missing", "Spell it as the source does."),
    Problem.CHANGED_NUMBER: ("A number is changed or missing", "Give it as the source does."),
    Problem.UNBALANCED: ("A quote or a bracket lacks its partner", "Add the partner, or remove it."),
}


class Advice(NamedTuple):
    """It reads as "`finding`: `words`. `remedy`". A low confidence is that of the whole text, and has no words."""

    problem: str
    finding: str
    words: list[str]
    remedy: str


def on(source: str, checked: Checked, target_lang: str) -> list[Advice]:
    """One for each problem. A translation with none gets one if its confidence is low."""
    if checked.unsure and not checked.problems:
        remedy = "Compare it with the source, and correct what is wrong."
        return [Advice("low_confidence", "The model is unsure of this whole sentence", [], remedy)]
    advice = []
    for problem in checked.problems:
        finding, remedy = _WORDINGS[problem]
        words = words_meant(problem, source, checked, target_lang) or [_start_of(source)]
        advice.append(Advice(problem, finding, words, remedy))
    return advice


def words_meant(problem: Problem, source: str, checked: Checked, target_lang: str) -> list[str]:
    """The words of the source or the translation that have this problem. Empty if it is that of the whole text."""
    text, words = checked.text, []
    match problem:
        case Problem.LOOPING | Problem.REPEATED:
            words = [degenerate.repeated_phrase(text)]
        case Problem.RAN_ON:
            words = [text.partition("\n")[2]]
        case Problem.CUT_OFF:
            words = [text if len(text) < _EXCERPT // 2 else f"…{text[-_EXCERPT // 2 :]}"]
        case Problem.CODES_GUESSED:
            words = [code.text for code in codes.find(source)]
        case Problem.MISSED_TERMS:
            words = [f"{term.source} → {' / '.join(term.targets)}" for term in checked.missed]
        case Problem.BROKEN_CHARACTER:
            words = _WITH_A_BROKEN_CHARACTER.findall(text)
        case Problem.ALTERED_IDENTIFIER:
            words = proofreading.altered_identifiers(source, text)
        case Problem.CHANGED_NUMBER:
            words = numerals.changed_numbers(source, text, target_lang)
        case Problem.UNBALANCED:
            words = proofreading.unbalanced_marks(text)
    return list(dict.fromkeys(filter(None, map(_start_of, words))))[:_MOST_WORDS]


def _start_of(text: str) -> str:
    text = " ".join(text.split())
    if len(text) <= _EXCERPT:
        return text
    whole_words, _, _ = text[:_EXCERPT].rpartition(" ")
    return f"{whole_words or text[:_EXCERPT]}…"
