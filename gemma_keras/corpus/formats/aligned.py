"""Files in which line N of each translates line N of the others."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence

from gemma_keras.corpus.context import Reading, Use, listing
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.text import languages

_SIDES = {"src": "source", "source": "source", "tgt": "target", "trg": "target", "target": "target"}


def read(files: Sequence[InputFile], reading: Reading) -> Iterator[Pair]:
    """The pairs of each line. The files' names choose the sides where they can; else the first is the source."""
    labels = [label(file, reading) for file in files]
    sides = _by_language(files, labels, reading) if len(files) > 2 else _of_two(files, labels, reading)
    if not sides:
        raise reading.missing_language(
            " with ".join(file.name for file in files), [found for found in labels if found not in _SIDES]
        )
    for source, target, _ in sides:
        reading.note(files[source].name, f"line-aligned source, with the target from {files[target].name}")
    # Unequal files fail before the first pair, and under --max_pairs too. Counting bytes spares most a second pass.
    if len({sum(chunk.count(b"\n") for chunk in file.chunks()) for file in files}) > 1:
        collections.deque(_rows(files), maxlen=0)
    for number, row in enumerate(_rows(files), 1):
        for source, target, use in sides:
            yield from reading.pairs(row[source], row[target], f"{files[source].name}:{number}", [use])


def _of_two(files: Sequence[InputFile], labels: list[str], reading: Reading) -> list[tuple[int, int, Use]]:
    exchanged = [_SIDES.get(found) for found in labels] == ["target", "source"]
    first, second = (None if found in _SIDES else found or None for found in labels)
    return [
        (int(reverse != exchanged), int(reverse == exchanged), Use(direction, False))
        for direction, reverse in reading.uses(first, second, files[0].name)
    ]


def _by_language(files: Sequence[InputFile], labels: list[str], reading: Reading) -> list[tuple[int, int, Use]]:
    """For each direction that the files have, the places of its source and its target."""
    sides = []
    for direction in reading.directions:
        sources, targets = languages.best_fits(labels, *direction), languages.best_fits(labels, *reversed(direction))
        if len(sources) > 1 or len(targets) > 1:
            raise UserError(f"Several files fit: {listing(files[at].name for at in sources + targets)}. Name two.")
        sources = sources or [at for at, found in enumerate(labels) if _SIDES.get(found) == "source"]
        targets = targets or [at for at, found in enumerate(labels) if _SIDES.get(found) == "target"]
        if sources and targets and sources != targets:
            sides.append((sources[0], targets[0], Use(direction, False)))
    return sides


def _rows(files: Sequence[InputFile]) -> Iterator[tuple[str, ...]]:
    rows = itertools.zip_longest(*(file.lines() for file in files))
    for shared, row in enumerate(rows):
        if None not in row:
            yield row
            continue
        rest = [row, *rows]
        # Blank lines at the end of one file shift nothing.
        if any(line and line.strip() for lines in rest for line in lines):
            counts = [shared + sum(line is not None for line in lines) for lines in zip(*rest, strict=True)]
            other = next(at for at, count in enumerate(counts) if count != counts[0])
            raise UserError(
                f"{files[0].name} has {counts[0]} lines and {files[other].name} has {counts[other]}. "
                "Line-aligned files need the same number: look for a missing line or a break inside a sentence."
            )


def stem(file: InputFile, reading: Reading) -> str:
    """What a file's name shares with those of its translations."""
    return _split_name(file, reading)[0]


def label(file: InputFile, reading: Reading) -> str:
    """The language or side in a name such as `train.en`, `train_en.txt`, `en.txt` or `train.src`. Empty if none."""
    return _split_name(file, reading)[1]


def _split_name(file: InputFile, reading: Reading) -> tuple[str, str]:
    """The name without its label, and the label."""
    name = re.sub(r"(?i)\.(txt|text|dev|devtest|test|train|raw)$", "", file.plain_name)
    # From the longest ending to the shortest, so that `pt-BR` is not Breton.
    for start in [0, *(found.end() for found in re.finditer(r"[._-]", name))]:
        ending = name[start:]
        # In `news.en-fr` the ending is a language pair, and not English as spoken in France.
        if _is_pair(ending, reading):
            break
        if ending.lower() in _SIDES or reading.wants(ending) or languages.recognise(ending):
            return file.name.replace(file.plain_name, name[:start] + file.plain_name[len(name) :]), ending.lower()
    return file.name, ""


def match(files: list[InputFile], reading: Reading) -> list[list[InputFile]]:
    """The sets of aligned files in a folder or an archive, without those in languages that were not asked for."""
    groups: dict[str, dict[str, InputFile]] = {}
    for file in files:
        name, found = _split_name(file, reading)
        if found:
            groups.setdefault(name, {})[_SIDES.get(found, found)] = file
    matched = []
    for group in groups.values():
        members = list(group.values())
        sides = _by_language(members, list(group), reading)
        matched.append(list(dict.fromkeys(members[at] for source, target, _ in sides for at in (source, target))))
    return list(filter(None, matched))


def _is_pair(ending: str, reading: Reading) -> bool:
    first, _, second = ending.replace("_", "-").partition("-")
    return bool(first and second) and first.lower() != second.lower() and bool(reading.uses(first, second, ending))
