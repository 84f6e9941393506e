"""In a folder, a glob or an archive, files named train, dev and test are splits."""

import pytest

from gemma_keras.config import DataConfig
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.corpus.split import load_corpus
from gemma_keras.corpus.splits import TEST_SPLITS
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction
from tests.corpus.test_files import zipped
from tests.corpus.test_translation_tools import catalogue


def content(name, source):
    if name.endswith(".po"):
        return catalogue(f'msgid "{source}"\nmsgstr "Oui"\n')
    return {".en": f"{source}\n", ".fr": "Oui\n"}.get(name[-3:], f"{source}\tOui\n")


def folder(write, **sources):
    """Writes the folder `c` and `c.zip`. Each keyword is the source of the one pair in the files that it lists."""
    files = {f"c/{name}": content(name, source) for source, names in sources.items() for name in names.split()}
    for name, text in files.items():
        write(name, text)
    write("c.zip", zipped(files))


def sources(data, splits=()):
    return [pair.source for pair in read_pairs(DataConfig(data=data), Direction(), splits=splits)]


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("train.tsv", "dev.tsv", "test.tsv"),
        ("train.en train.fr", "valid.en valid.fr", "test.en test.fr"),
        ("corpus.tsv", "corpus.dev.tsv", "corpus.test.tsv"),
        ("train/a.tsv", "validation/a.tsv", "test/a.tsv"),
        ("books.tsv", "newsdev2015.en-fr.tsv", "MyTestSet_v2.tsv"),
        ("train-00000-of-00001.tsv", "val_en_fr.tsv", "test_hard.tsv"),
        ("train_dev_tools.tsv", "dev.tsv", "test_hard.tsv"),
        ("train.tsv", "eval.tsv", "heldout.tsv"),
        ("train.po", "dev.po", "test.po"),
        ("app.po", "dev/app.po", "app.test.po"),
    ],
)
@pytest.mark.parametrize("data", ["c", "c/**", "c.zip"])
def test_training_validation_and_evaluation_each_read_their_own_files(data, train, validation, test, write, caplog):
    folder(write, Learn=train, Check=validation, Judge=test)
    with load_corpus(DataConfig(data=data), Direction()) as corpus:
        assert [[pair.source for pair in side] for side in (corpus.train(), corpus.validation())] == [
            ["Learn"],
            ["Check"],
        ]
        assert "Left out test files" in corpus.summary()
    assert sources(data) == ["Learn"]
    assert "Left out validation files" in caplog.text
    assert sources(data, TEST_SPLITS) == sources(f"{data}:test") == ["Judge"]
    assert sources(f"{data}:dev") == ["Check"]


@pytest.mark.parametrize(
    "name", ["latest.tsv", "contest.po", "device.po", "dev_tools.po", "dev_tools.tsv", "test.po", "speed_test.po"]
)
def test_a_name_that_only_resembles_a_split_is_none(name, write):
    folder(write, One="app.po", Two=name)
    assert sources("c") == sources("c", TEST_SPLITS) == ["One", "Two"]


def test_a_catalogue_that_is_only_about_trains_or_tools_makes_no_splits(write):
    folder(write, One="dev_tools.po", Two="test.po", Three="train_times.po")
    assert sources("c") == ["One", "Two", "Three"]
    write("c/train.po", content("train.po", "Four"))
    assert sources("c") == ["One", "Four", "Three"]


def test_a_folder_above_the_named_one_says_nothing(write):
    write("test/c/a.tsv", "One\tUn\n")
    write("test/c/more/b.tsv", "Two\tDeux\n")
    write("test/c/dev.tsv", "Three\tTrois\n")
    assert sources("test/c") == sources("test") == ["One", "Two"]


def test_test_files_alone_and_a_named_one_are_read(write):
    folder(write, One="test.tsv", Two="more.test.tsv")
    write("c/README.md", "About")
    write("c/german.csv", "en,de\nYes,Ja\n")
    assert sources("c") == ["Two", "One"]
    write("c/train.csv", "en,de\nYes,Ja\n")
    assert sources("c/test.tsv") == ["One"]
    with pytest.raises(UserError, match="no en to fr pairs"):
        sources("c")


def test_evaluation_takes_the_validation_files_where_the_test_files_have_no_pairs(write):
    folder(write, Learn="train.tsv", Check="dev.tsv", Judge="test.en test.py")
    assert sources("c", TEST_SPLITS) == ["Check"]


def test_held_out_splits_with_nothing_to_train_on_need_a_choice(write):
    folder(write, Check="dev.tsv", Judge="test.tsv")
    with pytest.raises(UserError, match=r"no split train\. It has: validation, test\. Choose one as c:SPLIT"):
        sources("c")


def test_an_archive_in_a_folder_has_its_share_in_the_splits(write):
    folder(write, Learn="a.tsv")
    write("c/more.zip", zipped({"test.tsv": "Judge\tOui\n"}))
    assert (sources("c"), sources("c", TEST_SPLITS)) == (["Learn"], ["Judge"])


def test_a_run_of_version_2_reads_every_file_again(write, read_as_version_2):
    folder(write, Learn="train.tsv", Check="dev.tsv", Judge="test.tsv")
    for data in ("c", "c.zip"):
        assert [source for source, _ in read_as_version_2(data)] == ["Check", "Judge", "Learn"]
