"""Locale files are paired as their frameworks name them."""

import json

import pytest

from gemma_keras.config import DataConfig
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.keyed.json_file import JsonFile
from gemma_keras.text.languages import Direction

RAILS, STRINGS, PHP = "{lang}:\n  a: {text}\n  b: /{lang}/a.png\n", '"a" = "{text}";', "<?php return ['a' => '{text}'];"
RESX = '<root><data name="a"><value>{text}</value></data></root>'
PLIST = "<plist><dict><key>a</key><string>{text}</string></dict></plist>"
STRAYS = {
    "index.php": "<?php echo 'Hello';",
    "template.yml": "a: {{ b }} c: d",
    "application.properties": "a=One shop",
    "application-fr.properties": "a=Un magasin",
    "en/package.json": '{"description": "A site"}',
    "fr/package.json": '{"description": "Un site"}',
}


def pairs_of(folder, files, target="fr", names=()):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    data = ",".join(str(folder / name) for name in names) or str(folder)
    return [(pair.source, pair.target) for pair in read_pairs(DataConfig(data=data), Direction("en", target))]


@pytest.mark.parametrize(
    ("source", "target", "content"),
    [
        ("locales/en.yml", "locales/fr.yml", RAILS),
        ("devise.en.yml", "devise.fr.yml", RAILS),
        ("messages+intl-icu.en.yaml", "messages+intl-icu.fr.yaml", "a: {text}"),
        ("messages.properties", "messages_fr_FR.properties", "a={text}"),
        ("en.lproj/Localizable.strings", "fr.lproj/Localizable.strings", STRINGS),
        ("Base.lproj/Main.strings", "fr.lproj/Main.strings", STRINGS),
        ("en.lproj/Localizable.stringsdict", "fr.lproj/Localizable.stringsdict", PLIST),
        ("Shelf.resx", "Shelf.fr.resx", RESX),
        ("lang/en/auth.php", "lang/fr/auth.php", PHP),
        ("en.jsonc", "fr.jsonc", '// A note\n{{"a": "{text}",}}'),
    ],
)
def test_a_file_is_paired_with_its_translation_and_settings_are_passed_over(tmp_path, source, target, content):
    files = {source: content.format(lang="en", text="Open"), target: content.format(lang="fr", text="Ouvrir")}
    assert pairs_of(tmp_path, files | STRAYS) == [("Open", "Ouvrir")]
    assert pairs_of(tmp_path, files, names=[target, source]) == [("Open", "Ouvrir")]


def test_each_plural_form_is_paired_with_a_number_that_takes_it(tmp_path):
    files = {
        "en.yml": 'en:\n  n:\n    one: "%{count} file"\n    other: "%{count} files"\n',
        "pl.yml": 'pl:\n  n:\n    few: "%{count} pliki"\n    many: "%{count} plików"\n    other: "%{count} pliku"\n',
    }
    assert pairs_of(tmp_path, files, "pl") == [
        ("3 files", "3 pliki"),
        ("5 files", "5 plików"),
        ("1.5 files", "1.5 pliku"),
    ]


def test_a_string_catalogue_gives_only_confirmed_translations(tmp_path):
    strings = {
        source: {"localizations": {"fr": {"stringUnit": {"state": state, "value": target}}}}
        for source, state, target in [
            ("Open", "translated", "Ouvrir"),
            ("Shut", "needs_review", "Clos"),
            ("Go", "new", "Go"),
        ]
    }
    assert pairs_of(tmp_path, {"A.xcstrings": json.dumps({"sourceLanguage": "en", "strings": strings})}) == [
        ("Open", "Ouvrir")
    ]


def test_a_notices_description_is_no_pair_for_a_run_of_an_earlier_format():
    content = json.dumps({"a": {"message": "Failed", "description": "Try later"}, "b": "Yes", "c": "No"})
    entries = list(JsonFile.entries(InMemory("en.json", content.encode())))
    assert not any(entry.unfit for entry in entries)
    assert [entry.context for entry in entries if entry.formerly.unfit] == ["a.description"]
