"""Problems are written into the formats that have notes."""

import polib
import pytest
from lxml import etree

from gemma_keras.text.segment import Checked, Problem
from tests.documents.samples import parse

RESULTS = [Checked("Un", problems=[Problem.CUT_OFF, Problem.LOOPING]), Checked("Deux")]
NOTE = f"{Problem.CUT_OFF.note}; {Problem.LOOPING.note}"


def test_a_catalogue_gets_a_translators_comment():
    catalogue = '#: a.c:1\n#, c-format\nmsgid "One"\nmsgstr ""\n\nmsgid "Two"\nmsgstr ""\n'
    first, second = polib.pofile(parse("a.pot", catalogue).filled(RESULTS).decode())
    assert (first.tcomment, first.flags, first.msgstr) == (f"gemma-keras: {NOTE}", ["fuzzy", "c-format"], "Un")
    assert not second.tcomment


@pytest.mark.parametrize(
    ("name", "frame", "unit", "tags"),
    [
        (
            "a.xlf",
            '<xliff version="1.2"><file source-language="en"><body>{}</body></file></xliff>',
            '<trans-unit id="{0}"><source>{0}</source></trans-unit>',
            ["trans-unit", "source", "target", "note"],
        ),
        (
            "a.xlf",
            '<xliff version="2.0" srcLang="en"><file id="f">{}</file></xliff>',
            '<unit id="{0}"><segment><source>{0}</source></segment></unit>',
            ["unit", "notes", "note", "segment", "source", "target"],
        ),
        (
            "a.ts",
            "<TS><context><name>A</name>{}</context></TS>",
            '<message><source>{}</source><translation type="unfinished"/></message>',
            ["message", "source", "translation", "translatorcomment"],
        ),
    ],
)
def test_markup_gets_a_note_where_its_standard_has_one(name, frame, unit, tags):
    content = parse(name, frame.format(unit.format("One") + unit.format("Two"))).filled(RESULTS)
    first, second = etree.fromstring(content).iter(tags[0])
    assert [element.tag for element in first.iter()] == tags
    assert NOTE in "".join(first.itertext())
    assert NOTE not in "".join(second.itertext())
