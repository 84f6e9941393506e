"""SubRip and WebVTT subtitles. A sentence that runs over several cues is one text."""

import contextlib
import html
import itertools
import re
from collections.abc import Callable, Iterator

import regex

from gemma_keras.documents import cues, marked
from gemma_keras.documents.cues import Times, Turn
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, spliced, unwrapped, written
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.errors import UserError
from gemma_keras.text import wrapping, writing

_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…♪\])]['\"”’»」\s]*\Z")
# Seconds between the cues of a sentence: before a small letter, and before anything else.
_LONG_PAUSE, _SHORT_PAUSE = 2.0, 0.5
_MOST_CUES, _LINE = 8, 42
# A cut goes this many characters out of its way to fall at punctuation.
_PUNCTUATION_BONUS = 8


def entries(file: File) -> Iterator[Entry]:
    text = "\n".join(file.lines())
    now = former = _entries(cues.turns(text, file.name))
    with contextlib.suppress(UserError):
        former = _entries(cues.former_turns(text, file.name))
    nothing = Entry(0, [[""]], unfit="repeats of rolling captions")
    for entry, formerly in itertools.zip_longest(now, former, fillvalue=nothing):
        yield entry._replace(formerly=formerly)


def _entries(turns: list[Turn]) -> list[Entry]:
    found = []
    for sentence in _sentences(turns):
        times = Times(sentence[0].times.start, sentence[-1].times.end)
        found.append(Entry(sentence[0].line, [_joined(sentence)], key=times, passages=[turn.text for turn in sentence]))
    return found


def rewrite(text: str, fill: Filler) -> str:
    edits: list[tuple[int, int, str]] = []
    language = fill.direction.target_lang
    escape = _escape_vtt if text.startswith("WEBVTT") else _escape_srt
    for sentence in _sentences(cues.turns(text, fill.file.name)):
        source = _joined(sentence)
        translation = fill.at(sentence[0].line).marked(source)
        weights = [len(marked.words(turn.text)) + 1 for turn in sentence]
        shares = [] if translation is source else _shared(translation, weights, language)
        for turn, share in itertools.zip_longest(sentence, shares):
            lines = _lines(share, turn, language) if shares else []
            for shown in (turn, *turn.repeats):
                start, end = shown.span
                markup = text[start:end]
                if lines:
                    markup = _timed(lines, markup, language, escape)
                edits.append((start, end, fill.traced(markup, shown.text, [source])))
    return spliced(text, edits)


def _lines(text: Marked, turn: Turn, language: str) -> list[Marked]:
    """A long text gets two lines, unless it is one speaker's line of a dialogue, or one line of rolling captions."""
    is_long = writing.width(marked.words(text)) > _LINE and len(_words(text, language)) > 1
    return _shared(text, [1, 1], language) if is_long and turn.follows and not turn.is_rolling else [text]


def _timed(lines: list[Marked], source: str, language: str, escape: Callable[[str], str]) -> str:
    """The lines as markup. Any timestamps of their `source` are spread over the words, in their order."""
    stamps = list(cues.TIMESTAMP.finditer(source))
    if not stamps:
        return "\n".join(written(line, escape) for line in lines)
    words = [word for line in lines for word in _words(line, language)]
    line_starts = set(itertools.accumulate(len(_words(line, language)) for line in lines))
    parts, last, space = [], 0, ""
    for index, word in enumerate(words):
        markup = written(word, escape)
        part = space + markup.rstrip(" ")
        space = "\n" if index + 1 in line_starts else markup[len(markup.rstrip(" ")) :]
        # The first word has the time of its cue.
        number = index * (len(stamps) + 1) // len(words)
        if number > last:
            stamp = stamps[number - 1]
            has_tag = stamp[2] is not None and not re.search("[<\n]", part)
            part = f"{stamp[1]}<c>{part}</c>" if has_tag else stamp[1] + part
        parts.append(part)
        last = number
    return "".join(parts)


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    """SubRip has no escapes. An unseen word joiner keeps what looks like a timing from being one."""
    return re.sub(r"(\d[ \t]*--)(>[ \t]*\d)", "\\1\u2060\\2", text)


def _sentences(turns: list[Turn]) -> list[list[Turn]]:
    ends = [bool(_SENTENCE_END.search(marked.words(turn.text))) for turn in turns]
    sentences: list[list[Turn]] = []
    # In captions with no full stops, only a small letter shows that a sentence goes on.
    punctuated = 4 * sum(ends) > len(ends)
    for turn, before, ended in zip(turns, [None, *turns], [True, *ends], strict=False):
        longest = _SHORT_PAUSE if punctuated else None
        if marked.words(turn.text)[:1].islower():
            longest = _LONG_PAUSE
        is_next = before and (before.times != turn.times or turn.is_rolling)
        near = before and longest and turn.times.start - before.times.end <= longest
        goes_on = is_next and near and turn.follows and not ended
        if not goes_on or len(sentences[-1]) == _MOST_CUES:
            sentences.append([])
        sentences[-1].append(turn)
    return sentences


def _joined(sentence: list[Turn]) -> Marked:
    return [piece for turn in sentence for piece in (" ", *turn.text)][1:]


def _words(text: Marked, language: str) -> list[Marked]:
    """The text in the pieces between which a line may end, each with the spaces after it."""
    text = [unwrapped(piece) if isinstance(piece, str) else piece for piece in text]
    breaks = set(wrapping.line_breaks(marked.words(text), language))
    found: list[list[str | Markup]] = [[]]
    offset = 0
    for piece in text:
        parts: Marked = [piece]
        if isinstance(piece, str):
            cuts = [at for at in range(1, len(piece)) if offset + at in breaks]
            parts = [piece[start:end] for start, end in itertools.pairwise([0, *cuts, len(piece)])]
        for part in filter(None, parts):
            closes = isinstance(part, Markup) and part.role == "close"
            if offset in breaks and not closes and marked.words(found[-1]).strip():
                found.append([])
            found[-1].append(part)
            offset += len(marked.words([part]))
    return list(found)


def _shared(text: Marked, weights: list[int], language: str) -> list[Marked]:
    """The text cut into parts whose lengths are about as the weights, at punctuation where that is near."""
    units = _words(text, language)
    if len(units) < len(weights):
        # A cue cannot be empty, so the last word stays on screen.
        cuts = [(min(index, len(units) - 1), min(index + 1, len(units))) for index in range(len(weights))]
        return [_whole(units, start, end) for start, end in cuts]
    ends = list(itertools.accumulate(len(marked.words(unit)) for unit in units))
    bonus = [_PUNCTUATION_BONUS if regex.search(r"\p{Term}\s*\Z", marked.words(unit)) else 0 for unit in units]
    edges = [0]
    for index, weight in enumerate(itertools.accumulate(weights[:-1]), 1):
        due = ends[-1] * weight / sum(weights)
        misses = {at: abs(ends[at] - due) - bonus[at] for at in range(edges[-1], len(units) - len(weights) + index)}
        edges.append(min(misses, key=misses.__getitem__) + 1)
    return [_whole(units, start, end) for start, end in itertools.pairwise([*edges, len(units)])]


def _whole(units: list[Marked], start: int, end: int) -> Marked:
    """Some of the words, with the pairs of tags that reach beyond them opened before and closed after."""
    text = list(itertools.chain(*units))
    first, last = (sum(map(len, units[:edge])) for edge in (start, end))
    pairs = sorted(marked.partners(text).items())
    opened = [text[opening] for opening, closing in pairs if opening < first <= closing]
    closed = [text[closing] for opening, closing in reversed(pairs) if opening < last <= closing]
    body = text[first:last]
    if body and isinstance(body[-1], str):
        body[-1] = body[-1].rstrip(" ")
    return [*opened, *body, *closed]
