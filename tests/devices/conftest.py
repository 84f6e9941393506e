"""These tests need eight devices, which JAX can only be given at its start: see `make test`."""

import jax
import keras
import pytest


@pytest.fixture(autouse=True)
def _eight_devices():
    if jax.device_count() != 8:
        pytest.skip("needs JAX_NUM_CPU_DEVICES=8")
    yield
    keras.distribution.set_distribution(None)
