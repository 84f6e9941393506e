"""YAML, .properties, Apple's files, .resx, PHP, and JSON with comments."""

import json
import plistlib
import random
import re

import pytest
import yaml

from gemma_keras.documents.keyed import prose
from gemma_keras.errors import UserError
from tests.sync.projects import learnt

SEEDS = 20
RAILS = """en:
  title: Notes
  files:
    one: "%{count} file"
    other: "%{count} files"
  help:
    intro: |
      Write.
      Then save.
  days: [~, Monday]
  order:
  - :day
"""


def test_a_new_rails_file_has_its_language_and_its_plural_forms(project):
    project.write("en.yml", RAILS)
    project.sync_twice("en.yml", languages="ru,no")
    assert yaml.safe_load(project.read("ru.yml")) == {
        "ru": {
            "title": "Mt Notes",
            "files": {"one": "Mt %{count} file"} | dict.fromkeys(["few", "many", "other"], "Mt %{count} files"),
            "help": {"intro": "Mt Write.\nThen save.\n"},
            "days": [None, "Mt Monday"],
            "order": [":day"],
        }
    }
    assert list(yaml.safe_load(project.read("no.yml"))) == ["no"]
    assert ":day" not in project.asked


def test_a_yaml_file_keeps_its_indentation_its_comments_and_a_persons_forms(project):
    project.write("en.yml", RAILS)
    project.write(
        "ru.yml",
        "---\nru:\n    # Старое\n    gone: Старое\n    title: # пусто\n"
        "    files:\n        one: '%{count} файл' # один\n"
        "        few: '%{count} файла'\n        other: '%{count} файла'\n    days: [~, Понедельник]\n",
    )
    project.sync_twice("en.yml", languages="ru")
    assert project.read("ru.yml") == (
        "---\nru:\n    # Старое\n    title: Mt Notes # пусто\n    files:\n        one: '%{count} файл' # один\n"
        "        few: '%{count} файла'\n        many: \"Mt %{count} files\"\n        other: '%{count} файла'\n"
        "    help:\n      intro: |\n        Mt Write.\n        Then save.\n    days: [~, Понедельник]\n"
        "    order:\n    - :day\n"
    )
    assert project.kept() == [([], "Старое")]
    assert ("%{count} files", "Mt %{count} files") not in learnt("en.yml,ru.yml", "ru")


def test_a_renamed_plural_gets_each_of_its_forms_back(project):
    forms = {"one": "{{count}} файл", "few": "{{count}} файла", "many": "{{count}} файлов", "other": "{{count}} ф."}
    project.write("en.json", {"a_one": "{{count}} file", "a_other": "{{count}} files"})
    project.write("ru.json", {f"a_{category}": text for category, text in forms.items()})
    project.sync(languages="ru")
    project.edit("en.json", '"a_', '"b_')
    project.sync_twice(languages="ru")
    assert not project.asked
    assert project.json("ru.json") == {f"b_{category}": text for category, text in forms.items()}


@pytest.mark.parametrize(
    ("suffix", "source", "target"),
    [
        ("yml", 'en:\n  a: "%{count} files"\n', 'ru:\n  a:\n    one: "%{count} файл"\n    other: "%{count} ф."\n'),
        ("yml", 'en:\n  a:\n    one: A file\n    other: "%{count} files"\n', 'ru:\n  a: "Файлов: %{count}"\n'),
        ("yml", "en:\n  a: &a\n    x: One\n  b: *a\n", "ru:\n  a:\n    x: Один\n  b:\n    x: Раз\n"),
        ("yml", "en:\n  a: &a\n    x: One\n  b:\n    <<: *a\n", "ru:\n  a:\n    x: Один\n  b:\n    x: Раз\n"),
        ("yml", "en:\n  a: One\n  b: One\n", "ru:\n  a: &a Один\n  b: *a\n"),
        (
            "json",
            '{"a": "{{count}} files"}',
            '{"a": "Файлы {{count}}", "a_few": "{{count}} файла", "a_other": "{{count}}!"}',
        ),
        (
            "yml",
            "en:\n  number:\n    a: One\n",
            "ru:\n  number:\n    a: Раз\n    precision: 2\n  date:\n    a: [~, май]\n",
        ),
        ("yml", "en:\n  a: 'No'\n", "ru:\n  a: No\n"),
        ("php", "<?php return ['a' => 'One'];", "<?php return ['a' => 'Од' . 'ин'];"),
        ("resx", '<root><data name="a.Size" type="S"><value>1</value></data></root>', "<root>\n</root>"),
    ],
)
def test_what_a_person_has_arranged_for_their_language_stays(project, suffix, source, target):
    project.write(f"en.{suffix}", source)
    project.write(f"ru.{suffix}", target)
    project.sync_twice(f"en.{suffix}", languages="ru")
    assert project.read(f"ru.{suffix}") == target
    project.job(f"en.{suffix}", f"ru.{suffix}", "ru").check()


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("en:\n  b: Two\n", "fr:\n  a: &a Un\n  b: *a\n", "left as they are"),
        ("a:\n  - One\n  - Two\n", "a: [Un]\n", "left as they are"),
        ("en:\n  a: One\n", "de:\n  a: Eins\n", "has de as its root key"),
    ],
)
def test_a_yaml_file_that_cannot_take_its_sources_keys_is_left_alone(project, source, target, message):
    project.write("en.yml", source)
    project.write("fr.yml", target)
    with pytest.raises(UserError, match=message):
        project.sync("en.yml")
    assert project.read("fr.yml") == target


