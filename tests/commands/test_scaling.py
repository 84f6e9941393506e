"""A run never ends worse than it started."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import gemma_keras
from gemma_keras import runs
from gemma_keras.formats import checkpoint_files
from gemma_keras.inference.generator import Generator
from tests.commands_run import TWO_EPOCHS, metrics, write_tsv
from tests.inference.scripted import answer_with

DATA = ("--data=demo", "--max_pairs=116", "--max_seq_len=48", "--batch_size=4", "--steps=2")


def weights(run):
    return load_file(run / runs.WEIGHTS)


def test_weights_that_a_huge_rate_has_spoilt_give_way_to_the_starting_point(cli, unbroken, tmp_path):
    base, command = unbroken(), (*DATA, "--sample_pairs=0", "--lora_rank=0", "--learning_rate=1")
    result = cli("train", f"--model={base}", *command, f"--output_dir={tmp_path}")
    assert "the run keeps the base model's weights, unchanged" in result.out
    np.testing.assert_equal(weights(tmp_path), weights(base))
    start = runs.Run(str(base)).weights_facts()["val_loss"]
    assert f"Before training: validation loss {start:.4f}" in result.err
    assert runs.Run(str(tmp_path)).weights_facts()["val_loss"] == pytest.approx(start)
    assert metrics(tmp_path)[-1]["val_loss"] > start


def test_a_run_that_improves_keeps_its_weights_whole(cli, unbroken):
    assert "worse" not in cli("train", *TWO_EPOCHS, f"--output_dir={unbroken()}").out
    assert "scale" not in runs.Run(str(unbroken())).weights_facts()


@pytest.fixture
def translating_by_size(monkeypatch):
    """Makes the model translate well only while its adapters are in a range of sizes, whatever its loss does."""
    references = {pair.source: pair.target for pair in gemma_keras.read_pairs("demo", max_pairs=116)}
    sizes, make = [], Generator.__init__

    def note_size(self, model, *args, **kwargs):
        make(self, model, *args, **kwargs)
        sizes.append(sum(float(abs(each).sum()) for name, each in model.weights().items() if name.endswith("lora_b")))

    def answer(source):
        share = sizes[-1] / max(*sizes, 1e-30)
        return references[source][: {0: -4, 0.25: -2, 0.5: None, 1: -6}[round(share, 2)]]

    monkeypatch.setattr(Generator, "__init__", note_size)
    answer_with(monkeypatch, answer)


def test_a_tuned_base_is_compared_by_chrf_and_the_best_scale_is_kept(cli, unbroken, tmp_path, translating_by_size):
    command = ("train", f"--model={unbroken()}", *DATA, "--lora_rank=2", f"--output_dir={tmp_path}")
    note = "so the run keeps 50% of the change"
    assert note in cli(*command).out
    assert note in json.loads((tmp_path / runs.SCORES).read_text())["warnings"][-1]
    trained = checkpoint_files.read_newest(str(tmp_path / runs.CHECKPOINTS)).arrays
    wanted = {name: trained[f"weights.{name}"] * (0.5 if "lora_b" in name else 1) for name in weights(tmp_path)}
    np.testing.assert_equal(weights(tmp_path), wanted)

    record = tmp_path / "run.json"  # As if it had been killed before its verdict.
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    assert note in cli(*command).out
    np.testing.assert_equal(weights(tmp_path), wanted)


def test_a_resumed_run_with_other_sample_pairs_is_still_compared(cli, unbroken, tmp_path, translating_by_size):
    command = ("train", f"--model={unbroken()}", *DATA, "--lora_rank=2", f"--output_dir={tmp_path}")
    assert "worse" not in cli(*command, "--sample_pairs=0", "--learning_rate=1e-5").out
    assert "keeps 50% of the change" in cli(*command, "--steps=3", "--learning_rate=1e-5").out


def test_a_base_gets_no_credit_for_pairs_that_it_was_trained_on(cli, unbroken, tmp_path):
    trained_on, _ = gemma_keras.split_pairs("demo", max_pairs=116)
    seen = write_tsv(tmp_path / "seen.tsv", trained_on[:8])
    command = (*DATA, f"--validation_data={seen}", "--sample_pairs=0", "--lora_rank=0", "--learning_rate=1")
    assert "worse" not in cli("train", f"--model={unbroken()}", *command, f"--output_dir={tmp_path}/run").out
