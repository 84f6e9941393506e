"""Aligned files, folders, archives and limits."""

import bz2
import gc
import gzip
import io
import lzma
import tempfile
import zipfile

import pytest

from gemma_keras.documents import limits
from gemma_keras.errors import UserError


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize("level", [1, 9])
@pytest.mark.parametrize("compress", [bz2.compress, gzip.compress])
def test_compression_is_known_at_any_level_and_under_any_name(compress, level, write, read):
    assert read(write("a.tsv", compress(b"Hi\tSalut\n", level))) == [("Hi", "Salut")]


@pytest.mark.parametrize("source", ["BMW", "MZ", "ID3 tag", "GIF file", "%!PS"])
def test_text_that_begins_like_a_binary_format_is_text(source, write, read):
    assert read(write("a.tsv.gz", f"{source}\tSalut\n")) == [(source, "Salut")]


@pytest.mark.parametrize(
    ("english", "french"),
    [("a.en", "a.fr"), ("train_eng.txt", "train_fra.txt"), ("English.txt", "French.txt"), ("a.src", "a.tgt")],
)
def test_names_choose_the_sides_of_aligned_files(english, french, write, read):
    write(english, "Hi\n\nYes\n\n")
    write(french, "Salut\nSeul\nOui")
    assert read(f"{english},{french}") == read(f"{french},{english}") == [("Hi", "Salut"), ("", "Seul"), ("Yes", "Oui")]


def test_aligned_files_with_plain_names_go_in_order(write, read):
    assert read(write("two.txt", "Hi, you\n") + "," + write("one.txt", "Salut, toi\n")) == [("Hi, you", "Salut, toi")]


def test_aligned_files_must_match(write, read):
    write("a.en", "1\n2\n3\n")
    with pytest.raises(UserError, match=r"a\.en has 3 lines and a\.fr has 2"):
        read("a.en," + write("a.fr", "1\n2\n"), max_pairs=1)
    with pytest.raises(UserError, match="Languages present: en, de"):
        read("a.en," + write("a.de", "1\n2\n3\n"))
    with pytest.raises(UserError, match="one side only"):
        read("a.en")


def test_several_files_are_read_in_order(write, read):
    names = [
        write("x.en-fr.txt", "1\tun\n"),
        write("y.en-fr.txt", "2\tdeux\n"),
        write("a.en.bz2", bz2.compress(b"3\n")),
        write("a.fr.xz", lzma.compress(b"trois\n")),
        write("this, that.jsonl", gzip.compress(b'{"en": "4", "fr": "quatre"}')),
    ]
    assert [source for source, _ in read(",".join(names))] == ["1", "2", "3", "4"]
    assert len(read(",".join(names), max_pairs=3)) == 3


@pytest.mark.parametrize("data", ["set", "set/*", "set.zip"])
def test_a_folder_a_glob_or_a_zip_gives_its_pairs_and_counts_the_rest(data, write, read, caplog):
    members = {
        "set/Books.en-fr.en": "Hi\n",
        "set/Books.en-fr.fr": "Salut\n",
        "set/Books.en-fr.ids": "a.xml\tb.xml\n",
        "set/Books.en-fr.xml": "<cesAlign/>",
        "set/README": "About\tthis\n",
        "set/.hidden.tsv": "No\tNon\n",
        "set/german.csv": "en,de\nYes,Ja\n",
        "set/more.csv": "en,fr\nYes,Oui\n",
    }
    for name, content in members.items():
        write(name, content)
    write("set.zip", zipped(members))
    assert read(data) == [("Hi", "Salut"), ("Yes", "Oui")]
    assert "files with no such pairs: 4" in caplog.text


def test_a_broken_file_in_a_folder_is_an_error(write, read):
    write("set/a.tsv", "Hi\tSalut\n")
    write("set/b.jsonl", '{"en": "Yes", "fr": "Oui"}\n{"en": "No"}\n')
    with pytest.raises(UserError, match=r"b\.jsonl:2"):
        read("set")


def test_an_archive_is_unpacked_only_under_the_temporary_folder_and_leaves_nothing(write, read, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    assert read(write("a.zip", zipped({f"{tmp_path}/outside.tsv": "Hi\tSalut\n"}))) == [("Hi", "Salut")]
    gc.collect()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "temporary"]


def test_a_member_of_a_zip_can_be_chosen(write, read):
    write("a.zip", zipped({"d/train.tsv": "Hi\tSalut\n", "d/dev.tsv": "Yes\tOui\n"}))
    assert read("a.zip:dev.tsv") == [("Yes", "Oui")]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.tsv.gz", lambda: gzip.compress(b"Hi\tSalut\n" * 99)[:-9], "Cannot read a.tsv.gz"),
        ("a.zip", lambda: zipped({"a.tsv": "Hi\tSalut\n"})[:-9], "damaged or cut short"),
        ("a.xlsx", lambda: zipped({"xl/workbook.xml": "<a/>"}), "not a sound workbook"),
        ("a.xls", lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "not in a format that can be read"),
        ("a.tsv", lambda: "Hi\tSalut\nA\0\tb\n", "a.tsv:2: a NUL character"),
        ("a.tsv", lambda: "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.tsv", lambda: "Hi\tSalut\nA\t" + "b" * (limits.SEGMENT_CHARACTERS + 1), "a.tsv:2: a segment is longer"),
        ("a.csv", lambda: "Hi,Salut\nA," + "b" * (limits.SEGMENT_CHARACTERS + 1), "a.csv:2: a segment is longer"),
        ("a.tsv", lambda: "a" * (limits.RECORD_CHARACTERS + 1), "a.tsv:1: this line is longer"),
        ("a.json", lambda: "{\n" + " " * limits.RECORD_CHARACTERS, "a.json: a record is longer"),
        ("a.csv", lambda: "Hi,Salut\n" + "a," * limits.COLUMNS, "a.csv:2: a row has more than"),
        ("a.csv", lambda: "a,b\n" + '"a\n",' * limits.COLUMNS + "b", "a.csv:2: a row has more than"),
        ("a.jsonl", lambda: f"[{'0,' * limits.COLUMNS}0]", "a.jsonl:1: a row has more than"),
        ("a.tmx", lambda: "<tmx><tu>" + "<ph/>" * limits.UNIT_ELEMENTS, "a.tmx:1: a unit has more than"),
        ("a.tsv.gz", lambda: gzip.compress(b"a\tb\n" * 10_000_000), "expands to more than"),
        ("a.zip", lambda: zipped({"a.tsv": b"a\tb\n" * 10_000_000}), "expands to more than"),
        ("a.zip", lambda: zipped({f"{n}.gz": gzip.compress(b"a\tb\n" * 5_000_000) for n in "ab"}), "expands to more"),
        ("a.zip", lambda: zipped({"b.zip": zipped({"c.zip": zipped({"a.tsv": "a\tb"})})}), "nested beyond"),
    ],
)
def test_damage_and_limits(name, make, message, write, read):
    with pytest.raises(UserError, match=message):
        read(write(name, make()), max_pairs=2)


def test_a_missing_file_is_found_before_anything_is_read(write, read):
    with pytest.raises(UserError, match=r"No such file or folder: b\.tsv"):
        read(write("a.tsv", "Hi\tSalut\n") + ",b.tsv", max_pairs=1)
    with pytest.raises(UserError, match="write hf://some/books"):
        read("some/books")
