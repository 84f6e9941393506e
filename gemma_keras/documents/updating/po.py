"""Updating a gettext catalogue from its template, as `msgmerge --previous` does."""

import functools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gemma_keras.documents import po
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.messages import Message
from gemma_keras.documents.po import PoEntry
from gemma_keras.documents.updating import units
from gemma_keras.documents.updating.units import NewText, Unit, Update
from gemma_keras.errors import UserError
from gemma_keras.storage.sync_lock import Original

# The kinds of comment, in gettext's order: extracted ones, references, flags, and the previous source.
_EXTRACTED, _REFERENCES, _FLAGS, _PREVIOUS = _KINDS = ("#.", "#:", "#,", "#|")
_SOURCE_KEYWORDS = ("msgctxt", "msgid", "msgid_plural")


class _Stanza(NamedTuple):
    """A message with its lines, which begin where the message before it ends.

    Attributes:
        lines: as the file has them.
        live: the same, but for the `#~` of an obsolete message.
        first: the index of the first line in the file.
    """

    message: PoEntry
    lines: list[str]
    live: list[str]
    first: int
    is_obsolete: bool

    @property
    def source(self) -> tuple[str, ...]:
        return _source_of(self.message)

    @property
    def comments(self) -> list[str]:
        start = next(iter(self.message.spans.values())).start
        return self.live[: start - self.first]

    def comments_of(self, kind: str) -> list[str]:
        return [line for line in self.comments if line.lstrip().startswith(kind)]

    @property
    def own_comments(self) -> list[str]:
        """The translator's."""
        return _without_blank_start([line for line in self.comments if not line.lstrip().startswith(_KINDS)])

    def strings(self, *keywords: str) -> list[str]:
        spans = (self.message.spans[keyword] for keyword in keywords if keyword in self.message.spans)
        return [self.live[index - self.first] for span in spans for index in span]


class _Catalogue(NamedTuple):
    """`stanzas` are by key, in the file's order. `others` are obsolete messages whose key a later or a live one has."""

    header: _Stanza | None
    stanzas: dict[str, _Stanza]
    others: list[_Stanza]
    footer: list[str]


