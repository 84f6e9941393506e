"""Seeded random text, full of what each format must escape, survives the way in and the way out."""

import random
import re

import pytest
from lxml import html as lxml_html

from gemma_keras import documents
from gemma_keras.file_formats import BY_FLAG
from tests.documents.samples import COMMONMARK, FORMATS, docx, parse, part

PIECES = [
    *["cat", "été", "Привет", "😀", "e\u0301", "a\u2028b", "a\x85b", "a\u00a0b", "1.", "2)", "-", "+", "=", "!", "("],
    *['"', "'", "\\", "\\n", "#", "&", "&amp;", "&#65;", "<", ">", "<q>", "</p>", "]]>", "-->", "<!--", "<x1/>", ":"],
    *["{", "}", "[", "]", "](a)", "*", "**", "_", "`", "~~", "|", "$", "%", "@", "?", "<end_of_turn>", "import"],
]
KEEP_LINES = ("a.po", "a.xlf", "a.xliff", "a.json", "a.xml", "a.ts")


def random_texts(seed, name):
    rng = random.Random(seed)
    pieces = [*PIECES, "a\nb", "a\tb", "a  b", "東京"] if name in KEEP_LINES else PIECES
    # A dash that begins a subtitle marks a speaker.
    pieces = [piece for piece in pieces if not (name.endswith(("srt", "vtt")) and piece in ("-", ">"))]
    # These two would read the sign as a label's key and as a plural's bar, when the text goes in again.
    pieces = [piece for piece in pieces if {"a.resx": "&", "a.php": "|"}.get(name, "\0") not in piece]
    texts = []
    for number in range(20):
        words = rng.choices(pieces, k=rng.randint(1, 9))
        words.insert(rng.randint(0, len(words)), f"w{number}")
        texts.append(rng.choice(["", " "]).join(words))
    return texts


@pytest.mark.parametrize("name", FORMATS)
def test_any_text_comes_out_as_text_and_goes_in_again(name):
    make, read = FORMATS[name]
    document = parse(name, make([f"Word {letter}." for letter in "abcdefghijklmnopqrst"]))
    for seed in range(30):
        texts = random_texts(seed, name)
        content = document.filled(texts)
        assert read(content) == texts, f"seed {seed}"

        if name in ("a.po", "a.xlf", "a.xliff", "a.ts"):
            content = with_targets_as_sources(content)
        elif name == "a.xcstrings":
            content = make(texts)
        elif name == "a.yml":
            content = content.replace(b"fr:", b"en:", 1)
        again = parse(name, content)
        assert len(again.sources) > 15
        new = read(again.filled([f"New {source}" for source in again.sources]))
        assert [text.replace("New ", "", 1) for text in new] == texts, f"seed {seed}"
        assert sum("New " in text for text in new) == len(again.sources)


def with_targets_as_sources(content):
    if b"msgid" in content:
        body = re.sub(rb'#, fuzzy\nmsgid ".*"\nmsgstr ', b"msgid ", content.partition(b"\n\n")[2])
        return body.rstrip().replace(b"\n\n", b'\nmsgstr ""\n\n') + b'\nmsgstr ""\n'
    return re.sub(
        rb"(?s)<source>.*?</source>.*?<(target|translation)[^>]*>(.*?)</\1>", rb"<source>\2</source>", content
    )


def word_styles(content):
    runs = part(content).iter("{*}r")
    return {word: [tag.tag[-1] for tag in run.iterfind("{*}rPr/*")] for run in runs for word in words(run)}


def words(node):
    return re.findall(r"w\d", "".join(node.itertext()))


def page_styles(text):
    page, names = lxml_html.fromstring(text), {"b": "strong", "i": "em"}
    return {
        word: [style for style, tag in names.items() if any(word in words(node) for node in page.iter(tag))]
        for word in words(page)
    }


STYLED = {
    "a.md": ("One **two** three _four_ five", lambda content: page_styles(COMMONMARK.render(content.decode()))),
    "a.html": ("<p>One <strong>two</strong> three <em>four</em> five", lambda content: page_styles(content.decode())),
    "a.docx": (
        docx(
            "<w:p><w:r><w:t>One </w:t></w:r><w:r><w:rPr><w:b/></w:rPr><w:t>two</w:t></w:r><w:r><w:t> three </w:t></w:r>"
            "<w:r><w:rPr><w:i/></w:rPr><w:t>four</w:t></w:r></w:p>"
        ),
        word_styles,
    ),
}


@pytest.mark.parametrize("name", STYLED)
def test_formatting_follows_its_words_wherever_they_go(name):
    content, read = STYLED[name]
    document = parse(name, content)
    for seed in range(200):
        rng = random.Random(seed)
        noise = [rng.choice(["", "", " ", "«", ".", "*", "_", "!", "東"]) for _ in range(4)]
        parts = ["w0", "<g1>{}w1{}</g1>".format(*noise), "<g2>{}w2{}</g2>".format(*noise[2:]), "w3"]
        result = document.filled([rng.choice(["", " "]).join(rng.sample(parts, 4))])
        assert read(result) == {"w0": [], "w1": ["b"], "w2": ["i"], "w3": []}, f"seed {seed}"


@pytest.mark.parametrize("name", STYLED)
@pytest.mark.parametrize("wrong", ["w0 w1", "</g1>w0<g1> <g2>w1</g2>", "<g1>w0<g2></g1>w1</g2>", "<g1><g1>w0 w1</g1>"])
def test_a_translation_with_the_wrong_tags_keeps_its_words_in_a_sound_file(name, wrong):
    content, read = STYLED[name]
    assert sorted(read(parse(name, content).filled([wrong]))) == ["w0", "w1"]


def test_every_format_is_tried_here():
    assert {documents.format_of(name) for name in FORMATS} == set(BY_FLAG)
