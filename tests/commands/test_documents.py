"""`translate` on documents and folders of them."""

import shutil

import polib
import pytest

from gemma_keras.formats import loading
from gemma_keras.inference.translation import Checked, Pipeline, Problem
from tests.commands_run import snapshot

PO = 'msgid "The cat sleeps."\nmsgstr ""\n\nmsgid "%s sees <b>a dog</b>."\nmsgstr ""\n'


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


def test_a_catalogue_is_filled_from_the_memory_and_the_model(cli, unbroken, tmp_path):
    (tmp_path / "a.in").write_text(PO)
    (tmp_path / "m.tsv").write_text("The cat sleeps.\tMinou dort.\n")
    flags = (f"--input={tmp_path}/a.in", "--input_format=po", f"--memory={tmp_path}/m.tsv", "--decoding=greedy")
    done = cli("translate", f"--model={unbroken()}", *flags)
    remembered, made = polib.pofile(done.out)
    assert (remembered.msgstr, made.fuzzy) == ("Minou dort.", True)
    assert [made.msgstr.count(code) for code in ("%s", "<b>", "</b>")] == [1, 1, 1]
    assert "2 segments in 1 file: 1 from the memory, 1 from the model" in done.err


def test_a_folder_is_mirrored_and_only_our_own_output_is_replaced(cli, unbroken, docs, monkeypatch):
    asked = []

    def add_a_mark(self, sources, first_line, on_done):
        asked.extend(sources)
        return [Checked(f"{source}!", frozenset([Problem.LOOPING] * ("hen" in source))) for source in sources]

    command = ("translate", f"--model={unbroken()}", "--input=docs", "--output=docs/fr")
    monkeypatch.setattr(Pipeline, "translate", add_a_mark)
    done = cli(*command)
    assert asked == ["A cat", "A `dog` runs", "A hen"]
    assert (docs / "fr/a.md").read_text() == "# A cat!\n\nA `dog` runs!\n"
    assert (docs / "fr/sub/b.html").read_text() == "<p>A cat!<p>A hen!"
    for words in ("Passed over 3 files", "3 from the model; 1 need a look", 'docs/sub/b.html: "A hen"'):
        assert words in done.err

    cli(*command)
    assert not (docs / "fr/fr").exists()
    (docs / "fr/a.md").write_text("Mine")
    assert "a.md has changed since" in cli(*command, status=1).err
    shutil.rmtree(docs / "fr")
    cli(*command[:2], "--input=docs/**/*.html", "--output=out")
    assert [str(path) for path in snapshot("out") if not path.name.startswith(".")] == ["out/sub/b.html"]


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
