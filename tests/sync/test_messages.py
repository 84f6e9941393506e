"""`sync` keeps plurals, accelerators and entities as `translate` fills them."""

import re

import polib
import pytest

from gemma_keras.errors import UserError
from gemma_keras.text.segment import Checked
from tests.documents.stand_ins import careless, catalogue, counting
from tests.sync.projects import learnt

PLURAL = """<resources>
  <plurals name="lids">
    <item quantity="one">The last lid</item>
    <item quantity="other"><b>%d</b> lids</item>
  </plurals>
</resources>
"""


def answering(project, model):
    project.answer = lambda segment: Checked(model(segment.text), segment=segment)


def items(project):
    return dict(re.findall(r'quantity="(\w+)">(.*)</item>', project.read("ru.xml")))


def test_android_gets_the_missing_quantities_and_a_persons_stay(project):
    answering(project, counting("ru"))
    project.write("en.xml", PLURAL)
    project.write("ru.xml", re.sub(r'.*"one".*\n', "", PLURAL).replace("lids</item>", "крышки</item>"))
    project.sync_twice("en.xml", languages="ru")
    made = {name: f"<b>%d {name.upper()}</b> lids" for name in ("one", "few", "many")}
    assert items(project) == made | {"other": "<b>%d</b> крышки"}
    project.job("en.xml", "{lang}.xml", "ru").check()

    project.edit("ru.xml", "%d MANY</b> lids", "%d</b> крышек")
    project.sync_twice("en.xml", languages="ru")
    assert not project.asked
    assert learnt("en.xml,ru.xml", "ru") == [
        ("<g1>5</g1> lids", "<g1>5</g1> крышек"),
        ("<g1>1.5</g1> lids", "<g1>1.5</g1> крышки"),
    ]

    project.edit("en.xml", "</b> lids", "</b> pots")
    project.sync_twice("en.xml", languages="ru")
    assert items(project)["many"] == "<b>%d MANY</b> pots"
    assert {target for _, target in project.kept()} == {"<g1>%d</g1> крышек", "<g1>%d</g1> крышки"}


def test_androids_date_pattern_is_copied_and_a_persons_stays_but_is_not_learnt(project):
    project.write(
        "values/strings.xml", '<resources><string name="a">MMM d</string><string name="b">Hi</string></resources>'
    )
    project.sync_twice("values/strings.xml", "values-{lang}/strings.xml")
    assert project.asked == ["Hi"]
    project.edit("values-fr/strings.xml", ">MMM d<", ">d MMM<")
    project.edit("values-fr/strings.xml", "Mt Hi", "Salut")
    project.sync_twice("values/strings.xml", "values-{lang}/strings.xml")
    assert ">d MMM<" in project.read("values-fr/strings.xml")
    assert learnt(project.path) == [("Hi", "Salut")]


def test_a_persons_form_that_the_language_does_not_need_stays(project):
    project.write("en.xml", PLURAL)
    project.write("ja.xml", PLURAL.replace("The last lid", "最後"))
    project.sync_twice("en.xml", languages="ja")
    assert "最後" in project.read("ja.xml")


def test_a_translation_declares_the_entities_that_its_new_strings_use(project):
    project.write(
        "en.xml", '<!DOCTYPE resources [<!ENTITY app "Tea">]><resources><string name="a">Hi &app;</string></resources>'
    )
    project.write("fr.xml", '<?xml version="1.0"?>\n<resources>\n</resources>')
    project.sync_twice("en.xml")
    assert re.search(r'(?s)<!ENTITY app "Tea">.*>Mt Hi &app;<', project.read("fr.xml"))


def test_a_catalogue_gets_its_forms_and_its_keys_and_passes_the_check(project):
    answering(project, lambda text: counting("ru")(careless(text)))
    project.write("a.pot", catalogue("Save _As", ("c-format", "One lid", "%d lids")))
    project.sync_twice("a.pot", "{lang}.po", "ru")
    label, plural = polib.pofile(project.read("ru.po"))
    assert label.msgstr == "_Fnir Nf"
    assert list(plural.msgstr_plural.values()) == ["%d ONE yvq", "%d FEW yvqf", "%d MANY yvqf"]
    project.job("a.pot", "{lang}.po", "ru").check()

    project.edit("ru.po", "%d MANY", "MANY")
    with pytest.raises(UserError):
        project.job("a.pot", "{lang}.po", "ru").check()


def test_qt_keeps_a_persons_form_beyond_those_that_it_counts(project):
    source = '<TS><context><name>A</name><message numerus="yes"><source>%%n lid(s)</source>%s</message></context></TS>'
    forms = "<translation><numerusform>%n a</numerusform><numerusform>%n b</numerusform></translation>"
    project.write("en.ts", source % "")
    project.write("hu.ts", source % forms)
    project.sync_twice("en.ts", languages="hu,pl")
    assert project.read("hu.ts") == source % forms
    assert re.findall("<numerusform>(.*?)<", project.read("pl.ts")) == ["Mt %n lid", "Mt %n lids", "Mt %n lids"]


ICU = "{n, plural, one {<b>#</b> lid} other {<b>#</b> lids}}"
XLIFF = "<xliff><file><body><trans-unit id='a'><source>%s</source></trans-unit></body></file></xliff>"


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".txt", f"Hello\n{ICU}\n"),
        (".html", f"<p>Hello</p><p>{ICU}</p>"),
        (".xml", f'<resources><string name="a">{ICU}</string></resources>'),
        (".xlf", XLIFF % ICU.replace("<b>", "<g id='1'>").replace("</b>", "</g>")),
    ],
)
def test_an_icu_plural_with_markup_gets_its_branches_and_passes_the_check(project, suffix, content):
    answering(project, counting("pl"))
    project.write(f"en{suffix}", content)
    project.sync_twice(f"en{suffix}", languages="pl")
    assert re.search(r"few \{<[bg][^>]*># FEW</[bg]> lids\}", project.read(f"pl{suffix}"))
    project.job(f"en{suffix}", "{lang}" + suffix, "pl").check()
