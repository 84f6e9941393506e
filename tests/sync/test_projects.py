"""Folders, languages, the lock, `--check`, `--review`, and what `--data` learns."""

import json

import pytest

from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from gemma_keras.storage.outputs import TranslatedOutput
from gemma_keras.storage.receipts import Written
from gemma_keras.text.segment import Checked, Problem
from tests.sync.projects import learnt

LOCK = "gemma-keras.lock"


@pytest.fixture
def synced(project):
    project.write("en.json", {"a": "One", "b": "Two {count}"})
    project.write("fr.json", {"a": "Un"})
    project.sync()
    return project


def test_the_lock_is_sorted_portable_and_shared_by_projects_and_languages(synced, tmp_path, monkeypatch):
    french = set(synced.read(LOCK).splitlines())
    synced.write("docs/a.md", "Hello.\n")
    synced.sync(languages="de")
    synced.sync("docs", "docs/{lang}", "fr,de")
    lines = synced.read(LOCK).splitlines()
    assert french < set(lines)
    assert lines == sorted(lines)
    assert str(tmp_path) not in synced.read(LOCK)
    synced.path = synced.path.rename(tmp_path / "elsewhere")
    monkeypatch.chdir(synced.path / "docs")
    before = synced.files()
    synced.sync(".", "{lang}", "fr", lock=f"../{LOCK}")
    assert synced.files() == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("\n[", "\n<<<<<<< HEAD\n[", 1), "conflict markers"),
        (lambda text: text.replace("version 1", "version 2"), "Upgrade"),
        (lambda text: text.replace('"machine"', '"robot"'), "line 3 is not a record"),
        (lambda text: "".join(text.splitlines(keepends=True)[:2]), "damaged"),
        (lambda text: "", "damaged"),
    ],
)
def test_a_damaged_lock_changes_nothing_and_is_not_read_past(synced, damage, message):
    synced.write(LOCK, damage(synced.read(LOCK)))
    synced.edit("en.json", "One", "Three")
    before = synced.files()
    for use in (synced.sync, synced.job("en.json", "fr.json").check, lambda: learnt("en.json,fr.json")):
        with pytest.raises(UserError, match=message):
            use()
    assert synced.files() == before


@pytest.mark.parametrize(
    ("output", "languages", "message"),
    [
        ("out.json", "fr,de", "needs {lang}"),
        ("{lang}.json", "fr,en", "also an input"),
        (LOCK, "fr", "also the lock"),
        ("-", "fr", "Pass --output"),
        ("{lang}.json", "nonsense", "Unknown language"),
    ],
)
def test_flags_that_cannot_be_meant_are_refused(synced, output, languages, message):
    before = synced.files()
    with pytest.raises(UserError, match=message):
        synced.sync("en.json", output, languages)
    assert synced.files() == before


def test_a_second_sync_is_refused_and_a_file_that_is_edited_meanwhile_stays(synced):
    def answer(segment):
        with pytest.raises(UserError, match="Another sync"):
            synced.job("en.json", "fr.json").run(None)
        synced.edit("fr.json", "Mt Two", "Deux")
        return Checked("Mt")

    synced.answer = answer
    synced.edit("en.json", "One", "Three")
    lock = synced.read(LOCK)
    with pytest.raises(UserError, match=r"fr\.json: it was edited while sync ran"):
        synced.sync()
    assert (synced.json("fr.json"), synced.read(LOCK)) == ({"a": "Un", "b": "Deux {count}"}, lock)


def test_after_a_kill_between_any_two_writes_the_same_command_ends_alike(project, monkeypatch):
    for name in "abc":
        project.write(f"en/{name}.json", {"x": f"Text {name}", "y": "Same"})
    project.write("fr/a.json", {"x": "Texte"})
    project.sync("en", "{lang}", "fr,de")
    project.edit("en/a.json", "Text", "Other")
    project.edit("en/b.json", "Text", "Other")
    (project.path / "en/c.json").unlink()
    states = []
    with monkeypatch.context() as patch:
        patch.setattr(disk, "sync", lambda *_: states.append(project.files()))
        project.sync("en", "{lang}", "fr,de")

    def visible():
        return {name: content for name, content in project.files().items() if not name.parts[0].startswith(".")}

    expected = visible()
    assert len(states) > 20
    for state in states:
        project.restore(state)
        project.sync("en", "{lang}", "fr,de")
        assert visible() == expected


def test_the_output_of_a_removed_source_goes_only_if_it_is_all_the_machines(project, caplog):
    for name in "abc":
        project.write(f"en/{name}.md", f"Text {name}.\n")
    project.sync("en", "{lang}")
    project.write("fr/b.md", "Texte.\n")
    project.edit("fr/c.md", "\n", "\n\n<!-- mine -->\n")
    (project.path / "en/b.md").rename(project.path / "en/moved.md")
    for name in "ac":
        (project.path / f"en/{name}.md").unlink()
    project.sync_twice("en", "{lang}")
    assert sorted(path.name for path in (project.path / "fr").iterdir()) == ["b.md", "c.md", "moved.md"]
    assert project.read("fr/moved.md") == "Texte.\n"
    assert project.kept() == [("Text b.", "Texte.")]
    assert "The source of fr/b.md is gone" in caplog.text


