"""Catalogues and locale files are filled in place, and every other byte stays."""

import shutil
import subprocess

import polib
import pytest

from gemma_keras.errors import UserError
from tests.documents.samples import parse, translate

TEMPLATE = r"""# A title.
msgid ""
msgstr ""
"Project-Id-Version: lid 1\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#: a.c:1
#, c-format
msgid "One lid"
msgid_plural "%d lids"
msgstr[0] ""
msgstr[1] ""

#| msgid "Before"
msgctxt "door"
msgid   "Close\n"
msgstr ""

#, python-brace-format
msgid "Hi {name}"
msgstr ""

#~ msgid "Old"
#~ msgstr ""
"""


def test_a_template_gets_its_header_plural_forms_and_fuzzy_marks():
    words = {"%d lid": "%d couvercle", "%d lids": "%d à 5 %", "Close": 'Dis "a"\nb', "Hi {name}": "{name} :-}"}
    result = translate("a.pot", TEMPLATE, words)
    assert result == (
        TEMPLATE.replace("Language: ", "Language: fr")
        .replace("CHARSET", "UTF-8")
        .replace("INTEGER; plural=EXPRESSION", "2; plural=(n > 1)")
        .replace("#, ", "#, fuzzy, ")
        .replace("#| ", "#, fuzzy\n#| ")
        .replace('[0] ""', '[0] "%d couvercle"')
        .replace('[1] ""', '[1] "%d à 5 %%"')
        .replace('n"\nmsgstr ""', 'n"\nmsgstr ""\n"Dis \\"a\\"\\n"\n"b\\n"')
        .replace('}"\nmsgstr ""', '}"\nmsgstr "{name} :-}}"')
    )
    assert parse("a.po", result).sources == []


@pytest.mark.parametrize(("language", "forms"), [("ja", "P"), ("de", "SP"), ("ru", "SPP"), ("ar", "PSPPPP")])
def test_a_plural_has_the_forms_of_its_language_and_msgfmt_accepts_it(language, forms):
    document = parse("a.pot", TEMPLATE, ("en", language))
    result = document.filled([f"{source} 100 % }}" for source in document.sources])
    entry = polib.pofile(result.decode())[0]
    assert "".join("P" if "lids" in text else "S" for text in entry.msgstr_plural.values()) == forms
    if shutil.which("msgfmt"):
        subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", "-", "-"], input=result, capture_output=True, check=True)


def test_a_catalogue_keeps_its_translations_and_is_never_given_a_second_language():
    header = 'msgid ""\nmsgstr "Language: fr_CA\\nContent-Type: text/plain; charset=ISO-8859-1\\n"\n\n'
    body = '#, fuzzy\nmsgid "Yes"\nmsgstr ""\n"Ou"\n"é"\n\n%smsgid "No"\nmsgstr "%s"\n'
    content = (header + body % ("", "")).replace("\n", "\r\n").encode("latin-1")
    expected = header.replace("ISO-8859-1", "UTF-8") + body % ("#, fuzzy\n", "Nœn")
    assert translate("a.po", content, {"No": "Nœn"}) == expected.replace("\n", "\r\n").encode()
    with pytest.raises(UserError, match=r"holds translations into fr_CA.*--target_lang=fr_CA"):
        parse("a.po", content, ("en", "de"))


def xliff(body, target=""):
    return f'<?xml version="1.0"?>\n<xliff><file source-language="en"{target}><body>\n{body}\n</body></file></xliff>'


MARK = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def test_xliff_1_fills_what_is_empty_and_rebuilds_its_codes():
    name, start, end = '<x id="N" equiv-text="{{n}}"/>', '<x id="START_B"/>', '<x id="CLOSE_B" />'
    untouched = """
        <trans-unit><source>Done</source><target>Fait</target></trans-unit>
        <trans-unit approved='yes'><source>Approved</source></trans-unit>
        <trans-unit><source>Final</source><target state="final"/></trans-unit>
        <group translate="no"><trans-unit><source>Acme</source></trans-unit></group>
        <trans-unit mq:locked="locked"><source>Locked</source></trans-unit><!-- é -->"""
    body = f"""{untouched}
        <trans-unit>
          <source>{name} <g id="1">red</g> {start}cars{end}<ph id="2">&lt;hr&gt;</ph></source>%s
          <note>Cars</note></trans-unit>
        <trans-unit><source>Copy</source><target %s</target></trans-unit>"""
    words = {"{{n}} <g1>red</g1> <g2>cars</g2><x3/>": "<x3/><g2>R&D</g2> <g1>a<b</g1> {{n}}", "Copy": "Copie"}
    target = f'<target {MARK}><ph id="2">&lt;hr&gt;</ph>{start}R&amp;D{end} <g id="1">a&lt;b</g> {name}</target>'
    assert translate("a.xlf", xliff(body % ("", "state='new'>Copy")), words) == xliff(
        body % (f"\n          {target}", f"{MARK}>Copie"), ' target-language="fr"'
    )


