"""Pairs from the entries of documents: those of a file that holds both sides, or those of two files by their keys."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gemma_keras.corpus import keys, unnamed
from gemma_keras.corpus.context import MismatchError, Reading, Use, listing
from gemma_keras.corpus.files import own_output
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.names import Sides
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents import marked, messages
from gemma_keras.documents.cues import Times
from gemma_keras.documents.entries import SUGGESTIONS, Entries, Entry
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import PROSE
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

_SAMPLE = 200


def bilingual(kind: str, entries: Entries, file: InputFile, reading: Reading) -> Iterator[Pair]:
    """A pair for each translated entry of a file that has one source and one target."""
    rest = _read(entries, file, reading)
    sample = list(itertools.islice(rest, _SAMPLE))
    checks = not (reading.has_old_rules or reading.config.force)

    @functools.lru_cache(maxsize=1024)
    def choose(*labels: str | None) -> tuple[list[Use], list[str | None]]:
        named = [label and languages.parse(label) for label in labels]
        if checks and None in named:
            texts = [_sides(entry) for entry in sample if tuple(entry.languages) == labels and not entry.unfit]
            named = unnamed.detected(file.name, named, texts, reading)
        first, second = named
        uses = reading.uses(first, second, file.name)
        first, second = (label or found for label, found in zip(labels, named, strict=True))
        if uses:
            fact = f"{kind} from {first or 'an unnamed language'} to {second or 'an unnamed one'}"
            reading.note(file.name, f"{fact}, read in reverse" if all(use.reverse for use in uses) else fact)
        return uses, [first, second]

    if checks and _have_keys(sample):
        raise MismatchError(
            f"{file.name}: its sources are keys, and not text. Pass the source language's file with it, as "
            f"--data=messages.en{file.suffix},messages.fr{file.suffix}. If they are text, pass --force."
        )
    by_model = suggestions_in(file, reading)
    for entry in itertools.chain(sample, rest):
        origin = f"{file.name}:{entry.line}"
        uses, present = choose(*entry.languages)
        if not uses:
            reading.leave_out("units in other languages", origin, present)
        elif not entry.unfit and _lost_its_mark(entry, by_model):
            reading.leave_out(SUGGESTIONS, origin)
        elif _is_fit(entry, origin, reading):
            for first, second in _as_sent(entry, entry.texts[0], entry.texts[1], uses[0]):
                yield from _pairs(first, second, file.name, entry, uses, reading)


def multilingual(kind: str, entries: Entries, file: InputFile, reading: Reading) -> Iterator[Pair]:
    """A pair for each translation in an entry, which may have several into one language."""
    name = file.name

    @functools.lru_cache(maxsize=1024)
    def choose(*labels: str) -> list[tuple[int, int, Use]]:
        chosen: list[tuple[int, int, Use]] = []
        for direction in reading.directions:
            source_lang, target_lang = direction
            sources = _side(name, labels, source_lang, target_lang, "--source_lang")
            targets = _side(name, labels, target_lang, source_lang, "--target_lang")
            if sources == targets:
                sources, targets = sources[:1], targets[1:]
            if sources and targets:
                reading.note(name, f"{kind}, source from {labels[sources[0]]}, target from {labels[targets[0]]}")
            chosen += itertools.product(sources, targets, [Use(direction, False)])
        return chosen

    for entry in _read(entries, file, reading):
        origin = f"{name}:{entry.line}"
        if not (chosen := choose(*entry.languages)):
            reading.leave_out("units without both languages", origin, entry.languages)
        elif _is_fit(entry, origin, reading):
            for source, target, use in chosen:
                yield from _pairs(entry.texts[source], entry.texts[target], name, entry, [use], reading)


def joined(entries: Entries, sides: Sequence[Sides], reading: Reading) -> Iterator[Pair]:
    """The pairs of files in one language each. Where a file has sources too, those are its keys."""

    unconfirmed = functools.cache(functools.partial(suggestions_in, reading=reading))

    @functools.cache
    def read(file: InputFile) -> list[Entry]:
        every = _without_suggestions(_read(entries, file, reading), unconfirmed(file))
        fit = (entry for entry in every if _is_fit(entry, f"{file.name}:{entry.line}", reading))
        return [each._replace(key=marked.words(each.texts[0]).strip()) if each.key is None else each for each in fit]

    for source, target, use in sides:
        sources, targets = read(source), read(target)
        by_time = any(isinstance(entry.key, Times) for entry in sources[:1])
        reading.note(source.name, f"source, joined by {'times' if by_time else 'keys'} with the target {target.name}")
        used: set[int] = set()
        for ours, theirs in _by_times(sources, targets) if by_time else _by_keys(sources, targets):
            entry = _for_form(ours, theirs[0], use) if theirs[0].category else ours[0]
            if entry is None:
                continue
            used.update(map(id, [*ours, *theirs]))
            first, second = entry.texts[-1] if theirs[0].category else _text_of(ours), _text_of(theirs)
            context = entry.context
            is_outdated = len(ours[0].texts) == 1 and (
                unconfirmed(target).is_outdated(_own_source(ours, theirs[0]) or first, second, context)
                or unconfirmed(source).is_outdated(second, first, context)
            )
            if is_outdated:
                reading.leave_out("translations of a source that has changed since", f"{target.name}:{theirs[0].line}")
            else:
                for one, other in _as_sent(entry, first, second, use):
                    yield from _pairs(one, other, source.name, entry, [use], reading)
        for file in (source, target):
            for entry in (entry for entry in read(file) if id(entry) not in used):
                reading.leave_out("texts that only one of two files has", f"{file.name}:{entry.line}")


def has_keys(entries: Entries, file: InputFile) -> bool:
    """Whether most of the file's first sources are keys such as `menu.open` or `menuOpen`, as Symfony writes them."""
    sample: list[Entry] = []
    # A fault in the file is reported when it is read.
    with contextlib.suppress(UserError):
        sample += itertools.islice(entries(file), _SAMPLE)
    return _have_keys(sample)


