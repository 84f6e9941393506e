"""The files that lie beside a corpus and only look like pairs: notes, code, backups, word counts and settings."""

import itertools
import re
from collections.abc import Iterator

from gemma_keras import file_formats
from gemma_keras.corpus import formats
from gemma_keras.corpus.context import MismatchError, Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables import values

_NOTES = re.compile(r"(?i)(readme|licen[cs]e|copying|citation|changelog|notice|_about)\b")
_NOT_DATA = re.compile(
    r"(?i).*~|#.*#"
    r"|.*\.(bak|backup)(\W?\d+)?(\.\w+)?|.*\.(old|orig|tmp|swp)"
    r"|.*\.(ids|gguf|safetensors|keras|h5|py|sh|jsx?|tsx|vue|css|cfg|conf|flags|log|lock)"
)
_WORD_AND_COUNT = re.compile(r"\S+[ \t,]-?\d[\d.e-]*|\d+[ \t]\S+")
_MOST_DIRECTIONS = 100
# The runs of format versions 1 and 2 passed over these.
_LATER_FORMATS = ("yaml", "properties", "strings", "stringsdict", "xcstrings", "resx", "php")


def is_stray(file: InputFile, reading: Reading) -> bool:
    """Whether a file holds no pairs, to judge by its name, or because it is a list of words with their counts."""
    form = file_formats.by_suffix(file.plain_name)
    if _NOT_DATA.fullmatch(file.plain_name) or (form and form is not file_formats.PLAIN_TEXT and not form.gives_pairs):
        return True
    if form and form.flag in _LATER_FORMATS:
        return reading.has_old_rules
    if _NOTES.match(file.plain_name) and (reading.has_old_rules or not formats.recognise(file)):
        return True
    lines = file.peek()[:4096].splitlines()[:100]
    return len(lines) > 2 and sum(bool(_WORD_AND_COUNT.fullmatch(line.strip())) for line in lines) > 0.9 * len(lines)


def start_of(pairs: Iterator[Pair], name: str) -> list[Pair]:
    """Takes the first pairs. A file whose only record holds a language, a path or a number is refused as settings."""
    start = list(itertools.islice(pairs, 1))
    sides = [side for pair in start for side in (pair.source, pair.target)]
    if all(values.is_word(side) and not values.is_language(side) for side in sides):
        return start
    start += itertools.islice(pairs, _MOST_DIRECTIONS)
    if name.lower().endswith(".json") and len({pair.origin for pair in start}) == 1:
        raise MismatchError(f"{name} holds one record, which looks like settings. To read it, name it in --data.")
    return start
