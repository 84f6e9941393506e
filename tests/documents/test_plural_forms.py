"""A plural gets each of the target's forms, from a number of that form."""

import random
import re

import polib
import pytest
from babel import Locale

from gemma_keras.documents import plurals
from gemma_keras.documents.messages import Exchange, plural_forms
from gemma_keras.documents.syntax import PROSE
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Problem
from tests.documents.samples import parse
from tests.documents.stand_ins import catalogue, counting, filled
from tests.sync.projects import learnt

ANDROID = """<resources xmlns:xliff="x">
  <plurals name="lids">
    <item quantity="one">A lid for %1$s</item>
    <item quantity="other"><b>%2$d</b> of them for %1$s</item>
  </plurals>
</resources>"""
QT = """<TS language="%s"><context><name>A</name><message numerus="yes"><source>%%n box(es)</source>
<translation%s</translation></message></context></TS>"""


def exchanges(one, other, language):
    direction = Direction("en", language)
    forms = plural_forms({"one": one, "other": other}, PROSE, direction)
    return {name: Exchange(message, direction) for name, message in forms.items()}


def sent(one, other, language):
    return {name: exchange.segments[0].text for name, exchange in exchanges(one, other, language).items()}


@pytest.mark.parametrize("language", ["ru", "pl", "ar", "cs", "sl", "lv", "lt", "cy", "ga", "he", "ro"])
def test_each_category_is_asked_for_with_a_number_of_its_own(language):
    found = exchanges("%d lid", "%d lids", language)
    assert set(found) == {*Locale(language).plural_form.tags, "other"}
    for name, exchange in found.items():
        result = exchange.finished([Checked(counting(language)(exchange.segments[0].text))])
        assert re.fullmatch(f"%d {name.upper()} lids?", result.text)
        assert not result.problems


def test_a_language_with_a_singular_and_a_plural_needs_no_numbers():
    assert sent("One lid", "%d lids", "de") == {"one": "One lid", "other": "%d lids"}
    assert sent("One lid", "%d lids", "ja") == {"other": "%d lids"}
    assert sent("One lid", "%d lids", "fr") == {"one": "%d lid", "many": "%d lids", "other": "%d lids"}


@pytest.mark.parametrize(
    ("one", "other", "shown"),
    [
        ("Last week", "%d weeks ago", "21 weeks ago"),
        ("%d of %d lid", "%d of %d lids", "%d of 21 lid"),
        ("%s has %s lid", "%s has %s lids", "%s has 21 lid"),
        ("{a} sent {{count}} lid to {b}", "{a} sent {{count}} lids to {b}", "{a} sent 21 lid to {b}"),
        ("One match (%2)", "%1 matches (%2)", "21 match (%2)"),
        ("%d lid in 21 days", "%d lids in 21 days", "31 lid in 21 days"),
        ("The lid of %s", "The lids of %s", "The lid of %s"),
    ],
)
def test_the_number_takes_the_place_of_the_count_and_of_no_other_placeholder(one, other, shown):
    assert sent(one, other, "ru")["one"] == shown


@pytest.mark.parametrize(
    ("answer", "expected", "is_guess"),
    [
        ("%s: ١٫٥ a", "%s: %d a", False),
        ("%s: 1,5 a", "%s: %d a", False),
        ("%s: a half", "%s: %d a half", True),
        ("%s: 2 a", "%s: %d a", True),
        ("%s: 1.5 a 1.5", "%s: %d a 1.5", True),
        ("1.5 a: %s", "%s %d a:", True),
    ],
)
def test_a_number_that_does_not_come_back_once_is_a_problem_and_the_placeholder_stays(answer, expected, is_guess):
    result = exchanges("%s has %d lid", "%s has %d lids", "ru")["other"].finished([Checked(answer)])
    assert (result.text, list(result.problems)) == (expected, [Problem.CODES_GUESSED] if is_guess else [])


def test_a_lost_number_is_noted_in_the_file_and_in_its_results():
    document = parse("a.pot", catalogue(("c-format", "%d lid", "%d lids")), ("en", "ru"))
    content, results = document.finished(["21 a", "three b", "5 c"])
    assert Problem.CODES_GUESSED.note in content.decode()
    assert [(each.text, bool(each.problems)) for each in results] == [
        ("%d a", False),
        ("%d three b", True),
        ("%d c", False),
    ]


def test_a_persons_form_from_the_memory_is_written_as_it_is():
    document = parse("a.pot", catalogue(("c-format", "One lid", "%d lids")), ("en", "ru"))
    assert [each.original for each in document.segments] == ["One lid", "%d lids", ""]
    answers = [Checked("Крышка", "memory", is_verbatim=True), Checked("%d крышки", "memory", is_verbatim=True), "5 c"]
    [entry] = polib.pofile(document.filled(answers).decode())
    assert list(entry.msgstr_plural.values()) == ["Крышка", "%d крышки", "%d c"]


def test_android_gets_the_targets_quantities_with_their_markup():
    items = re.findall(r'\n    <item quantity="(\w+)">(.*)</item>', filled("a.xml", ANDROID, counting("ru"), "ru"))
    assert items == [(name, f"<b>%2$d {name.upper()}</b> of them for %1$s") for name in ("one", "few", "many", "other")]
    assert filled("a.xml", ANDROID, str, "de") == ANDROID
    assert filled("a.xml", ANDROID, str, "ja") == re.sub(r'.*"one".*\n', "", ANDROID)


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("hu", ["%n boxes"]),
        ("he", ["%n box", "%n boxes"]),
        ("lv", ["%n ONE box", "%n OTHER boxes", "%n ZERO boxes"]),
        ("uk", ["%n ONE box", "%n FEW boxes", "%n MANY boxes"]),
    ],
)
def test_qt_gets_the_forms_of_its_own_table(language, forms):
    result = filled("a.ts", QT % ("", ' type="unfinished"><numerusform/><numerusform/>'), counting(language), language)
    assert re.findall("<numerusform>(.*?)<", result) == forms


