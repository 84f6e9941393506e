"""What the names of files and their folders say of their languages, and which files translate each other."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from gemma_keras.corpus.context import Reading, Use, listing
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.errors import UserError
from gemma_keras.text import languages

_SIDES = {"src": "source", "source": "source", "tgt": "target", "trg": "target", "target": "target"}
_TEXT_SUFFIX = re.compile(r"(?i)\.(txt|text|dev|devtest|test|train|raw)$")
_ANDROID_FOLDER = re.compile(r"values-(?:b\+([\w+]+)|([a-z]{2,3})(?:-r([A-Z]{2}))?)")
_WORD = re.compile(r"[^\W_]+")
_TAG = re.compile(r"[^\W_]+(?:[-_][A-Z]{2}(?![^\W_]))?")
_HYPHENATED = re.compile(r"(?<![^\W_])(?=([^\W_]+[-_][^\W_]+))")


class Name(NamedTuple):
    """What a file's path says.

    Attributes:
        label: its language, or `source` or `target`, or empty.
        stem: the words of the path, without the label.
        loose: the stem without what may differ between translations: `src`, `ref`, and a folder named as the label.
    """

    label: str
    stem: tuple[str, ...]
    loose: tuple[str, ...]


class Sides(NamedTuple):
    """Two files, and the direction that they feed."""

    source: InputFile
    target: InputFile
    use: Use

    @property
    def files(self) -> tuple[InputFile, InputFile]:
        return self.source, self.target


class FileGroup(NamedTuple):
    """Files that differ only in their language, and the `sides` among them."""

    files: list[InputFile]
    sides: list[Sides]


def own_label(file: InputFile, reading: Reading) -> str:
    """The language or side that ends a name such as `train.en`, `train_en.txt`, `en.txt` or `train.src`, if any."""
    return _ending(_TEXT_SUFFIX.sub("", file.plain_name), reading).lower()


def parse(files: Sequence[InputFile], reading: Reading, *, documents: bool) -> dict[InputFile, Name]:
    """What the name of each file says. With `documents`, a suffix names the format and never a language."""
    return {file: _name(file, own, reading, documents) for file, own in zip(files, own_folders(files), strict=True)}


def own_folders(files: Sequence[InputFile]) -> list[tuple[str, ...]]:
    """The folders in each file's path, without those that hold all the files and so say nothing about any."""
    folders = [PurePath(file.name).parent.parts for file in files]
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    return [own[shared:] for own in folders]


def sides_of_named(names: dict[InputFile, Name], reading: Reading, *, documents: bool) -> list[Sides]:
    """The sides among files that the user put together. Where two names do not tell, the first is the source."""
    if len(names) > 2:
        return _sides(_by_label(names, names, reading, documents), reading)
    labels, files = [name.label for name in names.values()], list(names)
    if labels[0] == labels[1] and not all(own_label(file, reading) for file in files):
        labels = ["", ""]
    if labels == ["target", "source"]:
        files.reverse()
    first, second = (None if label in _SIDES else label or None for label in labels)
    one, other = files
    return [
        Sides(other, one, Use(direction, False)) if reverse else Sides(one, other, Use(direction, False))
        for direction, reverse in reading.uses(first, second, one.name)
    ]


def match(files: Sequence[InputFile], reading: Reading, *, documents: bool) -> Iterator[FileGroup]:
    """The files of a folder or an archive that translate each other. The closest likeness of names goes first."""
    left = parse(files, reading, documents=documents)

    def matches(groups: Iterable[list[InputFile]]) -> list[FileGroup]:
        found = (FileGroup(group, _sides(_by_label(group, left, reading, documents), reading)) for group in groups)
        return [each for each in found if each.sides]

    for likeness in ("stem", "loose"):
        groups = collections.defaultdict(list)
        for file, name in left.items():
            groups[getattr(name, likeness)].append(file)
        for found in matches(groups.values()):
            yield found
            for file in found.files:
                del left[file]
    if documents:
        return
    # `calls.en` is the source of both `calls.formal.fr` and `calls.informal.fr`.
    for stem, group in groups.items():
        shorter = (groups.get(stem[:length], []) for length in range(len(stem) - 1, 0, -1))
        candidates = ([*lenders, *group] for lenders in shorter if lenders and {*lenders, *group} <= left.keys())
        yield from matches(candidates)[:1]


def languages_in(names: Iterable[Name]) -> list[str]:
    return [name.label for name in names if name.label and name.label not in _SIDES]


