"""An app's message keeps its syntax, whatever a model does with its words."""

import random

import polib
import pytest

from gemma_keras.documents import messages
from gemma_keras.documents.marked import Speller
from gemma_keras.documents.messages import Exchange, Message
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.errors import UserError
from gemma_keras.text import codes
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked
from tests.documents.samples import parse
from tests.documents.stand_ins import careless, catalogue, counting, eliding, filled

LARAVEL, CHROME, VUE = Syntax(colon_names=True, bars="symfony"), Syntax(dollars=True), Syntax(bars="vue")
ICU, JAVA, REST = Syntax(quoting="icu"), Syntax(quoting="java"), Syntax(rest=True)
QT, GTK = Syntax(accelerator="&"), Syntax(accelerator="_")


def sent(text, syntax, language="fr"):
    return [segment.text for segment in Exchange(Message(text, syntax), Direction("en", language)).segments]


def translated(text, syntax, model, language="fr"):
    exchange = Exchange(Message(text, syntax), Direction("en", language))
    return exchange.finished([Checked(model(segment.text)) for segment in exchange.segments]).text


@pytest.mark.parametrize(
    ("texts", "syntax"),
    [
        (["Hello :name", "Doors: 9:30"], Syntax(colon_names=True)),
        (["Found $1 in $2"], CHROME),
        (["lid | lids", "Hi {name}"], VUE),
        (["lid | lids", "See @:lid"], VUE),
        (["a lid | {n} lids", "Done :tada:"], Syntax(colon_names=True, bars="vue")),
        (["child | children"], VUE),
        (["{0,choice,1#a lid|1<{0} lids}"], Syntax(quoting="icu")),
        (["{0} None|[1,*] Some"], Syntax(bars="symfony")),
        (["Hi {name}"], ICU),
        (["&Quit", "R&D"], QT),
        (["Save _As"], GTK),
        (["See :ref:`lids`"], REST),
        (["Note: we open at 9:30", "Only $5", "From $1 a month", "Home | Shop", "this | that", "R&D", "Q&A"], PROSE),
        (["Call _ready() first", "The user_id is wrong", "Tea & cake", "Ratio 1:a", "std::vector", ":smile:x"], PROSE),
        (["Hi {{name}}", "Go to https://example.org/:id"], PROSE),
        ([*["Hi %s"] * 9, "Type :help", "Use {a}"], PROSE),
    ],
)
def test_a_files_strings_show_its_syntax(texts, syntax):
    assert PROSE.completed(texts) == syntax


@pytest.mark.parametrize(
    ("syntax", "source", "expected"),
    [
        (LARAVEL, "Note: :Field is over :max_value at 9:30", "Abgr: :Field vf bire :max_value ng 9:30"),
        (LARAVEL, "{0} No lid|[1,*] :count lids", "{0} Ab yvq|[1,*] :count yvqf"),
        (LARAVEL, "{0} No lid|]1,Inf[ %count% lids", "{0} Ab yvq|]1,Inf[ %count% yvqf"),
        (CHROME, "Get v$VERSION$ of $1 for $$3", "Trg i$VERSION$ bs $1 sbe $$3"),
        (VUE, "no lid | a lid | {n} lids at a{'@'}b", "ab yvq | n yvq | {n} yvqf ng n{'@'}o"),
        (ICU, "Use '{'a'}' for {name}", "Hfr '{'n'}' sbe {name}"),
        (JAVA, "It''s {0,choice,0#no lid|1<{0} lids}", "Vg’f {0,choice,0#ab yvq|1<{0} yvqf}"),
        (
            REST,
            "See :ref:`the lid <lid>`, `a map <m.html>`__ and |x|",
            "Frr :ref:`gur yvq <lid>`, `n znc <m.html>`__ naq |x|",
        ),
        (REST, "See `Lids`_, lids_, ``a_ |b|`` and [1]_", "Frr `Lids`_, lids_, ``a_ |b|`` naq [1]_"),
        (PROSE, "Hi [X6X], [b]pour[/b] [sic] [url=a.b]it[/url]", "Uv [X6X], [b]cbhe[/b] [fvp] [url=a.b]vg[/url]"),
    ],
)
def test_a_careless_model_keeps_the_syntax(syntax, source, expected):
    assert translated(source, syntax, careless) == expected


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Poured %'d of %1$'8.2f, 100%'s", ["%'d", "%1$'8.2f"]),
        ("<% if a > 1 %>Hi <%= f(b) < 2 %><% end %>", ["<% if a > 1 %>", "<%= f(b) < 2 %>", "<% end %>"]),
        (
            '[quote author="a b"]See https://a.b[/quote][br]',
            ['[quote author="a b"]', "https://a.b", "[/quote]", "[br]"],
        ),
        ("Call [code]a(b)[/code] or [method Lid.open]", ["[code]a(b)[/code]", "[method Lid.open]"]),
        ("He [sic] said [1]: press [Enter] for file[s] [name=value]", []),
    ],
)
def test_codes_that_any_text_may_have(text, found):
    assert [code.text for code in codes.find(text)] == found


