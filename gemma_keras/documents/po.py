"""gettext catalogues. They are parsed here, since polib and Babel lay a file out anew and hold it whole."""

import dataclasses
import itertools
import re
import struct
from collections.abc import Iterable, Iterator

from gemma_keras.documents import files, limits, plurals
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import AUTHOR, Filler, note_on
from gemma_keras.documents.messages import Message, plural_forms
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.errors import UserError
from gemma_keras.file_formats import PO_CHARSET
from gemma_keras.text import codes, languages
from gemma_keras.text.languages import Direction

STRING = re.compile(r'(msgctxt|msgid_plural|msgid|msgstr(?:\[\d\d?\])?)?\s*"((?:[^"\\]++|\\.)*+)"')
_ESCAPE = re.compile(r"(?:\\(?:[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{1,2}))+|\\.")
_LETTERS = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_ESCAPES = str.maketrans({character: f"\\{letter}" for letter, character in _LETTERS.items()})
_MAY_FOLLOW = {"msgctxt": ("",), "msgid": ("", "msgctxt"), "msgid_plural": ("msgid",), "msgstr": ("msgid",)}
# The signs that each kind of format string writes twice to mean themselves.
_DOUBLED = {
    **dict.fromkeys(["c", "objc", "python", "php", "perl", "javascript", "ruby", "go", "lua", "java-printf"], "%"),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], "{}"),
}
# The numbers whose forms translate `msgid` and `msgid_plural`. Two will not do, as some languages have a dual.
_SINGULAR, _PLURAL = 1, 3
# Our note is a translator's comment, which msgmerge keeps.
NOTE = f"# {AUTHOR}: "


@dataclasses.dataclass
class PoEntry:
    """An entry of a catalogue. For each keyword, `strings` has its text and `spans` the indices of its lines."""

    start: int
    strings: dict[str, str] = dataclasses.field(default_factory=dict)
    spans: dict[str, range] = dataclasses.field(default_factory=dict)
    flags: list[str] = dataclasses.field(default_factory=list)
    flags_at: int | None = None
    """The line that holds the flags, or before which they belong."""
    obsolete: bool = False
    is_from_rest: bool = False
    """Its references name a reStructuredText file."""

    @property
    def is_header(self) -> bool:
        return not self.obsolete and not self.strings["msgid"] and "msgctxt" not in self.strings

    @property
    def line(self) -> int:
        """The number of the line that has the `msgid`."""
        return (self.spans["msgid"].start if self.spans else self.start) + 1

    @property
    def context(self) -> str:
        return self.strings.get("msgctxt", "")

    @property
    def forms(self) -> list[str]:
        return [keyword for keyword in self.strings if keyword.startswith("msgstr")]

    @property
    def is_translated(self) -> bool:
        return any(self.strings[form] for form in self.forms)


def entries(file: File) -> Iterator[Entry]:
    ahead, catalogue = itertools.tee(messages_in(file.lines(PO_CHARSET), file))
    return _entries(catalogue, syntax_of(ahead))  # That reads only the first few thousand.


def compiled_entries(file: File) -> Iterator[Entry]:
    """The entries of a `.mo` file. An entry's number stands for its line."""
    import polib

    try:
        catalogue = polib.mofile(b"".join(file.chunks()))
    except (OSError, ValueError, LookupError, struct.error) as error:
        raise files.damaged(file.name, error) from error
    header = "".join(f"{name}: {value}\n" for name, value in catalogue.metadata.items())
    strings = (
        {"msgid": each.msgid, "msgstr": each.msgstr}
        | ({"msgctxt": each.msgctxt} if each.msgctxt else {})
        | ({"msgid_plural": each.msgid_plural} if each.msgid_plural else {})
        | {f"msgstr[{form}]": text for form, text in each.msgstr_plural.items()}
        for each in catalogue
    )
    found = list(itertools.starmap(PoEntry, [(0, {"msgid": "", "msgstr": header}), *enumerate(strings)]))
    return _entries(found, syntax_of(found))


def _entries(catalogue: Iterable[PoEntry], syntax: Syntax) -> Iterator[Entry]:
    named: list[str | None] = [None, None]
    rule = plurals.ENGLISH
    for message in catalogue:
        line, strings = message.line, message.strings
        if message.is_header:
            header = strings.get("msgstr", "")
            named = [languages.parse(_field(header, name)) for name in ("X-Source-Language", "Language")]
            rule = plurals.parse(_field(header, "Plural-Forms")) or rule
            continue
        if message.obsolete or "fuzzy" in message.flags:
            yield Entry(line, (), named, unfit="obsolete entries" if message.obsolete else "fuzzy entries")
            continue
        own, source_lang = _syntax_in(message, syntax), named[0] or "en"
        sent = messages_of(message, rule, syntax, Direction(source_lang, "")) if "msgid_plural" in strings else {}
        sides = [("msgid", "msgstr")]
        if "msgid_plural" in strings:
            sides = [("msgid", f"msgstr[{rule.form(_SINGULAR)}]"), ("msgid_plural", f"msgstr[{rule.form(_PLURAL)}]")]
            for form in sorted(set(message.forms) - {"msgstr", *(target for _, target in sides)}):
                entry = Entry(line, (), named, context=message.context, unfit="further plural forms")
                # Without its number, such a form would be one more translation of the same plural.
                if strings[form] and form in sent and sent[form].has_number:
                    entry = entry.revised(texts=([sent[form].text], [strings[form]]), unfit="", message=sent[form])
                yield entry
        for source, target in sides:
            unfit = "" if strings.get(target) else "untranslated entries"
            texts = [strings[source]], [strings.get(target, "")]
            entry = Entry(line, texts, named, context=message.context, unfit=unfit)
            if target in sent and (source == "msgid_plural" or rule.size > 1):
                yield entry.revised(message=sent[target])
            else:
                yield entry if own == PROSE else entry.revised(syntax=own)


