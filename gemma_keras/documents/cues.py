"""Reading SubRip and WebVTT: what each speaker says in each cue, and which lines only repeat the cue before."""

import html
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from gemma_keras.documents import marked
from gemma_keras.documents.filling import unwrapped
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.errors import UserError
from gemma_keras.file_formats import SUBTITLE_TIMING

# The text ends at a blank line, or where that is missing, at the next cue.
_TEXT_LINE = rf"\n(?!(?:\d+\s*\n)?{SUBTITLE_TIMING})[ \t]*\S.*"
_MORE_TEXT = r"(?=\n[ \t]*\S)(?!\n(?:NOTE\b|\d+\s*$|.*->|.*\n.*->))"
_PLAIN_CUE = re.compile(rf"(?m)^{SUBTITLE_TIMING}.*(?P<text>(?:{_TEXT_LINE})*)")
# A line of spaces holds a row free. Converters and editors make the first one an empty line.
_CUE = re.compile(
    rf"(?m)^{SUBTITLE_TIMING}.*(?:(?:\n[ \t\r]*)+{_MORE_TEXT})?"
    rf"(?P<text>(?:{_TEXT_LINE}|(?:\n[ \t]+\r?)+{_MORE_TEXT})*)"
)
_STYLES = r"(?:<[biu]>|<font [^<>\n]*>|\{\\[^{}\n]*\})*+"
_TURN = re.compile(
    rf"(?s)(?:\s*{_STYLES}(?:[-–—]|>>|&gt;&gt;)(?!-))?\s*(.+?)(?<!\s)\s*?(?=\n[ \t]*(?:{_STYLES}[-–—]|<v )|\Z)"
)
_TAGS = r"</?(?:[biusvc]|font|lang|ruby|rt)(?:[ .][^<>\n]*)?>|<[\d:.]+>|\{\\[^{}\n]*\}"
_TAG = re.compile(f"(?i)({_TAGS})")
# The time at which a word appears. YouTube puts that word in a tag of its own.
TIMESTAMP = re.compile(r"(<\d+:[\d:.]+>)(?:<c>([^<>\n]*)</c>)?")
_TIMESTAMP_OR_TAG = re.compile(rf"(?i)(<\d+:[\d:.]+><c>[^<>\n]*</c>|{_TAGS})")
# YouTube's older captions grey the words that it was unsure of.
_GREYS = ("<c.colorCCCCCC>", "<c.colorE5E5E5>")
_LINE = re.compile(r".+")
# Captions roll if one cue in this many moves the lines of the last one up, and comes within so many seconds of it.
_ONE_IN, _ROLLING_PAUSE = 5, 0.5
_BRIEF = 0.1


class Times(NamedTuple):
    """When a text is shown, in seconds."""

    start: float
    end: float


class Turn(NamedTuple):
    """What one speaker says in a cue. It stands at `span`, inside any dash and any tags around all of it.

    Attributes:
        line: that of its cue.
        follows: it may go on with the sentence of the turn before.
        is_rolling: it is one line of rolling captions.
        repeats: the turns of later cues that show that line again.
    """

    text: Marked
    span: tuple[int, int]
    times: Times
    line: int
    follows: bool
    is_rolling: bool = False
    repeats: tuple["Turn", ...] = ()


class _Cue(NamedTuple):
    span: tuple[int, int]
    times: Times
    line: int


def turns(text: str, name: str) -> list[Turn]:
    """The file's turns, without their timestamps. In rolling captions each line is a turn, and is listed once."""
    cues = list(_cues(text, name, _CUE))
    rows = [[turn for span in _lines(text, cue) for turn in _turns(text, cue._replace(span=span))] for cue in cues]
    rows = [row for row in rows if row]
    counts = [0, *itertools.starmap(_repeated, itertools.pairwise(rows))]
    moves = sum(map(_has_moved, rows, rows[1:], counts[1:]))
    if _ONE_IN * moves < len(rows):
        return [turn for cue in cues for turn in _turns(text, cue)]
    found: list[Turn] = []
    for row, count in zip(rows, counts, strict=False):
        for index, again in enumerate(row[:count], len(found) - count):
            found[index] = found[index]._replace(repeats=(*found[index].repeats, again))
        found += [turn._replace(is_rolling=True) for turn in row[count:]]
    return found


