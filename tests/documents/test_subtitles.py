"""Rolling captions, timestamps, and where a cue may be cut."""

import random
import re

import pytest

from gemma_keras.documents import subtitles
from gemma_keras.documents.files import InMemory
from tests.documents.samples import parse, read_cues, translate

YOUTUBE = """WEBVTT
Kind: captions

00:00:00.000 --> 00:00:02.000 align:start position:0%
\x20
{}

00:00:02.000 --> 00:00:02.010 align:start position:0%
{}
\x20

00:00:02.010 --> 00:00:04.000 align:start position:0%
{}
{}

00:00:04.000 --> 00:00:04.010 align:start position:0%
{}
\x20
"""
ENGLISH = YOUTUBE.format(
    "oil<00:00:00.500><c> the</c><00:00:01.000><c> chain</c>",
    *["oil the chain"] * 2,
    "2<00:00:02.500><c> times</c><00:00:03.000><c> a</c><00:00:03.500><c> year</c>",
    "2 times a year",
)
WORDS = {"oil the chain": "huilez la chaîne", "2 times a year": "deux fois l'an"}
FRENCH = YOUTUBE.format(
    "huilez<00:00:00.500><c> la</c><00:00:01.000><c> chaîne</c>",
    *["huilez la chaîne"] * 2,
    "deux<00:00:02.500><c> fois</c><00:00:03.000><c> l'an</c>",
    "deux fois l'an",
)


def srt(*texts):
    return "".join(f"{n}\n00:00:{n:02},000 --> 00:00:{n:02},999\n{text}\n\n" for n, text in enumerate(texts, 1))


@pytest.mark.parametrize(
    "saved", [str, lambda text: text.replace(" \n", "\n"), lambda text: text.replace("\n", "\r\n")]
)
def test_a_line_of_youtubes_captions_is_translated_once_and_keeps_its_timestamps(saved):
    assert translate("a.vtt", saved(ENGLISH), WORDS) == saved(FRENCH)
    assert translate("a.vtt", saved(ENGLISH), {text: text for text in WORDS}) == saved(ENGLISH)


def test_the_greys_of_unsure_words_do_not_reach_the_model():
    content = ENGLISH.replace("<00:00:00.500><c> the</c>", "<c.colorCCCCCC><00:00:00.500><c> the</c></c>")
    content = content.replace("oil the chain", "oil<c.colorE5E5E5> the</c> chain")
    assert translate("a.vtt", content, WORDS) == FRENCH


def test_three_rolling_lines_hold_a_sentence_once_and_are_never_wrapped():
    frame = srt("\n{0}", "{0}\n{1}", "{0}\n{1}\n>> {2}", "{1}\n>> {2}\n{3}")
    long = "oui, et c'est bien ce que je vous disais hier soir"
    words = {"pump up the rear tyre": "gonflez le pneu arrière", "Why?": "Pourquoi ?", "Yes": long}
    content = frame.format("pump up the", "rear tyre", "Why?", "Yes")
    assert translate("a.srt", content, words) == frame.format("gonflez le", "pneu arrière", "Pourquoi ?", long)


def test_a_word_that_is_said_twice_is_no_repeat():
    assert parse("a.srt", srt("It is", "very", "very", "steep.")).sources == ["It is very very steep."]


def test_a_line_of_spaces_ends_no_cue_and_joins_no_note_or_name_to_one():
    frame = "WEBVTT\n\n00:01.000 --> 00:02.000\n%s\n \nNOTE Mine\n\n00:03.000 --> 00:04.000\n \n%s\n \nlast\n%s"
    last = "00:05.000 --> 00:06.000\n\n"
    content = frame % ("Brake\n \nnow.", "Stop.", last)
    assert translate("a.vtt", content, {"Brake now.": "Freinez.", "Stop.": "Halte."}) == frame % (
        "Freinez.",
        "Halte.",
        last,
    )


def test_data_has_a_rolling_line_once_and_a_stored_run_reads_it_as_before():
    entries = list(subtitles.entries(InMemory("a.vtt", ENGLISH.encode())))
    assert [entry.texts for entry in entries if not entry.unfit] == [[[text]] for text in WORDS]
    assert [entry.formerly.line for entry in entries if not entry.formerly.unfit] == [8, 16]


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("ja", "まず|チェーンを|ゆっくり|クリーナーで|洗って、|「スプロケット」と|ShimanoDeoreの|ペダルを|拭きます。"),
        ("zh", "请|先|用|清洁剂|清洗|自行车|的|链条，|然后|检查|WhatsApp|消息|（重要）。"),
        ("zh-TW", "我們|明天|需要|檢查|電腦|的|系統，|然後|開始|工作。"),
        ("th", "ติด|ตั้ง|แอปพลิเคชัน|บน|คอมพิวเตอร์|ของ|คุณ|ช้าๆ|แล้ว|เริ่ม|ใหม่"),
    ],
)
def test_no_cut_falls_inside_a_word(language, words):
    rng, units = random.Random(0), words.split("|")
    edges = {len("".join(units[:count])) for count in range(len(units) + 1)}
    for _ in range(20):
        content = srt(*("la " * rng.randint(1, 9) + str(n) for n in range(rng.randint(2, 5))))
        filled = parse("a.srt", content, ("en", language)).filled(["".join(units)]).decode()
        lines = [line for cue in filled.strip().split("\n\n") for line in cue.split("\n")[2:]]
        assert "".join(lines) == "".join(units)
        assert {len("".join(lines[:count])) for count in range(len(lines))} <= edges


@pytest.mark.parametrize(
    "text", ["え ッと ーね 、 はい 」 です", "il dit « non » ! Bon", "ช้า ๆ นะ", "ああーっ！」ねえ"]
)
def test_no_line_starts_with_a_sign_that_belongs_to_the_word_before(text):
    filled = parse("a.srt", srt(*"abcdefgh"), ("en", "ja")).filled([text])
    assert not [cue for cue in read_cues(filled) if re.match("[ッっー、」»!！ๆ]", cue)]
