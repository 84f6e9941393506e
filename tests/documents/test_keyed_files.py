"""YAML, .properties, Apple's files, .resx, PHP and JSON, through `translate`."""

import json
import plistlib
import re

import pytest
import yaml

from gemma_keras import documents
from gemma_keras.errors import UserError
from gemma_keras.text import codes
from tests.documents import hard_texts
from tests.documents.hard_texts import FILES, strings_in
from tests.documents.samples import catalogue, parse, read_catalogue, texts_of, translate, unescaped
from tests.documents.stand_ins import careless, filled


def marked(name, content, target="fr"):
    document = parse(name, content, ("en", target))
    return document.filled([f"Mt {source}" for source in document.sources]).decode()


SAVED_AS = {
    "utf-8": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 1).encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", sorted(FILES.keys() - {"en.xcstrings"}))
def test_an_identity_translation_gives_the_same_bytes(name, saved):
    content = SAVED_AS[saved](FILES[name])
    document = parse(name, content)
    assert document.sources == parse(name, FILES[name]).sources
    assert len(document.sources) == 8
    assert document.filled(document.sources) == content


def read_strings(content):
    values = re.findall(r'= ?"((?:[^"\\]|\\.)*)";', content.decode())
    return list(map(unescaped, values))


# Java and PHP read theirs in the peer tests.
READERS = {
    "en.yml": lambda content: strings_in(yaml.safe_load(content)),
    "en.stringsdict": lambda content: strings_in(plistlib.loads(content)),
    "en.strings": read_strings,
    "en.resx": texts_of("value"),
    "en.xcstrings": read_catalogue,
}


@pytest.mark.parametrize("name", READERS)
def test_any_text_survives_in_any_spelling_of_a_value(name):
    for texts, content in hard_texts.filled(name, 150):
        assert READERS[name](content) == texts


def test_yaml_keeps_its_quoting_where_the_new_text_allows_it():
    content = "en: # root\n  a: &x %s # note\n  b: %s\n  c: >\n    %s\n\n  d: *x\n  e: [%s, yes, 2, :day]\n"
    words = {"One": "Un été", "Two": "L'an", "Three four": "Trois\nquatre", "Five": "no"}
    assert translate("en.yml", content % ("One", "'Two'", "Three\n    four", "Five"), words, ("en", "pt-BR")) == (
        content.replace("en:", "pt-BR:") % ("Un été", "'L''an'", "Trois\n\n    quatre", '"no"')
    )


def test_a_root_key_is_a_language_only_where_it_surely_is_one():
    assert marked("messages.en.yaml", "nav:\n  ok: Yes\n") == "nav:\n  ok: Mt Yes\n"
    assert marked("a.yml", '"en-GB":\n  a: One\n', "no") == '"no":\n  a: Mt One\n'
    with pytest.raises(UserError, match="--source_lang=de"):
        parse("de.yml", "de:\n  a: Eins\n")


@pytest.mark.parametrize(
    ("target", "cardinals", "ordinals"),
    [
        ("ar", "zero one two few many other", "other"),
        ("ja", "zero other", "other"),
        ("fr", "zero one many other", "one other"),
    ],
)
def test_i18next_gets_the_keys_of_the_targets_plural_forms(target, cardinals, ordinals):
    source = {
        "n_zero": "No cups",
        "n_other": "{{count}} cups",
        "step_one": "Boil",
        "step_two": "Pour",
        "step_other": "Wait",
    }
    source |= {
        f"r_ordinal_{name}": f"{{{{count}}}}{end} cup" for name, end in [("one", "st"), ("two", "nd"), ("few", "rd")]
    }
    source |= {"r_ordinal_other": "{{count}}th cup", "n_one": "{{count}} cup"}
    for indent in (None, 2):
        assert set(json.loads(marked("en.json", json.dumps(source, indent=indent), target))) == {
            *(f"n_{name}" for name in cardinals.split()),
            *(f"r_ordinal_{name}" for name in ordinals.split()),
            *("step_one", "step_two", "step_other"),
        }


