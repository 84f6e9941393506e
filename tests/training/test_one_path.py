"""`train` and `fit` are two doors to one path."""

import json

import pytest

import gemma_keras
from tests.commands_run import metrics, weights, write_tsv
from tests.tiny_models import PAIRS
from tests.training.test_as_typed import fit

PROMPT = {"lora_rank": 2, "matches": 1}


def test_with_default_training_settings_both_give_the_same_losses_scores_and_run(cli, preset, tmp_path):
    data, run, saved = write_tsv(tmp_path / "pairs.tsv", PAIRS[:40]), tmp_path / "run", tmp_path / "saved"
    terms = write_tsv(tmp_path / "terms.tsv", [("en", "fr"), ("dog", "chien")])
    flags = [f"--{name}={value}" for name, value in PROMPT.items()]
    cli(
        "train",
        f"--model={preset('gemma1')}",
        f"--data={data}",
        *flags,
        f"--glossary={terms}",
        "--epochs=2",
        f"--output_dir={run}",
    )

    def script(epochs, *callbacks, data=data):
        train, validation = gemma_keras.split_pairs(data)
        model = gemma_keras.load(preset("gemma1"), glossary=terms, **PROMPT)
        return model, validation, *fit(model, train, validation_data=validation, epochs=epochs, callbacks=callbacks)

    model, validation, history, losses = script(2, gemma_keras.TranslationScores())
    lines = metrics(run)
    assert losses == [line["loss"] for line in lines]
    assert lines[0]["learning_rate"] > lines[-1]["learning_rate"] == history["learning_rate"][-1]
    for name in ("val_loss", "val_chrf", "val_bleu"):
        assert history[name] == pytest.approx([line[name] for line in lines if name in line], rel=1e-5)

    model.save(saved)
    assert weights(saved) == weights(run)
    for name in ("sources.npy", "glossary.jsonl", "training_pairs.jsonl"):
        assert sorted((saved / name).read_bytes().splitlines()) == sorted((run / name).read_bytes().splitlines())
    ours, theirs = (json.loads((folder / "run.json").read_text()) for folder in (saved, run))
    assert ours["data"].items() < theirs["data"].items()
    assert {name for name in ours if ours[name] != theirs[name]} == {"data", "settings"}
    verdict, wanted = model.compare(validation), json.loads((run / "scores.json").read_text())
    assert (verdict["outcome"], verdict["next_step"]) == (wanted["outcome"], wanted["next_step"])
    assert verdict["tuned"]["chrf"] == wanted["tuned"]["chrf"]

    # Each checks the other's checkpoints, and goes on from them.
    with pytest.raises(gemma_keras.UserError, match="pairs was 36 and is now 27"):
        script(3, gemma_keras.Checkpoints(run / "checkpoints"), data=PAIRS[:30])
    *_, more = script(3, gemma_keras.Checkpoints(run / "checkpoints"))
    assert 2 * len(more) == len(losses)


def test_train_checks_a_checkpoint_that_fit_wrote(cli, preset, tmp_path, monkeypatch):
    model = gemma_keras.load(preset("gemma1"), lora_rank=2)
    fit(model, PAIRS[:30], max_seq_len=40, callbacks=[gemma_keras.Checkpoints(tmp_path / "checkpoints")])
    monkeypatch.setenv("AIP_CHECKPOINT_DIR", str(tmp_path / "checkpoints"))
    command = ("train", f"--model={preset('gemma1')}", f"--data={write_tsv(tmp_path / 'a.tsv', PAIRS[:30])}")
    command += (
        "--lora_rank=2",
        "--max_seq_len=40",
        "--validation_fraction=0",
        "--epochs=2",
        f"--output_dir={tmp_path}/run",
    )
    assert "pairs was 30 and is now 29" in cli(*command, "--max_pairs=29", status=1).err
    assert "--dtype was 'float32'" in cli(*command, "--dtype=bfloat16", status=1).err
    assert "Resuming from the checkpoint" in cli(*command).err
