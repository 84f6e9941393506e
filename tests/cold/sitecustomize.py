"""`start_cold` has a new interpreter read this. It gets the tests' sizes once it has made its own imports."""

import gc

import wrapt

gc.set_threshold(100_000)


@wrapt.when_imported("gemma_keras.training.loop")
def _shrink(_):
    import pytest

    from tests import small_sizes

    small_sizes.shrink(pytest.MonkeyPatch())