def rewrite(text: str, fill: Filler) -> str:
    """Fills the empty translations, and marks their entries as fuzzy."""
    lines = text.split("\n")
    messages = [message for message in messages_in(lines, fill.file) if not message.obsolete]
    first = next((message for message in messages if message.is_header), None)
    messages = [message for message in messages if not message.is_header]
    old = first.strings.get("msgstr", "") if first else ""
    header = filled_header(old, messages, fill, translated=any(each.is_translated for each in messages))
    rule, syntax = plural_rule(header), syntax_of(messages)
    changes = {} if header == old or not first else _replacing(first, {"msgstr": header})
    for message in messages:
        if not all(message.strings[form] for form in message.forms):
            entry = fill.at(message.line, message.context)
            wanted = messages_of(message, rule, syntax, fill.direction)
            changes |= _replacing(message, _translations(message, wanted, entry))
            _mark_fuzzy(message, lines)
            if entry.problems:
                lines[message.start] = f"{NOTE}{note_on(entry.problems)}\n{lines[message.start]}"
        elif "fuzzy" in message.flags:
            fill.left["fuzzy entries, which hold a guess for a person to confirm or clear"] += 1
    kept = (changes.get(index, line) for index, line in enumerate(lines))
    opening = "" if first else f'msgid ""\n{spelt("msgstr", header)}\n\n'
    return opening + "\n".join(line for line in kept if line is not None)


def filled_header(header: str, messages: list[PoEntry], fill: Filler, *, translated: bool) -> str:
    """The header with the language, the plural forms and the charset that these messages need."""
    language, fields = fill.direction.target_lang, {}
    has_plurals = any("msgid_plural" in each.strings for each in messages)
    if fill.relabels(_field(header, "X-Source-Language"), _field(header, "Language"), translated=translated):
        fields["Language"] = language.replace("-", "_")
    if (fields and not translated) or (has_plurals and not plurals.parse(_field(header, "Plural-Forms"))):
        fields["Plural-Forms"] = plurals.header(language)
    if not re.search(PO_CHARSET, header):
        fields["Content-Type"] = "text/plain; charset=UTF-8"
    for name, value in fields.items():
        header, count = re.subn(rf"(?mi)^{name}:.*", f"{name}: {value}", header)
        if not count:
            header = "\n".join([*header.splitlines(), f"{name}: {value}\n"])
    return header


def plural_rule(header: str) -> plurals.Plurals:
    return plurals.parse(_field(header, "Plural-Forms")) or plurals.ENGLISH


def _field(header: str, name: str) -> str:
    found = re.search(rf"(?mi)^{name}:(.*)", header)
    return found[1].strip() if found else ""


def _translations(message: PoEntry, wanted: dict[str, Message], fill: Filler) -> dict[str, str]:
    return {
        form: message.strings.get(form) or as_format(message, source.text, fill.message(source))
        for form, source in wanted.items()
    }


def syntax_of(catalogue: Iterable[PoEntry]) -> Syntax:
    """What a catalogue's sources show. Bars and dollars in one belong to a command line, and not to gettext."""
    sources = (each.strings["msgid"] for each in catalogue if not each.obsolete and not each.is_header)
    return PROSE.completed(sources)._replace(bars="", dollars=False)


def _syntax_in(message: PoEntry, syntax: Syntax) -> Syntax:
    """The catalogue's syntax, with what an entry's flags and references say."""
    formats = {flag.removesuffix("-format") for flag in message.flags if re.fullmatch("(?!no-).*-format", flag)}
    if formats:
        syntax = syntax._replace(quoting="java" if "java" in formats else "icu" if "icu" in formats else "")
    if formats & {"qt", "qt-plural", "kde"}:
        syntax = syntax._replace(accelerator="&")
    return syntax._replace(rest=True) if message.is_from_rest or "rst-text" in message.flags else syntax


def messages_of(message: PoEntry, rule: plurals.Plurals, syntax: Syntax, direction: Direction) -> dict[str, Message]:
    """For each `msgstr` that the entry needs, what it translates. `syntax` is the catalogue's."""
    strings, syntax = message.strings, _syntax_in(message, syntax)
    if not strings.get("msgid_plural"):
        return {"msgstr": Message(strings["msgid"], syntax)}
    sources = {"one": strings["msgid"], "other": strings["msgid_plural"]}
    forms = plural_forms(sources, syntax, direction, wanted=rule.numbers())
    return {f"msgstr[{index}]": form for index, form in enumerate(forms.values())}


