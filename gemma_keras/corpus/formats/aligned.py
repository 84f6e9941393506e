"""Two files in which line N of one translates line N of the other."""

import collections
import itertools
import re
from collections.abc import Iterator

from gemma_keras.corpus.context import Reading, listing
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.text import languages

_SIDES = {"src": "source", "source": "source", "tgt": "target", "trg": "target", "target": "target"}


def read(first: InputFile, second: InputFile, reading: Reading) -> Iterator[Pair]:
    """A pair for each line. The files' names choose the sides where they can, and otherwise `first` is the source."""
    labels = [label(first, reading), label(second, reading)]
    tags = [None if found in _SIDES else found for found in labels]
    reverse = reading.is_reversed(*tags)
    if reverse is None:
        raise reading.missing_language(f"{first.name} with {second.name}", tags)
    if reverse or [_SIDES.get(found) for found in labels] == ["target", "source"]:
        first, second = second, first
    reading.note(first.name, f"line-aligned source, with the target from {second.name}")
    # Unequal files fail before the first pair, and under --max_pairs too. Counting bytes spares most a second pass.
    if len({sum(chunk.count(b"\n") for chunk in file.chunks()) for file in (first, second)}) > 1:
        collections.deque(_line_pairs(first, second), maxlen=0)
    for number, (source, target) in enumerate(_line_pairs(first, second), 1):
        yield reading.pair(source, target, f"{first.name}:{number}")


def _line_pairs(first: InputFile, second: InputFile) -> Iterator[tuple[str, str]]:
    lines = itertools.zip_longest(first.lines(), second.lines())
    for shared, (source, target) in enumerate(lines):
        if source is not None and target is not None:
            yield source, target
            continue
        blank = [not (left or right or "").strip() for left, right in itertools.chain([(source, target)], lines)]
        # Blank lines at the end of one file shift nothing.
        if not all(blank):
            counts = (shared + len(blank), shared) if target is None else (shared, shared + len(blank))
            raise UserError(
                f"{first.name} has {counts[0]} lines and {second.name} has {counts[1]}. "
                "Line-aligned files need the same number: look for a missing line or a break inside a sentence."
            )


def label(file: InputFile, reading: Reading) -> str:
    """The language or side in a name such as `train.en`, `train_en.txt`, `en.txt` or `train.src`. Empty if none."""
    return _split_name(file, reading)[1]


def _split_name(file: InputFile, reading: Reading) -> tuple[str, str]:
    """The name without its label, and the label."""
    name = re.sub(r"(?i)\.(txt|text|dev|devtest|test|train|raw)$", "", file.plain_name)
    # From the longest ending to the shortest, so that `pt-BR` is not Breton.
    for start in [0, *(found.end() for found in re.finditer(r"[._-]", name))]:
        ending = name[start:]
        wanted = languages.fit(ending, reading.source_lang) or languages.fit(ending, reading.target_lang)
        # In `news.en-fr` the ending is a language pair, and not English as spoken in France.
        if _is_pair(ending, reading):
            break
        if ending.lower() in _SIDES or wanted or languages.recognise(ending):
            return file.name.replace(file.plain_name, name[:start] + file.plain_name[len(name) :]), ending.lower()
    return file.name, ""


def match(files: list[InputFile], reading: Reading) -> list[tuple[InputFile, InputFile]]:
    """The source and target among the files of a folder or an archive, which may hold many languages."""
    groups: dict[str, dict[str, InputFile]] = {}
    for file in files:
        stem, found = _split_name(file, reading)
        if found:
            groups.setdefault(stem, {})[_SIDES.get(found, found)] = file
    matched = []
    for group in groups.values():
        names = list(group)
        sources = [names[index] for index in languages.best_fits(names, reading.source_lang, reading.target_lang)]
        targets = [names[index] for index in languages.best_fits(names, reading.target_lang, reading.source_lang)]
        if len(sources) > 1 or len(targets) > 1:
            raise UserError(f"Several files fit: {listing(group[name].name for name in sources + targets)}. Name two.")
        source, target = group.get((sources or ["source"])[0]), group.get((targets or ["target"])[0])
        if source and target and source is not target:
            matched.append((source, target))
    return matched


def _is_pair(ending: str, reading: Reading) -> bool:
    first, _, second = ending.replace("_", "-").partition("-")
    return bool(first and second) and first.lower() != second.lower() and reading.is_reversed(first, second) is not None
