"""JAX's real CUDA plugin on a machine that only seems to have a card."""

import glob
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / ".venv-cuda"
PROGRAM = """
from gemma_keras import UserError, cuda
from jax._src import hardware_utils

cuda._SIGNS_OF_A_CARD = ["."]
hardware_utils.has_visible_nvidia_gpu = lambda: True
try:
    cuda.check()
except UserError as error:
    print(error)
"""

pytestmark = pytest.mark.skipif(
    not PLUGIN.exists() or bool(glob.glob("/dev/nvidia*")), reason="needs the plugin, and a machine with no card"
)


def check(**variables):
    environment = {"PYTHONPATH": str(PLUGIN)} | variables
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)


def test_missing_libraries_are_an_error_with_the_plugins_own_reason_and_no_traceback():
    done = check()
    assert "JAX cannot use an NVIDIA GPU: Unable to load" in done.stdout
    assert "Traceback" not in done.stderr


def test_a_driver_that_fails_is_an_error_with_xlas_own_log():
    done = check(JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")
    assert "JAX cannot use an NVIDIA GPU: Unable to initialize backend 'cuda'" in done.stdout
    assert "failed call to cuInit" in done.stderr
