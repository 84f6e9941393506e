"""What each format version stored must open in every later release. These samples are never written again."""

import json
import shutil

import datasets
import keras
import numpy as np
import pytest

import gemma_keras
from gemma_keras.corpus.demo import demo_pairs
from tests.commands_run import ROOT, losses, metrics, write_tsv

SAMPLES = ROOT / "tests/samples/version_1"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
MOVED = ("--model=base", "--glossary=terms.csv")
QUICK = {"max_new_tokens": 4, "decoding": "greedy"}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "elsewhere")


def test_a_stored_run_translates_as_it_did(stored):
    model = gemma_keras.load(stored / "run", base_model=str(stored / "base"))
    model.compile()
    pairs = gemma_keras.read_pairs(stored / "set/valid_ds")
    assert [pair.source for pair in pairs] == list(datasets.load_from_disk(stored / "set/valid_ds")["source"])
    assert model.evaluate(model.dataset(pairs, max_seq_len=48), verbose=0) == pytest.approx(
        EXPECTED["val_loss"], rel=1e-5
    )
    assert model.translate(pairs[0].source, max_new_tokens=4) == EXPECTED["translation"]


def test_a_stored_run_resumes_on_its_stored_set(cli, stored):
    moved = (f"--model={stored}/base", f"--data={stored}/set", f"--output_dir={stored}/run")
    assert "checkpoint of step 3" in cli("train", f"--flagfile={stored}/run/train.flags", *moved, "--steps=5").err
    assert [line["loss"] for line in metrics(stored / "run")] == pytest.approx(EXPECTED["losses"], rel=1e-5)
    assert json.loads((stored / "run/run.json").read_text())["decoding"] == "greedy"


def test_a_run_that_was_stopped_halfway_resumes_to_the_losses_of_an_unbroken_one(cli, stored):
    run, unbroken = stored / "halfway", json.loads((SAMPLES / "halfway_unbroken.json").read_text())
    moved = (f"--model={stored}/base", f"--data={stored}/set", f"--output_dir={run}")
    assert "checkpoint of step 3" in cli("train", f"--flagfile={run}/train.flags", *moved).err
    np.testing.assert_allclose(np.array(losses(run), float), np.array(unbroken, float), rtol=1e-5)


@pytest.mark.parametrize("record", ["run/run.json", "run/checkpoints/3/checkpoint.json", "set/train_ds/manifest.json"])
def test_a_newer_version_is_refused(cli, stored, record):
    (stored / record).write_text((stored / record).read_text().replace('"format_version": 1', '"format_version": 99'))
    moved = (f"--model={stored}/base", f"--data={stored}/set", f"--output_dir={stored}/run")
    assert (
        "Upgrade gemma-keras" in cli("train", f"--flagfile={stored}/run/train.flags", *moved, "--steps=5", status=1).err
    )


@pytest.fixture(params=["version_2", "version_3"])
def expected(request, tmp_path, monkeypatch):
    """Puts a version's samples in the working folder, beside their base. Returns what their own commit gave."""
    folder = shutil.copytree(ROOT / "tests/samples" / request.param, tmp_path / "elsewhere")
    shutil.copytree(SAMPLES / "base", folder / "base")
    monkeypatch.chdir(folder)
    return json.loads((folder / "expected.json").read_text())


def assert_losses(run, stored):
    np.testing.assert_allclose(np.array(losses(run), float), np.array(stored, float), rtol=1e-5)


def update_losses(model, epochs, *callbacks):
    pairs, found = gemma_keras.read_pairs("pairs.tsv")[:12], []
    listener = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: found.append(logs["update_loss"]))
    listener.async_safe = False
    model.fit(pairs, epochs=epochs, batch_size=2, max_seq_len=48, callbacks=[listener, *callbacks], verbose=0)
    return found


def test_a_later_run_translates_both_ways_and_keeps_its_memory(expected):
    model = gemma_keras.load("run", base_model="base")
    french = model.translate("A new sentence.", target_lang="fr", **QUICK)
    english = model.translate("Une phrase nouvelle.", target_lang="en", **QUICK)
    assert [french, english] == expected["translations"]
    pair = gemma_keras.read_pairs("set", directions="en:fr,fr:en")[0]
    assert model.translate(pair.source, target_lang=pair.target_lang) == pair.target


def test_a_finished_run_is_left_alone_and_can_be_extended_on_its_set(cli, expected):
    again = ("train", "--flagfile=run/train.flags", *MOVED, "--data=set", "--output_dir=run")
    assert "already finished" in cli(*again).err
    assert "checkpoint of step 3" in cli(*again, "--steps=5", "--sample_pairs=0").err
    assert_losses("run", expected["longer"])


def test_a_later_run_that_was_stopped_halfway_resumes_from_its_text(cli, expected):
    printed = cli("train", "--flagfile=halfway/train.flags", *MOVED, "--data=pairs.tsv", "--output_dir=halfway")
    assert "checkpoint of step 3" in printed.err
    assert_losses("halfway", expected["unbroken"])


def test_a_keras_file_translates_and_trains_on_as_it_did(expected):
    model = gemma_keras.load("model.keras", base_model="base")
    assert model.translate("A new sentence.", **QUICK) == expected["keras_translation"]
    assert update_losses(model, 1) == pytest.approx(expected["keras_goes_on"], rel=1e-5)


def test_a_checkpoint_from_python_goes_on_with_the_optimizer_that_it_has(expected):
    model, checkpoints = gemma_keras.load("base", lora_rank=2), gemma_keras.Checkpoints("checkpoints")
    assert update_losses(model, 2, checkpoints) == pytest.approx(expected["second_epoch"], rel=1e-5)
    # The checkpoint that this wrote is still of that optimizer.
    assert len(update_losses(gemma_keras.load("base", lora_rank=2), 3, gemma_keras.Checkpoints("checkpoints"))) == 3


def test_a_version_1_run_resumes_from_its_text(cli, stored):
    run, unbroken = stored / "halfway", json.loads((SAMPLES / "halfway_unbroken.json").read_text())
    text = write_tsv(stored / "pairs.tsv", demo_pairs(30, 0))
    cli("train", f"--flagfile={run}/train.flags", f"--model={stored}/base", f"--data={text}", f"--output_dir={run}")
    assert_losses(run, unbroken)
