"""A source's codes and terms as the engine's phrases, which are tokens."""

from collections.abc import Iterable, Sequence

from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.inference.requests import Phrase
from gemma_keras.text import codes


def for_codes(source: str, vocabulary: Vocabulary) -> list[Phrase]:
    """A phrase for each code. They come first among a request's, since they name each other by index."""
    phrases: list[Phrase] = []
    last_in_order: list[int] = []
    found = codes.find(source)
    # A pair stays inside the pair that holds it.
    nested = [
        (index, parent)
        for index, parent in enumerate(codes.parents(found))
        if parent is not None and found[index].closed_at
    ]
    for index, code in enumerate(found):
        # A token may span a code's edge, as in `("%s")`, and a model tends to write the source's punctuation again.
        before = _punctuation(source[max(code.start - 1, 0) : code.start])
        after = _punctuation(source[code.end : code.end + 1])
        texts = (
            f"{space}{left}{code.text}{right}" for space in ("", " ") for left in ("", before) for right in ("", after)
        )
        follows = [parent for child, parent in nested if child == index]
        follows += [child for child, parent in nested if found[parent].closed_at == index]
        follows += last_in_order if code.keeps_order else []
        phrases.append(Phrase(spellings(texts, vocabulary), code.kind != "entity", follows, code.closed_at))
        last_in_order = [index] if code.keeps_order else last_in_order
    return phrases


def for_term(forms: Iterable[str], vocabulary: Vocabulary, *, verbatim: bool) -> Phrase:
    """Any of the forms will do, also with a capital letter, unless the term is one not to translate."""
    texts = [each for form in forms for each in (form, form if verbatim else form[0].upper() + form[1:])]
    return Phrase(spellings((space + text for text in texts for space in ("", " ")), vocabulary))


def spellings(texts: Iterable[str], vocabulary: Vocabulary) -> list[list[int]]:
    """The texts' tokens, without those that hold another's and so add nothing."""
    kept: list[list[int]] = []
    for tokens in sorted(map(vocabulary.encode, dict.fromkeys(texts)), key=len):
        if not any(_holds(tokens, shorter) for shorter in kept):
            kept.append(tokens)
    return kept


def _punctuation(character: str) -> str:
    """The character if it is punctuation that can be no part of a code, and else nothing."""
    return "" if character.isalnum() or character.isspace() or character in "<>%{}" else character


def _holds(tokens: Sequence[int], part: Sequence[int]) -> bool:
    return any(tokens[start : start + len(part)] == part for start in range(len(tokens)))
