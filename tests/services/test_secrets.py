import os
from pathlib import Path
from unittest import mock

from gemma_keras import secrets


def test_the_environment_wins_over_colab(colab, monkeypatch):
    assert secrets.find("HF_TOKEN") is None
    colab["HF_TOKEN"] = " from-colab\n"
    assert secrets.find("HF_TOKEN") == "from-colab"
    monkeypatch.setenv("HF_TOKEN", "from-environment")
    assert secrets.find("HF_TOKEN") == "from-environment"


def test_the_line_that_the_hint_gives_hands_a_key_to_commands(colab, python):
    colab["KAGGLE_API_TOKEN"] = "token"
    with mock.patch.dict(os.environ):
        exec(secrets.colab_hint("KAGGLE_API_TOKEN").split("`")[3])
        command = python("import os; print(os.environ['KAGGLE_API_TOKEN'])")
    assert command.communicate()[0] == "token\n"


def test_scrub_hides_keys_and_keeps_ordinary_settings(monkeypatch):
    monkeypatch.setenv("KAGGLE_KEY", "a-kaggle-key")
    ordinary = {"model": "hf://org/name@main", "prefix": "In French? ", "stop_token": "<eos>", "target_tokens": 7}
    private = {
        "data": ["https://me:p@ss@host/a.en,https://host/a.fr?Signature=abc"],
        "nested": {"wandb_api_key": "k", "file": Path("/x/a-kaggle-key"), "note": "my given-key-1"},
    }
    assert secrets.scrub(ordinary | private, "given-key-1") == ordinary | {
        "data": ["https://***@host/a.en,https://host/a.fr?***"],
        "nested": {"wandb_api_key": "***", "file": "/x/***", "note": "my ***"},
    }
