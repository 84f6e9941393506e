"""Real training processes are killed and signalled, and must end with an unbroken run's losses and weights."""

import errno
import math
import os
import shutil
import signal

import pytest

from gemma_keras import storage
from gemma_keras.cli.flags import Flags
from gemma_keras.config import TrainSettings
from gemma_keras.formats import checkpoint_files
from gemma_keras.training import resume
from tests.commands_run import (
    ROOT,
    SAVING,
    TWO_EPOCHS,
    UPDATE,
    VALIDATION,
    finish,
    losses,
    metrics,
    snapshot,
    start,
    weights,
)
from tests.event_files import scalars

LORA = "--lora_rank=2"


@pytest.mark.parametrize("flags", [(), (LORA,)], ids=["full", "lora"])
def test_a_run_killed_during_a_save_and_then_mid_epoch_resumes_exactly(cli, unbroken, tmp_path, flags):
    command = ("train", *TWO_EPOCHS, *flags, f"--output_dir={tmp_path}")
    process = start(*command, pause=(SAVING, 2))
    process.stderr.close()  # A log that nobody reads must not end the run.
    process.wait_for_pause()
    process.kill()
    finish(process, -signal.SIGKILL)
    assert {path.name.isdecimal() for path in (tmp_path / "checkpoints").iterdir()} == {False, True}

    process = start(*command, pause=(UPDATE, 14))
    process.wait_for_pause()
    assert len(metrics(tmp_path)) == 18
    assert "in use" in cli(*command, status=1).err
    process.kill()
    assert "Resuming from the checkpoint of step 5" in finish(process, -signal.SIGKILL).err

    assert "Resuming from the checkpoint" in cli(*command).err
    assert losses(tmp_path) == losses(unbroken(*flags))
    assert weights(tmp_path) == weights(unbroken(*flags))
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["15", "20", "24"]
    assert scalars(tmp_path / "tensorboard")["loss"] == [(step, loss) for step, loss, _ in losses(tmp_path)]


def test_signals_save_the_step_that_they_arrive_in_even_during_a_validation(cli, unbroken, tmp_path):
    command = ("train", *TWO_EPOCHS, "--checkpoint_every=1000", f"--output_dir={tmp_path}")

    def stop(number, pause, *steps):
        process = start(*command, pause=pause)
        process.wait_for_pause()
        process.send_signal(number)
        process.resume()
        err, step = finish(process, 128 + number).err, len(metrics(tmp_path))
        assert f"Stopped at step {step}," in err
        assert "add --finish" in err
        assert checkpoint_files.steps(f"{tmp_path}/checkpoints")[-1] == step in steps

    # The validation is given up, since a preempted machine has only seconds, and the resumed run makes up for it.
    stop(signal.SIGTERM, (VALIDATION, 1), 8)
    assert "val_loss" not in metrics(tmp_path)[7]
    stop(signal.SIGINT, (UPDATE, 3), 11, 12)  # Where steps are short, the next one is under way by then.
    assert "val_loss" in metrics(tmp_path)[7]
    cli(*command)
    assert losses(tmp_path) == losses(unbroken())
    assert weights(tmp_path) == weights(unbroken())
    assert [step for step, _ in scalars(tmp_path / "tensorboard")["val_loss"]] == [8, 16, 24]


@pytest.mark.parametrize("damage", ["flipped", "torn"])
def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(cli, unbroken, copy_of_unbroken, damage):
    run = copy_of_unbroken(finished=False)
    largest = max((run / "checkpoints/24").rglob("*"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content if damage == "flipped" else content[:1000])

    (run / "checkpoints/.23.incoming/new").mkdir(parents=True)  # What a kill leaves.
    (run / "checkpoints/.22.incoming.lock").touch()

    result = cli("train", *TWO_EPOCHS, f"--output_dir={run}")
    assert not list((run / "checkpoints").glob(".*"))
    assert "checkpoints/24 is damaged" in result.err
    assert "Resuming from the checkpoint of step 20" in result.err
    assert losses(run) == losses(unbroken())


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "unfinished"])
@pytest.mark.parametrize("damage", [truncate, os.remove], ids=["truncated", "missing"])
def test_lost_weights_are_restored_from_the_last_checkpoint(cli, unbroken, copy_of_unbroken, damage, finished):
    run = copy_of_unbroken(finished=finished)
    if not finished:
        shutil.rmtree(run / "checkpoints/24")
    damage(run / "weights.safetensors")

    messages = cli("train", *TWO_EPOCHS, f"--output_dir={run}").err

    assert f"Resuming from the checkpoint of step {24 if finished else 20}" in messages
    assert f"The best weights, of step {24 if finished else 16}, are lost" in messages
    if finished or damage is truncate:  # Otherwise only the checkpoint tells that there were weights.
        assert "weights.safetensors is damaged or missing" in messages
    assert weights(run) == weights(unbroken())
    assert [line[:2] for line in losses(run)] == [line[:2] for line in losses(unbroken())]