def _by_label(
    files: Iterable[InputFile], names: dict[InputFile, Name], reading: Reading, documents: bool
) -> dict[str, InputFile]:
    """The files by their labels. A document with none is English if that is asked for, and else the source."""
    found = {names[file].label: file for file in files}
    if (default := found.pop("", None)) and documents:
        found.setdefault("en" if reading.wants("en") else reading.source_lang, default)
    return found


def _sides(files: dict[str, InputFile], reading: Reading) -> list[Sides]:
    labels, sides = list(files), []

    def fitting(wanted: str, other: str, side: str) -> list[InputFile]:
        best = [files[labels[at]] for at in languages.best_fits(labels, wanted, other)]
        return best or [files[label] for label in labels if label == side]

    for direction in reading.directions:
        source_lang, target_lang = direction
        sources, targets = fitting(source_lang, target_lang, "source"), fitting(target_lang, source_lang, "target")
        if sources and targets and sources != targets:
            if len(sources + targets) > 2:
                raise UserError(f"Several files fit: {listing(file.name for file in sources + targets)}. Name two.")
            sides.append(Sides(sources[0], targets[0], Use(direction, False)))
    return sides


def _name(file: InputFile, folders: Sequence[str], reading: Reading, is_document: bool) -> Name:
    """The label is the name's ending, or else the nearest folder's, or else a wanted language anywhere in the name."""
    name = file.plain_name
    base = PurePath(name).stem if is_document else _TEXT_SUFFIX.sub("", name)
    ending = _ending(base, reading)
    spoken = [_folder_language(folder, reading) for folder in folders]
    nearest = max((at for at, language in enumerate(spoken) if language), default=None)
    # Many a short word is a language's code, as in `en/nav.json`.
    is_sure = ending and (nearest is None or reading.wants(ending) or name.endswith(f".{ending}"))
    # Apple's `fr.lproj` pairs with `Base.lproj`.
    path = ["" if folder == "Base.lproj" else folder for folder in folders]
    if is_sure:
        label, name = ending, base.removesuffix(ending) + name[len(base) :]
    elif nearest is not None:
        label = spoken[nearest]
        # Android's `values-fr` pairs with `values`.
        path[nearest] = "values" if path[nearest].startswith("values-") else ""
    else:
        label, name = _inner_label(base, name, reading)
    apart = [part for part, language in zip(path, spoken, strict=True) if language.lower() != label.lower()]
    loose = [*_words(apart), *(word for word in _words([name]) if word not in (*_SIDES, "ref"))]
    return Name(_SIDES.get(label.lower(), label.lower()), (*_words(path), "/", *_words([name])), tuple(loose))


def _words(parts: Iterable[str]) -> list[str]:
    return _WORD.findall("/".join(parts).lower())


def _ending(name: str, reading: Reading) -> str:
    # From the longest ending to the shortest, so that `pt-BR` is not Breton.
    for start in [0, *(found.end() for found in re.finditer(r"[._-]", name))]:
        ending = name[start:]
        # In `news.en-fr` the ending is a language pair, and not English as spoken in France.
        if _is_pair(ending, reading):
            break
        if ending.lower() in _SIDES or reading.wants(ending) or languages.recognise(ending):
            return ending
    return ""


def _inner_label(base: str, name: str, reading: Reading) -> tuple[str, str]:
    """The one wanted language in a name such as `EN_test` or `calls.en-fr.en.real`, and the name without it."""
    for hyphenated in _HYPHENATED.findall(base):
        if _is_pair(hyphenated, reading):
            base = base.replace(hyphenated, "." * len(hyphenated))
    found = [word for word in _TAG.finditer(base) if reading.wants(word[0])]
    if len(found) != 1:
        return "", name
    return found[0][0], name[: found[0].start()] + name[found[0].end() :]


def _folder_language(folder: str, reading: Reading) -> str:
    if android := _ANDROID_FOLDER.fullmatch(folder):
        return "-".join(filter(None, android.groups())).replace("+", "-")
    folder = folder.removesuffix(".lproj")
    return folder if not _is_pair(folder, reading) and (reading.wants(folder) or languages.recognise(folder)) else ""


def _is_pair(label: str, reading: Reading) -> bool:
    first, _, second = label.replace("_", "-").partition("-")
    return bool(first and second) and first.lower() != second.lower() and bool(reading.uses(first, second, label))