def test_xliff_1_fills_marked_sentences_and_leaves_those_that_trados_locked():
    marks = '<g id="1"><mrk mtype="seg" mid="1">%s</mrk> <mrk mtype="seg" mid="2">%s</mrk></g>'
    unit = f"<trans-unit><source>A. B.</source><seg-source>{marks % ('A.', 'B.')}</seg-source>%s</trans-unit>"
    result = translate("a.xlf", xliff(unit % ""), {"A.": "Un.", "B.": "Deux."})
    assert unit % f"<target {MARK}>{marks % ('Un.', 'Deux.')}</target>" in result

    notes = '<sdl:seg-defs><sdl:seg id="1" locked="true"/><sdl:seg id="2"%s/></sdl:seg-defs>'
    result = translate("a.sdlxliff", xliff(unit % f"<target>{marks % ('', '')}</target>{notes % ''}"), {"B.": "Deux."})
    assert marks % ("", "Deux.") + "</target>" + notes % ' conf="Draft" origin="mt"' in result


def test_xliff_2_marks_the_segment_and_names_its_language():
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en"%s><x:file><x:unit>
        <x:originalData><x:data id="d">%%s</x:data></x:originalData>
        <x:segment%s><x:source><x:pc id="1">Hi</x:pc> <x:ph id="2" dataRef="d"/></x:source>%s</x:segment>
        <x:ignorable><x:source>and</x:source></x:ignorable></x:unit></x:file></x:xliff>"""
    assert translate("a.xlf", content % ("", "", ""), {"<g1>Hi</g1> %s": "%s, <g1>salut</g1>"}) == content % (
        ' trgLang="fr"',
        ' state="translated" subState="gemma-keras:mt-suggestion"',
        '<x:target><x:ph id="2" dataRef="d"/>, <x:pc id="1">salut</x:pc></x:target>',
    )


def test_a_bilingual_file_must_be_in_the_languages_asked_for():
    empty = xliff('<trans-unit><source>Hi</source><target xml:lang="nl"/></trans-unit>', ' target-language="nl"')
    assert translate("a.xlf", empty, {"Hi": "Salut"}).count('="fr"') == 2
    with pytest.raises(UserError, match="holds translations into nl"):
        parse("a.xlf", empty.replace("/>", ">Hoi</target>"))
    with pytest.raises(UserError, match="has en as its source, and not de"):
        parse("a.xlf", empty, ("de", "fr"))
    for own, asked in (("zh-TW", "zh-CN"), ("zh-TW", "zh"), ("pt-BR", "pt-PT")):
        assert translate("a.xlf", empty.replace('"nl"', f'"{own}"'), {"Hi": "Oi"}, ("en", asked)).count(own) == 0
        with pytest.raises(UserError, match=f"holds translations into {own}"):
            parse("a.xlf", empty.replace('"nl"', f'"{own}"').replace("/>", ">Oi</target>"), ("en", asked))


def test_json_changes_only_its_messages():
    content = """{ "@@locale" : "%s", "$schema": "a.json", "description": "%s", "n": [1.50, null, "{count}", "%s"],
        "@description": {"description": "A note"},
        "bye": {"message": "%s", "description": "A note", "placeholders": {"a": {"example": "Ann"}}}, "\\u00e9": ""}"""
    words = {"Lid": "Couvercle", "Tray": "Plateau", "Bye $t(app)": "$t(app) é"}
    assert translate("a.arb", content % ("en", "Lid", " Tray\\n", "Bye $t(app)"), words) == content % (
        "fr",
        "Couvercle",
        " Plateau\\n",
        "$t(app) é",
    )


def test_android_strings_are_escaped_as_android_wants():
    content = """<resources xmlns:xliff="x">
        <string name="a" translatable="false">Acme</string> <string name="b">@string/a</string>
        <string name="c">%s</string>
        <string name="d">%s</string>
        <string-array name="e"><item>%s</item></string-array></resources>"""
    count = '<xliff:g id="n">%d</xliff:g>'
    before = content % ('\n  It\\\'s   <b>new</b>\\nand "a  b"\n', f"{count} lids", "<![CDATA[<i>Dry</i>]]>")
    words = {
        "It's <g1>new</g1>\nand a  b": "? C'est <g1>neuf</g1>",
        "%d lids": "%d à 5 %",
        "<i>Dry</i>": "<i>Sec</i> 5 %",
    }
    assert translate("strings.xml", before, words) == content % (
        "\\? C\\'est <b>neuf</b>",
        f"{count} à 5 %%",
        "&lt;i&gt;Sec&lt;/i&gt; 5 %",
    )


def test_qt_fills_what_is_unfinished_and_empty():
    content = """<!DOCTYPE TS><TS version="2.1"%s><context><name>Main</name>
        <message><source>Old</source><translation type="vanished"/></message>
        <message><source>Open %%1</source>
          <translation type="unfinished"%s</message>
        <message numerus="yes"><source>%%n lid(s)</source><translatorcomment>R&amp;D%s</translatorcomment>
          <translation type="unfinished">%s</translation></message>
        </context></TS>"""
    before = content % ("", "/>", "", "<numerusform/>")
    words = {"Open %1": "%1 <", "1 lid": "1 x", "3 lids": "3 y", "5 lids": "5 z"}
    assert translate("a.ts", before, words, ("en", "pl")) == content % (
        ' language="pl"',
        ">%1 &lt;</translation>\n          <translatorcomment>Suggested by gemma-keras.</translatorcomment>",
        "\nSuggested by gemma-keras.",
        "".join(f"<numerusform>%n {word}</numerusform>" for word in "xyz"),
    )
