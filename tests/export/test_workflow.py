"""The arguments, the output location and the model card."""

import dataclasses
import json
import shutil

import pytest
import yaml

from gemma_keras import UserError, runs
from tests.export import exports


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("model", "form", "output", "words"),
    [
        ("absent", None, "out", "Pass --format"),
        ("absent", "hf", "", "Pass --output"),
        ("", "hf", "out", "Pass --model"),
        ("absent", "hf", "out.gguf", "writes a folder"),
        ("absent", "hf", "hf://me/model", "on a disk or in a bucket"),
        ("absent", "hf", "mine", "will not be replaced"),
        ("absent", "hf", "mine/notes.txt", "a file has that name"),
    ],
)
def test_mistakes_are_reported_before_the_model_is_opened(tmp_path, monkeypatch, model, form, output, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=words):
        exports.export(model, form, output)
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "notes.txt"]


def test_an_export_is_replaced_whole_or_not_at_all(tuned, tmp_path):
    lora = tuned("gemma2-27b")
    folder = shutil.copytree(lora.export("hf"), tmp_path / "out")
    before = contents(folder)
    with pytest.raises(UserError, match="does not hold the weights"):  # Found at the first weight, well into writing.
        exports.export(lora.run, "gguf", folder, base_model=str(tuned("gemma1").base))
    with pytest.raises(UserError, match="is an input of this command"):
        exports.export(folder, "gguf", folder)
    assert contents(folder) == before

    exports.export(lora.run, "gguf", folder)
    assert "model.gguf" in contents(folder)
    assert "model.safetensors" not in contents(folder)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_card_tells_the_runs_story_and_no_secrets(tuned, tmp_path):
    run = runs.Run(str(shutil.copytree(tuned("gemma3-27b").run, tmp_path / "run")))
    record = dataclasses.replace(
        run.record(),
        data={"name": "/home/ana/<b>|pairs.tsv,https://ana:hunter2@host/x.fr?sig=hunter2", "train_pairs": 190},
        settings={"learning_rate": 0.0007, "output_dir": "/home/ana/run"},
        examples=[["private source", "private target"]],
    )
    run.write_record(record)
    scores = {"tuned": {"chrf": 41.26, "bleu": 20.0}, "base": None, "sentences": 10, "signatures": {"chrf": "nc:6"}}
    run.write_text(runs.SCORES, json.dumps(scores | {"verdict": "/home/ana/run scores chrF 41.3."}))

    card = (exports.export(run.location, "hf", tmp_path / "out") / "README.md").read_text()

    assert yaml.safe_load(card.split("---\n")[1])["license"] == "gemma"
    for told in ("Gemma Terms of Use", r"\<b\>\|pairs.tsv", "| 190 |", "0.0007", "| tuned | 41.3 | 20.0 |", "int8"):
        assert told in card
    assert "\nrun scores chrF 41.3.\n" in card
    assert json.dumps(f"<start_of_turn>user\n{exports.AWKWARD_PREFIX}", ensure_ascii=False) in card
    assert "# Gemma 3 (base), fine-tuned to translate en to fr" in card
    assert "trimmed" not in card
    for secret in ("/home", "hunter2", "private", str(tmp_path.parent)):
        assert secret not in card

    run.write_text(runs.SCORES, "{")
    with pytest.raises(UserError, match=r"scores\.json is damaged"):
        exports.export(run.location, "hf", tmp_path / "out")
