"""A page or a Word document is turned when its new language runs the other way."""

import pytest
from lxml import etree

from tests.documents.samples import docx, part, translate

TURNED = [
    ("<html lang=%(lang)s><p>%(text)s</p></html>", '<html lang=%(lang)s dir="rtl"><p>%(text)s</p></html>'),
    ("<!DOCTYPE html><body ><p>%(text)s", '<!DOCTYPE html><body dir="rtl" ><p>%(text)s'),
    ("<ul><li>%(text)s</li></ul><hr><p>1<p>2", '<ul dir="rtl"><li>%(text)s</li></ul><hr><p dir="rtl">1<p dir="rtl">2'),
    (
        "<div dir=LTR><p style='direction: ltr'>%(text)s</p><p dir=auto>1</p><pre>ls</pre></div>",
        "<div dir=rtl><p style='direction: rtl'>%(text)s</p><p dir=auto>1</p><pre dir=\"ltr\">ls</pre></div>",
    ),
    ('<p dir="ltr" translate="no">Velo</p><span dir="ltr">+1 2</span><hr>%(text)s',) * 2,
    ('<html dir="{{ way }}">%(text)s',) * 2,
]


@pytest.mark.parametrize(("before", "after"), TURNED)
def test_html_runs_from_the_right_in_persian(before, after):
    content = before % {"lang": "en", "text": "Bell 🔔"}
    translated = translate("a.html", content, {"Bell 🔔": "زنگ"}, ("en", "fa"))
    assert translated == after % {"lang": '"fa"', "text": "زنگ"}


@pytest.mark.parametrize(("language", "way"), [("en", "ltr"), ("ar", "rtl"), ("az-Arab", "rtl"), ("az", "ltr")])
def test_html_from_hebrew_turns_only_for_a_language_that_runs_from_the_left(language, way):
    frame = '<html dir="{0}"><body dir="{0}"><p>{1}</p>'
    assert translate("a.html", frame.format("rtl", "פעמון"), {"פעמון": "x"}, ("he", language)) == frame.format(way, "x")


def run(text, style=""):
    return f"<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>"


def tags(root, name):
    """For each element of a name, its children, with any value after a `=`."""

    def spelt(child):
        return "=".join([etree.QName(child).localname, *child.attrib.values()])

    return [" ".join(map(spelt, node)) for node in root.iter(f"{{*}}{name}")]


def test_word_gets_its_direction_in_the_order_of_the_schema():
    body = (
        f"<w:p><w:pPr><w:pStyle/><w:tabs/><w:spacing/><w:jc/><w:pPrChange><w:pPr/></w:pPrChange></w:pPr>"
        f"""{run("Bell", '<w:b/><w:sz w:val="30"/><w:u/><w:em/><w:lang/>')}</w:p>"""
        '<w:tbl><w:tblPr><w:tblStyle/><w:tblW/></w:tblPr><w:tr><w:tc><w:p><w:pPr><w:bidi w:val="0"/></w:pPr>'
        f"{run('42')}</w:p></w:tc></w:tr></w:tbl><w:p/><w:sectPr><w:pgSz/><w:cols/><w:docGrid/></w:sectPr>"
    )
    paragraph = f"<w:p>{run('Bell')}</w:p>"
    content = docx(body, header1=paragraph, footnotes=f"<w:footnote>{paragraph}</w:footnote>")
    translated = translate("a.docx", content, {"Bell": "פעמון"}, ("en", "he"))
    root = part(translated)
    assert tags(root, "pPr") == ["pStyle tabs bidi spacing jc pPrChange", "", "bidi", "bidi"]
    assert tags(root, "rPr")[0] == "b bCs sz=30 szCs=30 u rtl em"
    assert tags(root, "tblPr") == ["tblStyle bidiVisual tblW"]
    assert tags(root, "sectPr") == ["pgSz cols bidi docGrid"]
    for name in ("header1", "footnotes"):
        assert tags(part(translated, name), "pPr") + tags(part(translated, name), "rPr") == ["bidi", "rtl"]


@pytest.mark.parametrize(
    ("language", "text", "runs"),
    [
        ("he", "קנו Deore XT 12, היום.", [("קנו ", True), ("Deore XT 12", False), (", היום.", True)]),
        ("fr", "Dites שלום רב.", [("Dites ", False), ("שלום רב", True), (".", False)]),
    ],
)
def test_words_of_the_other_direction_get_runs_of_their_own(language, text, runs):
    root = part(translate("a.docx", docx(f"<w:p>{run('Bell')}</w:p>"), {"Bell": text}, ("en", language)))
    assert [("".join(each.itertext()), each.find(".//{*}rtl") is not None) for each in root.iter("{*}r")] == runs


def test_word_from_arabic_runs_from_the_left_and_stays_bold():
    text = run("جرس ", "<w:bCs/><w:rtl/>") + run("XT", "<w:bCs/>")
    body = f"<w:p><w:pPr><w:bidi/><w:rPr><w:rtl/></w:rPr></w:pPr>{text}</w:p><w:sectPr><w:bidi/></w:sectPr>"
    root = part(translate("a.docx", docx(body), {"جرس XT": "XT bell"}, ("ar", "en")))
    assert tags(root, "pPr") + tags(root, "sectPr") == ["bidi=0 rPr", "bidi=0"]
    assert tags(root, "rPr") == ["", "b bCs"]