def as_format(message: PoEntry, source: str, translation: str) -> str:
    """A model's translation as the kind of format string that the message's flags name."""
    signs = "".join(_DOUBLED.get(flag.removesuffix("-format"), "") for flag in message.flags)
    return codes.with_signs_doubled(source, translation, signs)


def _replacing(message: PoEntry, forms: dict[str, str]) -> dict[int, str | None]:
    """The lines that change when these become the message's translations. None is for a line that goes."""
    places = [index for form in message.forms for index in message.spans[form]]
    return dict.fromkeys(places) | {places[0]: "\n".join(itertools.starmap(spelt, forms.items()))}


def _mark_fuzzy(message: PoEntry, lines: list[str]) -> None:
    at = message.flags_at or 0
    if "fuzzy" not in message.flags:
        lines[at] = lines[at].replace("#,", "#, fuzzy,", 1) if message.flags else f"#, fuzzy\n{lines[at]}"


def spelt(keyword: str, text: str) -> str:
    parts = re.findall(r"[^\n]*\n|[^\n]+", text)
    if len(parts) != 1:
        parts.insert(0, "")
    return f"{keyword} " + "\n".join(f'"{part.translate(_ESCAPES)}"' for part in parts)


def messages_in(lines: Iterable[str], file: File) -> Iterator[PoEntry]:
    encoding = file.named_encoding(PO_CHARSET)
    message, keyword = None, ""
    for line, text, span in _statements(lines, file.name):
        index = span.start
        starts_one = line.startswith("#") or line in ("msgctxt", "msgid")
        if message and keyword.startswith("msgstr") and starts_one:
            yield message
            message, keyword = None, ""
        message = message or PoEntry(index)
        if line.startswith("#~"):
            if re.match(r"#~\s*msgid\s", line):
                yield PoEntry(message.start, obsolete=True)
            message = None
        elif line.startswith("#:"):
            message.is_from_rest = message.is_from_rest or ".rst:" in line
        elif line.startswith("#,") and line[2:].strip():
            message.flags += map(str.strip, line[2:].split(","))
            message.flags_at = index
        elif message.flags_at is None and (line.startswith("#|") or not line.startswith("#")):
            message.flags_at = index
        if message and not line.startswith("#"):
            in_plural = "msgid_plural" in message.strings and line not in message.strings
            if not (keyword in _MAY_FOLLOW[line] if line in _MAY_FOLLOW else in_plural):
                lacks_msgstr = starts_one and keyword in ("msgid", "msgid_plural")
                raise _broken(file.name, message.spans[keyword].start if lacks_msgstr else index)
            keyword, origin = line, f"{file.name}:{index + 1}"
            message.strings[keyword], message.spans[keyword] = _unescaped(text, origin, encoding), span
    if message and keyword:
        if not keyword.startswith("msgstr"):
            raise _broken(file.name, message.spans[keyword].start)
        yield message


def _statements(lines: Iterable[str], name: str) -> Iterator[tuple[str, str, range]]:
    """Each comment or keyword, with a keyword's joined string, and the indices of its lines."""
    keyword, parts, start, end, size = "", list[str](), 0, 0, 0
    for index, line in enumerate(itertools.chain(map(str.strip, lines), ["#"])):
        if not line:
            continue
        found = STRING.fullmatch(line)
        if not line.startswith("#") and not (found and (found[1] or keyword)):
            raise _broken(name, index)
        if keyword and (not found or found[1]):
            yield keyword, "".join(parts), range(start, end)
            keyword = ""
        if not found:
            yield line, "", range(index, index + 1)
            continue
        if found[1]:
            keyword, parts, start, size = found[1], [], index, 0
        parts.append(found[2])
        end, size = index + 1, size + len(line)
        # Quotes and escapes can make a string's lines a few times longer than its text.
        if size > 4 * limits.SEGMENT_CHARACTERS:
            raise limits.segment_too_long(f"{name}:{index + 1}")


def _unescaped(text: str, origin: str, encoding: str | None) -> str:
    def meaning(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2 and escape[0][1] not in "01234567":
            return _LETTERS.get(escape[0][1], escape[0])
        # Numbers stand for bytes in the catalogue's encoding.
        numbers = (int(each[1:], 16) if each[0] == "x" else int(each, 8) for each in escape[0].split("\\")[1:])
        try:
            return bytes(filter(None, numbers)).decode(encoding or "utf-8")
        except UnicodeError:
            raise UserError(f"{origin}: the escape {escape[0]} is not valid {encoding or 'utf-8'}. Mend it.") from None

    return _ESCAPE.sub(meaning, text) if "\\" in text else text


def _broken(name: str, index: int) -> UserError:
    return UserError(f"{name}:{index + 1}: this is not gettext syntax. Look for a missing quote, msgid or msgstr.")
