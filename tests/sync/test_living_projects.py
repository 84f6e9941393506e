"""What version control, other tools and slips in the flags do to a project between two syncs."""

import re
import shutil

import pytest

from gemma_keras.errors import UserError
from tests.sync.projects import learnt

LOCK = "gemma-keras.lock"
APP = ("app/en.json", "app/{lang}.json")
XLIFF = (
    '<xliff version="1.2"><file original="a" source-language="en"><body>\n'
    '<trans-unit id="a"><source>Open it</source></trans-unit>\n</body></file></xliff>\n'
)
QT = (
    '<TS version="2.1" sourcelanguage="en"><context><name>A</name>\n'
    '<message><source>Open it</source><translation type="unfinished"/></message>\n</context></TS>\n'
)


@pytest.fixture
def synced(project):
    project.write("app/en.json", {"a": "One", "b": "Two"})
    project.write("app/fr.json", {"a": "Un"})
    project.sync(*APP)
    return project


def assert_only_the_persons_is_learnt(project, *arguments):
    """Both before the next sync and after it."""
    assert learnt(".") == [("One", "Un")]
    project.sync_twice(*arguments)
    assert learnt(".") == [("One", "Un")]


@pytest.mark.parametrize("edit", [("app/en.json", "Two", "Not two"), ("app/fr.json", "Mt Two", "Deux")])
def test_the_machines_text_that_a_revert_brings_back_stays_and_is_not_learnt(synced, edit):
    before = synced.read("app/fr.json")
    synced.edit(*edit)
    synced.sync(*APP)
    synced.write("app/fr.json", before)
    assert_only_the_persons_is_learnt(synced, *APP)
    assert synced.read("app/fr.json") == before


def test_nor_is_the_machines_text_under_a_new_key_with_a_new_source(synced):
    synced.edit("app/en.json", '"b": "Two"', '"c": "Two more"')
    synced.edit("app/fr.json", '"b"', '"c"')
    assert_only_the_persons_is_learnt(synced, *APP)


def test_nor_is_the_machines_text_in_a_copy_for_another_region(synced):
    shutil.copy("app/fr.json", "app/fr-CA.json")
    assert learnt("app", "fr-CA") == [("One", "Un")]
    synced.sync_twice(*APP, "fr,fr-CA")
    assert learnt("app", "fr-CA") == [("One", "Un")]


def test_a_moved_output_keeps_its_records_under_a_new_tag_too(synced):
    (synced.path / "app/fr.json").rename("app/fr-FR.json")
    (synced.path / "app").rename("moved")
    assert learnt(".") == [("One", "Un")]
    synced.edit("moved/en.json", "One", "Not one")
    synced.sync_twice("moved/en.json", "moved/{lang}.json", "fr-FR")
    assert synced.matches == {"Not one": ("One", "Un")}
    assert learnt(".") == [("One", "Un")]
    assert "app/" not in synced.read(LOCK)


def test_a_sync_from_another_folder_starts_no_second_lock(synced, monkeypatch):
    monkeypatch.chdir("app")
    before = synced.files()
    with pytest.raises(UserError, match=f"Pass --lock=.*project/{LOCK}"):
        synced.sync()
    assert synced.files() == before


def test_a_synced_project_is_not_learnt_from_an_archive(synced, tmp_path):
    with pytest.raises(UserError, match="Unpack it first"):
        learnt(shutil.make_archive(str(tmp_path / "project"), "zip", synced.path))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("app/fr.json", "app/en.json", "en"), "Swap --input and --output"),
        (("app/en.json", "app/fr.json", "de"), "is a translation into fr"),
        (("app", "app/{lang}.json"), "is a file, and --input names a set of files"),
    ],
)
def test_a_slip_in_the_flags_changes_nothing(synced, arguments, message):
    before = synced.files()
    with pytest.raises(UserError, match=message):
        synced.sync(*arguments)
    assert not synced.orders
    assert synced.files() == before


@pytest.mark.parametrize(
    ("suffix", "source"), [("json", '{"a": "One.", "b": "Two.", "c": "Six."}'), ("md", "One.\n\nTwo.\n\nSix.\n")]
)
def test_a_merge_that_keeps_the_lines_of_both_locks_needs_nothing_more(project, suffix, source):
    source_name, output = f"en.{suffix}", f"fr.{suffix}"
    project.write(source_name, source)
    project.sync(source_name)
    project.edit(output, "Mt Six.", "Six !")
    project.sync(source_name)
    base, lines = project.files(), set()
    for word in ("One", "Two"):
        project.restore(base)
        project.edit(source_name, word, f"{word} more")
        project.sync(source_name)
        lines.update(project.read(LOCK).splitlines())
    project.write(LOCK, "\n".join(sorted(lines)))
    for name in (source_name, output):
        project.edit(name, "One", "One more")
    merged = project.read(output)
    project.edit(source_name, "One more", "One less")
    project.sync_twice(source_name)
    assert project.read(output) == merged.replace("One more", "One less")
    assert re.findall(r'"person".*"source": "(.*?)"', project.read(LOCK)) == ["Six."]