def suggestions_in(file: InputFile, reading: Reading) -> own_output.Unconfirmed:
    """The texts that `translate` or `sync` wrote into a file."""
    return own_output.Unconfirmed(None if reading.has_old_rules or file.member else file.path)


def _read(entries: Entries, file: InputFile, reading: Reading) -> Iterator[Entry]:
    if reading.has_old_rules:
        return (entry.formerly or entry for entry in entries(file))
    return entries(file)


def _without_suggestions(entries: Iterable[Entry], by_model: own_output.Unconfirmed) -> Iterator[Entry]:
    """Marks the model's texts as unfit. An entry with two texts is from a format that has its own mark for them."""
    for entry in entries:
        if by_model and len(entry.texts) == 1 and by_model.holds(entry.texts[0], entry.context, entry.passages):
            yield entry._replace(unfit=SUGGESTIONS)
        else:
            yield entry


def _lost_its_mark(entry: Entry, by_model: own_output.Unconfirmed) -> bool:
    """A tool or a person may drop our own part of a mark, and leave the part that says nobody has approved the text."""
    return by_model.is_synced and (entry.stale or (entry.in_review and by_model.holds(entry.texts[1])))


def _text_of(entries: Iterable[Entry]) -> Marked:
    """The entries' texts, joined by spaces. Of an entry with a key and a target, the target."""
    return [piece for entry in entries for piece in (" ", *entry.texts[-1])][1:]


def _have_keys(sample: Iterable[Entry]) -> bool:
    return keys.in_catalogue([_sides(entry) for entry in sample if not entry.unfit])


def _sides(entry: Entry) -> tuple[str, str]:
    source, target = (marked.words(text).strip() for text in entry.texts)
    return source, target


def _is_fit(entry: Entry, origin: str, reading: Reading) -> bool:
    if entry.unfit:
        reading.leave_out(entry.unfit, origin)
    return not entry.unfit and not (entry.stale and reading.drops_stale(origin))


def _direction(use: Use) -> Direction:
    """From the file's first language to its second."""
    source_lang, target_lang = use.direction
    return Direction(target_lang, source_lang) if use.reverse else use.direction


def _for_form(sources: list[Entry], target: Entry, use: Use) -> Entry | None:
    """The form of the source's plural that a form of the target's translates, with the message that it is sent as.

    None if nothing would tell the form from another one with the same source.
    """
    by_category = {each.category or "other": each for each in sources}
    spelt = {name: marked.Speller().text(each.texts[-1]) for name, each in by_category.items()}
    message = messages.plural_forms(spelt, sources[0].syntax, _direction(use)).get(target.category)
    if target.category not in by_category and not (message and message.has_number):
        return None
    entry = by_category[message.origin if message else target.category]
    return entry._replace(message=message, context=target.context)


