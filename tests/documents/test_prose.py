"""Subtitles, Markdown, HTML and Word: the prose changes, and nothing else does."""

import io
import subprocess
import sys
import zipfile

import pytest
from lxml import etree

from gemma_keras import documents
from gemma_keras.documents import limits
from gemma_keras.errors import UserError
from tests.documents.samples import docx, parse, part, read_cues, translate


def srt(*texts):
    return "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts, 1))


def test_a_sentence_across_cues_is_translated_whole_and_shared_out():
    before = srt("<i>When the lid\nis closed,</i>", "{\\an8}wash <b>the</b>", "filter.", "- Why?\n- Do it.", "♪")
    words = {
        "When the lid is closed, wash <g1>the</g1> filter.": (
            "Une fois le couvercle clos, lavez <g1>bien le filtre</g1> !"
        ),
        "Why?": "Pourquoi ?",
        "Do it.": "Allez.",
    }
    assert translate("a.srt", before, words) == srt(
        "<i>Une fois le couvercle clos,</i>",
        "{\\an8}lavez <b>bien</b>",
        "<b>le filtre</b> !",
        "- Pourquoi ?\n- Allez.",
        "♪",
    )


@pytest.mark.parametrize(
    ("translation", "cues"),
    [
        ("蓋を閉めて、洗います。", ["蓋を閉めて、", "洗います。"]),
        ("Oui.", ["Oui.", "Oui."]),
        ("a\n\n00:00:01,000 --> 00:00:02,000", ["a 00:00:01,000", "--> 00:00:02,000"]),
    ],
)
def test_no_cue_is_left_empty_or_added(translation, cues):
    assert read_cues(parse("a.srt", srt("Close it and", "wash the lid.")).filled([translation])) == cues


def test_a_capital_goes_on_with_a_sentence_only_at_once_and_among_punctuated_cues():
    content = srt("Hi.", "Ask", "Ann.")
    assert parse("a.srt", content).sources == ["Hi.", "Ask Ann."]
    assert parse("a.srt", content.replace("02,900", "02,100")).sources == ["Hi.", "Ask", "Ann."]
    assert parse("a.srt", content.replace(".", "")).sources == ["Hi", "Ask", "Ann"]


def test_webvtt_keeps_its_notes_settings_and_voices_and_long_lines_are_wrapped():
    content = "WEBVTT\n\nNOTE Made by Ann\n\nintro\n00:01.000 --> 00:02.000 line:0\n%s\n\n00:09.000 --> 00:10.000\n%s\n"
    words = {"Salt & oil": "Sel & huile", "and more": "et puis encore beaucoup de mots, bien trop pour une ligne"}
    assert translate("a.vtt", content % ("<v Ann>Salt &amp; oil", "and more"), words) == content % (
        "<v Ann>Sel &amp; huile",
        "et puis encore beaucoup de mots,\nbien trop pour une ligne",
    )