@pytest.mark.parametrize(
    "content",
    ['{"n": {"other": "{count} B", "one": "A", "few": "C"}}', '{"n":{"few":"C","one":"A","other":"{count} B"}}'],
)
def test_forms_go_from_any_place_in_their_group(content):
    document = parse("ru.json", content, ("ru", "ja"))
    assert json.loads(document.filled(document.sources)) == {"n": {"other": "{count} B"}}


def test_rails_keeps_one_and_a_new_form_has_no_anchor():
    content = 'en:\n  n:\n    one: A cup\n    other: &o "%{count} cups"\n  m: *o\n'
    assert list(yaml.safe_load(marked("en.yml", content, "ja"))["ja"]["n"]) == ["one", "other"]
    assert list(yaml.safe_load(marked("en.yml", content, "pl"))["pl"]["n"]) == ["one", "few", "many", "other"]


NOT_PROSE = {
    "a": [
        "/img/a.png",
        "../b",
        "docs/start.html",
        "logo.svg",
        "mailto:a@b.org",
        "a@b.org",
        "#fa0",
        "rgb(0, 0, 0)",
        "12px",
    ],
    "b": ["item_opened", "openMenu", "com.example.app", "3f2b8c1e-aaaa-4bcd-8123-abcdefabcdef", ":year", "^[a-z]+$"],
    "c": ["%Y-%m-%dT%H:%M", "MMM d, yyyy", "DD/MM/YYYY", "h:mm a", "en_US", "ltr", "image/png"],
    "pricing_url": "/pricing",
    "icon": "arrow-left",
    "locale": "en",
    "date": {"order": ["year", "month"]},
}
PROSE = [
    "and/or",
    "/month",
    "N/A",
    "Yes/No",
    "e.g.",
    "OK",
    "May",
    "a",
    "as",
    "Loading...",
    "Save.",
    "sign-in",
    "Add",
    "See a.png",
    "Tel:",
    "/mo.",
    "/user/month",
]


def test_strings_that_are_not_prose_stay_and_are_counted():
    document = parse("en.json", json.dumps(NOT_PROSE | {"prose": PROSE}))
    assert document.sources == PROSE
    assert document.left["paths, colours, ids and patterns"] > 20


def test_a_length_of_time_is_no_date_pattern():
    texts = ["24h", "1h 30m", "%dd", "{0}h {1}m"]
    assert parse("en.json", json.dumps({"time": [*texts, "h a"]})).sources == texts


def test_androids_strings_that_are_not_prose_stay_and_are_counted():
    texts = {"a": "pref_dark_mode", "b": "MMM d, yyyy", "c": "#ff00aa", "time": "<b>%d</b>h <b>%d</b>m", "e": "Open"}
    content = "".join(f'<string name="{name}">{text}</string>' for name, text in texts.items())
    document = parse("strings.xml", f"<resources>{content}</resources>")
    assert document.sources == ["<g1>%d</g1>h <g2>%d</g2>m", "Open"]
    assert document.left == {"paths, colours, ids and patterns": 3}


def test_a_description_is_a_note_only_among_messages_with_notes():
    notice = {"message": "Failed", "description": "Try later"}
    assert parse("en.json", json.dumps({"a": notice, "b": "Yes", "c": "No"})).sources == [*notice.values(), "Yes", "No"]
    assert parse("en.json", json.dumps({"a": notice, "b": "Yes"})).sources == ["Failed", "Yes"]


@pytest.mark.parametrize(
    "content",
    [
        '{"a_one": "A cup" /* 1 */, // 2\n "a_other": "{{count}} cups"}',
        '{"a_other": "{{count}} cups" /* 1 */, // 2\n "a_one": "A cup"}',
    ],
)
def test_a_plural_form_goes_with_its_comma_and_leaves_its_comments(content):
    output = marked("en.jsonc", content, "ja")
    assert json.loads(output.replace("/* 1 */", "").replace("// 2\n", "")) == {"a_other": "Mt {{count}} cups"}
    assert output.count("/") == content.count("/")