def _own_source(sources: list[Entry], target: Entry) -> Marked:
    """The source that `sync` records for a plural form: the one of its category, or else `other`."""
    by_category = {each.category: each.texts[-1] for each in sources if each.category}
    return by_category.get(target.category) or by_category.get("other", [])


def _as_sent(entry: Entry, first: Marked, second: Marked, use: Use) -> list[tuple[Marked, Marked]]:
    if entry.message is None and entry.syntax == PROSE:
        return [(first, second)]
    return messages.pairs(first, second, entry.message or Message("", entry.syntax), _direction(use))


def _pairs(first: Marked, second: Marked, name: str, entry: Entry, uses: list[Use], reading: Reading) -> list[Pair]:
    """The pairs of two texts, with the place and the context of `entry` in the file `name`."""
    origin = f"{name}:{entry.line}"
    match first, second:
        case [str(source)], [str(target)]:
            return reading.pairs(source, target, origin, uses, entry.context)
    keep = reading.config.inline_codes == "keep"
    if not keep and not reading.has_old_rules:
        first, second = marked.with_labels(first), marked.with_labels(second)
    if any(not isinstance(piece, str) for piece in (*first, *second)):
        reading.segments_with_codes += 1
        reading.note(name, f"inline formatting codes {'kept as numbered tags' if keep else 'removed'}")
    speller = marked.Speller(keep=keep)
    return reading.pairs(speller.text(first), speller.text(second), origin, uses, entry.context)


def _side(name: str, labels: tuple[str, ...], wanted: str, other: str, flag: str) -> list[int]:
    indices = languages.best_fits(labels, wanted, other)
    if len({languages.parse(labels[index]) for index in indices}) > 1:
        forms = listing(labels[index] for index in indices)
        raise UserError(f"{name} has several forms of {wanted} in one unit: {forms}. Choose one with {flag}.")
    return indices


class _Joined(NamedTuple):
    """Entries of two files that translate each other."""

    sources: list[Entry]
    targets: list[Entry]


def _by_keys(sources: Iterable[Entry], targets: Iterable[Entry]) -> Iterator[_Joined]:
    translations = collections.defaultdict[Hashable, list[Entry]](list)
    for target in targets:
        translations[target.key].append(target)
    plurals = collections.defaultdict[Hashable, list[Entry]](list)
    for source in sources:
        if source.category:
            plurals[source.key].append(source)
        else:
            yield from (_Joined([source], [target]) for target in translations.get(source.key, ()))
    for key, forms in plurals.items():
        yield from (_Joined(forms, [target]) for target in translations.get(key, ()) if target.category)


def _by_times(sources: Iterable[Entry], targets: Iterable[Entry]) -> Iterator[_Joined]:
    """Subtitles that are shown together. Where one file cuts what the other keeps whole, the parts are joined."""
    groups: list[_Joined] = []
    firsts, seconds = (collections.deque(sorted(side, key=lambda one: _times([one]))) for side in (sources, targets))
    while firsts and seconds:
        ours, theirs = _times([firsts[0]]), _times([seconds[0]])
        if 2 * _overlap(ours, theirs) > min(_overlap(ours, ours), _overlap(theirs, theirs)):
            if not groups or (groups[-1].sources[-1] is not firsts[0] and groups[-1].targets[-1] is not seconds[0]):
                groups.append(_Joined([], []))
            for side, entry in zip(groups[-1], (firsts[0], seconds[0]), strict=True):
                if not side or side[-1] is not entry:
                    side.append(entry)
        if ours.end <= theirs.end:
            firsts.popleft()
        if theirs.end <= ours.end:
            seconds.popleft()
    for group in groups:
        ours, theirs = map(_times, group)
        if 2 * _overlap(ours, theirs) > max(_overlap(ours, ours), _overlap(theirs, theirs)):
            yield group


def _times(entries: list[Entry]) -> Times:
    times = [entry.key for entry in entries if isinstance(entry.key, Times)]
    return Times(times[0].start, times[-1].end)


def _overlap(first: Times, second: Times) -> float:
    return min(first.end, second.end) - max(first.start, second.start)
