"""The splits of a data set, and which split a file belongs to by its name, as in `train.en` or `test/a.tsv`."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from gemma_keras import file_formats
from gemma_keras.corpus import names
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import json_records
from gemma_keras.corpus.tables import columns
from gemma_keras.documents.xml import nodes
from gemma_keras.text import languages

VALIDATION_SPLITS = ("validation", "valid", "val", "dev")
TEST_SPLITS = ("test", *VALIDATION_SPLITS)

_SPLIT_WORD = re.compile(
    r"(?:news)?(?:(?P<train>train|training)|(?P<validation>dev|val|valid|validation)|(?P<test>test|tst|devtest))"
    r"(?:set|data)?"
)
# These are also ordinary words, so they name a split only beside a training file.
_OTHER_WORDS = {
    **dict.fromkeys(("development", "eval", "evaluation"), "validation"),
    **dict.fromkeys(("heldout", "holdout", "testing", "tests"), "test"),
}
# What may follow a split's name, beside numbers and languages: `test_set_src`, `test-00001-of-00002`.
_FILLERS = frozenset({"set", "data", "split", "part", "pairs", "of", "src", "source", "tgt", "trg", "target", "ref"})


def by_name(files: Sequence[InputFile]) -> dict[InputFile, str | None]:
    """For each file `train`, `validation` or `test`, or None where its name and its folders do not say."""
    has_training_file = any(_is_named_train(file) for file in files)
    found = {}
    for file, folders in zip(files, names.own_folders(files), strict=True):
        stem, *parts = file.plain_name.split(".")
        # A catalogue is named after a part of a program, and `test.po` may be the messages of that part.
        is_catalogue = _is_catalogue(file)
        if has_training_file or not is_catalogue:
            parts.append(stem)
        parts += [part for folder in reversed(folders) for part in folder.split(".")]
        # Beside `train.tsv`, `news_test_hard.tsv` is a test file too.
        anywhere = has_training_file and not is_catalogue
        named = next(filter(None, (_split_of(part, anywhere=anywhere) for part in parts)), None)
        first_word = "" if is_catalogue else next(iter(_words(stem)), "")
        found[file] = first_word if first_word in ("train", "test") else named
    return found


def _is_named_train(file: InputFile) -> bool:
    parts = file.plain_name.split(".")
    return any("train" in _words(part) and _split_of(part, anywhere=False) == "train" for part in parts)


def _split_of(part: str, *, anywhere: bool) -> str | None:
    """The split whose word ends a part of a name, as in `wmt_test_2020` but not `dev_tools`, or stands `anywhere`."""
    for word in reversed(_words(part)):
        if found := _SPLIT_WORD.fullmatch(word):
            return found.lastgroup
        if anywhere and word in _OTHER_WORDS:
            return _OTHER_WORDS[word]
        is_filler = word in _FILLERS or word.isdecimal() or len(word) <= 2 or languages.recognise(word)
        if not is_filler and not anywhere:
            break
    return None


def _words(part: str) -> list[str]:
    return [word.lower() for word in columns.words(part)]


def _is_catalogue(file: InputFile) -> bool:
    """Whether the file holds a program's messages. Locale JSON does when it lies in its language's folder."""
    if file.suffix == ".json":
        return bool(languages.recognise(PurePath(file.name).parent.name)) and json_records.is_one_object(file)
    form = file_formats.by_suffix(file.plain_name)
    return form is not None and form.is_catalogue and (not form.is_xml or nodes.root_of(file.peek()) == form.roots)
