"""Cutting a source into the pieces that a model translates well, and putting their translations together again."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex
import sentencex

from gemma_keras.text import codes, icu, languages, words

_UNSPACED = regex.compile(rf"[{words.UNSPACED}。！？」』）]")
_LETTER = regex.compile(r"\p{L}")
# A line that begins with a small letter goes on with the sentence before it.
_NEW_LINE = regex.compile(r"\n(?![\"'(“‘]\p{Ll})\s*+(?!\p{Ll})")
# A model may change the number of a heading or an item. In these languages "1. Mai" is a date instead.
_NUMBERING = regex.compile(r"\d{1,3}(?:\.\d{1,3})*[.)] +(?=\p{Lu})")
_DOTTED_ORDINALS = frozenset(
    ["bs", "cs", "da", "de", "et", "eu", "fi", "fo", "hr", "hu", "is", "lv", "nn", "no", "pl", "sk", "sl", "sr", "tr"]
)
_OPENING_QUOTE, _CLOSING_QUOTE = regex.compile(r"(?<=\s)[\"'](?=\w)"), regex.compile(r"(?<=\S)[\"']\s")
_QUOTE = regex.compile(r'["“”„«»「」]')
_GAP = regex.compile(r"[ \t\r\n]+")
_WINDOW = 5000

Join = Callable[[Iterator[str]], str]


class Pieces(NamedTuple):
    """`join` takes the translations of `pieces`, in order, and gives the whole source's."""

    pieces: list[str]
    join: Join


def split(source: str, language: str, longest: int, *, counts: bool = False) -> Pieces:
    """Each branch of an ICU plural or select is a piece, and so is each line that starts a sentence.

    A source of over `longest` characters is cut at every sentence. `counts` says that the source is a plural's
    branch, in which `#` is the number.
    """
    choices = icu.find(source)
    names = (name for name in (f"{{n{number or ''}}}" for number in itertools.count()) if name not in source)
    # The model sees a choice, and a number, as a plain placeholder.
    stand_ins, number, outer = [next(names) for _ in choices], next(names), source
    for choice, stand_in in reversed(list(zip(choices, stand_ins, strict=True))):
        outer = outer[: choice.span[0]] + stand_in + outer[choice.span[1] :]
    if counts:
        visible = codes.blank(outer, codes.find(outer))
        outer = "".join(number if seen == "#" else character for character, seen in zip(outer, visible, strict=True))
    parts = [_sentences(outer, language, longest), *(_branches(source, c, language, longest, counts) for c in choices)]

    def join(translations: Iterator[str]) -> str:
        text, *translated = (part.join(translations) for part in parts)
        filling = dict(zip(stand_ins, translated, strict=True)) | ({number: "#"} if counts else {})
        return regex.sub(r"\{n\d*\}", lambda match: filling.get(match[0], match[0]), text)

    return Pieces([piece for part in parts for piece in part.pieces], join)


def aligned(source: str, target: str, direction: languages.Direction, longest: int) -> list[tuple[str, str]]:
    """A pair, cut up as its source would be. It stays whole if its two sides do not fall apart alike."""
    sources = split(source, direction.source_lang, longest).pieces
    targets = split(target, direction.target_lang, 0 if len(source) > longest else len(target)).pieces
    return list(zip(sources, targets, strict=True)) if len(sources) == len(targets) else [(source, target)]