class CatalogueUpdate(Update):
    has_marks = True

    def read(self, target: str | None) -> list[Unit]:
        self._source = _template(self.source_text, self.source_file)
        self._target = _Catalogue(None, {}, [], [""]) if target is None else _parsed(target, self.target_file)
        wanted = {key: stanza for key, stanza in self._source.stanzas.items() if not stanza.is_obsolete}
        present, header = self._target.stanzas, self._target.header or self._source.header
        self._header = po.filled_header(
            header.message.strings.get("msgstr", "") if header else "",
            [stanza.message for stanza in wanted.values()],
            self.filler(self.target_file),
            translated=any(stanza.message.is_translated for stanza in present.values() if not stanza.is_obsolete),
        )
        self._wanted, self._rule = wanted, po.plural_rule(self._header)
        self._syntax = po.syntax_of(stanza.message for stanza in wanted.values())
        found = [self._unit(key, stanza, present.get(key)) for key, stanza in wanted.items()]
        return found + [self._unit(key, None, stanza) for key, stanza in present.items() if key not in wanted]

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        present = self._target.stanzas
        entries = [self._header_lines(is_needed=bool(new))]
        entries += [self._entry(stanza, present.get(key), new.get(key)) for key, stanza in self._wanted.items()]
        entries += [_retired(stanza) for key, stanza in present.items() if key not in self._wanted]
        entries += [stanza.lines for stanza in self._target.others]
        first, *rest = [lines for lines in entries if lines] or [[]]
        opening = first if self._target.header else _without_blank_start(first)
        return "\n".join([*opening, *(line for lines in rest for line in lines), *self._target.footer])

    def _unit(self, key: str, stanza: _Stanza | None, own: _Stanza | None) -> Unit:
        source = Original(stanza.source) if stanza else units.NO_SOURCE
        asked = self._messages(stanza).values() if stanza else ()
        line = stanza.message.line if stanza else 0
        if own is None:
            assert stanza is not None
            return Unit(key, stanza.message.context, source, line=line).asking(asked)
        message, own_source = own.message, own.source
        translation = tuple(map(message.strings.__getitem__, message.forms))
        is_marked = "fuzzy" in message.flags
        # Only for a guess does it matter what it was made from, since the lock knows that of any other.
        is_guess = is_marked and key not in self.records
        return Unit(
            key,
            message.context,
            source,
            (),
            translation,
            units.digest_of_plain(translation),
            line,
            is_marked,
            Original((is_guess and _previous(own, self.target_file)) or own_source),
            is_obsolete=own.is_obsolete and not stanza,
            is_counted=len(own_source) > 1,
        ).asking(asked)

    def _messages(self, stanza: _Stanza) -> dict[str, Message]:
        return po.messages_of(stanza.message, self._rule, self._syntax, self.direction)

    def _header_lines(self, *, is_needed: bool) -> list[str]:
        own, theirs = self._target.header, self._source.header
        if self.target_text is not None and not is_needed:
            return own.lines if own else []
        if own and own.message.strings.get("msgstr") == self._header:
            return own.lines
        comments = own.comments if own else theirs.own_comments if theirs else []
        return [*comments, 'msgid ""', po.spelt("msgstr", self._header)]

    def _entry(self, stanza: _Stanza, own: _Stanza | None, new: NewText | None) -> list[str]:
        """The target's own lines wherever they still say the same."""
        flags = _flags(stanza, own, new)
        if own and not new and _is_current(own, stanza, flags):
            return own.lines
        followed = [_followed(kind, stanza, own) for kind in (_EXTRACTED, _REFERENCES)]
        comments, previous = (own or stanza).own_comments, own.comments_of(_PREVIOUS) if own else []
        if new:
            comments = [line for line in comments if not line.startswith(po.NOTE)]
            comments += [po.NOTE + new.note] if new.note else []
            previous = _previous_lines(stanza, new)
        spelling = own if own and own.source == stanza.source else stanza
        return [
            "",
            *comments,
            *(line for lines in followed for line in lines),
            *([f"#, {', '.join(flags)}"] if flags else []),
            *previous,
            *spelling.strings(*_SOURCE_KEYWORDS),
            *self._translations(stanza, own, new),
        ]

    def _translations(self, stanza: _Stanza, own: _Stanza | None, new: NewText | None) -> list[str]:
        if own and not new and len(own.source) == len(stanza.source):
            return own.strings(*own.message.forms)
        sources, lines = {form: each.text for form, each in self._messages(stanza).items()}, []
        for (form, source), text in zip(sources.items(), new.texts if new else [None] * len(sources), strict=True):
            if text is None:
                lines += (own.strings(form) if own else []) or [po.spelt(form, "")]
            else:
                lines.append(
                    po.spelt(form, text if new and new.is_verbatim else po.as_format(stanza.message, source, text))
                )
        further = [form for form in own.message.forms if form not in sources] if own else []
        return lines + own.strings(*further) if own and new and None in new.texts else lines


@functools.lru_cache(maxsize=1)
def _template(text: str, file: InMemory) -> _Catalogue:
    return _parsed(text, file)


def _parsed(text: str, file: InMemory) -> _Catalogue:
    lines = text.split("\n")
    live = [_uncommented(line) if "#~" in line else line for line in lines] if "#~" in text else lines
    header, stanzas, others, first = None, dict[str, _Stanza](), [], 0
    for message in po.messages_in(live, file):
        end = message.spans[next(reversed(message.spans))].stop
        is_obsolete = lines[end - 1].lstrip().startswith("#~")
        stanza = _Stanza(message, lines[first:end], live[first:end], first, is_obsolete)
        first, strings = end, message.strings
        key = f"{strings['msgctxt']}\x04{strings['msgid']}" if "msgctxt" in strings else strings["msgid"]
        earlier = header if message.is_header else stanzas.get(key)
        if is_obsolete and (earlier or message.is_header):
            others.append(stanza)
        elif earlier and not earlier.is_obsolete:
            raise UserError(f"{file.name}:{message.line}: line {earlier.message.line} has the same msgid. Remove one.")
        elif message.is_header:
            header = stanza
        else:
            others += [earlier] if earlier else []
            stanzas[key] = stanza
    return _Catalogue(header, stanzas, others, lines[first:])


