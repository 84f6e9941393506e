"""What gemma-keras wrote into a folder of data is not read as more data."""

import json
import shutil
from pathlib import Path

import pytest

from gemma_keras.corpus.files.own_output import suggestions
from gemma_keras.corpus.pairs import json_line
from gemma_keras.errors import UserError
from gemma_keras.evaluation.comparison import System, compare
from gemma_keras.storage import receipts
from tests.commands_run import ROOT

SAMPLES = ROOT / "tests/samples/version_1"
DROPPED = json_line({"reason": "duplicate", "origin": "a.tsv:2", "source": "Old", "target": "Vieux"})


def evaluation(write, folder):
    tuned = System(name="tuned", outputs=["Salut"], cut_off=[False], loss=None)
    task = {"source_lang": "en", "target_lang": "fr", "translation": True, "seed": 0}
    scores = compare(sources=["Hi"], references=["Salut"], tuned=tuned, base=None, **task).as_json()
    write(f"{folder}/scores.json", json.dumps(scores, indent=2))
    write(f"{folder}/tuned.txt", "Tuned\tRéglé\n")


@pytest.mark.parametrize("data", [".", "**/*"])
def test_runs_sets_evaluations_and_exports_are_passed_over(data, write, read, caplog):
    write("a.tsv", "Hi\tSalut\n")
    shutil.copytree(SAMPLES / "run", "runs/one")
    shutil.copytree(SAMPLES / "set", "prepared")
    write("prepared/dropped.jsonl", DROPPED)
    evaluation(write, "evaluations/one")
    write("export/gemma_keras_export.json", '{"format": "hf"}')
    write("export/assets/table.tsv", "Token\tJeton\n")
    assert read(data) == [("Hi", "Salut")]
    assert not caplog.text


def test_data_in_the_same_folder_as_a_run_is_read(write, read):
    shutil.copytree(SAMPLES / "run", "corpus")
    evaluation(write, "corpus")
    write("corpus/dropped.jsonl", DROPPED)
    with pytest.raises(UserError, match="only files that gemma-keras wrote"):
        read("corpus")
    write("corpus/a.tsv", "Hi\tSalut\n")
    assert read("corpus") == [("Hi", "Salut")]


@pytest.mark.parametrize("name", ["run.json", "manifest.json", "scores.json", "dropped.jsonl"])
def test_a_user_s_file_with_one_of_our_names_is_data_and_hides_nothing(name, write, read):
    write(f"corpus/{name}", '{"source": "Hi", "target": "Salut"}')
    write("corpus/tuned.txt", "Yes\tOui\n")
    assert read("corpus") == [("Hi", "Salut"), ("Yes", "Oui")]


@pytest.mark.parametrize("name", ["fr.json", "deep/down/fr.json"])
def test_the_receipt_tells_the_model_s_texts_from_people_s(name, write):
    write(f"out/{name}", '{"a": "Salut toi", "b": "Oui", "c": "42"}')
    path, texts = Path("out", name), ["Salut  toi", "Oui", "42", "Bonjour"]
    assert [text for text in texts if text in suggestions(path)] == []
    hashes = [receipts.text_hash("Salut toi")], [receipts.text_hash("Oui")]
    written = receipts.Written(receipts.fingerprint(str(path)), *hashes)
    receipts.write("out/.gemma-keras.translate-0.json", {name: written})
    assert [text for text in texts[:3] if text in suggestions(path)] == ["Salut  toi", "42"]
    path.write_text('{"a": "Salut toi", "b": "Oui", "c": "Bonjour"}')
    assert [text for text in texts if text in suggestions(path)] == ["Salut  toi"]
    assert "<g2>Salut</g2> toi" in suggestions(path)


def test_dropped_pairs_can_be_read_by_name(write, read):
    assert read(write("dropped.jsonl", DROPPED)) == [("Old", "Vieux")]
