"""TMX, XLIFF and gettext, as their tools write them."""

import pytest

import gemma_keras
from gemma_keras.errors import UserError


def tmx(*units, prolog='<?xml version="1.0"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">'):
    body = "\n".join(
        "<tu><prop type='x'>note</prop>"
        + "".join(f'<tuv xml:lang="{language}"><seg>{text}</seg></tuv>' for language, text in unit)
        + "</tu>"
        for unit in units
    )
    return f'{prolog}\n<tmx version="1.4" xmlns="http://www.lisa.org/tmx14"><header/><body>\n{body}\n</body></tmx>'


def xliff(body, languages='source-language="en-US" target-language="fr-FR"'):
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file {languages}><body>{body}</body></file></xliff>'


def test_tmx_takes_two_of_many_languages(write, read, caplog):
    many = [("de", "Hallo"), ("fr-CA", "Allô"), ("FR-FR", "Salut"), ("EN-US", "Hi")]
    write("a.tmx", tmx(many, [("en", "Yes"), ("de", "Ja")], [("en", "You"), ("fr", "Tu"), ("fr", "Vous")]))
    assert read("a.tmx") == [("Hi", "Salut"), ("You", "Tu"), ("You", "Vous")]
    assert "units without both languages: 1 (first: a.tmx:5)" in caplog.text
    assert read("a.tmx", source_lang="fr-CA", target_lang="German") == [("Allô", "Hallo")]
    with pytest.raises(UserError, match="Languages present: de, fr-CA, FR-FR, EN-US, en, fr"):
        read("a.tmx", target_lang="ja")


@pytest.mark.parametrize(
    ("segment", "kept", "dropped"),
    [
        ('A <bpt i="1">&lt;b&gt;</bpt>bold<ept i="1">&lt;/b&gt;</ept> word', "A <g1>bold</g1> word", "A bold word"),
        ("See <ph>{\\field <sub>a note</sub>}</ph> here", "See <x1/> here", "See here"),
        ("One<ph>&lt;br/&gt;</ph>two", "One<x1/>two", "One two"),
        ('<it pos="begin">{\\b </it>W<hi>or<ut>\\i</ut></hi>d', "<x1/>Wor<x2/>d", "Word"),
        ("Hello <ph>%s</ph>, <x/> new", "Hello %s, <x1/> new", "Hello %s, new"),
        ('<bpt i="1"/>Half <x equiv-text="&lt;b&gt;${n}&lt;/b&gt;"/>', "<x1/>Half ${n}", "Half ${n}"),
        (
            '<ph equiv="LINE_BREAK" disp="&lt;br/&gt;"/>a <ph equiv="NAME" disp="{{ b }}" id="2"/>',
            "<x1/>a {{ b }}",
            "a {{ b }}",
        ),
        ("<![CDATA[a < b]]> &#233;<!-- aside -->", "a < b é", "a < b é"),
        ("non&#x1E;stop", "non stop", "non stop"),
    ],
)
def test_placeholders_are_spelt_out_and_formatting_is_numbered_or_dropped(segment, kept, dropped, write, read):
    assert read(write("a.tmx", tmx([("en", segment), ("fr", segment)]))) == [(kept, kept)]
    assert read("a.tmx", inline_codes="drop") == [(dropped, dropped)]


def test_a_code_has_one_number_on_both_sides_whatever_their_order(write, read):
    english = '<bpt i="1" x="7"/>red<ept i="1"/> <bpt i="2" x="8"/>car<ept i="2"/><ph x="9">{0}</ph>'
    french = '<ph x="9"/><bpt i="1" x="8"/>voiture<ept i="1"/> <bpt i="2" x="7"/>rouge<ept i="2"/>'
    assert read(write("a.tmx", tmx([("en", english), ("fr", french)]))) == [
        ("<g1>red</g1> <g2>car</g2>{0}", "{0}<g2>voiture</g2> <g1>rouge</g1>")
    ]
    content = """<xliff srcLang="en" trgLang="fr"><unit><originalData><data id="d">${n}</data></originalData><segment>
        <source><ph id="1" dataRef="d"/> <pc id="2">new</pc> <sc id="3"/>files<ec startRef="3"/></source>
        <target><sc id="3"/>fichiers<ec startRef="3"/> <pc id="2">neufs</pc> : <ph id="1"/></target>
        </segment></unit></xliff>"""
    assert read(write("a.xlf", content)) == [
        ("${n} <g1>new</g1> <g2>files</g2>", "<g2>fichiers</g2> <g1>neufs</g1> : ${n}")
    ]