@pytest.mark.parametrize(("damage", "finished"), [(truncate, True), (os.remove, True), (truncate, False)])
def test_lost_weights_with_no_checkpoint_are_an_error_that_changes_nothing(cli, copy_of_unbroken, damage, finished):
    run = copy_of_unbroken(finished=finished)
    shutil.rmtree(run / "checkpoints")
    damage(run / "weights.safetensors")
    before = snapshot(run)

    result = cli("train", *TWO_EPOCHS, f"--output_dir={run}", status=1)

    assert f"{run}/weights.safetensors is damaged or missing, and there is no checkpoint" in result.err
    assert result.out == ""
    assert snapshot(run) == before


def test_more_steps_continue_a_finished_run_whose_checkpoints_hold_the_adapters_only(cli, unbroken, copy_of_unbroken):
    run = copy_of_unbroken(LORA)
    names = checkpoint_files.read_newest(f"{run}/checkpoints").arrays
    assert all(".lora_" in name or name.startswith("optimizer.") for name in names)
    assert "longer schedule of 28 steps" in cli("train", *TWO_EPOCHS, LORA, "--steps=28", f"--output_dir={run}").err
    assert losses(run)[:24] == losses(unbroken(LORA))
    assert [step for step, _, _ in losses(run)] == list(range(1, 29))
    assert metrics(run)[24]["learning_rate"] > metrics(run)[23]["learning_rate"]


def test_a_full_disk_stops_the_run_and_harms_no_checkpoint(cli, unbroken, tmp_path, monkeypatch):
    def orbax_until_the_disk_is_full():
        if storage.exists(f"{tmp_path}/checkpoints/10"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real()

    real, command = checkpoint_files._orbax, ("train", *TWO_EPOCHS, f"--output_dir={tmp_path}")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_files, "_orbax", orbax_until_the_disk_is_full)
        assert "the disk is full. Free" in cli(*command, status=1).err
    assert "Resuming from the checkpoint of step 10" in cli(*command).err
    assert losses(tmp_path) == losses(unbroken())


def test_a_loss_that_is_not_finite_stops_the_run_and_is_never_saved(cli, tmp_path):
    flags = ("--learning_rate=1e30", "--checkpoint_every=1", "--validation_fraction=0", f"--output_dir={tmp_path}")
    assert "not finite" in cli("train", *TWO_EPOCHS, *flags, status=1).err
    assert all(math.isfinite(line["loss"]) for line in metrics(tmp_path))
    assert checkpoint_files.read_newest(f"{tmp_path}/checkpoints").step <= len(metrics(tmp_path))


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--model=tiny --data=demo", "tiny-demo-350678"),
        ("--model=tiny --data=demo --steps=9 --epochs=2 --checkpoint_every=3", "tiny-demo-350678"),
        ("--model=tiny --data=demo --seed=1", "tiny-demo-3584a1"),
        ("--flagfile=flags/opus_books.flags", "gemma3_1b-opus_books-519942"),
        (
            "--model=gemma3_270m --data=corpus/memory.tmx --validation_data=v.tsv --source_lang=de --target_lang=it "
            "--lora_rank=4 --lora_targets=query,value --quantize=int8 --nopacking --dtype=bfloat16 --max_pairs=2000 "
            "--clean",
            "gemma3_270m-memory-3fa584",
        ),
        (
            "--model=hf://google/gemma-2-2b --data=a.csv --source_column=1 --target_column=2 --encoding=cp1252 "
            r"--prefix=Go:\n --template=chat --max_seq_len=64 --learning_rate=1e-4 --batch_size=8 "
            "--optimizer=adafactor --trim_vocabulary",
            "gemma-2-2b-a-b0ba76",
        ),
    ],
)
def test_a_command_finds_the_default_folder_that_version_1_gave_it(monkeypatch, flags, name):
    """The names were computed by that release. A new flag must leave them as they are until it is used."""
    monkeypatch.chdir(ROOT)
    assert resume.run_folder(Flags(flags.split()).config(TrainSettings)) == f"{ROOT}/runs/{name}"
