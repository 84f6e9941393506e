"""A run that has not finished can be tried, also while it trains, and can be ended."""

import gc
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import gemma_keras
from gemma_keras import runs, storage
from gemma_keras.config import ModelConfig, PromptConfig
from gemma_keras.corpus.demo import demo_pairs
from gemma_keras.formats import checkpoint_files, loading
from gemma_keras.storage.cache import cache_folder
from tests.commands_run import ROOT, TWO_EPOCHS, metrics, snapshot, weights, write_tsv
from tests.servers import bucket

SAMPLES = ROOT / "tests/samples"
FINISH = ("train", *TWO_EPOCHS, "--finish")


@pytest.fixture
def stopped(copy_of_unbroken, tmp_path):
    """A run of 24 steps that was killed after step 20, with no weights file. Its checkpoints are of steps 15 and 20."""
    run = copy_of_unbroken(finished=False)
    (run / "checkpoints/24").rename(tmp_path / "24")
    (run / "weights.safetensors").unlink()
    return run


def in_checkpoint(run, step, folder):
    """The weights of one checkpoint, as resuming reads them."""
    shutil.copytree(run / f"checkpoints/{step}", folder / f"only-{step}/{step}")
    arrays = checkpoint_files.read_newest(str(folder / f"only-{step}")).arrays
    return {name.removeprefix("weights."): each.tobytes() for name, each in arrays.items() if "weights." in name}


def latest(run):
    taken = loading.open_model(ModelConfig(model=str(run)), latest=True).run
    return taken.weights_facts()["step"], {
        name: each.tobytes() for name, each in load_file(taken.weights_path()).items()
    }


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_halfway_run_loads_at_its_checkpoint_and_stays_as_it_was(version, tmp_path, caplog):
    run = shutil.copytree(SAMPLES / f"version_{version}/halfway", tmp_path / "run")
    before = snapshot(run)
    model = gemma_keras.load(run, base_model=SAMPLES / "version_1/base")

    loaded = {name: each.tobytes() for name, each in model.network.trained_on_host().items()}
    assert loaded == in_checkpoint(run, 3, tmp_path) != weights(run)
    assert "had not finished. These are its weights of step 3 of" in caplog.text
    resources = model._state.resources
    assert (bool(resources.memories), bool(resources.glossaries)) == (version >= 2, version >= 3)
    assert snapshot(run) == before


def test_the_newer_of_the_checkpoint_and_the_weights_file_is_taken(stopped, unbroken, tmp_path):
    assert latest(stopped) == (20, in_checkpoint(stopped, 20, tmp_path))
    shutil.copy(unbroken() / "weights.safetensors", stopped)
    assert latest(stopped) == (24, weights(unbroken()))


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_none_is_an_error(cli, stopped, tmp_path, caplog):
    (stopped / "checkpoints/20/arrays/manifest.ocdbt").write_text("damaged")
    assert latest(stopped) == (15, in_checkpoint(stopped, 15, tmp_path))
    assert "checkpoints/20 is damaged" in caplog.text

    shutil.rmtree(stopped / "checkpoints")
    printed = cli("export", f"--model={stopped}", "--format=hf", f"--output={tmp_path}/out", status=1)
    assert "has not saved weights yet. If it is training, wait for its first checkpoint" in printed.err


@pytest.mark.parametrize("moment", ["_checked_record", "_orbax"])
def test_a_checkpoint_that_is_deleted_as_it_is_read_gives_way_to_the_next(
    stopped, unbroken, tmp_path, monkeypatch, caplog, moment
):
    def once_training_has_moved_on(*arguments):
        if (tmp_path / "24").exists():
            (tmp_path / "24").rename(stopped / "checkpoints/24")
            shutil.rmtree(stopped / "checkpoints/20/arrays/ocdbt.process_0")
        return real(*arguments)

    real = getattr(checkpoint_files, moment)
    monkeypatch.setattr(checkpoint_files, moment, once_training_has_moved_on)
    assert latest(stopped) == (24, weights(unbroken()))
    assert "damaged" not in caplog.text


def test_a_run_in_a_bucket_is_read_without_a_write_or_a_lasting_copy(stopped, tmp_path):
    with bucket.serve(tmp_path / "bucket") as remote:
        record = json.loads((stopped / "run.json").read_text()) | {"checkpoint_dir": f"{remote.url}/checkpoints"}
        (stopped / "run.json").write_text(json.dumps(record))
        for path, (content, _) in snapshot(stopped).items():
            name = path.relative_to(stopped).as_posix()
            storage.write_bytes(f"{remote.url}/{name if 'checkpoints/' in name else f'model/{name}'}", content)
        written = remote.requests("write")

        assert latest(f"{remote.url}/model") == (20, in_checkpoint(stopped, 20, tmp_path))
        assert (remote.requests("write"), remote.requests("delete")) == (written, [])
        gc.collect()
        assert not snapshot(cache_folder())

        storage.write_bytes(f"{remote.url}/model/run.json", json.dumps(record | {"base_fingerprint": "0"}).encode())
        with pytest.raises(gemma_keras.UserError, match="are not those of the run"):
            latest(f"{remote.url}/model")


