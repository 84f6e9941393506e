"""`translate` and `translate_files` on files of lines, documents and folders."""

import json
import shutil
from pathlib import Path

import polib
import pytest

import gemma_keras
from gemma_keras.corpus.files.own_output import suggestions
from gemma_keras.formats import loading
from gemma_keras.inference import reporting
from tests.commands_run import snapshot, write_tsv
from tests.inference.scripted import answer_with


@pytest.fixture
def translate(cli, preset, docs):
    return lambda *flags, **options: cli("translate", f"--model={preset('gemma1')}", *flags, **options)


@pytest.fixture
def asked(monkeypatch):
    """The texts that reach a model which adds a mark to each, and has nothing to say about hens."""
    texts = []

    def answer(prompt):
        texts.append(prompt.split("\n")[-1])
        return "" if "hen" in prompt else f"{texts[-1]}!"

    answer_with(monkeypatch, answer)
    return texts


def catalogue(name, *entries):
    file = polib.POFile()
    file.metadata = {"Language": "fr", "Content-Type": "text/plain; charset=UTF-8"}
    file.extend(polib.POEntry(**entry) for entry in entries)
    file.save(name)


@pytest.fixture
def docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs/sub").mkdir(parents=True)
    files = {
        "a.md": "# A cat\n\nA `dog` runs\n",
        "sub/b.html": "<p>A cat<p>A hen",
        "pom.xml": "<project/>",
        "a.png": "",
        "package.json": '{"name": "site"}',
    }
    for name, text in files.items():
        (tmp_path / "docs" / name).write_text(text)
    return tmp_path / "docs"


def test_a_catalogue_is_filled_from_the_memory_by_context_and_from_the_model(translate, asked):
    menu, status = ({"msgid": "Open", "msgctxt": context} for context in ("menu", "status"))
    catalogue("old.po", menu | {"msgstr": "Ouvrir"}, status | {"msgstr": "Ouvert"})
    catalogue("a.in", menu, status, {"msgid": "%s runs"}, {"msgid": "Shut", "msgstr": "Fermé", "flags": ["fuzzy"]})
    done = translate("--input=a.in", "--input_format=po", "--memory=old.po", "--strict")
    assert [entry.msgstr for entry in polib.pofile(done.out)] == ["Ouvrir", "Ouvert", "%s runs!", "Fermé"]
    assert "3 segments in 1 file: 2 from the memory, 1 from the model" in done.err
    assert done.err.endswith("; 1 need a look (0 for a problem, 1 for a low confidence).\n")
    assert "Left 1 fuzzy entries" in done.err


def test_a_folder_is_mirrored_and_only_our_own_output_is_replaced(translate, docs, asked):
    command = ("--input=docs", "--output=docs/fr")
    done = translate(*command)
    assert asked == ["A cat", "A `dog` runs", "A hen", "A hen"]
    assert (docs / "fr/a.md").read_text() == "# A cat!\n\nA `dog` runs!\n"
    assert (docs / "fr/sub/b.html").read_text() == "<p>A cat!<p>A hen"
    for words in (
        "Passed over 3 files",
        "3 from the model; 3 need a look (1 for a problem",
        "docs/sub/b.html",
        '"A hen"',
    ):
        assert words in done.err

    assert "1 of 3 segments have a problem" in translate(*command, "--strict", status=1).err
    assert not (docs / "fr/fr").exists()
    (docs / "fr/a.md").write_text("Mine")
    assert "a.md has changed since" in translate(*command, status=1).err
    translate(*command, "--overwrite")
    assert "A cat!" in (docs / "fr/a.md").read_text()
    shutil.rmtree(docs / "fr")
    translate("--input=docs/**/*.html", "--output=out")
    assert [str(path) for path in snapshot("out") if not path.name.startswith(".")] == ["out/sub/b.html"]


def listed(name):
    records = map(json.loads, Path(name).read_text().splitlines())
    return [(each["file"], each["key"], each["translation"], each["problems"]) for each in records]


def test_the_review_list_names_the_file_and_the_key_of_what_the_model_wrote(translate, preset, docs, asked):
    Path("in.txt").write_text("A cat\n\nYes\nA hen\n")
    write_tsv(Path("m.tsv"), [("Yes", "Oui")])
    for flag in ("--review=list.txt", "--review=out.csv"):
        assert flag in translate("--input=in.txt", "--output=out.csv", flag, status=1).err
    assert not asked
    done = translate("--input=in.txt", "--memory=m.tsv", "--review=list.jsonl", "--strict", status=1)
    assert listed("list.jsonl") == [("in.txt", "4", "", ["empty"]), ("in.txt", "1", "A cat!", [])]
    assert "Translated 4 lines: 1 from the memory" in done.err

    (docs / "en.json").write_text(json.dumps({"menu": {"save": "Save the scene"}}))
    gemma_keras.load(preset("gemma1")).translate_files("docs", "out", review=Path("list.jsonl"))
    assert listed("list.jsonl") == [
        ("docs/en.json", "menu.save", "Save the scene!", ["copied"]),
        ("docs/sub/b.html", "#2", "", ["empty"]),
        ("docs/a.md", "#1", "A cat!", []),
        ("docs/a.md", "#2", "A `dog` runs!", []),
        ("docs/sub/b.html", "#1", "A cat!", []),
    ]

    catalogue("a.po", {"msgid": "Save the scene"})
    [entry] = polib.pofile(translate("--input=a.po", "--review=list.jsonl").out)
    line = Path("a.po").read_text().splitlines().index('msgid "Save the scene"') + 1
    assert listed("list.jsonl") == [("a.po", str(line), "Save the scene!", ["copied"])]
    assert "a copy of the source" in entry.tcomment + entry.comment


