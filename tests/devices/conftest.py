"""These tests need eight devices, which JAX can only be given at its start: see `make test`."""

import pytest


@pytest.fixture(autouse=True)
def _eight_devices():
    # Not at the top, since the process that only hands tests to the workers reads this file too.
    import jax
    import keras

    if jax.device_count() != 8:
        pytest.skip("needs JAX_NUM_CPU_DEVICES=8")
    yield
    keras.distribution.set_distribution(None)