def test_bold_is_a_pair_of_codes_and_other_stars_are_text():
    [source] = sent("**Changed:** %@", PROSE)
    assert [code.closed_at for code in codes.find(source)] == [1, None, None]
    assert translated("**Changed:** %@", PROSE, lambda text: text.replace("Changed", "Modifié ")) == "**Modifié :** %@"
    for text in ("Pass **kwargs and **more", "2**n or 3**n", "Use `**a**` here"):
        assert sent(text, PROSE) == [text]


def test_an_invented_placeholder_with_a_no_break_space_is_a_surplus_code():
    assert [code.text for code in codes.surplus("Wrong %{key}", "%{key} ou %{clé\u00a0}")] == ["%{clé\u00a0}"]


def test_bbcode_stays_nested():
    assert not codes.are_kept("[b]a[/b] [i]b[/i]", "[b]a [i]b[/b][/i]")
    assert codes.place("[b]Warm[/b] it", "Chauffez le") == "[b]Chauffez[/b] le"


@pytest.mark.parametrize(
    ("syntax", "source", "shown", "answer", "expected"),
    [
        (QT, "Save &As...", "Save As...", "Enregistrer ailleurs...", "Enregistrer &ailleurs..."),
        (QT, "E&xit", "Exit", "Échap", "É&chap"),
        (QT, "&Open...", "Open...", "開く...", "開く(&O)..."),
        (QT, "&Open PDF:", "Open PDF:", "PDFを開く：", "PDFを開く(&O)："),
        (QT, "&Open %1", "Open %1", "%1 Открыть", "%1 &Открыть"),
        (QT, "&Cut && Paste", "Cut & Paste", "Couper & coller", "&Couper && coller"),
        (QT, "Cut && Paste", "Cut & Paste", "Couper & coller", "Couper && coller"),
        (QT, "&Cut", "Cut", "Co&uper", "Co&uper"),
        (QT, "開く(&O)", "開く", "Ouvrir", "&Ouvrir"),
        (QT, "R&D", "R&D", "R&D fr", "R&D fr"),
        (QT, "Tea & cake&nbsp;", "Tea & cake&nbsp;", "Thé & co&nbsp;", "Thé & co&nbsp;"),
        (GTK, "Pre_ferences", "Preferences", "Préférences", "Pré_férences"),
        (GTK, "_Edit my__file", "Edit my_file", "Modifier my_file", "Modifi_er my__file"),
        (GTK, "Bad user_id in __init__", "Bad user_id in __init__", "user_id __init__", "user_id __init__"),
        (GTK, "Page_Up", "Page_Up", "Page_Haut", "Page_Haut"),
    ],
)
def test_an_accelerator_leaves_the_text_and_comes_back_on_a_letter(syntax, source, shown, answer, expected):
    assert sent(source, syntax) == [shown]
    assert translated(source, syntax, lambda _: answer) == expected


@pytest.mark.parametrize(
    ("syntax", "source", "expected"),
    [
        (ICU, "Drop {name}", "Drop l’{name}"),
        (ICU, "Don''t drop {name}", "Don''t drop l''{name}"),
        (ICU, "Move '{a}' to {b}", "Move '{a}' to l'{b}"),
        (PROSE, "Drop {name}", "Drop l'{name}"),
        (PROSE, "{n, plural, other {of # in {a}}}", "{n, plural, other {of l’# in l’{a}}}"),
        (JAVA, "Drop {0}", "Drop l''{0}"),
        (JAVA, "Can't drop {0}", "Can’t drop l’{0}"),
    ],
)
def test_an_apostrophe_never_turns_a_placeholder_off(syntax, source, expected):
    assert translated(source, syntax, eliding, "ja") == expected


@pytest.mark.parametrize(
    ("syntax", "source", "answer", "expected"),
    [
        (JAVA, "Open", "L'ouvrir", "L'ouvrir"),
        (ICU, "Open", "a { b", "a ( b"),
        (VUE, "Open", "a | b@c", "a {'|'} b{'@'}c"),
        (LARAVEL, "Open", "a|b", "a¦b"),
        (CHROME, "Open", "5 $", "5 $$"),
        (REST, "See :ref:`it <a>` or ``b``", "見<g1> 文 </g1>と``b``を", "見 :ref:`文 <a>` と\\ ``b``\\ を"),
    ],
)
def test_a_models_signs_stay_text(syntax, source, answer, expected):
    assert translated(source, syntax, lambda _: answer) == expected