def test_an_output_with_conflict_markers_is_nobodys_translation(project):
    project.write("en.html", "<p>\nOne.\n</p>\n")
    project.sync("en.html")
    project.edit("fr.html", "Mt One.\n", "<<<<<<< HEAD\nMt One.\n=======\nUn.\n>>>>>>> other\n")
    with pytest.raises(UserError, match=r"fr\.html has conflict markers"):
        project.sync("en.html")


def test_an_xliff_file_that_comes_back_after_its_source_changed_is_out_of_date(project):
    project.write("en.xlf", XLIFF)
    project.sync("en.xlf")
    returned = re.sub("<target.*Mt Open it", '<target state="translated">Ouvrir', project.read("fr.xlf"))
    project.edit("en.xlf", "Open it", "Never open it")
    project.sync("en.xlf")
    project.write("fr.xlf", returned)
    project.sync_twice("en.xlf")
    assert project.matches == {"Never open it": ("Open it", "Ouvrir")}
    assert project.kept("person") == [("Open it", "Ouvrir")]


def test_a_correction_stays_where_a_tool_has_laid_out_its_source_anew(project):
    project.write("en.xlf", XLIFF)
    project.sync("en.xlf")
    project.write("fr.xlf", re.sub("<target.*Mt Open it", '<target state="translated">Ouvrir', project.read("fr.xlf")))
    project.edit("fr.xlf", "Open it", "\nOpen\nit ")
    project.sync_twice("en.xlf")
    assert learnt("fr.xlf") == [("Open it", "Ouvrir")]


@pytest.mark.parametrize(
    ("suffix", "source", "ours"),
    [("xlf", XLIFF, ' state-qualifier="mt-suggestion"'), ("ts", QT, "Suggested by gemma-keras.")],
)
def test_losing_our_part_of_a_mark_is_no_approval(project, suffix, source, ours):
    project.write(f"en.{suffix}", source)
    project.sync(f"en.{suffix}")
    project.edit(f"fr.{suffix}", ours, "")
    project.sync_twice(f"en.{suffix}")
    assert "person" not in project.read(LOCK)
    with pytest.raises(UserError, match="no pairs"):
        learnt(f"fr.{suffix}")


def test_a_plural_form_that_only_the_translation_has_follows_its_plural(project):
    project.write("en.json", {"n_one": "A file", "n_other": "Files"})
    project.write("pl.json", {"n_one": "Plik", "n_few": "Pliki", "n_other": "Pliku"})
    project.sync(languages="pl")
    project.edit("en.json", "Files", "Folders")
    project.sync_twice(languages="pl")
    assert project.json("pl.json") == {"n_one": "Plik", **dict.fromkeys(["n_few", "n_many", "n_other"], "Mt Folders")}
    assert (project.kept("person"), project.kept("draft")) == ([("Files", "Pliku")], [("Files", "Pliki")])


@pytest.mark.parametrize(
    ("suffix", "source", "old", "new"),
    [
        ("po", 'msgid "One"\nmsgstr ""\n', "#, fuzzy", "#Mine\n#, fuzzy"),
        ("arb", '{"a": "One"}', "}", ', "@a": {"description": "Mine"}}'),
        ("ts", QT, "gemma-keras.", "gemma-keras. Mine"),
        (
            "xml",
            '<resources><string name="a">One</string></resources>',
            "</resources>",
            '<string name="b" translatable="false">Mine</string></resources>',
        ),
    ],
)
def test_an_output_with_a_persons_note_outlives_its_source(project, suffix, source, old, new):
    for name in "abc":
        project.write(f"en/{name}.{suffix}", source)
    project.sync("en", "{lang}")
    project.edit(f"fr/a.{suffix}", old, new)
    for name in "ab":
        (project.path / f"en/{name}.{suffix}").unlink()
    project.sync("en", "{lang}")
    assert sorted(path.stem for path in (project.path / "fr").iterdir()) == ["a", "c"]