def test_every_form_of_qts_table_has_a_number():
    for language in ["ar", "cs", "cy", "fr", "ga", "gd", "is", "ja", "lt", "lv", "mk", "mt", "pl", "ro", "sl", "xx"]:
        assert all(plurals.of_qt(language).numbers().values())


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        (
            "ru",
            "{n, plural, offset:1 =0 {No one} one {{n}: # guest} other {{n}: # guests}}",
            "{n, plural, offset:1 =0 {No one} one {{n}: # ONE guest} few {{n}: # FEW guests} "
            "many {{n}: # MANY guests} other {{n}: # OTHER guests}}",
        ),
        ("de", "{n, plural, =1{A lid} other{# lids}}", "{n, plural, =1{A lid} other{# lids}}"),
        ("pt-PT", "{n, plural, one{A lid} other{# lids}}", "{n, plural, one{A lid} many{# lids} other{# lids}}"),
        ("hi", "{n, plural, =1{A lid} other{# lids}}", "{n, plural, =1{A lid} one{# lid} other{# lids}}"),
        ("hi", "{n, plural, =0{No} one{A lid} other{# lids}}", "{n, plural, =0{No} one{A lid} other{# lids}}"),
        ("ja", "{n, plural, zero {No} one {A lid} other {# lids}}", "{n, plural, zero {No} other {# lids}}"),
    ],
)
def test_an_icu_plural_gets_the_targets_categories_in_any_document(language, source, expected):
    assert filled("a.txt", source, counting(language), language) == expected


def test_an_ordinal_gets_the_targets_ordinal_categories():
    source = "{n, selectordinal, one {#st lid} two {#nd lid} few {#rd lid} other {#th lid}}"
    document = parse("a.txt", source)
    assert document.sources == ["{n, selectordinal, one {1st lid} other {4th lid}}"]
    assert document.filled(["{n, selectordinal, one {1er} other {4e}}"]) == b"{n, selectordinal, one {#er} other {#e}}"


def test_angulars_placeholder_is_repeated_in_each_new_branch():
    code = '<x id="INTERPOLATION" equiv-text="{{ n }}"/>'
    source = f"{{VAR_PLURAL, plural, =1 {{a lid}} other {{{code} lids}}}}"
    content = f"<xliff><file><body><trans-unit id='1'><source>{source}</source></trans-unit></body></file></xliff>"
    forms = " ".join(f"{name} {{{code} {name.upper()} lids}}" for name in ("few", "many", "other"))
    assert f">{{VAR_PLURAL, plural, =1 {{a lid}} {forms}}}</target>" in filled("a.xlf", content, counting("pl"), "pl")


def random_plural(chance, names, depth=0):
    def branch():
        parts = ["lid", "3", "1.5", "{who}", "<b>it</b>", "it's"]
        parts += [random_plural(chance, names, depth + 1)] if depth < 2 and chance.random() < 0.2 else []
        return " ".join(chance.sample([*chance.sample(parts, 2), *parts[6:], "#"], 3 + len(parts[6:])))

    selectors = [*chance.sample(["=0", "=7"], chance.randint(0, 1)), *names]
    return f"{{n{depth}, plural, " + chance.choice(["", " "]).join(f"{name} {{{branch()}}}" for name in selectors) + "}"


def test_nested_plurals_survive_an_identity_translation_into_the_same_categories():
    chance = random.Random(0)
    for _ in range(40):
        source = random_plural(chance, ["one", "few", "many", "other"])
        assert filled("a.txt", source, str, "uk", "ru") == source
        marked = filled("a.txt", source, lambda text: text.replace("lid", "pot"), "uk", "ru")
        assert marked == source.replace("lid", "pot")


def test_each_form_is_learnt_as_it_is_later_sent(tmp_path):
    pairs = [("21 lid", "21 крышка"), ("3 lids", "3 крышки"), ("5 lids", "5 крышек")]
    forms = [re.sub(r"\d+", "%d", target) for _, target in pairs]
    template = catalogue(("c-format", "One lid", "%d lids"))
    content = parse("a.pot", template, ("en", "ru")).filled([target for _, target in pairs])
    (tmp_path / "a.po").write_bytes(content.replace(b"fuzzy, ", b""))
    assert sorted(learnt(tmp_path / "a.po", "ru")) == pairs

    items = {"en": {"one": "One lid", "other": "%d lids"}, "ru": dict(zip(["one", "few", "many"], forms, strict=True))}
    for language, own in items.items():
        markup = "".join(f'<item quantity="{name}">{text}</item>' for name, text in own.items())
        (tmp_path / f"strings.{language}.xml").write_text(
            f'<resources><plurals name="a">{markup}</plurals></resources>'
        )
    assert learnt(f"{tmp_path}/strings.en.xml,{tmp_path}/strings.ru.xml", "ru") == pairs

    markup = "".join(f"<numerusform>{form.replace('%d', '%n')}</numerusform>" for form in forms)
    (tmp_path / "a.ts").write_text((QT % ("ru", f">{markup}")).replace("box(es)", "lid(s)"))
    assert learnt(tmp_path / "a.ts", "ru") == pairs


def test_an_icu_plural_in_html_keeps_its_braces():
    source = "<p>{n, plural, =0 {<b>No</b> lid} one {# lid} other {{{ who }} has #}}</p>"
    assert filled("a.html", source, lambda text: text.replace("lid", "pot"), "de") == source.replace("lid", "pot")
