"""Running `gemma-keras`, here or as a real process, and reading what a run leaves."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.numpy import load_file

from gemma_keras.cli import main
from tests.forked import PATIENCE, ROOT, Forked

# A few seconds of training on 180 pairs, in epochs of 20 steps.
SMALL = ("--model=tiny", "--data=demo", "--max_pairs=200", "--max_seq_len=48", "--batch_size=4", "--sample_pairs=0")
# 24 steps.
TWO_EPOCHS = (*SMALL, "--max_pairs=116", "--epochs=2", "--checkpoint_every=5", "--validate_every=8")
# Where `start` can pause: before a step's line is logged, with a checkpoint half written, and in a validation.
UPDATE = "gemma_keras.training.logs.MetricsFile.on_update"
SAVING = "gemma_keras.formats.checkpoint_files._checksums"
VALIDATION = "gemma_keras.training.validation.Validation.__call__"


def here(capsys, *arguments, status=0):
    logger, handler = logging.getLogger("gemma_keras"), signal.getsignal(signal.SIGTERM)
    capsys.readouterr()
    try:
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
    finally:
        logger.handlers, logger.propagate = [], True
        signal.signal(signal.SIGTERM, handler)
        if keras := sys.modules.get("keras"):
            keras.distribution.set_distribution(None)
    out, err = capsys.readouterr()
    assert stop.value.code == status, err
    assert "Traceback" not in err
    return SimpleNamespace(out=out, err=err)


def start(*arguments, env=None, pause=None):
    """A process of its own, which takes no time to import the libraries. `Forked` explains `pause`."""
    return Forked(main, list(map(str, arguments)), env=os.environ | (env or {}), pause=pause)


def start_cold(*arguments, env=None, **options):
    """A new interpreter, as a shell starts it. That takes ten seconds or more."""
    command = [sys.executable, "-m", "gemma_keras", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests/cold")} | (env or {})
    return subprocess.Popen(command, env=env, cwd=ROOT, **pipes, **options)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == status, err
    return SimpleNamespace(out=out, err=err)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.002)


def metrics(run):
    path = Path(run, "metrics.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def losses(run):
    return [(line["step"], line["loss"], line.get("val_loss")) for line in metrics(run)]


def weights(run):
    return {name: value.tobytes() for name, value in load_file(Path(run, "weights.safetensors")).items()}


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def write_tsv(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in texts(pairs)), encoding="utf-8")
    return path


def texts(pairs):
    return [(source, target) for source, target, *_ in pairs]