def test_a_reviewed_file_is_kept_and_its_receipt_tells_whose_each_text_is(translate, asked):
    Path("en.json").write_text(json.dumps({"a": "A cat", "b": "A dog", "c": "Yes"}))
    write_tsv(Path("m.tsv"), [("Yes", "Oui")])
    command = ("--input=en.json", "--output=fr.json", "--memory=m.tsv")

    def ours():
        return [text for text in json.loads(Path("fr.json").read_text()).values() if text in suggestions("fr.json")]

    translate(*command)
    assert ours() == ["A cat!", "A dog!"]
    Path("fr.json").write_text(Path("fr.json").read_text().replace("A dog!", "Un chien"))
    assert "fr.json has changed since" in translate(*command, status=1).err
    assert ours() == ["A cat!"]
    translate(*command, "--overwrite")
    assert ours() == ["A cat!", "A dog!"]


def test_a_stopped_job_goes_on_from_its_last_window_whatever_the_batch_size(translate, monkeypatch):
    asked, stop_at = [], "line 9"

    def answer(text):
        if text == stop_at:
            raise KeyboardInterrupt
        asked.append(text)
        return "" if text == "line 2" else text.upper()

    answer_with(monkeypatch, answer)
    monkeypatch.setattr(reporting, "_SECONDS_BETWEEN_LOGS", 0)
    lines = [f"line {number}" for number in range(1, 12)]
    Path("in.txt").write_text("\n".join(lines))
    command = ("--input=in.txt", "--output=out.txt", "--decode_batch_size=1")
    assert "Translated 8 of 11 lines" in translate(*command, status=130).err
    translate(*command, "--beam_size=2", status=130)  # Other settings start anew.
    assert (asked.count("line 1"), Path("out.txt").exists()) == (2, False)

    asked, stop_at, lines[6] = [], None, "changed"
    Path("in.txt").write_text("\n".join(lines))
    done = translate(*command, "--beam_size=2", "--decode_batch_size=3", "--strict", status=1)
    assert asked == lines[6:]
    assert "1 of 11 lines got an empty translation (line 2)" in done.err
    assert Path("out.txt").read_text().splitlines() == ["LINE 1", "", *map(str.upper, lines[2:])]
    assert not list(Path().glob("*.unfinished"))


def test_python_does_what_the_command_does_and_an_edit_meanwhile_loses_nothing(preset, docs, asked, monkeypatch):
    model = gemma_keras.load(preset("gemma1"))
    results = model.translate_files(docs, Path("out"), memory={"A cat": "Un chat"})
    assert [(each.text, each.made_by, each.problems) for each in results] == [
        ("Un chat", "memory", []),
        ("A `dog` runs!", "model", []),
        ("Un chat", "memory", []),
        ("", "model", ["empty"]),
    ]
    assert [each.segment.text for each in results if "b.html" in each.segment.place] == ["A cat", "A hen"]
    assert Path("out/a.md").read_text() == '# Un chat<a id="a-cat"></a>\n\nA `dog` runs!\n'
    for output in ("docs/a.md", preset("gemma1") / "config.json"):
        with pytest.raises(gemma_keras.UserError, match="is an input of this command"):
            model.translate_files("docs/a.md", output, overwrite=True)

    def edit_and_answer(_):
        Path("out.txt").write_text("Mine")
        return "Un chat"

    Path("in.txt").write_text("A cat\n")
    job = {"input": "in.txt", "output": "out.txt", "glossary": {"cat": "chat"}}
    answer_with(monkeypatch, edit_and_answer)
    with pytest.raises(gemma_keras.UserError, match=r"out\.txt was not written by this command"):
        model.translate_files(**job)
    assert Path("out.txt").rename("mine.txt").read_text() == "Mine"
    answer_with(monkeypatch, pytest.fail)
    from_journal = model.translate_files(**job)
    answer_with(monkeypatch, lambda _: "Un chat")
    assert from_journal == model.translate_files(**job)
    assert [(each.text, len(each.terms)) for each in from_journal] == [("Un chat", 1)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--input=docs/pom.xml", "--output=out"), "not in a format that can be written back"),
        (("--input=bad/b.tsv", "--output=out"), "--input_format=lines"),
        (("--input=bad", "--output=out"), "bad/a.xlf:2: broken XML"),
        (("--input=docs",), "Pass --output"),
        (("--input=docs/*.png", "--output=out"), "holds no file that can be translated"),
        (("--input=docs", "--output=docs"), "is an input of this command"),
        (("--input=docs/a.md", "--output=docs/a.md"), "is an input of this command"),
        (("--input=docs", "--output=bad"), "a.md was not written by this command"),
        (("--input=docs/a.md", "--output=bad/b.tsv"), "b.tsv was not written by this command"),
        (("--input=docs", "--output=docs", "--overwrite"), "is an input of this command"),
        (("--input=docs/a.md", "--output=bad", "--overwrite"), "a folder has that name"),
    ],
)
def test_bad_documents_are_refused_before_a_model_is_loaded(cli, docs, monkeypatch, flags, message):
    (docs.parent / "bad").mkdir()
    for name, text in {"a.xlf": "<xliff>\n<a></xliff>", "b.tsv": "a\tb", "a.md": "Mine"}.items():
        (docs.parent / "bad" / name).write_text(text)
    monkeypatch.setattr(loading, "load", lambda *_, **__: pytest.fail("A model was loaded."))
    before = snapshot(docs.parent)
    assert message in cli("translate", "--model=tiny", *flags, status=1).err
    assert snapshot(docs.parent) == before


def test_the_closing_line_has_the_singular_for_one_line(translate, asked):
    Path("in.txt").write_text("A cat\n")
    assert "Translated 1 line: " in translate("--input=in.txt").err