@pytest.mark.parametrize(
    ("name", "before", "words", "after"),
    [
        (
            "a.md",
            "---\ntitle: The lid\nslug: the lid\ndescription: >\n  Two\n  lines\ntags: [lid]\n---\n# Care {#care}\n",
            {"The lid": 'Le "a": b', "Two lines": "Deux", "Care": "Soin"},
            '---\ntitle: "Le \\"a\\": b"\nslug: the lid\ndescription: >\n  Deux\ntags: [lid]\n---\n# Soin {#care}\n',
        ),
        (
            "a.md",
            "> [!TIP]\n> Run `ls -l` or\n> see https://a.org/a_b.  \n> \\*Go\n\n```sh\necho Hello\n```\n\n    code\n",
            {"Run `ls -l` or see https://a.org/a_b.<x1/>*Go": "Voir https://a.org/a_b. `ls -l`<x1/>- Va"},
            "> [!TIP]\n> Voir https://a.org/a_b. `ls -l`  \n> \\- Va\n\n```sh\necho Hello\n```\n\n    code\n",
        ),
        (
            "a.md",
            '1. [ ] See [guide][], <https://a.org> or ![a lid](l.png "The lid")[^1]\n\n[guide]: g.md\n[^1]: A note\n',
            {
                "See <g1>guide</g1>, <x2/> or <g3>a lid</g3><x4/>": "<g3>un</g3><x4/> Oh!<g1>aide</g1> <x2/>",
                "The lid": 'Le "a"',
                "A note": "Note",
            },
            '1. [ ] ![un](l.png "Le &quot;a&quot;")[^1] Oh\\![aide][guide] <https://a.org>\n\n'
            "[guide]: g.md\n[^1]: Note\n",
        ),
        (
            "a.md",
            '<p align="center">\n    Hello <img alt="Logo">\n</p>\n\n<div translate="no">\n\nAcme\n\n</div>\n\n'
            "Press <kbd>Enter</kbd> for {{ site.name }} and $a^b$\n\n| Lid |\n|---|\n| **Tray** |\n",
            {
                "Hello": "Salut *",
                "Logo": "Sigle",
                "Press <x1/> for {{ site.name }} and <x2/>": "<x2/> {{ site.name }} : <x1/>",
                "Lid": "a|b",
                "Tray": "Plateau",
            },
            '<p align="center">\n    Salut * <img alt="Sigle">\n</p>\n\n<div translate="no">\n\nAcme\n\n</div>\n\n'
            "$a^b$ {{ site.name }} : <kbd>Enter</kbd>\n\n| a\\|b |\n|---|\n| **Plateau** |\n",
        ),
        (
            "a.mdx",
            'import Tab from "a"\n\n# Care[[care]]\n\n<Tab title="Lid" of={[\n  {a: "b > c"},\n]}>\n'
            "    Hi {user.name}, <Em>go</Em>\n    ```js\n    let a\n\n    let b\n    ```\n</Tab>\n"
            "\n:::note\nDry\n:::\n",
            {
                "Care": "Soin",
                "Lid": "Couvercle",
                "Hi {user.name}, <g1>go</g1>": "<g1>va</g1> {user.name} }",
                "Dry": "Sec",
            },
            'import Tab from "a"\n\n# Soin[[care]]\n\n<Tab title="Couvercle" of={[\n  {a: "b > c"},\n]}>\n'
            "    <Em>va</Em> {user.name} \\}\n    ```js\n    let a\n\n    let b\n    ```\n</Tab>\n"
            "\n:::note\nSec\n:::\n",
        ),
        (
            "a.html",
            "<!DOCTYPE html><HTML lang=en><meta charset=utf-8><meta name=description content=Care><title>Lid</title>\n"
            "<script>if (a<b) say('Hi')</script><p>\n  Run <code>ls <b>l</b></code> and\n  <a href=x title=Go>go</a>"
            "<br>\n<nav><a>Home</a> | <a>Shop</a></nav><ul><li translate=no>Acme<li>Tray &amp; lid</ul><pre>a b</pre>",
            {
                "Care": "Soin",
                "Lid": "a<b",
                "Go": '"Va"',
                "Home": "Accueil",
                "Shop": "Achats",
                "Run <x1/> and <g2>go</g2>": "<g2>Va</g2> et <x1/>",
                "Tray & lid": "A & B",
            },
            '<!DOCTYPE html><HTML lang="fr"><meta charset=utf-8><meta name=description content="Soin">'
            "<title>a&lt;b</title>\n<script>if (a<b) say('Hi')</script><p>\n  <a href=x title=\"&quot;Va&quot;\">Va</a>"
            " et <code>ls <b>l</b></code><br>\n<nav><a>Accueil</a> | <a>Achats</a></nav><ul><li translate=no>Acme"
            "<li>A &amp; B</ul><pre>a b</pre>",
        ),
        ("a.md", "[Lid]\n\n[lid]: a.md", {"Lid": "Couvercle"}, "[Couvercle][Lid]\n\n[lid]: a.md"),
        ("a.md", "A **b** c", {"A <g1>b</g1> c": "X <g1> y </g1> z"}, "X **y** z"),
        ("a.html", "<html><p>Tea", {"Tea": "Thé"}, "<html><p>Th&#233;"),
        ("a.txt", "  Tea\r\n\r\n12\r\nTea", {"Tea": "Thé\nvert"}, "  Thé vert\r\n\r\n12\r\nThé vert"),
    ],
)
def test_prose_is_translated_and_the_rest_stays(name, before, words, after):
    assert translate(name, before, words) == after
    document = parse(name, before)
    assert document.filled(document.sources).decode() == before.replace("lang=en", 'lang="fr"')


