import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from gemma_keras.config import DataConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction

GOOD = '{"en": "Hi", "fr": "Salut"}\n'


def chat(*turns, role="role", text="content"):
    return [{role: who, text: what} for who, what in turns]


@pytest.mark.parametrize(
    "content",
    [
        {"id": "7", "source": "a website", "translation": {"de": "Hallo", "FR": "Salut", "en-GB": "Hi"}},
        {"English": " Hi ", "French": "Salut"},
        {"sentence_eng_Latn": "Hi", "sentence_fra_Latn": "Salut"},
        {"src": "Hi", "tgt": "Salut", "metadata": {"source": "a website"}},
        {"source": "a website", "source_text": "Hi", "target_text": "Salut"},
        {"source": "Salut", "target": "Hi", "source_lang": "fr", "target_lang": "en"},
        {"translations": {"language": ["fr", "en"], "translation": ["Salut", "Hi"]}},
        {"version": 2, "data": [{"en": "Hi", "fr": "Salut"}]},
        {"en": ["Hi"], "fr": ["Salut"]},
        [["Hi", "Salut"]],
        ["Hi", "Salut"],
    ],
)
def test_shapes_of_translation_records(content, write):
    (pair,) = read_pairs(DataConfig(data=write("a.json", json.dumps(content))), Direction())
    assert pair._replace(origin="") == Pair("Hi", "Salut", "en", "fr")


@pytest.mark.parametrize(
    ("record", "prompt", "response"),
    [
        ({"prompt": "Say hi: ", "completion": " Hi"}, "Say hi: ", " Hi"),
        ({"instruction": "Translate.", "input": "Hi", "output": "Salut"}, "Translate.\nHi", "Salut"),
        ({"instruction": "Greet.", "input": "", "output": "Hi", "system": "Be kind."}, "Be kind.\n\nGreet.", "Hi"),
        (
            {"instruction": "Who?", "context": "Ann came.", "response": "Ann", "category": "qa"},
            "Who?\nAnn came.",
            "Ann",
        ),
        ({"instruction": "c", "output": "d", "history": [["a", "b"]]}, "User: a\n\nAssistant: b\n\nUser: c", "d"),
        ({"messages": chat(("system", "s"), ("user", "a"), ("assistant", "b"))}, "s\n\na", "b"),
        ({"messages": chat(("user", [{"type": "text", "text": "a"}]), ("assistant", "b"))}, "a", "b"),
        ({"messages": chat(("user", "a"))}, "a", ""),
        ({"prompt": chat(("user", "a")), "completion": chat(("assistant", "b"))}, "a", "b"),
        ({"contents": chat(("user", [{"text": "a"}]), ("model", [{"text": "b"}]), text="parts")}, "a", "b"),
        (
            {
                "conversations": chat(
                    ("human", "a"), ("gpt", "b"), ("human", "c"), ("gpt", "d"), role="from", text="value"
                )
            },
            "User: a\n\nAssistant: b\n\nUser: c",
            "d",
        ),
    ],
)
def test_records_with_a_whole_prompt(record, prompt, response, write):
    pairs = list(read_pairs(DataConfig(data=write("a.jsonl", json.dumps(record))), Direction()))
    assert pairs == [Pair(prompt, response, "en", "fr", True, "a.jsonl:1")]


def test_a_table_can_hold_whole_prompts(write):
    (pair,) = read_pairs(
        DataConfig(data=write("a.csv", "Instruction,Input,Output\nTranslate.,Hi,Salut\n")), Direction()
    )
    assert pair == Pair("Translate.\nHi", "Salut", "en", "fr", True, "a.csv:2")


def test_each_record_knows_its_line(write):
    write("a.jsonl", GOOD * 3000 + "\n" + GOOD * 3000)
    origins = [pair.origin for pair in read_pairs(DataConfig(data="a.jsonl"), Direction())]
    assert origins == [f"a.jsonl:{line}" for line in range(1, 6002) if line != 3001]


def test_records_may_spread_over_lines_and_those_of_an_array_are_numbered(write):
    record = json.dumps({"en": "Hi", "fr": "Salut"}, indent=1)
    for content, origins in (
        (f"{record}\n{record}", [":1", ":5"]),
        (f"[{record},{record}]", [" (record 1)", " (record 2)"]),
    ):
        pairs = read_pairs(DataConfig(data=write("a.json", content)), Direction())
        assert [pair.origin.removeprefix("a.json") for pair in pairs] == origins


def test_flags_reach_nested_keys(write, read):
    write("a.jsonl", '{"left": {"text": "Hi"}, "right": {"text": "Salut"}}')
    assert read("a.jsonl", source_column="left.text", target_column="right.text") == [("Hi", "Salut")]


def test_records_in_other_languages_are_counted(write, read, caplog):
    assert read(write("a.jsonl", GOOD + '{"en": "Hi", "de": "Hallo"}\n{"fr": null, "en": 3}')) == [
        ("Hi", "Salut"),
        ("3", ""),
    ]
    assert "records in other languages: 1 (first: a.jsonl:2)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD * 2 + '{"en": "cut\n' + GOOD, "a.json:3: this record is not valid JSON"),
        (GOOD * 2 + '{"en": "Hi"}\n' + GOOD, "a.json:3: cannot find both"),
        (GOOD + '{"en": "Hi", "fr": ["a", "b"]}', "a.json:2: expected text"),
        (GOOD + '"Hi"', "a.json:2: expected a record"),
        (GOOD + '{"en": "\\ud83d", "fr": "x"}\n' + GOOD, "a.json:2: .* half of a character"),
        ("[" + GOOD, "a.json:1: this record is not valid JSON"),
        (GOOD + '{"en": "a", "fr": "b"\n' + GOOD, "a.json:2: this record is not valid JSON"),
        ('{"translation": {"de": "Hallo", "en": "Hi"}}', "Languages present: de, en"),
        ('{"messages": [{"text": "Hi"}]}\n' * 2, 'a.json:1: each turn of a chat needs a "role"'),
        (GOOD + '{"en": "a", "fr": "b", "x": ' + "[" * 101 + "]" * 101 + "}\n" + GOOD, "a.json:2: nesting"),
        ("[" * 100_000, "a.json:1: nesting"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_record_names_its_line(content, message, write, read):
    with pytest.raises(UserError, match=message):
        read(write("a.json", content))


def test_parquet_columns_by_name_and_damage(write, read, tmp_path):
    parquet.write_table(pa.table({"embedding": [[0.5]], "fr": ["Salut"], "en": ["Hi"]}), tmp_path / "a.parquet")
    assert read("a.parquet") == read("a.parquet", source_column="3", target_column="2") == [("Hi", "Salut")]
    with pytest.raises(UserError, match="damaged or cut short"):
        read(write("b.parquet", (tmp_path / "a.parquet").read_bytes()[:-20]))