def test_a_list_of_ids_and_translations_is_kept_by_its_ids(project):
    project.write("en.yaml", "- id: home\n  translation: Home\n- id: more\n  translation: More\n")
    project.write("fr.yaml", "- id: more\n  translation: Plus\n")
    project.sync_twice("en.yaml")
    assert project.read("fr.yaml") == "- id: home\n  translation: Mt Home\n- id: more\n  translation: Plus\n"


def test_a_person_may_turn_the_machines_string_into_a_plural_and_the_source_may_turn_it_back(project):
    project.write("en.yml", 'a: "%{count} files"\nb:\n  one: A cat\n  other: "%{count} cats"\n')
    project.sync("en.yml", languages="de")
    project.edit("de.yml", ' "Mt %{count} files"', "\n  one: Datei\n  other: Dateien")
    project.write("en.yml", 'a: "%{count} files"\nb: Cats\n')
    project.sync_twice("en.yml", languages="de")
    assert project.read("de.yml") == "a:\n  one: Datei\n  other: Dateien\nb: Mt Cats\n"


def test_a_path_that_the_machine_once_translated_is_mended_and_a_persons_stays(project, monkeypatch):
    project.write("en.json", {"a": "img/a.png", "b": "img/b.png"})
    with monkeypatch.context() as patch:
        patch.setattr(prose, "is_prose", lambda *_: True)
        project.sync()
    project.edit("fr.json", "Mt img/b", "fr/b")
    project.sync_twice()
    assert project.json("fr.json") == {"a": "img/a.png", "b": "fr/b.png"}


@pytest.mark.parametrize(
    ("suffix", "source", "empties"),
    [
        ("yml", "en:\n  a:\n    b: One\n", ["fr:", "fr: {}\n", "---\nfr:\n  a: {}\n", "# x\n", "{}", "---\n"]),
        ("yml", "a: One\nb: Two\n", ["# x", "{}\n", "a:\nb: ~\n"]),
        ("properties", "a=One\nb=Two\n", ["# x", "# x\n", "a\nb=\n"]),
        ("strings", '"a" = "One";\n', ["// x", "/* x */\n"]),
        ("php", "<?php return [\n  'a' => 'One',\n];", ["<?php return [];", "<?php return array('a' => null);"]),
        (
            "resx",
            '<root><data name="a"><value>One</value></data></root>',
            ["<root/>", '<root><data name="a"><value/></data></root>'],
        ),
        ("stringsdict", "<plist><dict><key>a</key><string>One</string></dict></plist>", ["<plist><dict/></plist>"]),
    ],
)
def test_a_file_with_no_texts_yet_is_filled(project, suffix, source, empties):
    for empty in empties:
        project.restore({f"en.{suffix}": source, f"fr.{suffix}": empty})
        project.sync_twice(f"en.{suffix}")
        assert "Mt One" in project.read(f"fr.{suffix}"), empty
        project.job(f"en.{suffix}", f"fr.{suffix}").check()


def test_a_key_of_rails_goes_once_its_source_is_known_to_be_gone(project):
    project.write("en.yml", "en:\n  errors:\n    a: One\n    b: Two\n")
    project.write("fr.yml", "fr:\n  errors:\n    a: Un\n    blank: vide\n")
    project.sync("en.yml")
    project.edit("en.yml", "    a: One\n", "")
    project.sync_twice("en.yml")
    assert yaml.safe_load(project.read("fr.yml")) == {"fr": {"errors": {"b": "Mt Two", "blank": "vide"}}}