def test_weights_that_are_never_trained_come_from_the_base(preset, tmp_path):
    model = gemma_keras.load(preset("gemma4"), lora_rank=0)
    model.save(tmp_path / "run")
    run, whole = runs.Run(str(tmp_path / "run")), weights(tmp_path / "run")
    arrays = {f"weights.{name}": np.array(each) for name, each in model.network.named().items() if each.trainable}
    identity = {"base model": run.record().base_fingerprint, "LoRA settings": None}
    checkpoint_files.write(run.file("checkpoints"), checkpoint_files.Checkpoint(7, arrays, identity, {}, {}), keep=1)
    run.write_text("run.json", run.read("run.json").decode().replace('"finished": true', '"finished": false'))

    assert len(arrays) < len(whole)
    assert latest(run.location) == (7, whole)


def test_two_steps_are_two_models_and_a_loaded_one_keeps_its_step(stopped, tmp_path):
    earlier = loading.load(ModelConfig(model=str(stopped)), PromptConfig())
    identity = earlier.identity()
    assert loading.load(ModelConfig(model=str(stopped)), PromptConfig()).identity() == identity
    (tmp_path / "24").rename(stopped / "checkpoints/24")
    assert loading.load(ModelConfig(model=str(stopped)), PromptConfig()).identity() != identity == earlier.identity()


def test_an_evaluation_and_an_export_say_that_the_run_was_unfinished(cli, stopped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    note = "The run had not finished. These are its weights of step 20 of 24."
    data = write_tsv(tmp_path / "test.tsv", demo_pairs(4, 9))

    printed = cli("evaluate", "--model=run", f"--data={data}", "--baseline=none", "--decoding=greedy")
    [folder] = tmp_path.glob("evaluations/run-test-*/step-20")
    assert printed.err.count(note) == 1
    assert "tuned at step 20" in printed.out
    assert f"run: {note}" in json.loads((folder / "scores.json").read_text())["warnings"]
    assert note in (folder / "report.html").read_text()

    shutil.copy(folder / "scores.json", stopped)  # As when the run is about to finish.
    assert note in cli("export", "--model=run", "--format=hf", "--output=out").err
    card = (tmp_path / "out/README.md").read_text()
    assert all(words in card for words in (note, "| steps | 20 of 24 |", "This run was not scored."))


def test_a_card_from_python_names_the_step_for_as_long_as_the_weights_are_that_steps(stopped, unbroken, tmp_path):
    def card(model):
        model.export(tmp_path / "out", format="hf")
        return (tmp_path / "out/README.md").read_text()

    model = gemma_keras.load(stopped)
    model.save(tmp_path / "saved")
    for text in (card(model), card(gemma_keras.load(tmp_path / "saved"))):
        assert "had not finished. These are its weights of step 20 of 24." in text
        assert "| steps | 20 of 24 |" in text
    base = loading.open_base(runs.Run(str(tmp_path / "saved")))
    assert base.fingerprint == runs.Run(str(stopped)).record().base_fingerprint

    model.trainable_variables[0].assign_add(np.ones(model.trainable_variables[0].shape))
    assert "20 of 24" not in card(model)
    finished = card(gemma_keras.load(unbroken()))
    assert "| steps | 24 |" in finished
    assert "had not finished" not in finished


def test_a_run_that_is_training_can_be_tried_but_not_ended(cli, stopped, tmp_path):
    (tmp_path / "in.txt").write_text("The cat sees a dog.\n")
    before = snapshot(stopped)
    with storage.lock(str(stopped)):
        printed = cli("translate", f"--model={stopped}", f"--input={tmp_path}/in.txt", "--decoding=greedy")
        assert "in use by another run" in cli(*FINISH, f"--output_dir={stopped}", status=1).err
    assert "its weights of step 20 of 24" in printed.err
    assert printed.out.count("\n") == 1
    assert snapshot(stopped) == before
    assert "no saved run to finish" in cli(*FINISH, f"--output_dir={tmp_path}/new", status=1).err


def test_finishing_validates_the_checkpoint_and_keeps_it_if_it_is_the_best(cli, stopped, tmp_path):
    run, stopped_at = runs.Run(str(stopped)), in_checkpoint(stopped, 20, tmp_path)
    run.write_weights(runs.WEIGHTS, {"worse": np.zeros(1)}, step=16, val_loss=metrics(stopped)[15]["val_loss"])

    # By this flag step 20 was due for validation, but it had none.
    printed = cli(*FINISH, f"--output_dir={stopped}", "--validate_every=10")

    assert "Finishing the run at the checkpoint of step 20, of 24" in printed.err
    assert (metrics(stopped)[-1]["step"], weights(stopped)) == (20, stopped_at)
    assert metrics(stopped)[-1]["val_loss"] < metrics(stopped)[15]["val_loss"]
    assert "finish" not in (stopped / "train.flags").read_text().replace(str(stopped), "")
    assert run.record().finished


def test_finishing_keeps_better_weights_from_past_the_checkpoint_with_their_curves(cli, stopped, unbroken):
    shutil.copy(unbroken() / "weights.safetensors", stopped)
    cli(*FINISH, f"--output_dir={stopped}")
    assert weights(stopped) == weights(unbroken())
    assert [line["step"] for line in metrics(stopped) if "val_loss" in line] == [8, 16, 20, 24]
