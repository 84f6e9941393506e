"""Saved data sets, and the hub through the real `datasets` client."""

import json
import os
import subprocess
import sys

import datasets
import pytest

from gemma_keras.config import DataConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.split import load_corpus
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction
from tests.servers.hub_datasets import serve_dataset

CLIENT = """
import json, sys
from gemma_keras.config import DataConfig
from gemma_keras.text.languages import Direction
from gemma_keras.corpus.split import load_corpus
from gemma_keras.errors import UserError

for flags in json.loads(sys.argv[1]):
    direction = Direction(flags.pop("source_lang", "en"), flags.pop("target_lang", "fr"))
    try:
        with load_corpus(DataConfig(**flags), direction) as corpus:
            print(json.dumps([[pair.source for pair in side] for side in (corpus.train(), corpus.validation())]))
    except UserError as error:
        print(json.dumps(str(error)))
"""


def records(names, other="fr"):
    return [{"id": name, "translation": {"en": name, other: f"{other} {name}"}} for name in names]


CONFIGS = {
    "de-en": {"train": records("xy", "de")},
    "en-fr": {"train": records("abcd"), "validation": records("de"), "test": records("t")},
}


def sources(data, **flags):
    with load_corpus(DataConfig(data=data, **flags), Direction()) as corpus:
        return ["".join(pair.source for pair in side) for side in (corpus.train(), corpus.validation())]


def ask_client(url, home, *requests, offline=False):
    """The client reads its endpoint once, on import, so each server needs a new process."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": url, "HF_HOME": str(home), "HF_HUB_OFFLINE": str(int(offline))}
    command = [sys.executable, "-c", CLIENT, json.dumps(requests)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()]


def test_a_saved_dataset_dict_brings_its_validation_split(tmp_path):
    splits = {name: datasets.Dataset.from_list(rows) for name, rows in CONFIGS["en-fr"].items()}
    datasets.DatasetDict(splits).save_to_disk(tmp_path, num_shards={"train": 2, "validation": 1, "test": 1})
    assert sources(str(tmp_path)) == ["abc", "de"]
    assert sources(str(tmp_path), validation_fraction=0) == ["abcd", ""]
    assert sources(f"{tmp_path}:test", validation_data=str(tmp_path)) == ["t", "de"]
    assert list(map(len, sources(str(tmp_path / "train"), validation_fraction=0.25))) == [3, 1]
    with pytest.raises(UserError, match=r"no split dev\. It has: train, validation, test"):
        sources(f"{tmp_path}:dev")


def prepare(folder, train, validation):
    for name, pairs in {"train_ds": train, "valid_ds": validation}.items():
        rows = [{**pair._asdict(), "input_tokens": [2, 7], "target_mask": [False, True]} for pair in pairs]
        datasets.Dataset.from_list(rows).save_to_disk(folder / name)
    return str(folder)


def test_a_prepared_folder_is_read_as_the_text_it_was_made_from(tmp_path):
    train, validation = Pair("Sag: ", " Ja", "de", "pt-BR", True), Pair("Hi", "Hej", "en", "sv", context="menu")
    with load_corpus(DataConfig(data=prepare(tmp_path, [train], [validation])), Direction("en", "sv")) as corpus:
        assert [pair._replace(origin="") for pair in (*corpus.train(), *corpus.validation())] == [train, validation]


def test_a_prepared_folder_gives_only_the_direction_asked_for(tmp_path, read, read_as_version_2):
    pairs = [Pair("Yes", "Oui", "en", "fr-CA"), Pair("Non", "No", "fr", "en"), Pair("Ja", "Yes", "de", "en")]
    folder = prepare(tmp_path, pairs, [Pair("Hi", "Salut", "en", "fr")])
    assert read(folder) == [("Yes", "Oui")]
    assert read(folder, source_lang="fr", target_lang="en") == [("Non", "No")]
    with load_corpus(DataConfig(data=folder), Direction("fr", "en")) as corpus:
        assert (corpus.train_count, corpus.validation_count) == (1, 0)
    with pytest.raises(UserError, match=r"no en to de pairs\. Languages present: en to fr-CA, fr to en, de to en"):
        read(folder, target_lang="de")
    assert len(read_as_version_2(folder)) == 3


def test_the_hub_online_and_then_from_the_cache(tmp_path):
    books = {"data": "hf://some/books"}
    with serve_dataset("some/books", CONFIGS) as url:
        own_split, other_order, named, no_pair, no_config, no_set = ask_client(
            url,
            tmp_path,
            books,
            {**books, "target_lang": "German"},
            {"data": "hf://some/books/en-fr:test", "source_lang": "fr", "target_lang": "en"},
            {**books, "target_lang": "ja"},
            {"data": "hf://some/books/en-it"},
            {"data": "hf://some/boks"},
        )
    assert own_split == [["a", "b", "c"], ["d", "e"]]
    assert other_order == [["x", "y"], []]
    assert named == [["fr t"], []]
    assert "no config for en and ja. It has: de-en, en-fr" in no_pair
    assert "no config en-it" in no_config
    assert "no data set hf://some/boks" in no_set
    cached, not_cached = ask_client(url, tmp_path, books, {"data": "hf://some/news"}, offline=True)
    assert cached == own_split
    assert "Cannot reach" in not_cached


def test_the_start_of_a_large_set_is_streamed(tmp_path):
    with serve_dataset("some/books", CONFIGS, stated_bytes=10**10) as url:
        assert ask_client(url, tmp_path, {"data": "hf://some/books", "max_pairs": 2}) == [[["a", "b"], ["d", "e"]]]
    assert not [*tmp_path.rglob("*.parquet"), *tmp_path.rglob("*.arrow")]


def test_a_gated_set_says_how_to_get_in(tmp_path):
    with serve_dataset("some/books", CONFIGS, gated=True) as url:
        (message,) = ask_client(url, tmp_path, {"data": "hf://some/books"})
    assert "is gated" in message
    assert "HF_TOKEN" in message