@pytest.mark.parametrize(("declared", "actual"), [("windows-1250", "cp1250"), ("UTF-16", "utf-8"), ("UTF-8", "utf-16")])
def test_a_declared_encoding_counts_unless_it_cannot_be_true(declared, actual, write, read):
    content = tmx([("en", "Lodz"), ("fr", "Łódź")], prolog=f'\n<?xml version="1.0" encoding="{declared}"?>')
    assert read(write("a.xml", content.encode(actual))) == [("Lodz", "Łódź")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tmx([("en", "&e;")], prolog='<!DOCTYPE tmx [<!ENTITY e "text">]>'), "a.tmx:1: the entity &e;"),
        (tmx([("en", "&e;")], prolog='<!DOCTYPE tmx [<!ENTITY e SYSTEM "other.txt">]>'), "the entity &e;"),
        (tmx([("en", "a&nbsp;b")]), "a.tmx:4: the entity &nbsp;"),
        (tmx([("en", "a & b")]), "a.tmx:4: broken XML"),
        (tmx([("en", "a"), ("fr", "b")])[:-8], "broken XML"),
        (tmx([("en", "<hi>" * 200)]), "nesting is deeper"),
        (tmx([("en", "a"), ("fr-CA", "b"), ("fr-BE", "c")]), "fr-CA, fr-BE. Choose one with --target_lang"),
        (xliff("<trans-unit/>", 'source-language="en" target-language="de"'), "Languages present: en, de"),
        ("<html/>", "its root is <html>"),
    ],
    ids=lambda value: value[-25:],
)
def test_bad_xml_names_the_cause(content, message, write, read):
    with pytest.raises(UserError, match=message):
        read(write("a.tmx", content))


def test_xliff_1_leaves_out_what_is_no_translation(write, read, caplog):
    body = """
        <group><trans-unit><source>Hi <x equiv-text="{{name}}"/>, <g id="1">come
            in</g></source><target>Entre, <x equiv-text="{{name}}"/></target>
          <alt-trans><source>Hello</source><target>Bonjour</target></alt-trans></trans-unit></group>
        <trans-unit><source>Later</source><alt-trans><target>Tard</target></alt-trans></trans-unit>
        <trans-unit><source>Copy</source><target state="needs-translation">Copy</target></trans-unit>
        <group translate="no"><trans-unit><source>Acme</source><target>Acme</target></trans-unit></group>
        <trans-unit><source>OK</source><target state="final">OK</target></trans-unit>"""
    pairs = [("Hi {{name}}, <g1>come in</g1>", "Entre, {{name}}"), ("OK", "OK")]
    assert read(write("a.xlf", xliff(body))) == pairs
    assert "untranslated segments: 2" in caplog.text
    assert "not meant for translation: 1" in caplog.text
    assert read("a.xlf", source_lang="fr", target_lang="en") == [pair[::-1] for pair in pairs]


def test_trados_gives_a_pair_for_each_marked_sentence(write, read):
    body = """<trans-unit><source>One. Two. Three.</source>
        <seg-source><g id="1"><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></g>
          <mrk mtype="seg" mid="3">Three.</mrk></seg-source>
        <target><g id="1"><mrk mtype="seg" mid="2"><mrk mtype="x-sdl-deleted">Trois</mrk><mrk
          mtype="x-sdl-added">Deux</mrk>.</mrk> <mrk mtype="seg" mid="1">Un.</mrk></g>
          <mrk mtype="seg" mid="3"/></target>
        <sdl:seg-defs><sdl:seg id="1" conf="Translated"/></sdl:seg-defs></trans-unit>"""
    assert read(write("a.sdlxliff", xliff(body))) == [("One.", "Un."), ("Two.", "Deux.")]


def test_memoq_matches_and_tags_are_not_text(write, read):
    body = """<trans-unit mq:status="ManuallyConfirmed">
        <mq:insertedmatch><source>Old</source><target>Vieux</target></mq:insertedmatch>
        <source><bpt id="1" ctype="bold">{}</bpt>New<ept id="1">{}</ept></source>
        <target><mrk mtype="x-mq-tc" mq:tctype="del">Frais</mrk>Neuf<ph
          id="2">&lt;mq:rxt val="1"/&gt;</ph></target></trans-unit>
        <trans-unit mq:status="NotStarted"><source>Next</source><target>Next</target></trans-unit>"""
    assert read(write("a.mqxliff", xliff(body))) == [("<g1>New</g1>", "Neuf<x2/>")]