def _branches(source: str, choice: icu.Choice, language: str, longest: int, counts: bool) -> Pieces:
    edges = [choice.span[0], *itertools.chain(*choice.branches), choice.span[1]]
    skeleton = [source[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    parts = [split(source[slice(*span)], language, longest, counts=counts or choice.counts) for span in choice.branches]

    def join(translations: Iterator[str]) -> str:
        branches = [part.join(translations) for part in parts]
        # A brace that is no part of a placeholder would end the branch, unless the source has such in quotes.
        if not regex.search("'[{}]", source):
            branches = [_without_stray_braces(branch) for branch in branches]
        return "".join(itertools.chain(*zip(skeleton, [*branches, ""], strict=True)))

    return Pieces([piece for part in parts for piece in part.pieces], join)


def _without_stray_braces(text: str) -> str:
    visible = codes.blank(text, codes.find(text))
    return "".join(character for character, seen in zip(text, visible, strict=True) if seen not in "{}")


def _sentences(source: str, language: str, longest: int) -> Pieces:
    """Never cuts inside a code or a pair of tags. White space, and a part with codes but no words, stay as they are."""
    found = codes.find(source)
    start, end = _inside_outer_pairs(source, found)
    if start:
        inner = _sentences(source[start:end], language, longest)
        return Pieces(inner.pieces, lambda translations: source[:start] + inner.join(translations) + source[end:])
    starts = {line.end() for line in _NEW_LINE.finditer(source)}
    if languages.primary(language) not in _DOTTED_ORDINALS and (number := _NUMBERING.match(source)):
        starts.add(number.end())
    if len(source) > longest:
        starts |= _sentence_starts(source, languages.primary(language))
    cuts = [0, len(source)]
    if starts:
        inside = {
            place
            for code in found
            for place in range(code.start + 1, (code if code.closed_at is None else found[code.closed_at]).end)
        }
        cuts[1:1] = sorted(starts - inside - {0, len(source)})
    parts = [source[start:end] for start, end in itertools.pairwise(cuts)]
    wanted = [has_letters(part) if cuts[2:] else bool(part.strip()) and has_words(part) for part in parts]
    return of_parts(parts, wanted)


def of_parts(parts: list[str], wanted: list[bool]) -> Pieces:
    """The pieces of a text that was cut into `parts`. Those that are not `wanted` stay as they are."""

    def join(translations: Iterator[str]) -> str:
        text = ""
        for before, part, translated in zip(["", *parts], parts, wanted, strict=False):
            # Chinese and Japanese put nothing between sentences, and most other languages need a space there.
            if _UNSPACED.match(before[-1:]) and not _UNSPACED.match(text[-1:]) and not part[0].isspace():
                text += " "
            text += part.replace(part.strip(), _wrapped(next(translations), part.strip()), 1) if translated else part
        return text

    return Pieces([_unwrapped(part.strip()) for part in itertools.compress(parts, wanted)], join)


def _sentence_starts(source: str, language: str) -> set[int]:
    def starts(text: str) -> list[int]:
        """sentencex can take quadratic time, so it reads a long text in windows that begin at sentences."""
        found: list[int] = []
        first = 0
        while True:
            window = sentencex.get_sentence_boundaries(language, text[first : first + _WINDOW])
            own = [first + each["start_index"] for each in window]
            found += own[1:] if first else own
            if first + _WINDOW >= len(text):
                return found
            first = max((start for start in own if start > first), default=first + _WINDOW // 2)

    # sentencex can put a straight quotation mark on the wrong side of a cut.
    moved = {quote.end(): quote.start() for quote in _OPENING_QUOTE.finditer(source)}
    moved |= {quote.start(): quote.end() for quote in _CLOSING_QUOTE.finditer(source)}
    # It also keeps a quotation whole, however long, so those are cut at their full stops.
    within = (start for start in starts(_QUOTE.sub(" ", source)) if source.endswith((". ", ".  ", "。"), 0, start))
    return {moved.get(start, start) for start in starts(source)}.union(
        at for at in within if source[at : at + 1].isalpha()
    )


def _inside_outer_pairs(source: str, found: list[codes.Code]) -> tuple[int, int]:
    """The span within the pairs that hold the whole source. A model that is not shown them cannot misplace them."""
    start, end = 0, len(source)
    for code in found:
        if code.closed_at is None or (source[start : code.start] + source[found[code.closed_at].end : end]).strip():
            break
        start, end = code.end, found[code.closed_at].start
    return start, end


def _gaps(text: str) -> list[tuple[int, int]]:
    """The spans of white space outside the codes."""
    return [gap.span() for gap in _GAP.finditer(codes.blank(text, codes.find(text)))]


def _unwrapped(sentence: str) -> str:
    """The sentence on one line, since a model that learnt from single lines translates only one of several."""
    for start, end in reversed(_gaps(sentence)) if "\n" in sentence else ():
        sentence = sentence[:start] + " " + sentence[end:] if "\n" in sentence[start:end] else sentence
    return sentence


def _wrapped(translation: str, sentence: str) -> str:
    """The translation with the sentence's line breaks, each about as far along."""
    if translation == _unwrapped(sentence):
        return sentence
    gaps = _gaps(translation) if "\n" in sentence and "\n" not in translation else []
    scale = len(translation) / len(sentence)
    for start, end in reversed(_gaps(sentence)) if gaps else ():
        if gaps and "\n" in sentence[start:end]:
            misses = [abs(gap[0] - start * scale) for gap in gaps]
            nearest = misses.index(min(misses))
            first, last = gaps[nearest]
            gaps = gaps[:nearest]
            translation = translation[:first] + sentence[start:end] + translation[last:]
    return translation


def has_words(text: str) -> bool:
    """Whether there is anything to translate: not so in a text that is all codes and punctuation."""
    return not codes.find(text) or has_letters(text)


def has_letters(text: str) -> bool:
    """Whether the text has a letter outside its codes."""
    return _LETTER.search(codes.blank(text, codes.find(text))) is not None
