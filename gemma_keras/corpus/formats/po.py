"""gettext catalogues."""

import gettext
import re
import tempfile
from collections.abc import Iterator

import polib

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.text import languages

_CHARSET = r"Content-Type:[^\n]*charset=([\w.-]+)"
_WHOLE_LINE = re.compile(r'(#.*|(msg\w+(\[\d\])?\s+)?"([^"\\]++|\\.)*+")?')
# Of the comments, only an entry's flags and the keywords of an obsolete entry matter.
_IDLE_COMMENT = re.compile(r"#(?!, |~ msg).*")
_CONTINUATION = re.compile(r'"(?:\n++".*)++')
# Three is an ordinary plural even in languages with a form for two.
_SINGULAR, _PLURAL = 1, 3


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    catalogue = _parse(file)
    first, second = (languages.parse(catalogue.metadata.get(key, "")) for key in ("X-Source-Language", "Language"))
    if not (uses := reading.uses(first, second, file.name)):
        raise reading.missing_language(file.name, (first, second))
    reverse = all(use.reverse for use in uses)
    sides = "source from msgstr, target from msgid" if reverse else "source from msgid, target from msgstr"
    reading.note(file.name, f"gettext catalogue in {second or 'an unnamed language'}, {sides}", warn=reverse)
    singular, plural = _plural_forms(catalogue.metadata.get("Plural-Forms", ""))
    for entry in catalogue:
        origin = f"{file.name}:{entry.linenum or 1}"
        if entry.obsolete or entry.fuzzy:
            reading.leave_out("obsolete entries" if entry.obsolete else "fuzzy entries", origin)
            continue
        texts = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            forms = entry.msgstr_plural
            texts = [(entry.msgid, forms.get(singular, "")), (entry.msgid_plural, forms.get(plural, ""))]
            for _ in forms.keys() - {singular, plural}:
                reading.leave_out("further plural forms", origin)
        for original, translation in texts:
            if translation:
                yield from reading.pairs(original, translation, origin, uses)
            else:
                reading.leave_out("untranslated entries", origin)


def _parse(file: InputFile) -> polib.POFile:
    lines, string_size = [], 0
    for number, line in enumerate(map(str.strip, file.lines(_CHARSET)), 1):
        string_size = len(line) + (string_size if line.startswith('"') else 0)
        # Quotes and escapes can make a string's lines a few times longer than its text.
        if string_size > 4 * limits.SEGMENT_CHARACTERS:
            raise limits.segment_too_long(f"{file.name}:{number}")
        # polib takes the last character for the closing quote, whatever it is.
        if not _WHOLE_LINE.fullmatch(line):
            raise _broken(file, number)
        lines.append("" if _IDLE_COMMENT.match(line) else line.replace("\r", "\\r"))
    # polib gets a file and not a string, which it would also split at U+2028.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:
        copy.write(_CONTINUATION.sub(_on_one_line, "\n".join(lines)))
        copy.flush()
        try:
            return polib.pofile(copy.name, encoding="utf-8")
        except OSError as error:
            where = re.search(r"\(line (\d+)\)", str(error))
            raise _broken(file, int(where[1]) if where else 1) from error


def _on_one_line(continuation: re.Match[str]) -> str:
    """Joins the lines of a string, which polib does in quadratic time. Blank lines keep the later lines' numbers."""
    lines = continuation[0].split("\n")[1:]
    return "".join(line[1:-1] for line in lines) + '"' + "\n" * len(lines)


def _broken(file: InputFile, line: int) -> UserError:
    return UserError(f"{file.name}:{line}: this is not gettext syntax. Look for a missing quote, msgid or msgstr.")


def _plural_forms(header: str) -> tuple[int, int]:
    """Which `msgstr[n]` translates `msgid`, and which `msgid_plural`. In Arabic the first is for zero."""
    rule = re.search(r"\bplural\s*=([^;]+)", header)
    try:
        form = gettext.c2py(rule[1].strip() if rule else "n != 1")
        return form(_SINGULAR), form(_PLURAL)
    except (ValueError, ZeroDivisionError):
        # Templates hold `plural=EXPRESSION`, and gettext itself then falls back on this.
        return 0, 1
