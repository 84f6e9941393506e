"""What version 1 stored must open in every later release. These samples are never written again."""

import json
import shutil

import datasets
import numpy as np
import pytest

import gemma_keras
from tests.commands_run import ROOT, losses, metrics

SAMPLES = ROOT / "tests/samples/version_1"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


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