def test_commas_in_comments_and_after_the_last_item_are_no_separators(project):
    project.write("en.jsonc", '{\n  "a": "One", // first, of all\n  "b": "Two",\n  "c": "Three",\n}')
    project.write("fr.jsonc", '{\n  /* x, y */\n  "old": "Vieux", // parti, hélas\n  "a": "Un" // un, deux\n}')
    project.sync_twice("en.jsonc")
    assert project.read("fr.jsonc") == (
        '{\n  /* x, y */\n  // parti, hélas\n  "a": "Un", // un, deux\n  "b": "Mt Two",\n  "c": "Mt Three"\n}'
    )


def test_properties_stay_in_latin_1(project):
    project.write("en.properties", "a=One\nb=Two €\nlogo=img/logo.png\n")
    project.write("fr.properties", "# Licence\n\na = Déjà".encode("latin-1"))
    project.sync_twice("en.properties")
    assert project.files()[project.path.joinpath("fr.properties").relative_to(project.path)] == (
        "# Licence\n\na = Déjà\nb=Mt Two \\u20ac\nlogo=img/logo.png".encode("latin-1")
    )


def test_a_stringsdict_keeps_a_persons_own_variable(project):
    def plural(variable, **forms):
        rule = {"NSStringFormatSpecTypeKey": "NSStringPluralRuleType", "NSStringFormatValueTypeKey": "d"}
        return {"NSStringLocalizedFormatKey": f"%#@{variable}@", variable: rule | forms}

    own = plural("p", one="%d plik", few="%d pliki", many="%d plików", other="%d pliku")
    project.write("en.stringsdict", plistlib.dumps(dict.fromkeys("ab", plural("n", one="%d cat", other="%d cats"))))
    project.write("pl.stringsdict", plistlib.dumps({"a": own}))
    project.sync_twice("en.stringsdict", languages="pl")
    found = plistlib.loads(project.read("pl.stringsdict").encode())
    assert own.items() <= found["a"].items()
    assert found["b"] == plural("n", one="Mt %d cat", **dict.fromkeys(["few", "many", "other"], "Mt %d cats"))


def as_yaml(tree, rng, depth=0):
    step = " " * rng.choice([2, 4])
    lines = []
    for key, value in tree.items():
        lines += rng.choice([[], [], [""], [f"# {key}, noted"]])
        if isinstance(value, dict):
            lines += [f"{key}:", *(line and step + line for line in as_yaml(value, rng, depth + 1))]
        else:
            lines += rng.choice([[f"{key}: {value}"], [f"{key}: '{value}' # x"], [f"{key}: >-", step + value]])
    return lines if depth else "\n".join(lines) + rng.choice(["", "\n"])


def in_brackets(opening, arrow, closing, comment):
    def write(tree, rng):
        items = [
            f'"{key}"{arrow}' + (write(value, rng) if isinstance(value, dict) else f'"{value}"')
            for key, value in tree.items()
        ]
        gaps = ["", " ", "\n  ", f" {comment} x, y\n", " /* x, y */ "]
        inside = ",".join(rng.choice(gaps) + item + rng.choice(["", "", *gaps]) for item in items)
        return opening + inside + rng.choice(["", "," if items else ""]) + rng.choice(gaps) + closing

    return write


def in_lines(entry, *gaps):
    return lambda tree, rng: "".join(rng.choice(gaps) + entry.format(*each) for each in tree.items()).lstrip()


def as_json(text):
    return json.loads(re.sub(r",\s*}", "}", re.sub(r"(//|#).*|/\*.*?\*/", "", text)))


def pairs_in(pattern):
    return lambda text: dict(re.findall(pattern, re.sub(r"(//|#).*|/\*.*?\*/", "", text)))


WRITTEN_AND_READ = {
    "yml": (as_yaml, lambda text: yaml.safe_load(text) or {}),
    "jsonc": (in_brackets("{", ": ", "}", "//"), as_json),
    "php": (
        lambda tree, rng: f"<?php return {in_brackets('[', ' => ', ']', '#')(tree, rng)};",
        lambda text: as_json(text[13:-1].replace(" =>", ":").translate(str.maketrans("[]", "{}"))),
    ),
    "properties": (in_lines("{}={}", "\n", "\n\n", "\n# x\n"), pairs_in(r"(?m)^(\w+)=(.*)")),
    "strings": (in_lines('"{}" = "{}";', " ", "\n", " // x\n", "\n/* x */\n"), pairs_in(r'"(\w+)" = "(.*?)";')),
}


def random_tree(rng, word, depth):
    keys = rng.sample("abcdef", rng.randint(1, 4))
    return {
        key: random_tree(rng, word, depth - 1) if depth and key in "ab" else f"{word} {rng.random()}" for key in keys
    }


def updated(source, target):
    return {
        key: updated(value, target.get(key, {})) if isinstance(value, dict) else target.get(key, f"Mt {value}")
        for key, value in source.items()
    }