def _uncommented(line: str) -> str:
    if not line.lstrip().startswith("#~"):
        return line
    rest = line.lstrip().removeprefix("#~")
    return rest.lstrip() if po.STRING.fullmatch(rest.strip()) else f"#{rest}"


def _source_of(message: PoEntry) -> tuple[str, ...]:
    strings = message.strings
    return (strings["msgid"], strings["msgid_plural"]) if "msgid_plural" in strings else (strings["msgid"],)


def _previous(stanza: _Stanza, file: InMemory) -> tuple[str, ...]:
    """The source in the stanza's `#|` lines. They are only comments, so broken ones are no error."""
    lines = [line.lstrip().removeprefix(_PREVIOUS) for line in stanza.comments_of(_PREVIOUS)]
    ending = 'msgstr[0] ""' if any("msgid_plural" in line for line in lines) else 'msgstr ""'
    try:
        return _source_of(next(po.messages_in([*lines, ending], file))) if lines else ()
    except UserError:
        return ()


def _previous_lines(stanza: _Stanza, new: NewText) -> list[str]:
    if not new.is_marked or new.previous in ((), stanza.source):
        return []
    spelt = (po.spelt(keyword, text) for keyword, text in zip(("msgid", "msgid_plural"), new.previous, strict=False))
    return [f"{_PREVIOUS} {line}" for string in spelt for line in string.split("\n")]


def _is_current(own: _Stanza, stanza: _Stanza, flags: list[str]) -> bool:
    if own.is_obsolete or own.source != stanza.source or set(flags) != set(own.message.flags):
        return False
    kinds = (_EXTRACTED, _REFERENCES)
    return own.comments == stanza.comments or all(
        _followed(kind, stanza, own) == own.comments_of(kind) for kind in kinds
    )


def _followed(kind: str, stanza: _Stanza, own: _Stanza | None) -> list[str]:
    """The source's comments of this kind. The target's serve if they differ only in where their lines end."""
    theirs, ours = stanza.comments_of(kind), own.comments_of(kind) if own else []
    words_of_ours, words_of_theirs = (" ".join(line.lstrip()[2:] for line in lines).split() for lines in (ours, theirs))
    return ours if words_of_ours == words_of_theirs else theirs


def _flags(stanza: _Stanza, own: _Stanza | None, new: NewText | None) -> list[str]:
    """The source's flags, and those that a translator added."""
    present = own.message.flags if own else []
    is_marked = new.is_marked if new else "fuzzy" in present
    added = [flag for flag in present if not flag.endswith("-format") and not flag.startswith("range:")]
    others = [flag for flag in dict.fromkeys([*stanza.message.flags, *added]) if flag not in ("fuzzy", "")]
    return ["fuzzy", *others] if is_marked else others


def _retired(stanza: _Stanza) -> list[str]:
    """The lines of a message that the source no longer has."""
    if stanza.is_obsolete:
        return stanza.lines
    if not stanza.message.is_translated and not stanza.own_comments:
        return []
    previous = [f"#~{line.lstrip()[1:]}" for line in stanza.comments_of(_PREVIOUS)]
    strings = [f"#~ {line}" for line in stanza.strings(*stanza.message.spans)]
    return ["", *stanza.own_comments, *stanza.comments_of(_FLAGS), *previous, *strings]


def _without_blank_start(lines: list[str]) -> list[str]:
    return lines[next((index for index, line in enumerate(lines) if line.strip()), len(lines)) :]
