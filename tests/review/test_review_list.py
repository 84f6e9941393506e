"""The review list in its three forms, and the files that it may replace."""

import csv
import json
from pathlib import Path

import lxml.html
import pytest

from gemma_keras.corpus.files.own_output import suggestions
from gemma_keras.errors import UserError
from gemma_keras.review import ReviewList, Row
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Problem, Segment

HOSTILE = '<script>alert(1)</script>&amp; {{ 7 * 7 }} "é",\n\u2028<img src=x>'


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def row(key, text="Un chat", source="A cat", **fields):
    return Row("fr.po", key, Checked(text, segment=Segment(source), **fields))


def written(name, rows):
    ReviewList(name).write(rows)
    return Path(name).read_bytes().decode()


def table(rows):
    text = written("list.csv", rows)
    assert text.startswith("\ufeff")
    with open("list.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_model_s_segments_are_listed_with_problems_first_and_then_by_rising_confidence():
    rows = [
        row("sure", confidence=0.9),
        row("remembered", made_by="memory", problems=[Problem.DISPUTED]),
        row("slip", confidence=0.95, problems=[Problem.COPIED, Problem.UNBALANCED])._replace(previous="Le chat"),
        row("blank line", "", " "),
        row("unsure", confidence=0.2, unsure=True),
        row("worse slip", confidence=0.5, problems=[Problem.EMPTY]),
    ]
    order = ["worse slip", "slip", "unsure", "sure"]
    lines = [json.loads(line) for line in written("list.jsonl", rows).splitlines()]
    assert [line["key"] for line in lines] == order
    assert lines[1] == {
        "file": "fr.po",
        "key": "slip",
        "source": "A cat",
        "translation": "Un chat",
        "confidence": 0.95,
        "problems": ["copied", "unbalanced"],
        "previous": "Le chat",
    }
    assert "previous" not in lines[0]

    cells = table(rows)
    assert [each["key"] for each in cells] == order
    notes = "a copy of the source; an unbalanced quote or bracket"
    assert cells[1] == lines[1] | {"confidence": "0.95", "problems": notes}

    page = lxml.html.fromstring(written("list.html", rows))
    assert page.xpath("//td[1]/bdi/text()") == order
    assert page.xpath("//h2/text()") == ["With a problem ", "Low confidence ", "The rest "]
    assert "3 need a look" in page.text_content()
    assert "Le chat" in page.xpath("//tbody/tr")[1].text_content()


def test_text_stays_text_in_every_form():
    rows = [Row(HOSTILE, HOSTILE, Checked(HOSTILE, segment=Segment(HOSTILE)), HOSTILE), row("odd", "a\ud800\0b")]
    fields = ("file", "key", "source", "translation", "previous")
    first, odd = map(json.loads, written("list.jsonl", rows).splitlines())
    assert odd["translation"] == "a\ud800\0b"
    for record in (first, table(rows)[0]):
        assert {record[name] for name in fields} == {HOSTILE}
    page = lxml.html.fromstring(written("list.html", rows))
    shown = page.xpath("//tbody/tr[1]//*[self::bdi or @class='text']")
    assert [each.text_content() for each in shown] == [HOSTILE] * 5
    assert not page.xpath("//script | //*[@src or @href]")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-v", "@SUM(A1)", "\t1", "\r1", " =1", "\n=1", "＝1"])
def test_no_cell_becomes_a_formula(text):
    [cells] = table([Row(text, text, Checked(text, segment=Segment(text)), text)])
    assert {cells[name] for name in ("file", "key", "source", "translation", "previous")} == {f"'{text}"}


def test_the_page_runs_right_to_left_where_the_language_does():
    arabic = row("key", "Godot Engine %s رائع", "Godot Engine %s is great")._replace(direction=Direction("en", "ar"))
    texts = lxml.html.fromstring(written("list.html", [arabic])).find_class("text")
    assert [(each.get("lang"), each.get("dir")) for each in texts] == [("en", "ltr"), ("ar", "rtl")]
    assert texts[1].xpath("*[@dir='ltr']/text()") == ["%s"]


def test_only_our_own_unedited_list_is_replaced_and_its_translations_are_no_training_data():
    for _ in range(2):
        ReviewList("list.csv").check()
        text = written("list.csv", [row("a"), row("b", "- Un chein")])
    edited = text.replace("Un chat", "Le chat")
    Path("list.csv").write_bytes(edited.encode())
    assert ["Le chat" in suggestions("list.csv"), "'- Un chein" in suggestions("list.csv")] == [False, True]
    for act in (ReviewList("list.csv").check, lambda: ReviewList("list.csv").write([])):
        with pytest.raises(UserError, match="has changed since"):
            act()
    assert Path("list.csv").read_bytes().decode() == edited
    ReviewList("list.csv", overwrite=True).write([])
    assert "chat" not in Path("list.csv").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("list.txt", "must end in one of .jsonl, .csv, .html"),
        ("link.csv", "is an input of this command"),
        ("./out.html", "is also another file of this command"),
        ("folder.csv", "is not a file"),
    ],
)
def test_a_bad_name_is_refused_even_with_overwrite(name, message):
    Path("memory.csv").write_text("en,fr\n")
    Path("link.csv").symlink_to("memory.csv")
    Path("folder.csv").mkdir()
    with pytest.raises(UserError, match=message):
        ReviewList(name, overwrite=True).check(["memory.csv", None, "out.html"])