def former_turns(text: str, name: str) -> list[Turn]:
    """The turns as format versions 1 and 2 read them: with each repeated line, and with timestamps as codes."""
    return [turn for cue in _cues(text, name, _PLAIN_CUE) for turn in _turns(text, cue, _TAG)]


def _cues(text: str, name: str, pattern: re.Pattern[str]) -> Iterator[_Cue]:
    is_vtt, line, done = text.startswith("WEBVTT"), 1, 0
    for cue in [*pattern.finditer(text), None]:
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
        yield _Cue(cue.span("text"), Times(_seconds(*cue.groups()[:4]), _seconds(*cue.groups()[4:8])), line)
        line += cue[0].count("\n")


def _lines(text: str, cue: _Cue) -> list[tuple[int, int]]:
    return [found.span() for found in _LINE.finditer(text, *cue.span)]


def _repeated(before: list[Turn], row: list[Turn]) -> int:
    """How many of a cue's first lines are the last lines of the cue before."""
    if row[0].times.start - before[0].times.end > _ROLLING_PAUSE:
        return 0
    old, new = ([marked.words(turn.text).split() for turn in each] for each in (before, row))
    return next((count for count in range(min(len(old), len(new)), 0, -1) if old[-count:] == new[:count]), 0)


def _has_moved(before: list[Turn], row: list[Turn], repeated: int) -> bool:
    """Two equal cues may be a word said twice, unless the second is too brief to be read."""
    is_brief = row[0].times.end - row[0].times.start < _BRIEF
    return repeated > 0 and (is_brief or repeated < max(len(before), len(row)))


def _turns(text: str, cue: _Cue, tags: re.Pattern[str] = _TIMESTAMP_OR_TAG) -> Iterator[Turn]:
    is_vtt = text.startswith("WEBVTT")
    for turn in _TURN.finditer(text, *cue.span):
        raws = [raw for raw in tags.split(turn[1]) if raw]
        pieces = [_piece(raw if tags is _TAG else TIMESTAMP.sub(r"\2", raw), is_vtt) for raw in raws]
        # A style that was opened before the speaker's dash is closed outside the text too.
        closed = set(marked.partners(pieces).values())
        while pieces and getattr(pieces[-1], "role", "") == "close" and len(pieces) - 1 not in closed:
            pieces.pop()
        starts = list(itertools.accumulate(map(len, raws), initial=turn.start(1)))
        follows = not text[turn.start() : turn.start(1)].strip() and not turn[1].startswith("<v ")
        if cores := marked.cores(pieces):
            # Several parts in their own tags are still one sentence.
            core = cores[0] if len(cores) == 1 else slice(0, len(pieces))
            is_automatic = TIMESTAMP.search(turn[1]) or any(grey in raws for grey in _GREYS)
            said = _joined(pieces[core]) if is_automatic and tags is not _TAG else pieces[core]
            yield Turn(said, (starts[core.start], starts[core.stop]), cue.times, cue.line, follows)


def _joined(pieces: Marked) -> Marked:
    """The words that timestamps and greys parted, as one text."""
    greys = {place for place, piece in enumerate(pieces) if isinstance(piece, Markup) and piece.raw in _GREYS}
    greys |= {closing for opening, closing in marked.partners(pieces).items() if opening in greys}
    kept = marked.tidied([piece for place, piece in enumerate(pieces) if place not in greys])
    return [re.sub("  +", " ", piece) if isinstance(piece, str) else piece for piece in kept]


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _piece(raw: str, is_vtt: bool) -> str | Markup:
    if not _TAG.fullmatch(raw):
        return unwrapped(html.unescape(raw) if is_vtt else raw)
    if tag := re.match(r"(?i)<(/?)([a-z]+)", raw):
        return Markup(raw, "close" if tag[1] else "open", tag[2].lower(), tag[2].lower())
    return Markup(raw, is_break=True)