@pytest.mark.parametrize("named", ["EN ", "English"])
def test_a_catalogues_source_language_may_be_spelt_unlike_its_labels(named):
    strings = {"Key": {"localizations": {"en": {"stringUnit": {"value": "Text"}}}}}
    assert parse("a.xcstrings", json.dumps({"sourceLanguage": named, "strings": strings})).sources == ["Text"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("package.json", '{"description": "Times your tea"}'),
        ("ext.json", '{"manifest_version": 3, "name": "Tea timer", "description": "Times your tea"}'),
        (".github/workflows/a.yml", "name: Run the tests\n"),
        ("ci.yml", "name: Tests\njobs:\n  a:\n    name: Run the tests\n    runs-on: Linux\n"),
        ("docs/en/mkdocs.yml", "site_name: Tea at home\n"),
        ("docker-compose.yml", "services: {}\n"),
        ("database.yml", "development:\n  adapter: mysql2\n  host: localhost\n  pool: 5\n"),
        ("application-dev.properties", "app.name=Tea shop\n"),
        ("db.properties", "db.url=jdbc:h2:mem:a\ndb.user=sa\ndb.pool=5\n"),
        ("config/app.php", "<?php return ['name' => env('NAME', 'Shop'), 'debug' => false, 'cipher' => 'aes'];"),
    ],
)
def test_settings_are_refused_unless_their_format_is_named(name, content):
    with pytest.raises(documents.MismatchError, match="holds settings"):
        parse(name, content)
    parse(name, content, form=documents.format_of(name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("words.json", '{"a": "cat", "b": "dog"}'),
        ("en/composer.json", '{"a": "cat", "b": "dog"}'),
        ("locales/en/firebase.json", '{"a": "cat", "b": "dog", "c": 1}'),
    ],
)
def test_messages_that_resemble_settings_are_translated(name, content):
    assert parse(name, content).sources == ["cat", "dog"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("en.yml", "a: b\nc: d: e\n", "en.yml:2: this is not valid YAML"),
        ("en.yml", "a: b\nc: *d\n", "en.yml:2: no anchor &d"),
        ("en.yml", "a: b\n---\nc: d\n", "several YAML documents"),
        ("en.yml", "en:\n  a: b\nfr:\n  a: c\n", "several languages: en, fr"),
        ("en.yml", "Just words\n", "holds no keys"),
        ("en.yml", "[" * 150 + "]" * 150, "nesting"),
        ("en.properties", "a=b\nc=C:\\users\n", r"en.properties:2: a \\u is not"),
        ("en.properties", "a=\\ud83d\n", "half of a character"),
        ("en.strings", '"a" = "b";\n"c" = "d"\n"e" = "f";', "en.strings:2: .*missing semicolon"),
        ("en.strings", "bplist00", "compiled"),
        ("en.stringsdict", "<plist><dict>\n<key>a</key></dict></plist>", "lacks a <key> or a value"),
        ("en.resx", "<resources/>", "<root> belongs"),
        ("en.xcstrings", '{"strings": []}', "no string catalogue"),
        ("en.xcstrings", '{"sourceLanguage": "en.", "strings": {}}', "which is no language"),
        ("en.php", "<?php echo 'Hello';", "is a program"),
        ("en.php", "<?php return ['a' => 'b'] + more();", "is a program"),
        ("en.php", "<?php return [\n'a' => 'b'\n'c' => 'd'];", "en.php:2: this is not valid PHP"),
        ("en.jsonc", '{\n/* a\nb */ "a": , }', "en.jsonc:3: this is not valid JSON"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(name, content, message):
    with pytest.raises(UserError, match=message):
        parse(name, content)


def test_php_leaves_and_counts_its_expressions():
    content = """<?php return ['a' => 'One ' . f('x, y'), 'b' => "Hi $name",
        'c' => <<<E\nIt's ]\nE, A::B => 'Two', 'd' => 3];"""
    assert translate("en.php", content, {"Two": "Deux"}) == content.replace("Two", "Deux")
    assert parse("en.php", content).left == {"PHP expressions": 3}


@pytest.mark.parametrize(
    ("encoding", "heading", "value"),
    [
        ("ascii", "", "\\u00e9\\u0416\\ud83d\\ude00"),
        ("latin-1", "# ©\n", "é\\u0416\\ud83d\\ude00"),
        ("utf-8", "# …\n", "éЖ😀"),
    ],
)
def test_properties_keep_their_encoding(encoding, heading, value):
    assert translate(
        "a.properties", f"{heading}a=One".encode(encoding), {"One": "éЖ😀"}
    ) == f"{heading}a={value}".encode(encoding)


def test_a_stray_sign_in_a_format_string_is_doubled():
    assert translate("a.strings", 'a = "%d off"; b = "Half";', {"%d off": "%d à 5 %", "Half": "50 %"}) == (
        'a = "%d à 5 %%"; b = "50 %";'
    )
    content = '<root><data name="a"><value>%s</value></data></root>'
    assert translate("a.resx", content % "Hi {0}", {"Hi {0}": "{0} :-}"}) == content % "{0} :-}}"


def test_resx_leaves_what_the_program_reads():
    entries = [
        'name="a.Text"',
        'name="a.ImageKey"',
        'name="&gt;&gt;a.Parent"',
        'name="b" type="Font"',
        'name="c" mimetype="m"',
    ]
    content = "".join(f"<data {each}><value>Word {number}</value></data>" for number, each in enumerate(entries))
    content += (
        '<data name="d"><value>Acme</value><comment>{Locked}</comment></data><resheader><value>No</value></resheader>'
    )
    assert parse("a.resx", f"<root>{content}</root>").sources == ["Word 0"]


def test_outside_a_form_any_resx_name_may_hold_prose():
    names = ["User.Name", "Search.Filter", "Close.AutomationProperties.Name"]
    content = "".join(f'<data name="{name}"><value>Word</value></data>' for name in names)
    assert [segment.context for segment in parse("a.resw", f"<root>{content}</root>").segments] == names


def test_a_plural_that_shows_nothing_for_zero_gets_its_forms():
    content = json.dumps({"n": {"zero": "", "one": "A cup", "other": "%d cups"}})
    forms = json.loads(marked("en.json", content, "pl"))["n"]
    assert forms == {"zero": "", "one": "Mt A cup"} | dict.fromkeys(["few", "many", "other"], "Mt %d cups")


def test_apples_variables_are_codes_that_keep_their_order_unless_they_are_numbered():
    assert filled("a.strings", 'a = "%2$#@cups@ on %1$#@trays@";', careless) == 'a = "%2$#@cups@ ba %1$#@trays@";'
    assert not codes.are_kept("%#@cups@ on %#@trays@", "%#@trays@ %#@cups@")
    assert codes.are_kept("%#@cups@ on %#@trays@", "%2$#@trays@ %1$#@cups@")


def test_javas_choice_is_no_plural_of_vues():
    content = "a={0,choice,0#no lid|1#a lid|1<{0} lids}\nb=lid | lids\nc=Mail us"
    assert filled("a.properties", content, lambda text: text.replace("us", "a@b | c")).endswith("c=Mail a@b | c")


def unit(text, state="translated"):
    return {"stringUnit": {"state": state, "value": text}}


def test_a_string_catalogue_gains_only_what_its_language_lacks():
    def plural(**forms):
        return {"variations": {"plural": forms}}

    cups = {"argNum": 1, "formatSpecifier": "lld"}
    source = unit("Fill %#@n@") | {"substitutions": {"n": cups | plural(one=unit("%arg cup"), other=unit("%arg cups"))}}
    strings = {
        "%lld cats": {"localizations": {"zh-Hans": plural(other=unit("%lld 猫"))}},
        "Old": {"extractionState": "stale"},
        "Open": {"localizations": {"zh-Hans": unit("开", "needs_review")}},
        "fill": {"localizations": {"en": source}},
        "menu.open": {},
    }
    content = json.dumps({"sourceLanguage": "en", "strings": strings}, ensure_ascii=False)
    document = parse("a.xcstrings", content, ("en", "zh-CN"))
    assert document.left == {"stale strings": 1, "translations that need review": 1, "keys with no text": 1}
    strings["fill"]["localizations"]["zh-Hans"] = unit("Mt Fill %#@n@", "needs_review") | {
        "substitutions": {"n": cups | plural(other=unit("Mt %arg cups", "needs_review"))}
    }
    assert json.loads(marked("a.xcstrings", content, "zh-CN"))["strings"] == strings


def test_a_string_catalogue_keeps_every_line_that_it_had():
    content = catalogue(["One", "Two"])
    lines = iter(marked("a.xcstrings", content).replace(",", "").split("\n"))
    assert all(line in lines for line in content.replace(",", "").split("\n"))
