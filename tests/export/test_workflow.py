"""The arguments, the output location and the model card."""

import dataclasses
import json
import shutil

import pytest
import yaml

import gemma_keras
from gemma_keras import UserError, runs
from gemma_keras.formats.hf import folder as hf
from tests import tiny_models
from tests.export import exports


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("model", "form", "output", "words"),
    [
        ("absent", "hf", "", "Pass --output"),
        ("absent", "hf", "out.gguf", "writes a folder"),
        ("absent", "hf", "wandb://me/model", "on a disk or in a bucket"),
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


def test_overwrite_replaces_an_edited_or_foreign_file_and_leaves_the_others(tuned, tmp_path):
    run = tuned("gemma1")
    written = contents(run.export("hf"))
    edited = shutil.copytree(run.export("hf"), tmp_path / "edited")
    foreign = tmp_path / "foreign"
    foreign.mkdir()
    for folder in (edited, foreign):
        (folder / "README.md").write_text("mine")
        (folder / "LICENSE").write_text("mine")
        with pytest.raises(UserError, match="pass --overwrite"):
            exports.export(run.run, "hf", folder)
        assert (folder / "README.md").read_text() == "mine"
        exports.export(run.run, "hf", folder, overwrite=True)
        assert contents(folder) == written | {"LICENSE": b"mine"}

    (tmp_path / "mine.gguf").write_text("mine")
    exports.export(run.run, "gguf", tmp_path / "mine.gguf", overwrite=True)
    assert (tmp_path / "mine.gguf").read_bytes().startswith(b"GGUF")


def test_overwrite_spares_inputs_and_runs_and_mixes_no_two_models(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(hf, "SHARD_BYTES", 30_000)
    lora = tuned("gemma2-27b")
    other_run = shutil.copytree(tuned("gemma1").run, tmp_path / "run")
    for name in ("adapter_config.json", "model.safetensors"):
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_text("{}")
    refused = {
        lora.run: "is an input of this command",
        lora.base: "is an input of this command|another model's",
        other_run: "is a run folder",
        tmp_path / "adapter_config.json": "another model's adapter_config.json",
        # The single file would win over the export's shards.
        tmp_path / "model.safetensors": "another model's model.safetensors",
    }
    for folder, words in refused.items():
        before = contents(folder)
        with pytest.raises(UserError, match=words):
            exports.export(lora.run, "hf", folder, overwrite=True)
        assert contents(folder) == before
    before = contents(lora.base)
    with pytest.raises(UserError, match="is an input of this command"):
        exports.export(lora.run, "keras", lora.base, overwrite=True)
    assert contents(lora.base) == before


def test_no_export_holds_the_runs_examples_memory_or_glossary(tuned, tmp_path):
    (tmp_path / "terms.tsv").write_text("quokka\twombat\n")
    model = gemma_keras.load(tuned("gemma1").base, lora_rank=2, matches=1, glossary=str(tmp_path / "terms.tsv"))
    pairs = [(f"{pair.source} quokka", f"{pair.target} wombat") for pair in tiny_models.PAIRS[:9]]
    model.dataset(pairs)
    model.save(tmp_path / "run")
    assert b"wombat" in b"".join(contents(tmp_path / "run").values())

    for form in ("keras", "hf", "peft", "gguf"):
        files = contents(exports.export(tmp_path / "run", form, tmp_path / form))
        assert not [name for name, content in files.items() if b"quokka" in content or b"wombat" in content]
        card = files["README.md"].decode()
        assert "This export holds neither" in card
        assert "fine-tuned to translate en to fr" in card
        assert "translation" in yaml.safe_load(card.split("---\n")[1])["tags"]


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
    assert "# Gemma 3 (base), fine-tuned" in card
    assert "trimmed" not in card
    for secret in ("/home", "hunter2", "private", str(tmp_path.parent)):
        assert secret not in card

    run.write_text(runs.SCORES, "{")
    with pytest.raises(UserError, match=r"scores\.json is damaged"):
        exports.export(run.location, "hf", tmp_path / "out")
