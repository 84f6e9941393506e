"""Models that transformers wrote and runs that we trained, each made once for all the peer tests.

Each fixture imports what it needs, so that the tests of documents run without Keras.
"""

import functools
import json
import os
import subprocess
import types
from pathlib import Path

import pytest

from tests.peers.consumers import PYTHON


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """Runs a batch of jobs in one process, since importing PyTorch costs more than any job."""
    from tests.export import exports

    if not PYTHON.exists():
        pytest.fail(f"There is no {PYTHON}. Make that venv from requirements-peers.txt.")

    def run(action, jobs):
        path = tmp_path_factory.mktemp(action) / "jobs.json"
        shared = {"ids": exports.token_ids().tolist(), "texts": exports.SOURCES}
        path.write_text(json.dumps({name: shared | job for name, job in jobs.items()}, default=str))
        command = [PYTHON, Path(__file__).with_name("peer.py"), action, path]
        subprocess.run(command, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        return json.loads(path.with_suffix(".out").read_text())

    return run


@pytest.fixture(scope="session")
def written(peer, tmp_path_factory):
    """For each of `cases.WRITTEN`, its `folder`, and the `logits` and `tokens` that transformers gives for it."""
    from tests import tiny_models
    from tests.peers import cases

    home = tmp_path_factory.mktemp("written")
    tokenizer = home / "tokenizer.model"
    tokenizer.write_bytes(tiny_models.vocabulary().proto)
    jobs = {
        name: {"dtype": "float32", "saving": {}, "folder": home / name, "tokenizer": tokenizer} | job
        for name, job in cases.WRITTEN.items()
    }
    return {name: result | {"folder": home / name} for name, result in peer("write", jobs).items()}


@pytest.fixture(scope="session")
def trained(request, tmp_path_factory):
    """From a name in `cases.TRAINED` to its `base`, its `run` and its `model`."""
    from tests.export import exports
    from tests.peers import cases

    @functools.cache
    def train(name):
        folder = tmp_path_factory.mktemp(name)
        if name in cases.ON_WRITTEN:
            base = request.getfixturevalue("written")[name]["folder"]
        else:
            base = name if name == "tiny" else exports.save_base(name, folder / "base")
        model = exports.trained_run(base, folder / "run", **cases.TRAINED[name])
        return types.SimpleNamespace(base=base, run=folder / "run", model=model)

    return train