def test_other_languages_inside_the_inputs_folder_are_no_sources(project, caplog):
    for name in ("docs/api/a.md", "docs/de/a.md"):
        project.write(name, "One.\n")
    project.sync_twice("docs", "docs/{lang}")
    assert [str(name) for name in project.files() if "fr" in name.parts] == ["docs/fr/api/a.md"]
    assert "docs/de, which --output makes the folder of another language" in caplog.text


def test_a_file_that_is_moved_with_its_source_stays_the_machines(project):
    project.write("en/a.md", "One.\n")
    project.sync("en", "{lang}")
    for language in ("en", "fr"):
        (project.path / language / "a.md").rename(project.path / language / "b.md")
    project.sync_twice("en", "{lang}")
    assert "person" not in project.read(LOCK)
    assert "a.md" not in project.read(LOCK)


def test_what_translate_wrote_is_the_machines(project):
    project.write("en.json", {"a": "One", "b": "Two"})
    hashes = Written()
    with TranslatedOutput("fr.json").publish(hashes) as staged:
        staged.write_text('{"a": "Une", "b": "Deusse"}')
        for text in ("Une", "Deusse"):
            hashes.add(text, by_model=True)
    project.edit("fr.json", "Deusse", "Deux")
    project.sync()
    project.write("en.json", {})
    project.sync()
    assert project.kept() == [("Two", "Deux")]


def test_so_is_what_translate_wrote_over_a_synced_file(synced):
    hashes = Written()
    with TranslatedOutput("fr.json", overwrite=True).publish(hashes) as staged:
        staged.write_text('{"a": "Une", "b": "Deusse {count}"}')
        hashes.add("Une", by_model=True)
    synced.sync()
    assert "person" not in synced.read(LOCK)


def test_check_lists_the_keys_and_writes_nothing(synced, capsys):
    synced.job("en.json", "{lang}.json", None).check()
    synced.write("en.json", {"a": "Not one", "b": "Two {count}", "c": "Three", "d": "<none> or `x`", "n_one": "One"})
    synced.write("fr.json", {"a": "Un", "b": "Deux {compte}", "d": "<aucun> ou « x »", "n_one": "{count} seul"})
    before = synced.files()
    capsys.readouterr()
    with pytest.raises(UserError, match="need work: 3"):
        synced.job("en.json", "fr.json").check()
    assert capsys.readouterr().out == "fr.json: a: out of date\nfr.json: b: wrong codes\nfr.json: c: missing\n"
    assert synced.files() == before


def test_the_review_list_has_this_runs_segments_and_strict_fails_after_writing(synced, capsys):
    synced.answer = lambda segment: Checked("Mt", confidence=0.5, problems=[Problem.CUT_OFF])
    synced.edit("en.json", "One", "Three")
    with pytest.raises(UserError, match="--strict"):
        synced.sync(review="review.jsonl", strict=True)
    assert capsys.readouterr().out.endswith("0 added, 1 changed, 1 kept, 0 removed; 1 need a look.\n")
    row = json.loads(synced.read("review.jsonl"))
    fields = [row[name] for name in ("file", "key", "source", "translation", "previous")]
    assert fields == ["fr.json", "a", "Three", "Mt", "Un"]
    synced.sync(review="review.jsonl")
    assert json.loads(synced.read("review.jsonl")) == row


def test_a_review_page_among_the_sources_is_no_source(project):
    project.write("docs/a.md", "Hello.\n")
    project.sync("docs", "{lang}", review="docs/review.html")
    project.sync("docs", "{lang}")
    assert [path.name for path in (project.path / "fr").iterdir()] == ["a.md"]


@pytest.mark.parametrize("lock", [LOCK, "tools/state.txt"])
@pytest.mark.parametrize("review", ["review.csv", "review.jsonl"])
def test_data_is_peoples_text_only_from_any_folder(project, monkeypatch, tmp_path, lock, review):
    project.write("en.json", {"a": "One", "b": "Two", "c": "Three", "d": "Four", "e": "Five"})
    project.write("fr.json", {"a": "Un", "d": "Quatre", "e": "Cinq"})
    project.sync(lock=lock)
    project.write("en.json", {"a": "One", "b": "Two", "c": "Three", "e": "Five", "f": "Six"})
    project.sync(lock=lock, review=review)
    project.edit("fr.json", "Mt Two", "Deux")
    project.edit("en.json", "Five", "Not five")
    monkeypatch.chdir(tmp_path)
    assert sorted(learnt("project")) == [("Four", "Quatre"), ("One", "Un"), ("Two", "Deux")]
    with pytest.raises(UserError, match="no pairs"):
        learnt(f"project/{review}")
