"""The notebook in a real kernel, which starts with Colab's packages installed and imported, and runs the real pip."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gemma_keras
from tests.servers.hub_datasets import serve_dataset

ROOT = Path(__file__).parents[2]
PREINSTALLED = Path(__file__).with_name("preinstalled.txt")
VERSIONS = dict(re.findall(r"(?m)^(\S+)==(\S+)$", PREINSTALLED.read_text()))
COLAB_IMPORTS = "import google.auth, google.protobuf, matplotlib, numpy, pandas, requests"
SMALL = 'MODEL, PAIRS, EPOCHS, ROW = "tiny", 40, 1, 48\nDECODING = {"beam_size": 2, "max_new_tokens": 3}'


@pytest.fixture(scope="module")
def colab(tmp_path_factory):
    """A working folder with a copy of the repository, and Colab's packages in `venv`."""
    folder = tmp_path_factory.mktemp("colab")
    shutil.copytree(ROOT / "gemma_keras", folder / "gemma-keras/gemma_keras")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "gemma-keras")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip(folder, "install", "--no-compile", "--requirement", PREINSTALLED)
    # Only the record of Colab's plugin. The real one brings gigabytes of CUDA's libraries.
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "jax_cuda13_plugin").mkdir()
    record = packages / f"jax_cuda13_plugin-{VERSIONS['jax']}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: jax-cuda13-plugin\nVersion: {VERSIONS['jax']}\n")
    yield folder
    shutil.rmtree(folder / "venv")


def pip(folder, *arguments):
    return subprocess.run([folder / "venv/bin/pip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def code(source):
    cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    return cell | {"id": f"added-{abs(hash(source))}", "source": source}


def run_notebook(folder, imports, hub):
    """Runs it with small settings, after `imports`. The result has the status and the errors."""
    notebook = json.loads((ROOT / "examples/opus_books.ipynb").read_text())
    tags = [cell["metadata"].get("tags") for cell in notebook["cells"]]
    notebook["cells"].insert(tags.index(["parameters"]) + 1, code(SMALL))
    notebook["cells"].insert(0, code(imports))
    (folder / "run.ipynb").write_text(json.dumps(notebook))
    # The kernel gets neither what the other tests set for Keras and XLA, nor this user's accounts.
    left_out = ("COLAB_", "HF_", "KERAS_", "TF_", "XLA_", "WANDB_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(left_out)} | {
        "PATH": f"{folder}/venv/bin{os.pathsep}{os.environ['PATH']}",
        "HF_ENDPOINT": hub,
        "HF_HOME": str(folder / "hub"),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "IPYTHONDIR": str(folder / "ipython"),
        "KERAS_HOME": str(folder),
        "WANDB_MODE": "offline",
        "WANDB_DATA_DIR": str(folder),
        "WANDB_ERROR_REPORTING": "false",
        "WANDB__DISABLE_STATS": "true",
        "WANDB__STATS_COREWEAVE_METADATA_BASE_URL": hub,
    }
    command = [folder / "venv/bin/jupyter-execute", "--inplace", "run.ipynb"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def hub():
    rows = [{"translation": {"en": pair.source, "fr": pair.target}} for pair in gemma_keras.read_pairs("demo")[:60]]
    with serve_dataset("Helsinki-NLP/opus_books", {"en-fr": {"train": rows}}) as url:
        yield url


def test_it_runs_from_top_to_bottom_and_leaves_colabs_jax_and_numpy_alone(colab, hub):
    done = run_notebook(colab, COLAB_IMPORTS, hub)
    assert done.returncode == 0, done.stderr
    assert (colab / "verdict/report.html").exists()
    assert (colab / "books.keras").exists()
    assert b"opus_en_fr_model" in next(colab.glob("wandb/offline-*/*.wandb")).read_bytes()

    installed = {each["name"]: each["version"] for each in json.loads(pip(colab, "list", "--format=json"))}
    for name in ("jax", "jaxlib", "numpy", "protobuf", "tensorflow"):
        assert installed[name] == VERSIONS[name]
    assert not [name for name in installed if "cuda12" in name]


def test_it_stops_and_restarts_when_pip_replaces_an_imported_package(colab, hub):
    pip(colab, "install", f"cachetools=={VERSIONS['cachetools']}")  # Older than gemma-keras allows.
    spy = "get_ipython().kernel.do_shutdown = lambda restart: open(f'restart={restart}', 'w').close()"
    done = run_notebook(colab, f"import cachetools\n{spy}", hub)
    assert done.returncode != 0
    assert re.search(r"SystemExit.*because pip replaced .*cachetools.*\. Run the notebook again", done.stderr)
    assert (colab / "restart=True").exists()
