"""Real training processes are killed and signalled, and must end with an unbroken run's losses and weights."""

import errno
import functools
import math
import os
import shutil
import signal

import pytest

from gemma_keras import storage
from gemma_keras.training import checkpoint_files
from tests.commands_run import SMALL, finish, losses, metrics, start, wait_until, weights

RUN = (*SMALL, "--steps=60", "--checkpoint_every=8", "--validate_every=20")
KINDS = {"full": "--lora_rank=0", "lora": "--lora_rank=2"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return functools.cache(lambda kind: tmp_path_factory.mktemp(kind) / "run")


@pytest.fixture
def unbroken(cli, folders):
    def run(kind):
        if not folders(kind).exists():
            cli("train", *RUN, KINDS[kind], f"--output_dir={folders(kind)}")
        return folders(kind)

    return run


def is_saving(run):
    """Whether a checkpoint is half-written beside a whole one."""
    names = [path.name for path in (run / "checkpoints").glob("*")]
    return any(name.isdecimal() for name in names) and not all(name.isdecimal() for name in names)


def is_frozen_while_saving(process, run):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    if is_saving(run):
        return True
    process.send_signal(signal.SIGCONT)
    return False


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_killed_during_a_save_and_then_mid_epoch_resumes_exactly(cli, unbroken, tmp_path, kind):
    command = ("train", *RUN, KINDS[kind], f"--output_dir={tmp_path}")
    process = start(*command)
    process.stderr.close()  # A log that nobody reads must not end the run.
    process.stderr = None
    wait_until(lambda: is_saving(tmp_path) and is_frozen_while_saving(process, tmp_path), process)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert is_saving(tmp_path)

    process = start(*command)
    wait_until(lambda: len(metrics(tmp_path)) >= 43, process)
    process.send_signal(signal.SIGSTOP)
    assert "in use" in cli(*command, status=1).err
    process.kill()
    assert "Resuming from the checkpoint" in finish(process, -signal.SIGKILL).err

    assert "Resuming from the checkpoint" in cli(*command).err
    assert losses(tmp_path) == losses(unbroken(kind))
    assert weights(tmp_path) == weights(unbroken(kind))
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["48", "56", "60"]


def test_signals_save_the_step_that_they_arrive_in_even_during_a_validation(cli, unbroken, tmp_path):
    command = ("train", *RUN, "--checkpoint_every=1000", f"--output_dir={tmp_path}")
    for number, lines in ((signal.SIGTERM, 19), (signal.SIGINT, 25)):
        process = start(*command)
        wait_until(lambda: len(metrics(tmp_path)) >= lines, process)  # noqa: B023
        process.send_signal(number)
        assert (
            f"Stopped at step {len(metrics(tmp_path)) if process.wait() else None}" in finish(process, 128 + number).err
        )
        assert checkpoint_files.steps(f"{tmp_path}/checkpoints")[-1] == len(metrics(tmp_path)) < 60
    cli(*command)
    assert losses(tmp_path) == losses(unbroken("full"))
    assert weights(tmp_path) == weights(unbroken("full"))


@pytest.mark.parametrize("damage", ["flipped", "torn"])
def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(cli, unbroken, tmp_path, damage):
    run = shutil.copytree(unbroken("full"), tmp_path / "run")
    (run / "run.json").write_text((run / "run.json").read_text().replace('"finished": true', '"finished": false'))
    largest = max((run / "checkpoints/60").rglob("*"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content if damage == "flipped" else content[:1000])

    (run / "checkpoints/.59.incoming/new").mkdir(parents=True)  # What a kill leaves.

    result = cli("train", *RUN, f"--output_dir={run}")
    assert not (run / "checkpoints/.59.incoming").exists()
    assert "checkpoints/60 is damaged" in result.err
    assert "Resuming from the checkpoint of step 56" in result.err
    assert losses(run) == losses(unbroken("full"))


def test_more_steps_continue_a_finished_run_whose_checkpoints_hold_the_adapters_only(cli, unbroken, tmp_path):
    run = shutil.copytree(unbroken("lora"), tmp_path / "run")
    names = checkpoint_files.read_newest(f"{run}/checkpoints").arrays
    assert all(".lora_" in name or name.startswith("optimizer.") for name in names)
    assert "longer schedule of 64 steps" in cli("train", *RUN, KINDS["lora"], "--steps=64", f"--output_dir={run}").err
    assert losses(run)[:60] == losses(unbroken("lora"))
    assert [step for step, _, _ in losses(run)] == list(range(1, 65))
    assert metrics(run)[60]["learning_rate"] > metrics(run)[59]["learning_rate"]


def test_a_full_disk_stops_the_run_and_harms_no_checkpoint(cli, unbroken, tmp_path, monkeypatch):
    def fill_up(arrays):
        raise OSError(errno.ENOSPC, "No space left on device")

    real = checkpoint_files._orbax
    with monkeypatch.context() as patch:
        patch.setattr(
            checkpoint_files,
            "_orbax",
            lambda: fill_up(None) if storage.exists(f"{tmp_path}/checkpoints/16") else real(),
        )
        assert "the disk is full. Free" in cli("train", *RUN, f"--output_dir={tmp_path}", status=1).err
    assert "Resuming from the checkpoint of step 16" in cli("train", *RUN, f"--output_dir={tmp_path}").err
    assert losses(tmp_path) == losses(unbroken("full"))


def test_a_loss_that_is_not_finite_stops_the_run_and_is_never_saved(cli, tmp_path):
    flags = ("--learning_rate=1e30", "--checkpoint_every=1", "--validation_fraction=0", f"--output_dir={tmp_path}")
    assert "not finite" in cli("train", *RUN, *flags, status=1).err
    assert all(math.isfinite(line["loss"]) for line in metrics(tmp_path))
    assert checkpoint_files.read_newest(f"{tmp_path}/checkpoints").step <= len(metrics(tmp_path))
    assert (
        "stopped before it saved weights"
        in cli("evaluate", f"--model={tmp_path}", "--data=demo", f"--output_dir={tmp_path}/e", status=1).err
    )
