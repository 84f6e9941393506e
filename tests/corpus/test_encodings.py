"""The one decoder, through the readers of corpora and of the input of `translate`."""

import io
import os
import queue
import threading

import pytest

from gemma_keras.corpus.lines import read_lines
from gemma_keras.documents import limits
from gemma_keras.errors import UserError

FRENCH = "L’été, ma sœur va à Nîmes."
TMX = """<?xml version="1.0" encoding="{}"?>
<tmx><tu><tuv lang="en"><seg>Hi</seg></tuv><tuv lang="fr"><seg>{}</seg></tuv></tu></tmx>"""


class Trickle(io.BytesIO):
    """Gives a byte at a time, as a pipe may."""

    def read(self, _):
        return super().read(1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_outranks_the_flag(encoding, write, read):
    write("a.tsv", f"Summer\t{FRENCH}\r\n".encode(encoding))
    assert read("a.tsv") == read("a.tsv", encoding="cp1251") == [("Summer", FRENCH)]


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((FRENCH, name) for name in ("utf-16-be", "utf-16-le", "cp1252", "mac_roman")),
        ("Dziękuję za pomoc, proszę usiąść.", "cp1250"),
        ("Кошка спит на диване.", "cp1251"),
        ("Кошка спит на диване.", "koi8_r"),
        ("猫はソファで寝ています。", "cp932"),
        ("我们今天去学校。", "gbk"),
    ],
)
def test_any_other_encoding_asks_for_the_flag_and_is_read_with_it(name, text, encoding, write, read):
    write(name, f"Some text\t{text}\r\n".encode(encoding))
    with pytest.raises(UserError, match=rf"{name}:1: .*--encoding"):
        read(name)
    assert read(name, encoding=encoding) == [("Some text", text)]


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_a_bad_byte_late_in_a_file_is_named_by_line(end, write, read):
    write("a.tsv", f"{'é' * 250}\tb{end}".encode() * 3000 + b"Tea\tTh\xe9s")
    with pytest.raises(UserError, match=r"a\.tsv:3001: this line is not valid utf-8"):
        read("a.tsv")


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_the_flag_must_name_a_text_encoding(name, read):
    with pytest.raises(UserError, match="Unknown --encoding"):
        read("demo", encoding=name)


def test_the_flag_outranks_a_declaration(write, read):
    assert read(write("a.tmx", TMX.format("cp1252", "Кот").encode("cp1251")), encoding="cp1251") == [("Hi", "Кот")]


def test_declared_latin_1_may_hold_the_quotes_of_windows(write, read):
    assert read(write("a.tmx", TMX.format("ISO-8859-1", FRENCH).encode("cp1252"))) == [("Hi", FRENCH)]


def test_utf_8_under_an_old_declaration_is_not_read_as_mojibake(write, read):
    text = TMX.format("ISO-8859-1", FRENCH)
    with pytest.raises(UserError, match=r"looks like UTF-8\. If it is, pass --encoding=utf-8"):
        read(write("a.tmx", text))
    for content, flags in [(text, {"encoding": "utf-8"}), (text.encode("utf-8-sig"), {}), (text.encode("utf-16"), {})]:
        assert read(write("a.tmx", content), **flags) == [("Hi", FRENCH)]


@pytest.mark.parametrize("stream", [io.BytesIO, Trickle])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_translate_reads_a_line_for_each_line(encoding, end, stream):
    lines = [FRENCH, "", "a\u2028b\x0cc", "Last"]
    for text in (end.join(lines), end.join(lines) + end):
        assert list(read_lines(stream(text.encode(encoding)), None, "in.txt")) == lines


def test_a_stray_carriage_return_does_not_end_a_line():
    assert list(read_lines(io.BytesIO(b"a\rb\nc\rd\n"), None, "in.txt")) == ["a\rb", "c\rd"]


def test_a_line_on_a_pipe_arrives_before_the_next_is_written():
    reading, writing = os.pipe()
    arrived = queue.Queue()
    with open(reading, "rb", buffering=0) as source, open(writing, "wb", buffering=0) as pipe:
        lines = read_lines(source, None, "the input")
        for line in ("a", "", "é"):
            pipe.write(f"{line}\n".encode())
            threading.Thread(target=lambda: arrived.put(next(lines)), daemon=True).start()
            assert arrived.get(timeout=60) == line


def test_translate_stops_reading_at_the_limit_on_a_line():
    stream = io.BytesIO(b"Hi\n" + b"word " * limits.SEGMENT_CHARACTERS)
    with pytest.raises(UserError, match=r"in\.txt:2: this line is longer than the limit"):
        list(read_lines(stream, None, "in.txt"))
    assert stream.tell() < 2 * limits.SEGMENT_CHARACTERS