def test_xliff_2_gives_segments_and_not_what_lies_between(write, read):
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="fr"><x:file><x:unit>
        <mtc:matches><mtc:match><x:source>Won</x:source><x:target>Gagné</x:target></mtc:match></mtc:matches>
        <x:originalData><x:data id="d">&lt;b&gt;</x:data></x:originalData>
        <x:segment><x:source><x:pc>One</x:pc><x:ph/>.</x:source><x:target>Un<x:cp hex="21"/></x:target></x:segment>
        <x:ignorable><x:source>--</x:source><x:target>--</x:target></x:ignorable>
        <x:segment><x:source>Two.</x:source><x:target><x:sc/>Deux.<x:ec/></x:target></x:segment>
        <x:segment><x:source>Three.</x:source></x:segment></x:unit></x:file></x:xliff>"""
    assert read(write("a.xlf", content), inline_codes="drop") == [("One.", "Un!"), ("Two.", "Deux.")]


def catalogue(entries, language="fr", rule="n > 1", charset="UTF-8"):
    header = f"Language: {language}\\nContent-Type: text/plain; charset={charset}\\nPlural-Forms: plural={rule};\\n"
    return f'msgid ""\nmsgstr "{header}"\n\n{entries}'


def test_po_leaves_out_fuzzy_empty_and_obsolete_entries(write, read, caplog):
    entries = (
        'msgctxt "menu"\nmsgid ""\n"Say "\n"\\"hi\\""\nmsgstr "Salué"\n\n'
        '#, fuzzy\nmsgid "Maybe"\nmsgstr "Jamais"\n\nmsgid "Later"\nmsgstr ""\n\n'
        'msgid "a cat"\nmsgid_plural "cats"\nmsgstr[0] "un chat"\nmsgstr[1] "des chats"\n\n'
        '#~ msgid "Old"\n#~ msgstr "Vieux"\n'
    )
    write("a.po", catalogue(entries, charset="ISO-8859-1").encode("latin-1"))
    assert read("a.po") == [('Say "hi"', "Salué"), ("a cat", "un chat"), ("cats", "des chats")]
    for what in ("fuzzy", "untranslated", "obsolete"):
        assert f"{what} entries: 1" in caplog.text
    assert read("a.po", source_lang="fr", target_lang="en")[1] == ("un chat", "a cat")
    with pytest.raises(UserError, match="Languages present: fr"):
        read("a.po", target_lang="de")


def test_po_plurals_follow_the_catalogue_s_rule(write, read):
    forms = "".join(f'msgstr[{place}] "{form}"\n' for place, form in enumerate(["zero", "one", "two", "few"]))
    write("a.po", catalogue('msgid "file"\nmsgid_plural "files"\n' + forms, "ar", "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3"))
    assert read("a.po", target_lang="ar") == [("file", "one"), ("files", "few")]


def test_po_strings_are_joined_and_comments_are_not(write, read):
    comments = '# a\n#. b\n#| msgid ""\n#| "c"\n#~ msgid ""\n#~ "d"\n#~ msgstr "e"\n\n'
    write("a.po", catalogue(comments + 'msgid "H"\n"i"\nmsgstr ""\n' + '"a\\\\"\n\n  "\\"b"\n' * 50))
    assert read("a.po") == [("Hi", 'a\\"b' * 50)]


def test_a_po_entry_knows_its_line_after_strings_of_several_lines(write):
    write("a.po", catalogue('msgid ""\n"a"\n"b"\nmsgstr "c"\n\n#: x.c:1\nmsgid "d"\nmsgstr "e"\n'))
    assert [pair.origin for pair in gemma_keras.read_pairs("a.po")] == ["a.po:4", "a.po:10"]


@pytest.mark.parametrize(("entries", "line"), [('msgid "Hi"\nmsgstr "Salut\n', 5), ('msgid "Hi"\nmsgid "Hi"\n', 4)])
def test_a_broken_po_names_its_line(entries, line, write, read):
    with pytest.raises(UserError, match=rf"a\.po:{line}: this is not gettext"):
        read(write("a.po", catalogue(entries)))
