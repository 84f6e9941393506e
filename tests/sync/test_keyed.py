"""JSON, ARB and Android."""

import pytest

from gemma_keras.errors import UserError


def test_with_no_lock_every_translation_is_a_persons_and_only_the_missing_ones_are_added(project, capsys):
    project.write("en.json", {"a": "One", "group": {"b": "Two", "c": "Three"}, "d": "Four", "size": 3, "dots": "..."})
    project.write("fr.json", '\ufeff{\r\n\t"d" : "Quatr\\u0065",\r\n\t"a": "",\r\n\t"old": "Vieux"\r\n}')
    project.sync_twice()
    assert project.read("fr.json") == (
        '\ufeff{\r\n\t"a": "Mt One",\r\n\t"group": {\r\n\t\t"b": "Mt Two",\r\n\t\t"c": "Mt Three"\r\n\t},\r\n'
        '\t"d" : "Quatr\\u0065",\r\n\t"size": 3,\r\n\t"dots": "..."\r\n}'
    )
    assert project.kept() == [([], "Vieux")]
    assert capsys.readouterr().out.splitlines()[0] == "fr: 4 added, 0 changed, 1 kept, 1 removed; 0 need a look."


def test_a_persons_text_is_memory_at_once_and_a_copy_of_it_is_not_learnt_twice(project):
    project.write("en.json", {"a": "Open", "b": "Open", "c": "Open a file"})
    project.write("fr.json", {"a": "Ouvrir"})
    project.sync_twice()
    assert project.json("fr.json") == {"a": "Ouvrir", "b": "Ouvrir", "c": "Mt Open a file"}
    [order] = project.orders
    assert [(pair.source, pair.target, pair.context) for pair in order.memory] == [("Open", "Ouvrir", "a")]
    assert '"b", {"by": "draft"' in project.read("gemma-keras.lock")


def test_a_key_that_is_renamed_in_both_files_stays_the_machines(project):
    project.write("en.json", {"a": "One"})
    project.sync()
    for name in ("en.json", "fr.json"):
        project.edit(name, '"a"', '"b"')
    project.sync()
    project.write("en.json", {})
    project.sync_twice()
    assert project.json("fr.json") == {}
    assert project.kept() == []


def test_a_correction_follows_its_source_when_an_array_shifts(project):
    project.write("en.json", {"steps": ["One", "Two"]})
    project.sync()
    project.edit("fr.json", "Mt One", "Un")
    project.write("en.json", {"steps": ["Zero", "One", "Two"]})
    project.sync_twice()
    assert project.json("fr.json") == {"steps": ["Mt Zero", "Un", "Mt Two"]}


def test_a_change_of_white_space_alone_is_a_persons_correction(project):
    project.write("en.json", {"a": "Yes !"})
    project.sync()
    project.edit("fr.json", " !", "\u00a0!")
    project.write("en.json", {})
    project.sync()
    assert project.kept("person") == [("Yes !", "Mt Yes\u00a0!")]


def test_a_persons_extra_plural_forms_stay_while_their_plural_does(project):
    project.write("en.json", {"file_one": "A file", "file_other": "Files", "z": "End"})
    project.write("ru.json", {"file_one": "Файл", "file_few": "Файла", "file_other": "Файлов", "z": "Конец"})
    before = project.read("ru.json")
    project.sync_twice(languages="ru")
    assert project.read("ru.json") == before.replace('  "file_other"', '  "file_many": "Mt Files",\n  "file_other"')
    project.write("en.json", {"z": "End"})
    project.sync_twice(languages="ru")
    assert project.json("ru.json") == {"z": "Конец"}
    assert {target for _, target in project.kept()} == {"Файл", "Файла", "Файлов"}


def test_a_value_that_becomes_a_group_is_kept_in_the_memory_file(project):
    project.write("en.json", {"a": {"b": "One"}, "c": "Two", "d": "Three"})
    project.write("fr.json", {"a": "Un", "c": {"x": "Deux"}, "d": None})
    project.sync_twice()
    assert project.json("fr.json") == {"a": {"b": "Mt One"}, "c": "Mt Two", "d": "Mt Three"}
    assert [target for _, target in project.kept()] == ["Un", "Deux"]


def test_arb_gets_its_locale_and_its_notes_follow_their_messages(project):
    project.write("en.arb", {"@@locale": "en", "a": "One", "@a": {"description": "First"}})
    project.sync("en.arb", languages="de-DE")
    project.write("en.arb", {"@@locale": "en", "b": "Two", "@b": {"description": "Second"}})
    project.sync_twice("en.arb", languages="de-DE")
    assert project.json("de-DE.arb") == {"@@locale": "de_DE", "b": "Mt Two", "@b": {"description": "Second"}}


@pytest.mark.parametrize(
    ("content", "message"), [('{"a": "Un",,}', "not valid JSON"), ('{"a": "Un", "a": "Une"}', "stands twice")]
)
def test_a_broken_target_changes_nothing_in_any_language(project, content, message):
    project.write("en.json", {"a": "One"})
    project.write("fr.json", content)
    before = project.files()
    with pytest.raises(UserError, match=f"fr.json:1: .*{message}"):
        project.sync(languages="de,fr")
    assert project.files() == before


ENGLISH = """<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
    <string name="app" translatable="false">Notes</string>
    <string name="hello">Hello, <xliff:g id="name">%s</xliff:g></string>
    <string name="save">Save</string>
    <plurals name="files">
        <item quantity="one">%d file</item>
        <item quantity="other">%d files</item>
    </plurals>
    <string name="its">It\\'s here</string>
</resources>
"""
RUSSIAN = """<?xml version="1.0" encoding="utf-8"?>
<!-- Перевод -->
<resources>
  <!-- Главное -->
  <string name="gone">Старое</string>
  <string name="save">"Сохранить"</string> <!-- глагол -->

  <plurals name="files">
    <item quantity="one">%d файл</item>
    <item quantity="many">%d файлов</item>
    <item quantity="other">%d файла</item>
  </plurals>
  <string name="its"/>
</resources>
"""


def test_android_keeps_its_comments_its_spelling_and_its_plural_forms(project):
    project.write("values/strings.xml", ENGLISH)
    project.write("values-ru-rRU/strings.xml", RUSSIAN)
    project.sync_twice("values/strings.xml", "values-{lang}/strings.xml", "ru-rRU")
    assert project.read("values-ru-rRU/strings.xml") == (
        RUSSIAN.replace("<resources>", ENGLISH.splitlines()[0])
        .replace('"gone">Старое', '"hello">Mt Hello, <xliff:g id="name">%s</xliff:g>')
        .replace('"many"', '"few">Mt %d files</item>\n    <item quantity="many"')
        .replace('"its"/>', '"its">Mt It\\\'s here</string>')
    )
    assert project.kept() == [([], "Старое")]


def test_a_renamed_android_string_gets_back_its_tags(project):
    project.write("en.xml", '<resources><string name="a"><b>%d</b> of <i>all</i></string></resources>')
    project.write("fr.xml", '<resources><string name="a"><i>tout</i> : <b>%d</b></string></resources>')
    project.sync("en.xml")
    expected = project.read("fr.xml").replace('"a"', '"b"')
    project.edit("en.xml", '"a"', '"b"')
    project.sync_twice("en.xml")
    assert project.read("fr.xml") == expected