def test_a_fragment_needs_no_name_and_a_blank_translation_keeps_its_source():
    document = parse("", "Hi <b>you </b>there<p>Bye", form="html")
    assert document.sources == ["Hi <g1>you</g1> there", "Bye"]
    assert document.filled(["<g1>Hé</g1> toi", " "]).decode() == "<b>Hé</b> toi<p>Bye"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_and_its_encoding_stay(encoding):
    assert translate("a.md", "\ufeff- Tea".encode(encoding), {"Tea": "Thé"}) == "\ufeff- Thé".encode(encoding)


def run(text, style=""):
    return f"<w:r>{style and f'<w:rPr>{style}</w:rPr>'}<w:t>{text}</w:t></w:r>"


def field(instruction, shown):
    marks = [f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")]
    return f"{marks[0]}<w:r><w:instrText>{instruction}</w:instrText></w:r>{marks[1]}{run(shown)}{marks[2]}"


def test_word_keeps_links_fields_notes_and_boxes_and_joins_split_runs():
    link = f'<w:hyperlink w:anchor="a">{run("the guide", "<w:u/>")}</w:hyperlink>'
    split = run("Rea", '<w:lang w:val="en-GB"/>') + "<w:proofErr/>" + run("d ")
    note, box = '<w:r><w:footnoteReference w:id="2"/></w:r>', f"<w:r><w:pict><w:p>{run('Box')}</w:p></w:pict></w:r>"
    content = docx(
        f"<w:p><w:pPr><w:jc/></w:pPr>{split}{link}{run(' on page ')}{field('PAGEREF a', 'seven')}{note}</w:p>"
        f"<w:tbl><w:tc><w:p>{box}{run('See ')}{field('HYPERLINK x', 'this')}<w:del>{run('gone')}</w:del></w:p></w:tc>"
        f"</w:tbl><w:p>{run('12')}</w:p>",
        header1=f"<w:p>{run('Top', '<w:b/>')}</w:p>",
        footnotes=f"<w:p>{run('Note')}</w:p>",
        styles=f"<w:p>{run('Style')}</w:p>",
    )
    words = {
        "Read <g1>the guide</g1> on page <x2/>": "Page <x2/> : <g1>le guide</g1>",
        "See <g1>this</g1>": "<g1>Ceci</g1> à voir",
        "Box": "Cadre",
        "Top": "Haut",
        "Note": "Remarque",
    }
    result = translate("a.docx", content, words)
    first, cell, _, number = part(result).iter("{*}p")
    assert [etree.QName(child).localname for child in first] == ["pPr", *"rrrrrrr", "hyperlink", "r"]
    assert list(first.itertext()) == ["Page ", "PAGEREF a", "seven", " : ", "le guide"]
    assert [text.text for text in first.iterfind(".//{*}u/../../{*}t")] == ["le guide"]
    assert list(cell.itertext()) == ["Cadre", "HYPERLINK x", "Ceci", " à voir", "gone"]
    assert run("12") in etree.tostring(number).decode()
    assert part(result, "header1").findtext(".//{*}b/../../{*}t") == "Haut"
    assert "".join(part(result, "footnotes").itertext()) == "Remarque"
    before, after = (zipfile.ZipFile(io.BytesIO(each)) for each in (content, result))
    assert [name for name in after.namelist() if before.read(name) == after.read(name)] == [
        "word/media/image1.png",
        "word/styles.xml",
    ]


def test_word_keeps_a_content_control_whole_and_a_field_in_its_style():
    control = f"<w:sdt><w:sdtPr><w:id/></w:sdtPr><w:sdtContent>{run('Ann', '<w:b/>')}</w:sdtContent></w:sdt>"
    page = field("PAGE", "7").replace(run("7"), run("7", "<w:i/>"))
    content = docx(f"<w:p>{run('By ', '<w:i/>')}{control}{run(' on ', '<w:i/>')}{page}</w:p>")
    result = part(translate("a.docx", content, {"By <g1>Ann</g1> on <x2/>": "<x2/> de <g1>Anne</g1>"}))
    assert [text.text for text in result.iterfind(".//{*}i/../../{*}t")] == ["7", " de "]
    assert [etree.QName(child).localname for child in result.find(".//{*}sdt")] == ["sdtPr", "sdtContent"]
    assert result.findtext(".//{*}sdtContent//{*}b/../../{*}t") == "Anne"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", "<tmx/>", r"a\.tmx is not in a format that can be written back.*\.xlf.*--input_format"),
        ("pom.xml", "<project/>", "not in a format that can be written back"),
        ("a.ts", "let a = 1;", "is source code"),
        ("a", '<?xml version="1.0"?><a/>', "not in a format that can be written back"),
        ("a.xlf", "<xliff>\n<trans-unit><source>a & b", r"a\.xlf:2: broken XML"),
        ("a.xlf", "", r"a\.xlf:1: broken XML"),
        ("a.xml", '<!DOCTYPE resources [<!ENTITY e SYSTEM "b.txt">]><resources/>', "the entity &e;"),
        ("a.xlf", "<xliff>" + "<g>" * 200, "nesting is deeper"),
        ("a.json", '{"a": "b",\n"c": }', r"a\.json:2: this is not valid JSON"),
        ("a.json", '{"a": "\\ud83d"}', "half of a character"),
        ("a.json", "[" * 101 + "]" * 101, "nesting is deeper"),
        ("a.json", "[" * 100_000, "nesting is deeper"),
        ("a.md", ">" * 200 + " a", "nesting is deeper"),
        ("a.md", "---\na: b\nc: d: e\n---\n", r"a\.md:3: this is not valid YAML"),
        ("a.mdx", "---\na: b\n---\nHi {a", r"a\.mdx:4: this { is never closed"),
        ("a.html", "a" * (limits.SEGMENT_CHARACTERS + 1), "a segment is longer"),
        ("a.po", 'msgid "a"\nmsgstr "b\n', r"a\.po:2: this is not gettext"),
        ("a.po", 'msgid "a"\n', r"a\.po:1: this is not gettext"),
        ("a.srt", srt("Hi").replace("-->", "->"), r"a\.srt:2: this line is in no cue"),
        ("a.srt", srt("Hi\n\nyou"), r"a\.srt:5: this line is in no cue"),
        ("a.txt", b"Caf\xe9", r"a\.txt:1: .*--encoding"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "not a DOCX file"),
        ("a.docx", docx("")[:-9], "damaged or cut short"),
        ("a.docx", docx("<w:p>"), r"a\.docx/word/document\.xml:1: broken XML"),
        ("a.docx", lambda: docx(" " * 40_000_000), "expands to more than"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_bad_input_names_the_cause(name, content, message):
    with pytest.raises(UserError, match=message):
        parse(name, content() if callable(content) else content)


def test_names_stand_for_formats_and_nothing_heavy_is_imported():
    names = ("a.FR.PO", "b/a.txt", "a.mdx", "a.tmx", "a.en")
    assert list(map(documents.format_of, names)) == ["po", "lines", "mdx", None, None]
    program = "import sys, gemma_keras.documents; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert not {"keras", "jax", "tensorflow"} & set(modules.split())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", '!!! warning "Lid"\n    Tray\n'),
        ("a.md", '??? note inline "Lid"\n\n    Tray\n\n    !!! tip\n\n        Tray\n\n            print(code)\n'),
        ("a.md", '=== "Lid"\n    Tray\n'),
        ("a.md", ":::tip[Lid]\nTray\n:::\n\n:::note Lid\nTray\n:::\n"),
        ("a.md", "> [!TIP] Lid\n> Tray\n"),
        ("a.md", "Lid\n\n{% highlight c %}\nint x;\n\nx * 2;\n{% endhighlight %}\n\nTray\n"),
        ("a.md", "Lid\n\n{{< highlight c >}}\nint x;\n{{< /highlight >}}\n\nTray\n"),
        ("a.srt", srt("<i>- Lid</i>\n<i>- Tray</i>", "{\\an8}- Lid\n- Tray", "<i>- Lid\n- Tray</i>")),
        ("a.html", '<p>Lid</p><textarea placeholder="Tray">As typed</textarea>'),
    ],
)
def test_titles_and_speakers_are_texts_of_their_own_and_their_markup_stays(name, content):
    assert set(parse(name, content).sources) == {"Lid", "Tray"}
    wanted = content.replace("Lid", "Couvercle").replace("Tray", "Plateau")
    assert translate(name, content, {"Lid": "Couvercle", "Tray": "Plateau"}) == wanted