def test_laravels_bars_follow_the_language_and_vues_do_not():
    assert translated("One lid|:count lids", LARAVEL, counting("ru"), "ru") == (
        ":count ONE lid|:count FEW lids|:count MANY lids"
    )
    assert translated("{0} None|One lid|:count lids", LARAVEL, str, "ja") == "{0} None|:count lids"
    assert translated("a lid | {n} lids", VUE, str, "ru") == "a lid | {n} lids"
    assert sent("Home | Shop", LARAVEL) == ["Home | Shop"]
    assert translated("person|people", LARAVEL, str, "pl") == "person|people|people"
    assert translated("foot|feet", LARAVEL, careless, "pl") == "sbbg|srrg"


def test_an_entrys_flags_and_references_name_its_syntax():
    content = catalogue(("java-format", "Drop {0}"), ("python-brace-format", "Drop {a}"), ("kde-format", "O&K"))
    content += '\n#: guide.rst:3\nmsgid "Buy |tea|"\nmsgstr ""\n'
    result = polib.pofile(filled("a.pot", content, lambda text: eliding(careless(text))))
    assert [entry.msgstr for entry in result] == ["Qebc l''{0}", "Qebc l'{a}", "&BX", "Ohl l'|tea|"]


def test_xliff_gets_the_syntax_of_its_strings():
    unit = "<trans-unit id='a'><source>{0} No lid|]0,Inf[ Some lids</source></trans-unit>"
    content = f"<xliff version='1.2'><file source-language='en'><body>{unit}</body></file></xliff>"
    assert ">{0} Ab yvq|]0,Inf[ Fbzr yvqf</target>" in filled("a.xlf", content, careless)


PIECES = [
    *("lid", "Lid", "é", "'", "''", "{", "}", "{a}", "{0}", "'{0}'", ":a", ":", "$1", "$A$", "$", "|", " | ", "{0} "),
    *(
        "&",
        "&&",
        "&F",
        "_",
        "__",
        "_F",
        "`",
        ":ref:`a <b>`",
        "|a|",
        "a_",
        "%d",
        "#",
        "<b>",
        "</b>",
        "<x1/>",
        "[b]",
        "3",
    ),
    *("[/b]", "{n, plural, one {# a} other {# b}}", "{0,choice,0#a|1#b}", "{'@'}", " ", " ", " ", "\n", "[1,*]"),
]


@pytest.mark.parametrize("syntax", [PROSE, LARAVEL, CHROME, VUE, ICU, JAVA, REST, QT, GTK])
def test_any_message_survives_an_identity_translation_and_any_answer(syntax):
    chance = random.Random(0)
    for _ in range(300):
        text, answer = ("".join(chance.choices(PIECES, k=chance.randint(1, 8))).strip() for _ in range(2))
        assert translated(text, syntax, str, "de") == text
        assert isinstance(translated(text, syntax, lambda _, answer=answer: answer, "ru"), str)


@pytest.mark.parametrize(
    ("syntax", "source", "target", "pairs"),
    [
        (QT, "E&xit", "終了(&X)", [("Exit", "終了")]),
        (LARAVEL, "Hi :name", ":name, salut", [("Hi {name}", "{name}, salut")]),
        (JAVA, "It''s {0}", "C''est {0}", [("It's {0}", "C'est {0}")]),
        (VUE, "a lid | {n} lids", "un pot | {n} pots", [("a lid", "un pot"), ("{n} lids", "{n} pots")]),
        (REST, "See :ref:`it <a>`", ":ref:`Ça <a>`, vu", [("See <g1>it</g1>", "<g1>Ça</g1>, vu")]),
    ],
)
def test_training_data_is_spelt_as_a_message_is_sent(syntax, source, target, pairs):
    found = messages.pairs([source], [target], Message("", syntax), Direction("en", "fr"))
    spellers = [Speller() for _ in found]
    assert [tuple(map(speller.text, pair)) for speller, pair in zip(spellers, found, strict=True)] == pairs
    assert sent(source, syntax) == [first for first, _ in pairs]


def resources(entities, string="Hi &app;"):
    return f'<!DOCTYPE resources [{entities}]><resources><string name="a">{string}</string></resources>'


def test_androids_own_entities_stay_as_they_are():
    content = resources('<!ENTITY é_1 "Té"><!ENTITY app "&é_1; &amp; co">', "<b>&app;</b> is &é_1;, it is")
    assert filled("a.xml", content, careless) == content.replace(" is", " vf").replace(" it", " vg")


@pytest.mark.parametrize(
    "entities",
    [
        '<!ENTITY app SYSTEM "other.txt">',
        '<!ENTITY % app "a">',
        '<!ENTITY app "a&app;">',
        '<!ENTITY other "a">',
        '<!ENTITY a "aaaaaaaaaa">'
        + "".join(f'<!ENTITY {new} "{f"&{old};" * 10}">' for old, new in [("a", "b"), ("b", "c"), ("c", "app")]),
    ],
)
def test_an_entity_that_is_outside_the_file_or_huge_is_refused(entities):
    with pytest.raises(UserError, match="entity"):
        parse("a.xml", resources(entities))
