"""Equal texts in different contexts are separate segments, and a memory read from such a file has the same contexts."""

import pytest

import gemma_keras
from gemma_keras.text.segment import Segment
from tests.documents.samples import parse

XLIFF_1 = '<xliff><file source-language="en" target-language="fr"><body>\n%s\n%s</body></file></xliff>'
XLIFF_2 = '<xliff srcLang="en" trgLang="fr"><file>\n%s\n%s</file></xliff>'
QT = '<TS language="fr"><context><name>Main</name>\n%s\n%s</context></TS>'
MESSAGE = "<message><source>Open</source>%s<translation>{}</translation></message>"
# Files with a place for each of two translations of "Open", and the contexts of those.
BILINGUAL = {
    "a.po": ('msgctxt "menu"\nmsgid "Open"\nmsgstr "{}"\nmsgid "Open"\nmsgstr "{}"\n', ["menu", ""]),
    "a.xlf": (
        XLIFF_1
        % tuple(
            f"<trans-unit {name}><source>Open</source><target>{{}}</target></trans-unit>"
            for name in ('id="1" resname="menu"', 'id="door.state"')
        ),
        ["menu", "door.state"],
    ),
    "a.xliff": (
        XLIFF_2
        % tuple(
            f"<unit {name}><segment><source>Open</source><target>{{}}</target></segment></unit>"
            for name in ('id="u1" name="menu"', 'id="u2"')
        ),
        ["menu", ""],
    ),
    "a.ts": (QT % (MESSAGE % "<comment>verb</comment>", MESSAGE % ""), ["Main|verb", "Main"]),
}
ONE_LANGUAGE = {
    ".json": ('{{"menu": {{\n"open": "{}"}},\n"state": ["{}"]}}', ["menu.open", "state.0"]),
    ".xml": ('<resources>\n<string name="a">{}</string>\n<string name="b">{}</string></resources>', ["a", "b"]),
}


def check(document, contexts, name, data):
    assert [(segment.text, segment.context) for segment in document.segments] == [("Open", each) for each in contexts]
    assert document.sources == ["Open", "Open"]
    assert document.segments[0].place == f"{name}:2"
    filled = document.filled(["Ouvrir", "Ouvert"])
    assert 0 < filled.index(b"Ouvrir") < filled.index(b"Ouvert")
    pairs = gemma_keras.read_pairs(data)
    assert [(pair.target, pair.context) for pair in pairs] == list(zip(["Ouvrir", "Ouvert"], contexts, strict=True))


@pytest.mark.parametrize("name", BILINGUAL)
def test_a_bilingual_file_gives_segments_and_pairs_the_same_contexts(name, tmp_path):
    content, contexts = BILINGUAL[name]
    (tmp_path / name).write_text(content.format("Ouvrir", "Ouvert"))
    check(parse(name, content.format("", "")), contexts, name, str(tmp_path / name))


@pytest.mark.parametrize("suffix", ONE_LANGUAGE)
def test_a_key_is_the_context(suffix, tmp_path):
    content, contexts = ONE_LANGUAGE[suffix]
    (tmp_path / f"en{suffix}").write_text(content.format("Open", "Open"))
    (tmp_path / f"fr{suffix}").write_text(content.format("Ouvrir", "Ouvert"))
    check(parse(f"en{suffix}", content.format("Open", "Open")), contexts, f"en{suffix}", str(tmp_path))


def test_prose_has_no_contexts_so_a_repeated_text_is_one_segment():
    assert parse("a.txt", "\nOpen\nOpen").segments == [Segment("Open", "", "a.txt:2")]
    assert parse("a.md", "# Open\n\nOpen").segments == [Segment("Open", "", "a.md")]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.po", '#, fuzzy\nmsgid "Open"\nmsgstr "Ouvre"\n\nmsgid "No"\nmsgstr "Non"\n', "fuzzy entries"),
        (
            "a.xlf",
            BILINGUAL["a.xlf"][0].replace("<target>", '<target state="new">', 1).format("Ouvre", "Ouvert"),
            "stale or unconfirmed targets",
        ),
        (
            "a.xlf",
            BILINGUAL["a.xlf"][0].replace('id="1"', 'approved="yes"').format("", "Ouvert"),
            "empty segments that are locked",
        ),
        (
            "a.ts",
            BILINGUAL["a.ts"][0].replace("<translation>", '<translation type="unfinished">', 1).format("Ouvre", "Oui"),
            "unfinished translations",
        ),
    ],
)
def test_unfinished_entries_that_get_no_translation_are_counted(name, content, reason):
    document = parse(name, content)
    document.filled([])
    [(said, count)] = document.left.items()
    assert said.startswith(reason)
    assert count == 1
