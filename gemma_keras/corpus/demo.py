"""A small English-French phrase grammar, for trying the whole path with no download.

Each English sentence has one French translation, and the reverse.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from gemma_keras.corpus.pairs import Pair

DEMO_SIZE = 8_000
_MOST_PAIRS = 100_000
_Word = TypeVar("_Word")


class _Noun(NamedTuple):
    english: str
    french: str
    gender: str


class _Adjective(NamedTuple):
    english: str
    masculine: str
    feminine: str


class _Verb(NamedTuple):
    english: str
    singular: str
    plural: str


def _words(kind: Callable[[str, str, str], _Word], entries: str) -> list[_Word]:
    return [kind(*entry.split(":")) for entry in entries.split()]


_BEINGS = _words(
    _Noun,
    "boy:garçon:m cat:chat:m dog:chien:m rabbit:lapin:m king:roi:m friend:ami:m student:étudiant:m "
    "elephant:éléphant:m doctor:médecin:m girl:fille:f cow:vache:f queen:reine:f sister:sœur:f aunt:tante:f "
    "bee:abeille:f goat:chèvre:f turtle:tortue:f",
)
_THINGS = _words(
    _Noun,
    "book:livre:m bag:sac:m pencil:crayon:m bike:vélo:m computer:ordinateur:m plane:avion:m "
    "car:voiture:f table:table:f chair:chaise:f apple:pomme:f lamp:lampe:f plate:assiette:f ladder:échelle:f",
)
_SIZES = _words(_Adjective, "small:petit:petite big:grand:grande pretty:joli:jolie")
_BEFORE_NOUN = _SIZES + _words(_Adjective, "young:jeune:jeune")
_MOODS = _words(_Adjective, "sad:triste:triste tired:fatigué:fatiguée happy:heureux:heureuse strong:fort:forte")
_LOOKS = _words(_Adjective, "red:rouge:rouge green:vert:verte black:noir:noire white:blanc:blanche heavy:lourd:lourde")
_FOR_BEINGS, _FOR_THINGS = _BEFORE_NOUN + _MOODS, _SIZES + _LOOKS
_ON_ANYTHING = _words(_Verb, "see:voit:voient find:trouve:trouvent draw:dessine:dessinent")
_ON_BEINGS = _ON_ANYTHING + _words(_Verb, "help:aide:aident call:appelle:appellent follow:suit:suivent")
_ON_THINGS = _ON_ANYTHING + _words(_Verb, "buy:achète:achètent want:veut:veulent")
_INTRANSITIVE = _words(_Verb, "sleep:dort:dorment sing:chante:chantent wait:attend:attendent")
_VOWELS = tuple("aeiouéè")


def demo_pairs(count: int, seed: int) -> list[Pair]:
    """`count` distinct English-French pairs. A longer list from the same seed begins with the shorter one."""
    if count > _MOST_PAIRS:
        raise ValueError(f"The demo grammar gives at most {_MOST_PAIRS:,} pairs.")
    return list(itertools.islice(demo_stream(seed), count))


def demo_stream(seed: int) -> Iterator[Pair]:
    """The same pairs, each made when it is asked for."""
    rng, seen = random.Random(seed), set[str]()
    while len(seen) < _MOST_PAIRS:
        english, french = _sentence(rng)
        if len(french.split()) >= 3 and english not in seen:
            seen.add(english)
            yield Pair(english.capitalize() + ".", french.capitalize() + ".", "en", "fr", origin=f"demo:{len(seen)}")


def _sentence(rng: random.Random) -> tuple[str, str]:
    plural, negative, kind = rng.random() < 0.35, rng.random() < 0.3, rng.random()
    if kind < 0.15:
        return _description(rng, plural, negative)
    subject = _noun_phrase(rng, rng.choice(_BEINGS), _FOR_BEINGS, plural)
    if kind < 0.25:
        return _join(subject, _verb_phrase(rng.choice(_INTRANSITIVE), plural, negative))
    verbs, nouns, adjectives = rng.choice([(_ON_BEINGS, _BEINGS, _FOR_BEINGS), (_ON_THINGS, _THINGS, _FOR_THINGS)])
    verb = _verb_phrase(rng.choice(verbs), plural, negative)
    return _join(subject, verb, _noun_phrase(rng, rng.choice(nouns), adjectives, rng.random() < 0.35, negative))


def _description(rng: random.Random, plural: bool, negative: bool) -> tuple[str, str]:
    """`The apples are not green`: the adjective agrees across the verb."""
    nouns, adjectives = rng.choice([(_BEINGS, _FOR_BEINGS), (_THINGS, _FOR_THINGS)])
    noun, adjective = rng.choice(nouns), rng.choice(adjectives)
    subject = _noun_phrase(rng, noun, [other for other in adjectives if other != adjective], plural)
    english, french = ("are", "sont") if plural else ("is", "est")
    verb = (f"{english} not", _negate(french)) if negative else (english, french)
    return _join(subject, verb, (adjective.english, _agree(adjective, noun, plural)))


def _noun_phrase(
    rng: random.Random, noun: _Noun, adjectives: list[_Adjective], plural: bool, negated: bool = False
) -> tuple[str, str]:
    english, french = (noun.english + "s", noun.french + "s") if plural else (noun.english, noun.french)
    if rng.random() < 0.5:
        adjective = rng.choice(adjectives)
        agreed = _agree(adjective, noun, plural)
        english = f"{adjective.english} {english}"
        french = f"{agreed} {french}" if adjective in _BEFORE_NOUN else f"{french} {agreed}"
    determiner = rng.choice(["the", "the", "my", "two" if plural else "a"])
    if plural:
        french = {"the": "les ", "my": "mes ", "two": "deux "}[determiner] + french
    elif determiner == "the":
        french = _elide("la" if noun.gender == "f" else "le", french)
    elif determiner == "my":
        french = ("ma " if noun.gender == "f" and not french.startswith(_VOWELS) else "mon ") + french
    else:
        determiner = "an" if english.startswith(_VOWELS) else "a"
        french = _elide("de", french) if negated else ("une " if noun.gender == "f" else "un ") + french
    return f"{determiner} {english}", french


def _verb_phrase(verb: _Verb, plural: bool, negative: bool) -> tuple[str, str]:
    french = verb.plural if plural else verb.singular
    if negative:
        return f"{'do' if plural else 'does'} not {verb.english}", _negate(french)
    return verb.english if plural else verb.english + "s", french


def _agree(adjective: _Adjective, noun: _Noun, plural: bool) -> str:
    form = adjective.feminine if noun.gender == "f" else adjective.masculine
    return form + "s" if plural and not form.endswith("x") else form


def _negate(verb: str) -> str:
    return _elide("ne", verb) + " pas"


def _elide(word: str, rest: str) -> str:
    return f"{word[0]}'{rest}" if rest.startswith(_VOWELS) else f"{word} {rest}"


def _join(*phrases: tuple[str, str]) -> tuple[str, str]:
    return " ".join(english for english, _ in phrases), " ".join(french for _, french in phrases)