@pytest.mark.parametrize("suffix", WRITTEN_AND_READ)
def test_any_layout_takes_its_sources_keys_and_keeps_its_texts_and_comments(project, suffix):
    write, read = WRITTEN_AND_READ[suffix]
    for seed in range(SEEDS):
        rng, depth = random.Random(seed), 0 if suffix in ("properties", "strings") else 2
        source, target = random_tree(rng, "One", depth), random_tree(rng, "Un", depth)
        project.restore({f"en.{suffix}": write(source, rng), f"fr.{suffix}": write(target, rng)})
        before = project.read(f"fr.{suffix}")
        project.sync_twice(f"en.{suffix}")
        after = project.read(f"fr.{suffix}")
        assert json.dumps(read(after)) == json.dumps(updated(source, target)), f"seed {seed}"
        assert all(after.count(comment) >= before.count(comment) for comment in (" x", "noted")), f"seed {seed}"


def unit(text, state="translated"):
    return {"stringUnit": {"state": state, "value": text}}


def write_catalogue(project, strings, name="A.xcstrings"):
    catalogue = {"sourceLanguage": "en", "strings": strings, "version": "1.0"}
    project.write(name, json.dumps(catalogue, indent=2, separators=(",", " : "), sort_keys=True, ensure_ascii=False))


def localizations(project, key, name="A.xcstrings"):
    return project.json(name)["strings"][key]["localizations"]


def test_a_string_catalogue_is_kept_in_place_in_several_languages(project, capsys):
    plural = {"variations": {"plural": {"one": unit("%lld file"), "other": unit("%lld files")}}}
    strings = {"Save": {"localizations": {"fr": unit("Enregistrer")}}, "files": {"localizations": {"en": plural}}}
    write_catalogue(project, strings | {"title": {"localizations": {"en": unit("Notes")}}})
    flags = ("A.xcstrings", "A.xcstrings", "fr,ja")
    with pytest.raises(UserError, match="need work"):
        project.job(*flags).check()
    assert "A.xcstrings: files|plural|other: missing" in capsys.readouterr().out
    project.sync_twice(*flags)
    project.job(*flags).check()
    assert localizations(project, "Save") == {"fr": unit("Enregistrer"), "ja": unit("Mt Save", "needs_review")}
    assert list(localizations(project, "files")["ja"]["variations"]["plural"]) == ["other"]
    assert learnt("A.xcstrings") == [("Save", "Enregistrer")]

    strings = project.json("A.xcstrings")["strings"]
    strings["title"]["localizations"]["fr"] = unit("Carnet")
    write_catalogue(project, strings)
    project.sync_twice(*flags)
    assert ("Notes", "Carnet") in learnt("A.xcstrings")
    project.edit("A.xcstrings", '"Notes"', '"My notes"')
    project.sync_twice(*flags)
    assert project.asked == ["My notes", "My notes"]
    assert project.kept("person") == [("Notes", "Carnet")]
    before = project.read("A.xcstrings")
    write_catalogue(project, project.json("A.xcstrings")["strings"])
    assert project.read("A.xcstrings") == before, "it is laid out as Xcode does"


def test_a_string_catalogue_can_have_another_file_as_its_output(project):
    write_catalogue(project, {"Save": {}})
    project.sync("A.xcstrings", "B.xcstrings", "fr,de")
    project.edit("B.xcstrings", "Mt Save", "Mine")
    write_catalogue(project, {"Open": {"comment": "A verb"}, "Save": {}})
    project.sync_twice("A.xcstrings", "B.xcstrings", "fr,de")
    assert localizations(project, "Save", "B.xcstrings")["de"] == unit("Mine", "needs_review")
    assert localizations(project, "Open", "B.xcstrings")["fr"] == unit("Mt Open", "needs_review")


@pytest.mark.parametrize(
    ("name", "source", "old", "new"),
    [
        ("a.yml", "a:\n  b: One\n", "  b:", "  # Mine\n  b:"),
        ("a.php", "<?php return ['a' => 'One'];", "];", ", 'b' => 'M' . 'ine'];"),
        ("a.xcstrings", '{"sourceLanguage": "en", "strings": {"One": {}}}', '"fr"', '"de": {}, "fr"'),
    ],
)
def test_an_output_with_a_persons_work_beside_its_entries_outlives_its_source(project, name, source, old, new):
    project.write(f"en/{name}", source)
    project.write("en/b.json", {"a": "Two"})
    project.sync("en", "{lang}")
    project.edit(f"fr/{name}", old, new)
    (project.path / "en" / name).unlink()
    project.sync("en", "{lang}")
    assert new in project.read(f"fr/{name}")
