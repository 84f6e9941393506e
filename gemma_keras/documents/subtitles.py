"""SubRip and WebVTT subtitles. A sentence that runs over several cues is one text."""

import html
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from gemma_keras.documents import marked
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, spliced, unwrapped, written
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.errors import UserError
from gemma_keras.file_formats import SUBTITLE_TIMING
from gemma_keras.text import words

# The text ends at a blank line, or where that is missing, at the next cue.
_CUE = re.compile(rf"(?m)^{SUBTITLE_TIMING}.*(?P<text>(?:\n(?!(?:\d+\s*\n)?{SUBTITLE_TIMING})[ \t]*\S.*)*)")
_STYLES = r"(?:<[biu]>|<font [^<>\n]*>|\{\\[^{}\n]*\})*+"
_TURN = re.compile(
    rf"(?s)(?:\s*{_STYLES}(?:[-–—]|>>|&gt;&gt;)(?!-))?\s*(.+?)(?<!\s)\s*?(?=\n[ \t]*(?:{_STYLES}[-–—]|<v )|\Z)"
)
_TAG = re.compile(r"(?i)(</?(?:[biusvc]|font|lang|ruby|rt)(?:[ .][^<>\n]*)?>|<[\d:.]+>|\{\\[^{}\n]*\})")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…♪\])]['\"”’»」\s]*\Z")
# A line may end at a space, though not at that of French punctuation, or between the letters of an unspaced script.
_WORD = regex.compile(rf"(?s).+?(?: +(?![ ?!:;»])(?<!« )|(?<=[{words.UNSPACED}、。，])(?=[^\p{{P}}\p{{M}} ])|\Z)")
# Seconds between the cues of a sentence: before a small letter, and before anything else.
_LONG_PAUSE, _SHORT_PAUSE = 2.0, 0.5
_MOST_CUES, _LINE = 8, 42
# A cut goes this many characters out of its way to fall at punctuation.
_PUNCTUATION_BONUS = 8


class Times(NamedTuple):
    """When a text is shown, in seconds."""

    start: float
    end: float


class _Turn(NamedTuple):
    """What one speaker says in a cue. It stands at `span`, inside any dash and any tags around all of it."""

    text: Marked
    span: tuple[int, int]
    times: Times
    line: int
    follows: bool
    """It may go on with the sentence of the cue before."""


def entries(file: File) -> Iterator[Entry]:
    for sentence in _sentences("\n".join(file.lines()), file.name):
        times = Times(sentence[0].times.start, sentence[-1].times.end)
        yield Entry(sentence[0].line, [_joined(sentence)], key=times, passages=[turn.text for turn in sentence])


def rewrite(text: str, fill: Filler) -> str:
    edits = []
    escape = _escape_vtt if text.startswith("WEBVTT") else _escape_srt
    for sentence in _sentences(text, fill.file.name):
        source = _joined(sentence)
        if (translation := fill.at(sentence[0].line).marked(source)) is source:
            edits += [(*turn.span, fill.traced(text[slice(*turn.span)], turn.text, [source])) for turn in sentence]
            continue
        shares = _shared(translation, [len(marked.words(turn.text)) + 1 for turn in sentence])
        for turn, share in zip(sentence, shares, strict=True):
            is_long = len(marked.words(share)) > _LINE and sum(each.times == turn.times for each in sentence) == 1
            lines = _shared(share, [1, 1]) if is_long and turn.follows and len(_words(share)) > 1 else [share]
            markup = "\n".join(written(line, escape) for line in lines)
            edits.append((*turn.span, fill.traced(markup, turn.text, [source])))
    return spliced(text, edits)


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    """SubRip has no escapes. An unseen word joiner keeps what looks like a timing from being one."""
    return re.sub(r"(\d[ \t]*--)(>[ \t]*\d)", "\\1\u2060\\2", text)


def _sentences(text: str, name: str) -> list[list[_Turn]]:
    turns = list(_turns(text, name))
    ends = [bool(_SENTENCE_END.search(marked.words(turn.text))) for turn in turns]
    sentences: list[list[_Turn]] = []
    # In captions with no full stops, only a small letter shows that a sentence goes on.
    punctuated = 4 * sum(ends) > len(ends)
    for turn, before, ended in zip(turns, [None, *turns], [True, *ends], strict=False):
        longest = _SHORT_PAUSE if punctuated else None
        if marked.words(turn.text)[:1].islower():
            longest = _LONG_PAUSE
        near = before and longest and before.times != turn.times and turn.times.start - before.times.end <= longest
        goes_on = near and turn.follows and not ended
        if not goes_on or len(sentences[-1]) == _MOST_CUES:
            sentences.append([])
        sentences[-1].append(turn)
    return sentences


def _turns(text: str, name: str) -> Iterator[_Turn]:
    is_vtt, line, done = text.startswith("WEBVTT"), 1, 0
    for cue in [*_CUE.finditer(text), None]:
        between = text[done : cue.start() if cue else None]
        # WebVTT has notes, styles and names between its cues, and SubRip only their numbers.
        if stray := re.search("-->" if is_vtt else r"[^\s\d\x1a]", between):
            line += between.count("\n", 0, stray.start())
            raise UserError(
                f"{name}:{line}: this line is in no cue. Look for a blank line inside a cue, or mend the timing to "
                "the form 00:01:02,500 --> 00:01:04,000."
            )
        if cue is None:
            return
        line, done = line + between.count("\n"), cue.end()
        times = Times(_seconds(*cue.groups()[:4]), _seconds(*cue.groups()[4:8]))
        for turn in _TURN.finditer(text, *cue.span("text")):
            raws = [raw for raw in _TAG.split(turn[1]) if raw]
            pieces = [_piece(raw, is_vtt) for raw in raws]
            # A style that was opened before the speaker's dash is closed outside the text too.
            closed = set(marked.partners(pieces).values())
            while pieces and getattr(pieces[-1], "role", "") == "close" and len(pieces) - 1 not in closed:
                pieces.pop()
            starts = list(itertools.accumulate(map(len, raws), initial=turn.start(1)))
            follows = not text[turn.start() : turn.start(1)].strip() and not turn[1].startswith("<v ")
            if cores := marked.cores(pieces):
                # Several parts in their own tags are still one sentence.
                core = cores[0] if len(cores) == 1 else slice(0, len(pieces))
                yield _Turn(pieces[core], (starts[core.start], starts[core.stop]), times, line, follows)
        line += cue[0].count("\n")


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _piece(raw: str, is_vtt: bool) -> str | Markup:
    if not _TAG.fullmatch(raw):
        return unwrapped(html.unescape(raw) if is_vtt else raw)
    if tag := re.match(r"(?i)<(/?)([a-z]+)", raw):
        return Markup(raw, "close" if tag[1] else "open", tag[2].lower(), tag[2].lower())
    return Markup(raw, is_break=True)


def _joined(sentence: list[_Turn]) -> Marked:
    return [piece for turn in sentence for piece in (" ", *turn.text)][1:]


def _words(text: Marked) -> list[Marked]:
    """The text in the pieces between which a line may end, each with the spaces after it."""
    found: list[list[str | Markup]] = [[]]
    for piece in text:
        parts = _WORD.findall(unwrapped(piece)) if isinstance(piece, str) else [piece]
        for index, part in enumerate(parts):
            closes = isinstance(part, Markup) and part.role == "close"
            so_far = marked.words(found[-1])
            if so_far.strip() and (index or (so_far.endswith(" ") and not closes)):
                found.append([])
            found[-1].append(part)
    return list(found)


def _shared(text: Marked, weights: list[int]) -> list[Marked]:
    """The text cut into parts whose lengths are about as the weights, at punctuation where that is near."""
    units = _words(text)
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
